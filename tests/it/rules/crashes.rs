//! A chain of rules under load, through kills and losses of power: each output comes exactly once.

use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rand::Rng;
use rand::rngs::StdRng;

use super::chain::{TOPICS, check, document, read, set_up, totals};
use crate::faults::crashes::seeded;
use crate::faults::disk::{ANY_FILE, LOG, Order};
use crate::faults::site::{Running, Site};
use crate::service::harness::{Client, Connection, JSON, eventually};

const SIGKILL: i32 = 9;
const PUBLISHERS: usize = 4;
/// Publishers wait while this many orders are in the chain. Else a kill would mostly find the last rules idle.
const UNDER_WAY: u64 = 16;
/// It sends an order until that is acknowledged, to whichever broker is running.
struct Publisher {
    first: u64,
    next: AtomicU64,
}

impl Publisher {
    /// Whether the broker answered.
    fn publish(&self, broker: &Client) -> bool {
        let order = self.next.load(Relaxed);
        let (id, body) = (order.to_string(), document(order).to_string());
        let request = broker.begin("POST /v1/topics/orders", &[JSON, ("Event-Id", &id)], body.as_bytes());
        let Ok(response) = request.and_then(Connection::response) else { return false };
        assert_eq!(response.status, 200, "{}", response.text());
        self.next.store(order + 1, Relaxed);
        true
    }
}

/// Kills the broker while all of the chain is at work: from outside, or at a random call on the disk.
fn crash(site: &Site, broker: Running, publishers: &[Publisher], round: usize, random: &mut StdRng) {
    let sent = || publishers.iter().map(|one| one.next.load(Relaxed) - one.first).sum::<u64>();
    std::thread::scope(|scope| {
        // Owned here, so that a panic ends the broker and with it the publishers.
        let Running { mut process, client } = broker;
        let goal = totals(&client).unwrap() + random.random_range(1..8);
        for publisher in publishers {
            let client = client.clone();
            scope.spawn(move || {
                while let Some(done) = totals(&client) {
                    if sent() >= done + UNDER_WAY {
                        std::thread::sleep(std::time::Duration::from_millis(20));
                    } else if !publisher.publish(&client) {
                        break;
                    }
                }
            });
        }
        eventually("more orders came through the chain", || totals(&client).unwrap() >= goal);
        if round.is_multiple_of(3) {
            process.kill();
        } else {
            site.disk.order(Order::Target, if round % 3 == 1 { LOG } else { ANY_FILE });
            site.disk.order(Order::KillIn, random.random_range(1..300));
        }
        assert_eq!(process.wait().signal(), Some(SIGKILL), "{}", site.log());
    });
    site.disk.mend();
}

fn survives(random: &mut StdRng, mut after_kill: impl FnMut(&mut Site, &mut StdRng)) {
    let mut site = Site::new();
    let mut broker = site.start();
    set_up(&broker);
    let publishers: Vec<_> = (0..PUBLISHERS as u64)
        .map(|n| Publisher { first: n * 1_000_000, next: (n * 1_000_000).into() })
        .collect();
    let mut seen = Vec::new();
    for round in 0..9 {
        crash(&site, broker, &publishers, round, random);
        after_kill(&mut site, random);
        broker = site.start();
        if round % 4 == 2 {
            seen.extend(TOPICS.map(|topic| (topic, read(&broker, topic))));
        }
    }
    assert!(publishers.iter().all(|publisher| publisher.publish(&broker)));
    check(&broker, publishers.iter().flat_map(|p| p.first..p.next.load(Relaxed)).collect());
    for (topic, earlier) in &seen {
        assert!(
            read(&broker, topic).starts_with(earlier),
            "an event that was read from /{topic} was made again"
        );
    }
    assert!(
        seen.iter().any(|(topic, events)| *topic == "totals" && !events.is_empty()),
        "the chain never ran"
    );
    drop(broker);
    assert_eq!(site.check().status, 0);
}

#[test]
fn a_chain_with_an_aggregator_gives_each_output_once_through_kills() {
    survives(&mut seeded(20), |_, _| {});
}

#[test]
fn a_chain_with_an_aggregator_gives_each_output_once_through_losses_of_power() {
    survives(&mut seeded(21), |site, random| {
        let chance = [0.0, 0.5, 0.98][random.random_range(0..3)];
        site.disk.cut_power(chance, random);
    });
}
