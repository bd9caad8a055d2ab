//! What `tickhost doctor` has found.

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub level: Level,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Ok,
    Warn,
    Fail,
}

#[derive(Debug, Default, Serialize)]
pub struct Findings(pub Vec<Finding>);

impl Findings {
    pub fn note(&mut self, check: &'static str, level: Level, message: impl ToString) {
        self.0.push(Finding { check, level, message: message.to_string() });
    }

    pub fn has(&self, check: &'static str) -> bool {
        self.0.iter().any(|finding| finding.check == check)
    }

    /// Notes that a check has found nothing, if it has not.
    pub fn otherwise(&mut self, check: &'static str, message: &str) {
        if !self.has(check) {
            self.note(check, Level::Ok, message);
        }
    }
}
