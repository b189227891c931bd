//! Slices in a running broker.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::delivery::endpoint::Endpoint;
use crate::service::harness::*;

const BY_K: &str = "SELECT ?k { tw:this f:k ?k }";
const MEMBERS: &str = "SELECT ?n { GRAPH tw:slice { ?e f:n ?n } } ORDER BY ?n";

pub fn send(broker: &Client, topic: &str, headers: Headers, body: Value) -> Value {
    let headers = [&[JSON], headers].concat();
    broker.send(&format!("POST /v1/topics{topic}"), &headers, body.to_string()).json(200)["events"][0].take()
}

pub fn put(broker: &Client, subscription: Value) {
    let path = format!("PUT /v1/subscriptions/{}", text(&subscription["id"]));
    let saved = broker.send(&path, &[JSON], subscription.to_string());
    assert!(saved.status < 300 && !saved.text().contains("matches nothing"), "{}", saved.text());
}

/// Each notification's values of a variable.
fn column(broker: &Client, id: &str, variable: &str) -> Vec<Vec<u64>> {
    let page = broker.pull(id);
    assert_eq!(page["gap"], Value::Null);
    let values = |event: &Value| {
        let rows = event["bindings"].as_array().unwrap().iter();
        rows.map(|row| text(&row[variable]["value"]).parse().unwrap()).collect()
    };
    page["events"].as_array().unwrap().iter().map(values).collect()
}

fn listing(id: &str, slice: Value) -> Value {
    json!({"id": id, "topic": "/t", "sparql": MEMBERS, "slice": slice})
}

#[test]
fn an_invoice_is_checked_against_its_order_and_its_vendor() {
    let broker = Broker::start(&[]);
    send(&broker, "/vendors", &[("Event-Id", "v1")], json!({"vat": "DK1", "iban": "old"}));
    send(&broker, "/orders", &[], json!({"number": 1001, "limit": 500}));
    put(
        &broker,
        json!({
            "id": "check", "topic": "/invoices",
            "slices": {
                "order": {"topic": "/orders", "key": "SELECT ?o { tw:this f:number ?o }",
                          "trigger_key": "SELECT ?o { tw:this f:order ?o }"},
                "vendor": {"topic": "/vendors", "key": "SELECT ?v { tw:this f:vat ?v }", "last": 1},
            },
            "sparql": "SELECT ?n { tw:this f:n ?n ; f:total ?total ; f:iban ?iban
            FILTER(NOT EXISTS { GRAPH tw:order { ?o f:limit ?limit } FILTER(?total <= ?limit) }
                || NOT EXISTS { GRAPH tw:vendor { ?v f:iban ?iban } }) }",
        }),
    );
    let invoice = |n: u64, order: Value, total: u64, iban: &str| {
        send(
            &broker,
            "/invoices",
            &[],
            json!({"n": n, "order": order, "total": total, "vat": "DK1", "iban": iban}),
        );
    };
    invoice(1, json!("1001"), 400, "old");
    invoice(2, json!("1001"), 600, "old");
    invoice(3, json!("1002"), 400, "old");
    invoice(4, json!([]), 400, "old");
    invoice(5, json!(1001.0), 400, "new");
    send(&broker, "/vendors", &[("Event-Id", "v1")], json!({"vat": "DK1", "iban": "new"}));
    invoice(6, json!("1001"), 400, "new");
    invoice(7, json!("1001"), 400, "old");
    assert_eq!(column(&broker, "check", "n").concat(), [2, 3, 4, 5, 7]);
}

#[test]
fn answers_are_those_of_a_fold_over_the_log_whenever_the_rule_is_made_changed_or_killed() {
    let (mut broker, random) = (Broker::start(&[]), &mut StdRng::seed_from_u64(3));
    broker.subscribe(json!({"id": "route", "topic": "/t", "to": "/t/copies"}));
    let (mut log, mut expected, mut last) = (Vec::<(u64, u64, u64)>::new(), Vec::new(), None);
    for n in 0..160 {
        if n >= 20 && n % 10 == 0 {
            // Either way it holds what a rule with this `last` would have held from the start.
            last = Some(if random.random_bool(0.5) { last.unwrap_or(2) } else { random.random_range(1..6) });
            put(
                &broker,
                json!({
                    "id": "rule", "topic": "/t", "sparql": format!("{MEMBERS} # {n}"),
                    "slice": {"topic": "/t/#", "key": BY_K, "last": last},
                }),
            );
        }
        if n % 45 == 40 {
            broker = broker.restart(&[]);
        }
        let (id, key) = (random.random_range(0..60), random.random_range(0..4));
        let keys = if key == 0 { json!([]) } else { json!(key) };
        send(&broker, "/t", &[("Event-Id", &id.to_string())], json!({"n": n, "k": keys}));
        log.push((n, id, key));
        let mut slice = Vec::new();
        for &(n, id, of) in &log {
            slice.retain(|(_, other)| *other != id);
            slice.extend((of == key && key != 0).then_some((n, id)));
            slice.drain(..slice.len().saturating_sub(last.unwrap_or(0)));
        }
        expected.extend((!slice.is_empty()).then(|| Vec::from_iter(slice.iter().map(|(n, _)| *n))));
    }
    assert_eq!(column(&broker, "rule", "n"), expected);
    assert_eq!(column(&broker.restart(&[]), "rule", "n"), expected);
}

#[test]
fn concurrent_publishers_see_one_order_for_each_key() {
    let broker = Broker::start(&[]);
    let count = "SELECT ?k (COUNT(*) AS ?c) { GRAPH tw:slice { ?e f:k ?k } } GROUP BY ?k";
    put(&broker, json!({"id": "count", "topic": "/t", "sparql": count, "slice": {"key": BY_K}}));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..30).for_each(|n| drop(send(&broker.client, "/t", &[], json!({"k": n % 3})))));
        }
    });
    let mut seen = [0; 3];
    for (key, count) in column(&broker, "count", "k").iter().zip(column(&broker, "count", "c")) {
        seen[key[0] as usize] += 1;
        assert_eq!(count, [seen[key[0] as usize]]);
    }
    assert_eq!(seen, [40; 3]);
}

#[test]
fn a_closed_slice_starts_anew_and_stays_closed_when_its_rule_is_edited() {
    let broker = Broker::start(&[]);
    let rule = |size: u64| {
        let full =
            format!("{{ SELECT (COUNT(*) AS ?c) {{ GRAPH tw:slice {{ ?m f:n [] }} }} }} FILTER(?c = {size})");
        let sparql = format!("SELECT ?n {{ GRAPH tw:slice {{ ?e f:n ?n }} {full} }} ORDER BY ?n");
        json!({"id": "batch", "topic": "/t", "sparql": sparql, "slice": {"key": BY_K, "close": true}})
    };
    put(&broker, rule(2));
    [1, 2, 1, 1]
        .into_iter()
        .zip(0..)
        .for_each(|(k, n)| drop(send(&broker, "/t", &[], json!({"k": k, "n": n}))));
    put(&broker, rule(3));
    [1, 1, 2].into_iter().zip(4..).for_each(|(k, n)| drop(send(&broker, "/t", &[], json!({"k": k, "n": n}))));
    assert_eq!(column(&broker, "batch", "n"), [vec![0, 2], vec![3, 4, 5]]);
}

#[test]
fn a_bounded_slice_keeps_its_events_and_an_unbounded_one_has_what_the_topic_retains() {
    let broker = Broker::start(&[]);
    for topic in ["/t", "/other"] {
        broker.send(&format!("PUT /v1/topics{topic}"), &[JSON], r#"{"retention": 1}"#).json(201);
    }
    put(&broker, listing("bounded", json!({"last": 5})));
    put(&broker, listing("unbounded", json!({})));
    let first = broker.publish("/t", 1);
    for id in ["bounded", "unbounded"] {
        broker.acknowledge(id, &broker.pull(id)["cursor"]);
    }
    let witness = broker.publish("/other", 0);
    eventually("retention has passed both", || !broker.is_kept(&witness["uid"]));

    let broker = broker.restart(&[]);
    broker.publish("/t", 2);
    assert_eq!(column(&broker, "bounded", "n"), [[1, 2]]);
    assert_eq!(column(&broker, "unbounded", "n"), [[2]]);
    assert!(broker.is_kept(&first["uid"]));
}

#[test]
fn a_rule_reads_its_own_outputs_and_the_envelopes_of_its_members() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "seen", "topic": "/t/sums"}));
    put(
        &broker,
        json!({
            "id": "sum", "topic": "/t/#", "to": "/t/sums", "slice": {"last": 9},
            "sparql": "SELECT (SUM(?n * ?order) AS ?sum) { GRAPH tw:slice { ?e f:n ?n }
            GRAPH tw:slice.envelope { ?e tw:order ?order ; tw:trigger ?is ; tw:topic ?topic }
            FILTER(?is || ?topic = '/t/sums') }",
            "transform": {"template": r#"{"n": {{sum}}}"#, "content_type": "application/json"},
        }),
    );
    for (n, count) in [(5, 1), (7, 2)] {
        broker.publish("/t", n);
        eventually("the output is there", || numbers(&broker.pull("seen")).len() == count);
    }
    assert_eq!(numbers(&broker.pull("seen")), [5, 5 * 2 + 7 * 3]);
}

#[test]
fn a_replay_is_decided_on_the_history_up_to_each_event() {
    let broker = Broker::start(&[]);
    (0..4).for_each(|n| drop(broker.publish("/t", n)));
    let mut rule = listing("rule", json!({"last": 3}));
    rule["replay"] = json!({"last": 2});
    put(&broker, rule);
    broker.publish("/t", 4);
    assert_eq!(column(&broker, "rule", "n"), [[0, 1, 2], [1, 2, 3], [2, 3, 4]]);
}

#[test]
fn an_event_that_cannot_be_sliced_is_reported_and_stops_nothing() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "errors", "topic": "/errors"}));
    put(&broker, listing("rule", json!({"time": "SELECT ?t { tw:this f:at ?t }", "max_age": 86400})));
    for (n, at) in
        [(1, "2015-01-09"), (2, "never"), (3, "2015-01-09T23:00:00+01:00"), (4, "2015-01-10T12:00:00Z")]
    {
        send(&broker, "/t", &[], json!({"n": n, "at": at}));
    }
    assert_eq!(column(&broker, "rule", "n"), [vec![1], vec![1, 3], vec![3, 4]]);
    let report: Value = serde_json::from_str(text(&broker.pull("errors")["events"][0]["body"])).unwrap();
    assert_eq!((text(&report["stage"]), number(&report["event"])), ("slice", 2));
    assert!(text(&report["detail"]).contains(r#""never", which is no time"#), "{report}");
}

#[test]
fn a_failed_delivery_is_sent_again_as_it_was_though_its_slice_is_closed() {
    let (broker, endpoint) = (Broker::start(&["--allow-outbound", "127.0.0.1"]), Endpoint::start());
    broker.subscribe(json!({"id": "errors", "topic": "/errors"}));
    broker.publish("/t", 1);
    let mut rule = listing("rule", json!({"close": true}));
    rule["to"] = json!(endpoint.url);
    put(&broker, rule);
    broker.publish("/t", 2);
    let refused = endpoint.next().answer(400).json();
    eventually("it is reported", || broker.pull("errors")["events"][0].is_object());
    let report = broker.pull("errors")["events"][0]["uid"].take();
    let retried = broker.send(&format!("POST /v1/events/{}/retry", text(&report)), &[], "");
    assert!(retried.status < 300, "{}", retried.text());
    assert_eq!(refused["bindings"].as_array().unwrap().len(), 2);
    assert_eq!(endpoint.take().json()["bindings"], refused["bindings"]);
}

#[test]
fn an_output_that_comes_back_through_a_journal_closes_nothing() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "seen", "topic": "/t"}));
    put(&broker, json!({"id": "back", "topic": "/out", "otherwise": true, "to": "/t"}));
    put(
        &broker,
        json!({
            "id": "sum", "topic": "/t", "to": "/out", "slice": {"close": true},
            "sparql": "SELECT (SUM(?n) AS ?sum) { GRAPH tw:slice { ?e f:n ?n } }",
            "transform": {"template": r#"{"n": {{sum}}}"#, "content_type": "application/json"},
        }),
    );
    for (n, count) in [(5, 2), (7, 4)] {
        broker.publish("/t", n);
        eventually("the output is back", || numbers(&broker.pull("seen")).len() == count);
    }
    assert_eq!(numbers(&broker.pull("seen")), [5, 5, 7, 12]);
}

#[test]
fn a_copy_that_comes_late_is_no_second_member_and_is_still_the_trigger() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "route", "topic": "/t", "to": "/t/copies"}));
    assert!(broker.send("POST /v1/subscriptions/route/pause", &[], "").status < 300);
    (1..=2).for_each(|n| drop(broker.publish("/t", n)));
    let sparql = "SELECT ?at { GRAPH tw:slice.envelope { ?e tw:order ?at ; tw:trigger true } }";
    put(&broker, json!({"id": "rule", "topic": "/t/copies", "sparql": sparql, "slice": {"topic": "/t/#"}}));
    assert!(broker.send("POST /v1/subscriptions/route/resume", &[], "").status < 300);
    eventually("both have come", || column(&broker, "rule", "at").len() == 2);
    assert_eq!(column(&broker, "rule", "at"), [[1], [2]]);
}

#[test]
fn a_retry_fires_the_rule_only_on_a_trigger_and_adds_no_member() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "errors", "topic": "/errors"}));
    let sparql = "SELECT ?at { GRAPH tw:slice.envelope { ?e tw:order ?at } } ORDER BY ?at";
    let rule = |slice: Value| json!({"id": "rule", "topic": "/t", "selector": "n > 1", "sparql": sparql, "slice": slice});
    put(&broker, rule(json!({"time": "SELECT ?t { tw:this f:at ?t }", "max_age": 60})));
    (1..=2).for_each(|n| drop(send(&broker, "/t", &[], json!({"n": n, "at": "never"}))));
    eventually("both are reported", || broker.pull("errors")["events"][1].is_object());
    put(&broker, rule(json!({"last": 8})));
    let reports = broker.pull("errors");
    let retry = |at: usize| {
        broker.send(&format!("POST /v1/events/{}/retry", text(&reports["events"][at]["uid"])), &[], "")
    };
    retry(0).problem(409, "does not trigger the rule");
    assert!(retry(1).status < 300);
    assert_eq!(column(&broker, "rule", "at"), [[1, 2]]);

    put(&broker, rule(json!({"last": 9})));
    broker.publish("/t", 3);
    assert_eq!(column(&broker, "rule", "at")[1], [1, 2, 3]);
}
