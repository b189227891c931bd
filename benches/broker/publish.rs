//! Rates of synced publishes. Rivals take turns, and a figure is the median of its turns.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::client::{Connection, JSON, LINES, post, subscribe};
use crate::process::Process;
use crate::{heading, quantile};

pub const CONNECTIONS: usize = 64;
pub const ROUNDS: usize = 5;
pub const TURN: Duration = Duration::from_secs(1);

/// Requests to send over and over.
pub struct Load {
    /// The connections are divided among them.
    addresses: Vec<SocketAddr>,
    requests: Arc<[Vec<u8>]>,
    batch: usize,
}

impl Load {
    pub fn new(server: &Process, topic: &str, events: &[String], batch: usize) -> Self {
        Self::spread(std::slice::from_ref(server), topic, events, batch)
    }

    pub fn spread(servers: &[Process], topic: &str, events: &[String], batch: usize) -> Self {
        let (path, media_type) = (format!("/v1/topics{topic}"), if batch == 1 { JSON } else { LINES });
        let requests = events.chunks_exact(batch).map(|events| post(&path, media_type, &events.join("\n")));
        Self {
            addresses: servers.iter().map(|server| server.address).collect(),
            requests: requests.collect(),
            batch,
        }
    }

    /// Events a second, with each connection sending again as soon as it is answered.
    pub async fn turn(&self) -> f64 {
        let (start, mut connections) = (Instant::now(), JoinSet::new());
        for number in 0..CONNECTIONS {
            let (address, requests) = (self.addresses[number % self.addresses.len()], self.requests.clone());
            connections.spawn(async move {
                let (mut connection, mut sent) = (Connection::open(address).await, 0);
                while start.elapsed() < TURN {
                    connection.send(&requests[(sent * CONNECTIONS + number) % requests.len()]).await;
                    sent += 1;
                }
                sent
            });
        }
        let sent: usize = connections.join_all().await.into_iter().sum();
        (sent * self.batch) as f64 / start.elapsed().as_secs_f64()
    }
}

pub async fn race<const N: usize>(rivals: [Load; N]) -> [f64; N] {
    let mut turns = [(); N].map(|()| Vec::new());
    for _ in 0..ROUNDS {
        for (rival, turns) in rivals.iter().zip(&mut turns) {
            turns.push(rival.turn().await);
        }
    }
    turns.map(|turns| quantile(turns, 0.5))
}

pub async fn beside_baseline(broker: &Process, events: &[String]) {
    heading("Events a request | Baseline, events/s | Ours, events/s | Ours / baseline");
    let baseline = Process::baseline();
    for batch in [1, 16, 256] {
        let [bare, ours] =
            race([&baseline, broker].map(|server| Load::new(server, "/t", events, batch))).await;
        println!("| {batch} | {bare:.0} | {ours:.0} | {:.2} |", ours / bare);
    }
}

pub async fn fan_out(broker: &Process) {
    heading("Events a request | 1 match, µs an event | 1,000 matches, µs an event | Ratio");
    let events: Vec<_> = (0..256).map(|n| json!({"n": n, "text": "x".repeat(200)}).to_string()).collect();
    for (topic, count) in [("/one", 1), ("/many", 1000)] {
        // Each is another pattern, which must be tested.
        let query = |n| format!("ASK {{ tw:this f:n ?n FILTER(?n < {}) }}", 1000 + n);
        subscribe(broker.address, (0..count).map(|n| json!({"topic": topic, "sparql": query(n)}))).await;
        let request = post(&format!("/v1/topics{topic}"), JSON, &events[0]);
        let answer: Value =
            serde_json::from_slice(Connection::open(broker.address).await.send(&request).await).unwrap();
        assert_eq!(answer["events"][0]["matched"], count);
    }
    for batch in [1, 256] {
        let [one, many] = race(["/one", "/many"].map(|topic| Load::new(broker, topic, &events, batch))).await;
        println!("| {batch} | {:.1} | {:.1} | {:.2} |", 1e6 / one, 1e6 / many, one / many);
    }
}

/// Each route leads to a topic of its own, and each topic has a subscription.
pub async fn routes(broker: &Process) {
    heading("Events a request | No route, µs an event | 1 route | 10 routes | 100 routes");
    let events: Vec<_> = (0..256).map(|n| json!({"n": n, "text": "x".repeat(200)}).to_string()).collect();
    let counts = [0, 1, 10, 100];
    for count in counts {
        let (from, to) = (format!("/from/{count}"), |n| format!("/to/{count}/{n}"));
        let routes = (0..count).flat_map(|n| [json!({"topic": from, "to": to(n)}), json!({"topic": to(n)})]);
        subscribe(broker.address, routes.chain([json!({"topic": from})])).await;
        let request = post(&format!("/v1/topics{from}"), JSON, &events[0]);
        let answer: Value =
            serde_json::from_slice(Connection::open(broker.address).await.send(&request).await).unwrap();
        assert_eq!(answer["events"][0]["matched"], 2 * count + 1);
    }
    for batch in [1, 16] {
        let rates =
            race(counts.map(|count| Load::new(broker, &format!("/from/{count}"), &events, batch))).await;
        println!("| {batch} | {} |", rates.map(|rate| format!("{:.1}", 1e6 / rate)).join(" | "));
    }
}
