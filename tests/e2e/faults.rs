//! Short runs of the fault harness: each fault alone, and all of them mixed.

use tokio::sync::Mutex;

use crate::{
    harness::{
        Scenario,
        cluster::Cluster,
        fault::{FLAGS, Fault, ON_A_SERVER, ON_SQLITE},
    },
    support::{Database, Setup},
};

crate::tests! {
    All:
        hosts_are_killed,
        hosts_are_frozen_past_their_leases,
        hosts_are_replaced_one_by_one,
        triggers_are_removed_under_load;
    Servers:
        connections_are_cut,
        connections_are_left_half_open,
        replies_to_commits_are_lost,
        listeners_are_dropped;
    Servers with "its own server":
        the_server_restarts,
        the_server_crashes,
        the_server_is_read_only;
    Servers with "faketime":
        clocks_are_wrong_and_step,
        everything_goes_wrong_on_a_server;
    Sqlite:
        the_application_holds_the_write_lock;
    Sqlite with "prlimit":
        the_disk_is_full,
        everything_goes_wrong_on_sqlite;
}

/// Runs take turns, because each has hosts whose schedules use the processor for as long as it lasts.
static TURN: Mutex<()> = Mutex::const_new(());

/// Runs the harness with faults from `menu`. The hosts all have one hostname, as they are on one machine.
async fn endure(db: &Database, menu: &[Fault], faults: u64) {
    let _turn = TURN.lock().await;
    let cluster = match menu.iter().any(|fault| fault.strikes_the_server()) {
        true => Cluster::on_own_server(db.kind, Setup::ForTests, FLAGS).await,
        false => Cluster::start(db.clone(), FLAGS).await,
    };
    let findings = Scenario { seed: 7, menu, faults, tasks: faults * 300 }.run(&cluster).await;
    findings.assert_sound();
    assert!(findings.messages > 0 && findings.occurrences > 0, "{findings:?}");
}

macro_rules! endure {
    ($($test:ident: $faults:literal of $menu:expr;)+) => {$(
        async fn $test(db: Database) {
            endure(&db, $menu, $faults).await;
        }
    )+};
}

endure! {
    hosts_are_killed: 6 of &[Fault::Kill];
    hosts_are_frozen_past_their_leases: 4 of &[Fault::Freeze];
    hosts_are_replaced_one_by_one: 6 of &[Fault::Replace];
    triggers_are_removed_under_load: 8 of &[Fault::Removal];
    the_server_restarts: 3 of &[Fault::Restart];
    the_server_crashes: 3 of &[Fault::Crash];
    the_server_is_read_only: 3 of &[Fault::ReadOnly];
    connections_are_cut: 8 of &[Fault::Cut];
    connections_are_left_half_open: 2 of &[Fault::HalfOpen];
    replies_to_commits_are_lost: 10 of &[Fault::LostCommitReply];
    listeners_are_dropped: 3 of &[Fault::DroppedListener];
    clocks_are_wrong_and_step: 12 of &[Fault::WrongClock];
    the_application_holds_the_write_lock: 3 of &[Fault::WriteLock];
    the_disk_is_full: 4 of &[Fault::FullDisk];
    everything_goes_wrong_on_a_server: 30 of ON_A_SERVER;
    everything_goes_wrong_on_sqlite: 12 of ON_SQLITE;
}
