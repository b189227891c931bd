//! What an event came of, and what became of it.

use serde_json::{Value, json};

use super::timers::{arrivals, later, set_topic};
use crate::service::harness::*;
use crate::service::values::template;

fn trace(broker: &Client, event: &Value) -> Value {
    broker.get(&format!("/v1/events/{}/trace", text(&event["uid"])))
}

fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

/// Waits until the subscriptions that matched are in these states.
fn settled(broker: &Client, event: &Value, states: Value) -> Value {
    let mut found = Value::Null;
    eventually(&format!("the states are {states}"), || {
        found = trace(broker, event);
        let pair = |it: &Value| (text(&it["subscription"]).to_owned(), it["state"].clone());
        Value::Object(found["matches"].as_array().unwrap().iter().map(pair).collect()) == states
    });
    found
}

fn of<'a>(trace: &'a Value, id: &str) -> &'a Value {
    trace["matches"].as_array().unwrap().iter().find(|it| it["subscription"] == id).unwrap()
}

#[test]
fn a_trace_shows_copies_outputs_timers_reports_and_deliveries() {
    let broker = Broker::start(&[]);
    set_topic(&broker, "/shut", json!({"filters": [{"selector": "n > 0", "action": "deny"}]}));
    set_topic(&broker, "/feeds", json!({"mapping": "cap"}));
    for subscription in [
        json!({"id": "route", "topic": "/a", "to": "/copy"}),
        json!({"id": "reader", "topic": "/copy"}),
        json!({"id": "first", "topic": "/a", "to": "/b", "transform": template(r#"{"n": 2}"#)}),
        json!({"id": "second", "topic": "/b", "to": "/c", "transform": template(r#"{"n": 3}"#)}),
        json!({"id": "end", "topic": "/c"}),
        json!({"id": "timeout", "topic": "/a", "to": "/late", "delay": 3600}),
        json!({"id": "broken", "topic": "/a", "to": "/feeds", "transform": template("{}")}),
        json!({"id": "denied", "topic": "/a", "to": "/shut", "transform": template(r#"{"n": 4}"#)}),
        json!({"id": "elsewhere", "topic": "/z"}),
    ] {
        broker.subscribe(subscription);
    }
    let event = broker.publish("/a", 1);
    let mut states = json!({"route": "delivered", "reader": "pending", "first": "delivered", "timeout": "delivered",
        "broken": "failed", "denied": "settled"});
    settled(&broker, &event, states.clone());
    broker.acknowledge("reader", &broker.pull("reader")["cursor"]);
    let end = arrivals(&broker, "end", 1).remove(0);

    let broker = broker.restart(&[]);
    states["reader"] = json!("acknowledged");
    let found = settled(&broker, &event, states);
    assert_eq!(
        (&found["state"], &found["root"], &found["causes"]),
        (&json!("published"), &event["uid"], &json!([]))
    );
    let copy = &found["copies"][0];
    assert_eq!([&copy["topic"], &copy["from"], &copy["subscription"]], ["/copy", "/a", "route"]);
    assert_eq!(column(&found["outputs"], "topic"), json!(["/b", "/late"]));
    assert_eq!(column(&found["outputs"], "state"), json!(["published", "waiting"]));
    assert_eq!(of(&found, "first")["outputs"], json!([end["cause"]]));
    let report = &found["reports"][0];
    assert_eq!(
        [&report["stage"], &report["subscription"], &report["topic"]],
        ["transform", "broken", "/errors"]
    );
    assert_eq!(
        (&of(&found, "broken")["error"], &of(&found, "broken")["reports"][0]),
        (&report["detail"], &report["uid"])
    );

    let back = trace(&broker, &end);
    assert_eq!((column(&back["causes"], "topic"), &back["root"]), (json!(["/b", "/a"]), &event["uid"]));
    assert_eq!([&back["subscription"], &back["causes"][0]["subscription"]], ["second", "first"]);
    let timer = trace(&broker, &found["outputs"][1]);
    assert_eq!((&timer["state"], &timer["causes"][0]["uid"]), (&json!("waiting"), &event["uid"]));

    assert_eq!(trace(&broker, &later(&broker, "/a", "3600", 1))["state"], "waiting");
    for uid in ["0".repeat(40), "1".repeat(40), "x".into()] {
        broker.send(&format!("GET /v1/events/{uid}/trace"), &[], "").problem(404, "no event");
    }
}

#[test]
fn a_trace_tells_the_candidates_that_were_let_in_from_those_passed_over() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "once", "topic": "/a", "once": {"key": "SELECT ?n { tw:this f:n ?n }"}}));
    let events = [1, 1].map(|n| broker.publish("/a", n));
    settled(&broker, &events[0], json!({"once": "pending"}));
    settled(&broker, &events[1], json!({"once": "passed_over"}));

    let second = "ASK { { SELECT (COUNT(*) AS ?c) { GRAPH tw:slice { ?e f:n ?n } } } FILTER(?c = 2) }";
    broker.subscribe(json!({"id": "pair", "topic": "/b", "slice": {"topic": "/b"}, "sparql": second}));
    let events = [1, 2].map(|n| broker.publish("/b", n));
    settled(&broker, &events[0], json!({"pair": "passed_over"}));
    assert_eq!(
        column(&settled(&broker, &events[1], json!({"pair": "pending"}))["matches"], "topic"),
        json!(["/b"])
    );
}

#[test]
fn a_trace_follows_a_webhook_that_is_away() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let data = tempfile::tempdir().unwrap();
    let mut command = serve(data.path(), &["--allow-outbound", "127.0.0.1"]);
    command.envs([("TRIPLEWIRE_LOG", "error"), ("TRIPLEWIRE_DELIVERY_TIMEOUT", "0.05")]);
    let broker = Broker::launch(command, data);
    broker.subscribe(
        json!({"id": "hook", "topic": "/a", "to": format!("http://{}/", closed.local_addr().unwrap())}),
    );
    let event = broker.publish("/a", 1);
    eventually("the fault shows", || trace(&broker, &event)["matches"][0]["error"].is_string());
    settled(&broker, &event, json!({"hook": "pending"}));
}

#[test]
fn a_long_list_is_cut_and_says_so() {
    let broker = Broker::start(&[]);
    let lines = format!("n\n{}", "1\n".repeat(1001));
    let transform = json!({"template": lines, "content_type": "text/csv"});
    broker.subscribe(json!({"id": "split", "topic": "/a", "to": "/b", "transform": transform}));
    let found = settled(&broker, &broker.publish("/a", 1), json!({"split": "delivered"}));
    assert_eq!((found["outputs"].as_array().unwrap().len(), &found["truncated"]), (1000, &json!(true)));
}
