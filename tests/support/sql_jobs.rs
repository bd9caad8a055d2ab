//! The tables and the SQL of the manual's examples of queries and jobs, for the tests and the benchmark.

use chrono::{DateTime, TimeDelta, Utc};

use super::{Api, Database, guests};

/// How many scores are wrong.
pub const DRIFTED: u64 = 20;
/// The posts whose scores are wrong, and by how much, as the plugin asks it.
pub const FIND_DRIFTED: &str = "
    SELECT p.id, coalesce(v.total, 0) - p.score AS drift
    FROM post p LEFT JOIN (SELECT post_id, sum(points) AS total FROM vote GROUP BY post_id) v ON v.post_id = p.id
    WHERE p.score <> coalesce(v.total, 0)";

impl Database {
    /// The type of an instant, which has no zone if an ORM has made the tables.
    pub fn time_type(&self) -> &'static str {
        if self.orm { "timestamp" } else { "timestamptz" }
    }

    pub async fn add_shop_tables(&self) {
        self.run(&format!(
            "CREATE TABLE shop (id integer PRIMARY KEY, pay_within_minutes integer NOT NULL, secret text);
             CREATE TABLE orders (id bigint PRIMARY KEY, shop_id integer, status varchar(20), created_at {});
             CREATE INDEX orders_by_status ON orders (status);
             CREATE TABLE post (id integer PRIMARY KEY, score bigint NOT NULL);
             CREATE TABLE vote (post_id integer NOT NULL, points integer NOT NULL);
             CREATE INDEX vote_by_post ON vote (post_id, points)",
            self.time_type()
        ))
        .await;
    }

    pub fn unpaid_orders(&self) -> String {
        let due_at = self.pick(
            "datetime(o.created_at, s.pay_within_minutes || ' minutes')",
            "o.created_at + make_interval(mins => s.pay_within_minutes)",
            "o.created_at + INTERVAL s.pay_within_minutes MINUTE",
        );
        format!(
            "SELECT o.id, {due_at} AS due_at FROM orders o JOIN shop s ON s.id = o.shop_id WHERE o.status = 'UNPAID'"
        )
    }

    pub async fn install_shop(&self, host: &Api) {
        host.upload(guests::shop(&self.unpaid_orders())).await.expect(201);
    }

    /// Adds posts that have a vote each, and the right score.
    pub async fn add_posts(&self, posts: u64) {
        self.fill("post", posts, "i, i % 7").await;
        self.run("INSERT INTO vote SELECT id, score FROM post").await;
    }

    /// Makes some scores wrong.
    pub async fn add_drift(&self, posts: u64) {
        let ids = itertools::join((1..=DRIFTED).map(|n| n * posts / DRIFTED), ", ");
        self.run(&format!("UPDATE post SET score = score + 1 + id % 3 WHERE id IN ({ids})")).await;
    }

    /// Adds so many webhooks that are over 90 days old at `now`, and ten that are an hour short of that.
    pub async fn add_webhooks(&self, old: u64, now: DateTime<Utc>) {
        let key = self.pick("integer", "bigint", "bigint");
        self.run(&format!("CREATE TABLE webhook (id {key} PRIMARY KEY, updated_at {} NOT NULL)", self.time_type()))
            .await;
        let limit = now - TimeDelta::days(90);
        let [before, after] = [-1, 1].map(|hours| limit + TimeDelta::hours(hours));
        // Django and Rails write times on SQLite as `datetime()` does.
        let stored = |at| self.pick(format!("datetime({})", self.time(at)), self.time(at), self.time(at));
        self.fill("webhook", old, &format!("i, {}", stored(before))).await;
        self.fill("webhook", 10, &format!("{old} + i, {}", stored(after))).await;
        self.run("CREATE INDEX webhook_by_age ON webhook (updated_at)").await;
    }

    /// The statement that deletes a thousand old webhooks.
    pub fn purge(&self) -> String {
        let in_chunks = |limit| {
            let oldest = format!("SELECT id FROM webhook WHERE updated_at < {limit} ORDER BY updated_at LIMIT 1000");
            format!("DELETE FROM webhook WHERE id IN ({oldest})")
        };
        self.pick(
            in_chunks("datetime(:scheduled_at, '-90 days')"),
            in_chunks(":scheduled_at - interval '90 days'"),
            "DELETE FROM webhook WHERE updated_at < :scheduled_at - INTERVAL 90 DAY ORDER BY updated_at LIMIT 1000"
                .into(),
        )
    }
}
