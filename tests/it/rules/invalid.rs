//! Documents that cannot be lifted, on a topic that keeps them.

use serde_json::json;

use super::timers::{arrivals, set_topic};
use crate::service::harness::*;
use crate::service::values::body;

#[test]
fn an_invalid_document_is_refused_and_reported_with_its_original() {
    let broker = Broker::start(&[]);
    set_topic(&broker, "/in", json!({"invalid": "/errors/in"}));
    set_topic(&broker, "/in/quiet", json!({"invalid": false}));
    assert_eq!(broker.get("/v1/topics/in/quiet")["settings"]["invalid"], false);
    broker.subscribe(json!({"id": "in", "topic": "/in/#"}));
    broker.subscribe(
        json!({"id": "rule", "topic": "/errors/in", "selector": "stage = 'invalid'", "to": "/errors/seen"}),
    );
    broker.subscribe(json!({"id": "seen", "topic": "/errors/seen"}));

    let headers = [LINES, ("Event-Id", "k"), ("Event-Header-Shop", "north")];
    let problem = broker.send("POST /v1/topics/in/eu", &headers, "{}\n{").problem(400, "event 2");
    let broker = broker.restart(&[]);
    let report = arrivals(&broker, "seen", 1).remove(0);
    let told = body(&report);
    assert_eq!((&report["uid"], &told["detail"]), (&problem["report"], &problem["detail"]));
    for (key, value) in [
        ("id", json!("k")),
        ("topic", json!("/in/eu")),
        ("headers", json!({"shop": "north"})),
        ("content_type", json!(LINES.1)),
        ("body", json!("{}\n{")),
    ] {
        assert_eq!(told["event"][key], value);
    }

    let post = |topic: &str, headers: Headers, body: &[u8]| {
        broker.send(&format!("POST /v1/topics{topic}"), headers, body)
    };
    for topic in ["/in/quiet", "/other"] {
        assert!(post(topic, &[JSON], b"{").json(400).get("report").is_none());
    }
    post("/in", &[JSON, ("Event-Delay", "60")], b"{\xff").json(400);
    post("/in", &[JSON, ("Event-Mapping", "none")], b"{}").json(422);
    assert_eq!(body(&arrivals(&broker, "seen", 3)[1])["event"]["body_base64"], "e/8=");
    assert!(numbers(&broker.pull("in")).is_empty());
}

#[test]
fn the_setting_is_checked() {
    let broker = Broker::start(&[]);
    for (value, cause) in
        [(json!(1), "must be a topic"), (json!("/a/#"), "invalid"), (json!("/a/.."), "segment")]
    {
        broker.send("PUT /v1/topics/t", &[JSON], json!({"invalid": value}).to_string()).problem(400, cause);
    }
    set_topic(&broker, "/t", json!({"invalid": true, "durability": "transient"}));
    broker.subscribe(json!({"id": "errors", "topic": "/errors"}));
    broker.send("POST /v1/topics/t", &[JSON], "{").json(400);
    let told = body(&arrivals(&broker, "errors", 1)[0]);
    assert!(told["event"]["topic"] == "/t" && told["event"].get("body").is_none());
}
