//! Writes one settlement for each local day: the count and total of the auctions won in it.

mod calendar;
mod history;
mod tables;

use calendar::Span;
use tables::{
    auction,
    settlement::{self, AUCTIONS, BUSINESS_DATE, TOTAL},
};
use tickhost_sdk::{
    chrono::{Days, NaiveDate},
    prelude::*,
};

struct Settlement {
    day: NaiveDate,
    span: Span,
    auctions: i64,
    total: i64,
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

/// Settles the day before the tick's date.
///
/// The day comes from the schedule, never from the clock, so it is the same however late this runs.
fn settle(task: Task<Tick>) -> Result<()> {
    let zone = &task.data.zone;
    let day = task.data.date - Days::new(1);
    // The revision is read first, so that it stands for all that is read after it.
    let revision = history::revision()?;
    let nearby = BUSINESS_DATE.one_of(calendar::nearby(day));
    let rows = settlement::TABLE.select(BUSINESS_DATE).filter(nearby).fetch()?;
    // The row may also be from the job that this one replaced.
    if rows.contains(&day) {
        return Ok(());
    }

    let mut calendar = history::near(day, &rows, zone)?;
    let mut settlements = Vec::new();
    for date in calendar.due(day, zone) {
        let span = calendar.add(date, history::local(date, zone)?);
        settlements.push(add_up(date, span)?);
    }

    // The first write starts the transaction's time limit, so the writes come after the sums.
    history::raise_revision(revision)?;
    for Settlement { day, span, auctions, total } in settlements {
        history::record(day, &span)?;
        settlement::TABLE.insert((BUSINESS_DATE, AUCTIONS, TOTAL), [(day, auctions, total)])?;
    }
    Ok(())
}

/// Adds up the auctions won in a span, or asks for a retry while any of its auctions is unsettled.
fn add_up(day: NaiveDate, span: Span) -> Result<Settlement> {
    let that_day = auction::END_AT.ge(span.start).and(auction::END_AT.lt(span.end));
    let unsettled = that_day.clone().and(auction::STATUS.one_of(auction::UNSETTLED));
    let waiting = auction::TABLE.select(auction::TABLE.count()).filter(unsettled).one()?;
    if waiting > 0 {
        return Err(Error::retry(format_args!("{waiting} of the auctions of {day} are not settled yet")));
    }

    let won = that_day.and(auction::STATUS.eq(auction::WON));
    let count_and_sum = (auction::TABLE.count(), auction::FINAL_PRICE.sum());
    let (auctions, total) = auction::TABLE.select(count_and_sum).filter(won).one()?;
    Ok(Settlement { day, span, auctions, total: total.unwrap_or(0) })
}
