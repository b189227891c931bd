use serde_json::json;

use super::harness::*;
use super::values::body;

const COSTLY: &str = "ASK { tw:this f:v ?a, ?b, ?c, ?d FILTER(?a + ?b + ?c + ?d < 0) }";

#[test]
fn a_pattern_over_its_budget_is_reported_to_those_who_name_its_error_topic() {
    let broker = Broker::start_with(&[FEW_STEPS]);
    broker.subscribe(json!({"id": "costly", "sparql": COSTLY, "errors": "/t/failed"}));
    broker.subscribe(json!({"id": "named", "topic": "/t/failed"}));
    broker.subscribe(json!({"id": "below", "topic": "/t/#"}));
    broker.subscribe(json!({"id": "any", "sparql": "ASK { ?s ?p ?o }"}));
    let event = json!({"v": Vec::from_iter(0..300)}).to_string();
    let publish =
        || broker.send("POST /v1/topics/t", &[JSON, ("Event-Id", "e")], &event).json(200)["events"][0].take();
    let receipt = publish();
    assert_eq!(publish()["duplicate"], true);

    let broker = broker.restart(&[]);
    let counts = ["named", "below", "any"].map(|id| broker.pull(id)["events"].as_array().unwrap().len());
    assert_eq!(counts, [1, 1, 1], "one has the report, and the others the event");
    let report = body(&broker.pull("named")["events"][0]);
    assert_eq!((&report["stage"], &report["subscription"]), (&json!("match"), &json!("costly")));
    assert_eq!((&report["event"]["uid"], text(&report["event"]["body"])), (&receipt["uid"], &*event));
    assert!(text(&report["detail"]).contains("budget"), "{report}");
}

#[test]
fn wildcards_reach_errors_only_from_within() {
    let broker = Broker::start(&[]);
    let filters = ["/errors/a", "/errors/#", "/errors/+", "/#", "/+/a"];
    for filter in filters {
        broker.subscribe(json!({"id": filter, "topic": filter}));
    }
    broker.publish("/errors/a", 1);
    assert_eq!(filters.map(|id| numbers(&broker.pull(&escape(id))).len()), [1, 1, 1, 0, 0]);
}
