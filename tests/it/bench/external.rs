//! Other programs as engines: the example, and shell scripts that go wrong in each way.

use std::process::Command;

use serde_json::json;

use super::{Folder, Run, lines};

/// Both subscriptions match the one event.
const TINY: &str = "orders --classes 2 --subscriptions 2 --events 1 --match-rate 1";

/// It notes its requests in `heard`, and runs `on_event` for each event.
fn script(greeting: &str, on_event: &str) -> (Folder, Run) {
    let script = format!(
        r#"while read -r line; do
            printf '%s\n' "$line" >> heard
            case $line in
                *'"op":"start"'*) echo '{greeting}' ;;
                *'"op":"loaded"'*) echo '{{"subscriptions": 2}}' ;;
                *'"op":"event"'*) {on_event} ;;
            esac
        done"#
    );
    let folder = Folder::with(&[("an engine.sh", &script)]);
    let run = folder.bench(&format!(r#"{TINY} --external "sh 'an engine.sh'""#));
    (folder, run)
}

#[test]
fn the_example_agrees_with_the_index() {
    if Command::new("python3").arg("--version").output().is_err() {
        return eprintln!("skipped: the example needs python3");
    }
    let folder = Folder::with(&[("engine.py", include_str!("../../../examples/engine/engine.py"))]);
    let arguments = r#"--subscriptions 200 --events 5 --match-rate 0.05 --external "python3 engine.py""#;
    let run =
        folder.bench(&format!("graphs --classes 4 --properties 3 --pattern-vertices 4 {arguments}")).ok();
    assert_eq!(run.column("differences"), json!([null, 0]));
    assert_eq!(run.column("candidates_per_event")[1], 200);
    assert!(run.column("matches_per_event")[1].as_f64().unwrap() > 10.0);
    folder.bench(&format!("flat {arguments}")).fails(1, "the program says: this example takes only queries");
}

#[test]
fn a_program_gets_its_events_in_the_form_that_it_asks_for() {
    let answer = r#"echo '{"matches": [1, 0], "match_ns": 2500}'"#;
    let forms = [
        ("{}", "application/n-quads", false),
        (r#"{"events": "asserted"}"#, "application/n-triples", false),
        (r#"{"events": "entailed"}"#, "application/n-triples", true),
    ];
    for (greeting, content_type, is_entailed) in forms {
        let (folder, run) = script(greeting, answer);
        let run = run.ok();
        assert_eq!([&run.column("match_us")[1], &run.column("parse_us")[1]], [&json!(2.5), &json!(null)]);
        let heard = lines(&folder.read("heard"));
        let operations: Vec<_> = heard[..5].iter().map(|line| &line["op"]).collect();
        assert_eq!(operations, ["start", "subscribe", "subscribe", "loaded", "event"]);
        assert!(heard[0]["ontology"].as_str().unwrap().contains(":P1 rdfs:subClassOf :P0"));
        assert_eq!([&heard[2]["number"], &heard[2]["id"]], [&json!(1), &json!("s1")]);
        assert_eq!(heard[4]["content_type"], content_type);
        assert_eq!(heard[4]["body"].as_str().unwrap().contains("/party>"), is_entailed);
    }
}

#[test]
fn wrong_answers_are_counted_and_the_first_is_named() {
    let (_, run) = script("{}", r#"echo '{"matches": [0, 0]}'"#);
    run.fails(1, "in 2 places; first, on event 0, subscription 1 (s1) is missing");
    assert_eq!(run.column("differences"), json!([null, 2]));

    let folder = Folder::with(&[(
        "all.sh",
        r#"read -r l; echo {}; read -r l; read -r l; echo '{"subscriptions": 1}'; while read -r l; do echo '{"matches": [0]}'; done"#,
    )]);
    let run = folder.bench(r#"exact --subscriptions 1 --events 3 --external "sh all.sh""#);
    run.fails(1, "in 3 places; first, on event 0, subscription 0 (s0) is matched, but not by the index");
}

#[test]
fn a_program_that_breaks_the_protocol_loses_only_its_own_row() {
    let cases = [
        ("exit 3", "the program ended before it answered"),
        ("echo hello", r#"the reply "hello" breaks the protocol"#),
        (r#"echo '{"matches": [2]}'"#, "matched subscription 2, and there is none"),
        (r#"echo '{"error": "out of memory"}'"#, "event 0: the program says: out of memory"),
        (
            r#"n=$((n + 1)); [ $n -gt 2 ] && echo '{"matches": []}' || echo '{"matches": [0]}'"#,
            "another number of matches",
        ),
    ];
    for (on_event, message) in cases {
        let (_, run) = script("{}", on_event);
        run.fails(1, message);
        assert_eq!(run.column("engine"), json!(["index"]));
    }
    Folder::with(&[]).bench(&format!("{TINY} --external ./absent")).fails(1, "cannot start ./absent");
}

#[test]
fn a_program_that_never_answers_is_ended() {
    let folder = Folder::with(&[("mute.sh", "while read -r line; do :; done")]);
    folder
        .bench(&format!(r#"{TINY} --external "sh mute.sh" --patience 0.1"#))
        .fails(1, "did not answer within");
}
