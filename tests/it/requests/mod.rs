//! Request and reply, `reply_to`, and named events, on real servers.

mod addresses;
mod flows;
mod listeners;
mod named;
mod permissions;
mod pulls;
mod repeats;
mod webhooks;
pub mod websocket;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::delivery::endpoint::Endpoint;
use crate::service::harness::*;
pub use crate::service::values::template;

pub const NO_HANDLER: &str = "urn:triplewire:problem:no-handler";
pub const TIMEOUT: &str = "urn:triplewire:problem:timeout";
pub const FAILED: &str = "urn:triplewire:problem:handler-failed";

/// `settings` go by their variables' names, less the prefix.
fn launch(data: TempDir, settings: Headers) -> Broker {
    let mut command = serve(data.path(), &["--allow-outbound", "127.0.0.1"]);
    let defaults = [("DELIVERY_MIN_BACKOFF", "0.01"), ("DELIVERY_MAX_BACKOFF", "0.05"), ("LOG", "error")];
    command.envs(defaults.iter().chain(settings).map(|(name, value)| (format!("TRIPLEWIRE_{name}"), value)));
    Broker::launch(command, data)
}

/// A broker with the request topic `/q`.
fn start(settings: Headers) -> Broker {
    let broker = launch(tempfile::tempdir().unwrap(), settings);
    configure(&broker, "/q", json!({"kind": "request"}));
    broker
}

/// With `kill -9`.
fn restart(broker: Broker) -> Broker {
    drop(broker.process);
    launch(broker.data, &[])
}

pub fn configure(client: &Client, topic: &str, settings: Value) {
    client.send(&format!("PUT /v1/topics{topic}"), &[JSON], settings.to_string()).json(201);
}

/// Sends `{"n": n}` to `/q`, and leaves the response unread. `more` is further parameters.
pub fn ask_with(client: &Client, more: &str, headers: Headers, n: u64) -> Connection {
    let (request, body) = (format!("POST /v1/topics/q?response=result{more}"), json!({"n": n}).to_string());
    client.begin(&request, &[&[JSON], headers].concat(), body.as_bytes()).unwrap()
}

pub fn ask(client: &Client, n: u64) -> Connection {
    ask_with(client, "", &[], n)
}

pub fn heard(asking: Connection) -> Response {
    asking.response().unwrap()
}

#[track_caller]
pub fn assert_reply(asking: Connection, body: &str) -> Response {
    let response = heard(asking);
    assert_eq!((response.status, response.text().as_str()), (200, body));
    response
}

#[track_caller]
pub fn assert_fault(asking: Connection, status: u16, kind: &str, cause: &str) {
    assert_eq!(heard(asking).problem(status, cause)["type"], kind);
}

/// Returns once the stream has begun.
pub fn listen(client: &Client, path: &str) -> Connection {
    let mut stream = client.stream(path, &[]);
    assert!(stream.frame().contains_key("id"));
    stream
}

/// The next notification, past any frames that only move the cursor.
#[track_caller]
pub fn next(stream: &mut Connection) -> Value {
    loop {
        let frame = stream.frame();
        assert!(!frame.is_empty() && !frame.contains_key("event"), "{frame:?}");
        if let Some(data) = frame.get("data") {
            return serde_json::from_str(data).unwrap();
        }
    }
}

pub fn answer_with(client: &Client, request: &Value, headers: Headers, body: &str) -> Response {
    client.send(&format!("POST /v1/events/{}/reply", text(&request["uid"])), headers, body)
}

#[track_caller]
pub fn answer(client: &Client, request: &Value, body: &str) {
    let response = answer_with(client, request, &[JSON], body);
    assert_eq!(response.status, 204, "{}", response.text());
}

/// Waits until a subscription has so many events.
#[track_caller]
pub fn events(client: &Client, id: &str, count: usize) -> Vec<Value> {
    let mut events = Vec::new();
    eventually(&format!("{id} has {count} events"), || {
        events = client.pull(id)["events"].as_array().unwrap().clone();
        events.len() >= count
    });
    assert_eq!(events.len(), count, "{events:?}");
    events
}

pub fn await_waiting(client: &Client, count: usize) {
    let line = format!("triplewire_requests_waiting {count}\n");
    eventually(&format!("{count} requests wait"), || {
        client.send("GET /metrics", &[], "").text().contains(&line)
    });
}

pub const SELECT_N: &str = "SELECT ?n { tw:this f:n ?n }";
