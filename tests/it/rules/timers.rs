//! Events that are published later.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::service::harness::*;
use crate::service::values::body;

pub(super) fn later(broker: &Client, topic: &str, delay: &str, n: u64) -> Value {
    let headers = [JSON, ("Event-Delay", delay)];
    broker.send(&format!("POST /v1/topics{topic}"), &headers, json!({"n": n}).to_string()).json(200)["events"]
        [0]
    .take()
}

/// Waits for so many, and no more.
#[track_caller]
pub(super) fn arrivals(broker: &Client, id: &str, count: usize) -> Vec<Value> {
    let mut events = Vec::new();
    eventually(&format!("{id} has {count} events"), || {
        events = broker.pull(id)["events"].as_array().unwrap().clone();
        events.len() >= count
    });
    assert_eq!(events.len(), count);
    events
}

pub(super) fn set_topic(broker: &Client, topic: &str, settings: Value) {
    let response = broker.send(&format!("PUT /v1/topics{topic}"), &[JSON], settings.to_string());
    assert!(response.status < 300, "{}", response.text());
}

fn millis(time: &Value) -> i64 {
    text(time).parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

fn in_millis(delay: i64) -> String {
    (jiff::Timestamp::now() + jiff::SignedDuration::from_millis(delay)).to_string()
}

fn await_time(time: &Value) {
    eventually("the time has come", || jiff::Timestamp::now().as_millisecond() > millis(time));
}

fn waiting(broker: &Client) -> Vec<Value> {
    broker.get("/v1/timers?limit=1000")["timers"].as_array().unwrap().clone()
}

#[test]
fn timers_fire_in_order_of_due_time_and_never_early() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "all", "topic": "/t"}));
    let far = later(&broker, "/t", "3600", 99);
    let same = in_millis(400);
    let delays = ["0.6", &same, "0.2", &same, &same, "0", "2001-01-01T00:00:00Z"];
    let mut receipts: Vec<_> = (0..).zip(delays).map(|(n, delay)| later(&broker, "/t", delay, n)).collect();
    receipts.sort_by_key(|receipt| millis(&receipt["due"]));
    for (event, receipt) in arrivals(&broker, "all", delays.len()).iter().zip(&receipts) {
        assert_eq!((&event["uid"], &event["id"]), (&receipt["uid"], &receipt["id"]));
        assert!(millis(&event["time"]) >= millis(&receipt["due"]) && receipt.get("matched").is_none());
    }
    broker.send(&format!("GET /v1/events/{}", text(&far["uid"])), &[], "").problem(404, "no event");
    eventually("one is left", || broker.send("GET /metrics", &[], "").text().contains("timers_waiting 1\n"));
}

#[test]
fn a_document_is_checked_at_once_and_matched_when_it_is_due() {
    let broker = Broker::start(&[]);
    let post = |headers: Headers, body: &str| broker.send("POST /v1/topics/t", headers, body);
    let soon = ("Event-Delay", "0");
    post(&[LINES, soon], "{}\n{").problem(400, "event 2");
    post(&[JSON, ("Event-Delay", "soon")], "{}").problem(400, "Event-Delay must be");
    post(&[JSON, ("Event-Delay", "99999999")], "{}").problem(400, "limits.delay");
    post(&[JSON, ("Event-Delay", "60"), ("Event-Expires", "30")], "{}").problem(400, "would expire");
    assert!(waiting(&broker).is_empty());

    let lines: String = (0..600).map(|n| format!("{{\"n\": {n}}}\n")).collect();
    let answer = post(&[LINES, ("Event-Delay", "3"), ("Event-Header-Tag", "x")], &lines).json(200);
    broker.subscribe(json!({"id": "since", "selector": "tag = 'x'"}));
    let uids = |events: &[Value]| Vec::from_iter(events.iter().map(|event| event["uid"].clone()));
    let events = arrivals(&broker, "since", 600);
    assert_eq!(uids(&events), uids(answer["events"].as_array().unwrap()));
    assert_eq!(broker.get(&format!("/v1/events/{}", text(&events[599]["uid"]))), json!({"n": 599}));
}

#[test]
fn timers_are_listed_cancelled_and_bounded() {
    let data = tempfile::tempdir().unwrap();
    let launch = |data: tempfile::TempDir| {
        let mut command = quiet(serve(data.path(), &[]));
        command.env("TRIPLEWIRE_LIMITS_TIMERS", "3");
        Broker::launch(command, data)
    };
    let broker = launch(data);
    let receipts = ["300", "100", "200"].map(|delay| later(&broker, "/t", delay, 0));
    drop(broker.process);
    let broker = launch(broker.data);
    let another = || broker.send("POST /v1/topics/t", &[JSON, ("Event-Delay", "400")], "{}");
    another().problem(403, "limits.timers");

    let first = broker.get("/v1/timers?limit=2");
    let second = broker.get(&format!("/v1/timers?limit=2&after={}", text(&first["next"])));
    let listed = [&first["timers"][0], &first["timers"][1], &second["timers"][0]].map(|timer| &timer["uid"]);
    assert_eq!((listed, &second["next"]), ([1, 2, 0].map(|at| &receipts[at]["uid"]), &Value::Null));
    broker.send("GET /v1/timers?after=x", &[], "").problem(400, "`after`");

    let path = format!("/v1/timers/{}", text(&receipts[0]["uid"]));
    assert_eq!(broker.get(&path)["due"], receipts[0]["due"]);
    assert_eq!(broker.send(&format!("DELETE {path}"), &[], "").status, 204);
    broker.send(&format!("DELETE {path}"), &[], "").problem(404, "no timer waits");
    another().json(200);
}

#[test]
fn a_timer_that_is_cancelled_as_it_comes_due_either_fires_or_does_not() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "all", "topic": "/t"}));
    let mut fired = Vec::new();
    for n in 0..40 {
        let receipt = later(&broker, "/t", &format!("0.00{}", n % 10), n);
        let cancelled = broker.send(&format!("DELETE /v1/timers/{}", text(&receipt["uid"])), &[], "");
        fired.extend((cancelled.status != 204).then_some(n));
    }
    later(&broker, "/t", "0.02", 40);
    fired.push(40);
    assert_eq!(Vec::from_iter(arrivals(&broker, "all", fired.len()).iter().map(number)), fired);
}

#[test]
fn a_publish_for_later_is_safe_to_send_again() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "all", "topic": "/t"}));
    let post =
        |header| broker.send("POST /v1/topics/t", &[JSON, ("Event-Delay", "0.1"), header], r#"{"n": 1}"#);
    let (first, second) = (post(("Idempotency-Key", "k")), post(("Idempotency-Key", "k")));
    assert_eq!((first.json(200), second.header("idempotent-replayed")), (second.json(200), "true"));
    for _ in 0..2 {
        post(("Event-Id", "e")).json(200);
    }
    later(&broker, "/t", "0.1", 2);
    eventually("all have fired", || waiting(&broker).is_empty());
    assert_eq!(numbers(&broker.pull("all")), [1, 1, 2]);
}

#[test]
fn each_timer_fires_once_however_often_the_broker_is_killed() {
    let mut broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "hold", "topic": "/in", "to": "/out", "delay": 0.03}));
    broker.subscribe(json!({"id": "out", "topic": "/out"}));
    for round in 0..5 {
        let lines: String = (0..100).map(|n| format!("{{\"n\": {}}}\n", round * 101 + n)).collect();
        broker.send("POST /v1/topics/in", &[LINES], lines).json(200);
        let last = later(&broker, "/in", &format!("0.0{}", 2 * round), round * 101 + 100);
        await_time(&last["due"]);
        broker = broker.restart(&[]);
    }
    arrivals(&broker, "out", 505);
    eventually("all have fired", || waiting(&broker).is_empty());
    let all = numbers(&broker.pull("out"));
    assert_eq!((all.len(), BTreeSet::from_iter(all)), (505, (0..505).collect()));
}

#[test]
fn a_rule_delays_its_outputs_and_they_keep_their_cause() {
    let broker = Broker::start(&[]);
    let transform = json!({"template": r#"{"n": 7}"#, "content_type": "application/json"});
    broker
        .subscribe(json!({"id": "timeout", "topic": "/a", "to": "/b", "delay": 0.2, "transform": transform}));
    broker.subscribe(json!({"id": "hold", "topic": "/b", "to": "/c", "delay": 0.1}));
    for id in ["a", "b", "c"] {
        broker.subscribe(json!({"id": id, "topic": format!("/{id}")}));
    }
    broker.publish("/a", 1);
    let [a, b, c] = ["a", "b", "c"].map(|id| arrivals(&broker, id, 1).remove(0));
    assert!(millis(&b["time"]) >= millis(&a["time"]) + 200 && millis(&c["time"]) >= millis(&b["time"]) + 100);
    assert_eq!((&b["cause"], &c["cause"], &c["hops"], number(&c)), (&a["uid"], &b["uid"], &json!(2), 7));
    assert_eq!(c["headers"]["correlation-id"], a["uid"]);
    assert_eq!(broker.get(&format!("/v1/events/{}/trace", text(&c["uid"])))["root"], a["uid"]);

    for (keys, cause) in [
        (json!({"topic": "/a", "delay": 1}), "needs a topic in `to`"),
        (json!({"topic": "/a", "to": "/b", "delay": -1}), "from 0 to"),
        (json!({"topic": "/a", "to": "/b", "delay": "1"}), "a number of seconds"),
        (json!({"topic": "/a", "to": "/b", "delay": 99_999_999}), "limits.delay"),
    ] {
        broker.send("POST /v1/subscriptions", &[JSON], keys.to_string()).problem(400, cause);
    }
}

#[test]
fn an_output_has_its_own_delay_in_place_of_the_rules() {
    let broker = Broker::start(&[]);
    let xslt = r#"<tw:outputs xsl:version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:tw="urn:triplewire:">
        <tw:output id="by-rule"><a/></tw:output>
        <tw:output id="soon" delay="0.05"><tw:header name="tag">x</tw:header><a/></tw:output>
        <tw:output id="now" delay="0"><a/></tw:output>
    </tw:outputs>"#;
    broker.subscribe(
        json!({"id": "rule", "topic": "/a", "to": "/b", "delay": 3600, "transform": {"xslt": xslt}}),
    );
    broker.subscribe(json!({"id": "b", "topic": "/b"}));
    broker.publish("/a", 1);
    let events = arrivals(&broker, "b", 2);
    assert_eq!([&events[0]["id"], &events[1]["id"], &events[1]["headers"]["tag"]], ["now", "soon", "x"]);
    assert_eq!(waiting(&broker).len(), 1);
}

#[test]
fn an_item_that_is_held_back_keeps_the_graph_of_its_mapping() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "hold", "topic": "/a", "to": "/b", "delay": 0}));
    broker.subscribe(json!({"id": "b", "topic": "/b", "sparql": "SELECT ?h { tw:this schema:headline ?h }"}));
    let feed = "<rss version='2.0'><channel><title>T</title><item><title>One</title></item></channel></rss>";
    broker.send("POST /v1/topics/a", &[], feed).json(200);
    assert_eq!(arrivals(&broker, "b", 1)[0]["bindings"][0]["h"]["value"], "One");
}

#[test]
fn what_cannot_be_published_when_it_is_due_is_reported() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "errors", "topic": "/errors/#"}));
    broker
        .subscribe(json!({"id": "hold", "topic": "/a", "to": "/shut", "delay": 0, "errors": "/errors/hold"}));
    set_topic(&broker, "/shut", json!({"filters": [{"selector": "n > 0", "action": "deny"}]}));
    let receipt = later(&broker, "/shut", "0", 1);
    let cause = broker.publish("/a", 2);
    let reports = arrivals(&broker, "errors", 2);
    let (own, of_rule) = (body(&reports[0]), body(&reports[1]));
    assert_eq!((&own["stage"], &own["event"]["uid"]), (&json!("timer"), &receipt["uid"]));
    assert!(text(&own["detail"]).contains("/shut"), "{own}");
    assert_eq!((number(&own["event"]), number(&of_rule["event"])), (1, 2));
    assert_eq!((&of_rule["subscription"], &reports[1]["topic"]), (&json!("hold"), &json!("/errors/hold")));
    assert_eq!(reports[1]["cause"], cause["uid"]);

    let (due, expires) = (in_millis(1500), in_millis(1510));
    broker
        .send("POST /v1/topics/t", &[JSON, ("Event-Delay", &due), ("Event-Expires", &expires)], "{}")
        .json(200);
    let Broker { process, data, .. } = broker;
    drop(process);
    await_time(&json!(expires));
    let broker = Broker::launch(quiet(serve(data.path(), &[])), data);
    assert!(text(&body(&arrivals(&broker, "errors", 3)[2])["detail"]).contains("expired"));
    assert!(waiting(&broker).is_empty());
}

#[test]
fn the_command_publishes_for_later() {
    let broker = Broker::start(&[]);
    let output = Command::new(PROGRAM)
        .args(["pub", "/t", "--delay", "3600", "--url", &format!("http://{}", broker.address)])
        .arg(in_repository("examples/events/quake.cap.xml"))
        .output()
        .unwrap();
    let receipt: Value = serde_json::from_slice(&output.stdout).unwrap();
    let timer = &waiting(&broker)[0];
    assert_eq!((&timer["uid"], &timer["due"]), (&receipt["uid"], &receipt["due"]));
}
