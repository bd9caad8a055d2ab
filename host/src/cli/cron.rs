//! `tickhost cron`.

use std::io::Write;

use crate::domain::schedule::cron::preview::{Entry, Question};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what an expression means, and when it fires
    Next {
        #[command(flatten)]
        question: Question,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub fn run(Command::Next { question, json }: Command) -> anyhow::Result<()> {
    let preview = question.answer(chrono::Utc::now())?;
    let mut out = std::io::stdout().lock();
    if json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&preview)?)?);
    }
    writeln!(out, "As a {} expression, it fires {}.", preview.dialect, preview.words)?;
    if !preview.next.is_empty() {
        writeln!(out, "\n{:<22}{}", "UTC", preview.zone)?;
    }
    for Entry { at, local, mark, note } in preview.next {
        let marked = mark.zip(note).map(|(mark, note)| format!("  {mark}: {note}"));
        writeln!(out, "{at:?}  {}{}", local.format("%a %Y-%m-%d %H:%M:%S %:z"), marked.unwrap_or_default())?;
    }
    for warning in preview.warnings {
        eprintln!("warning: {warning}");
    }
    Ok(())
}
