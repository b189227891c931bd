//! The running broker's targets, each beside its baseline in the same run. It prints Markdown tables.
//!
//! Arguments choose what runs: `publish`, `fan-out`, `routes`, `latency`, `streams`, `restart`, `slices`; and with
//! `nats-server`, `cluster`, `work`, `partitions`, `takeover`.
//! The servers are processes of their own, and share the machine with this one, which makes the load.

mod baseline;
mod client;
mod cluster;
mod latency;
mod nats;
mod process;
mod publish;
mod restart;
mod slices;
mod streams;

use triplewire::workload::{Kind, Parameter, Workload};

const SECTIONS: [&str; 11] = [
    "publish",
    "fan-out",
    "routes",
    "latency",
    "streams",
    "restart",
    "slices",
    "cluster",
    "work",
    "partitions",
    "takeover",
];
const SUBSCRIPTIONS: u64 = 100_000;

fn heading(columns: &str) {
    println!("\n| {columns} |\n{}|", "|---".repeat(columns.split('|').count()));
}

fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    let at = (values.len() as f64 * share) as usize;
    *values.select_nth_unstable_by(at, f64::total_cmp).1
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [role, folder] = &arguments[..]
        && role == baseline::ROLE
    {
        return baseline::serve(folder.as_ref());
    }
    for argument in &arguments {
        assert!(SECTIONS.contains(&argument.as_str()), "there is no section {argument:?}");
    }
    let has = |section: &str| arguments.is_empty() || arguments.iter().any(|argument| argument == section);
    let workload = Workload::new(Kind::Flat, 1, &[(Parameter::Events, 5000.0)]).unwrap();
    let events: Vec<_> = workload.events().collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let start = async || {
            let broker = process::Process::broker();
            client::subscribe_workload(broker.address, &workload, SUBSCRIPTIONS).await;
            broker
        };
        if has("publish") {
            publish::beside_baseline(&start().await, &events).await;
        }
        if has("fan-out") {
            publish::fan_out(&start().await).await;
        }
        if has("routes") {
            publish::routes(&start().await).await;
        }
        if has("latency") {
            latency::run(&start().await, &events).await;
        }
        if has("streams") {
            streams::run(&start().await).await;
        }
        if has("restart") {
            restart::run(&workload).await;
        }
        if has("slices") {
            slices::run().await;
        }
        if has("cluster") {
            cluster::beside_bare(&workload, &events).await;
        }
        if has("work") {
            cluster::work(&workload, &events).await;
        }
        if has("partitions") {
            cluster::partitions(&workload, &events).await;
        }
        if has("takeover") {
            cluster::takeover().await;
        }
    });
}
