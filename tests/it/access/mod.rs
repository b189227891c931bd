//! Who may do what, on real servers.

pub mod authority;
mod commands;
mod costs;
mod permissions;
mod quotas;
mod revocation;
mod routes;
mod sites;
mod timers;
mod tls;
mod trace;
mod users;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::service::harness::*;

pub const PASSWORD: &str = "correct horse";

/// A broker that has an administrator, `root`.
pub struct Guarded {
    pub broker: Broker,
    pub root: Caller,
}

impl Guarded {
    fn start() -> Self {
        Self::with(&[], &[])
    }

    fn with(flags: &[&str], environment: Headers) -> Self {
        Self::of(launch(flags, environment))
    }

    pub fn of(broker: Broker) -> Self {
        let root = json!({"name": "root", "password": PASSWORD, "permissions": {"administer": ["/#"]}});
        broker.send("POST /v1/users", &[], root.to_string()).json(201);
        let token = Caller::basic(&broker, "root", PASSWORD).token("root", "first");
        Self { root: Caller::bearer(&broker, &token), broker }
    }

    /// One who signs in with their token `first`.
    pub fn user(&self, name: &str, permissions: Value) -> Caller {
        self.root.call("POST /v1/users", json!({"name": name, "permissions": permissions})).json(201);
        Caller::bearer(&self.broker, &self.root.token(name, "first"))
    }

    pub fn change(&self, name: &str, change: Value) {
        self.root.call(&format!("PATCH /v1/users/{name}"), change).json(200);
    }
}

fn launch(flags: &[&str], environment: Headers) -> Broker {
    let data = tempfile::tempdir().unwrap();
    let mut command = serve(data.path(), flags);
    command.env("TRIPLEWIRE_LOG", "error").envs(environment.iter().copied());
    Broker::launch(command, data)
}

#[derive(Clone)]
pub struct Caller {
    client: Client,
    authorization: String,
}

impl Caller {
    pub fn bearer(client: &Client, token: &str) -> Self {
        Self { client: client.clone(), authorization: format!("Bearer {token}") }
    }

    pub fn basic(client: &Client, name: &str, password: &str) -> Self {
        let authorization = format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{password}")));
        Self { client: client.clone(), authorization }
    }

    /// The same credentials, for a broker that has restarted.
    pub fn at(&self, client: &Client) -> Self {
        Self { client: client.clone(), ..self.clone() }
    }

    fn secret(&self) -> &str {
        self.authorization.split_once(' ').unwrap().1
    }

    pub fn header(&self) -> (&str, &str) {
        ("Authorization", &self.authorization)
    }

    pub fn send(&self, request: &str, headers: Headers, body: &str) -> Response {
        self.client.send(request, &[&[self.header()], headers].concat(), body)
    }

    pub fn ask(&self, request: &str) -> Response {
        self.send(request, &[], "")
    }

    pub fn call(&self, request: &str, body: Value) -> Response {
        self.send(request, &[JSON], &body.to_string())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ask(&format!("GET {path}")).json(200)
    }

    pub fn try_publish(&self, topic: &str, n: u64) -> Response {
        self.call(&format!("POST /v1/topics{topic}"), json!({"n": n}))
    }

    /// Gives the event's uid.
    #[track_caller]
    pub fn publish(&self, topic: &str, n: u64) -> String {
        text(&self.try_publish(topic, n).json(200)["events"][0]["uid"]).into()
    }

    #[track_caller]
    pub fn subscribe(&self, subscription: Value) {
        self.call("POST /v1/subscriptions", subscription).json(201);
    }

    #[track_caller]
    fn pull(&self, id: &str) -> Value {
        self.get(&format!("/v1/subscriptions/{id}/events"))
    }

    /// Returns once the stream has begun.
    pub fn stream(&self, path: &str) -> Connection {
        let mut stream = self.client.stream(path, &[self.header()]);
        assert!(stream.frame().contains_key("id"));
        stream
    }

    #[track_caller]
    pub fn token(&self, user: &str, name: &str) -> String {
        let made = self.call(&format!("POST /v1/users/{user}/tokens"), json!({"name": name}));
        text(&made.json(201)["token"]).into()
    }
}

/// Asserts that the stream ends with no further notification.
#[track_caller]
pub fn assert_ends(mut stream: Connection) {
    let frames = std::iter::repeat_with(|| stream.frame()).take_while(|frame| !frame.is_empty());
    let told: Vec<_> = frames.filter(|it| it.contains_key("data") && !it.contains_key("event")).collect();
    assert!(told.is_empty(), "{told:?}");
}
