use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use tungstenite::Message;

use super::*;

#[test]
fn a_lost_permission_applies_to_backlogs_and_open_streams() {
    let site = Guarded::start();
    let ada = site.user("ada", json!({"subscribe": ["/a", "/b"]}));
    ada.subscribe(json!({"id": "held", "topic": "/#"}));
    site.root.publish("/a", 1);
    ada.subscribe(json!({"id": "followed", "topic": "/#"}));
    let streams = ["/v1/topics/%23", "/v1/subscriptions/followed/events"].map(|path| ada.stream(path));

    site.change("ada", json!({"revoke": {"subscribe": ["/a"]}}));
    site.root.publish("/a", 2);
    site.root.publish("/b", 3);
    assert_eq!(streams.map(|mut stream| number(&stream.event(None))), [3, 3]);
    let page = ada.pull("held");
    assert_eq!((numbers(&page), text(&page["gap"]["reason"])), (vec![3], "forbidden"));
}

#[test]
fn streams_end_with_the_credentials_that_opened_them_and_no_others() {
    let site = Guarded::start();
    let by_token = site.user("ada", json!({"subscribe": ["/t"]}));
    site.change("ada", json!({"password": PASSWORD}));
    let by_other = Caller::bearer(&site.broker, &by_token.token("ada", "other"));
    let by_ticket = Caller::bearer(&site.broker, text(&by_token.ask("POST /v1/tickets").json(201)["ticket"]));
    let by_password = Caller::basic(&site.broker, "ada", PASSWORD);
    let [token, ticket, mut password, mut other] =
        [&by_token, &by_ticket, &by_password, &by_other].map(|ada| ada.stream("/v1/topics/t"));

    assert_eq!(site.root.ask("DELETE /v1/users/ada/tokens/first").status, 204);
    site.root.publish("/t", 1);
    assert_ends(token);
    assert_ends(ticket);
    by_ticket.ask("GET /v1/me").problem(401, "ticket");
    assert_eq!([&mut password, &mut other].map(|stream| number(&stream.event(None))), [1, 1]);

    site.change("ada", json!({"password": null}));
    site.root.publish("/t", 2);
    assert_ends(password);
    assert_eq!(number(&other.event(None)), 2);

    assert_eq!(site.root.ask("DELETE /v1/users/ada").status, 204);
    assert_ends(other);
}

#[test]
fn a_websocket_follows_its_users_permissions_and_ends_with_its_token() {
    let site = Guarded::start();
    let ada = site.user("ada", json!({"administer": ["/t"]}));
    let ticket = ada.ask("POST /v1/tickets").json(201)["ticket"].take();
    let stream = TcpStream::connect(&site.broker.address).unwrap();
    stream.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
    let url = format!("ws://{}/v1/ws?access_token={}", site.broker.address, text(&ticket));
    let (mut socket, _) = tungstenite::client(url, stream).unwrap();
    let mut publish = || -> Option<Value> {
        let request = json!({"type": "publish", "ref": 1, "topic": "/t", "body": {"n": 1}});
        socket.send(Message::text(request.to_string())).ok()?;
        let answer = std::iter::from_fn(|| socket.read().ok()).find(Message::is_text)?;
        Some(serde_json::from_str(answer.to_text().unwrap()).unwrap())
    };
    assert_eq!(publish().unwrap()["type"], "ok");
    site.change("ada", json!({"permissions": {}}));
    assert_eq!(publish().unwrap()["problem"]["status"], 403);
    assert_eq!(site.root.ask("DELETE /v1/users/ada/tokens/first").status, 204);
    eventually("the socket is closed", || publish().is_none());
}

#[test]
fn a_long_poll_ends_when_its_token_expires() {
    let site = Guarded::start();
    site.root.subscribe(json!({"id": "s", "topic": "/t"}));
    let made =
        site.root.call("POST /v1/users/root/tokens", json!({"name": "brief", "expires_in": 1})).json(201);
    let brief = Caller::bearer(&site.broker, text(&made["token"]));
    brief.ask("GET /v1/subscriptions/s/events?wait=300").problem(401, "the credentials");
    brief.ask("GET /v1/me").problem(401, "expired");
}

#[test]
fn an_upload_that_outlasts_its_token_publishes_nothing() {
    let site = Guarded::start();
    let ada = site.user("ada", json!({"administer": ["/t"]}));
    site.root.subscribe(json!({"id": "s", "topic": "/t"}));
    let mut socket = TcpStream::connect(&site.broker.address).unwrap();
    let head = "Host: localhost\r\nConnection: close\r\nExpect: 100-continue\r\nContent-Length: 8";
    write!(socket, "POST /v1/topics/t HTTP/1.1\r\nAuthorization: {}\r\n{head}\r\n\r\n", ada.authorization)
        .unwrap();
    let mut welcome = [0; 25];
    socket.read_exact(&mut welcome).unwrap();
    assert_eq!(&welcome, b"HTTP/1.1 100 Continue\r\n\r\n");

    assert_eq!(site.root.ask("DELETE /v1/users/ada/tokens/first").status, 204);
    socket.write_all(br#"{"n": 1}"#).unwrap();
    let answer = std::io::read_to_string(socket).unwrap();
    assert!(answer.starts_with("HTTP/1.1 401"), "{answer}");
    assert!(numbers(&site.root.pull("s")).is_empty());
}

#[test]
fn a_webhook_gets_nothing_that_its_owner_may_no_longer_see() {
    let site = Guarded::with(&["--allow-outbound", "127.0.0.1"], &[]);
    let ada = site.user("ada", json!({"subscribe": ["/a", "/b"]}));
    let endpoint = Broker::start(&[]);
    endpoint.subscribe(json!({"id": "got", "topic": "/hook"}));
    let to = format!("http://{}/v1/topics/hook", endpoint.address);
    ada.subscribe(json!({"id": "hook", "topic": "/#", "to": to, "format": "raw"}));
    ada.subscribe(json!({"id": "errors", "topic": "/errors"}));
    assert_eq!(ada.ask("POST /v1/subscriptions/hook/pause").status, 204);
    site.root.publish("/a", 1);
    site.root.publish("/b", 2);

    site.change("ada", json!({"revoke": {"subscribe": ["/a"]}}));
    assert_eq!(ada.ask("POST /v1/subscriptions/hook/resume").status, 204);
    assert_eq!(numbers(&endpoint.get("/v1/subscriptions/got/events?wait=50")), [2]);
    let reports = ada.get("/v1/subscriptions/errors/events?wait=50");
    assert!(text(&reports["events"][0]["body"]).contains("may no longer read"), "{reports}");
}
