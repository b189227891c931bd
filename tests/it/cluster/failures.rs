//! Three servers and three brokers under load, while one of them at a time is killed or paused.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::nats::Nats;
use super::{is_ready, metric, signal};
use crate::delivery::endpoint::Endpoint;
use crate::rules::chain::{self, TOPICS};
use crate::service::harness::{Broker, Client, Connection, JSON, Process, Response, eventually, text};

const FLAGS: &[&str] = &["--allow-outbound", "127.0.0.0/8"];
const PUBLISHERS: u64 = 3;
/// Between one publisher's orders, for each that is in the chain. So the load is what the machine can take.
const PACE: Duration = Duration::from_millis(20);
/// After so long a client tries another broker. The first may still act on the request.
const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_secs(30);

/// The brokers as their clients know them.
struct Front {
    clients: Mutex<Vec<Client>>,
    sent: AtomicU64,
    /// How many orders had come through when that was last asked.
    done: AtomicU64,
    is_over: AtomicBool,
}

/// Ends a thread, however the test ends.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn ask(broker: &Client, request: &str, headers: &[(&str, &str)], body: &str) -> Option<Response> {
    let connection = broker.connect().and_then(|connection| connection.within(PATIENCE));
    let response = connection
        .and_then(|it| it.request(request, headers, body.as_bytes()))
        .and_then(Connection::response);
    let response = response.ok().filter(|response| response.status != 503)?;
    assert_eq!(response.status, 200, "{}", response.text());
    Some(response)
}

impl Front {
    /// Sends each order to any broker until one acknowledges it. Gives those orders.
    fn publish(&self, publisher: u64) -> Vec<u64> {
        let (random, first) = (&mut StdRng::seed_from_u64(publisher), publisher * 1_000_000);
        let mut acknowledged = Vec::new();
        while !self.is_over.load(Relaxed) {
            let order = first + acknowledged.len() as u64;
            let (id, body) = (order.to_string(), chain::document(order).to_string());
            eventually("an order was acknowledged", || {
                let broker = self.clients.lock().unwrap().choose(random).unwrap().clone();
                ask(&broker, "POST /v1/topics/orders", &[JSON, ("Event-Id", &id)], &body).is_some()
            });
            acknowledged.push(order);
            sleep(
                PACE * (self.sent.fetch_add(1, Relaxed) + 2).saturating_sub(self.done.load(Relaxed)).min(200)
                    as u32,
            );
        }
        acknowledged
    }

    fn count(&self, topic: &str) -> u64 {
        let mut count = None;
        eventually("a broker answered", || {
            let clients = self.clients.lock().unwrap().clone();
            let answer =
                clients.iter().find_map(|it| ask(it, &format!("GET /v1/subscriptions/{topic}"), &[], ""));
            count = answer.map(|answer| answer.json(200)["backlog"].as_u64().unwrap());
            count.is_some()
        });
        count.unwrap()
    }

    /// Waits until orders that are published from now on have gone through all rules and the timer.
    fn await_progress(&self) {
        let goal = self.count("orders") + PUBLISHERS;
        eventually("the chain went on", || {
            sleep(5 * PACE);
            self.done.store(self.count("reminders"), Relaxed);
            self.done.load(Relaxed) >= goal
        });
    }

    /// The cluster must go on meanwhile.
    fn pause(&self, process: &Process) {
        let start = Instant::now();
        signal(process, "STOP");
        while start.elapsed() < PAUSE {
            self.await_progress();
        }
        signal(process, "CONT");
    }
}

fn await_all(brokers: &[Broker]) {
    let is_in = |broker: &Broker| is_ready(broker) && metric(broker, "cluster_brokers") == 3.0;
    eventually("all brokers are in", || brokers.iter().all(is_in));
}

fn survives(faults: impl FnOnce(&mut Nats, &mut Vec<Broker>, &Front)) {
    let (mut nats, endpoint) = (Nats::cluster(3), Endpoint::start());
    let mut brokers = Vec::from_iter((0..3).map(|_| nats.broker_with(FLAGS, &[])));
    chain::set_up(&brokers[0]);
    brokers[1].subscribe(json!({"id": "hook", "topic": "/totals", "to": endpoint.url}));
    let clients = Mutex::new(brokers.iter().map(|broker| broker.client.clone()).collect());
    let front = &Front { clients, sent: 0.into(), done: 0.into(), is_over: AtomicBool::new(false) };
    let hooked = &Mutex::new(Vec::new());
    let is_done = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while !is_done.load(Relaxed) {
                let Some(call) = endpoint.waiting() else {
                    sleep(Duration::from_millis(5));
                    continue;
                };
                let total: Value = serde_json::from_str(text(&call.answer(200).json()["body"])).unwrap();
                hooked.lock().unwrap().push(total["order"].as_u64().unwrap());
            }
        });
        let (over, done) = (Ending(&front.is_over), Ending(is_done));
        let publishers = Vec::from_iter((0..PUBLISHERS).map(|at| scope.spawn(move || front.publish(at))));
        front.await_progress();
        faults(&mut nats, &mut brokers, front);
        await_all(&brokers);
        front.await_progress();
        drop(over);

        let acknowledged = publishers.into_iter().flat_map(|it| it.join().unwrap()).collect();
        let orders = chain::check(&brokers[0], acknowledged);
        for topic in TOPICS {
            let events = chain::read(&brokers[0], topic);
            assert!(brokers.iter().all(|broker| chain::read(broker, topic) == events), "/{topic} differs");
        }
        eventually("the webhook has all", || front.count("hook") == 0);
        drop(done);
        // A webhook may get an event again, but none before those ahead of it.
        let (mut seen, mut hooked) = (HashSet::new(), hooked.lock().unwrap().clone());
        hooked.retain(|order| seen.insert(*order));
        assert_eq!(hooked, orders);
    });
}

#[test]
fn no_event_is_lost_and_no_output_repeated_when_a_broker_is_killed_or_paused() {
    survives(|nats, brokers, front| {
        brokers[0].process.kill();
        front.await_progress();
        // Each comes back at once, and so before it is missed.
        for at in 0..3 {
            let broker = nats.restart(brokers.remove(at), FLAGS, &[]);
            front.clients.lock().unwrap()[at] = broker.client.clone();
            brokers.insert(at, broker);
            front.await_progress();
        }
        await_all(brokers);
        front.pause(&brokers[1].process);
    });
}

#[test]
fn no_event_is_lost_and_no_output_repeated_when_a_server_is_killed_or_paused() {
    survives(|nats, brokers, front| {
        for after_the_leader in [0, 1] {
            let victim = (nats.whole() + after_the_leader) % 3;
            nats.servers[victim].process.kill();
            front.await_progress();
            nats.servers[victim].restart();
            await_all(brokers);
        }
        front.pause(&nats.servers[nats.whole()].process);
    });
}
