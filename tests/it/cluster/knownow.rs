//! Journals, routes and metadata, across brokers.

use serde_json::json;

use super::nats::Nats;
use crate::knownow::wire::{ALL, Kn, payloads};
use crate::service::harness::*;

fn subscription_count(broker: &Client) -> usize {
    broker.get("/v1/subscriptions")["subscriptions"].as_array().unwrap().len()
}

#[test]
fn tunnels_at_two_brokers_get_what_is_routed_and_published_at_either() {
    let nats = Nats::start();
    let brokers: [Broker; 2] = nats.brokers();
    let [a, b] = brokers.each_ref().map(|broker| Kn::at(broker));
    let mut first = a.listen();
    let mut second = b.tunnel(&first.journal, &[]);
    // Whichever broker has a route's courier, its replay comes before its status.
    for (at, topic) in ["/p", "/q", "/r", "/s"].into_iter().enumerate() {
        a.notify(topic, "old", &[]);
        [&a, &b][at % 2].route(topic, &first.journal, &[ALL, ("kn_id", "r")]);
        b.notify(topic, "new", &[]);
    }
    let seen = first.drain();
    assert_eq!(payloads(&seen), ["old", "new"].repeat(4));
    assert_eq!(payloads(&second.drain()), payloads(&seen));
    let mut resumed = b.tunnel(&first.journal, &[("do_since_checkpoint", &seen[6]["kn_route_checkpoint"])]);
    assert_eq!(resumed.reply.next().text(), "new");

    a.tunnel(&first.journal, &[("kn_expires", "now")]).reply.rest();
    second.reply.rest();
    assert_eq!(b.try_notify(&first.journal, "", &[]), "404 Expired");
}

#[test]
fn a_journal_lives_while_any_broker_has_its_tunnel() {
    let (nats, settings) = (Nats::start(), [("TRIPLEWIRE_KNOWNOW_JOURNAL_LINGER", "0.05")]);
    let [a, mut b] = [(); 2].map(|()| nats.broker_with(&[], &settings));
    let mut tunnels = [&a, &b].map(|broker| Kn::at(broker).listen());
    let a = nats.restart(a, &[], &settings);
    eventually("the killed broker's journal died", || subscription_count(&a) == 1);
    let (kn, [lost, kept]) = (Kn::at(&a), &mut tunnels);
    assert_eq!(kn.try_notify(&lost.journal, "", &[]), "404 Expired");

    kn.route("/t", &kept.journal, &[("kn_id", "brief"), ("kn_expires", "+2")]);
    kn.route("/u", &kept.journal, &[]);
    eventually("the route expired", || subscription_count(&b) == 2);
    kn.notify("/t", "late", &[]);
    kn.notify("/u", "alive", &[]);
    assert_eq!(payloads(&kept.drain()), ["alive"]);

    assert!(b.process.terminate().success());
    eventually("the last journal died", || subscription_count(&a) == 1);
    kn.notify("/u", "poison", &[]);
    assert_eq!(subscription_count(&a), 0);
}

#[test]
fn routes_and_subtopics_are_announced_once() {
    let nats = Nats::start();
    let brokers: [Broker; 3] = nats.brokers();
    let [a, b, c] = brokers.each_ref().map(|broker| Kn::at(broker));
    let (mut routes, mut subtopics) = (a.listen(), b.listen());
    routes.subscribe("/t/kn_routes", &[]);
    subtopics.subscribe("/new/kn_subtopics", &[]);
    for (kn, name) in [(&a, "x"), (&b, "y"), (&c, "z")] {
        kn.route("/t", "/u", &[("kn_id", name)]);
        kn.notify(&format!("/new/{name}"), "", &[]);
    }
    assert_eq!(Vec::from_iter(routes.drain().iter().map(|event| event["kn_id"].to_owned())), ["x", "y", "z"]);
    assert_eq!(payloads(&subtopics.drain()), ["x", "y", "z"]);

    brokers[2].subscribe(json!({"id": "listed", "topic": "/t/kn_routes", "replay": {}}));
    assert_eq!(brokers[0].pull("listed")["events"].as_array().unwrap().len(), 3);
    brokers[2].publish("/new/plain", 1);
    assert_eq!(subtopics.reply.next().text(), "plain");
    [&a, &b, &c].iter().for_each(|kn| kn.notify("/other", "", &[]));
    assert_eq!(subtopics.drain(), []);
    assert_eq!(brokers.each_ref().map(|broker| super::metric(broker, "duplicates_total")), [0.0; 3]);
}
