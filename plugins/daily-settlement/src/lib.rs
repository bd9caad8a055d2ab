//! Writes one settlement for each local day: the count and total of the auctions won in it.

mod tables;

use serde::{Deserialize, Serialize};
use tables::{
    auction,
    settlement::{self, AUCTIONS, BUSINESS_DATE, TOTAL},
};
use tickhost_sdk::{
    chrono::{Days, NaiveDate},
    prelude::*,
};

/// The key of the latest day that has been settled.
const LAST: &str = "last";

#[derive(PartialEq, Serialize, Deserialize)]
struct Settled {
    day: NaiveDate,
    zone: Zone,
    end: Instant,
}

tickhost_sdk::export!(plugin);

fn plugin() -> Plugin {
    // The attempts last about a day. A day that is still unsettled then shows as a dead task.
    let daily = Trigger::cron("daily", "0 2 * * *").missed(Missed::All).backoff(Duration::from_secs(60)).attempts(30);

    Plugin::new("daily-settlement")
        .table(auction::TABLE.keyless().read((auction::STATUS, auction::END_AT, auction::FINAL_PRICE)))
        .table(settlement::TABLE.keyless().read(BUSINESS_DATE).insert((BUSINESS_DATE, AUCTIONS, TOTAL)))
        .each(daily, settle)
}

/// The day comes from the schedule, never from the clock, so it is the same however late this runs.
fn settle(task: Task<Tick>) -> Result<()> {
    let Tick { date: scheduled, zone, .. } = task.data;
    let day = scheduled - Days::new(1);
    // A row may be from the job that this one replaced.
    if settlement::TABLE.select(settlement::TABLE.count()).filter(BUSINESS_DATE.eq(day)).one()? > 0 {
        return Ok(());
    }

    // The day may last 23 or 25 hours. After a change of zone it starts where the last one ended, so
    // that no auction counts twice or never.
    let last = state::get::<Settled>(LAST)?;
    let follows = |last: &&Settled| last.zone != zone && last.day < day && day <= last.day + Days::new(2);
    let (start, end) =
        (last.as_ref().filter(follows).map_or(zone.start_of(day)?, |last| last.end), zone.start_of(scheduled)?);
    let that_day = auction::END_AT.ge(start).and(auction::END_AT.lt(end));
    let unsettled = that_day.clone().and(auction::STATUS.one_of(auction::UNSETTLED));
    if let waiting @ 1.. = auction::TABLE.select(auction::TABLE.count()).filter(unsettled).one()? {
        return Err(Error::retry(format_args!("{waiting} of the auctions of {day} are not settled yet")));
    }

    let won = auction::TABLE.select((auction::TABLE.count(), auction::FINAL_PRICE.sum()));
    let (auctions, total) = won.filter(that_day.and(auction::STATUS.eq(auction::WON))).one()?;
    if !idempotency::first_time(day)? {
        return Err(Error::permanent(format_args!("{day} has been settled before, and its row has been deleted")));
    }
    if last.as_ref().is_none_or(|last| last.day < day)
        && !state::compare_and_swap(LAST, last.as_ref(), Some(&Settled { day, zone, end }))?
    {
        return Err(Error::retry("another day was being settled"));
    }
    settlement::TABLE.insert((BUSINESS_DATE, AUCTIONS, TOTAL), [(day, auctions, total.unwrap_or(0))])
}
