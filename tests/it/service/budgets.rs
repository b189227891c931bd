//! Costly patterns in a running broker.

use serde_json::{Value, json};

use super::harness::*;

#[test]
fn each_costly_pattern_is_reported_and_the_others_still_match() {
    let unused: String = (0..3000).map(|n| format!("?u{n} ")).collect();
    let separator = "-".repeat(500_000);
    let doubled: String = (0..60).map(|n| format!("BIND(CONCAT(?s{n}, ?s{n}) AS ?s{}) ", n + 1)).collect();
    let costly = [
        ("rows", format!("SELECT {unused} ?a {{ tw:this f:v ?a, ?b }} ORDER BY ?b OFFSET 1")),
        ("concat", format!("ASK {{ tw:this f:t ?s0 {doubled} FILTER(STRLEN(?s60) = 1) }}")),
        (
            "group",
            format!(
                "SELECT (GROUP_CONCAT(?v; SEPARATOR='{separator}') AS ?all) {{ tw:this f:v ?v }} HAVING(COUNT(*) > 1)"
            ),
        ),
        ("regex", "ASK { tw:this f:t ?t FILTER REGEX(?t, CONCAT(?t, '{9999}{9999}')) }".into()),
        ("plan", format!("ASK {{ ?s f:v ?v {} FILTER(!BOUND(?w)) }}", "OPTIONAL { ?s f:w ?w } ".repeat(450))),
    ];
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "reports", "topic": "/errors"}));
    broker.subscribe(json!({"id": "plain", "sparql": "ASK { tw:this f:v 7 }"}));
    broker.subscribe(
        json!({"id": "count", "sparql": "SELECT (COUNT(*) AS ?n) { tw:this f:v ?v } HAVING(COUNT(*) > 1)"}),
    );
    let large = format!("CONSTRUCT {{ [] f:t '{separator}' }} {{ tw:this f:v ?v }}");
    broker.subscribe(json!({"id": "large", "sparql": large}));
    for (id, sparql) in &costly {
        broker.subscribe(json!({"id": id, "sparql": sparql}));
    }
    let event = json!({"v": Vec::from_iter(0..300), "t": "a"}).to_string();
    assert_eq!(broker.send("POST /v1/topics/t", &[JSON], event).json(200)["events"][0]["matched"], 3);

    let reports = broker.pull("reports")["events"].as_array().unwrap().clone();
    let reports =
        Vec::from_iter(reports.iter().map(|it| serde_json::from_str::<Value>(text(&it["body"])).unwrap()));
    assert_eq!(reports.len(), costly.len());
    for (id, _) in costly {
        let report = reports.iter().find(|report| report["subscription"] == id).expect(id);
        assert!(text(&report["detail"]).contains("over its budget"), "{id}: {}", report["detail"]);
    }
    assert_eq!(broker.pull("plain")["events"][0]["topic"], "/t");
    assert_eq!(broker.pull("count")["events"][0]["bindings"][0]["n"]["value"], "300");
    assert!(text(&broker.pull("large")["events"][0]["error"]).contains("over its budget"));
}
