//! NATS servers with JetStream at its default settings, and bare publishing to them.

#[path = "../../tests/it/cluster/nats_program.rs"]
mod nats_program;

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::jetstream::{self, Context};
use bytes::Bytes;
use tempfile::TempDir;
use tokio::task::JoinSet;

use self::nats_program::nats_server;
use crate::publish::{CONNECTIONS, TURN};

const PAUSE: Duration = Duration::from_millis(50);
const BARE: &str = "bare";

pub struct Nats {
    pub urls: String,
    servers: Vec<(Child, TempDir)>,
}

impl Nats {
    pub fn start(count: usize) -> Self {
        let free = Vec::from_iter((0..2 * count).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()));
        let ports = Vec::from_iter(free.into_iter().map(|listener| listener.local_addr().unwrap().port()));
        let (clients, routes) = ports.split_at(count);
        let urls = |ports: &[u16]| {
            Vec::from_iter(ports.iter().map(|port| format!("nats://127.0.0.1:{port}"))).join(",")
        };
        let start = |at: usize| {
            let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
            let mut command = nats_server();
            command.args(["--jetstream", "--addr", "127.0.0.1", "--port", &clients[at].to_string()]);
            command.args(["--name", &format!("s{at}"), "--store_dir"]).arg(folder.path());
            if count > 1 {
                command.args([
                    "--cluster_name",
                    "bench",
                    "--cluster",
                    &urls(&routes[at..=at]),
                    "--routes",
                    &urls(routes),
                ]);
            }
            let child = command.stderr(Stdio::null()).spawn().expect("nats-server is installed");
            while TcpStream::connect(("127.0.0.1", clients[at])).is_err() {
                std::thread::sleep(PAUSE);
            }
            (child, folder)
        };
        Self { servers: (0..count).map(start).collect(), urls: urls(clients) }
    }

    /// Publishers that share so many connections, to a stream on disk with a replica on each server, as a cluster's log
    /// has. JetStream must have a leader.
    pub async fn bare(&self, events: &[String], connections: usize) -> Bare {
        let mut contexts = Vec::new();
        for url in self.urls.split(',').cycle().take(connections) {
            contexts.push(jetstream::new(async_nats::connect(url).await.unwrap()));
        }
        let config = jetstream::stream::Config {
            name: BARE.into(),
            num_replicas: self.servers.len(),
            ..Default::default()
        };
        contexts[0].get_or_create_stream(config).await.unwrap();
        Bare { contexts, events: events.iter().cloned().map(Bytes::from).collect() }
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        for (server, _) in &mut self.servers {
            let _ = server.kill();
            let _ = server.wait();
        }
    }
}

pub struct Bare {
    contexts: Vec<Context>,
    events: Arc<[Bytes]>,
}

impl Bare {
    /// Events a second. Each publisher sends a batch, a message an event, and waits for the acknowledgements.
    pub async fn turn(&self, batch: usize) -> f64 {
        let (start, mut publishers) = (Instant::now(), JoinSet::new());
        for number in 0..CONNECTIONS {
            let (context, events) =
                (self.contexts[number % self.contexts.len()].clone(), self.events.clone());
            publishers.spawn(async move {
                let (mut events, mut sent) = (events.iter().cycle().skip(number * batch), 0);
                while start.elapsed() < TURN {
                    let mut pending = Vec::with_capacity(batch);
                    for event in events.by_ref().take(batch) {
                        pending.push(context.publish(BARE, event.clone()).await.unwrap());
                    }
                    for acknowledgement in pending {
                        acknowledgement.await.unwrap();
                    }
                    sent += batch;
                }
                sent
            });
        }
        publishers.join_all().await.into_iter().sum::<usize>() as f64 / start.elapsed().as_secs_f64()
    }
}
