//! Servers that are set up otherwise than the tests' own.

use serde_json::{Value, json};

use crate::{
    connections::certificates,
    doctor::{examine, finding},
    mirror::{self, Mirror, deadline, delivered, insert, instant, int, select, series, table, update_if},
    rig::{Simulation, time},
    support::{Database, Host, Server, eventually, guests, host::assert_contains, mysql},
};

crate::tests! {
    MySql with "its own server": a_server_with_tls_and_odd_settings;
}

async fn refusal(url: &str) -> Value {
    Host::refusal(&mut Host::command(url, &[])).await
}

/// The checks share one server, because it takes long to set one up.
async fn a_server_with_tls_and_odd_settings(db: Database) {
    let folder = certificates();
    let path = folder.path().to_str().unwrap().to_owned();
    let tls = [("ca", "authority.crt"), ("cert", "server.crt"), ("key", "server.key")]
        .map(|(option, file)| format!("ssl-{option}={path}/{file}"));
    let odd = [
        "log-bin=changes",
        "max-allowed-packet=16M",
        "sql-mode=ANSI,NO_BACKSLASH_ESCAPES",
        "transaction-isolation=SERIALIZABLE",
        "character-set-server=latin1",
        "innodb-rollback-on-timeout",
        "loose-sql-require-primary-key",
    ];
    let settings = [mysql::FOR_TESTS, &odd, &tls.each_ref().map(String::as_str)].concat();
    let flavour = db.kind.flavour().unwrap();
    let server = Server::MySql(mysql::Server::start(flavour, folder, &settings).unwrap(), flavour);

    tls_is_used_and_verified(&Database::create(&server).await, &path).await;
    more_than_a_packet_is_stored(&Database::create(&server).await).await;
    timestamps_are_exact_when_the_clocks_go_back(&Database::create(&server).await).await;
    a_statement_log_is_refused(&Database::create(&server).await).await;
}

async fn tls_is_used_and_verified(db: &Database, path: &str) {
    let verified_by = |authority: &str| db.url_with(&format!("ssl-mode=verify_identity&ssl-ca={path}/{authority}.crt"));
    assert_contains(&refusal(&verified_by("stranger")).await, "certificate");
    assert_contains(
        &refusal(&format!("{}&tls-sni-servername=db.example", verified_by("authority"))).await,
        "not valid for name",
    );
    let unencrypted = examine(&db.url_with("ssl-mode=disabled"), &[]).await;
    assert_contains(&finding(&unencrypted, "connection")["message"], "without TLS");
    assert_contains(&finding(&examine(&db.url, &[]).await, "connection")["message"], "with TLS");
    assert_eq!(finding(&unencrypted, "durability")["level"], "warn");

    db.run(&format!("ALTER USER {} REQUIRE X509", db.name)).await;
    assert_contains(&refusal(&verified_by("authority")).await, "Access denied");
    let url = format!("{}&ssl-cert={path}/server.crt&ssl-key={path}/server.key", verified_by("authority"));
    Host::spawn(&mut Host::command(&url, &[])).await.get("/v1/teams").await;
}

async fn more_than_a_packet_is_stored(db: &Database) {
    let host = Host::start(db, &[]).await;
    let mut component = guests::mirror(&mirror::manifest(json!({})));
    // A custom section without a name, of 20 MiB.
    component.extend([0, 0x80, 0x80, 0x80, 0x0a]);
    component.resize(component.len() + (20 << 20), 0);
    host.upload(component).await.expect(201);
    host.kill().await;

    let cache = tempfile::tempdir().unwrap();
    let host = Host::spawn(Host::command(&db.url, &[]).env("TICKHOST_CACHE", cache.path())).await;
    let calls = host.trigger("mirror", "calls");
    calls.enqueue(vec![json!({"calls": [], "pad": "\\".repeat(100_000)}); 70].into()).await;
    eventually(70, async || host.metric(&["tickhost_tasks_succeeded_total"]).await).await;
}

/// Both 02:30s of the night are written, read and due as the instants that they are.
async fn timestamps_are_exact_when_the_clocks_go_back(db: &Database) {
    db.run(
        "INSERT INTO mysql.time_zone VALUES (1, 'N');
         INSERT INTO mysql.time_zone_name VALUES ('Test/Paris', 1);
         INSERT INTO mysql.time_zone_transition_type VALUES (1, 0, 3600, 0, 'CET'), (1, 1, 7200, 1, 'CEST');
         INSERT INTO mysql.time_zone_transition VALUES (1, 1901149200, 1), (1, 1919293200, 0);
         SET GLOBAL time_zone = 'Test/Paris';
         CREATE TABLE t (id bigint PRIMARY KEY, at TIMESTAMP(6) NULL, INDEX (at))",
    )
    .await;
    let [first, second] = ["2030-10-27T00:30:00Z", "2030-10-27T01:30:00Z"];
    let host = Simulation::start(db, time("2030-10-27T00:00:00Z"), &[]).await;
    let manifest =
        json!({"tables": [table("t", &["id"], &["id", "at"])], "triggers": [deadline("t", "at", json!({}), None)]});
    let mirror = Mirror::install(&host, manifest).await;
    mirror
        .ok(insert("t", [series("id", [1, 2, 3].map(int)), series("at", [first, second, first].map(instant))], &[]))
        .await;
    mirror.ok(update_if("t", [series("id", [int(3)])], "at", json!({"To": {"Each": [instant(second)]}}))).await;
    let by_id = json!({"order": [{"column": "id", "descending": false}]});
    assert_eq!(
        mirror.ok(select("t", &["at"], by_id)).await,
        json!([[instant(first), instant(second), instant(second)]])
    );

    host.clock.set(time("2030-10-27T01:29:59Z"));
    eventually([format!("1 {first}")], async || delivered(&host).await).await;
    host.clock.set(time(second));
    eventually(3, async || delivered(&host).await.len()).await;
}

async fn a_statement_log_is_refused(db: &Database) {
    db.run("SET GLOBAL binlog_format = 'STATEMENT'").await;
    assert_contains(&refusal(&db.url).await, "binlog_format");
}
