//! Leases, streams and WebSockets, across brokers.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::nats::Nats;
use super::{metric, signal};
use crate::readers::Socket;
use crate::service::harness::*;

fn lease(broker: &Client, id: &str, query: &str) -> Value {
    broker.get(&format!("/v1/subscriptions/{id}/events?{query}"))
}

fn post(broker: &Client, id: &str, route: &str, body: Value) -> Response {
    broker.send(&format!("POST /v1/subscriptions/{id}/{route}"), &[JSON], body.to_string())
}

fn finish(broker: &Client, id: &str, events: &[Value]) {
    let leases = Vec::from_iter(events.iter().map(|event| &event["lease"]));
    assert_eq!(post(broker, id, "ack", json!({"leases": leases})).status, 204);
}

fn events(page: &Value) -> &[Value] {
    page["events"].as_array().unwrap()
}

fn publish_lines(broker: &Client, count: u64, padding: usize) {
    let lines: String =
        (1..=count).map(|n| format!("{}\n", json!({"n": n, "text": "x".repeat(padding)}))).collect();
    broker.send("POST /v1/topics/t", &[LINES], lines).json(200);
}

#[test]
fn workers_at_three_brokers_get_each_event_once_and_acknowledge_at_any() {
    let nats = Nats::start();
    let brokers: [Broker; 3] = nats.brokers();
    brokers[0].subscribe(json!({"id": "s", "topic": "/t"}));
    publish_lines(&brokers[1], 200, 0);
    let clients = brokers.each_ref().map(|broker| &broker.client);
    let work = |at: usize| {
        let mut got = Vec::new();
        loop {
            let page = lease(clients[at % 3], "s", "lease=600&limit=7");
            if events(&page).is_empty() {
                return got;
            }
            finish(clients[(at + 1) % 3], "s", events(&page));
            got.extend(numbers(&page));
        }
    };
    let mut got: Vec<u64> = std::thread::scope(|scope| {
        let workers = Vec::from_iter((0..6).map(|at| scope.spawn(move || work(at))));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    got.sort_unstable();
    assert_eq!(got, Vec::from_iter(1..=200));
    let shown = brokers[2].get("/v1/subscriptions/s");
    assert_eq!((&shown["backlog"], &shown["counts"]["acknowledged"]), (&json!(0), &json!(200)));
    for broker in &brokers {
        post(broker, "s", "ack", json!({"leases": ["made up"]})).problem(409, "not a lease");
    }
}

#[test]
fn a_leasing_stream_hears_of_what_happens_to_leases_at_other_brokers() {
    let nats = Nats::start();
    let [a, b] = nats.brokers();
    // One of the two keeps the leases.
    for (here, there) in [(&a, &b), (&b, &a)] {
        let put = |topic: &str| {
            assert!(
                there.send("PUT /v1/subscriptions/s", &[JSON], json!({"topic": topic}).to_string()).status
                    < 300
            );
        };
        put("/t");
        (1..=3).for_each(|n| drop(there.publish("/t", n)));
        let held = lease(there, "s", "lease=600&limit=1")["events"][0].take();
        let mut socket = Socket::open(here, "/v1/ws");
        let stream = socket.subscribe(json!({"subscription": "s", "lease": 600, "limit": 1}));
        let mut next = |n: u64, attempt: u64| {
            let event = socket.expect("event");
            assert_eq!((number(&event), &event["attempt"]), (n, &json!(attempt)));
            event
        };
        finish(there, "s", &[next(2, 1)]);
        finish(there, "s", &[next(3, 1)]);
        let give_back =
            |at: &Client| post(at, "s", "renew", json!({"leases": [held["lease"]], "seconds": 0})).json(200);
        assert_eq!(give_back(here)["lost"], json!([]));
        let again = next(1, 2);
        assert_eq!(give_back(there)["lost"], json!([held["lease"]]));

        assert_eq!(there.acknowledge("s", &again["cursor"]).status, 204);
        put("/u");
        there.publish("/u", 4);
        next(4, 1);
        socket.call(json!({"type": "unsubscribe", "stream": stream}));
        let freed = lease(there, "s", "lease=0.05&wait=60");
        assert_eq!((numbers(&freed), numbers(&lease(here, "s", "lease=600&wait=60"))), (vec![4], vec![4]));
    }
}

#[test]
fn what_a_page_has_no_room_for_is_leased_next_as_a_first_attempt() {
    let nats = Nats::start();
    let [a, b] = nats.brokers();
    a.subscribe(json!({"id": "s", "topic": "/t"}));
    for broker in [&a, &b] {
        publish_lines(broker, 4, 70_000);
        let mut socket = Socket::open(broker, "/v1/ws");
        socket.subscribe(json!({"subscription": "s", "lease": 600}));
        let got = [(); 4].map(|()| socket.expect("event"));
        assert_eq!(got.each_ref().map(number), [1, 2, 3, 4]);
        assert!(got.iter().all(|event| event["attempt"] == 1));
        let stream = &got[0]["stream"];
        socket.call(
            json!({"type": "ack", "subscription": "s", "leases": got.each_ref().map(|it| &it["lease"])}),
        );
        socket.call(json!({"type": "unsubscribe", "stream": stream}));
        assert_eq!(a.get("/v1/subscriptions/s")["backlog"], 0);
    }
}

#[test]
fn acknowledgements_outlast_the_broker_that_kept_the_leases() {
    let nats = Nats::start();
    let mut a = nats.broker();
    a.subscribe(json!({"id": "s", "topic": "/t"}));
    publish_lines(&a, 4, 0);
    let first = lease(&a, "s", "lease=600");
    finish(&a, "s", &events(&first)[1..2]);
    let b = nats.broker();
    finish(&b, "s", &events(&first)[3..]);
    assert!(a.process.terminate().success());
    assert_eq!(numbers(&lease(&b, "s", "lease=600")), [1, 3]);
    finish(&b, "s", events(&first));
    assert_eq!(b.pull("s")["events"], json!([]));
}

#[test]
fn a_websocket_sees_what_other_brokers_have_answered() {
    let nats = Nats::start();
    let [a, b] = nats.brokers();
    let mut socket = Socket::open(&b, "/v1/ws");
    signal(&b.process, "STOP");
    a.subscribe(json!({"id": "s", "topic": "/t"}));
    a.publish("/t", 1);
    socket.send(json!({"type": "ack", "ref": 1, "subscription": "s", "cursor": a.pull("s")["cursor"]}));
    signal(&b.process, "CONT");
    socket.expect("ok");

    socket.subscribe(json!({"subscription": "s"}));
    a.send("PUT /v1/subscriptions/s", &[JSON], r#"{"topic": "/u"}"#).json(200);
    a.publish("/t", 2);
    a.publish("/u", 3);
    assert_eq!(number(&socket.expect("event")), 3);
    assert_eq!(a.send("DELETE /v1/subscriptions/s", &[], "").status, 204);
    assert_eq!(socket.expect("closed")["problem"]["status"], 404);
}

#[test]
fn a_broker_that_was_put_out_ends_what_may_have_a_gap_and_goes_on_with_the_rest() {
    let nats = Nats::start();
    let [a, b] = nats.brokers();
    a.subscribe(json!({"id": "s", "topic": "/t"}));
    a.subscribe(json!({"id": "jobs", "topic": "/t"}));
    let [mut live, mut durable, mut leasing] =
        ["/v1/topics/t", "/v1/subscriptions/s/events", "/v1/subscriptions/jobs/events?lease=600"]
            .map(|path| Socket::open(&b, path));
    let tunnel = crate::knownow::wire::Kn::at(&b).listen();
    a.publish("/t", 1);
    for socket in [&mut live, &mut durable, &mut leasing] {
        socket.expect("cursor");
        assert_eq!(number(&socket.expect("event")), 1);
    }

    signal(&b.process, "STOP");
    eventually("it is put out", || metric(&a, "cluster_brokers") == 1.0);
    a.publish("/t", 2);
    assert_eq!(numbers(&lease(&a, "jobs", "lease=600&wait=60")), [1, 2]);
    signal(&b.process, "CONT");
    assert_eq!(live.expect("closed")["problem"]["status"], 503);
    assert_eq!(number(&durable.expect("event")), 2);
    assert_eq!(tunnel.reply.rest(), []);
}

/// Such an entry is decided in a later message than its event's, which its consumer's broker must have too.
#[test]
fn no_entry_of_a_rule_with_slices_is_passed_over_by_a_consumer_at_another_broker() {
    const COUNT: u64 = 40;
    let nats = Nats::start();
    let brokers: [Broker; 3] = nats.brokers();
    let counted = "SELECT (COUNT(*) AS ?c) { GRAPH tw:slice { ?e f:n ?n } }";
    brokers[0].subscribe(json!({"id": "s", "topic": "/t", "sparql": counted, "slice": {"last": 2}}));
    let leased = AtomicU64::new(0);
    let work = |broker: &Client| {
        let mut got = Vec::new();
        eventually("all are leased", || {
            let page = lease(broker, "s", "lease=600&wait=0.1");
            assert!(page["gap"].is_null(), "{page}");
            got.extend(numbers(&page));
            leased.fetch_add(events(&page).len() as u64, Ordering::Relaxed) >= COUNT
        });
        got
    };
    let mut got: Vec<u64> = std::thread::scope(|scope| {
        let workers = brokers.each_ref().map(|Broker { client, .. }| scope.spawn(|| work(client)));
        (1..=COUNT).for_each(|n| drop(brokers[0].publish("/t", n)));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    got.sort_unstable();
    assert_eq!(got, Vec::from_iter(1..=COUNT));
}
