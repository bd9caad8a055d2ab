//! Many clients at once, with the default limits on memory and few places for connections.

use std::io::Write;

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;
use sqlx::{Connection, PgConnection};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
    process::Command,
};

use crate::{
    rig::{self, await_ledger, write},
    support::{Api, Database, Host, Kind, Server, Setup, eventually, host::TOKEN},
};

crate::tests! {
    Sqlite: large_requests_share_a_budget, a_client_that_does_not_read_loses_its_place;
    Postgres: large_writes_share_a_budget;
    Postgres with "prlimit": clients_leave_descriptors_for_the_database;
    Postgres with "its own server": requests_share_the_connections_that_the_server_has_room_for;
}

async fn connect(host: &Api) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    // With a larger buffer, the system may take a whole answer on the client's behalf.
    socket.set_recv_buffer_size(4096).unwrap();
    socket.connect(host.url.trim_start_matches("http://").parse().unwrap()).await.unwrap()
}

async fn large_requests_share_a_budget(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let each = host.trigger("probe", "each");
    let long_event = json!({"key": "k", "pad": "x".repeat(250_000)}).to_string() + "\n";
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(format!("[{}0]", "0,".repeat(8_000_000)).as_bytes()).unwrap();
    // Each body is refused only once it has been read, which keeps gigabytes out of the database.
    for body in [Bytes::from(long_event.repeat(60) + "{}"), packed.finish().unwrap().into()] {
        for reply in join_all((0..24).map(|_| each.send(Method::POST, "/events", body.clone()))).await {
            assert!([413, 422].contains(&reply.status), "{}", reply.text);
        }
        assert!(host.peak_mib().is_none_or(|peak| peak < 350), "{:?}", host.peak_mib());
    }
}

async fn large_writes_share_a_budget(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let loose = host.trigger("probe", "loose");
    loose.patch(json!({"batch": 1, "concurrency": 8, "backoff": "100ms"})).await;
    loose.enqueue(vec![rig::event("", json!([{"write-huge": 40}])); 8].into()).await;
    eventually(8, async || db.count("ledger").await).await;
    assert!(host.peak_mib().is_none_or(|peak| peak < 900), "{:?}", host.peak_mib());
}

async fn a_client_that_does_not_read_loses_its_place(db: Database) {
    let first = rig::probe(&db, &[]).await;
    let each = first.trigger("probe", "each");
    each.pause(true).await;
    each.enqueue(vec![json!({"key": "k", "pad": "x".repeat(15_000)}); 1000].into()).await;
    first.kill().await;

    let host = Host::start(&db, &["--connections", "2", "--client-time", "500ms"]).await;
    let request =
        format!("GET {}/tasks?limit=1000 HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {TOKEN}\r\n\r\n", each.path);
    let mut deaf = Vec::new();
    for _ in 0..2 {
        let mut client = connect(&host).await;
        let mut status = [0; 12];
        client.write_all(request.as_bytes()).await.unwrap();
        client.read_exact(&mut status).await.unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        deaf.push(client);
    }
    host.send(Method::GET, "/healthz", "").await.expect(200);
}

async fn clients_leave_descriptors_for_the_database(db: Database) {
    rig::probe(&db, &[]).await.kill().await;
    let serve = Host::command(&db.url, &["--client-time", "1h"]);
    let plain = serve.as_std();
    let mut limited = Command::new("prlimit");
    limited.arg("--nofile=100").arg(plain.get_program()).args(plain.get_args());
    limited.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let host = Host::spawn(limited.kill_on_drop(true).stdout(std::process::Stdio::piped())).await;

    let _idle = join_all((0..150).map(|_| connect(&host))).await;
    let hosts_backends = db.connections("application_name ~ 'tickhost'");
    db.run(&format!("SELECT pg_terminate_backend(pid, 10000) FROM {hosts_backends}")).await;
    db.run(&rig::enqueue(&db, "each", &write("k", "ran"))).await;
    await_ledger(&db, &["ran"]).await;
    assert!(std::fs::read_dir(format!("/proc/{}/fd", host.pid())).unwrap().count() < 90);
}

async fn requests_share_the_connections_that_the_server_has_room_for(_: Database) {
    let (_server, db) = Server::start_own(Kind::Postgres, Setup::ForTests, &["max_connections=20"]).await;
    let host = rig::probe(&db, &[]).await;
    let mut application = Vec::new();
    while let Ok(connection) = PgConnection::connect(&db.url).await {
        application.push(connection);
    }
    let each = host.trigger("probe", "each");
    join_all((0..100).map(|key| each.enqueue(write(&key.to_string(), "ran")))).await;
    eventually(100, async || db.count("ledger").await).await;
}
