use super::*;

#[test]
fn each_topic_has_its_own_retention_and_a_change_applies_to_what_is_there() {
    let broker = Broker::start(&["--retention", "0"]);
    configure(&broker, "/long", json!({"retention": u64::MAX})).json(201);
    let (long, short) = (broker.publish("/long/a", 1), broker.publish("/short", 2));
    eventually("the short-lived event went", || !broker.is_kept(&short["uid"]));
    assert!(broker.is_kept(&long["uid"]));

    configure(&broker, "/long/a", json!({"retention": 1})).json(200);
    eventually("the shorter retention applied", || !broker.is_kept(&long["uid"]));
}

#[test]
fn an_expiry_ends_what_is_owed_long_before_the_retention() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    broker.publish("/t", 1);
    broker.send("POST /v1/topics/t", &[JSON, ("Event-Expires", "1")], r#"{"n": 2}"#).json(200);
    eventually("the event was discarded", || broker.get("/v1/subscriptions/s")["counts"]["lost"] == 1);
    let page = broker.pull("s");
    assert_eq!((numbers(&page), text(&page["gap"]["reason"])), (vec![1], "gone"));
}

#[test]
fn the_journal_limit_ends_what_is_owed() {
    let broker = Broker::start(&["--retention", "0", "--journal-limit", "1"]);
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    let event = broker.publish("/t", 1);
    eventually("the event went", || !broker.is_kept(&event["uid"]));
    assert_eq!(broker.pull("s")["gap"]["reason"], "gone");
    assert_eq!(broker.get("/v1/subscriptions/s")["counts"]["lost"], 1);
}

#[test]
fn the_disk_is_freed_while_the_broker_runs_even_behind_an_event_that_stays() {
    let broker = Broker::start(&["--retention", "0"]);
    let size = || -> u64 {
        let file = |name| std::fs::metadata(broker.store().join(name)).unwrap().len();
        file("triplewire.db") + file("triplewire.db-wal")
    };
    broker.subscribe(json!({"id": "stuck", "topic": "/first"}));
    broker.subscribe(json!({"id": "bulk", "topic": "/t"}));
    broker.publish("/first", 1);
    for n in 0..30 {
        let body = format!("{n}{}", "x".repeat(1 << 20));
        broker.send("POST /v1/topics/t", &[("Content-Type", "text/plain")], body).json(200);
    }
    assert!(size() > 30 << 20);
    broker.send("DELETE /v1/subscriptions/bulk", &[], "");
    eventually("the files shrank", || size() < 8 << 20);
    assert_eq!(numbers(&broker.pull("stuck")), [1]);
}

#[test]
fn an_idle_live_stream_has_no_gap_when_other_events_go() {
    let broker = Broker::start(&["--retention", "0"]);
    let mut stream = broker.stream("/v1/topics/quiet", &[]);
    stream.frame();
    for n in 0..2 {
        let other = broker.publish("/other", n);
        eventually("the other event went", || !broker.is_kept(&other["uid"]));
    }
    configure(&broker, "/quiet", json!({"retention": 600})).json(201);
    broker.publish("/quiet", 7);
    assert_eq!(number(&stream.event(None)), 7);
}
