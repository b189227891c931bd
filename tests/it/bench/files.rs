//! The user's own subscriptions and events.

use serde_json::json;

use super::{Folder, lines};

const FILES: &str = "--subscriptions-file s.jsonl --events-file";

fn subscriptions(patterns: &[&str]) -> String {
    patterns
        .iter()
        .map(|pattern| format!("{}\n", json!({"sparql": format!("ASK {{ {pattern} }}")})))
        .collect()
}

#[test]
fn backtracking_gives_sparqls_answers_and_hands_on_what_it_lacks() {
    let taken = [
        "?s f:n 2",
        "?s f:n ?n FILTER(?n = 2)",
        "?s f:n ?n FILTER(?n != 2)",
        "?s f:n ?n FILTER(?n > 5 || ?n IN (1, '12'))",
        "?s f:n ?n FILTER(?n IN ())",
        "?s f:n ?n FILTER(CONTAINS(?n, '2'))",
        "?s f:n ?n ; f:m ?m FILTER(STRSTARTS(?n, ?m))",
        "?s f:n ?n ; f:m ?n",
        "?a f:next ?a",
        "?a f:next ?b . ?b f:next ?a FILTER(?a != ?b)",
        "?a f:next/f:n ?n . ?a ?p ?n",
        "?a ^f:next [ f:n 7 ]",
        "{ ?s f:n 7 } UNION { ?s f:m 2 } ?s f:next []",
        "?s f:n ?n FILTER NOT EXISTS { ?s f:m ?m }",
        "?s f:n ?n FILTER EXISTS { { ?s f:m ?n } UNION { ?s f:next ?s } }",
        "?s f:m ?m { ?s f:n ?n FILTER NOT EXISTS { ?s f:next ?m } }",
        "?s f:wait ?w FILTER(?w > 'PT1H'^^xsd:duration)",
        "",
    ];
    let lacked = [
        "?s f:n ?n FILTER(!(?n > 5))",
        "?s f:next+ ?s",
        "?s f:m ?m { ?s f:n ?n FILTER(?n = ?m) }",
        "?s f:n ?n OPTIONAL { ?s f:m ?m } FILTER(!BOUND(?m))",
    ];
    let events = "@prefix f: <urn:triplewire:field:> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
        <urn:a> { [] f:n 2 ; f:m 2 }
        <urn:b> { [] f:n 2.0 ; f:m 2 ; f:next [ f:n 2.0 ] }
        <urn:c> { [] f:n '12'@en, '12' ; f:m '1' ; f:wait 'PT2H'^^xsd:duration }
        <urn:d> { _:x f:n 7 ; f:next _:y . _:y f:next _:x }
        <urn:e> { _:z f:n 1 ; f:next _:z ; f:wait 'PT2M'^^xsd:duration }";
    let all =
        subscriptions(&[&taken[..], &lacked].concat()) + r#"{"topic": "/a/#"}"# + "\n" + r#"{"topic": "/b"}"#;
    let folder = Folder::with(&[("s.jsonl", &all), ("e.trig", events)]);
    let run = folder.bench(&format!("{FILES} e.trig --topic /a/x --engine reference,backtracking")).ok();
    assert_eq!(run.column("differences"), json!([0, 0]));
    assert_eq!(run.column("delegated"), json!([0, lacked.len()]));
    assert_eq!(run.column("events"), json!([5, 5]));
    assert!(run.column("matches_per_event")[1].as_f64().unwrap() > 6.0);
}

#[test]
fn items_of_a_feed_match_as_they_do_in_their_file() {
    let feed = include_str!("../../../examples/events/news.rss.xml");
    let folder = Folder::with(&[("news.xml", feed), ("s.jsonl", &subscriptions(&["?s ?p ?o"]))]);
    folder.run(&format!("bench {FILES} news.xml --export out")).ok();
    let lifted = folder.run("lift --format nquads news.xml").ok().output;
    assert_eq!(folder.read("out/entailed.nq").lines().count(), lifted.lines().count());
    let second = &lines(&folder.read("out/expected.jsonl"))[1];
    assert_eq!(*second, json!({"event": 1, "from": "news.xml#2", "matches": ["s.jsonl#1"]}));
}

#[test]
fn a_sweep_takes_the_first_of_the_files_under_their_ontology() {
    let folder = Folder::with(&[
        ("s.jsonl", &subscriptions(&["?s f:heat ?c", "?s f:celsius 1", "?s f:other ?c"])),
        (
            "o.ttl",
            "<urn:triplewire:field:celsius> <http://www.w3.org/2000/01/rdf-schema#subPropertyOf> <urn:triplewire:field:heat> .",
        ),
        ("e.jsonl", "{\"celsius\": 1}\n{\"celsius\": }\n{\"celsius\": 2}\n"),
    ]);
    let run =
        folder.bench(&format!("{FILES} e.jsonl --ontology o.ttl --events 1,2 --subscriptions 1,3")).ok();
    assert_eq!(run.column("matches_per_event"), json!([1, 2, 1, 1.5]));
    assert_eq!(run.diagnostics.matches("e.jsonl#2 is left out").count(), 1, "{}", run.diagnostics);

    let refused = |arguments: &str, message| folder.bench(&format!("{FILES} {arguments}")).fails(2, message);
    refused(
        "e.jsonl --subscriptions 4",
        "with these files, subscriptions must be a whole number from 1 to 3",
    );
    refused("e.jsonl --skew 1", "files have no parameter skew");
    refused("absent.json", "absent.json: cannot read the file");
    refused("-", "a benchmark needs a regular file");
}

#[test]
fn a_bad_subscription_is_named() {
    let twice = "{\"id\": \"a\", \"topic\": \"/\"}\n".repeat(2);
    for (text, message) in [
        ("", "holds no subscription"),
        (&twice, "s.jsonl, line 2: the id \"a\" is taken by line 1"),
        ("\n[]", "s.jsonl, line 2"),
        (&subscriptions(&["?s"]), "s.jsonl#1"),
    ] {
        Folder::with(&[("s.jsonl", text), ("e.json", "{}")])
            .bench(&format!("{FILES} e.json"))
            .fails(2, message);
    }
}
