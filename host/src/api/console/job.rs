//! The forms with which an admin adds and removes a job.

use maud::{Markup, html};

use super::parts::{output, plugin_page};
use crate::domain::trigger::{BUILT_IN_PLUGIN, Trigger};

pub fn new(team: &str) -> Markup {
    let trigger_page = format!("{}/triggers/{{name}}", plugin_page(team, BUILT_IN_PLUGIN));
    html! {
        section #new-job {
            h2 { "New job" }
            p.quiet { "One SQL statement. Give it one of a cron expression, a rate, a deadline, timers and events." }
            form data-api={ "PUT /v1/teams/" (team) "/jobs/{job}" } data-then=(trigger_page) {
                label {
                    "Name"
                    input name="job" data-in="path" required;
                }
                label.wide {
                    "Statement"
                    textarea name="sql" rows="4" spellcheck="false" required {}
                }
                (text_field("Cron", "cron", "0 3 * * *"))
                label {
                    "Zone"
                    input name="zone" data-in="settings" placeholder="UTC";
                }
                (text_field("Every", "every", "5m"))
                (text_field("Deadline", "deadline", "table.column"))
                (text_field("Where", "where", "status = 'OPEN'"))
                (text_field("Time limit", "time-limit", "2m"))
                (checkbox("For each timer", "timer"))
                (checkbox("For each event", "queue"))
                (checkbox("Repeat until it finds no row", "until-done"))
                (checkbox("Without a transaction, so it may run twice", "no-transaction"))
                button.primary { "Add the job" }
                (output())
            }
        }
    }
}

pub fn removal(Trigger { owner, name, .. }: &Trigger) -> Markup {
    html! {
        form.action
            data-api={ "DELETE /v1/teams/" (owner.team) "/jobs/" (name) }
            data-confirm="Remove this job and its records?"
            data-then={ "/teams/" (owner.team) }
        {
            button.danger { "Remove" }
            (output())
        }
    }
}

fn text_field(label: &str, name: &str, example: &str) -> Markup {
    html! {
        label {
            (label)
            input name=(name) placeholder=(example);
        }
    }
}

fn checkbox(label: &str, name: &str) -> Markup {
    html! {
        label.check {
            input type="checkbox" name=(name);
            (label)
        }
    }
}
