//! What happens in the demo, and how it must end.

use chrono::TimeDelta;
use reqwest::Method;
use serde_json::{Value, json};

use crate::domain::time::Timestamp;

pub struct Step {
    /// When the step is due, in seconds after the start.
    pub at: f64,
    pub description: &'static str,
    pub actions: Vec<Action>,
}

pub enum Action {
    /// The application writes to its tables.
    Sql(String),
    /// Someone calls the API, at a path under the team's plugins.
    Request(Method, String, Value),
}

/// Selects the name and the state of each thing that the plugins change.
pub const STATES_QUERY: &str = "
    SELECT 'auction ' || a.id, a.status || coalesce(' by bidder ' || winner_id || ' for ' || final_price, '')
           || CASE a.status
                  WHEN 'WON' THEN ', winning bids: ' || (SELECT count(*) FROM winning_bid WHERE auction_id = a.id)
                  ELSE ''
              END
    FROM auction a WHERE a.id < 100
    UNION ALL SELECT 'seat ' || seat.id, seat.status || ', hold ' || hold.status
    FROM seat JOIN hold ON seat_id = seat.id
    UNION ALL SELECT 'room ' || room_id, 'price ' || price || ', stock ' || stock
    FROM inventory
    UNION ALL SELECT 'settlement ' || id, business_date || ', ' || auctions || ' auctions, total ' || total
    FROM settlement WHERE business_date < '2025-01-01'";

/// What [`STATES_QUERY`] must return in the end.
pub const EXPECTED_STATES: [(&str, &str); 8] = [
    ("auction 1", "WON by bidder 12 for 150, winning bids: 1"),
    ("auction 2", "FAIL"),
    ("auction 3", "WON by bidder 14 for 300, winning bids: 1"),
    ("seat 1", "AVAILABLE, hold EXPIRED"),
    ("seat 2", "SOLD, hold CONFIRMED"),
    ("seat 3", "AVAILABLE, hold EXPIRED"),
    ("room 101", "price 95000, stock 1"),
    ("settlement 1", "2024-03-31, 2 auctions, total 300"),
];

/// Returns the steps, in order, for a demo that begins at `start`.
pub fn all(start: Timestamp) -> Vec<Step> {
    let after = |seconds: f64| start + TimeDelta::milliseconds((seconds * 1000.0) as i64);
    let step = |at, description, actions| Step { at, description, actions };
    let bid = |auction: u32, bidder: u32, price: u32| {
        Action::Sql(format!("INSERT INTO bid (auction_id, bidder_id, price) VALUES ({auction}, {bidder}, {price})"))
    };
    let webhook = |price: u32, stock: u32, time: &str| {
        let updated_at = format!("2027-01-01T{time}:00+09:00");
        let event = json!({
            "property_id": 1,
            "room_id": 101,
            "stay_date": "2027-03-01",
            "price": price,
            "stock": stock,
            "updated_at": updated_at,
        });
        Action::Request(Method::POST, "/inventory-sync/triggers/updates/events".into(), event)
    };
    let close_at = |auction: u32, at: Timestamp| {
        Action::Request(Method::PUT, format!("/auction-close/triggers/close-at/timers/{auction}"), json!({ "at": at }))
    };
    let backfill = || {
        let first_of_april =
            json!({"from": "2024-04-01T00:00:00+02:00", "to": "2024-04-01T12:00:00+02:00", "rerun": true});
        Action::Request(Method::POST, "/daily-settlement/triggers/daily/backfills".into(), first_of_april)
    };
    let [two, three, four, five] = [2.0, 3.0, 4.0, 5.0].map(after);

    let open_auctions = format!(
        "INSERT INTO auction (id, end_at, reserve_price)
         VALUES (1, '{three:?}', 100), (2, '{three:?}', 500), (3, '{three:?}', 100)"
    );
    let update_holds = format!(
        "UPDATE hold SET status = 'CONFIRMED' WHERE seat_id = 2;
         UPDATE seat SET status = 'SOLD' WHERE id = 2;
         UPDATE hold SET expires_at = '{four:?}' WHERE seat_id = 3"
    );
    let add_past_auctions = "
        INSERT INTO auction (id, status, end_at, final_price)
        VALUES (101, 'WON', '2024-03-31T00:00:00+01:00', 100),
               (102, 'WON', '2024-03-31T23:59:00+02:00', 200),
               (103, 'WON', '2024-04-01T00:30:00+02:00', 400)";
    let move_to_paris =
        Action::Request(Method::PATCH, "/daily-settlement/triggers/daily".into(), json!({"zone": "Europe/Paris"}));

    vec![
        step(
            0.0,
            "Three auctions open, to end at 3 s. Three seats are held, until 2 s.",
            vec![
                Action::Sql(open_auctions),
                close_at(1, three),
                close_at(2, three),
                close_at(3, three),
                Action::Sql("INSERT INTO seat VALUES (1, 'HELD'), (2, 'HELD'), (3, 'HELD')".into()),
                Action::Sql(format!("INSERT INTO hold (seat_id, expires_at) SELECT id, '{two:?}' FROM seat")),
            ],
        ),
        step(
            0.3,
            "Bids come in. Auction 2's stay below its reserve.",
            vec![bid(1, 11, 120), bid(1, 12, 150), bid(1, 13, 150), bid(2, 11, 400), bid(3, 13, 200)],
        ),
        step(0.6, "A partner sends room 101 as of 09:00.", vec![webhook(90_000, 3, "09:00")]),
        step(0.9, "Then as of 09:10.", vec![webhook(95_000, 1, "09:10")]),
        step(1.2, "Then as of 09:05, out of order. It must change nothing.", vec![webhook(70_000, 9, "09:05")]),
        step(1.5, "Seat 2 is paid for, and seat 3's hold is extended to 4 s.", vec![Action::Sql(update_holds)]),
        step(
            2.5,
            "A late bid extends auction 3 to 5 s.",
            vec![
                bid(3, 14, 300),
                Action::Sql(format!("UPDATE auction SET end_at = '{five:?}' WHERE id = 3")),
                close_at(3, five),
            ],
        ),
        step(
            3.4,
            "An admin moves the daily settlement to Paris, and backfills 31 March 2024, a day of 23 hours.",
            vec![Action::Sql(add_past_auctions.into()), move_to_paris, backfill()],
        ),
        step(3.7, "The admin backfills it again. It must change nothing.", vec![backfill()]),
    ]
}
