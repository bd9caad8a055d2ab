//! Timelines and plots. They stretch with the page, so their labels are outside the drawings.

use chrono::TimeDelta;
use maud::{Markup, html};
use serde::Deserialize;
use strum::VariantArray;

use super::parts::{length, number, time};
use crate::{
    domain::{
        time::{Timestamp, moment},
        trigger::{Trigger, health::Health},
    },
    service::tasks::history::{History, SLICES, Slice},
};

/// How many slices of a timeline lie in the future.
const FUTURE_SLICES: usize = SLICES / 2;

/// How far back a page looks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, strum::Display, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Last {
    Minute,
    #[default]
    Hour,
    Day,
    Month,
}

impl Last {
    pub fn span(self) -> TimeDelta {
        match self {
            Self::Minute => TimeDelta::minutes(1),
            Self::Hour => TimeDelta::hours(1),
            Self::Day => TimeDelta::days(1),
            Self::Month => TimeDelta::days(30),
        }
    }

    pub fn picker(self) -> Markup {
        html! {
            nav.picker aria-label="Span of time" {
                @for &last in Self::VARIANTS {
                    a href={ "?last=" (last) } aria-current=[(last == self).then_some("true")] { (last) }
                }
            }
        }
    }

    /// The labels above a column of timelines.
    pub fn axis(self) -> Markup {
        html! {
            div.axis.ahead {
                span { (length(self.span())) " ago" }
                span { "now" }
                span { "in " (length(self.span() / 2)) }
            }
        }
    }
}

fn start_of(history: &History, index: usize) -> Timestamp {
    history.from + history.width * index as i32
}

/// Shades the slices that are older than the records that were read.
fn unread(history: &History) -> Markup {
    let count = history.slices.iter().take_while(|slice| slice.is_none()).count();
    html! {
        @if count > 0 {
            rect.unread width=(count) height="100" {
                title { "Only the newest records are drawn" }
            }
        }
    }
}

/// Draws past runs, with failures taller, and then the coming firings.
pub fn timeline(trigger: &Trigger, health: &Health, history: &History) -> Markup {
    let past = history.slices.iter().enumerate().filter_map(|(index, slice)| {
        let slice = slice.as_ref()?;
        Some((index, slice, slice.outcome?))
    });
    html! {
        svg .timeline
            viewBox={ "0 0 " (SLICES + FUTURE_SLICES) " 100" }
            preserveAspectRatio="none"
            role="img"
            aria-label="Past runs and coming firings"
        {
            (unread(history))
            @for (index, slice, outcome) in past {
                @let word = <&str>::from(outcome);
                @let top = if outcome.is_failure() { 0 } else { 35 };
                rect.(word) x={ (index) ".1" } y=(top) width="0.8" height=(100 - top) {
                    title { (moment(start_of(history, index))) ": " (word) ", " (number(slice.runs)) " runs" }
                }
            }
            @for (index, at) in coming(trigger, health, history) {
                rect.coming x={ (index) ".25" } y="35" width="0.5" height="65" {
                    title { "Fires at " (moment(at)) }
                }
            }
            line.now x1=(SLICES) x2=(SLICES) y1="0" y2="100" {}
        }
    }
}

pub fn legend() -> Markup {
    let entries = [
        ("succeeded", "succeeded"),
        ("retrying", "retrying"),
        ("failed", "failed or dead"),
        ("skipped", "skipped or cancelled"),
        ("coming", "coming"),
    ];
    html! {
        p.legend {
            @for (class, meaning) in entries {
                span.(class) { (meaning) }
            }
        }
    }
}

/// The first firing in each slice of the future that has any.
fn coming(trigger: &Trigger, health: &Health, history: &History) -> Vec<(usize, Timestamp)> {
    let Some(schedule) = trigger.schedule().filter(|_| !trigger.retired && !trigger.policy().paused) else {
        return Vec::new();
    };
    let first_after = |after| {
        let at = schedule.upcoming(health.cursor, after).next()?;
        let index = ((at - history.from).as_seconds_f64() / history.width.as_seconds_f64()) as usize;
        (index < SLICES + FUTURE_SLICES).then_some((index.max(SLICES), at))
    };
    let first = first_after(health.cursor.unwrap_or(start_of(history, SLICES)));
    std::iter::successors(first, |&(index, _)| first_after(start_of(history, index + 1))).collect()
}

pub fn plots(history: &History) -> Markup {
    let millis = |delta: TimeDelta| [delta.num_milliseconds().unsigned_abs(), 0];
    let as_length = |millis| length(TimeDelta::milliseconds(millis as i64));
    let per_slice = format!("Tasks each {}", length(history.width));
    html! {
        div.plots {
            (plot(history, &per_slice, "succeeded", |slice| [slice.succeeded, slice.failed_runs], number))
            (plot(history, "Lateness", "measure", |slice| millis(slice.lateness), as_length))
            (plot(history, "Backlog age", "measure", |slice| millis(slice.backlog_age), as_length))
        }
        p.quiet { "From " (time(history.from)) " to now. Runs that had a failure are red." }
    }
}

/// Draws a bar for each slice. `measure` gives the two parts of a bar, of which the upper is failures.
fn plot(
    history: &History,
    name: &str,
    class: &str,
    measure: impl Fn(&Slice) -> [u64; 2],
    label: impl Fn(u64) -> String,
) -> Markup {
    let bars: Vec<_> = history.slices.iter().map(|slice| slice.as_ref().map(&measure).unwrap_or_default()).collect();
    let tallest = bars.iter().map(|[lower, upper]| lower + upper).max().unwrap_or(0);
    // Any amount above zero gets one more unit of height, so that it stays visible.
    let height = |amount: u64| (amount * 96).div_ceil(tallest.max(1)) + amount.min(1);
    html! {
        figure {
            figcaption {
                (name)
                span.quiet { "up to " (label(tallest)) }
            }
            svg viewBox={ "0 0 " (SLICES) " 100" }
                preserveAspectRatio="none"
                role="img"
                aria-label={ (name) ", up to " (label(tallest)) }
            {
                (unread(history))
                @for (index, &[lower, upper]) in bars.iter().enumerate().filter(|(_, bar)| **bar != [0, 0]) {
                    g {
                        title {
                            (moment(start_of(history, index)))
                            ": "
                            (label(lower))
                            @if upper > 0 { ", and " (label(upper)) " runs with a failure" }
                        }
                        rect.(class) x={ (index) ".1" } y=(100 - height(lower)) width="0.8" height=(height(lower)) {}
                        rect
                            .failed
                            x={ (index) ".1" }
                            y=(100 - height(lower) - height(upper))
                            width="0.8"
                            height=(height(upper)) {}
                    }
                }
            }
            div.axis {
                span { (length(history.width * SLICES as i32)) " ago" }
                span { "now" }
            }
        }
    }
}
