//! Messages that go out and come back in.

use super::*;
use crate::requests::template;

#[test]
fn out_and_back_in_does_not_loop() {
    let server = Mosquitto::start("");
    // The source's version, the subscription's, the topic that it comes back to, and whether a template makes it.
    let mut cases = Vec::new();
    for (hears, sends) in [("5", "5"), ("3.1.1", "3.1.1"), ("5", "3.1.1"), ("3.1.1", "5")] {
        cases.extend(
            [("same", false), ("other", false), ("same", true)]
                .map(|(back, is_made)| (hears, sends, back, is_made)),
        );
    }
    let sources = cases.iter().enumerate().map(|(case, (hears, _, back, _))| {
        source(
            &format!("s{case}"),
            &server.url(&format!("{case}/#?version={hears}")),
            &format!("/{case}/{back}"),
        )
    });
    let site = Site::start(&sources.collect::<String>());
    let (mut device, mut reader) = (server.client(), server.subscriber("+/out"));
    for (case, (_, sends, _, is_made)) in cases.iter().enumerate() {
        let to = server.url(&format!("{case}/out?version={sends}"));
        let mut subscription = json!({"id": format!("out{case}"), "topic": format!("/{case}/#"), "to": to});
        if *is_made {
            subscription["transform"] = template(r#"{"n": 1, "of": "{{event.uid}}"}"#);
        }
        site.subscribe(subscription);
        site.publish(&format!("/{case}/same"), 1);
        site.await_delivery(&format!("out{case}"));
        // It comes behind the echo, so whatever that led to is in the journal once it has come.
        device.publish(&format!("{case}/in"), 2);
        let is_it = |event: &Value| event["headers"]["mqtt-topic"] == format!("{case}/in");
        eventually("another's message has come", || site.events(1).iter().any(is_it));
        site.await_delivery(&format!("out{case}"));
    }
    let sent = reader.take();
    for (case, details) in cases.iter().enumerate() {
        let count = sent.iter().filter(|message| message.topic == format!("{case}/out")).count();
        assert_eq!(count, 2, "{details:?}");
    }
    assert_eq!(site.reports(0), [] as [Value; 0]);
}

#[test]
fn a_report_on_a_subscription_s_own_message_is_not_sent_again() {
    let server = Mosquitto::start("");
    let cases = [("5", "/five"), ("3.1.1", "/three"), ("5", "/aside")];
    let url = |version, topic: &str| server.url(&format!("{}?version={version}", &topic[1..]));
    let sources = cases.map(|(version, topic)| {
        let keys = format!("errors = '/errors{topic}'\ncontent_type = 'application/json'\nmapping = 'rss'\n");
        source(&topic[1..], &url(version, topic), topic) + &keys
    });
    let (site, mut device) = (Site::start(&sources.concat()), server.client());
    configure(&site, "/aside", json!({"invalid": "/errors/aside"}));
    for (version, topic) in cases {
        let (name, errors) = (&topic[1..], format!("/errors{topic}"));
        let (out, transform) = (format!("{name}-out"), template(r#"{"of": "{{event.uid}}"}"#));
        site.subscribe(json!({"id": name, "topic": errors}));
        site.subscribe(
            json!({"id": out, "topic": errors, "to": url(version, topic), "transform": transform}),
        );
        // Neither it nor the message that its report leads to can be lifted.
        device.publish(name, 1);
        site.notifications(name, 2);
        site.await_delivery(&out);
        assert_eq!(site.shown(&out)["counts"]["delivered"], 1, "{topic}");
    }
}

#[test]
fn subscriptions_that_transform_each_other_s_messages_are_stopped() {
    let (server, ids) = (Mosquitto::start(""), ["a", "b", "c", "d"]);
    let site = Site::start(&format!("limits.reentries = 2\n{}", source("s", &server.url("#"), "/t")));
    for id in ids {
        let transform = template(r#"{"of": "{{event.uid}}"}"#);
        site.subscribe(json!({"id": id, "topic": "/t", "to": server.url(id), "transform": transform}));
    }
    site.publish("/t", 1);
    for id in ids {
        let is_its = |report: &Value| report["subscription"] == id && report["stage"] == "loop";
        eventually("it is stopped", || site.reports(1).iter().any(is_its));
        site.await_delivery(id);
        let delivered = site.shown(id)["counts"]["delivered"].as_u64().unwrap();
        assert!((1..=3).contains(&delivered), "{id} has sent {delivered}");
    }
}
