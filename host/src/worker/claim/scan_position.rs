//! Where a host's claims of one trigger have got to.
//!
//! While any snapshot is open, a database may keep every task and lease that has been deleted since,
//! and a claim from the start of an index has to read them all. So claims go on from where the last
//! one stopped, and spend only a share of the time on looking for tasks that have turned up behind.

use std::ops::Range;

use chrono::TimeDelta;

use crate::domain::{
    id::{LeaseToken, TaskId},
    time::Timestamp,
};

/// Claims resume for so many times as long as the claim from the start took.
const DUTY: i32 = 20;
const LONGEST: TimeDelta = TimeDelta::seconds(2);
/// While a claim from the start is quicker than this, claims resume only in a backlog.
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

/// What a host remembers between claims of a trigger. Losing it costs only time.
#[derive(Debug, Clone, Default)]
pub struct ScanPosition {
    /// The most tasks worth taking, if the last run could not get through all of its own.
    pub window: Option<usize>,
    /// No row that is due before this needs delivering, as far as the deadline poller could tell.
    pub floor: Option<Timestamp>,
    /// Where the round of the keys has got to.
    pub(super) last_key: String,
    /// There was more than a batch of timed tasks, so it is the turn of the keyed events or the rows.
    pub(super) timed_last: bool,
    resume: Option<Resume>,
}

/// Where claims go on among the timed tasks, until one from the start is due.
#[derive(Debug, Clone)]
struct Resume {
    after: Position,
    oldest_lease: Option<LeaseToken>,
    lasts: Range<Timestamp>,
    start_is_slow: bool,
}

impl ScanPosition {
    /// Takes over what a claim has moved in its copy. The rest may have been set anew meanwhile.
    pub fn update_from(&mut self, copy: Self) {
        *self = Self { window: self.window, floor: self.floor, ..copy };
    }

    /// Makes the next claim read from the start, if that is due.
    pub fn expire(&mut self, now: Timestamp) {
        self.resume.take_if(|resume| !resume.lasts.contains(&now));
    }

    pub fn after(&self) -> Option<Position> {
        self.resume.as_ref().map(|resume| resume.after)
    }

    /// No lease is older than this.
    pub fn oldest_lease(&self) -> Option<LeaseToken> {
        self.resume.as_ref()?.oldest_lease
    }

    pub fn note_oldest_lease(&mut self, token: LeaseToken) {
        if let Some(resume) = &mut self.resume {
            resume.oldest_lease = Some(token);
        }
    }

    /// Takes in a claim that took this span. Tells when one from the start is owed.
    pub fn advance(&mut self, reached: Reached, span: Range<Timestamp>) -> Option<Timestamp> {
        let (has_resumed, cost) = (self.resume.is_some(), span.end - span.start);
        let after = match reached {
            Reached::Backlog(place) => place,
            Reached::End => (span.start - SLACK, TaskId(0)),
        };
        let lasts = span.start..span.start + (cost * DUTY).min(LONGEST);
        let resume = self.resume.get_or_insert(Resume { after, oldest_lease: None, lasts, start_is_slow: cost > SLOW });
        resume.after = after;
        match reached {
            Reached::Backlog(_) => None,
            Reached::End if resume.start_is_slow => has_resumed.then_some(resume.lasts.end),
            Reached::End => self.resume.take().filter(|_| has_resumed).map(|_| span.start),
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
        let (mut position, place) = (ScanPosition::default(), (at(-5000), TaskId(7)));
        assert_eq!(position.advance(Reached::Backlog(place), at(0)..at(3)), None);
        assert_eq!(position.after(), Some(place));
        assert_eq!(position.advance(Reached::End, at(10)..at(11)), Some(at(10)));
        assert_eq!(position.after(), None);
        assert_eq!(position.advance(Reached::End, at(12)..at(13)), None);
    }

    #[test]
    fn a_slow_start_is_read_again_only_when_its_time_is_up() {
        let mut position = ScanPosition::default();
        assert_eq!(position.advance(Reached::End, at(0)..at(50)), None);
        assert_eq!(position.advance(Reached::End, at(60)..at(61)), Some(at(1000)));
        for now in [at(1000), at(-1)] {
            let mut later = position.clone();
            later.expire(now);
            assert_eq!(later.after(), None);
        }
    }
}
