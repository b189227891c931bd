//! Failures for good: their reports, and sending their events again.

use super::*;

/// Waits for the next report in the subscription `errors`, and gives its uid and body.
fn next_report(broker: &Client) -> (Value, Value) {
    let mut page = broker.get("/v1/subscriptions/errors/events?limit=1&wait=50");
    broker.acknowledge("errors", &page["cursor"]);
    (page["events"][0]["uid"].take(), parsed(&page["events"][0]["body"]))
}

fn retry(broker: &Client, uid: &Value) -> Response {
    broker.send(&format!("POST /v1/events/{}/retry", text(uid)), &[], "")
}

#[test]
fn a_refused_event_is_reported_and_can_be_sent_again_to_that_subscription_alone() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    broker.subscribe(with(hook(&endpoint), json!({"errors": "/failed"})));
    broker.subscribe(json!({"id": "errors", "topic": "/failed"}));
    broker.subscribe(json!({"id": "other", "topic": "/t"}));
    let uid = broker.publish("/t", 1)["uid"].take();
    broker.publish("/t", 2);
    assert_eq!([endpoint.next().answer(422).number(), endpoint.take().number()], [1, 2]);
    let (report, body) = next_report(&broker);
    assert_eq!(
        [&body["stage"], &body["subscription"], &body["event"]["uid"]].map(text),
        ["delivery", "hook", text(&uid)]
    );
    assert!(text(&body["detail"]).contains("422"), "{body}");
    assert_eq!(shown_with(&broker, "hook", "/backlog", 0)["counts"]["failed"], 1);

    let broker = restart(broker, &[]);
    assert_eq!(retry(&broker, &report).json(200), json!({"subscription": "hook", "uid": uid}));
    assert_eq!(endpoint.next().answer(400).header("webhook-id"), uid);
    let (report, _) = next_report(&broker);
    retry(&broker, &report).json(200);
    assert_eq!(endpoint.take().number(), 1);
    assert_eq!(numbers(&broker.pull("other")), [1, 2]);
    broker.subscribe(json!({"id": "replayed", "topic": "/t", "replay": {"last": 9}}));
    assert_eq!(numbers(&broker.pull("replayed")), [1, 2]);
    broker.subscribe(json!({"id": "latest", "topic": "/t", "replay": {"last": 1}}));
    assert_eq!(numbers(&broker.pull("latest")), [2]);

    retry(&broker, &uid).problem(409, "not an error report");
    retry(&broker, &json!("nothing")).problem(404, "no event");
    broker.send("DELETE /v1/subscriptions/hook", &[], "");
    retry(&broker, &report).problem(409, "deleted");
}

#[test]
fn a_failed_event_outlives_retention_and_its_report() {
    let (broker, endpoint) = (start(&[("RETENTION", "1")]), Endpoint::start());
    broker.subscribe(hook(&endpoint));
    broker.subscribe(json!({"id": "errors", "topic": "/errors"}));
    let uid = broker.publish("/t", 1)["uid"].take();
    endpoint.next().answer(400);
    let (report, _) = next_report(&broker);
    let later = broker.publish("/unread", 2)["uid"].take();
    eventually("retention has passed over it", || !broker.is_kept(&later));
    retry(&broker, &report).json(200);
    assert_eq!(endpoint.take().header("webhook-id"), uid);
}

#[test]
fn an_event_is_given_up_before_the_journal_limit_takes_it() {
    // The second try would come after the limit, however slow the machine is.
    let limits = [("JOURNAL_LIMIT", "600"), ("DELIVERY_MIN_BACKOFF", "900"), ("DELIVERY_MAX_BACKOFF", "900")];
    let (broker, endpoint) = (start(&limits), Endpoint::start());
    broker.subscribe(hook(&endpoint));
    broker.subscribe(json!({"id": "errors", "topic": "/errors"}));
    broker.publish("/t", 1);
    endpoint.next().answer(503);
    let (report, body) = next_report(&broker);
    assert!(
        text(&body["detail"]).contains("journal limit") && text(&body["detail"]).contains("503"),
        "{body}"
    );
    control(&broker, "hook", "resume");
    retry(&broker, &report).json(200);
    assert_eq!(endpoint.take().number(), 1);
}

#[test]
fn events_that_reach_the_journal_limit_during_a_try_can_be_sent_again() {
    let limits = [("JOURNAL_LIMIT", "5"), ("RETENTION", "1"), ("DELIVERY_TIMEOUT", "3600")];
    let (broker, endpoint) = (start(&limits), Endpoint::start());
    broker.subscribe(hook(&endpoint));
    broker.subscribe(json!({"id": "errors", "topic": "/errors"}));
    broker.subscribe(json!({"id": "clock", "topic": "/later"}));
    broker.send("POST /v1/topics/t", &[LINES], "{\"n\": 1}\n{\"n\": 2}").json(200);
    endpoint.next().answer(503);
    let hanging = endpoint.next();
    broker.publish("/later", 0);
    shown_with(&broker, "clock", "/counts/lost", 1);
    hanging.answer(503);
    let reports = [(); 2].map(|()| next_report(&broker));
    assert_eq!(reports.each_ref().map(|(_, body)| text(&body["stage"])), ["delivery"; 2]);
    assert_eq!(shown_with(&broker, "hook", "/counts/failed", 2)["counts"]["lost"], 0);
    retry(&broker, &reports[1].0).json(200);
    assert_eq!(endpoint.take().number(), 2);
}

#[test]
fn events_that_went_during_a_pause_are_reported_as_a_gap() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    broker.subscribe(hook(&endpoint));
    broker.subscribe(json!({"id": "errors", "topic": "/errors"}));
    control(&broker, "hook", "pause");
    let brief = broker.send("POST /v1/topics/t", &[JSON, ("Event-Expires", "1")], r#"{"n": 1}"#).json(200);
    broker.publish("/t", 2);
    eventually("it has expired", || !broker.is_kept(&brief["events"][0]["uid"]));
    control(&broker, "hook", "resume");
    assert_eq!(endpoint.take().number(), 2);
    let (report, body) = next_report(&broker);
    assert_eq!((&body["stage"], &body["event"]), (&json!("gap"), &Value::Null));
    retry(&broker, &report).problem(409, "gap");
}

#[test]
fn a_failed_transform_is_reported_and_a_retry_uses_the_mended_one() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    let templated = |template: &str| with(hook(&endpoint), json!({"transform": {"template": template}}));
    broker.subscribe(templated(&"{{event.body}}".repeat(2000)));
    broker.subscribe(json!({"id": "errors", "topic": "/errors"}));
    broker.send("POST /v1/topics/t", &[JSON], json!({"a": "x".repeat(10_000)}).to_string()).json(200);
    let (report, body) = next_report(&broker);
    assert_eq!(body["stage"], "transform");
    put(&broker, &templated("in {{event.topic}}")).json(200);
    retry(&broker, &report).json(200);
    assert_eq!(endpoint.take().body, b"in /t");
}

#[test]
fn a_failure_on_a_report_makes_no_report() {
    let (broker, endpoint, alarm) = (start(&[]), Endpoint::start(), Endpoint::start());
    broker.subscribe(hook(&endpoint));
    broker.subscribe(json!({"id": "alarm", "topic": "/errors", "to": alarm.url}));
    broker.subscribe(json!({"id": "errors", "topic": "/errors"}));
    broker.publish("/t", 1);
    endpoint.next().answer(400);
    alarm.next().answer(400);
    shown_with(&broker, "alarm", "/counts/failed", 1);
    assert_eq!(broker.get("/v1/subscriptions/errors")["backlog"], 1);
}
