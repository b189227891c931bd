//! The branch that takes what no rule took.

use serde_json::json;

use super::slices::{put, send};
use crate::delivery::endpoint::Endpoint;
use crate::service::harness::*;

#[test]
fn it_takes_just_what_no_rule_of_its_topic_matched() {
    let broker = Broker::start(&[]);
    let by_k = "SELECT ?k { tw:this f:k ?k }";
    let seen_before = "ASK { tw:this f:n ?n GRAPH tw:slice { ?e f:n ?m } FILTER(?m < ?n) }";
    for subscription in [
        json!({"id": "rest", "topic": "/t", "otherwise": true, "to": "/rest"}),
        json!({"id": "odd-rest", "topic": "/t", "otherwise": true, "sparql": "ASK { tw:this f:n 1 }"}),
        json!({"id": "route", "topic": "/t", "selector": "kind = 'a'", "to": "/a"}),
        json!({"id": "first", "topic": "/t", "selector": "kind = 'b'", "once": {"key": by_k}, "to": "/b"}),
        json!({"id": "again", "topic": "/t", "sparql": seen_before, "slice": {"key": by_k}, "once": {"key": by_k}, "to": "/c"}),
        json!({"id": "reader", "topic": "/t"}),
        json!({"id": "audit", "topic": "/t/#", "to": "/audit"}),
        json!({"id": "seen", "topic": "/rest"}),
    ] {
        put(&broker, subscription);
    }
    let events = [("a", 0), ("x", 1), ("b", 2), ("b", 2), ("x", 1), ("x", 1), ("x", 3)];
    for (n, (kind, k)) in events.into_iter().enumerate() {
        send(&broker, "/t", &[], json!({"n": n, "kind": kind, "k": k}));
    }
    eventually("the last has come", || numbers(&broker.pull("seen")).contains(&6));
    assert_eq!(numbers(&broker.pull("seen")), [1, 6]);
    assert_eq!(numbers(&broker.pull("odd-rest")), [1]);

    assert_eq!(broker.send("DELETE /v1/subscriptions/route", &[], "").status, 204);
    let broker = broker.restart(&[]);
    send(&broker, "/t", &[], json!({"n": 7, "kind": "a"}));
    eventually("it takes what the deleted rule did", || numbers(&broker.pull("seen")) == [1, 6, 7]);
}

#[test]
fn it_waits_for_a_rule_that_is_behind() {
    let broker = Broker::start(&[]);
    let every_third = "ASK { { SELECT (COUNT(*) AS ?c) { GRAPH tw:slice { ?e f:n ?n } } } FILTER(?c = 3) }";
    put(&broker, json!({"id": "rest", "topic": "/t", "otherwise": true}));
    put(
        &broker,
        json!({"id": "rule", "topic": "/t", "sparql": every_third, "slice": {"close": true}, "to": "/out"}),
    );
    let lines = Vec::from_iter((1..=600).map(|n| json!({"n": n}).to_string()));
    broker.send("POST /v1/topics/t", &[LINES], lines.join("\n")).json(200);
    drains("all are decided", || 599_u64.saturating_sub(numbers(&broker.pull("rest")).pop().unwrap_or(0)));
    assert_eq!(numbers(&broker.pull("rest")), Vec::from_iter((1..=600).filter(|n| n % 3 != 0)));
}

#[test]
fn it_does_not_wait_for_the_webhook_of_a_rule() {
    let (broker, endpoint) = (Broker::start(&["--allow-outbound", "127.0.0.1"]), Endpoint::start());
    let is_first = "ASK { FILTER NOT EXISTS { GRAPH tw:slice.envelope { ?e tw:trigger false } } }";
    put(&broker, json!({"id": "rest", "topic": "/t", "otherwise": true}));
    put(&broker, json!({"id": "rule", "topic": "/t", "sparql": is_first, "slice": {}, "to": endpoint.url}));
    broker.publish("/t", 1);
    endpoint.next().answer_with(503, ("Retry-After", "3600"));
    for n in 2..5 {
        broker.publish("/t", n);
        eventually("the branch has it", || numbers(&broker.pull("rest")) == Vec::from_iter(2..=n));
    }
}
