//! Where a rule's outputs go, what they carry, and how loops and failures end.

use serde_json::{Value, json};

use super::transforms::{awaited, start, xslt};
use crate::delivery::endpoint::Endpoint;
use crate::service::harness::*;
use crate::service::values::body;

fn listen(broker: &Client, id: &str, topic: &str) {
    broker.subscribe(json!({"id": id, "topic": topic}));
}

/// A rule that makes `{"n": n + 1}` of `{"n": n}`, where `test` holds.
fn step(id: &str, from: &str, to: &str, test: &str) -> Value {
    json!({
        "id": id, "topic": from, "to": to,
        "sparql": format!("SELECT (?n + 1 AS ?next) {{ tw:this f:n ?n FILTER({test}) }}"),
        "transform": {"template": r#"{"n": {{next}}}"#, "content_type": "application/json"},
    })
}

/// One that makes `{"n": 0, "item": i}` for each of `items`.
fn splitter(from: &str, to: &str) -> Value {
    json!({
        "id": "split", "topic": from, "to": to, "sparql": "SELECT ?item { tw:this f:items ?item } ORDER BY ?item",
        "transform": {"template": r#"{"n": 0, "item": {{item}}}"#, "content_type": "application/json", "each": true},
    })
}

/// An output for each member of an array, to the topic that it names.
fn router() -> Value {
    xslt(
        "",
        "<tw:outputs><xsl:for-each select='/json/item'>\
           <tw:output topic='{to}' content-type='application/json'><xsl:value-of select='body'/></tw:output>\
         </xsl:for-each></tw:outputs>",
    )
}

fn count(broker: &Client, id: &str, what: &str) -> u64 {
    broker.get(&format!("/v1/subscriptions/{id}"))["counts"][what].as_u64().unwrap()
}

/// Waits until rules have no backlog, and have done nothing since the last look.
fn come_to_rest(broker: &Client, ids: &[&str]) {
    let mut last = Vec::new();
    eventually("the rules come to rest", || {
        let now = Vec::from_iter(ids.iter().map(|id| broker.get(&format!("/v1/subscriptions/{id}"))));
        std::mem::replace(&mut last, now.clone()) == now && now.iter().all(|shown| shown["backlog"] == 0)
    });
}

#[test]
fn each_output_has_its_own_topic_id_headers_and_type() {
    let broker = start(&[]);
    let template = "<tw:outputs><xsl:for-each select='/json/lines/item'>\
          <tw:output topic='/out/{sku}' id='line-{position()}'><tw:header name='Stage'>split</tw:header>\
            <tw:json><xsl:copy-of select='*'/></tw:json></tw:output></xsl:for-each>\
          <tw:output><tw:header name='stage'/><tw:header name='correlation-id'/>\
            <total xmlns='urn:t'><xsl:value-of select='sum(//n)'/></total></tw:output>\
          <tw:output><tw:header name='correlation-id'>own</tw:header>a &amp; b</tw:output></tw:outputs>";
    broker.subscribe(json!({"topic": "/t", "to": "/out", "transform": xslt("", template)}));
    listen(&broker, "out", "/out/#");
    let order = json!({"lines": [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}]}).to_string();
    let headers = [JSON, ("Event-Header-stage", "new"), ("Event-Header-correlation-id", "o-1")];
    broker.send("POST /v1/topics/t", &headers, order).json(200);

    let outputs = awaited(&broker, "out", 4);
    let shown = |it: &Value| {
        let headers = &it["headers"];
        json!([it["topic"], it["content_type"], it["body"], headers["stage"], headers["correlation-id"]])
    };
    assert_eq!(
        Value::from_iter(outputs.iter().map(shown)),
        json!([
            ["/out/a", "application/json", r#"{"n":1,"sku":"a"}"#, "split", "o-1"],
            ["/out/b", "application/json", r#"{"n":2,"sku":"b"}"#, "split", "o-1"],
            ["/out", "application/xml", r#"<total xmlns="urn:t">3</total>"#, null, "o-1"],
            ["/out", "text/plain; charset=utf-8", "a & b", "new", "own"],
        ])
    );
    assert_eq!([&outputs[1]["id"], &outputs[2]["id"]], [&json!("line-2"), &outputs[2]["uid"]]);
}

#[test]
fn all_outputs_of_an_event_are_published_or_none() {
    use base64::Engine;

    let (broker, password) = (start(&[]), "long enough to pass");
    let send = |user: &str, request: &str, body: Value| {
        let basic =
            format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(format!("{user}:{password}")));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        broker.send(request, &[JSON, ("Authorization", &basic)], body)
    };
    let user = |name, permissions| json!({"name": name, "password": password, "permissions": permissions});
    broker.send("POST /v1/users", &[JSON], user("root", json!({"administer": ["/#"]})).to_string()).json(201);
    let permissions = json!({"subscribe": ["/t", "/errors"], "publish": ["/out/#"], "create": ["/out/#"]});
    send("root", "POST /v1/users", user("owner", permissions)).json(201);
    send("owner", "POST /v1/subscriptions", json!({"topic": "/t", "to": "/out", "transform": router()}))
        .json(201);
    send("owner", "POST /v1/subscriptions", json!({"id": "errors", "topic": "/errors"})).json(201);
    send("root", "POST /v1/subscriptions", json!({"id": "out", "topic": "/+/+"})).json(201);

    let output = |to: &str, n: u64| json!({"to": to, "body": json!({"n": n}).to_string()});
    for outputs in [
        json!([output("/out/a", 1), output("/other/a", 2)]),
        json!([output("/out/a", 3), {"to": "/out/a", "body": "{\"n\": "}]),
        json!([]),
        json!([output("/out/a", 4), output("/out/b", 5)]),
    ] {
        send("root", "POST /v1/topics/t", outputs).json(200);
    }
    assert_eq!(
        numbers(&send("root", "GET /v1/subscriptions/out/events?wait=50", Value::Null).json(200)),
        [4, 5]
    );
    let reports = send("owner", "GET /v1/subscriptions/errors/events", Value::Null).json(200);
    let details =
        Vec::from_iter(reports["events"].as_array().unwrap().iter().map(|it| body(it)["detail"].take()));
    assert_eq!(details.len(), 2, "{details:?}");
    assert!(text(&details[0]).contains("`publish` on /other/a"), "{details:?}");
    assert!(text(&details[1]).contains("/out/a cannot take it"), "{details:?}");
}

#[test]
fn an_output_s_own_delay_replaces_the_rule_s() {
    let broker = start(&[]);
    let template = "<tw:outputs><tw:output>the rule's</tw:output><tw:output delay='{/json/n}'>own</tw:output></tw:outputs>";
    broker.subscribe(json!({"topic": "/t", "to": "/out", "delay": 3600, "transform": xslt("", template)}));
    listen(&broker, "out", "/out");
    listen(&broker, "errors", "/errors");
    let causes = [10u64.pow(15), 0, 1].map(|seconds| broker.publish("/t", seconds)["uid"].take());
    assert_eq!(awaited(&broker, "errors", 1)[0]["cause"], causes[0]);
    let outputs = awaited(&broker, "out", 2).into_iter().map(|it| json!([it["cause"], it["body"]]));
    assert_eq!(Value::from_iter(outputs), json!([[causes[1], "own"], [causes[2], "own"]]));
}

#[test]
fn a_reader_and_a_webhook_get_several_outputs_as_one_list() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    broker.subscribe(json!({"id": "read", "topic": "/t", "transform": router()}));
    broker.subscribe(json!({"topic": "/t", "to": endpoint.url, "transform": router()}));
    let mut stream = broker.stream("/v1/subscriptions/read/events", &[]);
    for outputs in
        ["[]", r#"[{"to": "/a", "body": "1"}]"#, r#"[{"to": "/a", "body": "2"}, {"to": "/b", "body": "3"}]"#]
    {
        broker.send("POST /v1/topics/t", &[JSON], outputs).json(200);
    }
    let output = |topic, body| json!({"topic": topic, "content_type": "application/json", "body": body});
    let lists = [json!([]), json!([output("/a", "1")]), json!([output("/a", "2"), output("/b", "3")])];
    assert_eq!(Vec::from_iter(awaited(&broker, "read", 3).iter().map(body)), lists);
    let frames = std::iter::repeat_with(|| stream.frame())
        .filter(|frame| frame.contains_key("data") && !frame.contains_key("event"));
    let streamed = frames.take(3).map(|frame| body(&serde_json::from_str(&frame["data"]).unwrap()));
    assert_eq!(Vec::from_iter(streamed), lists);
    for list in &lists[1..] {
        let request = endpoint.take();
        assert_eq!(
            (request.header("content-type"), &request.json()),
            ("application/vnd.triplewire.outputs+json", list)
        );
    }
}

#[test]
fn several_outputs_are_one_reply() {
    let broker = start(&[]);
    assert!(broker.send("PUT /v1/topics/q", &[JSON], r#"{"kind": "request"}"#).status < 300);
    broker.subscribe(splitter("/q", "reply"));
    let ask = |request| broker.send("POST /v1/topics/q?response=result", &[JSON], request).json(200);
    assert_eq!(ask(r#"{"items": [7]}"#)["item"], 7);
    let list = ask(r#"{"items": [8, 9]}"#);
    assert_eq!([body(&list[0])["item"].take(), body(&list[1])["item"].take()], [8, 9]);
}

#[test]
fn a_chain_shares_a_correlation_id_and_each_event_names_its_cause() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    broker.subscribe(step("one", "/a", "/b", "true"));
    broker.subscribe(step("two", "/b", "/c", "true"));
    broker.subscribe(json!({"topic": "/c", "to": endpoint.url}));
    let sparql = "SELECT ?id { OPTIONAL { GRAPH tw:envelope { tw:this h:correlation-id ?id } } }";
    broker.subscribe(json!({"id": "all", "topic": "/+", "sparql": sparql}));
    let root = broker.publish("/a", 0)["uid"].take();

    let chain = awaited(&broker, "all", 3);
    let shown = |it: &Value| json!([it["cause"], it["hops"], it["bindings"][0]["id"]["value"]]);
    assert_eq!(
        Value::from_iter(chain.iter().map(shown)),
        json!([[null, null, null], [root, 1, root], [chain[1]["uid"], 2, root]])
    );
    let request = endpoint.take();
    let headers =
        ["correlation-id", "cause", "hops"].map(|name| request.header(&format!("triplewire-{name}")));
    assert_eq!(headers, [text(&root), text(&chain[1]["uid"]), "3"]);
}

#[test]
fn a_loop_that_branches_ends_with_a_report_for_each_event_that_is_refused() {
    let broker = start(&[("LIMITS_REENTRIES", "100")]);
    let rules = ["a", "b", "c"];
    rules.iter().for_each(|id| broker.subscribe(step(id, "/t", "/t", "true")));
    listen(&broker, "errors", "/errors");
    let root = broker.publish("/t", 0)["uid"].take();
    come_to_rest(&broker, &rules);

    let made: u64 = rules.iter().map(|id| count(&broker, id, "delivered")).sum();
    assert!((100..3000).contains(&made), "{made}");
    let refused: u64 = rules.iter().map(|id| count(&broker, id, "failed")).sum();
    assert!(refused > 0);
    assert_eq!(broker.get("/v1/subscriptions/errors")["backlog"], refused);
    for report in broker.pull("errors")["events"].as_array().unwrap() {
        assert_eq!((&body(report)["stage"], &report["headers"]["correlation-id"]), (&json!("loop"), &root));
    }

    broker.publish("/t", 0);
    come_to_rest(&broker, &rules);
    assert!(rules.iter().map(|id| count(&broker, id, "delivered")).sum::<u64>() > made + 100);
}

#[test]
fn the_items_of_a_splitter_may_each_go_round_a_few_times() {
    let broker = start(&[("LIMITS_REENTRIES", "10")]);
    broker.subscribe(splitter("/t", "/manage"));
    broker.subscribe(step("manager", "/manage", "/work", "?n < 8"));
    broker.subscribe(step("worker", "/work", "/manage", "true"));
    broker.subscribe(json!({"id": "done", "topic": "/manage", "selector": "n = 8"}));
    broker.send("POST /v1/topics/t", &[JSON], json!({"items": Vec::from_iter(0..200)}).to_string()).json(200);
    awaited(&broker, "done", 200);
    assert_eq!(count(&broker, "manager", "failed") + count(&broker, "worker", "failed"), 0);
}

#[test]
fn a_rule_gets_back_more_of_its_own_parts_than_a_loop_may_have_branches() {
    let broker = start(&[("LIMITS_REENTRIES", "10")]);
    let mut manager = splitter("/manage", "/work");
    manager["sparql"] = "SELECT ?item { { tw:this f:items ?item } UNION { tw:this f:n ?item } }".into();
    manager["transform"]["template"] = r#"{"n": {{item}}}"#.into();
    broker.subscribe(manager);
    broker.subscribe(step("worker", "/work", "/manage", "?n - 10 * FLOOR(?n / 10) < 3"));
    broker.subscribe(json!({"id": "done", "topic": "/work", "sparql": "ASK { tw:this f:n ?n FILTER(STRENDS(STR(?n), '3')) }"}));
    let items = Vec::from_iter((0..200).map(|item| 10 * item));
    broker.send("POST /v1/topics/manage", &[JSON], json!({"items": items}).to_string()).json(200);
    awaited(&broker, "done", 200);
    assert_eq!(count(&broker, "split", "failed") + count(&broker, "worker", "failed"), 0);
}

#[test]
fn a_splitter_that_is_killed_gives_each_output_once() {
    let mut broker = Broker::start(&[]);
    broker.subscribe(splitter("/t", "/out"));
    listen(&broker, "out", "/out");
    for round in 0..3 {
        let items =
            |event: u64| json!({"items": Vec::from_iter(5 * event..5 * event + 5)}).to_string() + "\n";
        broker
            .send(
                "POST /v1/topics/t",
                &[LINES],
                String::from_iter((100 * round..100 * round + 100).map(items)),
            )
            .json(200);
        broker = broker.restart(&[]);
    }
    let items = awaited(&broker, "out", 1500).into_iter().map(|it| body(&it)["item"].as_u64().unwrap());
    assert_eq!(Vec::from_iter(items), Vec::from_iter(0..1500));
}

#[test]
fn a_rule_handles_the_report_of_another_even_at_the_hop_limit() {
    let (broker, endpoint) = (start(&[("LIMITS_HOPS", "3")]), Endpoint::start());
    broker.subscribe(step("ping", "/a", "/b", "true"));
    broker.subscribe(step("pong", "/b", "/a", "true"));
    let template = "<xsl:value-of select='concat(/json/subscription, /json/event/body)'/>";
    broker.subscribe(json!({"topic": "/errors", "to": "/alerts", "transform": xslt("<xsl:output method='text'/>", template)}));
    broker.subscribe(json!({"topic": "/alerts", "to": endpoint.url}));
    broker
        .send("POST /v1/topics/a", &[JSON, ("Event-Header-correlation-id", "c-1")], r#"{"n": 0}"#)
        .json(200);
    let alert = endpoint.take().json();
    assert_eq!((text(&alert["body"]), text(&alert["headers"]["correlation-id"])), (r#"pong{"n": 3}"#, "c-1"));
}

#[test]
fn handlers_that_fail_or_feed_the_failure_come_to_an_end() {
    let broker = start(&[("LIMITS_REENTRIES", "20")]);
    let failing = xslt("", "<xsl:message terminate='yes'>never</xsl:message>");
    broker.subscribe(json!({"id": "work", "topic": "/t", "to": "/out", "transform": failing}));
    broker.subscribe(json!({"id": "broken", "topic": "/errors", "to": "/out", "transform": failing}));
    for id in ["again", "too"] {
        broker
            .subscribe(json!({"id": id, "topic": "/errors", "to": "/t", "transform": {"template": "again"}}));
    }
    listen(&broker, "errors", "/errors");
    broker.publish("/t", 0);
    come_to_rest(&broker, &["work", "broken", "again", "too"]);
    let failed = count(&broker, "work", "failed");
    assert!((20..500).contains(&failed), "{failed}");
    let reports = awaited(&broker, "errors", failed as usize);
    assert!(reports.iter().all(|report| body(report)["subscription"] == "work"));
    assert_eq!(count(&broker, "broken", "failed"), failed);
}
