//! Lays the API's JSON out for people.

use std::io::Write;

use itertools::Itertools;
use serde_json::Value;
use tabwriter::TabWriter;

use crate::domain::printable;

const WIDEST_CELL: usize = 100;

/// Lays out a list as a table of these columns, and an object field by field, with a table for each list in it.
///
/// A column is a JSON pointer without its first slash, after `TITLE=` unless its last step is its title. A step `*`
/// takes each item of a list.
pub fn render(answer: &Value, columns: &[&str]) -> String {
    match answer {
        Value::Null => String::new(),
        Value::Array(rows) => table(rows, columns),
        _ => {
            let mut lines = Vec::new();
            let mut lists = Vec::new();
            flatten("", answer, &mut lines, &mut lists);
            let tables = lists.into_iter().map(|rows| table(rows, columns));
            [align(lines)].into_iter().chain(tables).filter(|text| !text.is_empty()).join("\n")
        }
    }
}

fn table(rows: &[Value], columns: &[&str]) -> String {
    let mut titles = Vec::new();
    let mut pointers = Vec::new();
    for &column in columns {
        let last_step = column.rsplit('/').next().unwrap_or(column);
        let (title, path) = column.split_once('=').unwrap_or((last_step, column));
        titles.push(title.to_uppercase());
        pointers.push(format!("/{path}"));
    }
    let shortened = |text: String| match text.char_indices().nth(WIDEST_CELL) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    };
    let line = |row: &Value| pointers.iter().map(|pointer| shortened(cell(&pick(row, pointer)))).join("\t");
    align([titles.join("\t")].into_iter().chain(rows.iter().map(line)))
}

fn pick(row: &Value, pointer: &str) -> Value {
    match pointer.split_once("/*") {
        Some((list, rest)) => {
            let items = row.pointer(list).and_then(Value::as_array).into_iter().flatten();
            items.map(|item| pick(item, rest)).collect()
        }
        None => row.pointer(pointer).cloned().unwrap_or_default(),
    }
}

/// Makes a line of each plain value, and sets the lists of objects aside for tables.
fn flatten<'a>(path: &str, value: &'a Value, lines: &mut Vec<String>, lists: &mut Vec<&'a [Value]>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for (name, value) in fields {
                flatten(&format!("{path}.{name}"), value, lines, lists);
            }
        }
        Value::Array(items) if path.ends_with(".troubles") => {
            for item in items {
                flatten(".trouble", item, lines, lists);
            }
        }
        Value::Array(items) if items.iter().any(Value::is_object) => lists.push(items),
        _ => lines.push(format!("{}\t{}", printable(path.trim_start_matches('.')), cell(value))),
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => printable(text),
        Value::Array(items) if !items.is_empty() => items.iter().map(cell).join(", "),
        other => printable(&other.to_string()),
    }
}

fn align(lines: impl IntoIterator<Item = String>) -> String {
    let mut writer = TabWriter::new(Vec::new());
    for line in lines {
        writeln!(writer, "{line}").expect("writing to memory");
    }
    let aligned = writer.into_inner().expect("writing to memory");
    String::from_utf8_lossy(&aligned).lines().map(|line| format!("{}\n", line.trim_end())).collect()
}
