//! `--export`: the files, and that other tools get the expected matches from them.

use serde_json::{Value, json};

use super::{Folder, lines};

const SMALL: &str = "--subscriptions 40 --events 5 --match-rate 0.1";

fn matches(text: &str) -> Vec<Value> {
    lines(text).iter().map(|line| line["matches"].clone()).collect()
}

#[test]
fn the_expected_matches_follow_from_the_events_and_from_the_entailed_events_alone() {
    let folder = Folder::with(&[]);
    folder.run(&format!("bench {SMALL} --export out")).ok();
    for (name, events) in [("exact", "jsonl"), ("flat", "jsonl"), ("orders", "nq"), ("graphs", "nq")] {
        let expected = matches(&folder.read(&format!("out/{name}/expected.jsonl")));
        assert!(expected.len() == 5 && expected.iter().any(|ids| *ids != json!([])));
        for inputs in [
            format!("--ontology out/{name}/ontology.ttl out/{name}/events.{events}"),
            format!("--no-builtin out/{name}/entailed.nq"),
        ] {
            let arguments =
                format!("match --engine reference --subscriptions out/{name}/subscriptions.jsonl {inputs}");
            assert_eq!(matches(&folder.run(&arguments).ok().output), expected, "{inputs}");
        }
    }
}

#[test]
fn a_smaller_workload_is_the_start_of_a_larger_one() {
    let folder = Folder::with(&[]);
    folder.run("bench graphs --events 3 --subscriptions 5,50 --seed 1,2 --export out").ok();
    let read =
        |seed, count, file| folder.read(&format!("out/graphs,seed={seed},subscriptions={count}/{file}"));
    assert!(read(1, 50, "subscriptions.jsonl").starts_with(&read(1, 5, "subscriptions.jsonl")));
    assert_eq!(read(1, 50, "events.nq"), read(1, 5, "events.nq"));
    assert_ne!(read(1, 5, "events.nq"), read(2, 5, "events.nq"));
    let about: Value = serde_json::from_str(&read(2, 50, "workload.json")).unwrap();
    assert_eq!([&about["seed"], &about["subscriptions"], &about["classes"]], [2, 50, 10]);
}

#[test]
fn no_file_is_overwritten() {
    let folder = Folder::with(&[("subscriptions.jsonl", "mine")]);
    folder.run(&format!("bench exact {SMALL} --export .")).fails(1, "is not empty");
    assert_eq!(folder.read("subscriptions.jsonl"), "mine");
}
