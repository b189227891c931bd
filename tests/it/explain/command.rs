//! The ways to give `explain` its subscription, and its refusals.

use serde_json::json;

use super::{Folder, subscriptions};

const HOT: &str = "ASK { tw:this f:celsius ?c FILTER(?c > 30) }";

#[test]
fn a_subscription_comes_inline_or_from_a_file() {
    let object = serde_json::to_string_pretty(&json!({"sparql": HOT})).unwrap();
    let many = subscriptions(["ASK { not parsed", HOT]);
    let events = "{\"celsius\": 31}\n{\"celsius\": 29}\n";
    let folder = Folder::new(&[("q.rq", HOT), ("s.json", &object), ("s.jsonl", &many), ("e.jsonl", events)]);
    for way in [
        &["--sparql", HOT][..],
        &["--sparql-file", "q.rq"],
        &["--subscription", &object],
        &["--subscription", "s.json"],
        &["--subscriptions", "s.jsonl", "--id", "1"],
    ] {
        let lines = folder.explain(&[way, &["e.jsonl"]].concat());
        let verdicts: Vec<_> = lines.iter().map(|line| json!([line["event"], line["verdict"]])).collect();
        assert_eq!(verdicts, [json!(["e.jsonl#1", "match"]), json!(["e.jsonl#2", "miss"])], "{way:?}");
    }
}

#[test]
fn a_refusal_names_its_cause() {
    let named = json!({"id": "hot-days", "sparql": HOT}).to_string();
    let (many, bad) = (subscriptions([HOT; 101]), subscriptions([HOT, "ASK {"]));
    let folder =
        Folder::new(&[("s.jsonl", &named), ("many.jsonl", &many), ("bad.jsonl", &bad), ("e.json", "{")]);
    for (arguments, status, cause) in [
        (&["e.json"][..], 2, "--sparql"),
        (&["--sparql", "ASK {"], 2, "line 1, column 6"),
        (&["--sparql", HOT, "--id", "a"], 2, "--id"),
        (&["--sparql-file", "absent.rq"], 2, "absent.rq: cannot read"),
        (&["--sparql-file", "-", "-"], 2, "not both"),
        (&["--subscriptions", "s.jsonl", "--id", "hot-day"], 2, "did you mean \"hot-days\"?"),
        (&["--subscriptions", "many.jsonl"], 2, "choose with --id"),
        (&["--subscriptions", "bad.jsonl"], 2, "bad.jsonl, line 2"),
        (&["--sparql", HOT, "e.json"], 1, "e.json"),
    ] {
        let run = folder.run(&[&["explain"], arguments].concat());
        assert_eq!((run.status, &*run.output), (status, ""), "{arguments:?}");
        assert!(run.diagnostics.contains(cause), "{arguments:?}: {}", run.diagnostics);
    }
}

#[test]
fn an_events_text_cannot_act_on_a_terminal() {
    let folder = Folder::new(&[("e.json", r#"{"a": "\u001b[2J\n  holds \u009b"}"#)]);
    let output = folder.run(&["explain", "--sparql", "ASK { tw:this f:a 'b' }", "e.json"]).output;
    assert!(output.contains(r#"is "\u001B[2J\n  holds \u009B", not "b""#), "{output}");
}
