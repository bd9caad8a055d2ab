//! Random operations give the same answers on every database as on a plain model in memory.

mod filter;
mod operations;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{
    mirror::{self, Mirror, table},
    support::{Database, Host},
};

crate::tests! {
    All: the_databases_agree_with_the_model;
    Postgres: writes_that_lock_first_agree_with_the_model;
}

/// Every value is a small number, which each column spells in its own type.
type Cell = Option<i64>;
type Row = [Cell; 6];

/// The first two are the key.
const COLUMNS: [&str; 6] = ["id", "part", "n", "m", "tag", "at"];
const KEY: [usize; 2] = [0, 1];

#[derive(Default)]
struct Model {
    rows: Vec<Row>,
    state: BTreeMap<String, String>,
    claimed: BTreeSet<String>,
}

/// A call, what the model answers, and whether the order of the rows is set.
struct Case {
    call: Value,
    answer: Value,
    ordered: bool,
}

fn spell(column: usize, cell: Cell) -> Value {
    match (COLUMNS[column], cell) {
        (_, None) => json!("Null"),
        ("part" | "tag", Some(number)) => mirror::text(&char::from(b'a' + number as u8).to_string()),
        ("at", Some(number)) => json!({"Instant": 1_798_761_600_000_000 + number * 21_600_000_001}),
        (_, Some(number)) => mirror::int(number),
    }
}

/// Rows as the host returns them: by column.
fn by_column(rows: &[Row], columns: impl IntoIterator<Item = usize>) -> Value {
    columns.into_iter().map(|column| rows.iter().map(|row| spell(column, row[column])).collect::<Value>()).collect()
}

fn sorted_rows(columns: &Value) -> Vec<String> {
    let columns = columns.as_array().cloned().unwrap_or_default();
    let row = |index| columns.iter().map(|column: &Value| &column[index]).map(Value::to_string).collect::<String>();
    itertools::sorted((0..columns.first().map_or(0, |column| column.as_array().unwrap().len())).map(row)).collect()
}

pub const TABLE: &str =
    "CREATE TABLE item (id bigint, part varchar(8), n integer, m bigint, tag varchar(3), at timestamp,
                                            PRIMARY KEY (id, part))";
pub const FLAGS: &[&str] = &["--column-zone", "America/St_Johns"];

pub fn manifest() -> Value {
    json!({"tables": [table("item", &COLUMNS[..2], &COLUMNS)]})
}

async fn the_databases_agree_with_the_model(db: Database) {
    db.run(TABLE).await;
    let host = Host::start(&db, FLAGS).await;
    check(&Mirror::install(&host, manifest()).await, 300).await;
}

/// The way for databases without `RETURNING`, on one whose trigger refuses any statement that has it.
async fn writes_that_lock_first_agree_with_the_model(db: Database) {
    db.run(TABLE).await;
    db.run(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
         BEGIN ASSERT current_query() !~* 'RETURNING|DO UPDATE'; RETURN NULL; END $$;
         CREATE TRIGGER refuse BEFORE INSERT OR UPDATE OR DELETE ON item EXECUTE FUNCTION refuse()",
    )
    .await;
    let host = Host::start(&db, &[FLAGS, &["--lock-first"]].concat()).await;
    check(&Mirror::install(&host, manifest()).await, 300).await;
}

/// Makes so many runs of random operations on an empty [`TABLE`].
pub async fn check(mirror: &Mirror, runs: usize) {
    let (random, mut model) = (&mut fastrand::Rng::with_seed(4), Model::default());
    for _ in 0..runs {
        let before = format!("{:?}", model.rows);
        let cases: Vec<_> = (0..random.usize(1..8)).map(|_| model.step(random)).collect();
        let (answers, record) = mirror.run(&cases.iter().map(|case| case.call.clone()).collect::<Vec<_>>()).await;
        for (index, Case { call, answer, ordered }) in cases.iter().enumerate() {
            let actual = &answers.get(index).unwrap_or_else(|| panic!("{record}"))["Ok"];
            let same = if *ordered {
                actual == answer
            } else {
                actual.is_array() && sorted_rows(actual) == sorted_rows(answer)
            };
            assert!(
                same,
                "call {index} of a run that began with {before}\n{call}\nmodel: {answer}\nhost: {}",
                answers[index]
            );
        }
    }
    let all = mirror.ok(mirror::select("item", &COLUMNS, json!({}))).await;
    assert_eq!(sorted_rows(&all), sorted_rows(&by_column(&model.rows, 0..6)));
}
