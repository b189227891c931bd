//! Webhooks and `once`: the real program, sending to servers that each test starts on loopback.

mod cloudevents;
pub mod endpoint;
mod examples;
mod failures;
mod guard;
mod holding;
mod once;
mod permissions;
mod requests;
mod sdk;

use serde_json::{Value, json};
use tempfile::TempDir;

use self::endpoint::Endpoint;
use crate::service::harness::*;
use crate::service::values::with;

/// By their variables' names, less the prefix.
type Settings<'a> = &'a [(&'a str, &'a str)];

const LOOPBACK: [&str; 2] = ["--allow-outbound", "127.0.0.1"];
const DEFAULTS: Settings =
    &[("DELIVERY_MIN_BACKOFF", "0.01"), ("DELIVERY_MAX_BACKOFF", "0.05"), ("LOG", "error")];

fn launch(data: TempDir, flags: &[&str], settings: Settings) -> Broker {
    let mut command = serve(data.path(), flags);
    command.envs(DEFAULTS.iter().chain(settings).map(|(name, value)| (format!("TRIPLEWIRE_{name}"), value)));
    Broker::launch(command, data)
}

/// A broker that may send to an [`Endpoint`], and backs off only briefly.
fn start(settings: Settings) -> Broker {
    launch(tempfile::tempdir().unwrap(), &LOOPBACK, settings)
}

/// With `kill -9`.
fn restart(broker: Broker, settings: Settings) -> Broker {
    drop(broker.process);
    launch(broker.data, &LOOPBACK, settings)
}

/// The subscription `hook`, from `/t` to an endpoint.
fn hook(endpoint: &Endpoint) -> Value {
    json!({"id": "hook", "topic": "/t", "to": endpoint.url})
}

fn put(broker: &Client, subscription: &Value) -> Response {
    let path = format!("PUT /v1/subscriptions/{}", text(&subscription["id"]));
    broker.send(&path, &[JSON], subscription.to_string())
}

fn control(broker: &Client, id: &str, verb: &str) {
    let response = broker.send(&format!("POST /v1/subscriptions/{id}/{verb}"), &[], "");
    assert_eq!(response.status, 204, "{}", response.text());
}

/// Waits until a subscription is shown with a value at a JSON pointer, and gives all that is shown.
fn shown_with(broker: &Client, id: &str, pointer: &str, value: impl Into<Value>) -> Value {
    let (value, mut shown) = (value.into(), Value::Null);
    eventually(&format!("{id} has {value} at {pointer}"), || {
        shown = broker.get(&format!("/v1/subscriptions/{id}"));
        shown.pointer(pointer) == Some(&value)
    });
    shown
}

/// Waits until a subscription's last error names a cause.
fn failing_with(broker: &Client, id: &str, cause: &str) {
    eventually(&format!("{id} fails with {cause:?}"), || {
        broker.get(&format!("/v1/subscriptions/{id}"))["last_error"].to_string().contains(cause)
    });
}

fn parsed(json: &Value) -> Value {
    serde_json::from_str(text(json)).unwrap()
}
