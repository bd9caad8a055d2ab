//! Lets claims pass over what earlier ones have dealt with.
//!
//! While any snapshot is open, PostgreSQL keeps every task and lease that has been deleted since,
//! and a claim from the start of an index has to read them all. So claims go on from where the last
//! one stopped, and spend only a share of the time on looking for tasks that have turned up behind.

use std::ops::Range;

use chrono::TimeDelta;

use crate::domain::{
    id::{LeaseToken, TaskId},
    time::Timestamp,
};

/// A shortcut lasts so many times as long as the claim from the start took.
const DUTY: i32 = 20;
const LONGEST: TimeDelta = TimeDelta::seconds(2);
/// While a claim from the start is quicker than this, only a backlog is worth a shortcut.
const SLOW: TimeDelta = TimeDelta::milliseconds(20);
/// For tasks whose transactions commit after their due time.
const SLACK: TimeDelta = TimeDelta::seconds(1);

/// A place among the timed tasks: a due time and an id.
pub type Position = (Timestamp, TaskId);

/// How far a claim has read the timed tasks.
#[derive(Debug, Clone, Copy)]
pub enum Reached {
    /// There is a backlog beyond this place.
    Backlog(Position),
    End,
}

#[derive(Debug, Clone, Default)]
pub struct Shortcut(Option<Path>);

#[derive(Debug, Clone)]
struct Path {
    after: Position,
    oldest_lease: Option<LeaseToken>,
    lasts: Range<Timestamp>,
    start_is_slow: bool,
}

impl Shortcut {
    pub fn expire(&mut self, now: Timestamp) {
        self.0.take_if(|path| !path.lasts.contains(&now));
    }

    pub fn after(&self) -> Option<Position> {
        self.0.as_ref().map(|path| path.after)
    }

    /// No lease is older than this.
    pub fn oldest_lease(&self) -> Option<LeaseToken> {
        self.0.as_ref()?.oldest_lease
    }

    pub fn note_oldest_lease(&mut self, token: LeaseToken) {
        if let Some(path) = &mut self.0 {
            path.oldest_lease = Some(token);
        }
    }

    /// Takes in a claim that took this span. Tells when one from the start is owed.
    pub fn advance(&mut self, reached: Reached, span: Range<Timestamp>) -> Option<Timestamp> {
        let (was_taken, cost) = (self.0.is_some(), span.end - span.start);
        let after = match reached {
            Reached::Backlog(place) => place,
            Reached::End => (span.start - SLACK, TaskId(0)),
        };
        let lasts = span.start..span.start + (cost * DUTY).min(LONGEST);
        let path = self.0.get_or_insert(Path { after, oldest_lease: None, lasts, start_is_slow: cost > SLOW });
        path.after = after;
        match reached {
            Reached::Backlog(_) => None,
            Reached::End if path.start_is_slow => was_taken.then_some(path.lasts.end),
            Reached::End => self.0.take().filter(|_| was_taken).map(|_| span.start),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + TimeDelta::milliseconds(millis)
    }

    #[test]
    fn the_end_of_a_backlog_is_followed_by_a_claim_from_the_start() {
        let (mut shortcut, place) = (Shortcut::default(), (at(-5000), TaskId(7)));
        assert_eq!(shortcut.advance(Reached::Backlog(place), at(0)..at(3)), None);
        assert_eq!(shortcut.after(), Some(place));
        assert_eq!(shortcut.advance(Reached::End, at(10)..at(11)), Some(at(10)));
        assert_eq!(shortcut.after(), None);
        assert_eq!(shortcut.advance(Reached::End, at(12)..at(13)), None);
    }

    #[test]
    fn a_slow_start_is_read_again_only_when_the_shortcut_ends() {
        let mut shortcut = Shortcut::default();
        assert_eq!(shortcut.advance(Reached::End, at(0)..at(50)), None);
        assert_eq!(shortcut.advance(Reached::End, at(60)..at(61)), Some(at(1000)));
        for now in [at(1000), at(-1)] {
            let mut later = shortcut.clone();
            later.expire(now);
            assert_eq!(later.after(), None);
        }
    }
}
