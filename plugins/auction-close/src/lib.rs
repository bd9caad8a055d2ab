//! Closes each auction once, at its end time, and then settles it:
//! `ONGOING -> RESULT_PENDING -> WON | FAIL`.
//!
//! Three triggers close auctions. One is enough, and all three may race.

mod settle;
mod tables;

use settle::{Bid, Closed, ENGINE, ENGINE_URL, NOTIFY, NOTIFY_URL, Ruling};
use tables::{
    auction::{self, FAIL, ONGOING, RESULT_PENDING, WON},
    bid, user_schedule, winning_bid,
};
use tickhost_sdk::prelude::*;

const CLOSE_AT: Timers = Timers::named("close-at");
/// Closed auctions wait in a queue of their own, so that slow settlements never delay a close.
const SETTLE: Queue<Closed> = Queue::named("settle").ordered_by("/auction_id");
const RESULT: Queue<Ruling> = Queue::named("result").ordered_by("/auction_id");
/// The most auctions that one sweep closes.
const SWEEP_LIMIT: u32 = 10_000;

tickhost_sdk::export!(plugin);

fn plugin() -> Plugin {
    let auctions = auction::TABLE
        .key(auction::ID)
        .read((auction::END_AT, auction::RESERVE_PRICE))
        .update((auction::WINNER_ID, auction::FINAL_PRICE, auction::VERSION))
        .machine(auction::STATUS, [(ONGOING, RESULT_PENDING), (RESULT_PENDING, WON), (RESULT_PENDING, FAIL)]);
    let bids =
        bid::TABLE.key(bid::ID).read((Bid::COLUMNS, bid::CREATED_AT)).machine(bid::STATUS, [(bid::PLACED, bid::WON)]);
    let ended = Trigger::deadline("close", auction::END_AT, auction::ID).filter(auction::STATUS.eq(ONGOING));

    Plugin::new("auction-close")
        .table(auctions)
        .table(bids)
        .table(winning_bid::TABLE.keyless().insert(winning_bid::COLUMNS))
        .table(user_schedule::TABLE.keyless().insert(user_schedule::COLUMNS))
        .setting(ENGINE_URL)
        .setting(NOTIFY_URL)
        .outbox(ENGINE.trigger())
        .outbox(NOTIFY.trigger())
        .batch(ended.batch_size(1000), |ended| close(auction::ID.one_of(ended.iter().map(|task| task.data))))
        .each(Trigger::fixed_rate("sweep", Duration::from_secs(60)), |_| close(Filter::all()))
        .batch(CLOSE_AT.trigger().batch_size(1000), close_at)
        .batch(SETTLE.trigger().batch_size(500), settle::settle)
        .batch(RESULT.trigger().batch_size(500).on_dead(OnDead::Continue), settle::follow_engine)
}

/// Closes those of these auctions that have ended.
fn close(auctions: Filter) -> Result<()> {
    let closed = auction::STATUS
        .transition(ONGOING, RESULT_PENDING)
        .filter(auctions.and(auction::END_AT.le(Now)))
        .increase(auction::VERSION, 1)
        .limit(SWEEP_LIMIT)
        .returning(auction::ID)?;
    SETTLE.enqueue(closed.into_iter().map(|auction_id| Closed { auction_id }))
}

/// Closes the timers' auctions. If an auction was extended and its timer was not moved, the timer is set again.
fn close_at<T>(timers: Vec<Task<T>>) -> Result<()> {
    let ids = timers.iter().map(Task::parse_key).collect::<Result<Vec<i64>>>()?;
    let these = auction::ID.one_of(ids);
    close(these.clone())?;
    let still_open = these.and(auction::STATUS.eq(ONGOING)).and(!auction::END_AT.is_null());
    let end_times = auction::TABLE.select((auction::ID, auction::END_AT)).filter(still_open).fetch()?;
    CLOSE_AT.set(end_times)
}
