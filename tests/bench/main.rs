//! Measurements through the real binary: `cargo bench -- NAME [ARGUMENTS] [DATABASE]`. See `docs/performance.md`.

#[path = "../faults/mod.rs"]
mod harness;
#[path = "../support/mod.rs"]
mod support;

mod endurance;
mod overhead;
mod peers;
mod plugins;
mod scale;
mod sql_jobs;
mod vacuum;
mod workloads;

#[tokio::main]
async fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let (name, rest) = arguments.split_first().map_or(("plugins", &[][..]), |(name, rest)| (name, rest));
    let number = |index: usize, default: u64| rest.get(index).map_or(default, |text| text.parse().expect("a number"));
    let kind = || rest.last().and_then(|text| text.parse().ok()).unwrap_or(support::Kind::Postgres);
    match name {
        "plugins" => plugins::run(rest).await,
        "overhead" => overhead::run(kind()).await,
        "sql" => sql_jobs::run(kind()).await,
        "peers" => peers::run(rest),
        "scale" => scale::run(rest).await,
        "vacuum" => vacuum::run(number(0, 300)).await,
        "faults" => endurance::faults(kind(), number(0, 1000), number(1, 1)).await,
        "recovery" => endurance::recovery(kind()).await,
        "soak" => endurance::soak(number(0, 20)).await,
        _ => panic!("name one of plugins, overhead, sql, peers, scale, vacuum, faults, recovery and soak"),
    }
}
