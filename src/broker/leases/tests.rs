use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};
use serde_json::Value;

use super::*;
use crate::broker::tests::*;
use crate::pattern::Subscription;

/// The numbers with their leases, and whether there was a gap.
fn lease(broker: &Arc<Broker>, limit: usize) -> (Vec<(u64, String)>, bool) {
    let terms = Terms { time: Duration::from_hours(1), limit, is_stream: false };
    let mut consumer = Consumer::new(broker.clone(), name("s"), terms).unwrap();
    let (mut events, mut has_gap) = (Vec::new(), false);
    loop {
        let page = consumer.next_page().unwrap();
        has_gap |= page.gap.is_some();
        events.extend(page.events.into_iter().map(|(notification, leased)| {
            let body: Value = serde_json::from_slice(&notification.event.body).unwrap();
            (body["n"].as_u64().unwrap(), leased.lease)
        }));
        if !page.is_full {
            return (events, has_gap);
        }
    }
}

fn finish(broker: &Broker, lease: &str) {
    broker.acknowledge_leases(&name("s"), &[lease.into()]).unwrap().wait().unwrap();
}

#[test]
fn leases_agree_with_a_model_under_replacements_sweeps_and_restarts() {
    for seed in 0..4 {
        let random = &mut StdRng::seed_from_u64(seed);
        let folder = tempfile::tempdir().unwrap();
        let mut broker = open(folder.path());
        subscribe(&broker, "", Subscription::topic("/t").with_id("s"));
        // The last lease of each number that is not acknowledged, and the numbers that can be leased.
        let (mut leases, mut free) = (BTreeMap::<u64, String>::new(), BTreeSet::new());
        for step in 0..300 {
            let some = leases.iter().choose(random).map(|(n, lease)| (*n, lease.clone()));
            match (random.random_range(0..30), some) {
                (0, _) => {
                    drop(broker);
                    broker = open(folder.path());
                    free.extend(leases.keys());
                }
                (1, _) => sweep(&broker, 2),
                (2, _) => subscribe(&broker, "", Subscription::topic(["/t", "/t/#"][step % 2]).with_id("s")),
                (3, _) => drop(publish(&broker, "/other", 0)),
                (4..6, Some((n, lease))) => {
                    broker.renew_leases(&name("s"), vec![lease], Duration::ZERO).unwrap();
                    free.insert(n);
                }
                (6..16, Some((n, lease))) => {
                    finish(&broker, &lease);
                    leases.remove(&n);
                    free.remove(&n);
                }
                (16..21, _) => {
                    let limit = random.random_range(1..5);
                    let (got, has_gap) = lease(&broker, limit);
                    let expected: Vec<_> = (0..limit).filter_map(|_| free.pop_first()).collect();
                    assert_eq!((got.iter().map(|(n, _)| *n).collect(), has_gap), (expected, false));
                    leases.extend(got);
                }
                _ => {
                    publish(&broker, "/t", step as u64);
                    free.insert(step as u64);
                }
            }
            let owed: BTreeSet<_> = free.iter().chain(leases.keys()).copied().collect();
            let backlog = broker.backlog(&broker.subscription(&name("s")).unwrap()).unwrap();
            let first = numbers(&read(&broker, name("s"), None, 1)).pop();
            assert_eq!(
                (backlog, first),
                (owed.len() as u64, owed.first().copied()),
                "seed {seed}, step {step}"
            );
        }
    }
}

#[test]
fn a_loss_is_reported_once_even_if_a_later_entry_is_acknowledged_first() {
    for restarts in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let mut broker = open(folder.path());
        subscribe(&broker, "", Subscription::topic("/t").with_id("s"));
        (1..=2).for_each(|n| drop(publish(&broker, "/t", n)));
        let (got, _) = lease(&broker, 2);
        broker.renew_leases(&name("s"), vec![got[0].1.clone()], Duration::ZERO).unwrap();
        sweep(&broker, 8 * 24);
        if restarts {
            drop(broker);
            broker = open(folder.path());
        }
        finish(&broker, &got[1].1);
        assert_eq!([lease(&broker, 9), lease(&broker, 9)], [(vec![], true), (vec![], false)]);

        publish(&broker, "/t", 3);
        finish(&broker, &lease(&broker, 9).0[0].1);
        let subscription = broker.subscription(&name("s")).unwrap();
        assert_eq!(subscription.acknowledged.position, 3);
        assert_eq!(
            broker.store.entries(crate::store::Space::Journal(subscription.journal), &[], 9, 0).unwrap(),
            []
        );
    }
}
