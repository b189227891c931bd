//! Brokers of a mesh that die, hang and come back.

use std::collections::BTreeSet;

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
    let mut clients = Vec::from_iter(brokers.iter().map(|broker| broker.client.clone()));
    await_effects(&Vec::from_iter(&clients), &Vec::from_iter(&clients));
    kill(first);

    let (mut brokers, mut acknowledged) = (Vec::from(brokers.map(Some)), BTreeSet::new());
    let (mut rng, mut next) = (StdRng::seed_from_u64(1), 0..);
    // It returns with its last events on their way, so that each kill and each start falls among them.
    let mut load = |clients: &[Client], rng: &mut StdRng| {
        let begin = |n: u64| {
            let body = json!({"n": n, "k": n as usize % OTHERS}).to_string();
            let origin = &clients[rng.random_range(0..OTHERS)];
            Some((n, origin.begin("POST /v1/topics/shared/load", &[JSON], body.as_bytes()).ok()?))
        };
        let mut sent = Vec::from_iter(next.by_ref().take(16).filter_map(begin));
        let unanswered = sent.split_off(sent.len() / 2);
        (answered(sent), unanswered)
    };
    for round in 0..4 {
        let (before, unanswered) = load(&clients, &mut rng);
        let places = rand::seq::index::sample(&mut rng, OTHERS, 1 + round).into_vec();
        let folders = Vec::from_iter(places.iter().map(|place| kill(brokers[*place].take().unwrap())));
        acknowledged.extend([before, answered(unanswered)].concat());
        let live = brokers.iter().flatten().map(|broker| broker.client.clone());
        let (meanwhile, unanswered) = load(&Vec::from_iter(live.cycle().take(OTHERS)), &mut rng);
        for (place, data) in places.into_iter().zip(folders) {
            clients[place] = brokers[place].insert(mesh.resume(data)).client.clone();
        }
        acknowledged.extend([meanwhile, answered(unanswered)].concat());
    }

    assert!(acknowledged.len() > 100);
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

/// The events whose publishes succeed.
fn answered(sent: Vec<(u64, Connection)>) -> Vec<u64> {
    let is_taken =
        |connection: Connection| connection.response().is_ok_and(|response| response.status == 200);
    sent.into_iter().filter_map(|(n, connection)| is_taken(connection).then_some(n)).collect()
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
fn later_events_do_not_overtake_those_that_were_held() {
    let mesh = Mesh::new();
    let [a, _relay, absent] = mesh.brokers();
    absent.subscribe(json!({"id": "s", "topic": "/shared/a"}));
    await_effect(&[&a], &absent);
    let absent = kill(absent);
    let mut next = 0..;
    next.by_ref().take(5).for_each(|n| drop(a.publish("/shared/a", n)));
    eventually("the origin holds them", || held(&a) == 5);
    let back = mesh.resume(absent);
    eventually("new events go straight there again", || {
        let is_direct = held(&a) == 0;
        a.publish("/shared/a", next.next().unwrap());
        is_direct
    });
    assert_eq!(numbers(&awaited(&back, "s", next.start as usize)), Vec::from_iter(0..next.start));
}

#[test]
fn a_broker_that_was_away_does_not_route_by_what_it_knew() {
    let mesh = Mesh::new();
    let [mut a, b, c] = mesh.brokers();
    await_effect(&[&a], &b);
    assert!(a.process.terminate().success());
    b.subscribe(json!({"id": "s", "topic": "/shared/a"}));
    await_effect(&[&c], &b);
    [&b, &c].iter().for_each(|broker| signal(&broker.process, "STOP"));
    let a = mesh.resume(a.data);
    a.publish("/shared/a", 1);
    let view = a.get("/v1/mesh");
    assert_eq!((&view["current"], &view["waiting"]), (&json!(false), &json!(1)));
    [&b, &c].iter().for_each(|broker| signal(&broker.process, "CONT"));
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
        assert_eq!(numbers(&to.pull("s")), [1, 2]);
    }
}
