//! Counts the rows that are due, and reports those that can never be delivered.

use chrono::TimeDelta;
use itertools::Itertools;
use sea_query::{Expr, ExprTrait, Order, SelectStatement};

use super::DeadlineRows;
use crate::{
    db::{Conn, Row, pages},
    domain::{data::value::Kind, excerpt, id::TriggerId, time::Timestamp},
    tables::{Result, expression::MAIN, schema::column::Column},
};

/// The most unreadable rows that are reported for one trigger.
const MAX_REPORTED: u64 = 10;

impl DeadlineRows<'_> {
    /// How many rows are due and not stored as tasks, and the due time of the first.
    pub async fn backlog(&self, conn: &mut Conn, trigger: TriggerId) -> Result<(u64, Option<Timestamp>)> {
        let mut count = 0;
        let mut first_due = None;
        for (floor, ceiling) in self.due_spans(conn).await? {
            let rows = self.between(floor, ceiling).and_where(self.is_new(trigger)).expr(Expr::cust("count(*)")).take();
            let read = |row: &mut Row| Ok((row.take::<u64>()?, self.take_due_time(row)?));
            let (rows, first) = conn.one(self.scan(self.first(rows)), read).await?;
            count += rows;
            first_due = first_due.or(first);
        }
        Ok((count, first_due))
    }

    /// Says which matching rows are never delivered, because their time or key cannot be used.
    pub async fn unreadable(&self, conn: &mut Conn) -> Result<Vec<String>> {
        let mut reports = Vec::new();
        for (column, mut select, fault) in self.faults(conn).await? {
            let room = MAX_REPORTED.saturating_sub(reports.len() as u64);
            let spelled_value = column.codec.spelling(column.of(MAIN));
            let spelled_time = self.time.codec.spelling(self.time.of(MAIN));
            select.exprs([self.key_text(), spelled_value, spelled_time]).limit(room);
            let say = |row: &mut Row| {
                let mut text = || row.take::<Option<String>>().map(|text| text.map(|text| excerpt(&text, 80)));
                let key = text()?;
                let value = text()?.unwrap_or("NULL".into());
                let time = text()?.unwrap_or_default();
                let row = match key {
                    Some(key) => format!("the row with key {key}"),
                    None => format!("a row with the time {time}"),
                };
                Ok(format!("{row} is never due: its `{}` is {value}, which is {fault}", column.label))
            };
            reports.extend(conn.all(select, say).await?);
        }
        Ok(reports)
    }

    /// Each way in which a row can be left out: the column at fault, a selection of such rows, and the words for it.
    async fn faults(&self, conn: &mut Conn) -> Result<Vec<(&Column, SelectStatement, String)>> {
        let mut faults = Vec::new();
        for column in [self.time].into_iter().chain(self.key.iter().copied()) {
            let words = match column.kind() {
                Kind::Uuid => "not spelled as the column's other UUIDs are".into(),
                kind => format!("no {kind}"),
            };
            if let Some(is_readable) = column.codec.is_readable(column.of(MAIN)) {
                let is_misspelt = column.of(MAIN).is_not_null().and(is_readable.not());
                faults.push((column, self.matching().and_where(is_misspelt).take(), words));
            }
        }
        let demands = self.demands_on_key();
        let spans = if demands.is_empty() { Vec::new() } else { self.due_spans(conn).await? };
        for ((column, demand, words), (floor, ceiling)) in demands.into_iter().cartesian_product(spans) {
            faults.push((column, self.matching_between(floor, ceiling).and_where(demand.not()).take(), words));
        }
        if let Some(is_too_early) = self.time.codec.is_too_early(self.time.of(MAIN)) {
            faults.push((self.time, self.matching().and_where(is_too_early).take(), "before the year 1".into()));
        }
        Ok(faults)
    }

    /// Splits the time up to now into spans, each with about a page of matching rows. Rows that share a time
    /// stay together, because the application's index cannot tell them apart.
    async fn due_spans(&self, conn: &mut Conn) -> Result<Vec<(Option<Timestamp>, Timestamp)>> {
        let mut spans = Vec::new();
        let mut floor = None;
        loop {
            let mut last = self.matching_between(floor, self.now);
            last.expr(self.time.output(MAIN));
            last.order_by_expr(self.time.of(MAIN), Order::Asc).offset(pages::ROWS).limit(1);
            let ceiling = conn.optional(self.scan(last), |row| self.take_due_time(row)).await?.flatten();
            spans.push((floor, ceiling.unwrap_or(self.now)));
            let Some(ceiling) = ceiling else { return Ok(spans) };
            floor = Some(ceiling + TimeDelta::microseconds(1));
        }
    }
}
