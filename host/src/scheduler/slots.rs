//! What the dispatcher knows about each trigger, and whose turn it is.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{Sighting, circuit_breaker::CircuitBreaker};
use crate::{
    domain::{
        id::{PluginId, TeamId, TriggerId},
        time::Timestamp,
        trigger::{Source, Trigger},
    },
    worker::ScanPosition,
};

pub struct Slot {
    pub trigger: Arc<Trigger>,
    pub position: ScanPosition,
    /// When a claim may find something.
    due: Option<Timestamp>,
    /// No claim before this, because the last turn failed.
    resting: Option<Timestamp>,
    /// The most runs at once. A schedule has none here, because its claims also do its planning.
    limit: usize,
    pub claiming: bool,
    share: Share,
}

/// The less that a team or trigger has, the sooner it is served.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Share {
    workers: usize,
    last_turn: u64,
}

pub struct Slots {
    slots: HashMap<TriggerId, Slot>,
    /// Those that are due at some time and are not paused, so that no turn looks at all of them.
    agenda: BTreeSet<(Timestamp, TriggerId)>,
    workers: Pool,
    /// An outbox's run has no guest and mostly waits, so it takes no worker.
    couriers: Pool,
    breakers: HashMap<PluginId, CircuitBreaker>,
    turns: u64,
}

#[derive(Default)]
struct Pool {
    size: usize,
    reserve: usize,
    busy: usize,
    teams: HashMap<TeamId, Share>,
}

impl Pool {
    fn of(size: u32, reserve: u32) -> Self {
        Self { size: size as usize, reserve: reserve as usize, ..Self::default() }
    }

    /// The team's share, if the trigger may have a worker.
    ///
    /// Runs cannot be put aside once they have started, so the reserve is what keeps slow ones from
    /// making others late. It is for triggers that have no worker, and one team gets only half of it.
    fn admit(&self, slot: &Slot) -> Option<Share> {
        let Self { size, reserve, busy, .. } = *self;
        let team = self.teams.get(&slot.trigger.owner.team_id).copied().unwrap_or_default();
        (busy < size || busy < size + reserve && slot.share.workers == 0 && team.workers < size + reserve / 2)
            .then_some(team)
    }
}

impl Slot {
    pub fn rest_until(&mut self, time: Timestamp) {
        self.resting = Some(time);
    }

    fn ready_at(&self) -> Option<Timestamp> {
        let free = !self.claiming && self.share.workers < self.limit;
        self.due.filter(|_| free).map(|due| self.resting.map_or(due, |resting| resting.max(due)))
    }
}

impl Slots {
    pub fn new(workers: u32, reserve: u32) -> Self {
        let (workers, couriers) = (Pool::of(workers, reserve), Pool::of(workers * 8, reserve * 8));
        Self { slots: HashMap::new(), agenda: BTreeSet::new(), workers, couriers, breakers: HashMap::new(), turns: 0 }
    }

    pub fn get(&mut self, id: TriggerId) -> Option<&mut Slot> {
        self.slots.get_mut(&id)
    }

    pub fn breaker(&mut self, trigger: &Trigger) -> &mut CircuitBreaker {
        self.breakers.entry(trigger.owner.plugin_id).or_default()
    }

    /// Notes that a claim may find something at this time. Tells whether the trigger is known.
    pub fn wake(&mut self, id: TriggerId, at: Option<Timestamp>) -> bool {
        let Some(slot) = self.slots.get_mut(&id) else { return false };
        if let Some(due) = slot.due {
            self.agenda.remove(&(due, id));
        }
        slot.due = slot.due.into_iter().chain(at).min();
        self.agenda.extend(slot.due.filter(|_| slot.limit > 0).map(|due| (due, id)));
        true
    }

    /// After the clock has been set back, every time that is known here may be far off.
    pub fn forget_times(&mut self, now: Timestamp) {
        self.breakers.values_mut().for_each(CircuitBreaker::reset);
        for id in self.slots.keys().copied().collect::<Vec<_>>() {
            self.slots.entry(id).and_modify(|slot| (slot.resting, slot.position) = Default::default());
            self.wake(id, Some(now));
        }
    }

    /// Takes in a survey. A whole one replaces what is known.
    pub fn update(&mut self, survey: Vec<(Arc<Trigger>, Option<Timestamp>)>, is_whole: bool) {
        let mut known = HashMap::new();
        if is_whole {
            (known, self.agenda) = (std::mem::take(&mut self.slots), BTreeSet::new());
        }
        for (trigger, due) in survey {
            let id = trigger.id;
            if !is_whole {
                self.wake(id, due);
                continue;
            }
            let slot = match known.remove(&id) {
                Some(slot) if slot.trigger.revision == trigger.revision => slot,
                outdated => Slot {
                    limit: match trigger.policy() {
                        policy if policy.paused => 0,
                        _ if trigger.source().is_schedule() => usize::MAX,
                        policy => policy.concurrency as usize,
                    },
                    position: ScanPosition::default(),
                    due: outdated.as_ref().and_then(|slot| slot.due),
                    resting: None,
                    claiming: outdated.as_ref().is_some_and(|slot| slot.claiming),
                    share: outdated.map(|slot| slot.share).unwrap_or_default(),
                    trigger,
                },
            };
            self.slots.insert(id, slot);
            self.wake(id, due);
        }
    }

    pub fn sight(&mut self, sighting: &Sighting) {
        if let Some(slot) = self.get(sighting.trigger).filter(|slot| slot.trigger.revision == sighting.revision) {
            slot.position.floor = Some(sighting.floor);
            self.wake(sighting.trigger, sighting.due);
        }
    }

    /// The due triggers that could have a worker, each with the time from which it wants one and its team's share.
    fn candidates(&self, now: Timestamp) -> impl Iterator<Item = (&Slot, Timestamp, Share)> {
        self.agenda.range(..=(now, TriggerId(i64::MAX))).filter_map(|(_, id)| {
            let slot = self.slots.get(id)?;
            let (owner, at) = (&slot.trigger.owner, slot.ready_at()?);
            let at =
                self.breakers.get(&owner.plugin_id).map_or(Some(at), |breaker| breaker.admit(owner.version, at))?;
            let pool = if *slot.trigger.source() == Source::Outbox { &self.couriers } else { &self.workers };
            Some((slot, at, pool.admit(slot)?))
        })
    }

    /// When the next turn can be taken.
    pub fn next_ready(&self, now: Timestamp) -> Option<Timestamp> {
        let later = self.agenda.range((now, TriggerId(i64::MAX))..).next().map(|&(at, _)| at);
        self.candidates(now).map(|(_, at, _)| at).chain(later).min()
    }

    /// Gives a worker to the ready trigger that has least: fairly between teams, and then between
    /// a team's triggers.
    pub fn take_turn(&mut self, now: Timestamp) -> Option<&Slot> {
        let ready = self.candidates(now).filter(|(_, at, _)| *at <= now);
        let chosen = ready.min_by_key(|(slot, _, team)| (*team, slot.share))?.0.trigger.id;
        let slot = self.slots.get_mut(&chosen)?;
        let (owner, is_outbox) = (&slot.trigger.owner, *slot.trigger.source() == Source::Outbox);
        let pool = if is_outbox { &mut self.couriers } else { &mut self.workers };
        pool.busy += 1;
        self.breakers.entry(owner.plugin_id).or_default().workers += usize::from(!is_outbox);
        self.turns += 1;
        for share in [pool.teams.entry(owner.team_id).or_default(), &mut slot.share] {
            *share = Share { workers: share.workers + 1, last_turn: self.turns };
        }
        self.agenda.remove(&(slot.due.take()?, chosen));
        slot.claiming = true;
        Some(slot)
    }

    pub fn end_turn(&mut self, trigger: &Trigger) {
        let is_outbox = *trigger.source() == Source::Outbox;
        self.breaker(trigger).workers -= usize::from(!is_outbox);
        let pool = if is_outbox { &mut self.couriers } else { &mut self.workers };
        pool.busy -= 1;
        let own = self.slots.get_mut(&trigger.id).map(|slot| &mut slot.share);
        for share in own.into_iter().chain(pool.teams.get_mut(&trigger.owner.team_id)) {
            share.workers = share.workers.saturating_sub(1);
        }
    }
}
