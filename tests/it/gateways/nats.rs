//! NATS, core and JetStream, against `nats-server`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::time::Duration;

use nkeys::KeyPair;

use super::*;
use crate::cluster::nats::Nats;

const IN_JSON: &str = "Content-Type: application/json\r\n";

/// A client, which can also send what a library would not.
struct Wire(BufReader<TcpStream>);

#[derive(Debug)]
struct Message {
    subject: String,
    reply: Option<String>,
    /// As they were sent.
    headers: String,
    body: String,
}

impl Message {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Wire {
    fn to(nats: &Nats) -> Self {
        Self::at(nats.servers[0].port)
    }

    fn at(port: u16) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        socket.set_nodelay(true).unwrap();
        let mut wire = Self(BufReader::new(socket));
        wire.write(b"CONNECT {\"verbose\": false, \"headers\": true, \"no_responders\": true}\r\n");
        wire.subscribe(&wire.inbox());
        wire
    }

    fn inbox(&self) -> String {
        format!("_INBOX.{}", self.0.get_ref().local_addr().unwrap().port())
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    fn line(&mut self) -> String {
        let line = (&mut self.0).lines().next().unwrap().unwrap();
        if line == "PING" {
            self.write(b"PONG\r\n");
        }
        line
    }

    fn subscribe(&mut self, filter: &str) {
        self.write(format!("SUB {filter} {filter}\r\nPING\r\n").as_bytes());
        while self.line() != "PONG" {}
    }

    /// The subject may have a reply subject after it.
    fn publish(&mut self, subject: &str, headers: impl AsRef<[u8]>, body: &str) {
        let headers = [b"NATS/1.0\r\n", headers.as_ref(), b"\r\n"].concat();
        let line = format!("HPUB {subject} {} {}\r\n", headers.len(), headers.len() + body.len());
        self.write(&[line.as_bytes(), &headers, body.as_bytes(), b"\r\n"].concat());
    }

    fn next(&mut self) -> Message {
        let line = std::iter::repeat_with(|| self.line()).find(|it| it.starts_with(['M', 'H'])).unwrap();
        let mut words: Vec<_> = line.split_whitespace().collect();
        let mut size = || words.pop().unwrap().parse::<usize>().unwrap();
        let (all, headers) = (size(), if line.starts_with('H') { size() } else { 0 });
        let mut content = vec![0; all + 2];
        self.0.read_exact(&mut content).unwrap();
        let [headers, body] =
            [0..headers, headers..all].map(|part| String::from_utf8_lossy(&content[part]).into());
        Message { subject: words[1].into(), reply: words.get(3).map(|it| it.to_string()), headers, body }
    }

    fn ask(&mut self, subject: &str, headers: impl AsRef<[u8]>, body: &str) -> Message {
        self.publish(&format!("{subject} {}", self.inbox()), headers, body);
        self.next()
    }

    fn api(&mut self, action: &str, request: Value) -> Value {
        let body = if request.is_null() { String::new() } else { request.to_string() };
        self.ask(&format!("$JS.API.{action}"), "", &body).json()
    }

    fn add_stream(&mut self, name: &str, subject: &str) {
        let config = json!({"name": name, "subjects": [subject], "max_msg_size": 5000});
        assert_eq!(self.api(&format!("STREAM.CREATE.{name}"), config)["error"], Value::Null);
    }

    fn store(&mut self, subject: &str, headers: impl AsRef<[u8]>, body: &str) {
        assert!(self.ask(subject, headers, body).json()["seq"].is_u64());
    }

    fn count(&mut self, stream: &str) -> u64 {
        self.api(&format!("STREAM.INFO.{stream}"), Value::Null)["state"]["messages"].as_u64().unwrap()
    }
}

fn url(nats: &Nats, rest: &str) -> String {
    format!("{}/{rest}", nats.urls())
}

fn source(from: &str, topic: &str) -> String {
    format!("[[source]]\nfrom = '{from}'\ntopic = '{topic}'\n")
}

/// By a subscription of that name, on a topic of that name.
fn send(site: &Site, id: &str, to: String, login: Value) {
    site.subscribe(json!({"id": id, "topic": format!("/{id}"), "to": to, "login": login}));
    site.publish(&format!("/{id}"), 1);
}

fn await_source_error(site: &Site, at: usize, cause: &str) {
    let last = || site.sources()[at]["last_error"]["detail"].take();
    eventually(&format!("a source fails with {cause:?}"), || {
        last().as_str().is_some_and(|it| it.contains(cause))
    });
}

/// One stream, `S`, which takes the subject `s`.
struct Streamed {
    nats: Nats,
    wire: Wire,
    taken: u64,
}

impl Streamed {
    fn start() -> Self {
        let nats = Nats::start();
        let mut wire = Wire::to(&nats);
        wire.add_stream("S", "s");
        Self { nats, wire, taken: 0 }
    }
}

impl Remote for Streamed {
    fn put(&mut self, numbers: Range<u64>) {
        numbers.for_each(|n| self.wire.store("s", IN_JSON, &json!({"n": n}).to_string()));
    }

    fn take(&mut self) -> Vec<u64> {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let new = self.taken + 1..=self.wire.count("S");
        self.taken = *new.end();
        let read = |sequence| {
            let stored = self.wire.api("STREAM.MSG.GET.S", json!({"seq": sequence}));
            let body = BASE64_STANDARD.decode(text(&stored["message"]["data"])).unwrap();
            serde_json::from_slice::<Value>(&body).unwrap()["n"].as_u64().unwrap()
        };
        new.map(read).collect()
    }

    fn crash(&mut self) {
        self.nats.servers[0].process.kill();
    }

    fn recover(&mut self) {
        self.nats.servers[0].restart();
        self.wire = Wire::to(&self.nats);
    }
}

#[test]
fn a_stream_is_brought_once_and_in_order_through_kills() {
    let mut remote = Streamed::start();
    let mut site = Site::start(&source(&url(&remote.nats, "s"), "/in"));
    assert_eq!(brings_all_through_kills(&mut site, &mut remote, 300), 0);
}

#[test]
fn a_stream_gets_each_event_once_through_kills() {
    let (mut remote, mut site) = (Streamed::start(), Site::start(""));
    site.subscribe(json!({"id": "out", "topic": "/out", "to": url(&remote.nats, "s")}));
    assert_eq!(sends_all_through_kills(&mut site, &mut remote, 100), 0);
}

#[test]
fn what_another_connection_left_unacknowledged_comes_first() {
    let mut remote = Streamed::start();
    let mut site = Site::start(&source(&url(&remote.nats, "s"), "/in"));
    site.kill();
    remote.put(0..6);
    let name = remote.wire.api("CONSUMER.NAMES.S", Value::Null)["consumers"][0].take();
    let taken = remote.wire.ask(&format!("$JS.API.CONSUMER.MSG.NEXT.S.{}", text(&name)), "", "1");
    // The first may have gone to the dead broker.
    assert!(taken.json()["n"].is_u64());
    site.resume();
    assert_eq!(Vec::from_iter(site.events(6).iter().map(number)), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn a_stream_s_messages_cross_with_their_headers_and_a_bad_one_blocks_nothing() {
    let nats = Nats::start();
    let (mut wire, mut watcher) = (Wire::to(&nats), Wire::to(&nats));
    wire.add_stream("IN", "orders.>");
    wire.add_stream("OUT", "copies.>");
    watcher.subscribe("copies.>");
    let site = Site::start(&(source(&url(&nats, "orders.>"), "/in") + "subtopics = true"));
    let headers = json!({"Nats-Rollup": "all", "remark": "Nats-Expected-Stream: X"});
    site.subscribe(json!({"id": "out", "topic": "/in/#", "to": url(&nats, "copies.{{event.topic}}"), "headers": headers}));
    wire.store("orders.bad", IN_JSON, "{");
    let own = b"Nats-Msg-Id: m1\r\nreply-to: back\r\ncorrelation-id: c1\r\nlatin: bl\xe5\r\nno name\r\n";
    wire.store("orders.eu.a%2Eb", [IN_JSON.as_bytes(), own].concat(), r#"{"n": 1}"#);
    wire.store("orders.no\u{a0}break", IN_JSON, r#"{"n": 2}"#);

    let events = site.events(2);
    assert_eq!([&events[0]["topic"], &events[0]["id"]], ["/in/eu/a.b", "m1"]);
    let expected = json!({"reply-to": "back", "correlation-id": "c1", "latin": "bl\u{fffd}", "nats-subject": "orders.eu.a%2Eb"});
    assert_eq!(events[0]["headers"], expected);
    assert!(text(&events[1]["id"]).starts_with("IN-3-"));
    assert_eq!(site.reports(1)[0]["event"]["body"], "{");

    let copy = watcher.next();
    assert_eq!(copy.subject, "copies.in.eu.a%2Eb");
    let crossed = ["Content-Type", "reply-to", "correlation-id", "Nats-Rollup"].map(|name| copy.header(name));
    assert_eq!(crossed, [Some(JSON.1), Some("back"), Some("c1"), None]);
    assert!(copy.header("Nats-Msg-Id").unwrap().starts_with(copy.header("triplewire-uid").unwrap()));
    site.send("POST /v1/topics/in/large", &[JSON], json!({"pad": "x".repeat(5000)}).to_string()).json(200);
    site.await_delivery("out");
    assert!(text(&site.reports(2)[1]["detail"]).contains("exceeds maximum"));
    assert_eq!(wire.count("OUT"), 2);
}

#[test]
fn a_stream_that_is_away_is_waited_for_even_after_a_restart() {
    let Streamed { nats, mut wire, .. } = Streamed::start();
    wire.add_stream("PART", "part.a");
    let mut site = Site::new(&(source(&url(&nats, "s"), "/in") + &source(&url(&nats, "part.*"), "/in")));
    site.resume();
    await_source_error(&site, 1, "only some of these subjects");
    send(&site, "out", url(&nats, "s"), json!({}));
    eventually("it has come back", || site.sources()[0]["events"] != 0);
    site.await_delivery("out");
    wire.api("STREAM.DELETE.S", Value::Null);
    site.kill();
    site.resume();
    site.publish("/out", 2);
    site.await_error("out", "no stream takes `s` now");
    await_source_error(&site, 0, "no stream takes the subject now");
    wire.add_stream("S", "s");
    eventually("the second has come back", || site.sources()[0]["events"] != 0);
}

#[test]
fn a_source_of_all_subjects_does_not_hear_what_sending_causes() {
    let Streamed { nats, mut wire, .. } = Streamed::start();
    let site = Site::start(&source(&url(&nats, ">?jetstream=false"), "/in"));
    send(&site, "out", url(&nats, "s"), json!({}));
    site.await_delivery("out");
    wire.publish("last", IN_JSON, r#"{"n": 2}"#);
    eventually("the last has come", || {
        site.events(1).iter().any(|it| it["headers"]["nats-subject"] == "last")
    });
    let bodies = Vec::from_iter(site.events(1).into_iter().map(|mut event| event["body"].take()));
    assert_eq!(bodies.len(), 2, "{bodies:?}");
}

#[test]
fn a_server_without_jetstream_is_not_asked_and_a_reserved_reply_subject_blocks_nothing() {
    let (mut server, port) = (Daemon::new(), free_port());
    let mut command = Daemon::command("nats-server");
    command.args(["--addr", "127.0.0.1", "--port", &port.to_string()]);
    server.start(command, port);
    let (site, mut watcher) = (Site::start(""), Wire::at(port));
    watcher.subscribe(">");
    site.subscribe(json!({"topic": "/out", "to": format!("nats://127.0.0.1:{port}/out")}));
    site.send("POST /v1/topics/out", &[JSON, ("Event-Header-reply-to", "_R_.a.b")], "{}").json(200);
    let copy = watcher.next();
    assert_eq!(
        (&*copy.subject, copy.reply.as_deref(), copy.header("reply-to")),
        ("out", None, Some("_R_.a.b"))
    );
}

#[test]
fn core_nats_has_reply_subjects_and_groups_and_reports_each_outage() {
    let mut nats = Nats::with("max_payload: 4096");
    let member = |id| source(&url(&nats, "in.*?group=g"), "/in") + &format!("id = '{id}'\n");
    let (site, mut wire) = (Site::start(&(member("a") + &member("b"))), Wire::to(&nats));
    wire.subscribe("out.*.end");
    let sparql = "SELECT ?key { tw:this f:key ?key }";
    site.subscribe(
        json!({"id": "out", "topic": "/in", "sparql": sparql, "to": url(&nats, "out.{{key}}.end")}),
    );
    wire.publish("in.a back", IN_JSON, r#"{"key": "$a.> *\r\nPUB x 0"}"#);
    let copy = wire.next();
    assert_eq!(
        (&*copy.subject, copy.reply.as_deref()),
        ("out.%24a%2E%3E%20%2A%0D%0APUB%20x%200.end", Some("back"))
    );
    assert_eq!([copy.header("nats-subject"), copy.header("Nats-Msg-Id")], [Some("in.a"), None]);

    site.send("POST /v1/topics/in", &[JSON], json!({"key": "k", "pad": "x".repeat(4000)}).to_string())
        .json(200);
    assert!(text(&site.reports(1)[0]["detail"]).contains("max_payload of 4096"));
    site.await_delivery("out");
    assert_eq!(site.shown("out")["counts"]["delivered"], 1, "one of the group has brought it");

    nats.servers[0].restart();
    assert_eq!(Vec::from_iter(site.reports(3)[1..].iter().map(|it| text(&it["stage"]))), ["gap"; 2]);
}

#[test]
fn out_and_back_in_does_not_loop() {
    let nats = Nats::start();
    let mut wire = Wire::to(&nats);
    wire.add_stream("S", "other");
    let sources = [("same", "/same"), ("other", "/other/back"), ("made", "/made")];
    let site = Site::start(&sources.map(|(subject, topic)| source(&url(&nats, subject), topic)).concat());
    site.subscribe(json!({"id": "same", "topic": "/same", "to": url(&nats, "same")}));
    site.subscribe(json!({"id": "other", "topic": "/other/#", "to": url(&nats, "other")}));
    let transform = json!({"template": r#"{"n": 9}"#, "content_type": JSON.1});
    site.subscribe(json!({"id": "made", "topic": "/made", "to": url(&nats, "made"), "transform": transform}));
    for (id, _) in sources {
        site.publish(&format!("/{id}"), 1);
        site.await_delivery(id);
        // It comes in behind the echo, so whatever that set off has been sent once this has.
        wire.publish(id, IN_JSON, r#"{"n": 2}"#);
        let is_last =
            |event: &Value| text(&event["topic"]).starts_with(&format!("/{id}")) && number(event) == 2;
        eventually("the echo has come", || site.events(1).iter().any(is_last));
        site.await_delivery(id);
        assert_eq!(site.shown(id)["counts"]["delivered"], 2, "{id}");
    }
}

#[test]
fn requests_cross_both_ways() {
    let nats = Nats::start();
    let (site, mut caller, mut service) =
        (Site::start(&source(&url(&nats, "q"), "/q")), Wire::to(&nats), Wire::to(&nats));
    site.send("PUT /v1/topics/q", &[JSON], r#"{"kind": "request"}"#);
    assert!(caller.ask("q", IN_JSON, r#"{"n": 0}"#).header("reply_error").is_some());
    site.subscribe(json!({"topic": "/q", "to": url(&nats, "service")}));
    assert!(caller.ask("q", IN_JSON, r#"{"n": 1}"#).body.contains("nobody subscribes to `service`"));

    service.subscribe("service");
    caller.publish(
        &format!("q {}", caller.inbox()),
        format!("{IN_JSON}correlation-id: c1\r\n"),
        r#"{"n": 2}"#,
    );
    let request = service.next();
    assert_eq!(request.json()["n"], 2);
    service.publish(&request.reply.unwrap(), "Content-Type: text/csv\r\nrate: 7\r\n", "a,b");
    let reply = caller.next();
    assert_eq!(reply.body, "a,b");
    assert_eq!(
        ["Content-Type", "rate", "correlation-id"].map(|it| reply.header(it).unwrap()),
        ["text/csv", "7", "c1"]
    );
}

#[test]
fn tls_logins_and_permissions_are_checked() {
    let (files, key) = (Certificates::new(&["127.0.0.1"]), KeyPair::new_user());
    let [authority, certificate, own] =
        ["authority.pem", "server.pem", "server.key"].map(|it| files.path(it));
    let nats = Nats::with(&format!(
        r#"tls {{ ca_file: {authority:?}, cert_file: {certificate:?}, key_file: {own:?}, verify: true, timeout: 30 }}
        authorization {{ timeout: 30, users: [{{ user: ada, password: {PASSWORD:?} }}, {{ nkey: {} }},
            {{ user: bo, password: {PASSWORD:?}, permissions: {{ publish: "open", subscribe: {{ deny: ">" }} }} }}] }}"#,
        key.public_key()
    ));
    let url = |user: &str, rest| url(&nats, rest).replace("nats://", &format!("nats+tls://{user}"));
    let [ada, bo] = ["ada", "bo"].map(|user| format!("{user}:{PASSWORD}@"));
    let keys = [("authorities", "authority.pem"), ("certificate", "client.pem"), ("key", "client.key")];
    let in_file = keys.map(|(key, file)| format!("{key} = '{}'\n", files.path(file))).concat();
    let site = Site::start(&(source(&url(&ada, "open"), "/in") + &in_file));
    let login = |count| Value::from_iter(keys[..count].iter().map(|(key, file)| (*key, files.pem(file))));
    let mut with_seed = login(3);
    with_seed["credentials"] = key.seed().unwrap().into();
    send(&site, "seed", url("", "open"), with_seed);
    send(&site, "narrow", url(&bo, "open?jetstream=false"), login(3));
    eventually("both have come back", || site.sources()[0]["events"] == 2);
    site.await_delivery("narrow");
    for (id, to, login, cause) in [
        ("denied", url(&bo, "shut?jetstream=false"), login(3), "Permissions Violation for Publish"),
        ("blind", url(&bo, "open"), login(3), "cannot tell whether a stream"),
        ("password", url(&ada.replace('@', "x@"), "open"), login(3), "Authorization Violation"),
        ("stranger", url(&ada, "open"), login(0), "UnknownIssuer"),
        ("anonymous", url(&ada, "open"), login(1), "nats+tls://"),
        ("plain", url(&ada, "open").replace("+tls", ""), login(0), "it needs TLS"),
    ] {
        send(&site, id, to, login);
        site.await_error(id, cause);
        assert_eq!(site.shown(id)["counts"]["delivered"], 0);
        assert_eq!(site.send(&format!("DELETE /v1/subscriptions/{id}"), &[], "").status, 204);
    }
    site.assert_keeps_secrets();
}

#[test]
fn a_token_signs_in_and_the_guard_and_the_scheme_hold() {
    let (nats, site) = (Nats::with(&format!("authorization {{ token: {PASSWORD:?} }}")), Site::start(""));
    send(&site, "key", url(&nats, "a"), json!({"token": PASSWORD}));
    send(&site, "url", url(&nats, "a").replace("://", &format!("://{PASSWORD}@")), json!({}));
    ["key", "url"].into_iter().for_each(|id| site.await_delivery(id));
    send(&site, "tls", url(&nats, "a").replace("nats:", "nats+tls:"), json!({"token": PASSWORD}));
    site.await_error("tls", "does not offer TLS");
    let outside = json!({"topic": "/a", "to": url(&nats, "a").replace("127.0.0.1", "127.0.0.2")});
    assert!(
        site.send("POST /v1/subscriptions", &[JSON], outside.to_string()).text().contains("allow-outbound")
    );
    site.assert_keeps_secrets();
}

#[test]
fn a_server_that_announces_too_much_or_goes_silent_is_left() {
    let site = Site::start("delivery.timeout = 1");
    for (id, answer, cause) in
        [("large", "MSG a 1 60000000\r\n", "more than a reply may have"), ("silent", "PONG\r\n", "time-out")]
    {
        let (listener, (closed, closings)) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), std::sync::mpsc::channel());
        let to = format!("nats://{}/a?jetstream=false", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            listener.incoming().flatten().try_for_each(|mut socket| {
                drop(socket.write_all(b"INFO {\"max_payload\": 4096, \"headers\": true}\r\n"));
                drop(BufReader::new(&socket).read_line(&mut String::new()));
                drop(socket.write_all(answer.as_bytes()));
                drop(socket.read_to_end(&mut Vec::new()));
                closed.send(())
            })
        });
        send(&site, id, to, json!({}));
        site.await_error(id, cause);
        eventually("the broker has closed the socket", || closings.try_recv().is_ok());
        assert_eq!(site.shown(id)["counts"]["delivered"], 0);
    }
}
