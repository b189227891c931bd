use std::sync::Arc;

use axum::http::StatusCode;
use axum::{Json, Router};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use triplewire::{Authority, AuthorityError, Credentials, Identity, Server};

use super::*;

/// A service that knows the token `key` and the password of `ada`.
pub struct Directory {
    pub url: String,
    state: Arc<Mutex<State>>,
    _runtime: Runtime,
}

struct State {
    answer: (StatusCode, Value),
    questions: Vec<Value>,
}

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

fn ada(subscribe: &str) -> Value {
    json!({"name": "ada", "permissions": {"subscribe": [subscribe], "administer": ["/own"]}})
}

const LONG_CACHE: (&str, &str) = ("TRIPLEWIRE_ACCESS_AUTHORITY_CACHE", "3600");

impl Directory {
    pub fn start() -> Self {
        let state =
            Arc::new(Mutex::new(State { answer: (StatusCode::OK, ada("/#")), questions: Vec::new() }));
        let shared = state.clone();
        let answer = move |Json(question): Json<Value>| {
            let is_known = question["token"] == "key" || question["password"] == PASSWORD;
            let is_refused = !is_known && question["kind"] != "refresh";
            let mut state = shared.lock();
            state.questions.push(question);
            let (status, body) =
                if is_refused { (StatusCode::UNAUTHORIZED, json!({})) } else { state.answer.clone() };
            std::future::ready((status, Json(body)))
        };
        let runtime = runtime();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/check", listener.local_addr().unwrap());
        runtime.spawn(
            axum::serve(listener, Router::new().route("/check", axum::routing::post(answer))).into_future(),
        );
        Self { url, state, _runtime: runtime }
    }

    fn broker(&self, settings: Headers) -> Broker {
        launch(&[], &[&[("TRIPLEWIRE_ACCESS_AUTHORITY_URL", &*self.url)], settings].concat())
    }

    pub fn answer(&self, status: u16, body: Value) {
        self.state.lock().answer = (StatusCode::from_u16(status).unwrap(), body);
    }
}

#[test]
fn the_authority_is_asked_once_for_each_credential() {
    let directory = Directory::start();
    let broker = directory.broker(&[LONG_CACHE]);
    broker.send("GET /v1/me", &[], "").problem(401, "needs a password");
    for ada in [Caller::bearer(&broker, "key"), Caller::basic(&broker, "ada", PASSWORD)] {
        ada.publish("/own", 1);
        ada.try_publish("/t", 2).problem(403, "\"ada\" lacks the permission `publish`");
        ada.call("POST /v1/users/ada/tokens", json!({"name": "escape"})).problem(409, "outside authority");
    }
    Caller::basic(&broker, "ada", "wrong").ask("GET /v1/me").problem(401, "wrong");
    Caller::bearer(&broker, "tw_ours").ask("GET /v1/me").problem(401, "unknown");
    let password = |password| json!({"kind": "password", "name": "ada", "password": password});
    let expected = [json!({"kind": "token", "token": "key"}), password(PASSWORD), password("wrong")];
    assert_eq!(directory.state.lock().questions, expected);
}

#[test]
fn an_answer_that_is_not_a_clear_yes_lets_nobody_in() {
    let directory = Directory::start();
    let broker = directory.broker(&[("TRIPLEWIRE_ACCESS_AUTHORITY_CACHE", "0")]);
    let caller = Caller::bearer(&broker, "key");
    directory.answer(200, json!({"name": "boss", "permissions": {"administer": ["/#"]}}));
    caller.call("POST /v1/users", json!({"name": "local"})).json(201);
    for (status, body) in [
        (500, ada("/#")),
        (302, ada("/#")),
        (200, json!({})),
        (200, ada("/#/bad")),
        (200, json!({"name": "", "permissions": {}})),
        (200, json!({"name": "local", "permissions": {}})),
    ] {
        directory.answer(status, body);
        caller.ask("GET /v1/me").problem(503, "cannot be checked now");
    }
    directory.answer(200, ada("/#"));
    let stream = caller.stream("/v1/topics/t");
    directory.answer(403, json!({}));
    caller.ask("GET /v1/me").problem(401, "wrong");
    assert_ends(stream);
}

#[test]
fn an_absent_users_subscription_follows_the_authority() {
    let directory = Directory::start();
    let broker = directory.broker(&[LONG_CACHE, ("TRIPLEWIRE_ACCESS_AUTHORITY_REFRESH", "1")]);
    Caller::bearer(&broker, "key").subscribe(json!({"id": "s", "topic": "/t"}));
    directory.answer(200, json!({"name": "boss", "permissions": {"administer": ["/#"]}}));
    let boss = Caller::basic(&broker, "boss", PASSWORD);
    let matched = || boss.try_publish("/t", 1).json(200)["events"][0]["matched"].take();
    assert_eq!(matched(), 1);

    directory.answer(500, json!({}));
    let asked = directory.state.lock().questions.len();
    eventually("a refresh has failed", || directory.state.lock().questions.len() > asked + 1);
    assert_eq!(matched(), 1, "an outage costs no events");
    directory.answer(403, json!({}));
    eventually("she is disowned", || matched() == 0);
    directory.answer(200, ada("/t"));
    eventually("she is back", || matched() == 1);
}

struct Sensors;

impl Authority for Sensors {
    async fn check(&self, credentials: &Credentials) -> Result<Option<Identity>, AuthorityError> {
        match credentials {
            Credentials::Token { token } if token == "key" => self.refresh("sensor").await,
            _ => Ok(None),
        }
    }

    async fn refresh(&self, name: &str) -> Result<Option<Identity>, AuthorityError> {
        Ok(Some(
            Identity::new(name)
                .publish("/readings")
                .create("/readings")
                .subscribe("/orders")
                .subscriptions(0),
        ))
    }
}

#[test]
fn a_program_can_be_its_brokers_authority() {
    let (data, runtime) = (tempfile::tempdir().unwrap(), runtime());
    let builder = Server::builder(data.path()).listen(([127, 0, 0, 1], 0).into()).authority(Sensors);
    let server = runtime.block_on(builder.bind()).unwrap();
    let client = Client { address: server.address().to_string() };
    runtime.spawn(server.run(std::future::pending()));

    let sensor = Caller::bearer(&client, "key");
    sensor.publish("/readings", 1);
    sensor.try_publish("/orders", 1).problem(403, "`publish`");
    sensor.call("POST /v1/subscriptions", json!({"topic": "/orders"})).problem(403, "quota");
    Caller::bearer(&client, "other").ask("GET /v1/me").problem(401, "wrong");
}
