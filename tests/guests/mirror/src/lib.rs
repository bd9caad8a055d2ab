//! A plugin for the tests that uses no SDK. Its manifest and its calls are the WIT's own types as
//! JSON, and it logs each answer. It is built on the first release's WIT, which must go on working.

#![allow(unsafe_code)]

use serde::{Deserialize, Serialize};
use tickhost::job::{call, idempotency, read, report, state, types, write};

wit_bindgen::generate!({
    path: "../../formats/1.wit",
    world: "plugin",
    additional_derives: [serde::Serialize, serde::Deserialize],
});

const MARKER: &[u8] = b"mirror manifest: ";

/// The tests write a manifest over the dots in the built file.
static MANIFEST: [u8; 8000] = {
    let mut bytes = [b'.'; 8000];
    bytes.split_at_mut(MARKER.len()).0.copy_from_slice(MARKER);
    bytes
};

#[derive(Deserialize)]
struct Event {
    calls: Vec<Call>,
}

#[derive(Deserialize)]
enum Call {
    Select(read::Selection),
    Insert(write::Insertion),
    UpdateIf(write::KeyedUpdate),
    UpdateWhere(write::FilteredUpdate),
    DeleteIf(write::KeyedDelete),
    DeleteWhere(write::FilteredDelete),
    Upsert(String, Vec<types::Series>, String),
    Function(String, types::Columns),
    Claim(Vec<String>),
    Get(Vec<String>),
    Swap(Vec<state::Swap>),
}

fn log(answer: impl Serialize) {
    report::log(report::Level::Info, &serde_json::to_string(&answer).expect("answers are plain data"));
}

struct Mirror;

impl Guest for Mirror {
    fn describe() -> PluginManifest {
        let text = &std::hint::black_box(&MANIFEST)[MARKER.len()..];
        // Unlike `serde_json::from_slice`, this ignores the dots that follow the manifest.
        let mut json = serde_json::Deserializer::from_slice(text);
        Deserialize::deserialize(&mut json).expect("the test has written a manifest")
    }

    fn run(_: String, tasks: Vec<Task>) -> Result<(), Vec<Failure>> {
        for task in tasks {
            let Some(payload) = &task.payload else {
                log(task);
                continue;
            };
            let event: Event = serde_json::from_str(payload).expect("the test has spelled its calls right");
            for call in event.calls {
                match call {
                    Call::Select(selection) => log(read::select(&selection)),
                    Call::Insert(insertion) => log(write::insert(&insertion)),
                    Call::UpdateIf(update) => log(write::update_if(&update)),
                    Call::UpdateWhere(update) => log(write::update_where(&update)),
                    Call::DeleteIf(delete) => log(write::delete_if(&delete)),
                    Call::DeleteWhere(delete) => log(write::delete_where(&delete)),
                    Call::Upsert(table, rows, version) => log(write::upsert_if_newer(&table, &rows, &version)),
                    Call::Function(name, arguments) => log(call::call(&name, &arguments)),
                    Call::Claim(keys) => log(idempotency::claim(&keys, None)),
                    Call::Get(keys) => log(state::get(&keys)),
                    Call::Swap(swaps) => log(state::compare_and_swap(&swaps)),
                }
            }
        }
        Ok(())
    }
}

export!(Mirror);
