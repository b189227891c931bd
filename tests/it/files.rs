//! The commands `match` and `lift`, through the binary.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::program::{Run, command_in, folder};

impl Run {
    fn lines(&self) -> Vec<Value> {
        self.output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn run(folder: &TempDir, arguments: &str, input: &str) -> Run {
    let mut command = command_in(folder);
    command.args(arguments.split(' '));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap().into()
}

const HOT: &str = r#"{"id": "hot", "sparql": "ASK { tw:this f:celsius ?c FILTER(?c > 30) }"}"#;

#[test]
fn lines_come_in_input_order_from_either_engine_on_any_number_of_threads() {
    let padding = "x".repeat(100);
    let events: String =
        (0..3000).map(|n| format!("{}\n", json!({"celsius": n % 50, "note": padding}))).collect();
    let folder = folder(&[("s.jsonl", HOT), ("e.jsonl", &events)]);
    let line = |n: usize| json!({"event": format!("e.jsonl#{}", n + 1), "matches": &["hot"][..(n % 50 > 30).into()]});
    for flags in ["--threads 1", "--threads 5", "--engine reference"] {
        let run = run(&folder, &format!("match --subscriptions s.jsonl {flags} e.jsonl"), "");
        assert_eq!((run.status, &*run.diagnostics), (0, ""));
        assert!(run.lines().into_iter().eq((0..3000).map(line)), "{flags}");
    }
}

#[test]
fn a_select_gives_rows_and_a_construct_a_graph() {
    let subscriptions = r#"{"id": "rows", "sparql": "SELECT ?c { tw:this f:celsius ?c }"}
        {"id": "graph", "sparql": "CONSTRUCT { <urn:a> <urn:b> ?c } { tw:this f:site ?c }"}"#;
    let folder = folder(&[("s.jsonl", subscriptions)]);
    let line =
        &run(&folder, "match --subscriptions s.jsonl -", r#"{"celsius": 3, "site": "north"}"#).lines()[0];
    let three =
        json!({"type": "literal", "value": "3", "datatype": "http://www.w3.org/2001/XMLSchema#integer"});
    assert_eq!(line["matches"], json!(["rows", "graph"]));
    assert_eq!(line["bindings"], json!({"rows": [{"c": three}]}));
    assert_eq!(line["graphs"], json!({"graph": "<urn:a> <urn:b> \"north\" .\n"}));
}

#[test]
fn an_unreadable_event_costs_no_other() {
    let folder =
        folder(&[("s.jsonl", HOT), ("e.jsonl", "{\"celsius\": 31}\n{\"celsius\": }\n{\"celsius\": 32}\n")]);
    let run = run(&folder, "match --subscriptions s.jsonl absent.json e.jsonl", "");
    let lines = run.lines();
    assert_eq!((run.status, lines.len()), (1, 4));
    assert!(lines[0]["event"] == "absent.json" && lines[0]["error"].is_string());
    assert!(lines[2]["error"].as_str().unwrap().contains("line 2, column 13"), "{}", lines[2]);
    assert_eq!([&lines[1]["matches"], &lines[3]["matches"]], [&json!(["hot"]); 2]);
}

#[test]
fn a_bad_subscription_gives_its_file_line_and_cause() {
    for (bad, cause) in [
        (r#"{"sparql": "ASK { ?s ex:p ?o }"}"#, "the prefix `ex:` is not declared"),
        (r#"{"sparql": "DESCRIBE ?s"}"#, "DESCRIBE cannot be a subscription"),
        (HOT, "the id \"hot\" is taken by line 1"),
    ] {
        let folder = folder(&[("s.jsonl", &format!("\u{feff}{HOT}\r\n\r\n{bad}\r\n")), ("e.json", "{}")]);
        let run = run(&folder, "match --subscriptions s.jsonl e.json", "");
        assert_eq!((run.status, &*run.output), (2, ""));
        assert!(
            run.diagnostics.contains("s.jsonl, line 3") && run.diagnostics.contains(cause),
            "{}",
            run.diagnostics
        );
    }
}

#[test]
fn topics_and_ontologies_take_effect() {
    let folder = folder(&[
        ("s.jsonl", r#"{"id": "pets", "topic": "/home/+", "sparql": "ASK { ?x a <urn:Pet> }"}"#),
        ("o.ttl", "<urn:Cat> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <urn:Pet> ."),
        ("e.ttl", "<> a <urn:Cat> ."),
    ]);
    for (flags, matches) in [
        ("--ontology o.ttl --topic /home/attic", json!(["pets"])),
        ("--ontology o.ttl --topic /home", json!([])),
        ("--topic /home/attic", json!([])),
    ] {
        let run = run(&folder, &format!("match --subscriptions s.jsonl {flags} e.ttl"), "");
        assert_eq!(run.lines()[0]["matches"], matches, "{flags}");
    }
}

#[test]
fn what_lift_prints_matches_as_its_input_does() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
    let folder = folder(&[]);
    for file in
        ["subscriptions.jsonl", "events/quake.cap.xml", "events/invoice.cii.xml", "events/news.rss.xml"]
    {
        fs::copy(format!("{examples}/{file}"), folder.path().join(file.trim_start_matches("events/")))
            .unwrap();
    }
    let matches = |files: &str| -> Vec<_> {
        let run = run(&folder, &format!("match --subscriptions subscriptions.jsonl {files}"), "");
        run.lines().iter().map(|line| line["matches"].clone()).collect()
    };
    let files = "quake.cap.xml invoice.cii.xml news.rss.xml";
    assert!(matches(files).iter().all(|ids| ids != &json!([])));
    for (format, lifted) in [("trig", "lifted.trig"), ("nquads", "lifted.nq")] {
        fs::write(
            folder.path().join(lifted),
            run(&folder, &format!("lift --format {format} {files}"), "").output,
        )
        .unwrap();
        assert_eq!(matches(lifted), matches(files), "{format}");
    }
}
