//! Closes each auction once, at its end time, and then settles it:
//! `ONGOING -> RESULT_PENDING -> WON | FAIL`.
//!
//! Three triggers close auctions. One is enough, and all three may race.

mod tables;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use tables::{
    auction::{self, FAIL, ONGOING, RESULT_PENDING, WON},
    bid, user_schedule, winning_bid,
};
use tickhost_sdk::prelude::*;

const CLOSE_AT: Timers = Timers::named("close-at");
/// A queue of its own, so that slow settlements never delay a close.
const SETTLE: Queue<Closed> = Queue::named("settle").ordered_by("/auction_id");
/// The most auctions that one sweep closes.
const SWEEP_LIMIT: u32 = 10_000;

#[derive(Serialize, Deserialize)]
struct Closed {
    auction_id: i64,
}

tickhost_sdk::row! {
    struct Bid {
        id: i64 = bid::ID,
        auction_id: i64 = bid::AUCTION_ID,
        bidder_id: i64 = bid::BIDDER_ID,
        price: i64 = bid::PRICE,
    }
}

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
        .batch(ended.batch_size(1000), |ended| close(auction::ID.one_of(ended.iter().map(|task| task.data))))
        .each(Trigger::fixed_rate("sweep", Duration::from_secs(60)), |_| close(Filter::all()))
        .batch(CLOSE_AT.trigger().batch_size(1000), close_at)
        .batch(SETTLE.trigger().batch_size(500), settle)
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

/// A timer that fires before its auction ends was not moved when that was extended, and is set again.
fn close_at<T>(timers: Vec<Task<T>>) -> Result<()> {
    let these = auction::ID.one_of(timers.iter().map(Task::parse_key).collect::<Result<Vec<i64>>>()?);
    close(these.clone())?;
    let still_open = these.and(auction::STATUS.eq(ONGOING)).and(!auction::END_AT.is_null());
    CLOSE_AT.set(auction::TABLE.select((auction::ID, auction::END_AT)).filter(still_open).fetch()?)
}

/// The highest bid at or above the reserve wins: of equals the earliest, and then the lowest id.
fn settle(closed: Vec<Task<Closed>>) -> Result<()> {
    let pending =
        auction::ID.one_of(closed.iter().map(|task| task.data.auction_id)).and(auction::STATUS.eq(RESULT_PENDING));
    let reserves = auction::TABLE.select((auction::ID, auction::RESERVE_PRICE)).filter(pending).ascending(auction::ID);
    let reserves: HashMap<_, _> = reserves.lock().fetch()?.into_iter().collect();

    let mut winners = bid::TABLE
        .select(Bid::COLUMNS)
        .filter(bid::AUCTION_ID.one_of(reserves.keys().copied()).and(bid::STATUS.eq(bid::PLACED)))
        .descending(bid::PRICE)
        .ascending(bid::CREATED_AT)
        .ascending(bid::ID)
        .first_per(bid::AUCTION_ID)
        .fetch()?;
    winners.retain(|best| reserves[&best.auction_id].is_none_or(|reserve| best.price >= reserve));

    award(&winners)?;
    let unsold = auction::STATUS.transition(RESULT_PENDING, FAIL).increase(auction::VERSION, 1);
    unsold.filter(auction::ID.one_of(reserves.into_keys())).run()
}

fn award(winners: &[Bid]) -> Result<()> {
    let marked = bid::STATUS
        .transition(bid::PLACED, bid::WON)
        .by_key(winners, bid::ID, |bid| bid.id)
        .expect(bid::PRICE, |bid| bid.price);
    if marked.run()?.contains(&false) {
        return Err(Error::retry("a winning bid changed while its auction was being settled"));
    }
    auction::STATUS
        .transition(RESULT_PENDING, WON)
        .increase(auction::VERSION, 1)
        .by_key(winners, auction::ID, |bid| bid.auction_id)
        .set(auction::WINNER_ID, |bid| bid.bidder_id)
        .set(auction::FINAL_PRICE, |bid| bid.price)
        .run()?;
    winning_bid::TABLE
        .insert(winning_bid::COLUMNS, winners.iter().map(|bid| (bid.auction_id, bid.id, bid.bidder_id, bid.price)))?;
    user_schedule::TABLE.insert(user_schedule::COLUMNS, winners.iter().map(|bid| (bid.bidder_id, bid.auction_id)))
}
