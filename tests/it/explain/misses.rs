//! Misses: which condition failed, and what came nearest.

use serde_json::{Value, json};

use super::{Folder, items, subscriptions, texts};
use crate::service::harness::in_repository;

const ORDER: &str = r#"{"price": "12", "count": 2.0, "status": "Open", "note": " rush ", "colour": "purple",
    "sensor": {"site": "north", "celsius": [28.5, 12, 29.75]}, "zip": 94110, "title": "Flood Warning",
    "items": [{"sku": "a", "amount": 900, "quantity": 3}, {"sku": "b", "amount": 40, "quantity": 1}]}"#;

/// Each reason in the findings, as its cause and its text.
fn reasons(findings: &Value) -> Vec<String> {
    let of = |finding: &Value| {
        let own = items(&finding["reasons"]).iter();
        let own =
            own.map(|it| format!("{}: {}", it["cause"].as_str().unwrap(), it["text"].as_str().unwrap()));
        own.chain(items(&finding["branches"]).iter().flat_map(reasons)).collect::<Vec<_>>()
    };
    items(findings).iter().flat_map(of).collect()
}

#[track_caller]
fn assert_reasons(file: &str, event: &str, cases: &[(&str, &str)]) {
    let queries =
        subscriptions(cases.iter().map(|(pattern, _)| format!("PREFIX ex: <urn:x:> ASK {{ {pattern} }}")));
    let lines =
        Folder::new(&[("s.jsonl", &queries), (file, event)]).explain(&["--subscriptions", "s.jsonl", file]);
    assert_eq!(lines.len(), cases.len());
    let wrong = cases.iter().zip(&lines).filter_map(|((pattern, expected), line)| {
        let found = reasons(&line["conditions"]);
        (line["verdict"] != "miss" || !found.iter().any(|reason| reason == expected))
            .then(|| format!("{pattern}\n  {found:?}"))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_missing_arc_has_the_nearest_one_beside_it() {
    let cases = [
        ("tw:this f:prise ?p", "spelling: no `f:prise`; did you mean `f:price`?"),
        ("tw:this f:Price ?p", "case: no `f:Price`; did you mean `f:price`, which differs in case?"),
        ("?s schema:price ?p", "namespace: no `schema:price`; did you mean `f:price`, in another namespace?"),
        ("tw:this f:sensor/f:sight|f:sensr+ ?x", "spelling: no `f:sensr`; did you mean `f:sensor`?"),
        (
            "tw:this f:site ?s",
            "elsewhere: tw:this has no `f:site`; the event has it at `tw:this f:sensor/f:site`",
        ),
        ("tw:this f:sensor [ f:volts ?v ]", "absent: [1] has no `f:volts`; it has f:site, f:celsius"),
        (
            "?s f:site 'north' ; f:sensor ?x",
            "direction: `f:sensor` leads to ?s, not from it; `^f:sensor` follows it backwards",
        ),
        (
            "tw:this f:status/f:code ?c",
            "datatype: [1] is the string \"Open\", and a literal has no properties",
        ),
        (
            "tw:this tw:topic ?t",
            "graph: `tw:topic` is in tw:envelope, not in the default graph; put the arc in `GRAPH tw:envelope { … }`",
        ),
        ("tw:this f:price 12", "datatype: `f:price` of tw:this is the string \"12\", not the number 12"),
        (
            "tw:this f:count 2",
            "datatype: `f:count` of tw:this is 2.0, which equals 2 and is another term; a FILTER with `=` compares values",
        ),
        (
            "tw:this f:status 'open'",
            "case: `f:status` of tw:this is \"Open\", which differs from \"open\" only in case",
        ),
        ("tw:this f:items/f:sku 'c'", "value: `f:sku` of [1] is \"a\", \"b\", not \"c\""),
    ];
    assert_reasons("e.json", ORDER, &cases);
}

#[test]
fn a_rejected_value_is_shown_under_the_authors_name_for_it() {
    let cases = [
        (
            "tw:this f:price ?cost FILTER(?cost > 10)",
            "datatype: ?cost (`f:price`) is the string \"12\", compared with a number; write xsd:decimal(?cost)",
        ),
        (
            "tw:this f:sensor/f:celsius ?c FILTER(30 <= ?c)",
            "range: ?c (`f:celsius`) is at the nearest 29.75, which is 0.25 below 30",
        ),
        ("tw:this f:zip ?z FILTER(?z < 94110)", "value: ?z (`f:zip`) is 94110, which equals 94110"),
        (
            "tw:this f:note ?n FILTER(?n = 'rush')",
            "whitespace: ?n (`f:note`) is \" rush \", which differs from \"rush\" only in white space",
        ),
        (
            "tw:this f:colour ?c FILTER(?c IN ('red', 'purpel'))",
            "spelling: ?c (`f:colour`) is \"purple\", not \"purpel\"; is one of them misspelt?",
        ),
        (
            "tw:this f:title ?t FILTER(REGEX(?t, '^flood'))",
            "case: ?t (`f:title`) is \"Flood Warning\", which has it only in another case; add the flag \"i\"",
        ),
        (
            "tw:this f:zip ?z FILTER(STRSTARTS(?z, '94'))",
            "datatype: ?z (`f:zip`) is the number 94110, and STRSTARTS takes a string; write STR(?z)",
        ),
        (
            "tw:this f:price ?p FILTER(?p * 2 > 5)",
            "error: `?p * 2` is an error where ?p (`f:price`) is the string \"12\"",
        ),
        ("tw:this f:zip ?z FILTER(?zip > 5)", "unbound: ?zip has no value"),
    ];
    assert_reasons("e.json", ORDER, &cases);
}

#[test]
fn advice_is_given_only_where_it_helps() {
    let cases = [
        (
            "tw:this f:zip ?z FILTER(?z > '99')",
            "datatype: ?z (`f:zip`) is the number 94110, compared with a string; write 99 without quotes",
        ),
        (
            "tw:this f:zip ?z ; f:price ?p FILTER(?z > ?p)",
            "datatype: ?z (`f:zip`) is the number 94110, compared with a string; write xsd:decimal(?p)",
        ),
        (
            "tw:this f:price ?p FILTER(?p IN (1, 2))",
            "datatype: ?p (`f:price`) is the string \"12\", compared with a number; write xsd:decimal(?p)",
        ),
        (
            "tw:this f:price ?p BIND(?p * 2 AS ?a) BIND(?a AS ?b) FILTER(?b > 5)",
            "error: `?p * 2` is an error where ?p (`f:price`) is the string \"12\"",
        ),
        ("BIND(?a AS ?a) FILTER(?a > 5)", "unbound: ?a has no value"),
    ];
    assert_reasons("e.json", ORDER, &cases);
    let query = "ASK { tw:this f:sensor ?s FILTER(CONTAINS(?s, 'n')) }";
    let lines = Folder::new(&[("e.json", ORDER)]).explain(&["--sparql", query, "e.json"]);
    let reason = &reasons(&lines[0]["conditions"])[0];
    assert!(reason.ends_with("and CONTAINS takes a string"), "{reason}");
}

#[test]
fn a_key_with_a_space_is_suggested() {
    let cases = [("tw:this f:first_name ?n", "spelling: no `f:first_name`; did you mean `f:first%20name`?")];
    assert_reasons("e.json", r#"{"first name": "a"}"#, &cases);
}

#[test]
fn a_class_is_looked_for_on_other_vertices() {
    let cases = [
        (
            "tw:this a ex:Quake",
            "value: tw:this is no ex:Quake; it is a ex:Report; the event has one at `tw:this ex:about`",
        ),
        ("tw:this a ex:Flood", "value: tw:this is no ex:Flood; it is a ex:Report"),
        (
            "?h a ex:Flood",
            "value: nothing in the default graph is a ex:Flood; its classes are ex:Quake, ex:Report",
        ),
    ];
    assert_reasons("e.ttl", "<> a <urn:x:Report> ; <urn:x:about> [ a <urn:x:Quake> ] .", &cases);
}

#[test]
fn conditions_that_hold_only_apart_are_told_from_those_that_never_hold() {
    let event = "<> <urn:x:line> <urn:x:one>, <urn:x:two> .
        <urn:x:one> <urn:x:amount> 900 ; <urn:x:quantity> 3 ; <urn:x:gift> true .
        <urn:x:two> <urn:x:amount> 40 ; <urn:x:quantity> 1 ; <urn:x:note> 'n' .";
    let cases = [
        (
            "tw:this ex:line ?l . ?l ex:amount ?a ; ex:quantity ?q FILTER(?a > 500 && ?q = 1)",
            "different_vertices: it holds with ?a = 40, ?l = ex:two, ?q = 1, and `FILTER(?a > 500)` with ?a = 900, \
             ?l = ex:one, ?q = 3: they hold only on different vertices",
        ),
        (
            "tw:this ex:line [ ex:gift ?g ; ex:note ?n ]",
            "different_vertices: it holds with [1] = ex:two, and `[1] ex:gift ?g` with [1] = ex:one: \
             they hold only on different vertices",
        ),
    ];
    assert_reasons("e.ttl", event, &cases);
    let query = "ASK { ?l <urn:x:amount> ?a ; <urn:x:quantity> ?q FILTER(?a > 500 && ?q = 7) }";
    let lines = Folder::new(&[("e.ttl", event)]).explain(&["--sparql", query, "e.ttl"]);
    assert_eq!(reasons(&lines[0]["conditions"]), ["range: ?q (`<urn:x:quantity>`) is 3, which is 4 below 7"]);
}

#[test]
fn classes_times_and_languages_are_compared_as_such() {
    let event = "@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
        <> a <http://schema.org/Article>, <urn:x:Report> ; <urn:x:name> 'Rhein'@de ;
           <urn:x:at> '2026-03-01T10:00:00Z'^^xsd:dateTime .";
    let cases = [
        (
            "tw:this a schema:Article",
            "namespace: no class `schema:Article`; did you mean `<http://schema.org/Article>`, in another namespace?",
        ),
        ("?x a ex:Reprot", "spelling: no class `ex:Reprot`; did you mean `ex:Report`?"),
        (
            "tw:this ex:name 'Rhein'",
            "language: `ex:name` of tw:this is \"Rhein\"@de, which differs from \"Rhein\" in its language tag; STR() drops that",
        ),
        (
            "tw:this ex:at ?t FILTER(?t > '2026-03-01T12:30:00Z'^^xsd:dateTime)",
            "range: ?t (`ex:at`) is \"2026-03-01T10:00:00Z\"^^xsd:dateTime, which is PT2H30M before \
             \"2026-03-01T12:30:00Z\"^^xsd:dateTime",
        ),
        (
            "tw:this ex:at ?t FILTER(?t > '2026-03-01T09:00:00'^^xsd:dateTime)",
            "time_zone: ?t (`ex:at`) is \"2026-03-01T10:00:00Z\"^^xsd:dateTime, within 14 hours of \
             \"2026-03-01T09:00:00\"^^xsd:dateTime; only one has a time zone, so they have no order",
        ),
    ];
    assert_reasons("e.ttl", event, &cases);
}

#[test]
fn faults_are_found_inside_other_conditions() {
    let misspelt = "spelling: no `f:zipp`; did you mean `f:zip`?";
    let cases = [
        ("{ tw:this f:status 'shut' } UNION { tw:this f:zipp ?z }", misspelt),
        ("FILTER EXISTS { tw:this f:zipp ?z }", misspelt),
        ("OPTIONAL { tw:this f:zipp ?z } FILTER(?z > 1)", misspelt),
        ("SELECT (COUNT(*) AS ?n) { tw:this f:zipp ?z } HAVING(COUNT(*) > 0)", misspelt),
        (
            "SELECT (SUM(?q) AS ?n) { ?i f:quantity ?q } HAVING(SUM(?q) > 5)",
            "range: SUM(?q) is 4, which is 1 below 5",
        ),
        (
            "tw:this f:zip ?z FILTER(?z = 1 || ?z > 94111)",
            "range: ?z (`f:zip`) is 94110, which is 1 below 94111",
        ),
        ("FILTER NOT EXISTS { tw:this f:zip ?z }", "present: the event has `tw:this f:zip 94110`"),
        ("?s f:zip ?z MINUS { ?s f:status ?t }", "present: the event has `tw:this f:status \"Open\"`"),
        (
            "SELECT * { ?s f:zip ?z } OFFSET 1",
            "limit: there are solutions, and OFFSET or LIMIT leaves none of them",
        ),
    ];
    assert_reasons("e.json", ORDER, &cases);
}

#[test]
fn a_key_that_a_mapping_renamed_is_found_in_the_source() {
    let event = std::fs::read_to_string(in_repository("examples/events/quake.geojson")).unwrap();
    let cases = [
        ("tw:this hz:about [ hz:magnitud ?m ]", "spelling: no `hz:magnitud`; did you mean `hz:magnitude`?"),
        (
            "?p f:mag ?m",
            "graph: `f:mag` is in tw:source, not in the default graph; put the arc in `GRAPH tw:source { … }`",
        ),
    ];
    assert_reasons("e.geojson", &event, &cases);
}

#[test]
fn every_fault_is_shown_and_what_hangs_on_one_is_untested() {
    let query = "ASK { tw:this f:prise ?p ; f:zip ?z FILTER(?p > 1 && ?z = 1) }";
    let subscription = json!({"topic": "/orders", "sparql": query}).to_string();
    let arguments = ["--subscription", &subscription, "--topic", "/orders/eu", "e.json"];
    let conditions = &Folder::new(&[("e.json", ORDER)]).explain(&arguments)[0]["conditions"];
    assert_eq!(texts(conditions, "outcome"), ["fails", "fails", "holds", "untested", "fails"]);
    assert_eq!(
        reasons(conditions)[0],
        r#"topic: the event's topic is "/orders/eu"; "/orders/#" covers subtopics too"#
    );
}

#[test]
fn explaining_stops_at_its_budget_and_the_verdict_stands() {
    let event = json!({"n": (0..200).collect::<Vec<_>>()}).to_string();
    // The index sees at once that a key is missing. The filter before it takes 200 to the fourth rows.
    let query = "ASK { { tw:this f:n ?a, ?b, ?c, ?d FILTER(?a + ?b + ?c + ?d < 0) } tw:this f:absent 1 }";
    let line = &Folder::new(&[("e.json", &event)]).explain(&["--sparql", query, "e.json"])[0];
    assert_eq!(line["verdict"], "miss");
    assert!(line["incomplete"].as_str().unwrap().contains("explaining went over its budget"), "{line}");
    assert_eq!(texts(&line["conditions"], "outcome")[3..], ["holds", "untested", "untested"]);
}

#[test]
fn the_nearest_value_is_found_among_very_many() {
    let event = json!({"n": (0..10_500).collect::<Vec<_>>()}).to_string();
    let cases = [(
        "tw:this f:n ?n FILTER(?n > 10500)",
        "range: ?n (`f:n`) is at the nearest 10499, which is 1 below 10500",
    )];
    assert_reasons("e.json", &event, &cases);
}
