//! What can go wrong. Each fault has been made good by the time that it returns, but for
//! connections that have gone silent.

use std::{sync::atomic::Ordering, time::Duration};

use fastrand::Rng;
use tokio::{sync::OwnedMutexGuard, time::sleep};

use super::{
    cluster::{Cluster, Place},
    removal,
};
use crate::support::Server;

/// The hosts' flags. The lease is short, so that a freeze outlasts it.
pub const FLAGS: &[&str] = &["--lease", "1s", "--look-every", "200ms"];

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Kill,
    Freeze,
    /// `SIGTERM`, and a new host.
    Replace,
    Restart,
    Crash,
    ReadOnly,
    Cut,
    HalfOpen,
    LostCommitReply,
    DroppedListener,
    WrongClock,
    WriteLock,
    FullDisk,
    /// A trigger is added, sent events, and removed meanwhile.
    Removal,
}

use Fault::*;

pub const ON_A_SERVER: &[Fault] = &[
    Kill,
    Kill,
    Kill,
    Kill,
    Freeze,
    Freeze,
    Freeze,
    Replace,
    Replace,
    Restart,
    Crash,
    ReadOnly,
    Cut,
    Cut,
    Cut,
    HalfOpen,
    LostCommitReply,
    LostCommitReply,
    LostCommitReply,
    DroppedListener,
    WrongClock,
    Removal,
    Removal,
];
pub const ON_SQLITE: &[Fault] = &[Kill, Kill, Kill, Freeze, Replace, WriteLock, FullDisk, Removal];

impl Fault {
    /// Whether it would harm the server's other databases too.
    pub fn strikes_the_server(self) -> bool {
        matches!(self, Restart | Crash | ReadOnly)
    }

    pub async fn inject(self, cluster: Cluster, mut place: OwnedMutexGuard<Place>, mut random: Rng) {
        let a_while = Duration::from_millis(random.u64(100..600));
        if self.strikes_the_server() {
            cluster.has_had_outage.store(true, Ordering::Relaxed);
        }
        match self {
            Removal => removal::under_load(&cluster, place.host(), random).await,
            Kill => {
                place.host.take().unwrap().kill().await;
                place.start().await;
            }
            Freeze => {
                place.host().signal("STOP").await;
                // Now and then the freeze lasts past the server's limit for an idle transaction too.
                sleep(Duration::from_millis(if random.u8(..10) == 0 { 5500 } else { 1300 }) + a_while).await;
                place.host().signal("CONT").await;
            }
            Replace => {
                place.host().signal("TERM").await;
                place.host.take().unwrap().exits_cleanly().await;
                place.start().await;
            }
            Restart | Crash => {
                let mut server = cluster.server.unwrap().lock_owned().await;
                let stop = if let Crash = self { Server::crash } else { Server::restart };
                tokio::task::spawn_blocking(move || stop(&mut server)).await.unwrap();
            }
            ReadOnly => {
                for setting in ["on", "off"] {
                    set_read_only(&cluster, setting).await;
                    sleep(a_while).await;
                }
            }
            Cut => place.proxy.as_ref().unwrap().cut(),
            HalfOpen => place.proxy.as_ref().unwrap().silence(),
            LostCommitReply => {
                // The cue matches any transaction, or only a run's.
                let [any, of_run] = match cluster.db.is_mysql() {
                    true => ["START TRANSACTION", "INSERT INTO `effect`"],
                    false => ["BEGIN", "enable_seqscan TO DEFAULT"],
                };
                place.proxy.as_ref().unwrap().lose_commit_reply(if random.bool() { any } else { of_run });
            }
            // Any idle connection may be the one that looks for wake-ups. A busy one may be the application's, which
            // has the host's user while it is in one of the host's procedures.
            DroppedListener if cluster.db.is_mysql() => {
                let hosts = cluster.db.connections(&format!("user = '{}' AND command = 'Sleep'", cluster.db.name));
                for id in cluster.insist(&format!("SELECT id FROM {hosts} ORDER BY time, id LIMIT 3")).await {
                    let _ = cluster.db.try_rows(&format!("KILL {id}")).await;
                }
            }
            DroppedListener => {
                let listeners = "pg_stat_activity WHERE datname = current_database()
                                 AND query ~ '^SELECT (CASE WHEN pg_try_adv|pg_advisory_unlock_all)'";
                cluster.insist(&format!("SELECT pg_terminate_backend(pid) FROM {listeners}")).await;
            }
            WrongClock => place.set_clock(*random.choice(&[-10, 10]).unwrap()).await,
            WriteLock => cluster.db.hold_write_lock(sleep(a_while * 2)).await,
            FullDisk => {
                place.host().fill_disk(true).await;
                sleep(a_while).await;
                place.host().fill_disk(false).await;
            }
        }
    }
}

async fn set_read_only(cluster: &Cluster, setting: &str) {
    if cluster.db.is_mysql() {
        cluster.insist(&format!("SET GLOBAL read_only = {setting}")).await;
    } else {
        cluster.insist(&format!("ALTER SYSTEM SET default_transaction_read_only = {setting}")).await;
        cluster.insist("SELECT pg_reload_conf()").await;
    }
}
