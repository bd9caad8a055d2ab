//! Expires seat holds and frees their seats, together or not at all.

mod tables;

use tables::{
    hold::{self, ACTIVE, EXPIRED},
    seat::{self, AVAILABLE, HELD},
};
use tickhost_sdk::{Update, prelude::*};

/// The most holds that one sweep expires.
const SWEEP_LIMIT: u32 = 10_000;

tickhost_sdk::export!(plugin);

fn plugin() -> Plugin {
    let holds =
        hold::TABLE.key(hold::ID).read((hold::SEAT_ID, hold::EXPIRES_AT)).machine(hold::STATUS, [(ACTIVE, EXPIRED)]);
    let run_out = Trigger::deadline("expire", hold::EXPIRES_AT, hold::ID).filter(hold::STATUS.eq(ACTIVE));

    Plugin::new("hold-expiry")
        .table(holds)
        .table(seat::TABLE.key(seat::ID).machine(seat::STATUS, [(HELD, AVAILABLE)]))
        .batch(run_out.batch_size(1000), expire_due)
        .each(Trigger::fixed_delay("sweep", Duration::from_secs(30)), |_| expire(run_out_holds().limit(SWEEP_LIMIT)))
}

fn expire_due(holds: Vec<Task<i64>>) -> Result<()> {
    let ids = holds.iter().map(|task| task.data);
    expire(run_out_holds().filter(hold::ID.one_of(ids)))
}

fn run_out_holds() -> Update {
    hold::STATUS.transition(ACTIVE, EXPIRED).filter(hold::EXPIRES_AT.le(Now))
}

fn expire(holds: Update) -> Result<()> {
    let seats = seat::ID.one_of(holds.returning(hold::SEAT_ID)?);

    // Without the lock, two runs that expire two holds of one seat would each see the other's
    // hold as active, and the seat would stay held for ever.
    seat::TABLE.select(seat::ID).filter(seats.clone()).ascending(seat::ID).lock().fetch()?;
    let still_held = hold::TABLE.exists(hold::SEAT_ID.eq(seat::ID.outer()).and(hold::STATUS.eq(ACTIVE)));
    seat::STATUS.transition(HELD, AVAILABLE).filter(seats.and(!still_held)).run()
}
