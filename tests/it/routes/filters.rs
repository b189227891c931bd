//! Filters on topics and on subscriptions.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::delivery::endpoint::Endpoint;
use crate::service::harness::*;

pub(super) fn try_set(broker: &Client, topic: &str, filters: Value) -> Response {
    broker.send(&format!("PUT /v1/topics{topic}"), &[JSON], json!({"filters": filters}).to_string())
}

#[track_caller]
pub(super) fn set(broker: &Client, topic: &str, filters: Value) {
    let response = try_set(broker, topic, filters);
    assert!(matches!(response.status, 200 | 201), "{}", response.text());
}

pub(super) fn post(broker: &Client, topic: &str, n: u64) -> Response {
    broker.send(&format!("POST /v1/topics{topic}"), &[JSON], json!({"n": n}).to_string())
}

/// A subscription to each topic, whose id is the topic with no slashes.
pub(super) fn listen(broker: &Client, topics: &[&str]) {
    topics.iter().for_each(|topic| broker.subscribe(json!({"id": topic.replace('/', ""), "topic": topic})));
}

pub(super) fn awaited(broker: &Client, id: &str, count: usize) -> Vec<u64> {
    eventually(&format!("{id} has {count} events"), || numbers(&broker.pull(id)).len() >= count);
    numbers(&broker.pull(id))
}

/// Delivered, denied and failed, once its journal is empty.
pub(super) fn counts(broker: &Client, id: &str) -> [u64; 3] {
    let shown = || broker.get(&format!("/v1/subscriptions/{id}"));
    eventually(&format!("{id} has no backlog"), || shown()["backlog"] == 0);
    ["delivered", "denied", "failed"].map(|key| shown()["counts"][key].as_u64().unwrap_or(0))
}

pub(super) fn bodies(broker: &Client, id: &str) -> Vec<Value> {
    let page = broker.pull(id);
    page["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| serde_json::from_str(text(&it["body"])).unwrap())
        .collect()
}

fn when(selector: &str, action: &str) -> Value {
    json!({"selector": selector, "action": action})
}

fn reroute(selector: &str, to: &str) -> Value {
    json!({"selector": selector, "action": "reroute", "to": to})
}

/// Makes `n` the value of an expression in `?old`.
fn making(expression: &str, more: &str) -> Value {
    json!({
        "sparql": format!("SELECT ({expression} AS ?n) {{ tw:this f:n ?old }}"),
        "action": "transform",
        "transform": {"template": format!(r#"{{"n": {{{{n}}}}{more} }}"#), "content_type": "application/json"},
    })
}

#[test]
fn the_first_filter_that_matches_decides_and_the_publisher_is_told_which() {
    let broker = Broker::start(&[]);
    listen(&broker, &["/t"]);
    let big = json!({"id": "big", "pattern": {"n": [{"numeric": [">", 5]}]}, "action": "deny"});
    set(&broker, "/t", json!([when("n = 9", "allow"), big, {"regex": "3", "action": "deny"}]));
    let broker = broker.restart(&[]);
    for n in [1, 9] {
        broker.publish("/t", n);
    }
    let problem = post(&broker, "/t", 7).problem(403, r#"denied in /t by filter "big""#);
    assert_eq!((&problem["topic"], &problem["filter"]), (&json!("/t"), &json!("big")));
    assert_eq!(post(&broker, "/t/below", 3).problem(403, "in /t/below by filter 3")["filter"], 3);
    broker.send("POST /v1/topics/t", &[LINES], "{\"n\": 2}\n{\"n\": 8}").problem(403, "event 2: ");
    assert_eq!(numbers(&broker.pull("t")), [1, 9]);

    set(&broker, "/t/open", json!([]));
    broker.publish("/t/open/below", 7);
    set(&broker, "/t", json!([{"xpath": "/order", "action": "allow"}]));
    post(&broker, "/t", 1).problem(403, "no filter allows it, down to filter 1");
    broker.send("POST /v1/topics/t", &[], "<order/>").json(200);
    assert_eq!(broker.get("/v1/topics/t/open/below")["settings"]["filters"], json!([]));
    set(&broker, "/t", Value::Null);
    broker.publish("/t", 1);
}

#[test]
fn a_bad_list_is_refused_with_its_place() {
    let broker = Broker::start(&[]);
    let good = json!({"id": "a", "action": "allow"});
    for (filter, cause) in [
        (json!("deny"), "filter 2: a filter is an object"),
        (json!({"regex": "a"}), "filter 2: a filter needs an `action`"),
        (json!({"id": "b", "action": "drop"}), r#"filter "b": `action` must be"#),
        (json!({"id": 7, "action": "deny"}), "filter 2: `id` must be a string"),
        (good.clone(), r#"filter 2: there is a filter "a" before it"#),
        (json!({"selecter": "n = 1", "action": "deny"}), "did you mean `selector`?"),
        (json!({"selector": "n = ", "action": "deny"}), "filter 2: "),
        (json!({"sparql": "ASK { ?s ?p ?o FILTER REGEX(?o, '(') }", "action": "deny"}), "filter 2: "),
        (json!({"action": "reroute", "to": "http://127.0.0.1/"}), "needs `to`, a topic"),
        (json!({"action": "reroute", "to": "/a/#"}), "has a wildcard"),
        (json!({"action": "deny", "to": "/a"}), r#"`to` needs the action "reroute""#),
        (json!({"action": "transform"}), "needs a `transform`, or a CONSTRUCT"),
        (json!({"action": "allow", "transform": {"template": ""}}), r#"needs the action "transform""#),
        (json!({"action": "deny", "module": "m"}), r#"filter 2: there is no filter module "m""#),
        (json!({"action": "transform", "transform": {"module": "m"}}), "there is no transform module"),
    ] {
        try_set(&broker, "/t", json!([good, filter])).problem(400, cause);
        let route = json!({"topic": "/t", "to": "/u", "filters": [good, filter]});
        broker.send("POST /v1/subscriptions", &[JSON], route.to_string()).problem(400, cause);
    }
    try_set(&broker, "/t", good.clone()).problem(400, "`filters` must be a list");
    let twice = r#"{"filters": [{"action": "deny", "action": "allow"}]}"#;
    broker.send("PUT /v1/topics/t", &[JSON], twice).problem(400, "repeats the key");
    let unsent = json!({"topic": "/t", "filters": [good]});
    broker.send("POST /v1/subscriptions", &[JSON], unsent.to_string()).problem(400, "needs a `to`");
    broker.send("GET /v1/topics/t", &[], "").problem(404, "nothing was published");
}

#[test]
fn a_reroute_is_told_meets_the_targets_filters_and_ends() {
    let broker = Broker::start(&[]);
    listen(&broker, &["/t", "/t/big", "/u"]);
    set(&broker, "/t", json!([reroute("n > 100", "/t/big"), reroute("n > 10", "/u")]));
    set(&broker, "/u", json!([when("n = 11", "deny"), reroute("n = 12", "/t")]));
    let lines = "{\"n\": 1}\n{\"n\": 101}\n{\"n\": 13}\n{\"n\": 2}";
    let send = |lines: &str| {
        let answer = broker.send("POST /v1/topics/t", &[LINES, ("Event-Id", "k")], lines).json(200);
        Vec::from_iter(
            answer["events"].as_array().unwrap().iter().map(|it| json!([it["topic"], it["duplicate"]])),
        )
    };
    assert_eq!(json!(send(lines)), json!([[null, false], ["/t/big", false], ["/u", false], [null, false]]));
    let again = send(&lines.replace("13", "14"));
    assert_eq!(json!(again), json!([[null, true], ["/t/big", true], ["/u", false], [null, true]]));
    post(&broker, "/t", 11).problem(403, "denied in /u by filter 1");
    post(&broker, "/t", 12).problem(422, "in a circle, from /t to /u and back to /t");
    assert_eq!(["t", "tbig", "u"].map(|id| numbers(&broker.pull(id))), [vec![1, 2], vec![101], vec![13, 14]]);
}

#[test]
fn a_transform_changes_the_event_once_and_a_repeat_is_still_known() {
    let broker = Broker::start(&[]);
    listen(&broker, &["/t", "/t/big", "/g"]);
    let tenfold = making("?old * 10", r#", "uid": "{{event.uid}}""#);
    set(&broker, "/t", json!([tenfold, when("n = 30", "deny"), reroute("n > 30", "/t/big")]));
    let send = |n: u64| {
        let headers = [JSON, ("Event-Id", "k"), ("Event-Header-Colour", "red")];
        broker.send("POST /v1/topics/t", &headers, json!({"n": n}).to_string()).json(200)["events"][0].take()
    };
    let receipts = [1, 1, 2, 4].map(send);
    assert_eq!(
        Vec::from_iter(receipts.iter().map(|it| it["duplicate"] == true)),
        [false, true, false, false]
    );
    post(&broker, "/t", 3).problem(403, "filter 2");
    assert_eq!(["t", "tbig"].map(|id| numbers(&broker.pull(id))), [vec![10, 20], vec![40]]);
    let first = broker.pull("t")["events"][0].take();
    assert_eq!((&first["id"], &first["headers"]), (&json!("k"), &json!({"colour": "red"})));
    assert_eq!(bodies(&broker, "t")[0]["uid"], receipts[0]["uid"]);

    let construct =
        json!({"sparql": "CONSTRUCT { tw:this <urn:m> ?n } { tw:this f:n ?n }", "action": "transform"});
    set(&broker, "/g", json!([construct, {"sparql": "ASK { tw:this <urn:m> 1 }", "action": "allow"}]));
    let cloud = [JSON, ("ce-specversion", "1.0"), ("ce-id", "1"), ("ce-source", "/s"), ("ce-type", "t")];
    broker.send("POST /v1/topics/g", &cloud, r#"{"n": 1}"#).json(200);
    post(&broker, "/g", 2).problem(403, "no filter allows it");
    assert_eq!(broker.pull("g")["events"][0]["content_type"], "application/n-triples");

    let two = json!({"template": "n\n1\n2", "content_type": "text/csv"});
    set(&broker, "/g", json!([{"action": "transform", "transform": two}]));
    post(&broker, "/g", 1).problem(422, "it made 2 events, not one");
}

#[test]
fn what_cannot_be_decided_is_not_let_through() {
    let doubled: String = (0..60).map(|n| format!("BIND(CONCAT(?s{n}, ?s{n}) AS ?s{}) ", n + 1)).collect();
    let sparql = format!("ASK {{ tw:this f:t ?s0 {doubled} FILTER(STRLEN(?s60) = 1) }}");
    let filters = json!([when("n = 1", "allow"), {"id": "costly", "sparql": sparql, "action": "deny"}]);
    let broker = Broker::start(&[]);
    set(&broker, "/t", filters);
    set(&broker, "/errors", json!([{"action": "deny"}]));
    listen(&broker, &["/t", "/errors"]);
    broker.subscribe(json!({"id": "r", "topic": "/from", "to": "/t"}));
    let send = |topic: &str, n: u64| {
        broker.send(&format!("POST /v1/topics{topic}"), &[JSON], json!({"n": n, "t": "a"}).to_string())
    };
    send("/t", 1).json(200);
    send("/t", 2).problem(422, r#"filter "costly" failed on the event in /t"#);
    send("/from", 3).json(200);
    assert_eq!(counts(&broker, "r"), [0, 0, 1]);
    assert_eq!(bodies(&broker, "errors")[0]["stage"], "filter");
    assert_eq!(numbers(&broker.pull("t")), [1]);
}

#[test]
fn filters_follow_the_ontology() {
    let broker = Broker::start(&[]);
    set(&broker, "/t", json!([{"sparql": "ASK { tw:this a <urn:Pet> }", "action": "deny"}]));
    let cat =
        || broker.send("POST /v1/topics/t", &[("Content-Type", "text/turtle")], "<> a <urn:Cat> .").status;
    assert_eq!(cat(), 200);
    let cats = "<urn:Cat> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <urn:Pet> .";
    broker.send("PUT /v1/ontologies/cats", &[], cats).json(201);
    assert_eq!(cat(), 403);
}

#[test]
fn a_route_with_a_transform_on_its_way_keeps_its_order_when_that_goes() {
    let broker = Broker::start(&[]);
    listen(&broker, &["/c"]);
    set(&broker, "/b", json!([reroute("n >= 0", "/c")]));
    let mut odd = making("?old + 1000", "");
    odd["regex"] = r"[13579]\}".into();
    set(&broker, "/c", json!([odd]));
    broker.subscribe(json!({"id": "r", "topic": "/a", "to": "/b"}));
    let lines: String = (0..600).map(|n| format!("{{\"n\":{n}}}\n")).collect();
    broker.publish("/a", 1);
    assert_eq!(awaited(&broker, "c", 1), [1001]);
    broker.send("POST /v1/topics/a", &[LINES], lines).json(200);
    set(&broker, "/c", json!([]));
    broker.publish("/a", 600);
    let arrived = awaited(&broker, "c", 602);
    assert_eq!(Vec::from_iter(arrived[1..].iter().map(|n| n % 1000)), Vec::from_iter(0..=600));
}

#[test]
fn a_route_that_denies_and_reroutes_closes_within_the_publish() {
    let broker = Broker::start(&[]);
    listen(&broker, &["/b", "/d"]);
    set(&broker, "/c", json!([when("n = 4", "deny"), reroute("n > 0", "/d")]));
    let filters = json!([when("n = 1", "deny"), reroute("n > 2", "/c")]);
    broker.subscribe(json!({"id": "r", "topic": "/a", "to": "/b", "filters": filters}));
    // The route, and the reader of a copy that is made in the same record.
    assert_eq!(json!([1, 2, 3, 4].map(|n| broker.publish("/a", n)["matched"].take())), json!([1, 2, 2, 1]));
    assert_eq!(["b", "d"].map(|id| numbers(&broker.pull(id))), [[2], [3]]);
    assert_eq!(broker.get("/v1/subscriptions/r")["counts"]["acknowledged"], 0);
    assert_eq!(counts(&broker, "r"), [2, 2, 0]);
}

#[test]
fn a_routes_transform_keeps_the_id_and_a_circle_through_it_ends() {
    let broker = Broker::start(&[]);
    listen(&broker, &["/a", "/b"]);
    let filters = json!([making("?old * 10", ""), when("n = 20", "deny")]);
    broker.subscribe(json!({"id": "there", "topic": "/a", "to": "/b", "filters": filters}));
    broker.subscribe(json!({"id": "back", "topic": "/b", "to": "/a"}));
    for n in [1, 1, 2, 3] {
        broker.send("POST /v1/topics/a", &[JSON, ("Event-Id", "k")], json!({"n": n}).to_string()).json(200);
    }
    assert_eq!(counts(&broker, "there"), [2, 1, 0]);
    assert_eq!(["a", "b"].map(|id| numbers(&broker.pull(id))), [vec![1, 2, 3], vec![10, 30]]);
    assert_eq!(broker.pull("b")["events"][1]["id"], "k");
}

#[test]
fn a_webhook_gets_what_its_filters_leave() {
    let (broker, endpoint) = (Broker::start(&["--allow-outbound", "127.0.0.1"]), Endpoint::start());
    listen(&broker, &["/aside", "/errors"]);
    broker.subscribe(json!({
        "id": "hook", "topic": "/t", "to": endpoint.url,
        "sparql": "SELECT ?n { tw:this f:n ?n }", "transform": {"template": "n is {{n}}"},
        "filters": [when("n = 1", "deny"), making("?old * 10", ""), reroute("n = 30", "/aside")],
    }));
    for n in 1..=4 {
        broker.publish("/t", n);
    }
    assert_eq!([endpoint.take().body, endpoint.take().body], [b"n is 20", b"n is 40"]);
    assert_eq!(counts(&broker, "hook"), [3, 1, 0]);
    let broker = broker.restart(&[]);
    assert_eq!((counts(&broker, "hook"), numbers(&broker.pull("aside"))), ([3, 1, 0], vec![30]));
    assert_eq!(broker.pull("errors")["events"], json!([]));
}

pub(super) fn send_as(broker: &Client, user: &str, request: &str, body: Value) -> Response {
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:correct horse")));
    let body = if body.is_null() { String::new() } else { body.to_string() };
    broker.send(request, &[JSON, ("Authorization", &basic)], body)
}

/// With the administrator `root`.
pub(super) fn add_users(broker: &Client, users: &[(&str, Value)]) {
    for (name, permissions) in [("root", json!({"administer": ["/#"]}))].iter().chain(users) {
        let user = json!({"name": name, "password": "correct horse", "permissions": permissions});
        send_as(broker, "root", "POST /v1/users", user).json(201);
    }
}

#[test]
fn a_route_s_filters_see_the_topic_that_the_event_did_come_by() {
    let broker = Broker::start(&[]);
    listen(&broker, &["/out"]);
    for to in ["/x/first", "/x/second"] {
        broker.subscribe(json!({"topic": "/a", "to": to}));
    }
    let filters = json!([{"topic": "/x/first", "action": "deny"}]);
    broker.subscribe(json!({"id": "r", "topic": "/x/+", "to": "/out", "filters": filters}));
    // The second time it is a duplicate in /x/first.
    for topic in ["/x/first", "/a"] {
        broker.send(&format!("POST /v1/topics{topic}"), &[JSON, ("Event-Id", "k")], r#"{"n": 1}"#).json(200);
    }
    assert_eq!((counts(&broker, "r"), numbers(&broker.pull("out"))), ([1, 1, 0], vec![1]));
}

#[test]
fn filters_let_no_user_speak_for_another_or_reach_into_a_subtopic() {
    let broker = Broker::start(&[]);
    add_users(&broker, &[("ada", json!({"administer": ["/team", "/ada/#"]}))]);
    let call = |user: &str, request: &str, body: Value| send_as(&broker, user, request, body);
    let set = |filter: Value| call("ada", "PUT /v1/topics/team", json!({"filters": [filter]}));
    set(reroute("n > 0", "/ada")).problem(403, "`administer` on /team/#");
    set(making("?old * 10", "")).problem(403, "`administer` on /team/#");
    set(when("n = 0", "deny")).json(201);

    let filters = json!([making("?old * 10", "")]);
    call("ada", "PUT /v1/topics/ada/b", json!({"filters": filters})).json(201);
    let sparql = "SELECT ?by { GRAPH tw:envelope { tw:this tw:publisher ?by } }";
    for (id, filters) in [("a", filters), ("b", json!([]))] {
        let topic = format!("/ada/{id}");
        call("ada", "POST /v1/subscriptions", json!({"topic": "/team", "to": topic, "filters": filters}))
            .json(201);
        call("ada", "POST /v1/subscriptions", json!({"id": id, "topic": topic, "sparql": sparql})).json(201);
    }
    call("root", "POST /v1/topics/team", json!({"n": 1})).json(200);
    for id in ["a", "b"] {
        let page = call("ada", &format!("GET /v1/subscriptions/{id}/events?wait=50"), Value::Null).json(200);
        assert_eq!(
            (numbers(&page), text(&page["events"][0]["bindings"][0]["by"]["value"])),
            (vec![10], "ada")
        );
    }
}

#[test]
fn whoever_sets_a_reroute_needs_permission_to_publish_there() {
    let broker = Broker::start(&[]);
    add_users(&broker, &[("ada", json!({"administer": ["/ada/#"]})), ("bo", json!({"publish": ["/ada"]}))]);
    let call = |user: &str, request: &str, body: Value| send_as(&broker, user, request, body);
    let refusal = r#"filter 1: the user "ada" lacks the permission `publish` on /bank"#;
    let filters = json!([reroute("n > 0", "/bank")]);
    call("ada", "PUT /v1/topics/ada", json!({"filters": filters})).problem(403, refusal);
    let route = json!({"topic": "/ada", "to": "/ada/b", "filters": filters});
    call("ada", "POST /v1/subscriptions", route).problem(403, refusal);
    call("ada", "PUT /v1/topics/ada", json!({"filters": [reroute("n > 0", "/ada/b")]})).json(201);
    assert_eq!(call("bo", "POST /v1/topics/ada", json!({"n": 1})).json(200)["events"][0]["topic"], "/ada/b");
}

#[test]
fn a_guest_is_denied_and_not_asked_to_sign_in_by_either_protocol() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("triplewire.toml");
    std::fs::write(&file, "[access]\nguest_publish = ['/t']").unwrap();
    let broker = Broker::start(&["--config", file.to_str().unwrap(), "--allow-anonymous"]);
    set(&broker, "/t", json!([making("?old * 10", ""), when("n = 10", "deny")]));
    let root = json!({"name": "root", "password": "correct horse", "permissions": {"administer": ["/#"]}});
    broker.send("POST /v1/users", &[JSON], root.to_string()).json(201);

    post(&broker, "/t", 1).problem(403, "filter 2");
    post(&broker, "/u", 1).problem(401, "sign in");
    let notify = |n: u64| {
        let form = format!("kn_response_format=simple;kn_payload={}", escape(&json!({"n": n}).to_string()));
        broker.send("POST /kn/t", &[], form)
    };
    let denied = notify(1);
    assert!(denied.status == 403 && denied.text().contains("filter 2"), "{}", denied.text());
    assert_eq!(notify(2).status, 200);
}

#[test]
fn a_configuration_file_declares_them() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("triplewire.toml");
    let declared =
        "[[topic]]\npath = '/t'\n[[topic.filters]]\nid = 'big'\nselector = 'n > 5'\naction = 'deny'";
    std::fs::write(&file, declared).unwrap();
    let flags = ["--config", file.to_str().unwrap()];
    let broker = Broker::start(&flags);
    post(&broker, "/t", 6).problem(403, r#"filter "big""#);
    std::fs::write(&file, "").unwrap();
    broker.restart(&flags).publish("/t", 6);
}

const TOPICS: usize = 4;
const VALUES: u64 = 6;

/// A filter on the values of `n` whose bits are set.
#[derive(Clone, Copy, Debug)]
struct Plain(u32, Effect);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    Allow,
    Deny,
    Reroute(usize),
}

fn draw(random: &mut StdRng) -> Vec<Plain> {
    let effect = |random: &mut StdRng| match random.random_range(0..5) {
        0 => Effect::Allow,
        1 => Effect::Deny,
        _ => Effect::Reroute(random.random_range(0..TOPICS)),
    };
    (0..random.random_range(0..4))
        .map(|_| Plain(random.random_range(1..1 << VALUES), effect(random)))
        .collect()
}

fn written(list: &[Plain], root: &str) -> Value {
    let filter = |&Plain(values, effect): &Plain| {
        let pattern = json!({"n": Vec::from_iter((0..VALUES).filter(|n| values >> n & 1 == 1))});
        match effect {
            Effect::Allow => json!({"pattern": pattern, "action": "allow"}),
            Effect::Deny => json!({"pattern": pattern, "action": "deny"}),
            Effect::Reroute(to) => {
                json!({"pattern": pattern, "action": "reroute", "to": format!("{root}/{to}")})
            }
        }
    };
    list.iter().map(filter).collect()
}

/// The topic that an event goes to next, or the status of its refusal.
fn step(list: &[Plain], n: u64, at: usize) -> Result<usize, u16> {
    let is_closed = list.last().is_some_and(|last| last.1 == Effect::Allow);
    match list.iter().find(|filter| filter.0 >> n & 1 == 1).map(|filter| filter.1) {
        Some(Effect::Reroute(to)) => Ok(to),
        Some(Effect::Allow) => Ok(at),
        None if !is_closed => Ok(at),
        Some(Effect::Deny) | None => Err(403),
    }
}

fn end(lists: &[Vec<Plain>], n: u64, mut at: usize) -> Result<usize, u16> {
    for _ in 0..TOPICS {
        match step(&lists[at], n, at)? {
            next if next == at => return Ok(at),
            next => at = next,
        }
    }
    Err(422)
}

#[test]
fn publishes_closed_routes_and_queued_routes_all_agree_with_a_plain_reading() {
    let broker = Broker::start(&[]);
    for seed in 0..8 {
        let (mut random, root) = (StdRng::seed_from_u64(seed), format!("/{seed}"));
        let (lists, own) = (Vec::from_iter((0..TOPICS).map(|_| draw(&mut random))), draw(&mut random));
        lists
            .iter()
            .enumerate()
            .for_each(|(at, list)| set(&broker, &format!("{root}/{at}"), written(list, &root)));
        let (heard, route) = (format!("heard{seed}"), format!("route{seed}"));
        broker.subscribe(json!({"id": heard, "topic": format!("{root}/+")}));
        let (from, first) = (format!("/from{seed}"), format!("{root}/0"));
        broker.subscribe(json!({"id": route, "topic": from, "to": first, "filters": written(&own, &root)}));
        let take = || {
            let page = broker.pull(&heard);
            broker.acknowledge(&heard, &page["cursor"]);
            let events = page["events"].as_array().unwrap().iter();
            Vec::from_iter(
                events.map(|it| (number(it), text(&it["topic"])[root.len() + 1..].parse().unwrap())),
            )
        };
        let arrivals = |ends: &[Result<usize, u16>]| {
            Vec::from_iter((0..VALUES).zip(ends).filter_map(|(n, end)| Some((n, end.ok()?))))
        };

        let ends = Vec::from_iter((0..VALUES).map(|n| end(&lists, n, 0)));
        for (n, end) in (0..VALUES).zip(&ends) {
            assert_eq!(post(&broker, &first, n).status, end.err().unwrap_or(200), "{n} in {lists:?}");
        }
        assert_eq!(take(), arrivals(&ends), "{lists:?}");

        let ends = Vec::from_iter((0..VALUES).map(|n| end(&lists, n, step(&own, n, 0)?)));
        let tally = [None, Some(403), Some(422)]
            .map(|status| ends.iter().filter(|it| it.err() == status).count() as u64);
        let publish = || (0..VALUES).for_each(|n| drop(broker.publish(&from, n)));
        publish();
        assert_eq!((take(), counts(&broker, &route)), (arrivals(&ends), tally), "{own:?} to {lists:?}");
        broker.steer(&route, "pause");
        publish();
        broker.steer(&route, "resume");
        let twice = tally.map(|count| 2 * count);
        assert_eq!((counts(&broker, &route), take()), (twice, arrivals(&ends)), "{own:?} to {lists:?}");
    }
}
