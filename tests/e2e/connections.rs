//! PostgreSQL behind a pooler, and over TLS.

use std::os::unix::fs::PermissionsExt;

use reqwest::Url;
use serde_json::json;
use tempfile::TempDir;

use crate::{
    doctor,
    rig::{self, in_seconds, write},
    support::{
        Database, Host, Server, eventually,
        host::assert_contains,
        postgres,
        process::{self, Process},
    },
};

crate::tests! {
    Postgres with "pgbouncer":
        a_pooler_in_session_mode,
        a_pooler_in_transaction_mode,
        a_pooler_in_statement_mode_is_refused;
    Postgres with "openssl":
        tls_is_used_and_verified;
}

/// Starts PgBouncer before the database, and returns the URL that goes through it.
async fn pooler(db: &Database, mode: &str, size: u32) -> (Process, String) {
    let folder = process::shared_folder();
    let port = process::free_port();
    let mut url = Url::parse(&db.url).unwrap();
    let password = url.password().map(|password| format!("password={password}")).unwrap_or_default();
    let server = format!(
        "host={} port={} user={} {password}",
        url.host_str().unwrap(),
        url.port().unwrap_or(5432),
        url.username()
    );
    let settings = format!(
        "listen_addr=127.0.0.1\nlisten_port={port}\nunix_socket_dir=\nauth_type=any\n\
         pool_mode={mode}\ndefault_pool_size={size}\nmax_client_conn=200"
    );
    let ini = format!("[databases]\n* = {server}\n[pgbouncer]\n{settings}\n");
    std::fs::write(folder.path().join("pgbouncer.ini"), ini).unwrap();
    let process = Process::start(&process::on_path("pgbouncer").unwrap(), &["pgbouncer.ini".into()], folder);
    eventually(true, async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()).await;
    url.set_host(Some("127.0.0.1")).unwrap();
    url.set_port(Some(port)).unwrap();
    (process, url.into())
}

/// Two hosts, started at once, run two plugins whose statements must not be taken for each other's.
async fn work_through(db: &Database, url: &str) {
    rig::probe_tables(db).await;
    db.add_schema("hold-expiry").await;
    let start = async || Host::spawn(&mut Host::command(url, &[])).await;
    let hosts = <[Host; 2]>::from(tokio::join!(start(), start()));
    hosts[0].install("probe").await;
    hosts[1].install("hold-expiry").await;
    hosts[0].trigger("hold-expiry", "expire").patch(json!({"batch": 20})).await;
    hosts[1].trigger("probe", "each").patch(json!({"batch": 5})).await;

    db.fill("seat", 2000, "i, 'HELD'").await;
    let hold =
        format!("i, i, CASE i % 2 WHEN 0 THEN {} ELSE {} END", db.time(in_seconds(-1)), db.time(in_seconds(3600)));
    db.fill("hold (id, seat_id, expires_at)", 2000, &hold).await;
    for round in 0..20 {
        let events = (0..10).map(|key| write(&key.to_string(), &format!("{key} {round:02}")));
        hosts[round % 2].trigger("probe", "each").enqueue(events.collect()).await;
    }
    let by_sql = format!(
        "INSERT INTO tickhost.event (plugin, trigger, payload) VALUES ('probe', 'each', '{}')",
        write("0", "0 20")
    );
    db.run(&by_sql).await;
    eventually((1000, 201), async || (db.count("seat WHERE status = 'AVAILABLE'").await, db.count("ledger").await))
        .await;
    assert_eq!(db.count("hold WHERE (status = 'EXPIRED') <> (id % 2 = 0)").await, 0);
    assert!(
        db.rows("SELECT entry FROM ledger ORDER BY left(entry, 1), id").await.windows(2).all(|pair| pair[0] < pair[1])
    );
    for (plugin, trigger) in [("probe", "each"), ("hold-expiry", "expire")] {
        let runs = hosts[0].trigger(plugin, trigger).runs().await;
        assert!(
            runs.iter().all(|run| run["reason"].as_str().is_none_or(|reason| reason.contains("lock conflict"))),
            "{runs:?}"
        );
    }
}

async fn a_pooler_in_session_mode(db: Database) {
    let (_pooler, url) = pooler(&db, "session", 40).await;
    work_through(&db, &url).await;
    assert_eq!(doctor::finding(&doctor::examine(&url, &[]).await, "pooler")["level"], "ok");
}

async fn a_pooler_in_transaction_mode(db: Database) {
    let (_pooler, url) = pooler(&db, "transaction", 3).await;
    work_through(&db, &url).await;
    assert_contains(&doctor::finding(&doctor::examine(&url, &[]).await, "pooler")["message"], "transaction mode");
}

async fn refusal(url: &str) -> serde_json::Value {
    Host::refusal(&mut Host::command(url, &[])).await
}

async fn a_pooler_in_statement_mode_is_refused(db: Database) {
    let (_pooler, url) = pooler(&db, "statement", 3).await;
    assert_contains(&refusal(&url).await, "statement pooling mode");
}

/// A folder with the keys and certificates of an `authority`, a `stranger`, and a `server` that the first vouches for.
pub fn certificates() -> TempDir {
    let folder = process::shared_folder();
    let certify = |name: &str, more: &str| {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN={name}
             -keyout {name}.key -out {name}.crt {more}"
        );
        let made = process::unprivileged("openssl", folder.path()).args(arguments.split_whitespace()).output();
        assert!(made.unwrap().status.success());
        let key = folder.path().join(format!("{name}.key"));
        std::fs::set_permissions(key, std::fs::Permissions::from_mode(0o600)).unwrap();
    };
    certify("authority", "");
    certify("stranger", "");
    certify(
        "server",
        "-CA authority.crt -CAkey authority.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    folder
}

async fn tls_is_used_and_verified(_: Database) {
    let folder = certificates();
    let path = folder.path().to_str().unwrap().to_owned();
    std::fs::write(format!("{path}/hba"), "hostssl all all 127.0.0.1/32 trust").unwrap();
    let settings = [
        "ssl=on".into(),
        format!("ssl_cert_file={path}/server.crt"),
        format!("ssl_key_file={path}/server.key"),
        format!("hba_file={path}/hba"),
    ];
    let server = postgres::Server::start(folder, &settings.each_ref().map(String::as_str))
        .expect("this test needs PostgreSQL's own binaries");

    let server = Server::Postgres(server);
    let db = Database::create(&server).await;
    let verified_by = |authority: &str| format!("{}?sslmode=verify-full&sslrootcert={path}/{authority}.crt", db.url);
    assert_contains(&refusal(&verified_by("stranger")).await, "certificate");
    // A file of authorities is checked against in any mode, and the machine's own are then not trusted.
    assert_contains(&refusal(&verified_by("stranger").replace("verify-full", "require")).await, "certificate");
    let mut trusting = Host::command(&verified_by("stranger"), &[]);
    assert_contains(
        &Host::refusal(trusting.env("SSL_CERT_FILE", format!("{path}/authority.crt"))).await,
        "certificate",
    );
    assert_contains(&refusal(&db.url_with("channel_binding=require")).await, "channel binding");

    Host::spawn(&mut Host::command(&db.url_with("sslmode=allow"), &[])).await.kill().await;

    rig::probe_tables(&db).await;
    let host = Host::spawn(&mut Host::command(&verified_by("authority"), &[])).await;
    host.install("probe").await;
    host.trigger("probe", "each").enqueue(write("k", "private")).await;
    rig::await_ledger(&db, &["private"]).await;
    assert_contains(&doctor::finding(&doctor::examine(&db.url, &[]).await, "connection")["message"], "with TLS");
}
