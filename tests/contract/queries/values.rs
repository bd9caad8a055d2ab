//! A query's parameters, results and locks.

use chrono::NaiveDate;
use itertools::Itertools;

use super::{bind, create_tables, fetch, like_a_role::as_written, manifest, query, table};
use crate::{
    config::Size,
    contract::{
        fixture::{Fixture, NOW, at},
        suite::{Case, Result, case_list},
    },
    db::{Error, Purpose},
    domain::{
        data::{
            operation::{Insertion, Series},
            value::{Kind, Value},
        },
        plugin::{
            manifest::{Access, Manifest},
            query::{Parameter, Query},
        },
    },
    tables,
};

pub fn cases() -> Vec<Case> {
    let locks = case_list![a_lock_skips_or_gives_way].into_iter().map(Case::only_if_shared);
    let others = case_list![
        every_kind_is_sent_compared_and_returned,
        a_parameter_changes_no_precedence,
        a_star_is_the_declared_columns,
        results_are_limited,
        the_rows_that_a_view_hides_cause_no_error
    ];
    others.into_iter().chain(locks).collect()
}

fn with_parameter(query: Query, kind: Kind, is_list: bool) -> Query {
    Query { parameters: vec![Parameter { name: "v".into(), kind, is_list }], ..query }
}

async fn every_kind_is_sent_compared_and_returned(fixture: Fixture) -> Result {
    let uuid = |last: char| Value::Uuid(format!("6f1d2c3e-0000-4000-8000-00000000abc{last}"));
    let day = |day| Value::Date(NaiveDate::from_ymd_opt(2030, 1, day).expect("it is a date"));
    let pairs = [
        [Value::Boolean(true), Value::Boolean(false)],
        [Value::Integer(-9_007_199_254_740_993), Value::Integer(-9_007_199_254_740_992)],
        [Value::Float(0.1), Value::Float(0.2)],
        [Value::Decimal("12.25".into()), Value::Decimal("12.26".into())],
        [Value::Text(r"\' OR 1 = 1 -- ?".into()), Value::Text("é".into())],
        [Value::Bytes(vec![0, 255]), Value::Bytes(vec![1])],
        [uuid('d'), uuid('e')],
        [day(1), day(2)],
        [Value::Instant(NOW), Value::Instant(at(1))],
    ];
    for [wanted, other] in pairs {
        let kind = wanted.kind().expect("it is not null");
        let sql_type = fixture.dialect.types.iter().find(|(listed, _)| *listed == kind).expect("it has a type").1;
        fixture.commit_sql(&format!("CREATE TABLE of_{kind} (id integer PRIMARY KEY, v {sql_type})")).await?;
        let mut declared = table(&format!("of_{kind}"), "id, v", &[Access::Read, Access::Insert]);
        declared.columns[1].kind = Some(kind);

        // The parameter meets the column itself, what a subquery passes on, and what is worked out of it.
        let computed = "coalesce(v, v) AS v FROM # WHERE coalesce(v, v)";
        let ways = ["v FROM # WHERE v", "v FROM (SELECT v FROM #) d WHERE v", computed];
        let mut queries = Vec::new();
        for (way, (test, is_list)) in ways.iter().cartesian_product([("= :v", false), ("IN (:v)", true)]) {
            let sql = format!("SELECT {} {test}", way.replace('#', &declared.name));
            queries.push(with_parameter(query(&sql, &[("v", kind)]), kind, is_list));
        }
        if kind == Kind::Instant {
            queries.push(query("SELECT now() AS v FROM of_instant WHERE (v) <= current_timestamp", &[("v", kind)]));
        }
        let manifest = Manifest { tables: vec![declared.clone()], queries, ..Manifest::default() };
        let schema = bind(&fixture, &manifest).await?;
        assert!(schema.problems().is_empty(), "{:?}", schema.problems());

        let ids = Series { column: "id".into(), values: vec![Value::Integer(1), Value::Integer(2)] };
        let rows = vec![ids, Series { column: "v".into(), values: vec![wanted.clone(), other] }];
        let insertion = Insertion { table: declared.name, rows, ignore_conflicts: false, returning: Vec::new() };
        let mut tx = fixture.begin().await?;
        tables::insert(&mut tx, &schema, NOW, &insertion).await?;
        tx.commit().await?;

        for Query { name, parameters, .. } in &manifest.queries {
            let arguments = vec![vec![wanted.clone()]; parameters.len()];
            let rows = schema.query(name)?.fetch(&mut fixture.db.read().await?, &schema, NOW, &arguments).await?;
            assert_eq!(rows, [[wanted.clone()]], "{name}");
        }
    }
    Ok(())
}

/// Each condition is refused, or gives the rows that it gives with literals.
async fn a_parameter_changes_no_precedence(fixture: Fixture) -> Result {
    create_tables(&fixture).await?;
    let operators = ["=", "<", "+", "&", "|", "<<", "||", "XOR", "AND", "OR", "LIKE", "IS DISTINCT FROM", "->>"];
    let mut conditions = vec!["name NOT LIKE BINARY 'A%' AND n = :v".to_owned(), "n = :v BETWEEN 0 AND 0".to_owned()];
    for (operator, test) in operators.iter().cartesian_product(["n = :v", "n < :v", "n IN (:v)"]) {
        conditions.extend([format!("id {operator} {test}"), format!("{test} {operator} id")]);
    }
    let mut accepted = 0;
    for condition in conditions {
        let sql = format!("SELECT id AS a FROM parent WHERE {condition} ORDER BY id");
        let query = with_parameter(query(&sql, &[("a", Kind::Integer)]), Kind::Integer, sql.contains("(:v)"));
        let schema = bind(&fixture, &manifest(vec![query])).await?;
        let Ok(rows) = fetch(&fixture, &schema, &sql, &vec![vec![Value::Integer(3)]]).await else { continue };
        assert_eq!(Ok(rows), as_written(&fixture.db, &sql.replace(":v", "3")).await.map_err(drop), "{sql}");
        accepted += 1;
    }
    assert!(accepted > 12, "only {accepted} were accepted");
    Ok(())
}

async fn a_star_is_the_declared_columns(fixture: Fixture) -> Result {
    create_tables(&fixture).await?;
    let star =
        "SELECT * FROM (SELECT p.* FROM parent p UNION ALL VALUES (9, 9, 'new')) d WHERE id IN (1, 9) ORDER BY 1";
    let queries = vec![
        query(star, &[("name", Kind::Text), ("ID", Kind::Integer)]),
        query("SELECT * FROM parent", &[("secret", Kind::Text)]),
    ];
    let schema = bind(&fixture, &manifest(queries)).await?;
    assert_eq!(fetch(&fixture, &schema, star, &Vec::new()).await?, ["ann|1", "new|9"]);
    assert!(schema.problems()[0].to_string().contains("nothing named `secret`"));
    Ok(())
}

async fn results_are_limited(fixture: Fixture) -> Result {
    create_tables(&fixture).await?;
    let long = "SELECT replace(name, 'n', 'nnnnnnnnnnnnnnnnnnnn') AS b FROM parent WHERE id = 1";
    let many = "SELECT label AS b FROM child";
    let queries = [long, many].map(|sql| query(sql, &[("b", Kind::Text)]));
    let mut schema = bind(&fixture, &manifest(queries.into())).await?;
    assert_eq!(fetch(&fixture, &schema, many, &Vec::new()).await?.len(), 5);

    schema.limits.call_size = Size(40);
    schema.limits.call_rows = 4;
    for (name, cause) in [(long, "40 bytes at the most"), (many, "4 rows at the most")] {
        let refusal = fetch(&fixture, &schema, name, &Vec::new()).await.unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
    Ok(())
}

async fn the_rows_that_a_view_hides_cause_no_error(fixture: Fixture) -> Result {
    create_tables(&fixture).await?;
    let view = "CREATE VIEW shown AS SELECT p.id, n FROM parent p JOIN child c ON c.parent_id = p.id WHERE amount = 10";
    fixture.commit_sql(view).await?;
    // The condition overflows for the rows whose `n` is negative, which the view does not show.
    let sql = "SELECT id AS a FROM shown WHERE abs(n - 9223372036854775807) > 0";
    let tables = vec![table("shown", "id, n", &[Access::Read])];
    let manifest = Manifest { tables, queries: vec![query(sql, &[("a", Kind::Integer)])], ..Manifest::default() };
    let schema = bind(&fixture, &manifest).await?;
    assert_eq!(fetch(&fixture, &schema, sql, &Vec::new()).await?, ["1"]);
    Ok(())
}

async fn a_lock_skips_or_gives_way(fixture: Fixture) -> Result {
    create_tables(&fixture).await?;
    let first = "SELECT id AS a FROM parent WHERE id = 1 FOR UPDATE";
    let free = "SELECT id AS a FROM parent p WHERE EXISTS (SELECT 1 FROM child WHERE parent_id = p.id)
                ORDER BY id FOR UPDATE SKIP LOCKED";
    let queries = [first, free].map(|sql| query(sql, &[("a", Kind::Integer)]));
    let schema = bind(&fixture, &manifest(queries.into())).await?;
    let lock = async |name| {
        let mut tx = fixture.db.begin(Purpose::Run).await?;
        let mut rows = schema.query(name)?.fetch(&mut tx, &schema, NOW, &Vec::new()).await?;
        tables::Result::Ok((tx, rows.remove(0)))
    };

    let (_holder, locked) = lock(first).await?;
    assert_eq!(locked, [Value::Integer(1)]);
    assert!(matches!(lock(first).await, Err(tables::Error::Database(Error::Conflict(_)))));
    let (_skipper, locked) = lock(free).await?;
    assert_eq!(locked, [2, 4].map(Value::Integer));
    assert_eq!(lock(free).await?.1, []);
    Ok(())
}
