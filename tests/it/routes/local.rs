//! Routes from topic to topic in one broker.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::service::harness::*;

fn route(broker: &Client, from: &str, to: &str) {
    broker.subscribe(json!({"id": format!("{from}{to}").replace('/', ""), "topic": from, "to": to}));
}

fn listen(broker: &Client, id: &str, filter: &str) {
    broker.subscribe(json!({"id": id, "topic": filter}));
}

fn topics(broker: &Client, id: &str) -> Vec<String> {
    broker.pull(id)["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| text(&event["topic"]).to_owned())
        .collect()
}

/// The first `count` events of a subscription, once it has them.
fn awaited(broker: &Client, id: &str, count: usize) -> Value {
    drains(&format!("{id} has {count} events"), || count.saturating_sub(topics(broker, id).len()) as u64);
    broker.pull(id)
}

#[test]
fn a_copy_is_the_same_event_and_is_there_when_the_publish_is_answered() {
    let broker = Broker::start(&[]);
    route(&broker, "/a", "/b");
    broker.subscribe(json!({"id": "big", "topic": "/b", "selector": "n > 1", "to": "/c"}));
    broker.subscribe(json!({"id": "c", "topic": "/c", "sparql": "SELECT ?t { GRAPH tw:envelope { tw:this tw:topic ?t } }"}));
    broker.publish("/a", 1);
    let headers = [JSON, ("Event-Id", "k"), ("Event-Header-Colour", "red")];
    let receipt = broker.send("POST /v1/topics/a", &headers, r#"{"n": 2}"#).json(200)["events"][0].take();
    assert_eq!(receipt["matched"], 3);

    let broker = broker.restart(&[]);
    let page = broker.pull("c");
    let copy = &page["events"][0];
    assert_eq!(numbers(&page), [2]);
    assert_eq!((&copy["uid"], &copy["id"]), (&receipt["uid"], &json!("k")));
    assert_eq!(
        (&copy["headers"], &copy["bindings"][0]["t"]["value"]),
        (&json!({"colour": "red"}), &json!("/c"))
    );

    broker.publish("/a", 3);
    let shown = broker.get("/v1/subscriptions/big");
    assert_eq!((&shown["backlog"], &shown["counts"]["delivered"]), (&json!(0), &json!(1)));
    assert_eq!(broker.get("/v1/topics/b")["routes"], json!([{"id": "big", "to": "/c"}]));
}

#[test]
fn cycles_and_diamonds_deliver_once_but_a_mailbox_gets_a_copy_for_each_route() {
    let broker = Broker::start(&[]);
    for (from, to) in [("/a", "/b"), ("/a", "/c"), ("/b", "/d"), ("/c", "/d"), ("/d", "/a"), ("/d", "/d")] {
        route(&broker, from, to);
    }
    ["/b", "/c"].into_iter().for_each(|from| route(&broker, from, "/me/kn_journal"));
    for (id, filter) in [("all", "/#"), ("d", "/d"), ("mine", "/me/kn_journal")] {
        listen(&broker, id, filter);
    }
    broker.publish("/a", 1);
    assert_eq!(topics(&broker, "all"), ["/a"]);
    assert_eq!(topics(&broker, "d"), ["/d"]);
    assert_eq!(numbers(&broker.pull("mine")), [1, 1]);

    broker.subscribe(json!({"id": "late", "topic": "/#", "replay": {"last": 9}}));
    assert_eq!(topics(&broker, "late"), ["/a"]);
}

#[test]
fn the_copies_of_a_large_event_take_its_room_once() {
    let broker = Broker::start(&[]);
    (0..40).for_each(|at| route(&broker, "/in", &format!("/out/{at}")));
    listen(&broker, "last", "/out/39");
    let body = "large ".repeat(100_000);
    let receipt = broker.send("POST /v1/topics/in", &[("Content-Type", "text/plain")], &body).json(200);
    let files = std::fs::read_dir(broker.store()).unwrap().map(Result::unwrap);
    let database = files.filter(|file| file.file_name().to_string_lossy().starts_with("triplewire.db"));
    assert!(database.map(|file| file.metadata().unwrap().len()).sum::<u64>() < 10 * body.len() as u64);

    let broker = broker.restart(&[]);
    assert_eq!(broker.pull("last")["events"][0]["body"], body);
    let by_uid = broker.send(&format!("GET /v1/events/{}", text(&receipt["events"][0]["uid"])), &[], "");
    assert_eq!(by_uid.text(), body);
}

#[test]
fn replayed_and_paused_events_go_first_and_each_once_across_a_kill() {
    let broker = Broker::start(&[]);
    listen(&broker, "b", "/b");
    let batch =
        |numbers: std::ops::Range<u64>| String::from_iter(numbers.map(|n| format!("{{\"n\": {n}}}\n")));
    let lines = [("Content-Type", "application/x-ndjson")];
    broker.send("POST /v1/topics/a", &lines, batch(0..600)).json(200);
    broker.subscribe(json!({"id": "ab", "topic": "/a", "to": "/b", "replay": {"last": 1000}}));
    (600..620).for_each(|n| drop(broker.publish("/a", n)));
    broker.steer("ab", "pause");
    (620..630).for_each(|n| drop(broker.publish("/a", n)));

    let broker = broker.restart(&[]);
    broker.publish("/a", 630);
    assert!(numbers(&broker.pull("b")).len() <= 620);
    broker.steer("ab", "resume");
    (631..650).for_each(|n| drop(broker.publish("/a", n)));
    assert_eq!(numbers(&awaited(&broker, "b", 650)), Vec::from_iter(0..650));

    let mut n = 650;
    eventually("the route closes within a publish again", || {
        n += 1;
        let before = broker.get("/v1/subscriptions/ab")["counts"]["acknowledged"].take();
        broker.publish("/a", n);
        let is_there = numbers(&broker.pull("b")).last() == Some(&n);
        is_there && broker.get("/v1/subscriptions/ab")["counts"]["acknowledged"] == before
    });
}

#[test]
fn a_backlog_is_forwarded_when_its_subscription_becomes_a_route() {
    let broker = Broker::start(&[]);
    for (id, filter) in [("x", "/a"), ("b", "/b"), ("all", "/#")] {
        listen(&broker, id, filter);
    }
    broker.publish("/a", 1);
    broker.send("PUT /v1/subscriptions/x", &[JSON], r#"{"topic": "/a", "to": "/b"}"#).json(200);
    broker.publish("/a", 2);
    assert_eq!(numbers(&awaited(&broker, "b", 2)), [1, 2]);
    assert_eq!(topics(&broker, "all"), ["/a", "/a"]);
}

#[test]
fn what_once_has_yet_to_decide_goes_before_the_events_of_the_route_that_replaces_it() {
    let broker = Broker::start(&[]);
    listen(&broker, "b", "/b");
    let once = json!({"key": "SELECT ?k { tw:this f:k ?k }"});
    broker.subscribe(json!({"id": "r", "topic": "/a", "to": "/b", "once": once}));
    let lines: String = (0..4000).map(|n| format!("{}\n", json!({"n": n, "k": n / 100}))).collect();
    broker.send("POST /v1/topics/a", &[LINES], lines).json(200);
    broker.send("PUT /v1/subscriptions/r", &[JSON], r#"{"topic": "/a", "to": "/b"}"#).json(200);
    let mut expected = Vec::from_iter((0..4000).step_by(100));
    for n in 4000..4040 {
        broker.publish("/a", n);
        expected.push(n);
    }
    assert_eq!(numbers(&awaited(&broker, "b", 80)), expected);
}

#[test]
fn copies_that_are_too_many_for_a_publish_go_by_the_journal_and_in_order() {
    let broker = Broker::start_with(&[("LIMITS_REQUEST_BYTES", "16777216")]);
    (0..10).for_each(|at| route(&broker, "/in", &format!("/out/{at}")));
    listen(&broker, "last", "/out/9");
    // Each copy counts with its headers, so that these are 18 MB, and those of a publish may take 16 MiB.
    let (padding, lines) =
        ("x".repeat(30_000), String::from_iter((0..60).map(|n| format!("{{\"n\": {n}}}\n"))));
    broker.send("POST /v1/topics/in", &[LINES, ("Event-Header-Padding", &padding)], lines).json(200);

    let broker = broker.restart(&[]);
    broker.publish("/in", 60);
    let mut arrived = Vec::new();
    drains("all have arrived", || {
        let page = broker.pull("last");
        arrived.extend(numbers(&page));
        assert_eq!(broker.acknowledge("last", &page["cursor"]).status, 204);
        61_u64.saturating_sub(arrived.len() as u64)
    });
    assert_eq!(arrived, Vec::from_iter(0..=60));
    assert_ne!(broker.get("/v1/subscriptions/inout9")["counts"]["acknowledged"], 0);
}

#[test]
fn a_topic_that_no_url_can_name_is_no_destination() {
    let broker = Broker::start(&[]);
    for key in ["to", "errors"] {
        let refused = broker.send(
            "POST /v1/subscriptions",
            &[JSON],
            json!({"topic": "/a", key: "/x/../b"}).to_string(),
        );
        refused.problem(400, &format!("in `{key}`: a topic cannot have the segment"));
    }
}

#[test]
fn a_cloudevent_s_attributes_do_not_describe_what_is_made_from_it() {
    let broker = Broker::start(&[]);
    let wrapped = json!({"specversion": "1.0", "id": "2", "source": "/made", "type": "made"}).to_string();
    let (text, cloud) = (
        json!({"template": "made"}),
        json!({"template": wrapped, "content_type": "application/cloudevents+json"}),
    );
    broker.subscribe(json!({"topic": "/a", "to": "/new", "transform": text}));
    broker.subscribe(json!({"topic": "/a", "to": "/cloud", "transform": cloud}));
    broker.subscribe(
        json!({"topic": "/a", "to": "/same", "filters": [{"action": "transform", "transform": text}]}),
    );
    let ids = ["new", "cloud", "same"];
    ids.into_iter().for_each(|id| listen(&broker, id, &format!("/{id}")));
    let event = json!({"specversion": "1.0", "id": "1", "source": "/s", "type": "t", "colour": "red",
        "datacontenttype": "application/json", "dataschema": "urn:schema", "data": {"n": 1}});
    broker
        .send("POST /v1/topics/a", &[("Content-Type", "application/cloudevents+json")], event.to_string())
        .json(200);
    let [new, cloud, same] = ids.map(|id| awaited(&broker, id, 1)["events"][0].take());
    assert_eq!(new["headers"], json!({"colour": "red", "correlation-id": new["cause"]}));
    assert_eq!(cloud["id"], "/made 2");
    assert_eq!(
        same["headers"],
        json!({"specversion": "1.0", "id": "1", "source": "/s", "type": "t", "colour": "red"})
    );
}

#[test]
fn a_transform_makes_new_events_and_a_loop_of_them_ends_with_a_report() {
    let broker = Broker::start_with(&[("LIMITS_HOPS", "4")]);
    for (id, from, to) in [("ping", "/a", "/b"), ("pong", "/b", "/a")] {
        broker.subscribe(json!({
            "id": id, "topic": from, "to": to,
            "sparql": "SELECT (?n + 1 AS ?next) { tw:this f:n ?n }",
            "transform": {"template": r#"{"n": {{next}}}"#, "content_type": "application/json"},
        }));
    }
    route(&broker, "/errors", "/alerts");
    listen(&broker, "all", "/+");
    listen(&broker, "alerts", "/alerts");
    broker.publish("/a", 0);
    let report = awaited(&broker, "alerts", 1)["events"][0]["body"].take();
    assert!(text(&report).contains("limits.hops"), "{report}");
    assert_eq!(numbers(&broker.pull("all")), [0, 1, 2, 3, 4]);
}

#[test]
fn a_route_has_its_owner_s_permissions_as_they_are_now() {
    let broker = Broker::start(&[]);
    let password = "long enough to pass";
    let send = |user: &str, request: &str, body: Value| {
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        broker.send(request, &[JSON, ("Authorization", &basic)], body)
    };
    let user = |name, permissions| json!({"name": name, "password": password, "permissions": permissions});
    broker.send("POST /v1/users", &[JSON], user("root", json!({"administer": ["/#"]})).to_string()).json(201);
    let permissions = json!({"subscribe": ["/in/open", "/errors"], "publish": ["/out"], "create": ["/out"]});
    send("root", "POST /v1/users", user("owner", permissions)).json(201);
    send("root", "POST /v1/users", user("reader", json!({"subscribe": ["/out"]}))).json(201);

    let subscribe = |user, keys| send(user, "POST /v1/subscriptions", keys);
    subscribe("owner", json!({"topic": "/in/+", "to": "/elsewhere"})).problem(403, "`publish` on /elsewhere");
    subscribe("owner", json!({"topic": "/in/+", "to": "/out"})).json(201);
    subscribe("owner", json!({"id": "errors", "topic": "/errors"})).json(201);
    subscribe("reader", json!({"id": "out", "topic": "/out"})).json(201);
    send("root", "POST /v1/topics/in/closed", json!({"n": 1})).json(200);
    let receipt = send("root", "POST /v1/topics/in/open", json!({"n": 2})).json(200);
    assert_eq!(
        send("reader", &format!("GET /v1/events/{}", text(&receipt["events"][0]["uid"])), Value::Null).status,
        200
    );

    send("root", "PATCH /v1/users/owner", json!({"revoke": {"publish": ["/out"]}})).json(200);
    send("root", "POST /v1/topics/in/open", json!({"n": 3})).json(200);
    let report = send("owner", "GET /v1/subscriptions/errors/events?wait=50", Value::Null).json(200);
    assert!(text(&report["events"][0]["body"]).contains("`publish` on /out"), "{report}");
    assert_eq!(numbers(&send("reader", "GET /v1/subscriptions/out/events", Value::Null).json(200)), [2]);
}
