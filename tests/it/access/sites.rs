//! Requests as browsers send them.

use super::*;
use crate::program::Run;

const APP: &str = "https://app.example";
const OTHER: &str = "https://other.example";

#[test]
fn with_no_users_only_loopback_is_served() {
    let data = tempfile::tempdir().unwrap();
    let mut command = std::process::Command::new(PROGRAM);
    let run = Run::from(
        command.args(["serve", "--listen", "0.0.0.0:0", "--data"]).arg(data.path()).output().unwrap(),
    );
    assert_eq!(run.status, 2);
    assert!(run.diagnostics.contains("user add") && run.diagnostics.contains("--allow-anonymous"));
}

#[test]
fn no_other_site_drives_a_broker_with_no_users() {
    let broker = launch(&[], &[("TRIPLEWIRE_ACCESS_ALLOWED_HOSTS", "broker.example")]);
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    let (host, own) = (("Host", &*broker.address), format!("http://{}", broker.address));
    let rebound =
        [("Host", "other.example"), ("Origin", "http://other.example"), ("Sec-Fetch-Site", "same-origin")];
    let upgrade = [("Connection", "Upgrade"), ("Upgrade", "websocket"), ("Sec-WebSocket-Version", "13")];
    let refused: [(Headers, _); 8] = [
        (&[host, ("Origin", OTHER)], "cors_origins"),
        (&[host, ("Origin", "null")], "cors_origins"),
        (&[host, ("Origin", "http://127.0.0.1:1")], "cors_origins"),
        (&[host, ("Origin", OTHER), ("Authorization", "Bearer any")], "cors_origins"),
        (&[host, ("Sec-Fetch-Site", "cross-site")], "cors_origins"),
        (&[host, ("Sec-Fetch-Site", "same-site")], "cors_origins"),
        (&rebound, "allowed_hosts"),
        (&[("Host", "localhost.other.example")], "allowed_hosts"),
    ];
    for (headers, setting) in refused {
        broker.send("POST /v1/topics/t", headers, r#"{"n": 1}"#).problem(403, setting);
        broker
            .send("GET /v1/subscriptions/s/events", &[headers, &upgrade].concat(), "")
            .problem(403, setting);
    }
    let allowed: [Headers; 4] = [
        &[host, ("Origin", &own)],
        &[("Host", "localhost:1")],
        &[("Host", "[::1]")],
        &[("Host", "Broker.example")],
    ];
    for headers in allowed {
        broker.send("POST /v1/topics/t", headers, r#"{"n": 2}"#).json(200);
    }
    assert_eq!(numbers(&broker.pull("s")), [2; 4]);
}

fn preflight(broker: &Client, origin: &str) -> Response {
    let wishes =
        [("Access-Control-Request-Method", "PUT"), ("Access-Control-Request-Headers", "authorization")];
    broker.send("OPTIONS /v1/topics/t", &[&[("Origin", origin)], &wishes[..]].concat(), "")
}

#[test]
fn only_the_origins_in_the_setting_use_a_visitors_password() {
    let site = Guarded::with(&[], &[("TRIPLEWIRE_ACCESS_CORS_ORIGINS", APP)]);
    let granted = preflight(&site.broker, APP);
    assert_eq!((granted.status, granted.header("access-control-allow-origin")), (200, APP));
    assert_eq!(granted.header("access-control-allow-headers"), "authorization");
    assert_eq!(preflight(&site.broker, OTHER).header("access-control-allow-origin"), "");

    let visitor = Caller::basic(&site.broker, "root", PASSWORD);
    let answer = visitor.send("GET /v1/me", &[("Origin", APP)], "");
    assert_eq!((answer.status, answer.header("access-control-allow-credentials")), (200, "true"));
    visitor.send("POST /v1/topics/t", &[("Origin", OTHER)], "{}").problem(403, "cors_origins");
    let refusal = site.broker.send("GET /v1/me", &[("Origin", APP)], "");
    assert_eq!((refusal.status, refusal.header("access-control-allow-origin")), (401, APP));
}

#[test]
fn a_wildcard_origin_admits_tokens_and_nothing_that_a_browser_adds() {
    let broker = launch(&[], &[("TRIPLEWIRE_ACCESS_CORS_ORIGINS", "*")]);
    let from_other = [("Origin", OTHER)];
    broker.send("GET /v1/me", &from_other, "").problem(403, "cors_origins");
    let site = Guarded::of(broker);
    let answer = site.root.send("GET /v1/me", &from_other, "");
    assert_eq!((answer.status, answer.header("access-control-allow-origin")), (200, OTHER));
    assert_eq!(answer.header("access-control-allow-credentials"), "");
    Caller::basic(&site.broker, "root", PASSWORD)
        .send("GET /v1/me", &from_other, "")
        .problem(403, "cors_origins");
}

#[test]
fn an_event_source_signs_in_by_its_url() {
    let Guarded { broker, root } = Guarded::start();
    let ticket = root.ask("POST /v1/tickets").json(201)["ticket"].take();
    for secret in [root.secret(), text(&ticket)] {
        let query = escape("ASK { tw:this f:n 2 }");
        let mut stream = broker.stream(&format!("/v1/topics/t?access_token={secret}&sparql={query}"), &[]);
        stream.frame();
        root.publish("/t", 1);
        root.publish("/t", 2);
        assert_eq!(number(&stream.event(None)), 2);
        broker
            .send(&format!("POST /v1/topics/t?access_token={secret}"), &[], "{}")
            .problem(400, "only to GET");
    }
    Caller::bearer(&broker, text(&ticket)).ask("POST /v1/tickets").problem(401, "only for GET");
    broker.send("GET /v1/me?access_token=twt_", &[], "").problem(401, "needs a password");
}
