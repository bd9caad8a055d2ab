//! What a query may not do, and what its author is told.

use super::{bind, create_tables, manifest, query};
use crate::{
    contract::{
        fixture::Fixture,
        suite::{Case, Result, case_list},
    },
    domain::data::value::Kind,
    tables,
};

pub fn cases() -> Vec<Case> {
    case_list![
        what_is_not_listed_is_refused_by_name_and_place,
        size_and_depth_are_limited,
        the_database_checks_the_rest
    ]
}

fn refusal(fixture: &Fixture, sql: &str) -> String {
    let mut query = query(sql, &[("a", Kind::Integer)]);
    query.name = "it".into();
    tables::check_queries(fixture.db.engine(), &manifest(vec![query])).expect_err(sql).0
}

async fn what_is_not_listed_is_refused_by_name_and_place(fixture: Fixture) -> Result {
    for (sql, cause) in [
        (
            "SELECT p.secret AS a FROM parent p",
            "line 1, column 10: the manifest does not declare read access to `parent.secret`",
        ),
        ("SELECT id AS a\nFROM parent\nORDER BY secret", "line 3, column 10: no table here has a column `secret`"),
        (
            "SELECT id AS a FROM parent JOIN child USING (secret)",
            "column 46: one side of the join has no column `secret`",
        ),
        ("SELECT 1 AS a FROM hidden", "column 20: the manifest does not declare read access to table `hidden`"),
        ("SELECT 1 AS a FROM public.parent", "table `public.parent`: write `parent`"),
        ("SELECT id AS a FROM child FOR NO KEY UPDATE", "would lock `child`"),
        ("SELECT 1 AS a FROM tickhost.token", "table `tickhost.token`"),
        ("SELECT 1 AS a FROM tickhost_token", "table `tickhost_token`"),
        ("SELECT 1 AS a FROM information_schema.tables", "table `information_schema.tables`"),
        ("SELECT 1 AS a FROM pragma_table_info('parent')", "column 20: `pragma_table_info('parent')` is not allowed"),
        ("SELECT 1 AS a FROM parent NATURAL JOIN child", "`NATURAL JOIN child` is not allowed"),
        ("SELECT p.pg_column_size AS a FROM parent p", "`parent.pg_column_size`"),
        ("SELECT d.pg_sleep AS a FROM (SELECT 1 AS x) d, (SELECT 1 AS pg_sleep) e", "`d` has no column `pg_sleep`"),
        ("SELECT ('data_directory').current_setting AS a", "is not allowed"),
        ("SELECT length(p) AS a FROM parent p", "no table here has a column `p`"),
        ("SELECT pg_sleep(1) AS a", "column 8: function `pg_sleep` is not allowed"),
        ("SELECT get_lock('x', 1) AS a", "function `get_lock` is not allowed"),
        ("SELECT load_extension('x') AS a", "function `load_extension` is not allowed"),
        ("SELECT public.lower('x') AS a", "function `public.lower` is not allowed"),
        ("SELECT CAST('hidden' AS regclass) AS a", "is not allowed"),
        ("DELETE FROM parent", "line 1, column 1: `DELETE` is not allowed: a query only reads"),
        (
            "WITH gone AS (DELETE FROM parent RETURNING id) SELECT id AS a FROM gone",
            "column 15: `DELETE` is not allowed",
        ),
        ("SELECT id AS a INTO copy FROM parent", "`INTO` is not allowed"),
        ("SELECT 1 AS a; DROP TABLE parent", "column 14: there may be only one statement"),
        ("WITH parent AS (SELECT 1 AS a) SELECT a FROM parent", "`parent` is the name of a table"),
        ("SELECT id AS a FROM child FOR UPDATE", "would lock `child`, which is no table with update or delete access"),
        ("SELECT id AS a FROM parent FOR SHARE", "`FOR SHARE` is not allowed"),
        ("SELECT id AS a FROM parent WHERE id = :id", "column 39: `:id` is not `:` and a declared parameter's name"),
        ("SELECT id FROM parent", "nothing named `a`"),
        ("SELECT id AS a FROM parent, child", "`id` can mean more than one column"),
        ("SELECT id AS a FROM parent WHERE EXISTS (SELECT 1 FROM child WHERE n = 1)", "put its table's name first"),
        ("SELECT id AS a FROM parent WHERE", "it cannot be read"),
        ("SELECT id AS a FROM parent WHERE name = 'open", "line 1, column 41"),
        ("SELECT 1 AS a /*! , sleep(1) */", "`/*!`"),
        ("-- nothing", "there is no SQL"),
    ] {
        let refusal = refusal(&fixture, sql);
        assert!(refusal.starts_with("query `it`: ") && refusal.contains(cause), "{sql}: {refusal}");
    }
    let both = ["SELECT one() AS a", "SELECT two() AS a"].map(|sql| query(sql, &[("a", Kind::Integer)]));
    let refusal = tables::check_queries(fixture.db.engine(), &manifest(both.into())).unwrap_err().0;
    assert!(refusal.contains("function `one`") && refusal.contains("function `two`"), "{refusal}");
    Ok(())
}

async fn size_and_depth_are_limited(fixture: Fixture) -> Result {
    let doubled: String = (0..40).map(|n| format!(", w{} AS (SELECT *, * FROM w{n})", n + 1)).collect();
    for (sql, cause) in [
        (format!("SELECT '{}' AS a", "x".repeat(40_000)), "32768 bytes"),
        (format!("SELECT 1{} AS a", "+1".repeat(3000)), "4000 words and signs"),
        (format!("SELECT {}1{} AS a", "(".repeat(13), ")".repeat(13)), "nested 12 levels"),
        (format!("SELECT {}1 AS a", "CASE WHEN ".repeat(13)), "nested 12 levels"),
        (format!("SELECT {}1 AS a", "- ".repeat(100)), "nested too deeply"),
        (format!("WITH w0 AS (SELECT 1){doubled} SELECT 1 AS a"), "20000 columns"),
        // The deepest tree that the limits allow.
        (format!("SELECT sleep(1){} AS a", "+1".repeat(1990)), "function `sleep`"),
    ] {
        let refusal = refusal(&fixture, &sql);
        assert!(refusal.contains(cause), "{refusal}");
    }
    Ok(())
}

async fn the_database_checks_the_rest(fixture: Fixture) -> Result {
    create_tables(&fixture).await?;
    let queries = [
        ("SELECT id AS a FROM parent UNION SELECT id, n FROM parent", Kind::Integer, "number of"),
        ("SELECT name AS a FROM parent", Kind::Integer, "it takes `a` for integer values, but its type is"),
        ("SELECT name AS a FROM parent", Kind::Instant, "it takes `a` for instant values, but its type is"),
    ];
    for (sql, kind, cause) in queries {
        let schema = bind(&fixture, &manifest(vec![query(sql, &[("a", kind)])])).await?;
        let [problem] = schema.problems() else { panic!("{sql}: {:?}", schema.problems()) };
        assert!(problem.to_string().contains(cause), "{problem}");
    }
    Ok(())
}
