//! MQTT against Mosquitto, and against scripts for what Mosquitto does not do.

mod loops;
mod scripted;
pub mod server;

use std::ops::Range;

use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Publish, PublishProperties};

use self::server::{DURABLE, Device, Mosquitto, number_in};
use super::*;
use crate::requests::{answer_with, ask, configure, heard, listen, next};

const VERSIONS: [&str; 2] = ["5", "3.1.1"];

fn source(id: &str, from: &str, topic: &str) -> String {
    format!("[[source]]\nid = '{id}'\nfrom = '{from}'\ntopic = '{topic}'\n")
}

fn user_property<'a>(message: &'a Publish, name: &str) -> Option<&'a str> {
    let all = &message.properties.as_ref()?.user_properties;
    all.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
}

fn await_source_error(site: &Site, id: &str, cause: &str) {
    let has_it = |it: &Value| it["id"] == id && it["last_error"]["detail"].to_string().contains(cause);
    eventually(&format!("{id} fails with {cause:?}"), || site.sources().iter().any(has_it));
}

/// It keeps a subscriber to `out` connected, since Mosquitto acknowledges a message after it has passed it on, and before
/// it has saved it.
struct Plant {
    server: Mosquitto,
    reader: Device,
    heard: Vec<Publish>,
}

impl Plant {
    fn new() -> Self {
        let server = Mosquitto::start(DURABLE);
        let mut reader = server.session("reader");
        reader.subscribe("out");
        reader.await_saving();
        Self { server, reader, heard: Vec::new() }
    }
}

impl Remote for Plant {
    fn put(&mut self, numbers: Range<u64>) {
        let mut device = self.server.client();
        numbers.for_each(|n| device.publish("sensors/a", n));
        device.await_saving();
    }

    fn take(&mut self) -> Vec<u64> {
        self.heard.drain(..).chain(self.reader.take()).map(|message| number_in(&message)).collect()
    }

    fn crash(&mut self) {
        self.server.daemon.end("KILL");
        self.heard.extend(self.reader.remains());
    }

    fn recover(&mut self) {
        self.server.resume();
        self.reader = self.server.session("reader");
    }
}

#[test]
fn a_source_brings_all_through_kills() {
    for version in VERSIONS {
        let mut plant = Plant::new();
        let from = plant.server.url(&format!("sensors/+?version={version}"));
        brings_all_through_kills(&mut Site::start(&source("plant", &from, "/sensors")), &mut plant, 60);
    }
}

#[test]
fn a_subscription_sends_all_through_kills() {
    for version in VERSIONS {
        let (mut plant, mut site) = (Plant::new(), Site::start(""));
        site.subscribe(
            json!({"id": "out", "topic": "/out", "to": plant.server.url(&format!("out?version={version}"))}),
        );
        sends_all_through_kills(&mut site, &mut plant, 60);
    }
}

#[test]
fn properties_cross_both_ways_and_a_bad_message_blocks_nothing() {
    let server = Mosquitto::start("");
    let all = source("all", &server.url("in/#"), "/in") + "subtopics = true\n";
    let shared = source("shared", &server.url("$share/group/jobs/+?qos=0"), "/jobs");
    let site = Site::start(&["limits.request_bytes = 100000\n", &all, &shared].concat());
    site.subscribe(json!({"topic": "/in/#", "to": server.url("out/{{event.topic}}?retain=true"), "headers": {"by": "us"}}));
    let (mut device, mut reader) = (server.client(), server.subscriber("out/#"));
    let properties = PublishProperties {
        content_type: Some("application/json".into()),
        user_properties: vec![("site".into(), "Tromsø".into()), ("mqtt-topic".into(), "forged".into())],
        response_topic: Some("answers/7".into()),
        correlation_data: Some(vec![0, 255].into()),
        message_expiry_interval: Some(600),
        ..PublishProperties::default()
    };
    device.send("in/broken", "{", properties.clone());
    device.send("in/large", &"x".repeat(200_000), PublishProperties::default());
    device.send("in/a/b", r#"{"n": 1}"#, properties.clone());

    let (event, reports) = (site.events(1).remove(0), site.reports(2));
    assert_eq!((&event["topic"], &event["content_type"]), (&json!("/in/a/b"), &json!("application/json")));
    assert_eq!(
        event["headers"],
        json!({"site": "Tromsø", "mqtt-topic": "in/a/b", "reply-to": "answers/7", "correlation-id": "base64:AP8="})
    );
    assert_eq!(reports[0]["event"]["body"], "{");
    assert_eq!(reports[1]["event"]["headers"]["mqtt-topic"], "in/large");
    assert!(text(&reports[1]["detail"]).contains("over the limit of 100000"), "{}", reports[1]);

    let sent = reader.receive();
    assert_eq!(
        (&sent.topic[..], sent.qos, sent.retain, number_in(&sent)),
        (&b"out/in/a/b"[..], QoS::AtLeastOnce, true, 1)
    );
    assert_eq!(
        ["site", "by", "triplewire-uid"].map(|name| user_property(&sent, name)),
        [Some("Tromsø"), Some("us"), event["uid"].as_str()]
    );
    let crossed = sent.properties.unwrap();
    assert!((500..=600).contains(&crossed.message_expiry_interval.unwrap()));
    assert_eq!(
        (crossed.content_type, crossed.response_topic, crossed.correlation_data),
        (properties.content_type, properties.response_topic, properties.correlation_data)
    );

    device.publish("jobs/x", 2);
    assert_eq!(site.events(2)[1]["topic"], "/jobs");
}

#[test]
fn a_session_follows_the_file_and_its_loss_is_a_gap() {
    for version in VERSIONS {
        let mut server = Mosquitto::start("log_type all\n");
        let mut device = server.client();
        device.retain("a/kept", 0);
        let following =
            |filter: &str| source("s", &server.url(&format!("{filter}?version={version}")), "/in");
        let brought = |site: &Site, last: u64| {
            eventually("the last has come", || site.events(1).iter().any(|event| number(event) == last));
            let mut all = Vec::from_iter(site.events(1).iter().map(number));
            // Those before a kill may not have been acknowledged. The retained one has been.
            let mut seen = std::collections::HashSet::new();
            all.retain(|n| *n == 0 || seen.insert(*n));
            all
        };
        let mut site = Site::start(&following("a/+"));
        // Its commit follows the retained message's acknowledgement.
        site.events(1);
        device.publish("a/x", 1);
        assert_eq!(brought(&site, 1), [0, 1]);
        site.kill();
        site.resume();
        site.await_sources("connected");
        device.publish("a/x", 2);
        assert_eq!(brought(&site, 2), [0, 1, 2], "{version}");

        site.kill();
        site.configure(&following("b/+"));
        site.resume();
        eventually("the old filter is dropped", || server.daemon.output().contains("Received UNSUBSCRIBE"));
        device.publish("a/x", 3);
        device.publish("b/x", 4);
        assert_eq!(brought(&site, 4), [0, 1, 2, 4]);
        assert_eq!(site.reports(0).len(), 0);

        server.daemon.end("KILL");
        server.resume();
        let gap = site.reports(1).remove(0);
        assert!(gap["stage"] == "gap" && text(&gap["detail"]).contains("has lost the session"), "{gap}");
        site.await_sources("connected");
        server.client().publish("b/x", 5);
        brought(&site, 5);
        assert_eq!(site.reports(1).len(), 1);
    }
}

#[test]
fn a_source_waits_for_its_mapping_and_a_misplaced_key_is_named() {
    let server = Mosquitto::start("");
    let right = source("s", &server.url("a"), "/in");
    let mut site = Site::start(&right);
    site.kill();
    server.client().publish("a", 1);
    site.configure(&format!("{right}mapping = 'misspelt'\n"));
    site.resume();
    await_source_error(&site, "s", "no mapping named");
    assert_eq!(site.sources()[0]["state"], "retrying");
    site.kill();
    site.configure(&right);
    site.resume();
    assert_eq!((number(&site.events(1)[0]), site.reports(0).len()), (1, 0));

    let refusal = Site::refusal(&source("s", &server.url(&format!("a?password={PASSWORD}")), "/in"));
    assert!(refusal.contains("`password` must be a key of the source"), "{refusal}");
}

#[test]
fn requests_go_both_ways() {
    let server = Mosquitto::start("max_packet_size 4000\n");
    let site = Site::start(&source("asked", &server.url("asked/#"), "/asked"));
    for topic in ["/asked", "/q"] {
        configure(&site, topic, json!({"kind": "request"}));
    }
    let mut caller = server.subscriber("asked/answers");
    let mut call = |handle: &mut dyn FnMut()| {
        let (response_topic, correlation_data) = (Some("asked/answers".into()), Some(vec![0, 255].into()));
        caller.send(
            "asked/price",
            r#"{"n": 1}"#,
            PublishProperties { response_topic, correlation_data, ..Default::default() },
        );
        handle();
        let reply = caller.receive();
        assert_eq!(reply.properties.as_ref().unwrap().correlation_data.as_deref(), Some(&[0, 255][..]));
        reply
    };
    assert!(user_property(&call(&mut || {}), "reply_error").is_some());
    let mut handler = listen(&site, "/v1/topics/asked");
    let mut answer = |body: &str| {
        let response = answer_with(&site, &next(&mut handler), &[JSON, ("Event-Header-unit", "kr")], body);
        assert_eq!(response.status, 204);
    };
    let reply = call(&mut || answer(r#"{"n": 3}"#));
    assert_eq!((number_in(&reply), user_property(&reply, "unit")), (3, Some("kr")));
    let refusal = call(&mut || answer(&json!({"n": "x".repeat(5000)}).to_string()));
    assert!(String::from_utf8_lossy(&refusal.payload).contains("takes at most 4000"), "{refusal:?}");

    let mut service = server.subscriber("service");
    site.subscribe(json!({"topic": "/q", "to": server.url("service")}));
    for n in [1, 2] {
        let (asking, request) = (ask(&site, n), service.receive());
        let body = json!({"n": number_in(&request) * 10}).to_string();
        let address = request.properties.unwrap().response_topic.unwrap();
        let properties = PublishProperties {
            content_type: Some("application/json".into()),
            user_properties: vec![("unit".into(), "kr".into())],
            ..PublishProperties::default()
        };
        service.send(&address, &body, properties.clone());
        let response = heard(asking);
        assert_eq!((response.json(200), response.header("event-header-unit")), (json!({"n": n * 10}), "kr"));
        // A second reply must not answer the next request.
        service.send(&address, &body, properties);
    }
}

#[test]
fn a_server_s_limits_are_kept_and_an_event_s_text_stays_text() {
    let server = Mosquitto::start("max_packet_size 4000\nmessage_size_limit 2000\nmax_inflight_messages 2\n");
    let (site, mut reader) = (Site::start(""), server.subscriber("#"));
    let query = "SELECT ?name { tw:this f:name ?name }";
    site.subscribe(json!({"id": "out", "topic": "/out", "sparql": query, "to": server.url("{{name}}/x")}));
    let named = |name: &str, padding| format!("{}\n", json!({"name": name, "padding": "x".repeat(padding)}));
    let mut lines =
        [named("packet", 5000), named("payload", 2500), named("", 0), named("$SYS/+/#\0\n\u{ffff}", 0)]
            .concat();
    lines += &named("plain", 0).repeat(30);
    site.send("POST /v1/topics/out", &[LINES], lines).json(200);
    site.await_delivery("out");
    let topics =
        Vec::from_iter(reader.take().iter().map(|it| String::from_utf8_lossy(&it.topic).into_owned()));
    assert_eq!(topics, [vec!["%24SYS%2F%2B%2F%23%00%0A%EF%BF%BF/x"], vec!["plain/x"; 30]].concat());
    let reports = site.reports(3);
    for (report, cause) in reports.iter().zip(["takes at most 4000", "packet too large", "has no value"]) {
        assert!(text(&report["detail"]).contains(cause), "{reports:?}");
    }

    let headers = [JSON, ("Event-Header-note", "a%0Ab"), ("Event-Header-reply-to", "a/+")];
    site.send("POST /v1/topics/out", &headers, json!({"name": "a"}).to_string()).json(200);
    let sent = reader.receive();
    assert_eq!(["note", "reply-to"].map(|name| user_property(&sent, name)), [Some("a%0Ab"), Some("a/+")]);

    let plain = Mosquitto::start("max_qos 0\nretain_available false\n");
    let mut reader = plain.subscriber("a");
    site.subscribe(json!({"id": "plain", "topic": "/plain", "to": plain.url("a")}));
    site.subscribe(json!({"id": "kept", "topic": "/plain", "to": plain.url("b?retain=true")}));
    site.publish("/plain", 1);
    assert_eq!(number_in(&reader.receive()), 1);
    site.await_delivery("plain");
    site.await_error("kept", "retains no messages");

    for (to, status, cause) in [
        (format!("mqtt://127.0.0.2:{}/a", server.port), 400, "127.0.0.2"),
        (server.url("a/+"), 400, "no `+` or `#`"),
        (server.url(""), 400, "must end in a topic"),
        (server.url("a?qos=2"), 400, "`qos` must be one of 0, 1"),
        (server.url("a?retian=true"), 400, "did you mean `retain`"),
        (server.url("a?client_id=triplewire-s-x"), 400, "is for sources"),
    ] {
        site.send("POST /v1/subscriptions", &[JSON], json!({"topic": "/a", "to": to}).to_string())
            .problem(status, cause);
    }
}

#[test]
fn tls_and_credentials_are_checked_and_kept_secret() {
    let (daemon, files, port) = (Daemon::new(), Certificates::new(&["127.0.0.1"]), free_port());
    std::fs::write(daemon.path("users"), format!("ada:{PASSWORD}\n")).unwrap();
    std::fs::write(daemon.path("rights"), "user ada\ntopic readwrite open/#\n").unwrap();
    assert!(
        Daemon::command("mosquitto_passwd").args(["-U", &daemon.path("users")]).status().unwrap().success()
    );
    let [authority, server_pem, server_key, certificate, key] =
        ["authority.pem", "server.pem", "server.key", "client.pem", "client.key"]
            .map(|name| files.path(name));
    let settings = format!(
        "password_file users\nacl_file rights\nlistener {port} 127.0.0.1\ncafile {authority}\n\
         certfile {server_pem}\nkeyfile {server_key}\nrequire_certificate true\n"
    );
    let _server = Mosquitto::start_in(daemon, &settings);
    let url = |password: &str, rest: &str| format!("mqtts://ada:{password}@127.0.0.1:{port}/{rest}");
    let (wrong, keys) = (format!("{PASSWORD}x"), format!("certificate = '{certificate}'\nkey = '{key}'\n"));
    let trusting = format!("authorities = '{authority}'\n{keys}");
    let mut site = Site::new(
        &[
            source("right", &url(PASSWORD, "open/#"), "/in") + &trusting,
            source("wrong", &url(&wrong, "open/#"), "/in") + &trusting,
            source("wrong-3", &url(&wrong, "open/#?version=3.1.1"), "/in") + &trusting,
            source("stranger", &url(PASSWORD, "open/#"), "/in") + &keys,
        ]
        .concat(),
    );
    site.resume();
    await_source_error(&site, "wrong", "refused the connection: not authorised");
    await_source_error(&site, "wrong-3", "refused the connection: not authorised");
    await_source_error(&site, "stranger", "TLS");
    eventually("one is connected", || site.sources()[0]["state"] == "connected");

    let login = json!({"authorities": files.pem("authority.pem"), "certificate": files.pem("client.pem"), "key": files.pem("client.key")});
    for (id, to) in [
        ("right", url(PASSWORD, "open/a")),
        ("wrong", url(&wrong, "open/b")),
        ("closed", url(PASSWORD, "closed")),
    ] {
        site.subscribe(json!({"id": id, "topic": "/out", "to": to, "login": login}));
    }
    site.subscribe(json!({"id": "in", "topic": "/in"}));
    site.publish("/out", 1);
    assert_eq!(number(&site.notifications("in", 1)[0]), 1);
    site.await_error("wrong", "refused the connection: not authorised");
    site.await_error("closed", "refused a message: not authorised");
    assert_eq!((&site.shown("closed")["backlog"], site.reports(0).len()), (&json!(1), 0));
    site.assert_keeps_secrets();
}
