//! Any broker takes any request.

use serde_json::json;

use super::metric;
use super::nats::Nats;
use crate::service::harness::{JSON, LINES, number, numbers, text};

#[test]
fn a_cursor_from_one_broker_is_good_at_another() {
    let nats = Nats::start();
    let [a, b, c] = nats.brokers();
    a.subscribe(json!({"id": "s", "topic": "/t"}));
    (0..6).for_each(|n| drop([&a, &b, &c][n as usize % 3].publish("/t", n)));
    let page = a.get("/v1/subscriptions/s/events?limit=2");
    let rest = b.get(&format!("/v1/subscriptions/s/events?after={}", text(&page["cursor"])));
    assert_eq!((numbers(&page), numbers(&rest), rest.get("gap")), (vec![0, 1], vec![2, 3, 4, 5], None));
    assert!(c.acknowledge("s", &page["cursor"]).status < 300);
    assert_eq!(a.pull("s"), rest);
    assert_eq!(metric(&a, "cluster_brokers"), 3.0);
}

#[test]
fn a_change_that_was_answered_applies_to_the_next_publish_everywhere() {
    let nats = Nats::start();
    let [a, b] = nats.brokers();
    for n in 0..60 {
        let (changer, publisher) = if n % 2 == 0 { (&a, &b) } else { (&b, &a) };
        let subscription = json!({"topic": "/t", "selector": format!("n = {n}")});
        assert!(changer.send("PUT /v1/subscriptions/s", &[JSON], subscription.to_string()).status < 300);
        assert_eq!(publisher.publish("/t", n)["matched"], 1);
        assert_eq!(publisher.publish("/t", n + 1)["matched"], 0);
    }
    assert_eq!(numbers(&a.pull("s")), Vec::from_iter(0..60));
}

#[test]
fn a_live_stream_gets_what_other_brokers_publish_and_a_repeat_is_known_everywhere() {
    let nats = Nats::start();
    let [a, b] = nats.brokers();
    let mut stream = a.stream("/v1/topics/t", &[]);
    stream.frame();
    let publish = |at: &crate::service::harness::Broker| {
        at.send("POST /v1/topics/t", &[JSON, ("Event-Id", "one")], r#"{"n": 1}"#).json(200)["events"][0]
            .take()
    };
    let (first, second) = (publish(&b), publish(&a));
    assert_eq!((&second["duplicate"], &second["uid"]), (&json!(true), &first["uid"]));
    b.publish("/t", 2);
    assert_eq!([number(&stream.event(None)), number(&stream.event(None))], [1, 2]);
}

#[test]
fn timers_of_one_time_keep_their_order_whichever_brokers_set_them() {
    let nats = Nats::start();
    let brokers: [_; 2] = nats.brokers();
    let set = |at: usize, delay: &str| {
        let answer = brokers[at % 2].send("POST /v1/topics/t", &[JSON, ("Event-Delay", delay)], "{}");
        answer.json(200)["events"][0].take()
    };
    let first = set(0, "3600");
    let mut uids = vec![first["uid"].clone()];
    uids.extend((1..6).map(|at| set(at, text(&first["due"]))["uid"].take()));
    let waiting = brokers[0].get("/v1/timers");
    assert_eq!(
        Vec::from_iter(waiting["timers"].as_array().unwrap().iter().map(|it| it["uid"].clone())),
        uids
    );
}

#[test]
fn events_pass_that_are_larger_than_a_message_of_nats() {
    let nats = Nats::with("max_payload: 64KB");
    let [a, b] = nats.brokers();
    a.subscribe(json!({"id": "s", "topic": "/t"}));
    let body = format!(r#"{{"n": 0, "text": "{}"}}"#, "x".repeat((16 << 20) - 20));
    a.send("POST /v1/topics/t", &[JSON], &body).json(200);
    let lines: String = (1..3000).map(|n| format!("{{\"n\": {n}}}\n")).collect();
    a.send("POST /v1/topics/t", &[LINES], lines).json(200);
    for reader in [&b, &nats.broker()] {
        let page = reader.pull("s");
        assert!(page["events"][0]["body"] == body.as_str());
        let after = text(&page["events"][0]["cursor"]);
        let rest = reader.get(&format!("/v1/subscriptions/s/events?limit=10000&after={after}"));
        assert_eq!(numbers(&rest), Vec::from_iter(1..3000));
    }
}
