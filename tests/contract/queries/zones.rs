//! What a query's times mean where a database has types with and without a zone. The application's zone is Seoul.

use super::{bind, fetch, query, table};
use crate::{
    contract::{
        fixture::{Fixture, NOW},
        suite::{Case, Result, case_list},
    },
    domain::{
        data::value::Kind,
        plugin::manifest::{Access, Manifest},
    },
};

pub fn cases() -> Vec<Case> {
    case_list![another_column_changes_no_meaning].into_iter().map(Case::only_if_shared).collect()
}

/// Each query gives its one row, or is refused for the cause in brackets.
async fn another_column_changes_no_meaning(fixture: Fixture) -> Result {
    assert_eq!(NOW.to_rfc3339(), "2030-01-01T00:00:00+00:00");
    let has_conversions = fixture.db.engine().user_sql.zone_conversions.has("at time zone");
    let (local, zoned) = if has_conversions { ("timestamp", "timestamptz") } else { ("datetime", "timestamp") };
    fixture
        .commit_sql(&format!(
            "CREATE TABLE t (id integer PRIMARY KEY, paid {local}, made {zoned} NULL);
             INSERT INTO t VALUES (1, '2030-01-01 08:00', '2020-01-01 00:00')"
        ))
        .await?;
    let mut cases = vec![
        ("extract(hour FROM paid) = 8", "1"),
        ("extract(hour FROM paid) = 8 AND made < paid", "[keep their times in different ways]"),
        ("CAST(paid AS date) = '2030-01-01' AND made < paid", "[keep their times in different ways]"),
        ("paid = '2030-01-01 08:00' AND made < paid", "1"),
        ("paid BETWEEN '2030-01-01 07:59' AND '2030-01-01 08:01' AND made < now()", "1"),
    ];
    if has_conversions {
        cases.extend([
            ("to_char(now() AT TIME ZONE 'Asia/Dubai', 'HH24') = '04' AND paid < now()", "1"),
            ("to_char(timezone('Asia/Dubai', now() + interval '1h'), 'HH24') = '05' AND paid < now()", "1"),
            ("extract(epoch FROM paid - made) > 0", "1"),
            ("paid AT TIME ZONE 'Asia/Seoul' < now()", "[the zone of `now()` is unclear]"),
            ("paid AT TIME ZONE 'Asia/Seoul' > made", "[keep their times in different ways]"),
        ]);
    }
    for (condition, expected) in cases {
        let queries = vec![query(&format!("SELECT id FROM t WHERE {condition}"), &[("id", Kind::Integer)])];
        let mut declared = table("t", "id, paid, made", &[Access::Read]);
        for column in &mut declared.columns[1..] {
            column.kind = Some(Kind::Instant);
        }
        let manifest = Manifest { tables: vec![declared], queries, ..Manifest::default() };
        let schema = bind(&fixture, &manifest).await?;
        match fetch(&fixture, &schema, &manifest.queries[0].name, &Vec::new()).await {
            Ok(rows) => assert_eq!(rows, [expected], "{condition}"),
            Err(refusal) => {
                let cause = expected.strip_prefix('[').and_then(|cause| cause.strip_suffix(']'));
                assert!(cause.is_some_and(|cause| refusal.to_string().contains(cause)), "{condition}: {refusal}");
            }
        }
    }
    Ok(())
}
