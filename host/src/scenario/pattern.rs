//! Compares what a scenario expects with what it finds. Each database spells values in its own way,
//! so the expected value's type says how to read the actual one.

use itertools::Itertools;
use rust_decimal::Decimal;
use serde_json::Value as Actual;
use toml::{Table, Value};

use super::file;
use crate::domain::{data::time_format, time::zone::Zone};

/// The most items that a difference shows on each side.
const SHOWN: usize = 20;

/// Lists the patterns that no item fits, and the items that are left over. Order does not count.
pub fn difference(patterns: &[Table], items: &[Actual]) -> Option<String> {
    let mut owners = vec![None; items.len()];
    let unmatched = (0..patterns.len()).filter(|&index| {
        let mut tried = vec![false; items.len()];
        !assign(index, patterns, items, &mut owners, &mut tried)
    });
    let as_json = |index: usize| file::json(&patterns[index].clone().into());
    let missing = unmatched.take(SHOWN).map(|index| format!("- {}", as_json(index))).collect_vec();

    // A leftover item shows only the fields that some pattern names, unless one of those is misspelled.
    let names = patterns.iter().flat_map(Table::keys).collect_vec();
    let leftover = items.iter().zip(owners).filter(|(_, owner)| owner.is_none());
    let surplus = leftover.take(SHOWN).map(|(item, _)| {
        let shows_all = names.is_empty() || names.iter().any(|name| item.get(name).is_none());
        let fields = item.as_object().into_iter().flatten().filter(|(name, _)| shows_all || names.contains(name));
        let shown: Actual = fields.map(|(name, value)| (name.clone(), value.clone())).collect();
        format!("+ {shown}")
    });
    let lines = missing.into_iter().chain(surplus).map(|line| format!("\n  {line}")).join("");
    if lines.is_empty() { None } else { Some(lines) }
}

/// Finds an item for a pattern, if need be by moving the item's owner to another item.
///
/// This is the search for an augmenting path in a bipartite matching. `owners` has each item's pattern.
fn assign(
    pattern: usize,
    patterns: &[Table],
    items: &[Actual],
    owners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    for item in 0..items.len() {
        if tried[item] || !has_fields(&patterns[pattern], &items[item]) {
            continue;
        }
        tried[item] = true;
        let is_free = owners[item].is_none_or(|owner| assign(owner, patterns, items, owners, tried));
        if is_free {
            owners[item] = Some(pattern);
            return true;
        }
    }
    false
}

fn has_fields(pattern: &Table, actual: &Actual) -> bool {
    pattern.iter().all(|(name, expected)| actual.get(name).is_some_and(|actual| fits(expected, actual)))
}

fn fits(expected: &Value, actual: &Actual) -> bool {
    let text = actual.as_str().map_or_else(|| actual.to_string(), str::to_owned);
    let is_number =
        |number: &str| Decimal::from_str_exact(number).is_ok_and(|number| Decimal::from_str_exact(&text) == Ok(number));
    let instant = |text: &str| time_format::read_text(text, &Zone::UTC);
    let is_instant = |time: &str| instant(time).is_some_and(|time| instant(&text) == Some(time));
    let document = || if actual.is_string() { serde_json::from_str(&text).unwrap_or_default() } else { actual.clone() };
    let substring = file::tagged_text(expected, "contains");
    let hex_digits = file::tagged_text(expected, "hex");
    match (expected, substring, hex_digits) {
        (Value::Table(table), ..) if table.is_empty() => actual.is_null(),
        _ if actual.is_null() => false,
        (_, Some(part), _) => text.contains(part),
        (_, _, Some(digits)) => text.trim_start_matches("\\x").replace('-', "").eq_ignore_ascii_case(digits),
        (Value::Table(pattern), ..) => has_fields(pattern, &document()),
        (Value::Array(patterns), ..) => document().as_array().is_some_and(|items| {
            items.len() == patterns.len() && patterns.iter().zip(items).all(|(expected, actual)| fits(expected, actual))
        }),
        (Value::String(expected), ..) => {
            *expected == text
                || (expected.contains('.') && is_number(expected))
                || (expected.contains(':') && is_instant(expected))
        }
        (Value::Integer(number), ..) => is_number(&number.to_string()),
        (Value::Float(number), ..) => text.parse() == Ok(*number),
        (Value::Boolean(flag), ..) => text == flag.to_string() || text == u8::from(*flag).to_string(),
        (Value::Datetime(time), ..) => is_instant(&time.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn differs(patterns: &str, items: Actual) -> Option<String> {
        let patterns: Vec<Table> = patterns.parse::<Value>().unwrap().try_into().unwrap();
        difference(&patterns, items.as_array().unwrap())
    }

    #[test]
    fn values_are_read_as_the_expected_type() {
        for (expected, right, wrong) in [
            ("2030-01-01T09:00:00+09:00", json!("2030-01-01 00:00:00"), json!("2030-01-01 09:00:00")),
            (r#""2030-01-01T01:00:00Z""#, json!("2030-01-01T01:00:00+00:00"), json!("2030-01-01T01:00:00+01:00")),
            ("2030-01-01", json!("2030-01-01"), json!("2030-01-02")),
            ("9007199254740993", json!("9007199254740993"), json!(9007199254740992_i64)),
            (r#""12.5""#, json!("12.5000"), json!(12.51)),
            (r#""007""#, json!("007"), json!("7")),
            (r#""null""#, json!("null"), json!(null)),
            ("true", json!(1), json!("false")),
            ("{}", json!(null), json!("")),
            (r#"{ a = [1, { contains = "b" }] }"#, json!(r#"{"a": [1, "abc"], "z": 0}"#), json!({"a": [1]})),
        ] {
            let pattern = format!("[{{ it = {expected} }}]");
            assert_eq!(differs(&pattern, json!([{ "it": right }])), None, "{expected}");
            assert!(differs(&pattern, json!([{ "it": wrong }])).is_some(), "{expected}");
        }
    }

    #[test]
    fn each_item_needs_a_pattern_of_its_own() {
        let items = json!([{"a": 1, "b": 1}, {"a": 1, "b": 2}]);
        assert_eq!(differs("[{ a = 1 }, { b = 1 }]", items.clone()), None);
        assert_eq!(differs("[{ b = 1 }, { b = 1 }]", items).unwrap(), "\n  - {\"b\":1}\n  + {\"b\":2}");
    }
}
