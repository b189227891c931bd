use serde_json::json;

use super::*;

fn nested(levels: usize, open: &str, close: &str) -> String {
    format!("ASK {{ ?s ?p ?o {} {} }}", open.repeat(levels - 1), close.repeat(levels - 1))
}

#[test]
fn each_limit_on_an_event_is_named_by_its_refusal() {
    let broker = start("[limits]\nevent_bytes = 100\nrequest_bytes = 200\nnesting = 3\ntriples = 8");
    let post = |body: String| broker.send("POST /v1/topics/t", &[JSON], body);
    post(json!({"a": {"b": {"c": 1}}}).to_string()).json(200);
    post(json!({"a": "x".repeat(100)}).to_string()).problem(413, "100 (`limits.event_bytes`)");
    post(json!({"a": "x".repeat(200)}).to_string()).problem(413, "200 bytes (`limits.request_bytes`)");
    post(json!({"a": {"b": {"c": {"d": 1}}}}).to_string()).problem(422, "3 levels (`limits.nesting`)");
    post(json!({"a": (0..20).collect::<Vec<_>>()}).to_string()).problem(422, "8 triples (`limits.triples`)");
}

#[test]
fn pattern_limits_bind_new_patterns_and_not_stored_ones() {
    let broker = start("[limits]\npattern_nesting = 64\npattern_bytes = 2_000_000");
    let long = format!("ASK {{ ?s ?p ?o }} #{}", "x".repeat(1_500_000));
    let deep = [("{ ?s ?p ?o ", "}"), ("FILTER EXISTS { ?s ?p ?o ", "}"), ("OPTIONAL { ?s ?p ?o ", "}")];
    for sparql in deep.map(|(open, close)| nested(64, open, close)).into_iter().chain([long]) {
        broker.subscribe(json!({"sparql": sparql}));
    }

    let broker = start_in(stop(broker), "[limits]\npattern_nesting = 2\npattern_bytes = 50");
    assert_eq!(broker.publish("/t", 1)["matched"], 4);
    let long = format!("ASK {{}} #{}", "x".repeat(50));
    for (sparql, cause) in
        [(nested(3, "{", "}"), "2 (`limits.pattern_nesting`)"), (long, "50 (`limits.pattern_bytes`)")]
    {
        broker
            .send("POST /v1/subscriptions", &[JSON], json!({"sparql": sparql}).to_string())
            .problem(400, cause);
        let query = format!("sparql={}", escape(&sparql));
        broker
            .send(&format!("GET /v1/topics/t?{query}"), &[("Accept", "text/event-stream")], "")
            .problem(400, cause);
        broker.send(&format!("POST /v1/explain?{query}"), &[JSON], "{}").problem(400, cause);
    }
}

#[test]
fn the_step_budget_binds_matches_bindings_and_replays() {
    const CAUSE: &str = "`limits.steps`";
    let product = "{ ?a ?b ?c . ?d ?e ?f . ?g ?h ?i FILTER(?c + ?f + ?i > 0) }";
    let costly = format!("SELECT (COUNT(*) AS ?n) {product}");
    let event = json!({"a": (0..40).collect::<Vec<_>>()}).to_string();
    let broker = start("");
    broker.subscribe(json!({"id": "s", "topic": "/t", "sparql": costly}));
    broker.subscribe(json!({"id": "reports", "topic": "/errors"}));
    assert_eq!(broker.send("POST /v1/topics/t", &[JSON], &event).json(200)["events"][0]["matched"], 1);
    assert!(broker.pull("s")["events"][0]["bindings"].is_array());

    let broker = start_in(stop(broker), "[limits]\nsteps = 1");
    assert!(text(&broker.pull("s")["events"][0]["error"]).contains(CAUSE));
    let replay = json!({"topic": "/t", "sparql": costly, "replay": {"last": 1}}).to_string();
    broker.send("POST /v1/subscriptions", &[JSON], replay).problem(422, CAUSE);
    // The index that a new ontology brings has the budget too.
    broker.send("POST /v1/topics/t", &[JSON], &event).json(200);
    broker.send("PUT /v1/ontologies/o", &[], "<urn:a> <urn:b> <urn:c> .").json(201);
    broker.send("POST /v1/topics/t", &[JSON], &event).json(200);
    let reports = broker.pull("reports")["events"].take();
    let named = reports.as_array().unwrap().iter().filter(|report| text(&report["body"]).contains(CAUSE));
    assert_eq!(named.count(), 2, "{reports}");
}
