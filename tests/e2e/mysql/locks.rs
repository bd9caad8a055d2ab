//! InnoDB ends the smaller transaction of a deadlock. Here that is always the application's.

use serde_json::{Value, json};

use crate::{
    mirror::{self, Mirror, compare, insert, int, select, series, table, update_if},
    support::{Database, Host, Kind, eventually},
};

crate::tests! {
    MySql:
        the_application_wins_against_a_larger_run,
        an_insert_that_meets_a_lock_is_as_the_manual_says,
        a_locking_read_meets_only_its_own_rows,
        a_change_of_most_rows_meets_no_other;
}

const ROWS: i64 = 100;
/// The row that the application locks first, and the run last.
const LAST: i64 = ROWS + 1;

async fn start(db: &Database) -> (Host, Mirror) {
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY, n bigint, version bigint);
         CREATE TABLE child (t_id bigint, FOREIGN KEY (t_id) REFERENCES t (id));
         CREATE VIEW pause AS SELECT get_lock(database(), 60) + release_lock(database()) AS n",
    )
    .await;
    db.fill("t", LAST as u64, "i, 0, 0").await;
    let host = Host::start(db, &["--transaction-time", "1m"]).await;
    let tables = [
        table("t", &["id"], &["id", "n", "version"]),
        table("child", &[], &["t_id"]),
        mirror::read_only("pause", &[], &["n"]),
    ];
    let mirror = Mirror::install(&host, json!({ "tables": tables })).await;
    (host, mirror)
}

fn add_one(ids: impl IntoIterator<Item = i64>) -> Value {
    update_if("t", [series("id", ids.into_iter().map(int))], "n", json!({"Add": {"Value": int(1)}}))
}

/// Has a run lock many rows and then make `call`, while the application locks in the opposite order.
/// Returns how the application's transaction has ended.
async fn cross(db: &Database, host: &Host, call: Value) -> sqlx::Result<()> {
    let mut gate = db.begin("SELECT get_lock(database(), 60)").await;
    let calls = [add_one(1..=ROWS), select("pause", &["n"], json!({})), call];
    let application = async {
        eventually(1, async || db.count(&db.connections("state = 'User lock'")).await).await;
        db.try_transaction(&format!("UPDATE t SET n = n WHERE id = {LAST}; UPDATE t SET n = n + 1000 WHERE id = 1"))
            .await
    };
    let close_the_cycle = async {
        eventually(1, async || db.waiting("n + 1000 WHERE id = 1").await).await;
        gate.try_run("SELECT release_lock(database())").await.unwrap();
    };
    let queue = host.trigger("mirror", "calls");
    queue.enqueue(json!({ "calls": calls })).await;
    let (ended, ()) = tokio::join!(application, close_the_cycle);
    eventually(0, async || db.count("tickhost_task").await).await;
    ended
}

async fn the_application_wins_against_a_larger_run(db: Database) {
    let (host, _) = start(&db).await;
    let last = || [compare("id", "Ge", &int(LAST))];
    let set = json!([{"column": "n", "change": {"To": {"Value": int(7)}}}]);
    let calls = [
        add_one([LAST]),
        json!({"UpdateWhere": {"table": "t", "filter": last(), "set": set, "returning": []}}),
        select("t", &["n"], json!({"filter": last(), "lock": true})),
        json!({"Upsert": ["t", [series("id", [int(LAST)]), series("version", [int(1)])], "version"]}),
        json!({"DeleteWhere": {"table": "t", "filter": last(), "returning": []}}),
    ];
    for call in &calls {
        cross(&db, &host, call.clone()).await.unwrap_or_else(|error| panic!("{call}: {error}"));
    }
    assert_eq!(db.rows("SELECT n FROM t WHERE id <= 2 ORDER BY id").await, ["5005", "5"]);
}

/// The check of a foreign key waits for the parent's lock, and only MariaDB can be told not to.
async fn an_insert_that_meets_a_lock_is_as_the_manual_says(db: Database) {
    let (host, _) = start(&db).await;
    let add_child = insert("child", [series("t_id", [int(LAST)])], &[]);
    let ended = cross(&db, &host, add_child).await;
    assert_eq!(ended.is_ok(), db.kind == Kind::MariaDb, "{ended:?}");
    assert_eq!((db.count("child").await, db.count("t WHERE n % 1000 = 1").await), (1, ROWS as u64));
}

/// Neither the filter nor the order has an index.
async fn a_locking_read_meets_only_its_own_rows(db: Database) {
    let (_host, mirror) = start(&db).await;
    db.run("UPDATE t SET n = id").await;
    let _application = db.begin("UPDATE t SET version = 1 WHERE id = 50").await;
    let order = json!([{"column": "n", "descending": true}]);
    let highest = select("t", &["id"], json!({"order": order, "limit": 2, "lock": true}));
    assert_eq!(mirror.ok(highest).await, json!([[int(LAST), int(ROWS)]]));
    let delete = json!({"DeleteWhere": {"table": "t", "filter": [compare("n", "Lt", &int(4))], "returning": []}});
    mirror.ok(delete).await;
    assert_eq!(db.count("t").await, LAST as u64 - 3);
}

/// The planner would rather scan a table of which it is to find most rows.
async fn a_change_of_most_rows_meets_no_other(db: Database) {
    let (_host, mirror) = start(&db).await;
    let _application = db.begin(&format!("UPDATE t SET n = 1 WHERE id = {LAST}")).await;
    let key = || [series("id", (1..=ROWS).map(int))];
    mirror.ok(update_if("t", key(), "n", json!({"To": {"Value": int(7)}}))).await;
    mirror.ok(json!({"DeleteIf": {"table": "t", "key": key(), "condition": []}})).await;
    assert_eq!(db.count("t").await, 1);
}
