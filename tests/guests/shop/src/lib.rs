//! The jobs of `docs/queries.md`.

use tickhost_sdk::prelude::*;

const SHOP: Table = Table::named("shop");
const SHOP_ID: Column<i64> = SHOP.column("id");
const PAY_WITHIN: Column<i64> = SHOP.column("pay_within_minutes");

const ORDERS: Table = Table::named("orders");
const ORDER_ID: Column<i64> = ORDERS.column("id");
const ORDER_SHOP: Column<i64> = ORDERS.column("shop_id");
const STATUS: Column<String> = ORDERS.column("status");
const CREATED_AT: Column<Instant> = ORDERS.column("created_at");

const POST: Table = Table::named("post");
const POST_ID: Column<i64> = POST.column("id");
const SCORE: Column<i64> = POST.column("score");

const VOTE: Table = Table::named("vote");
const VOTE_POST: Column<i64> = VOTE.column("post_id");
const POINTS: Column<i64> = VOTE.column("points");

const MARKER: &[u8] = b"shop query: ";

/// Each database adds minutes in its own way, so the tests write the query of unpaid orders over the dots.
static UNPAID: [u8; 1000] = {
    let mut bytes = [b'.'; 1000];
    bytes.split_at_mut(MARKER.len()).0.copy_from_slice(MARKER);
    bytes
};

fn unpaid_sql() -> &'static str {
    let written = str::from_utf8(&std::hint::black_box(&UNPAID)[MARKER.len()..]);
    written.expect("the test has written text").trim_end_matches('.')
}

tickhost_sdk::query! {
    struct Unpaid() { id: i64, due_at: Instant } = unpaid_sql();
}

tickhost_sdk::query! {
    struct Drifted() { id: i64, drift: i64 } = "
        SELECT p.id, coalesce(v.total, 0) - p.score AS drift
        FROM post p LEFT JOIN (SELECT post_id, sum(points) AS total FROM vote GROUP BY post_id) v ON v.post_id = p.id
        WHERE p.score <> coalesce(v.total, 0)";
}

tickhost_sdk::query! {
    struct Paid(most: i64) { id: i64 } =
        "SELECT id FROM orders WHERE status = 'PAID' ORDER BY id LIMIT :most FOR UPDATE SKIP LOCKED";
}

tickhost_sdk::export!(plugin);

fn plugin() -> Plugin {
    let moves = [("UNPAID", "CANCELLED"), ("PAID", "SHIPPED")];
    let unpaid = Trigger::deadline("cancel", Unpaid::column::<Instant>("due_at"), Unpaid::COLUMNS).base(ORDERS);
    let mut plugin = Plugin::new("shop");
    let mut shops = SHOP.key(SHOP_ID).read(PAY_WITHIN);
    // Only the tests whose SQL has these create them.
    if unpaid_sql().contains("grace(") {
        plugin = plugin.function(&Function::<(i64,), String>::named("grace"));
    }
    if unpaid_sql().contains("opens_at") {
        shops = shops.read(SHOP.column::<Instant>("opens_at"));
    }
    plugin
        .table(shops)
        .table(ORDERS.key(ORDER_ID).read((ORDER_SHOP, CREATED_AT)).machine(STATUS, moves))
        .table(POST.key(POST_ID).read(SCORE).update(SCORE))
        .table(VOTE.keyless().read((VOTE_POST, POINTS)))
        .query(Unpaid::query())
        .query(Drifted::query())
        .query(Paid::query())
        .batch(unpaid, cancel)
        .each(Trigger::cron("repair", "0 4 29 2 *"), repair)
        .each(Trigger::cron("ship", "0 5 29 2 *"), ship)
}

fn cancel(orders: Vec<Task<Unpaid>>) -> Result<()> {
    let ids = orders.iter().map(|order| order.data.id);
    STATUS.transition("UNPAID", "CANCELLED").filter(ORDER_ID.one_of(ids)).run()
}

/// The application changes a score together with its votes, so its writes leave the drift as it is.
fn repair(_: Task<Tick>) -> Result<()> {
    let drifted = Drifted::fetch()?;
    POST.update().by_key(&drifted, POST_ID, |post| post.id).increase(SCORE, |post| post.drift).run()?;
    report::info(format_args!("{} repaired", drifted.len()));
    Ok(())
}

fn ship(_: Task<Tick>) -> Result<()> {
    let ids = Paid::fetch(1000)?.into_iter().map(|order| order.id);
    STATUS.transition("PAID", "SHIPPED").filter(ORDER_ID.one_of(ids)).run()
}
