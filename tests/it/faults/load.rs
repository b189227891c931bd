//! Clients that publish, change subscriptions and acknowledge, and enter each answer in the ledger.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::ledger::{CHANGING, Fate, Ledger, Publish, body, changing_topic};
use crate::service::harness::{Client, Headers, JSON, LINES, eventually, numbers, text};

pub struct Load<'a> {
    ledger: &'a Ledger,
    client: &'a Client,
    is_over: AtomicBool,
    acknowledged: AtomicU64,
    refused: AtomicU64,
}

impl<'a> Load<'a> {
    /// Keeps the clients busy while `fault` runs, or until the broker is gone.
    pub fn during<T>(
        ledger: &'a Ledger,
        client: &'a Client,
        random: &mut StdRng,
        fault: impl FnOnce(&Self) -> T,
    ) -> T {
        let (is_over, acknowledged, refused) = Default::default();
        let load = &Self { ledger, client, is_over, acknowledged, refused };
        let others = [Self::change_subscription, Self::read_and_acknowledge, Self::publish_transient];
        std::thread::scope(|scope| {
            for step in [Self::publish as fn(&Self, &mut StdRng); 4].into_iter().chain(others) {
                let mut random = StdRng::from_rng(random);
                scope.spawn(move || {
                    while !load.is_over.load(Relaxed) {
                        step(load, &mut random);
                    }
                });
            }
            let _ending = Ending(&load.is_over);
            fault(load)
        })
    }

    pub fn await_acknowledged(&self, more: u64) {
        let count = self.acknowledged.load(Relaxed) + more;
        eventually("publishes were acknowledged", || self.acknowledged.load(Relaxed) >= count);
    }

    pub fn await_refused(&self, more: u64) {
        let count = self.refused.load(Relaxed) + more;
        eventually("publishes were refused", || self.refused.load(Relaxed) >= count);
    }

    fn send(&self, request: &str, headers: Headers, body: &str) -> (Fate, Value) {
        let gone = |fate| {
            self.is_over.store(true, Relaxed);
            (fate, Value::Null)
        };
        let Ok(connection) = self.client.connect() else { return gone(Fate::Refused) };
        let Ok(response) =
            connection.request(request, headers, body.as_bytes()).and_then(|sent| sent.response())
        else {
            return gone(Fate::Unknown);
        };
        let fate = match (response.status, serde_json::from_slice(&response.body)) {
            (204, _) => return (Fate::Acknowledged, Value::Null),
            (200 | 201, Ok(answer)) => return (Fate::Acknowledged, answer),
            (200 | 201, Err(_)) => return gone(Fate::Unknown),
            (400 | 404 | 507, _) => Fate::Refused,
            (503, _) => Fate::Unknown,
            (status, _) => panic!("{request} got {status}: {}", response.text()),
        };
        std::thread::sleep(Duration::from_millis(2));
        (fate, Value::Null)
    }

    fn publish(&self, random: &mut StdRng) {
        let numbers = self.ledger.fresh_numbers(random.random_range(1..4));
        let mut lines: String = numbers.clone().map(|n| body(n) + "\n").collect();
        let is_malformed = random.random_ratio(1, 20);
        if is_malformed {
            lines.push('{');
        }
        let (fate, answer) = self.send("POST /v1/topics/t", &[LINES], &lines);
        match fate {
            Fate::Acknowledged => drop(self.acknowledged.fetch_add(1, Relaxed)),
            Fate::Refused if !is_malformed => drop(self.refused.fetch_add(1, Relaxed)),
            _ => {}
        }
        let receipts = answer["events"].as_array().into_iter().flatten();
        let uids = receipts.map(|receipt| text(&receipt["uid"]).to_owned()).collect();
        self.ledger.entries().publishes.push(Publish { numbers, fate, uids });
    }

    /// It promises nothing, but makes the store turn its syncs off and on.
    fn publish_transient(&self, _: &mut StdRng) {
        self.send("POST /v1/topics/transient", &[JSON], "{}");
    }

    fn change_subscription(&self, random: &mut StdRng) {
        let id = random.random_range(0..CHANGING);
        let version = random.random_ratio(2, 3).then(|| self.ledger.fresh_numbers(1).start);
        let (fate, _) = match version {
            None => self.send(&format!("DELETE /v1/subscriptions/c{id}"), &[], ""),
            Some(version) => {
                let subscription = json!({"topic": changing_topic(version)}).to_string();
                self.send(&format!("PUT /v1/subscriptions/c{id}"), &[JSON], &subscription)
            }
        };
        self.ledger.entries().versions[id].enter(fate, version);
    }

    fn read_and_acknowledge(&self, _: &mut StdRng) {
        let (Fate::Acknowledged, page) = self.send("GET /v1/subscriptions/reader/events?limit=20", &[], "")
        else {
            return;
        };
        assert_eq!(page["gap"], Value::Null);
        let read = numbers(&page);
        let Some(&last) = read.last() else { return };
        let cursor = json!({"cursor": page["cursor"]}).to_string();
        let (fate, _) = self.send("POST /v1/subscriptions/reader/ack", &[JSON], &cursor);
        let mut entries = self.ledger.entries();
        entries.read.extend(read);
        entries.acknowledged.enter(fate, Some(last));
    }
}

/// Stops the clients even if the test panics.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
