use serde_json::json;

use super::harness::*;

const EVENTS: &str = "/v1/subscriptions/s/events";

fn broker_with(published: u64, flags: &[&str]) -> Broker {
    let broker = Broker::start(flags);
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    for n in 1..=published {
        broker.publish("/t", n);
        broker.publish("/other", 0);
    }
    broker
}

#[test]
fn pages_follow_cursors_and_start_from_the_last_acknowledged() {
    let broker = broker_with(5, &[]);
    let first = broker.get(&format!("{EVENTS}?limit=2"));
    let second = broker.get(&format!("{EVENTS}?after={}&limit=2&wait=", text(&first["cursor"])));
    assert_eq!((numbers(&first), numbers(&second)), (vec![1, 2], vec![3, 4]));
    assert_eq!(numbers(&broker.pull("s")), [1, 2, 3, 4, 5]);

    assert_eq!(broker.acknowledge("s", &second["events"][0]["cursor"]).status, 204);
    assert_eq!(broker.acknowledge("s", &first["cursor"]).status, 204, "a late one changes nothing");
    let broker = broker.restart(&[]);
    assert_eq!(numbers(&broker.pull("s")), [4, 5]);
    let shown = broker.get("/v1/subscriptions/s");
    assert_eq!((&shown["backlog"], &shown["counts"]["acknowledged"]), (&json!(2), &json!(3)));
    assert_eq!(numbers(&broker.get(&format!("{EVENTS}?after={}", text(&first["cursor"])))), [3, 4, 5]);
}

#[test]
fn a_cursor_from_elsewhere_is_a_gap_and_acknowledges_nothing() {
    let (broker, other) = (broker_with(2, &[]), broker_with(1, &[]));
    broker.subscribe(json!({"id": "sibling", "topic": "/t"}));
    for cursor in [other.pull("s")["cursor"].take(), broker.pull("sibling")["cursor"].take(), json!("17")] {
        broker.acknowledge("s", &cursor).problem(409, "cursor");
        let page = broker.get(&format!("{EVENTS}?after={}", text(&cursor)));
        assert_eq!((numbers(&page), text(&page["gap"]["reason"])), (vec![1, 2], "foreign_cursor"));
    }
    broker.acknowledge("s", &json!(17)).problem(400, "cursor");
    for query in ["limit=0", "wait=NaN", "wait=-1", "cursor=a"] {
        broker.send(&format!("GET {EVENTS}?{query}"), &[], "").problem(400, query.split('=').next().unwrap());
    }
}

#[test]
fn a_long_poll_ends_with_its_first_event_or_its_time() {
    let broker = broker_with(0, &[]);
    let poll = broker.begin(&format!("GET {EVENTS}?wait=300"), &[], b"").unwrap();
    assert_eq!(broker.get(&format!("{EVENTS}?wait=0.05"))["events"], json!([]));
    broker.publish("/other", 1);
    broker.publish("/t", 2);
    assert_eq!(numbers(&poll.response().unwrap().json(200)), [2]);
}

#[test]
fn a_stream_gives_the_backlog_then_follows_a_replacement_and_ends_with_a_deletion() {
    let broker = broker_with(1, &[]);
    let mut stream = broker.stream(EVENTS, &[]);
    assert!(stream.frame().keys().eq(["id"]), "there is an id before the first event");
    assert_eq!(number(&stream.event(None)), 1);

    let awkward = "a\rdata: b\r\n\nid: c\u{2028}";
    broker.send("POST /v1/topics/t", &[("Content-Type", "text/plain")], awkward).json(200);
    assert_eq!(stream.event(None)["body"], awkward);

    broker.send("PUT /v1/subscriptions/s", &[], r#"{"topic": "/u"}"#).json(200);
    broker.publish("/t", 2);
    broker.publish("/u", 3);
    assert_eq!(number(&stream.event(None)), 3);

    broker.send("DELETE /v1/subscriptions/s", &[], "");
    assert_eq!(stream.event(Some("closed"))["status"], 404);
    assert!(stream.frame().is_empty());
}

#[test]
fn a_stream_resumes_from_the_header_before_the_url() {
    let broker = broker_with(3, &[]);
    let events = broker.pull("s")["events"].take();
    let url = format!("{EVENTS}?after={}", text(&events[0]["cursor"]));
    let mut resumed = broker.stream(&url, &[("Last-Event-ID", text(&events[1]["cursor"]))]);
    resumed.frame();
    assert_eq!(resumed.event(None), events[2]);

    let mut lost = broker.stream(EVENTS, &[("Last-Event-ID", "unknown")]);
    assert_eq!(lost.event(Some("gap"))["reason"], "foreign_cursor");
    lost.frame();
    assert_eq!(lost.event(None), events[0]);
}

#[test]
fn a_live_stream_gets_what_matches_from_now_on_and_is_told_that_it_was_away() {
    let broker = broker_with(0, &[]);
    broker.publish("/live/a", 50);
    let url =
        format!("/v1/topics/live/%23?sparql={}", escape("SELECT ?n { tw:this f:n ?n FILTER(?n > 10) }"));
    let mut stream = broker.stream(&url, &[]);
    stream.frame();
    for (topic, n) in [("/live/a", 1), ("/other", 20), ("/live/b/c", 30)] {
        broker.publish(topic, n);
    }
    let got = stream.event(None);
    assert_eq!((text(&got["topic"]), text(&got["bindings"][0]["n"]["value"])), ("/live/b/c", "30"));

    drop(stream);
    eventually("the stream's pattern was dropped", || broker.publish("/live", 40)["matched"] == 0);
    let mut back = broker.stream(&url, &[("Last-Event-ID", text(&got["cursor"]))]);
    assert_eq!(back.event(Some("gap"))["reason"], "not_kept");
    broker
        .send("GET /v1/topics/t?selector=a%20b", &[("Accept", "text/event-stream")], "")
        .problem(400, "`selector`");
}

#[test]
fn a_stalled_stream_holds_up_nobody_and_loses_nothing() {
    let broker = broker_with(0, &[]);
    let mut stalled = broker.stream("/v1/topics/t", &[]);
    let line = |n| format!("{}\n", json!({"n": n, "padding": "x".repeat(20_000)}));
    for base in [0, 300] {
        broker
            .send("POST /v1/topics/t", &[LINES], (base..base + 300).map(line).collect::<String>())
            .json(200);
    }
    let page = numbers(&broker.pull("s"));
    assert!((1..600).contains(&page.len()), "a page is bounded by its size too");
    stalled.frame();
    (0..600).for_each(|n| assert_eq!(number(&stalled.event(None)), n));
}

#[test]
fn an_expired_event_is_a_gap() {
    let broker = broker_with(0, &[]);
    let answer = broker.send("POST /v1/topics/t", &[JSON, ("Event-Expires", "1")], r#"{"n": 1}"#).json(200);
    broker.publish("/t", 2);
    let request = format!("GET /v1/events/{}", text(&answer["events"][0]["uid"]));
    eventually("the event expired", || broker.send(&request, &[], "").status == 404);
    let page = broker.pull("s");
    assert_eq!((numbers(&page), text(&page["gap"]["reason"])), (vec![2], "gone"));
}

#[test]
fn retention_lets_go_of_what_no_journal_owes() {
    let broker = broker_with(1, &["--retention", "0"]);
    let is_kept = |event: &serde_json::Value| {
        broker.send(&format!("GET /v1/events/{}", text(&event["uid"])), &[], "").status == 200
    };
    let unwanted = broker.publish("/other", 2);
    eventually("the unwanted event went", || !is_kept(&unwanted));
    let page = broker.pull("s");
    assert_eq!((numbers(&page), page.get("gap")), (vec![1], None));
    broker.acknowledge("s", &page["cursor"]);
    eventually("the acknowledged event went", || !is_kept(&page["events"][0]));
}
