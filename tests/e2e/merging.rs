//! Tasks that share a commit have their writes merged, with the same results as if each had committed alone.

use serde_json::{Value, json};

use crate::{
    mirror::{self, compare, insert, int, select, series, table, text},
    support::{
        Database, Host,
        host::{Trigger, assert_contains},
    },
};

crate::tests! {
    All:
        shared_commits_end_as_single_ones_do,
        writes_of_one_shape_share_statements,
        a_write_that_fails_is_told_at_its_call,
        rows_that_depend_on_each_other_are_written_apart;
    Sqlite | MySql:
        keys_with_several_spellings_are_written_apart;
}

async fn install(db: &Database) -> (Host, Trigger) {
    db.run("CREATE TABLE IF NOT EXISTS t (id bigint PRIMARY KEY, n bigint CHECK (n < 1000), tag varchar(3))").await;
    let host = Host::start(db, &[]).await;
    let each = json!({
        "name": "each",
        "source": {"Queue": {"order_key": "/key"}},
        "delivery": "Each",
        "calls_http": false,
        "settings": {"exclude": [], "attempts": 1, "on_dead": "Continue"},
    });
    let manifest = json!({"tables": [table("t", &["id"], &["id", "n", "tag"])], "triggers": [each]});
    mirror::upload(&host, manifest).await.expect(201);
    let each = host.trigger("mirror", "each");
    (host, each)
}

/// Runs each call as a task, and returns the records.
async fn perform(each: &Trigger, calls: &[Value]) -> Vec<Value> {
    let before = each.runs().await.len();
    each.enqueue(calls.iter().map(|call| json!({"key": 1, "calls": [call]})).collect()).await;
    each.await_idle().await;
    each.runs().await.split_off(before)
}

fn change(id: i64, below: i64, column: &str, change: Value) -> Value {
    let filter = json!([compare("n", "Lt", &int(below)), compare("id", "Eq", &int(id)), {"All": 2}]);
    json!({
        "UpdateWhere": {"table": "t", "filter": filter, "set": [{"column": column, "change": change}], "returning": []},
    })
}

fn add(id: i64, amount: i64) -> Value {
    change(id, 900, "n", json!({"Add": {"Value": int(amount)}}))
}

fn random_call(shape: u8, random: &mut fastrand::Rng) -> Value {
    let id = random.i64(0..6);
    let n = random.i64(0..20);
    match shape {
        0 => change(id, n * 3, "n", json!({"Add": {"Value": int(n)}})),
        1 => change(id, n * 3, "tag", json!({"To": {"Value": text(&n.to_string())}})),
        2 => change(id, 900, "n", json!({"To": {"Value": int(n)}})),
        3 => {
            json!({
                "Insert": {
                    "table": "t",
                    "rows": [series("id", [int(id)]), series("n", [int(n)])],
                    "ignore_conflicts": true,
                    "returning": [],
                },
            })
        }
        4 => {
            let filter = json!([compare("id", "Eq", &int(id)), compare("n", "Gt", &int(n * 2)), {"All": 2}]);
            json!({"DeleteWhere": {"table": "t", "filter": filter, "returning": []}})
        }
        _ => select("t", &["id", "n", "tag"], json!({"order": [{"column": "id", "descending": false}]})),
    }
}

async fn shared_commits_end_as_single_ones_do(db: Database) {
    let (_host, each) = install(&db).await;
    let random = &mut fastrand::Rng::with_seed(8);
    let mut calls = Vec::new();
    for _ in 0..80 {
        let shape = random.u8(0..6);
        calls.extend((0..random.usize(1..8)).map(|_| random_call(shape, random)).collect::<Vec<_>>());
    }
    let mut ends = Vec::new();
    for batch in [1, 40] {
        db.run("DELETE FROM t").await;
        each.patch(json!({ "batch": batch })).await;
        let answers: Vec<_> = perform(&each, &calls).await.iter().flat_map(mirror::logged).collect();
        ends.push((answers, db.rows("SELECT * FROM t ORDER BY id").await));
    }
    assert_eq!(ends[0].0.len(), calls.len());
    assert_eq!(ends[0], ends[1]);
}

async fn writes_of_one_shape_share_statements(db: Database) {
    let (host, each) = install(&db).await;
    db.fill("t", 2000, "i, 0, ''").await;
    let before = host.metric(&["tickhost_statements_total"]).await;
    each.enqueue((1..=2000).map(|id| json!({"key": id, "calls": [add(id, id % 7 + 1)]})).collect()).await;
    crate::support::eventually(2000, async || db.count("t WHERE n = id % 7 + 1").await).await;
    // A busy machine makes shorter batches, so this asks only for fewer statements than writes.
    assert!(host.metric(&["tickhost_statements_total"]).await - before < 2000);
}

async fn a_write_that_fails_is_told_at_its_call(db: Database) {
    let (_host, each) = install(&db).await;
    let row =
        |id, n, tag| insert("t", [series("id", [int(id)]), series("n", [int(n)]), series("tag", [text(tag)])], &[]);
    let calls = [row(1, 0, ""), row(2, 0, ""), row(3, 1000, ""), row(4, 0, "too long"), row(5, 0, ""), add(5, 1)];
    let records = perform(&each, &calls).await;

    assert_eq!(db.rows("SELECT id, n FROM t ORDER BY id").await, ["1|0", "2|0", "5|1"]);
    assert_contains(&each.await_tasks("dead", 1).await[0]["payload"], "1000");
    let told = |outcome: &str, error: &str| {
        records.iter().any(|record| record["outcome"] == outcome && record["log"].to_string().contains(error))
    };
    assert!(told("dead", "Constraint") && told("succeeded", "3 characters at the most"), "{records:?}");
}

async fn rows_that_depend_on_each_other_are_written_apart(db: Database) {
    let (_host, each) = install(&db).await;
    let partial = if db.is_mysql() { "" } else { "WHERE n > 0" };
    db.run(&format!("CREATE UNIQUE INDEX one_each ON t (n) {partial}")).await;
    db.run("INSERT INTO t VALUES (1, 10, ''), (2, 20, '')").await;
    let set = |id, n| change(id, 900, "n", json!({"To": {"Value": int(n)}}));
    perform(&each, &[set(1, 12), set(1, 11), set(1, 20), set(2, 21)]).await;
    assert_eq!(db.rows("SELECT n FROM t ORDER BY id").await, ["11", "21"]);

    db.run(&format!("DELETE FROM t; {}; CREATE TABLE total (n bigint)", db.drop_index("one_each", "t"))).await;
    db.after("INSERT ON t", "INSERT INTO total SELECT sum(n) FROM t").await;
    perform(&each, &[1, 2, 3, 4].map(|id| insert("t", [series("id", [int(id)]), series("n", [int(10)])], &[]))).await;
    assert_eq!(db.rows("SELECT n FROM total ORDER BY n").await, ["10", "20", "30", "40"]);
}

async fn keys_with_several_spellings_are_written_apart(db: Database) {
    let key = if db.is_mysql() { "varchar(20)" } else { "text COLLATE NOCASE" };
    db.run(&format!("CREATE TABLE t (id {key} PRIMARY KEY, n bigint, tag text); INSERT INTO t VALUES ('bob', 0, '')"))
        .await;
    let (_host, each) = install(&db).await;
    let add = |id| {
        let set = json!([{"column": "n", "change": {"Add": {"Value": int(1)}}}]);
        json!({"UpdateWhere": {"table": "t", "filter": [compare("id", "Eq", &text(id))], "set": set, "returning": []}})
    };
    perform(&each, &["bob", "bob", "Bob", "BOB"].map(add)).await;
    assert_eq!(db.rows("SELECT n FROM t").await, ["4"]);
}
