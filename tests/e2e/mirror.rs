//! Makes any call of the WIT through a real component. See `guests/mirror`.

use serde_json::{Value, json};

use crate::support::{
    Api, eventually, guests,
    host::{Reply, Trigger},
};

pub struct Mirror {
    calls: Trigger,
}

/// A table with all access to these columns. A name may be followed by `:Kind`.
pub fn table(name: &str, key: &[&str], columns: &[&str]) -> Value {
    declare(name, key, columns, &["Read", "Insert", "Update"])
}

pub fn read_only(name: &str, key: &[&str], columns: &[&str]) -> Value {
    declare(name, key, columns, &["Read"])
}

fn declare(name: &str, key: &[&str], columns: &[&str], access: &[&str]) -> Value {
    let column =
        |column: &&str| json!({"name": column.split(':').next(), "kind": column.split(':').nth(1), "access": access});
    let columns: Value = columns.iter().map(column).collect();
    json!({"name": name, "key": key, "columns": columns, "delete": access.len() > 1})
}

/// A trigger `due` on a column. `more` adds to the WIT's `deadline` record.
pub fn deadline(table: &str, column: &str, more: Value, zone: Option<&str>) -> Value {
    let source = merged(json!({"table": table, "column": column, "filter": [], "columns": [], "offset": 0}), more);
    json!({
        "name": "due",
        "source": {"Deadline": source},
        "delivery": "Batch",
        "calls_http": false,
        "settings": {"exclude": [], "zone": zone},
    })
}

pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// Uploads the mirror, with `more` in its [`manifest`].
pub async fn upload(host: &Api, more: Value) -> Reply {
    host.upload(guests::mirror(&manifest(more))).await
}

/// A manifest that has the queue for calls, and `more`.
pub fn manifest(more: Value) -> Value {
    let empty = json!({"name": "mirror", "tables": [], "functions": [], "settings": [], "origins": [], "triggers": []});
    let mut manifest = merged(empty, more);
    let calls = json!({
        "name": "calls",
        "source": {"Queue": {}},
        "delivery": "Batch",
        "calls_http": false,
        "settings": {"exclude": [], "attempts": 1},
    });
    manifest["triggers"].as_array_mut().unwrap().push(calls);
    manifest
}

impl Mirror {
    pub async fn install(host: &Api, manifest: Value) -> Self {
        upload(host, manifest).await.expect(201);
        Self::of(host)
    }

    pub fn of(host: &Api) -> Self {
        Self { calls: host.trigger("mirror", "calls") }
    }

    /// Makes the calls in one run, and returns their answers and the run's record.
    pub async fn run(&self, calls: &[Value]) -> (Vec<Value>, Value) {
        let newest = async || self.calls.send(reqwest::Method::GET, "/runs?limit=1", "").await.expect(200)[0].clone();
        let before = newest().await;
        self.calls.enqueue(json!({ "calls": calls })).await;
        let has_new_record = async || {
            let run = newest().await;
            run != before && run["outcome"] != "repeated"
        };
        eventually(true, has_new_record).await;
        let record = newest().await;
        (logged(&record), record)
    }

    /// The result of one call that must succeed and commit.
    pub async fn ok(&self, call: Value) -> Value {
        let (answers, record) = self.run(std::slice::from_ref(&call)).await;
        assert!(
            record["outcome"] == "succeeded" && answers[0].get("Ok").is_some(),
            "{call} gave {answers:?}: {}",
            record["reason"]
        );
        answers[0]["Ok"].clone()
    }

    /// The error of one call, as JSON text.
    pub async fn error(&self, call: Value) -> Value {
        self.run(&[call]).await.0[0]["Err"].to_string().into()
    }
}

pub fn logged(record: &Value) -> Vec<Value> {
    let lines = record["log"].as_str().unwrap_or_default().lines();
    lines.map(|line| serde_json::from_str(line.strip_prefix("info: ").unwrap()).unwrap()).collect()
}

/// The tasks that the trigger `due` has delivered, each as its key and its due time.
pub async fn delivered(host: &Api) -> Vec<String> {
    let runs = host.trigger("mirror", "due").runs().await;
    let tasks = runs.iter().filter(|run| run["outcome"] == "succeeded").flat_map(logged);
    let say = |task: Value| {
        let due = chrono::DateTime::from_timestamp_micros(task["scheduled_at"].as_i64().unwrap()).unwrap();
        format!("{} {due:?}", task["key"].as_str().unwrap())
    };
    itertools::sorted(tasks.map(say)).collect()
}

pub fn int(number: i64) -> Value {
    json!({ "Integer": number })
}

pub fn text(text: &str) -> Value {
    json!({ "Text": text })
}

pub fn instant(at: &str) -> Value {
    json!({"Instant": crate::rig::time(at).timestamp_micros()})
}

pub fn series(column: &str, values: impl IntoIterator<Item = Value>) -> Value {
    json!({"column": column, "values": Value::from_iter(values)})
}

pub fn compare(column: &str, comparator: &str, value: &Value) -> Value {
    json!({"Compare": {"column": column, "comparator": comparator, "operand": {"Value": value}}})
}

/// A `Select` call for these columns. `more` adds to the WIT's `selection` record.
pub fn select(table: &str, columns: &[&str], more: Value) -> Value {
    let outputs: Value = columns.iter().map(|column| json!({ "Column": column })).collect();
    let selection = json!({
        "table": table,
        "outputs": outputs,
        "filter": [],
        "order": [],
        "after": [],
        "first_per": [],
        "lock": false,
    });
    json!({"Select": merged(selection, more)})
}

pub fn insert(table: &str, rows: impl IntoIterator<Item = Value>, returning: &[&str]) -> Value {
    let rows = Value::from_iter(rows);
    json!({"Insert": {"table": table, "rows": rows, "ignore_conflicts": false, "returning": returning}})
}

pub fn update_if(table: &str, key: impl IntoIterator<Item = Value>, column: &str, change: Value) -> Value {
    let set = json!([{"column": column, "change": change}]);
    json!({"UpdateIf": {"table": table, "key": Value::from_iter(key), "condition": [], "set": set}})
}
