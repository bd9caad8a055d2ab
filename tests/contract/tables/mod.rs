//! The application's tables. Each case has one, `item`, whose key is the integer `id`.

mod deadlines;
mod values;
mod writes;

use itertools::Itertools;

use super::{
    fixture::{Fixture, NOW},
    suite::{Case, Result},
};
use crate::{
    db::Conn,
    domain::{
        data::{
            filter::{Comparator, Filter, Operand},
            operation::{Insertion, Order, Output, Selection, Series},
            value::{Kind, Value},
        },
        plugin::manifest::{Access, Column, Manifest, Table},
        time::zone::Zone,
    },
    tables::{self, Reading, Schema},
};

const TABLE: &str = "item";
const EVERY_ROW: Filter = Filter::All(Vec::new());

pub fn cases() -> Vec<Case> {
    [deadlines::cases(), values::cases(), writes::cases()].concat()
}

/// Creates the table with these columns beside its key, and binds a manifest that declares all of it.
async fn create_table(fixture: &Fixture, columns: &[(&str, Kind)]) -> Result<Schema> {
    let sql_type = |wanted: Kind| {
        let found = fixture.dialect.types.iter().find(|(kind, _)| *kind == wanted);
        found.expect("the database has a type for this kind").1
    };
    let key_type = sql_type(Kind::Integer);
    let definitions = columns.iter().map(|&(name, kind)| format!("{name} {}", sql_type(kind))).join(", ");
    fixture.commit_sql(&format!("CREATE TABLE {TABLE} (id {key_type} PRIMARY KEY, {definitions})")).await?;

    let schema = bind(fixture, columns).await?;
    assert!(schema.problems().is_empty(), "{:?}", schema.problems());
    Ok(schema)
}

/// Binds a manifest that declares every access to the key and to these columns.
async fn bind(fixture: &Fixture, columns: &[(&str, Kind)]) -> Result<Schema> {
    let declare = |name: &str, kind: Kind| Column {
        name: name.into(),
        access: vec![Access::Read, Access::Insert, Access::Update],
        kind: Some(kind),
        machine: None,
    };
    let mut declared = vec![declare("id", Kind::Integer)];
    declared.extend(columns.iter().map(|&(name, kind)| declare(name, kind)));
    let table = Table { name: TABLE.into(), key: names(&["id"]), columns: declared, delete: true };
    let manifest = Manifest { tables: vec![table], ..Manifest::default() };

    let mut reader = fixture.db.read().await?;
    let reading = Reading { zone: Some(&Zone::UTC), accepts_hidden_rows: false };
    Ok(Schema::bind(&mut reader, &manifest, reading).await?)
}

async fn add_rows(tx: &mut Conn, schema: &Schema, rows: Vec<Series>) -> Result {
    let count = rows[0].values.len() as u64;
    let insertion = Insertion { table: TABLE.into(), rows, ignore_conflicts: false, returning: Vec::new() };
    assert_eq!(tables::insert(tx, schema, NOW, &insertion).await?.count, count);
    Ok(())
}

/// Selects columns of the rows that match a filter, by key.
fn selection(columns: &[&str], filter: Filter) -> Selection {
    Selection {
        table: TABLE.into(),
        outputs: names(columns).into_iter().map(Output::Column).collect(),
        filter,
        order: vec![Order { column: "id".into(), descending: false }],
        after: Vec::new(),
        first_per: Vec::new(),
        limit: None,
        lock: false,
    }
}

fn compare(column: &str, comparator: Comparator, value: Value) -> Filter {
    Filter::Compare { column: column.into(), comparator, operand: Operand::Value(value) }
}

fn names(columns: &[&str]) -> Vec<String> {
    columns.iter().map(|&name| name.to_owned()).collect()
}

fn integers(column: &str, numbers: &[i64]) -> Series {
    Series { column: column.into(), values: numbers.iter().map(|&number| Value::Integer(number)).collect() }
}

fn texts(column: &str, words: &[&str]) -> Series {
    Series { column: column.into(), values: words.iter().map(|&word| Value::Text(word.into())).collect() }
}
