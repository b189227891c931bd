//! Brokers that share a real NATS.

mod access;
mod failures;
mod format;
mod knownow;
mod moving;
pub mod nats;
mod nats_program;
mod outages;
mod partitions;
mod readers;
mod requests;
mod security;
mod sharing;

use std::process::Command;

use self::nats::Nats;
use crate::service::harness::{Broker, Client, Process, quiet, serve_as_given};

/// Settings as the variables that give them, such as `("TRIPLEWIRE_CLUSTER_PARTITIONS", "2")`.
pub type Variables<'a> = &'a [(&'a str, &'a str)];

impl Nats {
    pub fn broker(&self) -> Broker {
        self.broker_with(&[], &[])
    }

    pub fn brokers<const COUNT: usize>(&self) -> [Broker; COUNT] {
        std::array::from_fn(|_| self.broker())
    }

    pub fn broker_with(&self, flags: &[&str], variables: Variables) -> Broker {
        let data = tempfile::tempdir().unwrap();
        Broker::launch(self.joining(serve_as_given(data.path(), flags), variables), data)
    }

    /// `kill -9`, and a new start on the same folder.
    pub fn restart(&self, broker: Broker, flags: &[&str], variables: Variables) -> Broker {
        drop(broker.process);
        Broker::launch(self.joining(serve_as_given(broker.data.path(), flags), variables), broker.data)
    }

    fn joining(&self, mut command: Command, variables: Variables) -> Command {
        command.args(["--nats", &self.urls()]).envs(variables.iter().copied());
        quiet(command)
    }
}

/// Sends each to JetStream, which must take it.
pub fn request(nats: &Nats, messages: impl IntoIterator<Item = (String, Vec<u8>)>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let client = async_nats::connect(nats.urls()).await.unwrap();
        for (subject, message) in messages {
            let answer = client.request(subject, message.into()).await.unwrap().payload;
            let answer: serde_json::Value = serde_json::from_slice(&answer).unwrap();
            assert!(answer["error"].is_null(), "{answer}");
        }
    });
}

/// `name` is one such as `STOP`.
pub fn signal(process: &Process, name: &str) {
    let sent =
        Command::new("sh").args(["-c", r#"kill -"$0" "$1""#, name, &process.0.id().to_string()]).status();
    assert!(sent.unwrap().success());
}

/// The value of a metric that has no labels.
pub fn metric(broker: &Client, name: &str) -> f64 {
    let text = broker.send("GET /metrics", &[], "").text();
    let value = text.lines().find_map(|line| line.strip_prefix(&format!("triplewire_{name} ")));
    value.unwrap_or_else(|| panic!("there is no metric {name}")).parse().unwrap()
}

pub fn is_ready(broker: &Client) -> bool {
    broker.send("GET /readyz", &[], "").status == 200
}
