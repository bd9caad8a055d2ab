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
        writeln!(out, "{}", serde_json::to_string(&preview)?)?;
        return Ok(());
    }
    writeln!(out, "As a {} expression, it fires {}.", preview.dialect, preview.words)?;
    if !preview.next.is_empty() {
        writeln!(out, "\n{:<22}{}", "UTC", preview.zone)?;
    }
    for Entry { at, local, mark, note } in preview.next {
        let local = local.format("%a %Y-%m-%d %H:%M:%S %:z");
        let remark = match (mark, note) {
            (Some(mark), Some(note)) => format!("  {mark}: {note}"),
            _ => String::new(),
        };
        writeln!(out, "{at:?}  {local}{remark}")?;
    }
    for warning in preview.warnings {
        eprintln!("warning: {warning}");
    }
    Ok(())
}
