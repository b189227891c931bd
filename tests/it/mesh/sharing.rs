//! What crosses a mesh, and what does not.

use serde_json::json;

use super::*;
use crate::cluster::metric;
use crate::delivery::endpoint::Endpoint;
use crate::service::harness::{JSON, escape};

const TURTLE: (&str, &str) = ("Content-Type", "text/turtle");

#[test]
fn an_event_reaches_those_who_want_it_as_it_was_published_and_no_others() {
    let mesh = Mesh::new();
    let [a, b, c] = mesh.brokers();
    b.subscribe(
        json!({"id": "high", "topic": "/#", "sparql": "SELECT ?n { tw:this f:n ?n FILTER(?n > 5) }"}),
    );
    c.subscribe(json!({"id": "low", "topic": "/shared/a", "selector": "n < 2"}));
    await_effect(&[&a], &b);
    await_effect(&[&a], &c);
    eventually("the probes have left", || is_done(&a));
    let before = [&b, &c].map(|broker| metric(broker, "mesh_entered_total"));

    let headers = [JSON, ("Event-Id", "seven"), ("Event-Header-colour", "red")];
    let receipt =
        a.send("POST /v1/topics/shared/a", &headers, r#"{ "n" : 7 }"#).json(200)["events"][0].take();
    assert_eq!(receipt["matched"], 0);
    for (topic, n) in
        [("/private", 8), ("/shared/a", 3), ("/shared/b", 1), ("/shared/a", 0), ("/shared/b", 9)]
    {
        a.publish(topic, n);
    }
    eventually("all have left", || is_done(&a));

    let (high, low) = (b.pull("high"), c.pull("low"));
    assert_eq!((numbers(&high), numbers(&low)), (vec![7, 9], vec![0]));
    let got = &high["events"][0];
    assert_eq!(
        (&got["uid"], &got["id"], &got["topic"]),
        (&receipt["uid"], &json!("seven"), &json!("/shared/a"))
    );
    assert_eq!((&got["body"], &got["headers"]), (&json!(r#"{ "n" : 7 }"#), &json!({"colour": "red"})));
    assert_eq!((&got["signer"], &got["hops"]), (&json!({"broker": id(&a)}), &json!(1)));
    assert_eq!(got["bindings"][0]["n"]["value"], "7");
    let entered = |broker, before| metric(broker, "mesh_entered_total") - before;
    assert_eq!((entered(&b, before[0]), entered(&c, before[1])), (2.0, 1.0));
}

#[test]
fn a_topic_enters_only_where_it_is_shared() {
    let mesh = Mesh::new();
    let a = mesh.launch(tempfile::tempdir().unwrap(), None, &["--mesh-share", "/#"]);
    let b = mesh.broker(Some(&a));
    b.subscribe(json!({"id": "all", "selector": "n > 100"}));
    b.subscribe(json!({"id": "errors", "topic": "/errors"}));
    await_effect(&[&a], &b);
    for (topic, n) in [("/theirs", 101), ("/errors", 102), ("/shared", 103)] {
        a.publish(topic, n);
    }
    eventually("all have left", || is_done(&a));
    assert_eq!((numbers(&b.pull("all")), numbers(&b.pull("errors"))), (vec![103], vec![]));
}

#[test]
fn the_origin_s_mapping_and_the_subscriber_s_ontology_count() {
    let mesh = Mesh::new();
    let a = mesh.broker(None);
    let b = mesh.launch(tempfile::tempdir().unwrap(), Some(&a), &["--no-builtin"]);
    b.subscribe(
        json!({"id": "news", "sparql": "SELECT ?title { tw:this a <urn:x:Reading> ; <urn:x:title> ?title }"}),
    );
    await_effect(&[&a], &b);
    // It comes after the subscription, whose summary must then grow.
    let ontology =
        "<https://schema.org/Article> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <urn:x:Reading> .
        <https://schema.org/headline> <http://www.w3.org/2000/01/rdf-schema#subPropertyOf> <urn:x:title> .";
    b.send("PUT /v1/ontologies/own", &[TURTLE], ontology).json(201);
    await_effect(&[&a], &b);

    let feed = "<rss version='2.0'><channel><title>Town</title>
        <item><guid>1</guid><title>Bridge opens</title></item><item><guid>2</guid><title>Fair ends</title></item>
        </channel></rss>";
    a.send("POST /v1/topics/shared/news", &[("Content-Type", "application/rss+xml")], feed).json(200);
    let page = awaited(&b, "news", 2);
    let titles =
        page["events"].as_array().unwrap().iter().map(|event| &event["bindings"][0]["title"]["value"]);
    assert_eq!(Vec::from_iter(titles), ["Bridge opens", "Fair ends"]);
}

#[test]
fn routes_lead_into_and_out_of_shared_topics_and_circles_end() {
    let mesh = Mesh::new();
    let [a, b, c] = mesh.brokers();
    a.subscribe(json!({"topic": "/in", "to": "/shared/one"}));
    a.subscribe(json!({"topic": "/shared/one", "to": "/shared/two"}));
    b.subscribe(json!({"topic": "/shared/two", "to": "/shared/three"}));
    c.subscribe(json!({"topic": "/shared/three", "to": "/shared/one"}));
    c.subscribe(json!({"topic": "/shared/three", "to": "/out"}));
    c.subscribe(json!({"id": "out", "topic": "/out"}));
    for broker in [&a, &b, &c] {
        broker.subscribe(json!({"id": "all", "topic": "/shared/+"}));
    }
    await_effects(&[&a, &b, &c], &[&a, &b, &c]);

    a.publish("/in", 1);
    a.publish("/in", 2);
    assert_eq!(numbers(&awaited(&c, "out", 2)), [1, 2]);
    eventually("all have left", || [&a, &b, &c].iter().all(|broker| is_done(broker)));
    for broker in [&a, &b, &c] {
        assert_eq!(numbers(&broker.pull("all")), [1, 2]);
    }
}

#[test]
fn streams_slices_and_filters_get_their_events_too() {
    let mesh = Mesh::new();
    let [a, b] = mesh.brokers();
    let mut stream = b.stream("/v1/topics/shared/live", &[]);
    let rule = "SELECT ?earlier { GRAPH tw:slice { ?member f:n ?earlier } }";
    b.subscribe(json!({"id": "rule", "topic": "/shared/asks", "sparql": rule, "slice": {"topic": "/shared/facts", "last": 1}}));
    let rewrite = json!({"action": "transform", "transform": {"template": "{\"n\": 40}", "content_type": "application/json"}});
    b.send("PUT /v1/topics/shared/raw", &[JSON], json!({"filters": [rewrite]}).to_string()).json(201);
    b.subscribe(json!({"id": "cooked", "topic": "/shared/raw", "selector": "n = 40"}));
    a.subscribe(json!({"id": "raw", "topic": "/shared/raw"}));
    await_effect(&[&a], &b);
    await_effect(&[&b], &a);

    for (topic, n) in [("/shared/live", 1), ("/shared/facts", 2), ("/shared/asks", 3), ("/shared/raw", 4)] {
        a.publish(topic, n);
    }
    let live = std::iter::repeat_with(|| stream.frame())
        .find(|frame| frame.contains_key("data") && !frame.contains_key("event"))
        .unwrap();
    assert!(live["data"].contains(r#"{\"n\":1}"#), "{live:?}");
    assert_eq!(awaited(&b, "rule", 1)["events"][0]["bindings"][0]["earlier"]["value"], "2");
    // Nobody has signed what the filter made, and it does not go back.
    assert_eq!(awaited(&b, "cooked", 1)["events"][0].get("signer"), None);
    eventually("all have left", || is_done(&b));
    assert_eq!(numbers(&a.pull("raw")), [4]);
}

#[test]
fn what_a_route_s_service_rewrites_has_no_signer() {
    let (mesh, service) = (Mesh::new(), Endpoint::start());
    let a = mesh.broker(None);
    let b = mesh.launch(tempfile::tempdir().unwrap(), Some(&a), &["--allow-outbound", "127.0.0.1/32"]);
    let route =
        format!("do_method=route&kn_from=/shared/a&kn_to=/out&kn_content_transform={}", escape(&service.url));
    assert_eq!(
        b.send("POST /kn", &[("Content-Type", "application/x-www-form-urlencoded")], route).status,
        200
    );
    b.subscribe(json!({"id": "out", "topic": "/out"}));
    await_effect(&[&a], &b);
    a.publish("/shared/a", 1);
    service.next().reply(r#"{"n": 2}"#);
    let page = awaited(&b, "out", 1);
    assert_eq!((numbers(&page), page["events"][0].get("signer")), (vec![2], None));
}

#[test]
fn a_webhook_s_response_to_an_addressed_event_is_addressed_too() {
    let (broker, service) = (Broker::start(&["--allow-outbound", "127.0.0.1/32"]), Endpoint::start());
    broker.subscribe(json!({"topic": "/a", "to": service.url, "reply_to": "/b"}));
    broker.subscribe(json!({"id": "b", "topic": "/b"}));
    broker.send("POST /v1/topics/a", &[JSON, ("Event-Header-Mesh-To", "Acme")], "{}").json(200);
    service.next().reply("{}");
    assert_eq!(awaited(&broker, "b", 1)["events"][0]["headers"]["mesh-to"], "Acme");
}

#[test]
fn a_change_back_is_news_and_another_origin_s_copy_is_not() {
    let mesh = Mesh::new();
    let [a, b, c] = mesh.brokers();
    b.subscribe(json!({"id": "open", "topic": "/shared/doors", "selector": "n = 1"}));
    await_effect(&[&a, &c], &b);
    for (origin, n, count) in [(&a, 1, 1), (&a, 0, 1), (&a, 1, 2), (&c, 1, 2)] {
        origin
            .send("POST /v1/topics/shared/doors", &[JSON, ("Event-Id", "d")], json!({"n": n}).to_string())
            .json(200);
        eventually("it has left", || is_done(origin));
        assert_eq!(numbers(&b.pull("open")).len(), count);
    }
}

#[test]
fn rules_of_several_owners_that_feed_each_other_are_stopped() {
    let mesh = Mesh::new();
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("config.toml");
    std::fs::write(&config, "[limits]\nreentries = 3").unwrap();
    let start =
        |join| mesh.launch(tempfile::tempdir().unwrap(), join, &["--config", config.to_str().unwrap()]);
    let a = start(None);
    let (b, c) = (start(Some(&a)), start(Some(&a)));
    let all: [&Client; 3] = [&a, &b, &c];
    let again = json!({"template": "{\"n\": 1}", "content_type": "application/json"});
    for broker in all {
        broker.subscribe(
            json!({"id": "rule", "topic": "/shared/loop", "to": "/shared/loop", "transform": again}),
        );
        broker.subscribe(json!({"id": "errors", "topic": "/errors"}));
    }
    await_effects(&all, &all);
    a.publish("/shared/loop", 0);
    assert!(text(&awaited(&a, "errors", 1)["events"][0]["body"]).contains("limits.reentries"));
    let heads = || all.map(|broker| metric(broker, "store_head"));
    eventually("the loop has ended", || {
        let before = heads();
        all.iter().all(|it| it.get("/v1/subscriptions/rule")["backlog"] == 0 && is_done(it))
            && heads() == before
    });
}

#[test]
fn a_summary_shrinks_after_unsubscribing() {
    let mesh = Mesh::new();
    let [a, b] = mesh.brokers();
    let entries = |count: u64| {
        eventually(&format!("the summary has {count} entries"), || {
            a.get("/v1/mesh")["ranges"][0]["summary_entries"] == count
        });
    };
    for topic in ["one", "two", "three"] {
        b.subscribe(json!({"id": topic, "topic": format!("/shared/{topic}")}));
    }
    b.subscribe(json!({"topic": "/private"}));
    entries(3);
    for id in ["one", "three"] {
        assert_eq!(b.send(&format!("DELETE /v1/subscriptions/{id}"), &[], "").status, 204);
    }
    entries(1);
    a.publish("/shared/one", 1);
    a.publish("/shared/two", 2);
    eventually("all have left", || is_done(&a));
    assert_eq!((metric(&a, "mesh_sent_total"), numbers(&b.pull("two"))), (1.0, vec![2]));
}

#[test]
fn the_mesh_s_journals_are_no_subscriber_s_to_make_and_a_lone_broker_shows_none() {
    let broker = Broker::start(&[]);
    let view = broker.get("/v1/mesh");
    assert_eq!((&view["id"], &view["addresses"], &view["peers"]), (&json!(null), &json!([]), &json!([])));
    let keys = json!({"topic": "/a", "to": "mesh:"}).to_string();
    broker.send("POST /v1/subscriptions", &[JSON], keys).problem(400, "`to` must be");
}
