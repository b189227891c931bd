//! Brokers of a mesh that die, hang and come back.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::*;
use crate::cluster::signal;
use crate::service::harness::{Connection, JSON};

fn held(broker: &Client) -> u64 {
    broker.get("/v1/mesh")["held"].as_array().unwrap().iter().map(|it| it["events"].as_u64().unwrap()).sum()
}

/// A subscriber at each broker wants the events whose `k` is its place, and one in three wants all.
#[test]
fn twelve_brokers_deliver_each_acknowledged_event_once_while_they_are_killed() {
    const OTHERS: usize = 12;
    let mesh = Mesh::new();
    let [first, brokers @ ..] = mesh.brokers::<{ OTHERS + 1 }>();
    let wants = |place: usize, n: u64| place.is_multiple_of(3) || n as usize % OTHERS == place;
    for (place, broker) in brokers.iter().enumerate() {
        let selector = if place.is_multiple_of(3) { "k >= 0".into() } else { format!("k = {place}") };
        broker.subscribe(json!({"id": "s", "topic": "/shared/load", "selector": selector}));
    }
    let clients = Vec::from_iter(brokers.iter().map(|broker| broker.client.clone()));
    clients.iter().for_each(|to| await_effect(&Vec::from_iter(&clients), to));
    kill(first);

    let (clients, acknowledged) = (Mutex::new(clients), Mutex::new(BTreeSet::new()));
    let (next, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let mut brokers = Vec::from(brokers.map(Some));
    std::thread::scope(|scope| {
        let load = |seed| {
            let mut rng = StdRng::seed_from_u64(seed);
            while !is_over.load(Ordering::Relaxed) {
                let (n, origin) = (next.fetch_add(1, Ordering::Relaxed), rng.random_range(0..OTHERS));
                let (client, body) =
                    (clients.lock().unwrap()[origin].clone(), json!({"n": n, "k": n as usize % OTHERS}));
                let sent = client.begin("POST /v1/topics/shared/load", &[JSON], body.to_string().as_bytes());
                if sent.and_then(Connection::response).is_ok_and(|response| response.status == 200) {
                    acknowledged.lock().unwrap().insert(n);
                }
                std::thread::sleep(Duration::from_millis(5));
            }
        };
        scope.spawn(move || load(1));
        let _ending = Ending(&is_over);
        let more_load = || {
            let count = acknowledged.lock().unwrap().len() + 30;
            eventually("events are published", || acknowledged.lock().unwrap().len() >= count);
        };
        let mut rng = StdRng::seed_from_u64(2);
        for round in 0..5 {
            more_load();
            let places = rand::seq::index::sample(&mut rng, OTHERS, 1 + round % 3).into_vec();
            let folders = Vec::from_iter(places.iter().map(|place| kill(brokers[*place].take().unwrap())));
            more_load();
            for (place, data) in places.into_iter().zip(folders) {
                clients.lock().unwrap()[place] = brokers[place].insert(mesh.resume(data)).client.clone();
            }
        }
        more_load();
    });

    let (clients, acknowledged) = (clients.into_inner().unwrap(), acknowledged.into_inner().unwrap());
    clients.iter().for_each(|client| eventually("a broker owes nothing", || is_done(client)));
    for (place, client) in clients.iter().enumerate() {
        let got = numbers(&client.pull("s"));
        let distinct = BTreeSet::from_iter(got.iter().copied());
        assert_eq!(got.len(), distinct.len(), "broker {place} has a repeat");
        assert!(got.iter().all(|n| wants(place, *n)));
        let lost = Vec::from_iter(acknowledged.iter().filter(|n| wants(place, **n) && !distinct.contains(n)));
        assert!(lost.is_empty(), "broker {place} lacks {lost:?}");
    }
}

/// Ends the load, though an assertion fails.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn a_subscription_outlives_its_broker_s_absence_even_for_a_newcomer() {
    let mesh = Mesh::new();
    let [a, b, absent] = mesh.brokers();
    absent.subscribe(json!({"id": "s", "topic": "/shared/a", "selector": "n < 10"}));
    await_effect(&[&a, &b], &absent);
    let (peer, absent) = (id(&absent), kill(absent));
    let newcomer = mesh.broker(Some(&a));
    for (broker, n) in [(&a, 1), (&newcomer, 2), (&newcomer, 20)] {
        broker.publish("/shared/a", n);
    }
    eventually("each origin holds its event", || held(&a) > 0 && held(&newcomer) > 0);
    let peers = a.get("/v1/mesh")["peers"].take();
    assert!(
        peers.as_array().unwrap().iter().any(|it| it["id"] == peer && it["state"] != "connected"),
        "{peers}"
    );
    // What is held is no event of the holder's.
    a.subscribe(json!({"id": "replay", "topic": "/#", "selector": "n IS NULL", "replay": {"last": 100}}));
    assert_eq!(a.pull("replay")["events"], json!([]));

    let newcomer = mesh.resume(kill(newcomer));
    let back = mesh.resume(absent);
    assert_eq!(id(&back), peer);
    [&a, &b, &newcomer].iter().for_each(|broker| eventually("a broker owes nothing", || is_done(broker)));
    let mut got = numbers(&back.pull("s"));
    got.sort_unstable();
    assert_eq!(got, [1, 2]);
}

#[test]
fn a_broker_that_was_away_does_not_route_by_what_it_knew() {
    let mesh = Mesh::new();
    let [a, b] = mesh.brokers();
    await_effect(&[&a], &b);
    let mut a = a;
    assert!(a.process.terminate().success());
    b.subscribe(json!({"id": "s", "topic": "/shared/a"}));
    signal(&b.process, "STOP");
    let a = mesh.resume(a.data);
    a.publish("/shared/a", 1);
    let view = a.get("/v1/mesh");
    assert_eq!((&view["current"], &view["waiting"]), (&json!(false), &json!(1)));
    signal(&b.process, "CONT");
    assert_eq!(numbers(&awaited(&b, "s", 1)), [1]);
}

#[test]
fn a_broker_that_hangs_holds_up_no_other_for_long() {
    let mesh = Mesh::new();
    let brokers = mesh.brokers::<4>();
    let [a, b, c, hung] = &brokers;
    for to in [b, c, hung] {
        to.subscribe(json!({"id": "s", "topic": "/shared/a"}));
        await_effect(&[a], to);
    }
    signal(&hung.process, "STOP");
    a.publish("/shared/a", 1);
    eventually("the origin holds it", || held(a) > 0);
    a.publish("/shared/a", 2);
    [b, c].iter().for_each(|to| drop(awaited(to, "s", 2)));
    signal(&hung.process, "CONT");
    eventually("the origin owes nothing", || is_done(a));
    for to in [b, c, hung] {
        assert_eq!(numbers(&to.pull("s")).len(), 2);
    }
}
