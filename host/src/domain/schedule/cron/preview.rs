//! Shows what an expression will do, for `tickhost cron next` and the API.

use chrono::{DateTime, FixedOffset, TimeDelta};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Cron, Dialect, Expression, Firing, OnGap, OnRepeat};
use crate::domain::{
    Invalid, require, time,
    time::{
        Timestamp,
        zone::{RULES, Resolved, Zone},
    },
};

const MAX_COUNT: usize = 1000;

#[derive(Debug, Serialize, Deserialize, clap::Args, IntoParams)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Question {
    /// The cron expression
    expr: String,
    /// The zone, such as Europe/Paris [default: UTC]
    #[arg(long)]
    #[param(value_type = Option<String>)]
    zone: Option<Zone>,
    /// List firings after this time, such as 2027-03-01T00:00:00Z [default: now]
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    #[serde(default, deserialize_with = "time::typed_if_any")]
    #[param(value_type = Option<String>, format = DateTime)]
    after: Option<Timestamp>,
    /// How many firings to list [default: 5]
    #[arg(long, value_name = "N")]
    count: Option<usize>,
    /// Where the expression is from [default: by its number of fields]
    #[arg(long)]
    #[param(inline)]
    dialect: Option<Dialect>,
    /// What a fixed time does when the clocks jump over it [default: shift]
    #[arg(long)]
    #[param(inline)]
    on_gap: Option<OnGap>,
    /// When a fixed time fires if the clocks show it twice [default: first]
    #[arg(long)]
    #[param(inline)]
    on_repeat: Option<OnRepeat>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Preview {
    pub next: Vec<Entry>,
    pub words: String,
    pub dialect: Dialect,
    pub zone: Zone,
    /// The release of the zone rules.
    pub zone_rules: String,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Entry {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub local: DateTime<FixedOffset>,
    /// What a clock change does to this firing.
    pub mark: Option<Mark>,
    pub note: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mark {
    Moved,
    Merged,
    Repeated,
}

impl Question {
    pub fn answer(self, now: Timestamp) -> Result<Preview, Invalid> {
        let after = self.after.unwrap_or(now);
        let count = self.count.unwrap_or(5);
        require!((1..=MAX_COUNT).contains(&count), "`count` must be from 1 to {MAX_COUNT}");
        let expression = Expression::parse(&self.expr, self.dialect)?;
        let two_zones = expression.check_zone(self.zone.as_ref()).err().map(|Invalid(warning)| warning);
        let cron = Cron::new(expression, self.zone, self.on_gap, self.on_repeat);
        Ok(Preview {
            next: cron.after(after).take(count).map(|firing| cron.entry(firing)).collect(),
            words: cron.to_string(),
            dialect: cron.expression.dialect,
            zone_rules: RULES.version.clone(),
            warnings: two_zones.into_iter().chain(cron.warnings(after)).collect(),
            zone: cron.zone,
        })
    }
}

impl Cron {
    pub fn warnings(&self, after: Timestamp) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.next(after).is_none() {
            warnings.push(format!("it never fires after {}", after.format("%Y-%m-%dT%H:%M:%SZ")));
        }
        if self.expression.days.disputed {
            let (here, there) = match self.expression.days.either {
                true => ("either day field", "both day fields"),
                false => ("both day fields", "either day field"),
            };
            warnings.push(format!("as in crontab, a day must match {here}; in Kubernetes it must match {there}"));
        }
        warnings
    }

    /// The firing at an instant.
    pub fn entry_at(&self, at: Timestamp) -> Option<Entry> {
        self.next(at - TimeDelta::microseconds(1)).map(|firing| self.entry(firing))
    }

    fn entry(&self, Firing { at, wall }: Firing) -> Entry {
        let local = at.with_timezone(&self.zone.offset(at));
        let time = wall.time();
        let marked = match self.zone.resolve(wall) {
            Resolved::Once(_) => None,
            Resolved::Twice(first, _) => {
                let which = if at == first { "first" } else { "second" };
                Some((Mark::Repeated, format!("the clocks show {time} twice, and this is the {which}")))
            }
            Resolved::Gap { .. } => {
                let following = self.expression.wall_time_from(wall + TimeDelta::seconds(1));
                if following.is_some_and(|following| following <= local.naive_local()) {
                    let note = format!("the clocks skip {time}, so it and the next firings up to here are one");
                    Some((Mark::Merged, note))
                } else {
                    Some((Mark::Moved, format!("the clocks skip {time}")))
                }
            }
        };
        let (mark, note) = marked.unzip();
        Entry { at, local, mark, note }
    }
}
