//! Brokers on NATS JetStream: their rate beside bare JetStream's, how work and memory divide, and how soon work moves.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::task::JoinSet;
use triplewire::workload::Workload;

use crate::client::{Connection, JSON, LINES, post, subscribe, subscribe_numbers, subscribe_workload};
use crate::nats::Nats;
use crate::process::Process;
use crate::publish::{CONNECTIONS, Load, ROUNDS};
use crate::{SUBSCRIPTIONS, heading, quantile};

const INVOICE: &str = include_str!("../../examples/events/invoice.ubl.xml");
const SIZES: [usize; 3] = [1, 2, 4];
const PARTITIONED: u64 = 1_000_000;
/// So many that each broker has some.
const RULES: u64 = 30;

fn start(nats: &Nats, name: &str, brokers: usize, partitions: usize) -> Vec<Process> {
    (0..brokers).map(|_| Process::member(nats, name, partitions)).collect()
}

async fn get(broker: &Process, path: &str) -> String {
    let request = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n");
    String::from_utf8(Connection::open(broker.address).await.send(request.as_bytes()).await.to_vec()).unwrap()
}

/// A read waits until its broker has followed all of the log.
async fn catch_up(brokers: &[Process]) {
    for broker in brokers {
        get(broker, "/v1/subscriptions?limit=1").await;
    }
}

pub async fn beside_bare(workload: &Workload, events: &[String]) {
    heading(
        "Servers | Brokers | Events a request | Ours, events/s | Bare, events/s | Ours / bare | Bare on one connection | Ours / that",
    );
    for (servers, count) in [(1, 1), (3, 1), (3, 3)] {
        let nats = Nats::start(servers);
        let brokers = start(&nats, "rate", count, 1);
        subscribe_workload(brokers[0].address, workload, SUBSCRIPTIONS).await;
        let (apart, together) = (nats.bare(events, CONNECTIONS).await, nats.bare(events, 1).await);
        for batch in [1, 16] {
            let (load, mut turns) = (Load::spread(&brokers, "/t", events, batch), Vec::new());
            for _ in 0..ROUNDS {
                let ours = load.turn().await;
                catch_up(&brokers).await;
                turns.push([ours, apart.turn(batch).await, together.turn(batch).await]);
            }
            let [ours, bare, one] =
                [0, 1, 2].map(|at| quantile(turns.iter().map(|turn| turn[at]).collect(), 0.5));
            println!(
                "| {servers} | {count} | {batch} | {ours:.0} | {bare:.0} | {:.2} | {one:.0} | {:.2} |",
                ours / bare,
                ours / one
            );
        }
    }
}

/// Sends each request once, spread evenly. Gives the processor time of the busiest broker, in µs for each of all events.
async fn busiest(brokers: &[Process], requests: &[Vec<u8>], events: usize) -> f64 {
    catch_up(brokers).await;
    let (before, mut connections) =
        (Vec::from_iter(brokers.iter().map(Process::processor_seconds)), JoinSet::new());
    for number in 0..CONNECTIONS {
        let address = brokers[number % brokers.len()].address;
        let own = Vec::from_iter(requests.iter().skip(number).step_by(CONNECTIONS).cloned());
        connections.spawn(async move {
            let mut connection = Connection::open(address).await;
            for request in own {
                connection.send(&request).await;
            }
        });
    }
    connections.join_all().await;
    catch_up(brokers).await;
    let spent = brokers.iter().zip(before).map(|(broker, before)| broker.processor_seconds() - before);
    spent.fold(0.0, f64::max) * 1e6 / events as f64
}

/// With how many events each list holds.
fn loads(events: &[String]) -> [(Vec<Vec<u8>>, usize); 3] {
    let invoices =
        vec![post("/v1/topics/t", "Content-Type: application/xml\r\n", INVOICE); 100 * CONNECTIONS];
    let json = |headers, batch: usize, count: usize| {
        let requests =
            events.chunks_exact(batch).map(|events| post("/v1/topics/t", headers, &events.join("\n")));
        (requests.cycle().take(count).collect(), count * batch)
    };
    [(invoices, 100 * CONNECTIONS), json(JSON, 1, 1000 * CONNECTIONS), json(LINES, 256, 16 * CONNECTIONS)]
}

/// Each figure, with its share of that of the first row.
fn cells(figures: &[f64], alone: &mut Vec<f64>) -> String {
    if alone.is_empty() {
        alone.extend(figures);
    }
    Vec::from_iter(figures.iter().zip(alone).map(|(it, alone)| format!("{it:.1} ({:.2})", it / *alone)))
        .join(" | ")
}

pub async fn work(workload: &Workload, events: &[String]) {
    heading("Brokers | A UBL invoice, µs | A JSON event, µs | One of a batch of 256, µs");
    let (nats, loads, mut alone) = (Nats::start(1), loads(events), Vec::new());
    for count in SIZES {
        let brokers = start(&nats, &format!("work{count}"), count, 1);
        subscribe_workload(brokers[0].address, workload, SUBSCRIPTIONS).await;
        let mut times = Vec::new();
        for (requests, events) in &loads {
            busiest(&brokers, &requests[..4 * CONNECTIONS], 1).await;
            times.push(busiest(&brokers, requests, *events).await);
        }
        println!("| {count} | {} |", cells(&times, &mut alone));
    }
}

pub async fn partitions(workload: &Workload, events: &[String]) {
    heading(
        "Brokers and partitions | Patterns in its index | MB in all | Bytes for each further subscription \
         | A UBL invoice, µs | A JSON event, µs | One of a batch of 256, µs",
    );
    let (nats, loads, mut alone) = (Nats::start(1), loads(events), Vec::new());
    for count in SIZES {
        let name = format!("parts{count}");
        // The broker that takes the requests keeps some of the memory in which it read them, so it is an extra one.
        let (brokers, front) = (start(&nats, &name, count, count), Process::member(&nats, &name, count));
        let grow = async |numbers| {
            subscribe_numbers(front.address, workload, numbers).await;
            catch_up(&brokers).await;
            brokers.iter().map(Process::resident_megabytes).fold(0.0, f64::max)
        };
        let (early, late) = (grow(0..SUBSCRIPTIONS).await, grow(SUBSCRIPTIONS..PARTITIONED).await);
        front.stop();
        let mut most_patterns: u64 = 0;
        for broker in &brokers {
            let metrics = get(broker, "/metrics").await;
            let patterns = metrics.lines().find_map(|line| line.strip_prefix("triplewire_indexed_patterns "));
            most_patterns = most_patterns.max(patterns.unwrap().parse().unwrap());
        }
        let mut figures = vec![late, (late - early) * 1e6 / (PARTITIONED - SUBSCRIPTIONS) as f64];
        for (requests, events) in &loads {
            busiest(&brokers, &requests[..4 * CONNECTIONS], 1).await;
            figures.push(busiest(&brokers, &requests[..requests.len() / 2], events / 2).await);
        }
        println!("| {count} | {most_patterns} | {} |", cells(&figures, &mut alone));
    }
}

/// From the end of a broker until every rule has fired on the next event.
pub async fn takeover() {
    heading("A broker of three | Seconds until all its rules run elsewhere, in three trials");
    let nats = Nats::start(3);
    for (name, end) in [("stopped", Process::stop as fn(Process)), ("killed", drop)] {
        let mut brokers = start(&nats, name, 2, 1);
        let transform = json!({"template": "{}", "content_type": "application/json"});
        let rules = (0..RULES).map(|_| json!({"topic": "/t", "to": "/out", "transform": transform}));
        subscribe(brokers[0].address, rules.chain([json!({"id": "out", "topic": "/out"})])).await;
        let (mut published, mut times) = (0, Vec::new());
        for _ in 0..3 {
            brokers.extend(start(&nats, name, 1, 1));
            fire(&brokers[1], &mut published).await;
            // Members judge each other only after some seconds together.
            tokio::time::sleep(Duration::from_secs(4)).await;
            let start = Instant::now();
            end(brokers.remove(0));
            fire(&brokers[1], &mut published).await;
            times.push(format!("{:.1}", start.elapsed().as_secs_f64()));
        }
        println!("| Is {name} | {} |", times.join(", "));
    }
}

async fn fire(broker: &Process, published: &mut u64) {
    Connection::open(broker.address).await.send(&post("/v1/topics/t", JSON, "{}")).await;
    *published += 1;
    let backlog = |text: String| serde_json::from_str::<Value>(&text).unwrap()["backlog"].take();
    while backlog(get(broker, "/v1/subscriptions/out").await) != *published * RULES {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
