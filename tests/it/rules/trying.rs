//! Trying rules with `match`, `explain` and `POST /v1/explain`.

use serde_json::{Value, json};

use super::timers::arrivals;
use crate::program::{Run, command_in, folder};
use crate::service::harness::*;
use crate::service::values::template;

const FILES: [(&str, &str); 3] = [
    ("order.json", r#"{"order": "o-1", "total": 10}"#),
    ("invoices.jsonl", "{\"order\": \"o-1\", \"total\": 12}\n{\"order\": \"o-1\", \"total\": 9}\n"),
    ("n.jsonl", "{\"n\": 1}\n{\"n\": 1}\n{\"n\": 2}\n"),
];

fn run(rules: &[Value], arguments: &str) -> Run {
    let rules: String = rules.iter().map(|rule| format!("{rule}\n")).collect();
    let folder = folder(&[&FILES[..], &[("s.jsonl", &rules)]].concat());
    let arguments = arguments.split(' ').chain(["--subscriptions", "s.jsonl"]);
    command_in(&folder).args(arguments).output().unwrap().into()
}

#[track_caller]
fn lines(rules: &[Value], arguments: &str, status: i32) -> Vec<Value> {
    let run = run(rules, arguments);
    assert_eq!(run.status, status, "{}{}", run.diagnostics, run.output);
    run.output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn column(list: &[Value], key: &str) -> Value {
    list.iter().map(|item| item[key].clone()).collect()
}

/// An invoice over its order is disputed, and the others are paid.
fn checking() -> [Value; 4] {
    [
        json!({"id": "check", "topic": "/invoices", "to": "/disputes", "transform": template(r#"{"n": {{over}}}"#),
            "slice": {"topic": "/orders", "key": "SELECT ?o { tw:this f:order ?o }"},
            "sparql": "SELECT (?i - ?o AS ?over) { tw:this f:total ?i GRAPH tw:slice { ?order f:total ?o } FILTER(?i > ?o) }"}),
        json!({"id": "pay", "topic": "/invoices", "otherwise": true, "to": "/paid"}),
        json!({"id": "tell", "topic": "/disputes", "to": "/mail", "transform": template(r#"{"n": {{n}}, "mail": true}"#),
            "sparql": "SELECT ?n { tw:this f:n ?n }"}),
        json!({"id": "mail", "topic": "/mail"}),
    ]
}

const INPUTS: &str = "/orders=order.json /invoices=invoices.jsonl";

#[test]
fn match_runs_a_chain_over_inputs_of_several_topics_as_a_broker_does() {
    let found = lines(&checking(), &format!("match {INPUTS}"), 0);
    assert_eq!(found, lines(&checking(), &format!("match --engine reference --threads 3 {INPUTS}"), 0));
    assert_eq!(column(&found, "event"), json!(["order.json", "invoices.jsonl#1", "invoices.jsonl#2"]));
    assert_eq!(column(&found, "matches"), json!([[], ["check"], ["pay"]]));
    assert_eq!(
        (&found[1]["held"], &found[2]["then"][0]["topic"]),
        (&json!({"pay": "passed_over"}), &json!("/paid"))
    );
    let then = found[1]["then"].as_array().unwrap();
    assert_eq!(column(then, "event"), json!(["invoices.jsonl#1 > check", "invoices.jsonl#1 > check > tell"]));
    assert_eq!((column(then, "matches"), column(then, "hops")), (json!([["tell"], ["mail"]]), json!([1, 2])));

    let broker = Broker::start(&[]);
    checking().into_iter().for_each(|rule| broker.subscribe(rule));
    broker.send("POST /v1/topics/orders", &[JSON], FILES[0].1).json(200);
    broker.send("POST /v1/topics/invoices", &[LINES], FILES[1].1).json(200);
    let mail = arrivals(&broker, "mail", 1).remove(0);
    assert_eq!((&mail["body"], number(&mail)), (&then[0]["outputs"]["tell"][0]["body"], 2));
}

#[test]
fn match_applies_once_and_fires_timers_after_the_last_input() {
    let rules = [
        json!({"id": "slow", "topic": "/", "to": "/late", "delay": 60, "once": {"key": "SELECT ?n { tw:this f:n ?n }"}}),
        json!({"id": "quick", "topic": "/", "selector": "n = 2", "to": "/late", "delay": 5}),
        json!({"id": "count", "topic": "/late", "slice": {"topic": "/"},
            "sparql": "SELECT (COUNT(*) AS ?c) { GRAPH tw:slice { ?e f:n ?n } }"}),
    ];
    let found = lines(&rules, "match --topic / n.jsonl", 0);
    assert_eq!(found[1]["held"], json!({"slow": "repeat"}));
    assert_eq!(
        column(&found[3..], "event"),
        json!(["n.jsonl#3 > quick", "n.jsonl#1 > slow", "n.jsonl#3 > slow"])
    );
    assert_eq!(column(&found[3..], "after"), json!([5.0, 60.0, 60.0]));
    assert_eq!(found[4]["bindings"]["count"][0]["c"]["value"], "3");
}

#[test]
fn a_loop_ends_and_a_bad_output_is_an_error() {
    let pair = |transform: Value| {
        [("/a", "/b"), ("/b", "/a")]
            .map(|(topic, to)| json!({"id": to, "topic": topic, "to": to, "transform": transform}))
    };
    let then = lines(&pair(template("{}")), "match /a=order.json", 1)[0]["then"].take();
    assert_eq!(then.as_array().unwrap().len(), 64);
    assert!(text(&then[63]["errors"]["/b"]).contains("64 hops"));
    let routed = lines(&pair(Value::Null), "match /a=order.json", 0);
    assert_eq!(column(routed[0]["then"].as_array().unwrap(), "topic"), json!(["/b"]));

    let own = [json!({"id": "own", "topic": "/a", "to": "/a", "transform": template("{}")})];
    assert_eq!(lines(&own, "match /a=order.json", 0)[0]["then"][0]["matches"], json!([]));
    let bad =
        [json!({"id": "bad", "topic": "/a", "to": "/b", "regex": "[}]", "transform": {"replace": "]"}})];
    let line = lines(&bad, "match /a=order.json", 1).remove(0);
    assert!(text(&line["errors"]["bad"]).contains("/b cannot take it") && line.get("then").is_none());
    let unfit = run(&[json!({"topic": "/a", "transform": {"xslt": "<a/>"}})], "match order.json");
    assert!(
        unfit.status == 2 && unfit.diagnostics.contains("line 1: in `transform`"),
        "{}",
        unfit.diagnostics
    );
    assert_eq!(run(&own, "match /a/#=order.json").status, 2);
}

#[test]
fn explain_shows_slices_and_outputs_and_follows_the_rules_that_are_not_chosen() {
    let found = lines(&checking(), &format!("explain --format json --id check {INPUTS}"), 0);
    assert_eq!(column(&found, "verdict"), json!(["miss", "match", "miss"]));
    let slice = &found[2]["slices"][0];
    assert_eq!((&slice["keys"], &slice["members"][0]["event"]), (&json!([["o-1"]]), &json!("order.json")));
    assert_eq!([&found[1]["decision"], &found[1]["outputs"][0]["body"]], ["fired", r#"{"n": 2}"#]);

    let last = lines(&checking(), &format!("explain --format json --id mail {INPUTS}"), 0);
    assert_eq!(column(&last, "verdict"), json!(["miss", "miss", "match", "miss"]));
    let output = run(&checking(), &format!("explain {INPUTS}")).output;
    for part in [
        "In tw:slice, for the key \"o-1\"\n    order.json\n",
        "Passed over",
        "Output to \"/disputes\"",
        "| {\"n\": 2}",
    ] {
        assert!(output.contains(part), "{output}");
    }
}

#[test]
fn explain_says_what_a_slice_has_in_place_of_what_is_asked() {
    let broker = Broker::start(&[]);
    let explain = |topic: &str, arcs: &str| {
        let sparql = format!("ASK {{ GRAPH tw:slice {{ {arcs} }} }}");
        let subscription = json!({"topic": "/t", "sparql": sparql, "slice": {"topic": topic}});
        let events = json!([{"topic": "/t", "content_type": JSON.1, "body": r#"{"total": 5}"#}]);
        let request = json!({"subscription": subscription, "events": events});
        broker.send("POST /v1/explain", &[JSON], request.to_string()).json(200).to_string()
    };
    for (topic, arcs, part) in [
        ("/other", "?e f:total ?t", "tw:slice is empty"),
        ("/t", "?e f:totl ?t", "did you mean `f:total`"),
        ("/t", "?e f:total 6", "is 5, not 6"),
        ("/t", "?e f:total ?t FILTER(?t > 7)", "FILTER(?t > 7)"),
        ("/t", "tw:this f:total ?t", "put a variable in place of tw:this"),
        ("/t", "?e f:total 5", r#""graph":"slice""#),
    ] {
        let found = explain(topic, arcs);
        assert!(found.contains(part) && !found.contains("goes past a limit"), "{arcs}: {found}");
    }
}

#[test]
fn a_slice_has_an_event_once_however_routes_copy_it() {
    let count = "SELECT (COUNT(*) AS ?c) { GRAPH tw:slice.envelope { ?e tw:order ?at ; tw:trigger true } }";
    let rules = [
        json!({"id": "route", "topic": "/a", "to": "/a/b"}),
        json!({"id": "rule", "topic": "/a/b", "sparql": count, "slice": {"topic": "/a/#"}}),
    ];
    let line = lines(&rules, "match /a=order.json", 0).remove(0);
    assert_eq!(line["then"][0]["bindings"]["rule"][0]["c"]["value"], "1", "{line}");
}

#[test]
fn the_route_tries_rules_on_given_and_stored_events_and_publishes_nothing() {
    let broker = Broker::start(&[]);
    let [check, _, tell, mail] = checking();
    let order =
        broker.send("POST /v1/topics/orders", &[JSON], FILES[0].1).json(200)["events"][0]["uid"].take();
    broker.subscribe(tell);
    broker.subscribe(mail);
    let events = json!([order, {"topic": "/invoices", "content_type": LINES.1, "body": FILES[1].1}]);
    let explain = |request: Value| broker.send("POST /v1/explain", &[JSON], request.to_string());
    let found = explain(json!({"subscription": check, "events": events})).json(200);
    assert_eq!(found["events"][1]["slices"][0]["members"], json!([{"event": order, "uid": order}]));
    let found =
        explain(json!({"subscription": "mail", "rules": [check, "tell"], "events": events})).json(200);
    assert_eq!(
        [&found["events"][2]["event"], &found["events"][2]["verdict"]],
        ["event 2#1 > check > tell", "match"]
    );
    assert!(numbers(&broker.pull("mail")).is_empty());
    explain(json!({"subscription": "mail", "events": events, "event": order})).problem(400, "not both");
    explain(json!({"subscription": "mail", "rules": ["none"]})).problem(404, "none");
}
