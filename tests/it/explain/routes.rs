//! `POST /v1/explain` and `POST /v1/lift`.

use serde_json::json;

use super::{Folder, items, texts};
use crate::service::harness::{Broker, JSON, LINES, escape};

const HOT: &str = "ASK { tw:this f:celsius ?c FILTER(?c > 30) }";

#[test]
fn the_route_explains_as_the_command_does_and_publishes_nothing() {
    let broker = Broker::start(&[]);
    let (client, event) = (&broker.client, r#"{"celsius": 31}"#);
    let subscription = json!({"id": "hot", "topic": "/t", "sparql": HOT});
    client.subscribe(subscription.clone());
    let arguments = ["--subscription", &subscription.to_string(), "--topic", "/t", "e.json"];
    let mut expected = Folder::new(&[("e.json", event)]).explain(&arguments).remove(0);
    expected.as_object_mut().unwrap().remove("subscription");
    expected["event"] = "event".into();

    let inline = json!({"body": event, "topic": "/t"});
    for (request, body) in [
        ("POST /v1/explain?subscription=hot&topic=/t", event.to_owned()),
        ("POST /v1/explain", json!({"subscription": "hot", "event": inline}).to_string()),
        ("POST /v1/explain", json!({"subscription": subscription, "event": inline}).to_string()),
    ] {
        let answer = client.send(request, &[JSON], body).json(200);
        assert_eq!((&answer["subscription"], &answer["events"]), (&json!("hot"), &json!([expected])));
    }
    assert_eq!(client.pull("hot")["events"], json!([]));
}

#[test]
fn a_published_event_is_explained_by_its_uid() {
    let broker = Broker::start(&[]);
    let client = &broker.client;
    let receipt =
        client.send("POST /v1/topics/t", &[JSON, ("Event-Header-Priority", "High")], "{}").json(200);
    let query = "ASK { GRAPH tw:envelope { tw:this h:priority 'high' } }";
    let request = json!({"subscription": {"sparql": query}, "event": receipt["events"][0]["uid"]});
    let answer = client.send("POST /v1/explain", &[JSON], request.to_string()).json(200);
    assert_eq!(texts(&answer["events"][0]["conditions"][0]["reasons"], "cause"), ["case"]);
}

#[test]
fn a_routed_event_is_explained_in_the_topic_where_the_subscription_gets_it() {
    let broker = Broker::start(&[]);
    let client = &broker.client;
    client.subscribe(json!({"id": "gather", "topic": "/shop", "to": "/orders/all"}));
    let receipt = client.send("POST /v1/topics/shop", &[JSON], "{}").json(200);
    for (filter, verdict) in [("/shop", "match"), ("/orders/+", "match"), ("/other", "miss")] {
        let request = json!({"subscription": {"topic": filter}, "event": receipt["events"][0]["uid"]});
        let answer = client.send("POST /v1/explain", &[JSON], request.to_string()).json(200);
        assert_eq!(answer["events"][0]["verdict"], verdict, "{filter}");
    }
}

#[test]
fn the_answer_is_json_text_or_a_graph() {
    let broker = Broker::start(&[]);
    let (client, request) = (&broker.client, format!("POST /v1/explain?sparql={}", escape(HOT)));
    let alone = client.send(&request, &[], "").json(200);
    assert_eq!((&alone["arcs"], &alone["events"]), (&json!(["tw:this f:celsius ?c"]), &json!([])));
    let text = client.send(&request, &[("Accept", "text/plain")], r#"{"celsius": 28}"#).text();
    assert!(text.starts_with("event does not match") && text.contains("2 below 30"), "{text}");
    let graph = client.send(&format!("{request}&format=dot"), &[], "");
    assert_eq!(graph.header("content-type"), "text/vnd.graphviz");
    assert!(graph.text().starts_with("digraph {"));

    let many = client.send(&request, &[LINES], "{}\n".repeat(101)).json(200);
    assert_eq!(items(&many["events"]).len(), 100);
    assert_eq!(many["warnings"], json!(["only the first 100 of the document's 101 events are explained"]));
}

#[test]
fn a_bad_request_names_its_cause() {
    let broker = Broker::start(&[]);
    let all = r#""subscription": {"topic": "/#"}"#;
    for (request, body, status, cause) in [
        ("POST /v1/explain", "{\"celsius\": 1}".into(), 400, "the parameter `subscription` or `sparql`"),
        ("POST /v1/explain", r#"{"subscription": {"sparkl": ""}}"#.into(), 400, "did you mean `sparql`?"),
        ("POST /v1/explain", format!(r#"{{{all}, "event": "none"}}"#), 404, "uid"),
        ("POST /v1/explain", format!(r#"{{{all}, "event": {{"body": {{}}}}}}"#), 400, "must be a string"),
        ("POST /v1/explain?subscription=absent", String::new(), 404, "absent"),
        ("POST /v1/explain?subscription=a&sparql=b", String::new(), 400, "not both"),
        ("POST /v1/explain?sparql=ASK", String::new(), 400, "syntax error"),
        ("POST /v1/explain?sparql=ASK%7B%7D", "{".into(), 400, "line 1"),
        ("POST /v1/explain?format=png", String::new(), 400, "`dot`"),
        ("POST /v1/lift?graph=all", "{}".into(), 400, "`envelope`"),
        ("POST /v1/lift", "{".into(), 400, "line 1"),
    ] {
        broker.client.send(request, &[JSON], body).problem(status, cause);
    }
}

#[test]
fn the_route_lifts_as_the_command_does() {
    let broker = Broker::start(&[]);
    let (client, event) = (&broker.client, "<> a <urn:triplewire:hazard:Alert> .");
    let (folder, turtle) = (Folder::new(&[("e.ttl", event)]), ("Content-Type", "text/turtle"));
    for graph in ["default", "asserted", "source"] {
        let lifted = client.send(&format!("POST /v1/lift?graph={graph}&format=nquads"), &[turtle], event);
        assert_eq!(
            lifted.text(),
            folder.run(&["lift", "--graph", graph, "--format", "nquads", "e.ttl"]).output
        );
    }
    let envelope =
        client.send("POST /v1/lift?graph=envelope&topic=/t", &[turtle, ("Event-Header-K", "v")], event);
    assert_eq!(envelope.header("content-type"), "application/trig");
    assert!(
        ["tw:topic \"/t\"", "h:k \"v\""].iter().all(|arc| envelope.text().contains(arc)),
        "{}",
        envelope.text()
    );
    let many =
        client.send("POST /v1/lift", &[LINES, ("Accept", "application/n-quads")], "{\"a\": 1}\n{\"a\": 2}\n");
    assert!(many.text().ends_with("<file:event#2> .\n"), "{}", many.text());
    client.send("GET /v1/topics/t", &[], "").problem(404, "nothing was published");
}
