//! The work that each shipped plugin is given, and the end state that it must leave.

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::{Database, host::Trigger};

const PROPERTIES: u64 = 500;

#[derive(Clone, Copy)]
pub enum Workload {
    /// Each auction has three bids, and counts once it is closed and settled.
    Auctions,
    Holds,
    /// The updates go round-robin over the properties, each to a row of its own.
    Inventory,
}

impl Workload {
    pub const ALL: [Self; 3] = [Self::Auctions, Self::Holds, Self::Inventory];

    pub fn plugin(self) -> &'static str {
        match self {
            Self::Auctions => "auction-close",
            Self::Holds => "hold-expiry",
            Self::Inventory => "inventory-sync",
        }
    }

    /// The triggers that each piece of work passes through.
    pub fn triggers(self) -> &'static [&'static str] {
        match self {
            Self::Auctions => &["close", "settle"],
            Self::Holds => &["expire"],
            Self::Inventory => &["updates"],
        }
    }

    pub fn backlog(self) -> u64 {
        match self {
            Self::Auctions => 20_000,
            Self::Holds => 100_000,
            Self::Inventory => 50_000,
        }
    }

    /// Adds work that is due every `spacing` milliseconds from `first` on. Events are due as they arrive.
    pub async fn add(self, db: &Database, trigger: &Trigger, tasks: u64, first: DateTime<Utc>, spacing: i64) {
        let due = db.time_after(first, &format!("i * {spacing}"));
        match self {
            Self::Auctions => {
                db.fill("auction (id, end_at)", tasks, &format!("i, {due}")).await;
                db.fill("bid (auction_id, bidder_id, price)", tasks * 3, "(i + 2 - (i + 2) % 3) / 3, i, 100 + i % 3")
                    .await;
            }
            Self::Holds => Self::add_holds(db, tasks, &due).await,
            Self::Inventory => {
                for start in (0..tasks).step_by(5000) {
                    trigger.enqueue((start..tasks.min(start + 5000)).map(update).collect()).await;
                }
            }
        }
    }

    /// Adds seats that each have one hold. `due` is the SQL for the time of the hold `i`.
    pub async fn add_holds(db: &Database, holds: u64, due: &str) {
        db.fill("seat", holds, "i, 'HELD'").await;
        db.fill("hold (id, seat_id, expires_at)", holds, &format!("i, i, {due}")).await;
    }

    /// Adds work that comes due at a steady pace: rows ahead of their time, events one by one.
    pub async fn add_paced(self, db: &Database, trigger: &Trigger, tasks: u64, spacing: i64) {
        if !matches!(self, Self::Inventory) {
            return self.add(db, trigger, tasks, Utc::now() + TimeDelta::seconds(2), spacing).await;
        }
        let mut pace = tokio::time::interval(std::time::Duration::from_millis(spacing.unsigned_abs()));
        for number in 0..tasks {
            pace.tick().await;
            trigger.enqueue(update(number)).await;
        }
    }

    pub async fn check(self, db: &Database, tasks: u64) {
        let done = match self {
            Self::Auctions => {
                "auction JOIN winning_bid ON auction_id = auction.id WHERE status = 'WON' AND final_price = 102"
            }
            Self::Holds => {
                "hold JOIN seat ON seat.id = seat_id WHERE hold.status = 'EXPIRED' AND seat.status = 'AVAILABLE'"
            }
            Self::Inventory => "inventory",
        };
        assert_eq!(db.count(done).await, tasks);
    }
}

fn update(number: u64) -> Value {
    json!({
        "property_id": number % PROPERTIES, "room_id": number / PROPERTIES, "stay_date": "2027-03-01",
        "price": 90_000, "stock": 3, "updated_at": "2027-01-01T09:00:00+09:00",
    })
}
