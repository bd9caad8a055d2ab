//! Each kind of write, by both strategies: with `RETURNING`, and by locking the rows first.

use itertools::Itertools;

use super::{EVERY_ROW, TABLE, add_rows, compare, create_table, integers, names, selection, texts};
use crate::{
    contract::{
        fixture::{Fixture, NOW},
        suite::{Case, Result, case_list},
    },
    db::{self, Conn, Constraint, Purpose},
    domain::data::{
        filter::{Comparator, Filter, Operand},
        operation::{Action, Assignment, Change, Insertion, Mutation},
        value::{Kind, Value},
    },
    tables::{self, Error, Schema},
};

const COLUMNS: [&str; 3] = ["id", "name", "amount"];

pub fn cases() -> Vec<Case> {
    let cases = case_list![
        rows_are_changed_by_filter,
        rows_are_changed_by_key,
        rows_are_deleted,
        an_insert_skips_conflicts_if_asked,
        an_upsert_keeps_the_newest,
    ];
    let locking_first = cases.iter().cloned().map(Case::locking_first).collect_vec();
    [cases, locking_first].concat()
}

/// Begins a run's transaction, in which the table has the rows `1 a 10` to `4 d 40`.
async fn begin(fixture: &Fixture) -> Result<(Conn, Schema)> {
    let schema = create_table(fixture, &[("name", Kind::Text), ("amount", Kind::Integer)]).await?;
    let rows = vec![
        integers("id", &[1, 2, 3, 4]),
        texts("name", &["a", "b", "c", "d"]),
        integers("amount", &[10, 20, 30, 40]),
    ];
    let mut tx = fixture.db.begin(Purpose::Run).await?;
    add_rows(&mut tx, &schema, rows).await?;
    Ok((tx, schema))
}

/// Each row as its values with spaces between them, sorted.
fn lines(columns: &[Vec<Value>]) -> Vec<String> {
    let line = |row: usize| columns.iter().map(|values| &values[row]).join(" ");
    (0..columns[0].len()).map(line).sorted().collect()
}

async fn stored_rows(tx: &mut Conn, schema: &Schema) -> Result<Vec<String>> {
    Ok(lines(&tables::select(tx, schema, NOW, &selection(&COLUMNS, EVERY_ROW)).await?))
}

fn amount_is(comparator: Comparator, amount: i64) -> Filter {
    compare("amount", comparator, Value::Integer(amount))
}

fn increase(column: &str, by: Operand, filter: Filter) -> Mutation {
    let set = vec![Assignment { column: column.into(), change: Change::Add(by) }];
    Mutation { table: TABLE.into(), filter, action: Action::Update { set, step: None } }
}

fn delete(filter: Filter) -> Mutation {
    Mutation { table: TABLE.into(), filter, action: Action::Delete }
}

async fn rows_are_changed_by_filter(fixture: Fixture) -> Result {
    let (mut tx, schema) = begin(&fixture).await?;
    let returning = names(&COLUMNS);

    // The change takes each row out of the filter, so a second call finds what the limit has left.
    let clear = Assignment { column: "amount".into(), change: Change::To(Operand::Value(Value::Integer(0))) };
    let action = Action::Update { set: vec![clear], step: None };
    let clearing = Mutation { table: TABLE.into(), filter: amount_is(Comparator::Ge, 20), action };
    let mut returned = Vec::new();
    for expected in [2, 1, 0] {
        let written = tables::change_where(&mut tx, &schema, NOW, &clearing, Some(2), &returning).await?;
        assert_eq!(written.count, expected);
        returned.extend(lines(&written.returned));
    }
    returned.sort();
    assert_eq!(returned, ["2 b 0", "3 c 0", "4 d 0"]);

    let new_key = increase("id", Operand::Value(Value::Integer(5)), amount_is(Comparator::Eq, 10));
    let written = tables::change_where(&mut tx, &schema, NOW, &new_key, None, &returning).await?;
    assert_eq!(lines(&written.returned), ["6 a 10"]);

    // A row counts though its values stay the same.
    let doubling = increase("amount", Operand::Column("amount".into()), EVERY_ROW);
    assert_eq!(tables::change_where(&mut tx, &schema, NOW, &doubling, None, &[]).await?.count, 4);
    assert_eq!(stored_rows(&mut tx, &schema).await?, ["2 b 0", "3 c 0", "4 d 0", "6 a 20"]);
    Ok(())
}

async fn rows_are_changed_by_key(fixture: Fixture) -> Result {
    let (mut tx, schema) = begin(&fixture).await?;

    // A key that comes again finds its row as the last change has left it.
    let keys = [integers("id", &[2, 1, 9, 3, 1, 2])];
    let amounts = Operand::Each(integers("amount", &[1, 2, 3, 4, 5, 6]).values);
    let mutation = increase("amount", amounts, amount_is(Comparator::Le, 20));
    let changed = tables::change_if(&mut tx, &schema, NOW, &mutation, &keys).await?;
    assert_eq!(changed, [true, true, false, false, true, false]);
    assert_eq!(stored_rows(&mut tx, &schema).await?, ["1 a 17", "2 b 21", "3 c 30", "4 d 40"]);

    let one = increase("amount", Operand::Value(Value::Integer(1)), EVERY_ROW);
    assert_eq!(tables::change_if(&mut tx, &schema, NOW, &one, &[integers("id", &[4])]).await?, [true]);
    assert_eq!(stored_rows(&mut tx, &schema).await?[3], "4 d 41");
    Ok(())
}

async fn rows_are_deleted(fixture: Fixture) -> Result {
    let (mut tx, schema) = begin(&fixture).await?;
    let large = delete(amount_is(Comparator::Ge, 20));

    let keys = [integers("id", &[1, 2, 9, 2])];
    assert_eq!(tables::change_if(&mut tx, &schema, NOW, &large, &keys).await?, [false, true, false, false]);

    let written = tables::change_where(&mut tx, &schema, NOW, &large, Some(1), &names(&COLUMNS)).await?;
    assert_eq!(written.count, 1);
    let left = stored_rows(&mut tx, &schema).await?;
    let all = left.into_iter().chain(lines(&written.returned)).sorted().collect_vec();
    assert_eq!(all, ["1 a 10", "3 c 30", "4 d 40"]);

    assert_eq!(tables::change_where(&mut tx, &schema, NOW, &large, None, &[]).await?.count, 1);
    assert_eq!(stored_rows(&mut tx, &schema).await?, ["1 a 10"]);
    Ok(())
}

async fn an_insert_skips_conflicts_if_asked(fixture: Fixture) -> Result {
    let (mut tx, schema) = begin(&fixture).await?;
    let rows = vec![integers("id", &[6, 4, 5, 6]), texts("name", &["f", "stored", "e", "repeated"])];
    let mut insertion = Insertion { table: TABLE.into(), rows, ignore_conflicts: true, returning: names(&["name"]) };

    let written = tables::insert(&mut tx, &schema, NOW, &insertion).await?;
    assert_eq!(written.count, 2);
    assert_eq!(written.returned, [texts("name", &["f", "e"]).values]);
    assert_eq!(stored_rows(&mut tx, &schema).await?[3..], ["4 d 40", "5 e null", "6 f null"]);

    insertion.returning.clear();
    assert_eq!(tables::insert(&mut tx, &schema, NOW, &insertion).await?.count, 0);

    insertion.ignore_conflicts = false;
    let error = tables::insert(&mut tx, &schema, NOW, &insertion).await.err();
    assert!(matches!(error, Some(Error::Database(db::Error::Constraint(Constraint::Unique, _)))), "{error:?}");
    Ok(())
}

async fn an_upsert_keeps_the_newest(fixture: Fixture) -> Result {
    let (mut tx, schema) = begin(&fixture).await?;
    // The amount serves as the version.
    let rows = [
        integers("id", &[1, 2, 3, 4, 4, 7, 7, 7]),
        texts("name", &["newer", "older", "equal", "older", "newer", "new", "newest", "late"]),
        integers("amount", &[11, 19, 30, 39, 41, 1, 3, 2]),
    ];
    let written = tables::upsert_if_newer(&mut tx, &schema, NOW, TABLE, &rows, "amount").await?;
    assert_eq!(written, [true, false, true, false, true, true, true, false]);
    let expected = ["1 newer 11", "2 b 20", "3 equal 30", "4 newer 41", "7 newest 3"];
    assert_eq!(stored_rows(&mut tx, &schema).await?, expected);
    Ok(())
}
