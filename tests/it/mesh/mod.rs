//! Real brokers in a mesh, on loopback.

mod failures;
mod requests;
mod sharing;
mod trust;

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::service::harness::{Broker, Client, eventually, numbers, quiet, serve_as_given, text};

/// Brokers that have one key, and share `/shared/#`.
pub struct Mesh {
    folder: TempDir,
}

impl Mesh {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("key"), "a key that only the brokers of this test have\n").unwrap();
        Self { folder }
    }

    pub fn broker(&self, join: Option<&Client>) -> Broker {
        self.launch(tempfile::tempdir().unwrap(), join, &[])
    }

    /// The first is the one that the others join through.
    pub fn brokers<const COUNT: usize>(&self) -> [Broker; COUNT] {
        let mut first: Option<Client> = None;
        std::array::from_fn(|_| {
            let broker = self.broker(first.as_ref());
            first.get_or_insert_with(|| broker.client.clone());
            broker
        })
    }

    /// Each start has a new port.
    pub fn launch(&self, data: TempDir, join: Option<&Client>, flags: &[&str]) -> Broker {
        let mut command = serve_as_given(data.path(), flags);
        command.args(["--mesh-listen", "/ip4/127.0.0.1/tcp/0", "--mesh-share", "/shared/#", "--mesh-key"]);
        command.arg(self.folder.path().join("key"));
        command.args(join.map(|join| format!("--mesh-join={}", address(join))));
        Broker::launch(quiet(command), data)
    }

    /// With no address to join, so it goes by the peers that it remembers.
    pub fn resume(&self, data: TempDir) -> Broker {
        self.launch(data, None, &[])
    }
}

/// `kill -9`.
pub fn kill(broker: Broker) -> TempDir {
    drop(broker.process);
    broker.data
}

pub fn address(broker: &Client) -> String {
    text(&broker.get("/v1/mesh")["addresses"][0]).to_owned()
}

pub fn id(broker: &Client) -> Value {
    broker.get("/v1/mesh")["id"].take()
}

/// Waits until the subscriptions that `to` has now are in effect at each of `from`. All must share `/shared/probe/#`.
pub fn await_effect(from: &[&Client], to: &Client) {
    await_effects(from, &[to]);
}

pub fn await_effects(from: &[&Client], to: &[&Client]) {
    static PROBES: AtomicU64 = AtomicU64::new(0);
    let id = format!("probe{}", PROBES.fetch_add(1, Ordering::Relaxed));
    let topic = format!("/shared/probe/{id}");
    to.iter().for_each(|to| to.subscribe(json!({"id": id, "topic": topic})));
    for (origin, n) in from.iter().zip(0..) {
        eventually("the subscriptions are in effect", || {
            origin.publish(&topic, n);
            eventually("the probe has left", || origin.get("/v1/mesh")["waiting"] == 0);
            to.iter().all(|to| numbers(&to.pull(&id)).contains(&n))
        });
    }
}

/// The first page that has so many events.
pub fn awaited(broker: &Client, id: &str, count: usize) -> Value {
    let mut page = Value::Null;
    eventually(&format!("{id} has {count} events"), || {
        page = broker.pull(id);
        page["events"].as_array().unwrap().len() >= count
    });
    page
}

/// Whether each of its events is with all who want it.
pub fn is_done(broker: &Client) -> bool {
    let view = broker.get("/v1/mesh");
    view["waiting"] == 0 && view["held"] == json!([])
}
