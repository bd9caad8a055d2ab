//! Counts the workers that are busy, and keeps a reserve for triggers that have none.

use std::collections::HashMap;

use crate::domain::id::TeamId;

/// How much of a pool a team or a trigger has had. The least is served first: the one with the fewest workers, and
/// among equals the one whose last turn was longest ago.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Usage {
    pub workers: usize,
    /// The serial number of its last turn.
    last_turn: u64,
}

impl Usage {
    pub fn start_turn(&mut self, turn: u64) {
        self.workers += 1;
        self.last_turn = turn;
    }

    pub fn end_turn(&mut self) {
        self.workers = self.workers.saturating_sub(1);
    }
}

pub struct WorkerPool {
    size: usize,
    /// The workers beyond `size`.
    reserve: usize,
    busy: usize,
    teams: HashMap<TeamId, Usage>,
}

impl WorkerPool {
    pub fn new(size: u32, reserve: u32) -> Self {
        Self { size: size as usize, reserve: reserve as usize, busy: 0, teams: HashMap::new() }
    }

    pub fn team_usage(&self, team: TeamId) -> Usage {
        self.teams.get(&team).copied().unwrap_or_default()
    }

    /// Whether a trigger may have another worker, given what it and its team have.
    ///
    /// Runs cannot be preempted, so the reserve is what keeps slow ones from making others late. It is for
    /// triggers that have no worker, and one team gets only half of it.
    pub fn has_worker_for(&self, team: Usage, trigger: Usage) -> bool {
        if self.busy < self.size {
            return true;
        }
        let has_reserve_left = self.busy < self.size + self.reserve;
        let team_limit = self.size + self.reserve / 2;
        has_reserve_left && trigger.workers == 0 && team.workers < team_limit
    }

    pub fn start_turn(&mut self, team: TeamId, turn: u64) {
        self.busy += 1;
        self.teams.entry(team).or_default().start_turn(turn);
    }

    pub fn end_turn(&mut self, team: TeamId) {
        self.busy -= 1;
        if let Some(usage) = self.teams.get_mut(&team) {
            usage.end_turn();
        }
    }
}
