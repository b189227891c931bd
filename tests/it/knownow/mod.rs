//! The KnowNow protocol: the real program, spoken to byte by byte.

mod access;
mod clients;
mod events;
mod journals;
mod metadata;
mod off_host;
mod routes;
pub mod wire;

use serde_json::{Value, json};
use tempfile::TempDir;

use self::wire::*;
use crate::service::harness::*;

/// By their variables' names, less the prefix.
type Settings<'a> = &'a [(&'a str, &'a str)];

fn launch(data: TempDir, settings: Settings) -> Broker {
    let mut command = quiet(serve(data.path(), &["--allow-outbound", "127.0.0.1"]));
    command.envs(settings.iter().map(|(name, value)| (format!("TRIPLEWIRE_{name}"), value)));
    Broker::launch(command, data)
}

fn start(settings: Settings) -> (Broker, Kn) {
    let broker = launch(tempfile::tempdir().unwrap(), settings);
    let kn = Kn::at(&broker);
    (broker, kn)
}

/// With `kill -9`.
fn restart(broker: Broker, settings: Settings) -> (Broker, Kn) {
    drop(broker.process);
    let broker = launch(broker.data, settings);
    let kn = Kn::at(&broker);
    (broker, kn)
}

fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

fn subscriptions(broker: &Broker) -> Vec<Value> {
    serde_json::from_value(broker.get("/v1/subscriptions")["subscriptions"].take()).unwrap()
}

fn metric(broker: &Broker, name: &str) -> u64 {
    let (page, start) = (broker.send("GET /metrics", &[], "").text(), format!("triplewire_{name} "));
    page.lines().find_map(|line| line.strip_prefix(&start)).unwrap().parse().unwrap()
}
