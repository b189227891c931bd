//! `once`, for journals that are read and for webhooks.

use std::collections::HashMap;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

const BY_K: &str = "SELECT ?k { tw:this f:k ?k }";

fn publish(broker: &Client, events: &[Value]) {
    let lines: Vec<_> = events.iter().map(Value::to_string).collect();
    broker.send("POST /v1/topics/t", &[LINES], lines.join("\n")).json(200);
}

fn publish_alert(broker: &Client, id: &str, references: &[&str]) {
    let kind = if references.is_empty() { "Alert" } else { "Update" };
    let references: Vec<_> =
        references.iter().map(|id| format!("a@b.example,{id},2026-03-14T09:00:00+00:00")).collect();
    let alert = format!(
        r#"<alert xmlns="urn:oasis:names:tc:emergency:cap:1.2"><identifier>{id}</identifier>
        <sender>a@b.example</sender><sent>2026-03-14T09:00:00+00:00</sent><status>Actual</status>
        <msgType>{kind}</msgType><scope>Public</scope><references>{}</references></alert>"#,
        references.join(" ")
    );
    broker
        .send("POST /v1/topics/t", &[("Content-Type", "application/xml"), ("Event-Id", id)], alert)
        .json(200);
}

#[test]
fn a_chain_of_updates_pages_once_across_restarts() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    let names = "SELECT ?name { tw:this hz:incident|hz:identifier|hz:references ?name }";
    broker.subscribe(with(hook(&endpoint), json!({"once": {"key": names, "chain": true}})));
    broker.subscribe(
        json!({"id": "read", "topic": "/t", "once": {"key": "SELECT ?i { tw:this hz:incident ?i }"}}),
    );
    publish_alert(&broker, "a1", &[]);
    publish_alert(&broker, "a2", &["a1"]);
    assert_eq!(endpoint.take().json()["id"], "a1");
    shown_with(&broker, "hook", "/counts/delivered", 1);
    publish_alert(&broker, "a3", &["a1", "a2"]);

    let broker = restart(broker, &[]);
    publish_alert(&broker, "a4", &["a3"]);
    publish_alert(&broker, "a5", &["a4"]);
    publish_alert(&broker, "b1", &[]);
    assert_eq!(endpoint.take().json()["id"], "b1");
    assert_eq!(broker.get("/v1/subscriptions/hook")["counts"]["suppressed"], 4);
    let read = broker.pull("read");
    let ids: Vec<_> = read["events"].as_array().unwrap().iter().map(|event| text(&event["id"])).collect();
    assert_eq!(ids, ["a1", "a4", "a5", "b1"], "`hz:incident` alone sees only as far as one document tells");
}

#[test]
fn decisions_are_those_of_a_plain_fold_over_the_log() {
    let (mut broker, mut random) = (start(&[]), StdRng::seed_from_u64(2));
    let values = "SELECT ?v { tw:this f:v ?v }";
    broker.subscribe(json!({"id": "first", "topic": "/t", "once": {"key": BY_K}}));
    broker.subscribe(json!({"id": "changed", "sparql": values, "once": {"key": BY_K, "on_change": true}}));
    let (mut last, mut first, mut changed) = (HashMap::new(), Vec::new(), Vec::new());
    for round in 0..3 {
        let mut events = Vec::new();
        for n in round * 300..(round + 1) * 300 {
            let keys: Vec<u32> =
                (0..[0, 1, 1, 1, 1, 2][n as usize % 6]).map(|_| random.random_range(0..200)).collect();
            let value = random.random_range(0..2);
            let before: Vec<_> = keys.iter().map(|key| last.insert(*key, value)).collect();
            first.extend((keys.is_empty() || before.contains(&None)).then_some(n));
            changed.extend((keys.is_empty() || before.iter().any(|one| *one != Some(value))).then_some(n));
            events.push(json!({"n": n, "k": keys, "v": value}));
        }
        publish(&broker, &events);
        broker = restart(broker, &[]);
    }
    for (id, expected) in [("first", first), ("changed", changed)] {
        shown_with(&broker, id, "/counts/suppressed", 900 - expected.len());
        shown_with(&broker, id, "/backlog", expected.len());
        assert_eq!(numbers(&broker.pull(id)), expected);
    }
}

#[test]
fn a_read_after_a_publish_sees_its_decision() {
    let broker = start(&[]);
    broker.subscribe(json!({"id": "s", "topic": "/t", "once": {"key": BY_K}}));
    let mut stream = broker.stream("/v1/subscriptions/s/events", &[]);
    for n in 0..10 {
        publish(&broker, &[json!({"n": n, "k": n / 2})]);
        assert_eq!(numbers(&broker.pull("s")), Vec::from_iter((0..=n).step_by(2)));
    }
    let frames = std::iter::repeat_with(|| stream.frame()).filter(|frame| !frame.contains_key("event"));
    let streamed =
        frames.filter_map(|frame| Some(number(&serde_json::from_str(frame.get("data")?).unwrap())));
    assert_eq!(Vec::from_iter(streamed.take(5)), [0, 2, 4, 6, 8]);
}

#[test]
fn a_key_is_news_again_after_its_age() {
    let broker = start(&[]);
    broker.subscribe(json!({"id": "s", "topic": "/t", "once": {"key": BY_K, "max_age": 1}}));
    eventually("the key is let through twice", || {
        publish(&broker, &[json!({"k": 1}), json!({"k": "1"})]);
        broker.get("/v1/subscriptions/s")["backlog"].as_u64() >= Some(2)
    });
    let events = broker.pull("s")["events"].take();
    let [first, second] = [0, 1].map(|at| text(&events[at]["time"]).parse::<jiff::Timestamp>().unwrap());
    assert!(second.duration_since(first).as_secs() >= 1, "{first} and {second}");
}

#[test]
fn keys_come_from_a_replay_survive_a_replacement_and_go_with_the_subscription() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    let event = |n, k| json!({"n": n, "k": k});
    publish(&broker, &[event(1, "a"), event(2, "a"), event(3, "b")]);
    let subscription = with(hook(&endpoint), json!({"once": {"key": BY_K}}));
    broker.subscribe(with(subscription.clone(), json!({"replay": {"last": 9}})));
    assert_eq!(endpoint.take_numbers(2), [1, 3]);
    shown_with(&broker, "hook", "/counts/delivered", 2);

    put(&broker, &subscription).json(200);
    publish(&broker, &[event(4, "a"), event(5, "c")]);
    assert_eq!(endpoint.take().number(), 5);

    broker.send("DELETE /v1/subscriptions/hook", &[], "");
    broker.subscribe(subscription);
    publish(&broker, &[event(6, "a")]);
    assert_eq!(endpoint.take().number(), 6);
}

#[test]
fn a_key_that_cannot_be_worked_out_lets_its_event_through_with_a_report() {
    let broker = start(&[FEW_STEPS]);
    let costly = "SELECT ?a { tw:this f:v ?a, ?b, ?c, ?d FILTER(?a + ?b + ?c + ?d < 0) }";
    broker.subscribe(json!({"id": "s", "topic": "/t", "once": {"key": costly}}));
    broker.subscribe(json!({"id": "errors", "topic": "/errors"}));
    publish(&broker, &[json!({"n": 1, "v": Vec::from_iter(0..300)})]);
    assert_eq!(numbers(&broker.get("/v1/subscriptions/s/events?wait=50")), [1]);
    assert_eq!(parsed(&broker.pull("errors")["events"][0]["body"])["stage"], "once");
}
