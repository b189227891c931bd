//! A chain of rules that splits orders, prices their lines, sums them and sets a timer; and what it must leave.
//!
//! No output has an id of its own and no rule has `once` or `identity`, so nothing would hide a repeat.

use serde_json::{Value, json};

use crate::patterns::has_caught_up;
use crate::service::harness::{Client, Connection, JSON, drains, eventually, text};

const PRICES: [u64; 3] = [3, 50, 700];
pub const TOPICS: [&str; 6] = ["orders", "lines", "priced", "totals", "reminders", "errors"];

pub fn set_up(broker: &Client) {
    let template = |text: &str| json!({"template": text, "content_type": "application/json", "each": true});
    broker.subscribe(json!({
        "id": "split", "topic": "/orders", "to": "/lines",
        "sparql": "SELECT ?order ?of ?n ?sku { tw:this f:order ?order ; f:of ?of ; f:lines [ f:n ?n ; f:sku ?sku ] }
                   ORDER BY ?n",
        "transform": template(r#"{"order": {{order}}, "of": {{of}}, "n": {{n}}, "sku": {{sku}} }"#),
    }));
    broker.subscribe(json!({
        "id": "enrich", "topic": "/lines", "to": "/priced",
        "slice": {"topic": "/prices", "key": "SELECT ?sku { tw:this f:sku ?sku }", "last": 1},
        "sparql": "SELECT ?order ?of ?n ?price { tw:this f:order ?order ; f:of ?of ; f:n ?n
                   GRAPH tw:slice { ?record f:price ?price } }",
        "transform": template(r#"{"order": {{order}}, "of": {{of}}, "n": {{n}}, "price": {{price}} }"#),
    }));
    // A publisher's orders share a key, so one that was not closed would spoil the next.
    broker.subscribe(json!({
        "id": "aggregate", "topic": "/priced", "to": "/totals",
        "slice": {"key": "SELECT (FLOOR(?order / 1000000) AS ?publisher) { tw:this f:order ?order }", "close": true},
        "sparql": "SELECT ?order (SUM(?n * ?price) AS ?total) { tw:this f:order ?order ; f:of ?of
                   GRAPH tw:slice { ?line f:n ?n ; f:price ?price } } GROUP BY ?order ?of HAVING(COUNT(*) >= ?of)",
        "transform": template(r#"{"order": {{order}}, "total": {{total}} }"#),
    }));
    broker.subscribe(json!({"id": "remind", "topic": "/totals", "to": "/reminders", "delay": 0.05}));
    for topic in TOPICS {
        broker.subscribe(json!({"id": topic, "topic": format!("/{topic}")}));
    }
    for (sku, price) in PRICES.into_iter().enumerate() {
        broker
            .send("POST /v1/topics/prices", &[JSON], json!({"sku": sku, "price": price}).to_string())
            .json(200);
    }
}

/// Each line's number and article.
fn lines(order: u64) -> Vec<(u64, usize)> {
    (1..=2 + order % 4).map(|n| (n, (order + n) as usize % PRICES.len())).collect()
}

/// Its publisher is its number in millions.
pub fn document(order: u64) -> Value {
    let lines: Vec<_> = lines(order).into_iter().map(|(n, sku)| json!({"n": n, "sku": sku})).collect();
    json!({"order": order, "of": lines.len(), "lines": lines})
}

/// What the order should leave in a topic.
fn outputs(topic: &str, order: u64) -> Vec<Value> {
    let lines = lines(order).into_iter();
    let of = lines.len();
    match topic {
        "orders" => vec![document(order)],
        "lines" => lines.map(|(n, sku)| json!({"order": order, "of": of, "n": n, "sku": sku})).collect(),
        "priced" => {
            lines.map(|(n, sku)| json!({"order": order, "of": of, "n": n, "price": PRICES[sku]})).collect()
        }
        "errors" => Vec::new(),
        _ => vec![json!({"order": order, "total": lines.map(|(n, sku)| n * PRICES[sku]).sum::<u64>()})],
    }
}

/// How many orders have come through the aggregator, unless the broker is gone.
pub fn totals(broker: &Client) -> Option<u64> {
    let response = broker.begin("GET /v1/subscriptions/totals", &[], b"").and_then(Connection::response);
    serde_json::from_slice::<Value>(&response.ok()?.body).ok()?["backlog"].as_u64()
}

/// A NATS server that wakes can unsettle the others some seconds later, and a cluster's brokers then answer 503.
fn get_once_it_serves(broker: &Client, path: &str) -> Value {
    let mut answer = None;
    eventually("the broker serves", || {
        answer = Some(broker.send(&format!("GET {path}"), &[], "")).filter(|it| it.status != 503);
        answer.is_some()
    });
    answer.unwrap().json(200)
}

/// The uid and the body of each event in a topic.
pub fn read(broker: &Client, topic: &str) -> Vec<(String, Value)> {
    let page = get_once_it_serves(broker, &format!("/v1/subscriptions/{topic}/events?limit=10000"));
    assert_eq!(page["gap"], Value::Null);
    let event =
        |event: &Value| (text(&event["uid"]).into(), serde_json::from_str(text(&event["body"])).unwrap());
    page["events"].as_array().unwrap().iter().map(event).collect()
}

/// Waits for the chain to end. These orders, in rising order, must each have left their outputs once. Gives them in
/// the order of the log.
pub fn check(broker: &Client, acknowledged: Vec<u64>) -> Vec<u64> {
    for rule in ["split", "enrich", "aggregate", "remind"] {
        drains("the rule was done", || {
            let shown = get_once_it_serves(broker, &format!("/v1/subscriptions/{rule}"));
            shown["backlog"].as_u64().unwrap() + u64::from(!has_caught_up(&shown))
        });
    }
    eventually("the timers fired", || get_once_it_serves(broker, "/v1/timers")["timers"] == json!([]));

    let orders: Vec<_> =
        read(broker, "orders").iter().map(|(_, body)| body["order"].as_u64().unwrap()).collect();
    let mut sorted = orders.clone();
    sorted.sort_unstable();
    assert_eq!(sorted, acknowledged);
    for topic in TOPICS {
        let events = read(broker, topic);
        let expected: Vec<_> = orders.iter().flat_map(|&order| outputs(topic, order)).collect();
        for (n, ((_, body), expected)) in events.iter().zip(&expected).enumerate() {
            assert_eq!(body, expected, "event {n} of /{topic}");
        }
        assert_eq!(events.len(), expected.len(), "/{topic} ends with {:?}", events.last());
    }
    orders
}
