//! Binding a manifest, and values of each kind on their way in and out.

use chrono::TimeDelta;
use itertools::Itertools;

use super::{EVERY_ROW, add_rows, bind, compare, create_table, integers, selection};
use crate::{
    contract::{
        fixture::{Fixture, NOW},
        suite::{Case, Result, case_list},
    },
    db::Purpose,
    domain::data::{
        filter::Comparator,
        operation::Series,
        value::{Kind, Value},
    },
    tables::{self, Error},
};

pub fn cases() -> Vec<Case> {
    case_list![a_manifest_is_bound_to_the_table_as_it_is, each_kind_makes_a_round_trip]
}

async fn a_manifest_is_bound_to_the_table_as_it_is(fixture: Fixture) -> Result {
    let columns = [("name", Kind::Text), ("amount", Kind::Integer)];
    let whole = create_table(&fixture, &columns).await?;
    let mistaken = bind(&fixture, &[("name", Kind::Bytes), ("missing", Kind::Text)]).await?;
    assert_eq!(mistaken.problems().len(), 2, "{:?}", mistaken.problems());

    let mut reader = fixture.db.read().await?;
    let usable = tables::select(&mut reader, &mistaken, NOW, &selection(&["id"], EVERY_ROW)).await?;
    assert!(usable[0].is_empty());
    let missing = tables::select(&mut reader, &mistaken, NOW, &selection(&["missing"], EVERY_ROW)).await;
    assert!(matches!(missing, Err(Error::Waiting(_))), "{missing:?}");
    let undeclared = tables::select(&mut reader, &mistaken, NOW, &selection(&["amount"], EVERY_ROW)).await;
    assert!(matches!(undeclared, Err(Error::Denied(_))), "{undeclared:?}");

    let own_table = format!("{}task", reader.syntax().table_prefix());
    assert_eq!(tables::full_name(&mut reader, &own_table).await?, None);
    assert!(tables::full_name(&mut reader, "item").await?.is_some());

    assert!(whole.is_current(&mut reader).await?);
    fixture.commit_sql("ALTER TABLE item RENAME COLUMN amount TO total").await?;
    assert!(!whole.is_current(&mut reader).await?);
    assert_eq!(bind(&fixture, &columns).await?.problems().len(), 1);
    Ok(())
}

fn sample(kind: Kind) -> Value {
    match kind {
        Kind::Boolean => Value::Boolean(true),
        Kind::Integer | Kind::Untyped => Value::Integer(i64::MAX),
        Kind::Float => Value::Float(-0.1),
        Kind::Decimal => Value::Decimal("1234567890.25".into()),
        Kind::Text => Value::Text(r#"it's "é😀" \ "#.into()),
        Kind::Bytes => Value::Bytes(vec![0, 255, 39]),
        Kind::Uuid => Value::Uuid("67e55044-10b1-426f-9247-bb680e5fe0c8".into()),
        Kind::Json => Value::Json(r#"{"a": [1, null]}"#.into()),
        Kind::Date => Value::Date(NOW.date_naive()),
        Kind::Instant => Value::Instant(NOW + TimeDelta::microseconds(123_456)),
    }
}

async fn each_kind_makes_a_round_trip(fixture: Fixture) -> Result {
    let named = fixture.dialect.types.iter().map(|&(kind, _)| (format!("of_{kind}"), kind)).collect_vec();
    let columns = named.iter().map(|(name, kind)| (name.as_str(), *kind)).collect_vec();
    let schema = create_table(&fixture, &columns).await?;

    // The values of one row travel as constants, and those of several as lists.
    let mut one = vec![integers("id", &[1])];
    let mut several = vec![integers("id", &[2, 3])];
    for &(name, kind) in &columns {
        one.push(Series { column: name.into(), values: vec![sample(kind)] });
        several.push(Series { column: name.into(), values: vec![Value::Null, sample(kind)] });
    }
    let mut tx = fixture.db.begin(Purpose::Run).await?;
    add_rows(&mut tx, &schema, one).await?;
    add_rows(&mut tx, &schema, several).await?;

    for &(name, kind) in &columns {
        let read = tables::select(&mut tx, &schema, NOW, &selection(&[name], EVERY_ROW)).await?;
        assert_eq!(read[0], [sample(kind), Value::Null, sample(kind)], "{kind}");

        let by_value = selection(&["id"], compare(name, Comparator::Eq, sample(kind)));
        let found = tables::select(&mut tx, &schema, NOW, &by_value).await?;
        assert_eq!(found[0], [Value::Integer(1), Value::Integer(3)], "{kind}");
    }
    Ok(())
}
