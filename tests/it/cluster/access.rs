//! Users, credentials and their revocation, across brokers.

use std::process::Command;

use serde_json::json;

use super::nats::Nats;
use super::{is_ready, signal};
use crate::access::authority::Directory;
use crate::access::{Caller, Guarded, PASSWORD, assert_ends};
use crate::readers::Socket;
use crate::service::harness::*;

/// Publishes at a broker that was paused during `change`, and so gets the request and the change at once.
fn publish_behind<T: AsRef<[(&'static str, String)]>>(broker: &Broker, change: impl FnOnce() -> T) -> u16 {
    signal(&broker.process, "STOP");
    let given = change();
    let headers = Vec::from_iter(given.as_ref().iter().map(|(name, value)| (*name, value.as_str())));
    let sent = broker.begin("POST /v1/topics/t", &headers, b"late").unwrap();
    signal(&broker.process, "CONT");
    sent.response().unwrap().status
}

fn bearing(token: &str) -> (&'static str, String) {
    ("Authorization", format!("Bearer {token}"))
}

fn ticket(caller: &Caller, headers: Headers, at: &Client) -> Caller {
    Caller::bearer(at, text(&caller.send("POST /v1/tickets", headers, "").json(201)["ticket"]))
}

#[test]
fn a_broker_that_lags_takes_no_publish_from_a_stranger_and_refuses_no_new_token() {
    let nats = Nats::start();
    let ([a, b], mut site) = (nats.brokers(), None);
    a.subscribe(json!({"id": "s", "topic": "/t"}));
    let close = || {
        site = Some(Guarded::of(a));
        []
    };
    assert_eq!(publish_behind(&b, close), 401);
    let root = site.as_ref().map(|site| &site.root).unwrap();
    for round in 0..9 {
        let mut token = String::new();
        let make = || {
            token = root.token("root", "brief");
            [bearing(&token), ("Idempotency-Key", round.to_string())]
        };
        assert_eq!(publish_behind(&b, make), 200);
        let revoke = || {
            assert_eq!(root.ask("DELETE /v1/users/root/tokens/brief").status, 204);
            let others = [
                ("Event-Id", "new".into()),
                ("Event-Delay", "600".into()),
                ("Idempotency-Key", round.to_string()),
            ];
            [bearing(&token), others[round % 3].clone()]
        };
        assert_eq!(publish_behind(&b, revoke), 401);
    }
    let shown = root.send("GET /v1/subscriptions/s", &[("Act-As", "@anonymous")], "").json(200);
    assert_eq!(shown["backlog"], 9);
}

#[test]
fn a_ticket_is_good_at_any_broker_and_a_revocation_ends_streams_at_all() {
    let nats = Nats::start();
    let [a, b] = nats.brokers();
    let site = Guarded::of(a);
    let by_token = site.user("ada", json!({"subscribe": ["/t"]}));
    site.change("ada", json!({"password": PASSWORD}));
    by_token.subscribe(json!({"id": "s", "topic": "/t"}));
    let for_token = ticket(&by_token, &[], &b);
    let for_password = ticket(&Caller::basic(&site.broker, "ada", PASSWORD), &[], &b);
    let for_actor = ticket(&site.root, &[("Act-As", "ada")], &b);
    let [token, token_ticket, mut password, mut actor] =
        [&by_token.at(&b), &for_token, &for_password, &for_actor].map(|ada| ada.stream("/v1/topics/t"));
    assert_eq!(for_actor.get("/v1/me")["name"], "ada");
    let (_, issuer) = for_token.header().1.rsplit_once('.').unwrap();
    for forged in [format!("twt_guess.{issuer}"), "twt_guess.1".into(), "twt_guess.".into()] {
        Caller::bearer(&b, &forged).ask("GET /v1/me").problem(401, "ticket");
    }

    assert_eq!(site.root.ask("DELETE /v1/users/ada/tokens/first").status, 204);
    site.root.publish("/t", 1);
    assert_ends(token);
    assert_ends(token_ticket);
    for_token.ask("GET /v1/me").problem(401, "ticket");
    assert_eq!([&mut password, &mut actor].map(|stream| number(&stream.event(None))), [1, 1]);

    site.change("ada", json!({"password": null}));
    assert_ends(password);
    assert_eq!(site.root.ask("DELETE /v1/users/ada").status, 204);
    assert_ends(actor);
    let namesake = site.user("ada", json!({"subscribe": ["/t"]})).at(&b);
    assert_eq!(namesake.get("/v1/subscriptions")["subscriptions"], json!([]));

    let listing = Command::new(PROGRAM).args(["user", "list", "--data"]).arg(b.data.path()).output().unwrap();
    assert!(!listing.status.success() && String::from_utf8_lossy(&listing.stderr).contains("--url"));
}

#[test]
fn a_websocket_publishes_nothing_once_another_broker_has_revoked_its_token() {
    let nats = Nats::start();
    let [a, b] = nats.brokers();
    let site = Guarded::of(a);
    site.root.subscribe(json!({"id": "s", "topic": "/t"}));
    let ada = site.user("ada", json!({"administer": ["/t"]}));
    let mut socket = Socket::try_open(&b, "/v1/ws", &[ada.header()]).unwrap();
    let publish = json!({"type": "publish", "topic": "/t", "body": {"n": 1}});
    socket.call(publish.clone());
    signal(&b.process, "STOP");
    assert_eq!(site.root.ask("DELETE /v1/users/ada/tokens/first").status, 204);
    socket.send(publish);
    signal(&b.process, "CONT");
    socket.await_end();
    assert_eq!(site.root.at(&b).get("/v1/subscriptions/s")["backlog"], 1);
}

#[test]
fn a_user_whom_the_authority_disowns_loses_their_streams_at_every_broker() {
    let (nats, directory) = (Nats::start(), Directory::start());
    let settings = [
        ("TRIPLEWIRE_ACCESS_AUTHORITY_URL", &*directory.url),
        ("TRIPLEWIRE_ACCESS_AUTHORITY_CACHE", "3600"),
        ("TRIPLEWIRE_ACCESS_AUTHORITY_REFRESH", "1"),
    ];
    let [a, b] = [(); 2].map(|()| nats.broker_with(&[], &settings));
    let ada = Caller::bearer(&a, "key");
    let mut streams = [ticket(&ada, &[], &b), ada.clone()].map(|ada| ada.stream("/v1/topics/own"));
    ada.at(&b).publish("/own", 1);
    assert_eq!(streams.each_mut().map(|stream| number(&stream.event(None))), [1, 1]);
    directory.answer(403, json!({}));
    streams.into_iter().for_each(assert_ends);
    ada.at(&b).try_publish("/own", 2).problem(401, "wrong");
}

#[test]
fn probes_metrics_and_the_console_answer_while_nats_is_away() {
    let mut nats = Nats::start();
    let site = Guarded::of(nats.broker());
    nats.servers[0].process.kill();
    eventually("it is unready", || !is_ready(&site.broker));
    let status = |path: &str| site.broker.send(&format!("GET {path}"), &[], "").status;
    assert_eq!(["/healthz", "/", "/metrics"].map(status), [200, 200, 401]);
    assert_eq!(site.root.ask("GET /metrics").status, 200);
    site.root.try_publish("/t", 1).problem(503, "NATS");
    Caller::bearer(&site.broker, "tw_new").try_publish("/t", 1).problem(503, "NATS");
}

#[test]
fn a_publish_that_is_overtaken_counts_against_a_quota_once() {
    let nats = Nats::start();
    let [a, b] = nats.brokers();
    let site = Guarded::of(a);
    let at_b = Caller::bearer(&b, &site.root.token("root", "metrics"));
    let overtaken = || !at_b.ask("GET /metrics").text().contains("cluster_overtaken_total 0");
    let mut names = (0..).map(|n| format!("user{n}"));
    eventually("a publish was overtaken", || {
        let name = names.next().unwrap();
        site.user(&name, json!({"publish": ["/t"], "create": ["/t"]}));
        site.change(&name, json!({"quotas": {"event_rate": 1}}));
        let publisher = Caller::bearer(&b, &site.root.token(&name, "own"));
        std::thread::scope(|scope| {
            let publish =
                scope.spawn(|| publisher.send("POST /v1/topics/t", &[LINES], &"{}\n".repeat(2000)).json(200));
            while !publish.is_finished() {
                site.root.subscribe(json!({"topic": "/other"}));
            }
        });
        overtaken()
    });
}
