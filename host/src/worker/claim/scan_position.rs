//! Where a host's claims of one trigger have got to.
//!
//! While any snapshot is open, a database may keep every task and lease that has been deleted since, and a *full
//! scan*, from the start of an index, has to read them all. So claims resume where the last one stopped, and spend
//! only a share of the time on full scans, for tasks that have turned up behind.

use std::ops::Range;

use chrono::TimeDelta;

use crate::domain::{
    id::{LeaseToken, TaskId},
    time::Timestamp,
};

/// Claims resume for so many times as long as the full scan took.
const RESUME_FACTOR: i32 = 20;
const MAX_RESUME_TIME: TimeDelta = TimeDelta::seconds(2);
/// While a full scan is quicker than this, claims resume only in a backlog.
const SLOW_SCAN: TimeDelta = TimeDelta::milliseconds(20);
/// A claim resumes this far before the end, for tasks whose transactions commit after their due time.
const SLACK: TimeDelta = TimeDelta::seconds(1);

/// A place among the timed tasks: a due time and an id.
pub type TimedPosition = (Timestamp, TaskId);

/// How far a claim has read the timed tasks.
#[derive(Debug, Clone, Copy)]
pub enum Reached {
    /// There is a backlog beyond this place.
    Backlog(TimedPosition),
    End,
}

/// What a host remembers between claims of a trigger. Losing it costs only time.
#[derive(Debug, Clone, Default)]
pub struct ScanPosition {
    /// The most tasks worth taking, if the last run could not get through all of its own.
    pub window: Option<usize>,
    /// No row that is due before this needs delivering, as far as the deadline poller could tell.
    pub floor: Option<Timestamp>,
    /// The key after which the keyed scan goes on.
    pub(super) last_key: String,
    /// The last claim found more than a batch of timed tasks, so the keyed events or the rows go first in the next.
    pub(super) has_timed_backlog: bool,
    resume: Option<Resume>,
}

/// Where claims go on among the timed tasks, until a full scan is due.
#[derive(Debug, Clone)]
struct Resume {
    after: TimedPosition,
    oldest_lease: Option<LeaseToken>,
    /// The time during which claims may resume. It has a start too, because the clock may be set back.
    valid: Range<Timestamp>,
    is_full_scan_slow: bool,
}

impl ScanPosition {
    /// Takes over what a claim has moved in its copy. The window and the floor may have been set anew meanwhile.
    pub fn update_from(&mut self, copy: Self) {
        *self = Self { window: self.window, floor: self.floor, ..copy };
    }

    /// Makes the next claim a full scan, if one is due.
    pub fn expire(&mut self, now: Timestamp) {
        self.resume.take_if(|resume| !resume.valid.contains(&now));
    }

    /// The place after which the timed scan resumes. `None` asks for a full scan.
    pub fn after(&self) -> Option<TimedPosition> {
        self.resume.as_ref().map(|resume| resume.after)
    }

    /// The token from which a claim must read the leases, since none is older.
    pub fn oldest_lease(&self) -> Option<LeaseToken> {
        self.resume.as_ref()?.oldest_lease
    }

    pub fn note_oldest_lease(&mut self, token: LeaseToken) {
        if let Some(resume) = &mut self.resume {
            resume.oldest_lease = Some(token);
        }
    }

    /// Takes in a claim that ran during `span`. If it has resumed and reached the end, it may have passed over tasks,
    /// and the result is when a full scan must look for them.
    pub fn advance(&mut self, reached: Reached, span: Range<Timestamp>) -> Option<Timestamp> {
        let has_resumed = self.resume.is_some();
        let after = match reached {
            Reached::Backlog(place) => place,
            Reached::End => (span.start - SLACK, TaskId(0)),
        };
        let resume = self.resume.get_or_insert_with(|| Resume::after_full_scan(after, &span));
        resume.after = after;

        let next_full_scan = match reached {
            Reached::Backlog(_) => return None,
            Reached::End if resume.is_full_scan_slow => resume.valid.end,
            Reached::End => {
                self.resume = None;
                span.start
            }
        };
        has_resumed.then_some(next_full_scan)
    }
}

impl Resume {
    fn after_full_scan(after: TimedPosition, span: &Range<Timestamp>) -> Self {
        let took = span.end - span.start;
        let valid_for = (took * RESUME_FACTOR).min(MAX_RESUME_TIME);
        Self {
            after,
            oldest_lease: None,
            valid: span.start..span.start + valid_for,
            is_full_scan_slow: took > SLOW_SCAN,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::worker::fixtures::at;

    const PLACE: TimedPosition = (Timestamp::UNIX_EPOCH, TaskId(7));

    /// The position after a full scan that began at 0, took so many milliseconds, and found a backlog.
    fn in_backlog(millis: i64) -> ScanPosition {
        let mut position = ScanPosition::default();
        position.advance(Reached::Backlog(PLACE), at(0)..at(millis));
        position
    }

    fn resumes_at(position: &ScanPosition, millis: i64) -> bool {
        let mut position = position.clone();
        position.expire(at(millis));
        position.after().is_some()
    }

    #[test]
    fn the_end_of_a_backlog_is_followed_by_a_claim_from_the_start() {
        let mut position = ScanPosition::default();
        let place = (at(-5000), TaskId(7));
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

    #[test]
    fn claims_resume_for_twenty_times_as_long_as_the_full_scan_took_up_to_two_seconds() {
        for (took, valid_for) in [(3, 60), (500, 2000)] {
            let position = in_backlog(took);
            assert!(resumes_at(&position, valid_for - 1));
            assert!(!resumes_at(&position, valid_for));
        }
    }

    #[test]
    fn a_lasting_backlog_moves_the_position_but_does_not_put_off_the_full_scan() {
        let mut position = in_backlog(3);
        let further = (at(1), TaskId(9));
        position.advance(Reached::Backlog(further), at(50)..at(55));
        assert_eq!(position.after(), Some(further));
        assert!(!resumes_at(&position, 60));
    }

    #[test]
    fn after_a_slow_scan_claims_resume_a_second_before_the_end_for_late_commits() {
        let mut position = ScanPosition::default();
        position.advance(Reached::End, at(5000)..at(5050));
        assert_eq!(position.after(), Some((at(4000), TaskId(0))));
    }

    #[test]
    fn a_full_scan_reads_all_leases() {
        let mut position = in_backlog(3);
        position.note_oldest_lease(LeaseToken(5));
        assert_eq!(position.oldest_lease(), Some(LeaseToken(5)));

        position.expire(at(60));
        assert_eq!(position.oldest_lease(), None);
        position.note_oldest_lease(LeaseToken(6));
        assert_eq!(position.oldest_lease(), None);
    }

    #[test]
    fn the_copy_of_a_claim_does_not_undo_a_newer_window_or_floor() {
        let mut position = ScanPosition { window: Some(4), floor: Some(at(9)), ..ScanPosition::default() };
        position.update_from(ScanPosition { last_key: "k".into(), ..in_backlog(3) });
        assert_eq!(position.window, Some(4));
        assert_eq!(position.floor, Some(at(9)));
        assert_eq!(position.last_key, "k");
        assert_eq!(position.after(), Some(PLACE));
    }
}
