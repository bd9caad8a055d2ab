//! Makes a statement's final text, with its values in it.
//!
//! Statements are not prepared: lists make most of them differ, and the server would guess their parameters' types.

use std::fmt::Write;

use sea_query::Value;

/// The host's columns and aliases that are reserved words here. Its SQL has keywords in upper case, and names not.
const RESERVED: [&str; 5] = ["cursor", "key", "keys", "stored", "trigger"];

/// What stands on either side of a user's SQL.
const MARK: char = '\0';

pub fn verbatim(sql: &str) -> String {
    format!("{MARK}{sql}{MARK}")
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}

/// Puts a literal in the place of each `?`, and quotes the reserved names. What is [`verbatim`] is left alone.
pub fn inline(template: &str, values: Vec<Value>) -> String {
    let mut text = String::with_capacity(template.len());
    let mut values = values.into_iter();
    let mut rest = template;
    while let Some(first) = rest.chars().next() {
        let (token, after) = rest.split_at(token_length(first, rest));
        match token {
            "?" => push_literal(&mut text, values.next().expect("each placeholder has a value")),
            name if RESERVED.contains(&name) => text.extend(["`", name, "`"]),
            marked if first == MARK => text.push_str(marked.trim_matches(MARK)),
            other => text.push_str(other),
        }
        rest = after;
    }
    text
}

/// The length of the word, quoted text or single character that `sql` starts with.
fn token_length(first: char, sql: &str) -> usize {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if is_in_word(first) {
        return sql.find(|c| !is_in_word(c)).unwrap_or(sql.len());
    }
    if !matches!(first, '\'' | '`' | MARK) {
        return first.len_utf8();
    }
    let mut bytes = sql.bytes().enumerate().skip(1);
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'\\' if first == '\'' => _ = bytes.next(),
            _ if byte == first as u8 => return index + 1,
            _ => {}
        }
    }
    sql.len()
}

fn push_literal(text: &mut String, value: Value) {
    let written = match value {
        Value::Bool(Some(flag)) => write!(text, "{flag}"),
        Value::BigInt(Some(number)) => write!(text, "{number}"),
        Value::BigUnsigned(Some(number)) => write!(text, "{number}"),
        Value::Double(Some(number)) => write!(text, "{number:e}"),
        Value::ChronoDateTimeUtc(Some(at)) => write!(text, "{}", at.timestamp_micros()),
        Value::Bytes(Some(bytes)) => write!(text, "x'{}'", hex::encode(bytes)),
        Value::String(Some(string)) => write!(text, "{}", literal(&string)),
        // sea-query spells an empty list's conditions with these.
        Value::Int(Some(number)) => write!(text, "{number}"),
        other if other.is_some() => unreachable!("no statement has a value such as {other:?}"),
        _ => write!(text, "NULL"),
    };
    written.expect("writing to a string");
}

#[cfg(test)]
mod tests {
    use super::inline;

    #[test]
    fn values_stay_text_and_only_bare_names_are_quoted() {
        let template = r"SELECT key, t.keys, `a?key`, 'it\'s key?', order_key, KEY FROM t WHERE a = ? AND b = ?";
        let values = vec![r"\' OR key = ? --".into(), 1.5.into()];
        let columns = r"`key`, t.`keys`, `a?key`, 'it\'s key?', order_key, KEY";
        let condition = r"a = '\\'' OR key = ? --' AND b = 1.5e0";
        assert_eq!(inline(template, values), format!("SELECT {columns} FROM t WHERE {condition}"));
    }
}
