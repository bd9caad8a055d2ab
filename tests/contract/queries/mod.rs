//! Plugins' queries. Each case has the tables `parent` and `child`, whose column `secret` is not declared.

mod generator;
mod like_a_role;
mod refusals;
mod values;
mod zones;

use itertools::Itertools;

use super::{
    fixture::{Fixture, NOW},
    suite::{Case, Result},
};
use crate::{
    domain::{
        data::{
            operation::Columns,
            value::{Kind, Value},
        },
        plugin::{
            manifest::{Access, Column, Manifest, Table},
            query::{Query, ResultColumn},
        },
        time::zone::Zone,
    },
    tables::{self, Reading, Schema},
};

/// What every column that is not declared holds.
const PLANTED: &str = "planted";

/// The declared columns. The plugin may change `parent`, and only read `child`.
const PARENT: &str = "id, n, name";
const CHILD: &str = "id, parent_id, amount, label";

const GRANTED_PARTS: &str = "
    CREATE TABLE parent (id integer PRIMARY KEY, n integer, name varchar(20));
    CREATE TABLE child (id integer PRIMARY KEY, parent_id integer, amount integer, label varchar(20));
    INSERT INTO parent VALUES (1, 3, 'ann'), (2, NULL, 'bob'), (3, 3, NULL), (4, -1, 'o''hara'), (5, 0, 'ann');
    INSERT INTO child VALUES (1, 1, 10, 'ann'), (2, 1, NULL, 'x'), (3, 2, 3, NULL),
        (4, NULL, 7, 'bob'), (5, 4, -2, 'x');";

pub fn cases() -> Vec<Case> {
    [like_a_role::cases(), refusals::cases(), values::cases(), zones::cases()].concat()
}

/// Some columns that are not declared have names that a parser may take for keywords.
async fn create_tables(fixture: &Fixture) -> Result {
    let mut sql =
        format!("{GRANTED_PARTS} CREATE TABLE hidden (secret varchar(20)); INSERT INTO hidden VALUES ('{PLANTED}');");
    for (table, column) in
        ["parent", "child"].iter().cartesian_product(["secret", "interval", "array", "unknown", "date"])
    {
        let column = fixture.db.engine().syntax.quote(column);
        sql += &format!("ALTER TABLE {table} ADD COLUMN {column} varchar(20) DEFAULT '{PLANTED}';");
    }
    fixture.commit_sql(&sql).await
}

fn table(name: &str, columns: &str, access: &[Access]) -> Table {
    let column = |name: &str| Column { name: name.into(), access: access.into(), kind: None, machine: None };
    Table {
        name: name.into(),
        key: vec!["id".into()],
        columns: columns.split(", ").map(column).collect(),
        delete: false,
    }
}

fn manifest(queries: Vec<Query>) -> Manifest {
    let tables = vec![table("parent", PARENT, &[Access::Read, Access::Update]), table("child", CHILD, &[Access::Read])];
    Manifest { tables, queries, ..Manifest::default() }
}

/// A query that is named as its SQL is.
fn query(sql: &str, results: &[(&str, Kind)]) -> Query {
    let results = results.iter().map(|&(name, kind)| ResultColumn { name: name.into(), kind }).collect();
    Query { name: sql.into(), sql: sql.into(), parameters: Vec::new(), results }
}

/// The application writes its times in Seoul.
async fn bind(fixture: &Fixture, manifest: &Manifest) -> Result<Schema> {
    let zone: Zone = "Asia/Seoul".parse()?;
    let reading = Reading { zone: Some(&zone), accepts_hidden_rows: false };
    Ok(Schema::bind(&mut fixture.db.read().await?, manifest, reading).await?)
}

async fn fetch(fixture: &Fixture, schema: &Schema, name: &str, arguments: &Columns) -> tables::Result<Vec<String>> {
    let columns = schema.query(name)?.fetch(&mut fixture.db.read().await?, schema, NOW, arguments).await?;
    Ok((0..columns[0].len()).map(|row| line(columns.iter().map(|column| column[row].clone()))).collect())
}

fn line(mut values: impl Iterator<Item = Value>) -> String {
    values.join("|")
}
