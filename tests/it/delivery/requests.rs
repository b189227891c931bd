//! What a webhook's request holds, and what is shown of its credentials.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;

use super::endpoint::Request;
use super::*;

const BODY: &str = r#"{"n": 7, "note": "a \"b\" & ü"}"#;

#[track_caller]
fn assert_signed(request: &Request, secret: &Value) {
    let key = BASE64_STANDARD.decode(text(secret).strip_prefix("whsec_").unwrap()).unwrap();
    let signature = request.header("webhook-signature").strip_prefix("v1,").unwrap();
    let (id, seconds) = (request.header("webhook-id"), request.header("webhook-timestamp"));
    let signed = [format!("{id}.{seconds}.").as_bytes(), &request.body].concat();
    let key = hmac::Key::new(hmac::HMAC_SHA256, &key);
    hmac::verify(&key, &signed, &BASE64_STANDARD.decode(signature).unwrap()).expect("it is signed");
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert!(now.abs_diff(seconds.parse().unwrap()) < 300, "{seconds} is not the time in seconds");
}

#[test]
fn each_format_is_sent_and_signed() {
    let broker = start(&[]);
    let hooks = ["notification", "raw", "cloudevents", "form"].map(|format| {
        let endpoint = Endpoint::start();
        let keys = json!({"id": format, "format": format, "sparql": "SELECT ?n { tw:this f:n ?n }"});
        (put(&broker, &with(hook(&endpoint), keys)).json(201)["secret"].take(), endpoint)
    });
    let headers = [JSON, ("Event-Id", "e1"), ("Event-Header-Priority", "high")];
    let uid = broker.send("POST /v1/topics/t", &headers, BODY).json(200)["events"][0]["uid"].take();
    let [notification, raw, cloud, form] = hooks.map(|(secret, endpoint)| {
        let request = endpoint.take();
        assert_signed(&request, &secret);
        assert_eq!((&*request.line, request.header("webhook-id")), ("POST /hook HTTP/1.1", text(&uid)));
        request
    });
    assert_eq!(
        [&notification, &raw, &cloud, &form].map(|request| request.header("content-type")),
        [JSON.1, JSON.1, "application/cloudevents+json", "application/x-www-form-urlencoded"]
    );

    let notification = notification.json();
    assert_eq!(
        ["subscription", "id", "topic", "body"].map(|key| text(&notification[key])),
        ["notification", "e1", "/t", BODY]
    );
    assert_eq!(notification["bindings"][0]["n"]["value"], "7");

    assert_eq!(raw.body, BODY.as_bytes());
    assert_eq!(
        ["event-id", "event-header-priority", "triplewire-topic"].map(|name| raw.header(name)),
        ["e1", "high", "/t"]
    );

    let cloud = cloud.json();
    assert_eq!(
        ["specversion", "id", "source", "subject"].map(|key| text(&cloud[key])),
        ["1.0", text(&uid), "/t", "e1"]
    );
    assert_eq!(
        (&cloud["data"], &parsed(&cloud["bindings"])),
        (&parsed(&BODY.into()), &notification["bindings"])
    );

    let form: BTreeMap<_, _> = form_urlencoded::parse(&form.body).into_owned().collect();
    assert_eq!(
        ["uid", "body", "headers"].map(|key| &*form[key]),
        [text(&uid), BODY, r#"{"priority":"high"}"#]
    );
}

#[test]
fn bytes_that_are_not_text_arrive_whole() {
    let (broker, raw, cloud) = (start(&[]), Endpoint::start(), Endpoint::start());
    broker.subscribe(with(hook(&raw), json!({"format": "raw"})));
    broker.subscribe(with(hook(&cloud), json!({"id": "cloud", "format": "cloudevents"})));
    let (content_type, body) = ("application/xml; charset=iso-8859-1", b"<a>\xe9</a>");
    broker.send("POST /v1/topics/t", &[("Content-Type", content_type)], body).json(200);
    let raw = raw.take();
    assert_eq!((raw.header("content-type"), &*raw.body), (content_type, &body[..]));
    assert_eq!(cloud.take().json()["data_base64"], BASE64_STANDARD.encode(body));
}

#[test]
fn credentials_are_used_and_never_shown_again() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    let subscription = with(hook(&endpoint), json!({"headers": {"Authorization": "Bearer s3cret"}}));
    broker.subscribe(json!({"id": "errors", "topic": "/errors"}));
    let mut created = put(&broker, &subscription).json(201);
    let secret = created["secret"].take();
    let replaced = put(&broker, &with(subscription, json!({"topic": "/t/#"}))).json(200);

    let broker = restart(broker, &[]);
    broker.publish("/t", 1);
    let request = endpoint.next().answer(400);
    assert_eq!(request.header("authorization"), "Bearer s3cret");
    assert_signed(&request, &secret);
    let shown = shown_with(&broker, "hook", "/counts/failed", 1);
    for answer in [created, replaced, shown, broker.get("/v1/subscriptions"), broker.pull("errors")] {
        let answer = answer.to_string();
        assert!(
            answer.contains("hook") && !answer.contains("s3cret") && !answer.contains("whsec_"),
            "{answer}"
        );
    }
}

#[test]
fn a_secret_can_be_chosen_and_each_of_many_gets_its_own() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    let lines = format!("{}\n{}", hook(&endpoint), with(hook(&endpoint), json!({"id": "b", "topic": "/b"})));
    let saved = broker.send("POST /v1/subscriptions", &[LINES], lines).json(201)["subscriptions"].take();
    assert_ne!(text(&saved[0]["secret"]), text(&saved[1]["secret"]));
    broker.publish("/b", 1);
    assert_signed(&endpoint.take(), &saved[1]["secret"]);

    let chosen = json!(format!("whsec_{}", BASE64_STANDARD.encode([9; 24])));
    put(&broker, &with(hook(&endpoint), json!({"secret": chosen}))).json(200);
    broker.publish("/t", 1);
    assert_signed(&endpoint.take(), &chosen);
    put(&broker, &with(hook(&endpoint), json!({"secret": "whsec_AAAA"}))).problem(400, "24 to 64 bytes");
}

#[test]
fn https_needs_a_trusted_certificate_for_its_host() {
    let ((trusted, pem), (misnamed, other_pem)) =
        (Endpoint::secure("127.0.0.1"), Endpoint::secure("a.example"));
    let (unknown, _) = Endpoint::secure("127.0.0.1");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, pem + &other_pem).unwrap();
    let broker = start(&[("DELIVERY_AUTHORITIES", file.path().to_str().unwrap())]);
    for (id, endpoint) in [("trusted", &trusted), ("misnamed", &misnamed), ("unknown", &unknown)] {
        broker.subscribe(with(hook(endpoint), json!({"id": id})));
    }
    broker.publish("/t", 1);
    assert_eq!(trusted.take().number(), 1);
    for (id, endpoint) in [("misnamed", misnamed), ("unknown", unknown)] {
        failing_with(&broker, id, "certificate");
        assert!(endpoint.waiting().is_none());
    }
}

#[test]
fn a_template_shapes_a_journal_that_is_read() {
    let broker = start(&[]);
    let template = "<p id='{{event.id}}'>{{note}}{{header.missing}}</p>";
    broker.subscribe(json!({"id": "s", "sparql": "SELECT ?note { tw:this f:note ?note }",
        "transform": {"template": template, "content_type": "text/html"}}));
    broker.send("POST /v1/topics/t", &[JSON, ("Event-Id", "'>")], BODY).json(200);
    let read = broker.pull("s")["events"][0].take();
    assert_eq!(read["content_type"], "text/html");
    assert_eq!(read["body"], "<p id='&#39;&gt;'>a &quot;b&quot; &amp; ü</p>");
}
