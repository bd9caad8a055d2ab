//! The fault harness: real hosts, an application that gives them work, faults chosen by a seed, and
//! a checker. The tests make short runs of it, and `cargo bench -- faults` a long one.
// The tests and the benchmark each use only a part of the harness.
#![allow(dead_code)]

pub mod application;
pub mod check;
pub mod cluster;
pub mod fault;
mod removal;

use std::time::Duration;

use application::{Application, ROUND};
use check::Findings;
use cluster::Cluster;
use fault::Fault;
use tokio::{sync::watch, task::JoinSet};

pub struct Scenario<'a> {
    pub seed: u64,
    /// The faults are drawn from this list, so one that is listed twice is twice as likely.
    pub menu: &'a [Fault],
    pub faults: u64,
    pub tasks: u64,
}

impl Scenario<'_> {
    /// Runs the scenario and checks the result. Each fault strikes while its share of the tasks is on its way.
    pub async fn run(&self, cluster: &Cluster) -> Findings {
        let rounds = self.tasks / ROUND;
        let mut random = fastrand::Rng::with_seed(self.seed);
        let allowed = watch::Sender::new(0);
        let sent = watch::Sender::new(0);
        let feed = async {
            let application = Application { cluster, repeats_requests: true };
            for round in 0..rounds {
                allowed.subscribe().wait_for(|&allowed| round < allowed).await.unwrap();
                application.send(round).await;
                sent.send_replace(round + 1);
            }
        };
        let strike = async {
            let mut under_way = JoinSet::new();
            for number in 1..=self.faults {
                let share = rounds * number / self.faults;
                allowed.send_replace(share);
                tokio::time::sleep(Duration::from_millis(random.u64(..200))).await;
                let fault = *random.choice(self.menu).unwrap();
                let place = random.choice(&cluster.places).unwrap();
                let place = place.clone().lock_owned().await;
                under_way.spawn(fault.inject(cluster.clone(), place, random.fork()));
                sent.subscribe().wait_for(|&sent| sent >= share).await.unwrap();
            }
            under_way.join_all().await;
        };
        tokio::join!(feed, strike);
        check::run(cluster, rounds).await
    }
}
