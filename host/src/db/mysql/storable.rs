//! Refuses the values that the server would round, cut or pad without an error, even in strict mode.

use crate::{
    db::catalogue::LiveColumn,
    domain::{Invalid, data::value::Value, require},
};

pub fn check(column: &LiveColumn, value: &Value, label: &str) -> Result<(), Invalid> {
    let sql_type = column.sql_type.as_str();
    let (type_name, arguments) = sql_type.split_once('(').unwrap_or((sql_type, ""));
    let digits_after_point = |text: &str| text.split_once('.').map_or(0, |(_, end)| end.trim_end_matches('0').len());
    let fits = match (type_name, value) {
        ("binary", Value::Bytes(bytes)) => arguments == format!("{})", bytes.len()),
        // MariaDB does not check these in an update that has a join.
        ("tinyblob" | "blob" | "mediumblob", Value::Bytes(bytes)) => bytes.len() <= most_bytes(type_name),
        // Spaces at the end would be cut.
        ("tinytext" | "text" | "mediumtext", Value::Text(text) | Value::Json(text)) => {
            let is_utf8 = column.collation.as_ref().is_some_and(|collation| collation.starts_with("utf8"));
            most_bytes(type_name) >= if is_utf8 { text.len() } else { text.chars().count() }
        }
        ("time", Value::Text(time)) => {
            let has_no_date = time.contains(':') && !time.trim_start_matches('-').contains('-');
            has_no_date && digits_after_point(time) <= column.second_digits.unwrap_or(0) as usize
        }
        ("year", Value::Integer(year)) => !(1..100).contains(year),
        // A number would be taken for the members' bits.
        ("set", Value::Text(members)) => members.parse::<u64>().is_err() || arguments.contains(&format!("'{members}'")),
        ("float", &Value::Float(number)) if (number as f32).is_infinite() => false,
        ("float" | "double", Value::Float(number)) => {
            let scale = arguments.split([',', ')']).nth(1).and_then(|scale| scale.parse().ok());
            scale.is_none_or(|scale| digits_after_point(&number.to_string()) <= scale)
        }
        ("json", Value::Json(document) | Value::Text(document)) => numbers(document).all(is_kept_exactly),
        _ => true,
    };
    require!(fits, "column `{label}` is {sql_type}, which cannot hold the value as it is");
    Ok(())
}

fn most_bytes(type_name: &str) -> usize {
    let bits = match type_name {
        "tinyblob" | "tinytext" => 8,
        "blob" | "text" => 16,
        _ => 24,
    };
    (1 << bits) - 1
}

/// The numbers of a JSON document, as they are spelled.
fn numbers(document: &str) -> impl Iterator<Item = &str> {
    let mut is_in_string = false;
    let mut is_escaped = false;
    let is_no_part = move |c: char| {
        is_in_string ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_in_string || !(c.is_ascii_digit() || "+-.eE".contains(c))
    };
    document.split(is_no_part).filter(|word| word.contains(|c: char| c.is_ascii_digit()))
}

/// A `json` column keeps a number as an integer of 64 bits, or else as a float.
fn is_kept_exactly(number: &str) -> bool {
    let digits = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    number.parse::<i64>().is_ok()
        || number.parse::<u64>().is_ok()
        || number.parse::<f64>().is_ok_and(|float| digits(&format!("{float:e}")) == digits(number))
}

#[cfg(test)]
mod tests {
    use super::{is_kept_exactly, numbers};

    #[test]
    fn finds_the_numbers_that_would_be_rounded() {
        let document = r#"{"a\"1": "2\\", "b": [true, 0.0, -1.50, 1e2, 18446744073709551615, 0.12345678901234567891]}"#;
        let rounded: Vec<_> = numbers(document).filter(|number| !is_kept_exactly(number)).collect();
        assert_eq!((numbers(document).count(), rounded), (5, vec!["0.12345678901234567891"]));
    }
}
