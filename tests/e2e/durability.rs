//! What the host has acknowledged is in the database.

use reqwest::Method;
use tokio::process::Command;

use crate::{
    rig::{self, write},
    support::{Database, Kind, Server, Setup, eventually, host::Reply},
};

crate::tests! {
    Postgres with "its own server": acknowledged_events_outlive_a_crash;
    Sqlite: a_replaced_file_ends_acknowledgements, a_copy_of_the_file_is_whole_once_writes_pause;
}

async fn acknowledged_events_outlive_a_crash(_: Database) {
    let (mut server, db) =
        Server::start_own(Kind::Postgres, Setup::Default, &["synchronous_commit=off", "wal_writer_delay=10s"]).await;
    let host = rig::probe(&db, &[]).await;
    let each = host.trigger("probe", "each");
    each.pause(true).await;
    db.run("CHECKPOINT").await;
    for _ in 0..20 {
        each.enqueue(write("k", "acknowledged")).await;
    }
    server.crash();
    eventually(Some(vec!["20".into()]), async || db.try_rows("SELECT count(*) FROM tickhost.task").await.ok()).await;
}

/// Copies the database's file in another process, because closing the file here would drop this process's locks on it.
async fn copy(db: &Database) -> String {
    let copy = format!("{}.copy", db.file());
    assert!(Command::new("cp").args([db.file(), &copy]).status().await.unwrap().success());
    copy
}

async fn a_replaced_file_ends_acknowledgements(db: Database) {
    let host = rig::probe(&db, &[]).await;
    std::fs::rename(copy(&db).await, db.file()).unwrap();
    let timer =
        host.trigger("probe", "timer").send(Method::PUT, "/timers/k", r#"{"at": "2099-01-01T00:00:00Z"}"#).await;
    timer.refused(503, "has been replaced");
    Reply::to(host.request(Method::GET, "/readyz")).await.refused(503, "has been replaced");
}

async fn a_copy_of_the_file_is_whole_once_writes_pause(db: Database) {
    let host = rig::probe(&db, &[]).await;
    host.trigger("probe", "each").enqueue(vec![write("k", "x"); 100].into()).await;
    let rows_in_copy = async || {
        let copy = rusqlite::Connection::open(copy(&db).await).ok()?;
        copy.query_row("SELECT count(*) FROM ledger", [], |row| row.get::<_, u32>(0)).ok()
    };
    eventually(Some(100), rows_in_copy).await;
}
