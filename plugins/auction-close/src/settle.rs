//! Settles closed auctions, by their bids or by the ruling of an auction engine.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use tickhost_sdk::prelude::*;

use crate::tables::{
    auction::{self, FAIL, RESULT_PENDING, WON},
    bid, user_schedule, winning_bid,
};

pub const ENGINE: Outbox = Outbox::named("engine");
pub const ENGINE_URL: Setting =
    Setting::new("engine-url", "If set, this engine is asked for each auction's winner").url();
pub const NOTIFY: Outbox = Outbox::named("notify");
pub const NOTIFY_URL: Setting = Setting::new("notify-url", "If set, each winning bid is posted here").url();

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
pub struct Closed {
    pub auction_id: i64,
}

/// What the engine posts.
#[derive(Deserialize)]
pub struct Ruling {
    auction_id: i64,
    /// Only a null that is spelled out fails the auction. A missing field is an error.
    #[serde(deserialize_with = "Option::deserialize")]
    bid_id: Option<i64>,
}

tickhost_sdk::row! {
    #[derive(Clone, Serialize)]
    pub struct Bid {
        bid_id: i64 = bid::ID,
        auction_id: i64 = bid::AUCTION_ID,
        bidder_id: i64 = bid::BIDDER_ID,
        price: i64 = bid::PRICE,
    }
}

/// Settles closed auctions by their bids, or asks the engine if there is one.
///
/// The highest bid at or above the reserve wins: of equals the earliest, and then the lowest id.
pub fn settle(closed: Vec<Task<Closed>>) -> Result<()> {
    let reserves = lock_pending(closed.iter().map(|task| task.data.auction_id))?;
    if ENGINE_URL.get()?.is_some() {
        // An engine may accept a question and then lose it.
        let again = reserves.keys().map(|&auction_id| Closed { auction_id });
        crate::SETTLE.enqueue_at(tickhost_sdk::now() + ASK_AGAIN_AFTER, again)?;
        let questions = reserves.into_keys().map(|auction_id| Message::post(ENGINE_URL).json(&Closed { auction_id }));
        return ENGINE.send(questions.collect::<Result<Vec<_>>>()?);
    }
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
    fail_the_rest(reserves.into_keys())
}

/// An auction's first ruling settles it. Later ones find it settled, and change nothing.
pub fn follow_engine(rulings: Vec<Task<Ruling>>) -> Result<()> {
    let mut pending = lock_pending(rulings.iter().map(|task| task.data.auction_id))?;
    let first: Vec<_> = rulings.iter().filter(|task| pending.remove(&task.data.auction_id).is_some()).collect();
    report::count("ignored_results", rulings.len() - first.len());

    let named_ids = first.iter().filter_map(|task| task.data.bid_id);
    let named = bid::ID.one_of(named_ids).and(bid::STATUS.eq(bid::PLACED));
    let bids = bid::TABLE.select(Bid::COLUMNS).filter(named).fetch()?;
    let bids: HashMap<_, _> = bids.iter().map(|bid| ((bid.auction_id, bid.bid_id), bid)).collect();
    let mut winners = Vec::new();
    for task in &first {
        let Ruling { auction_id, bid_id: Some(bid_id) } = task.data else { continue };
        let unknown = || task.blame(Error::permanent(format_args!("auction {auction_id} has no placed bid {bid_id}")));
        let winner = bids.get(&(auction_id, bid_id)).ok_or_else(unknown)?;
        winners.push(Bid::clone(winner));
    }
    award(&winners)?;
    fail_the_rest(first.iter().map(|task| task.data.auction_id))
}

/// Locks those of these auctions that wait for a result, and returns their reserves.
fn lock_pending(ids: impl Iterator<Item = i64>) -> Result<BTreeMap<i64, Option<i64>>> {
    let pending = auction::ID.one_of(ids).and(auction::STATUS.eq(RESULT_PENDING));
    let reserves = auction::TABLE.select((auction::ID, auction::RESERVE_PRICE)).filter(pending).ascending(auction::ID);
    Ok(reserves.lock().fetch()?.into_iter().collect())
}

fn award(winners: &[Bid]) -> Result<()> {
    let marked = bid::STATUS
        .transition(bid::PLACED, bid::WON)
        .by_key(winners, bid::ID, |bid| bid.bid_id)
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
    let winning_bids = winners.iter().map(|bid| (bid.auction_id, bid.bid_id, bid.bidder_id, bid.price));
    winning_bid::TABLE.insert(winning_bid::COLUMNS, winning_bids)?;
    let user_schedules = winners.iter().map(|bid| (bid.bidder_id, bid.auction_id));
    user_schedule::TABLE.insert(user_schedule::COLUMNS, user_schedules)?;
    if NOTIFY_URL.get()?.is_some() {
        let notifications = winners.iter().map(|bid| Message::post(NOTIFY_URL).json(bid));
        NOTIFY.send(notifications.collect::<Result<Vec<_>>>()?)?;
    }
    Ok(())
}

/// Fails those of these auctions that still wait for a result.
fn fail_the_rest(ids: impl Iterator<Item = i64>) -> Result<()> {
    let these = auction::ID.one_of(ids);
    auction::STATUS.transition(RESULT_PENDING, FAIL).increase(auction::VERSION, 1).filter(these).run()
}
