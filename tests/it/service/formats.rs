//! Folders that an earlier version wrote.

use std::fs;

use serde_json::{Value, json};

use super::harness::*;
use crate::access::{Caller, PASSWORD};

fn fixture(name: &str, file: &str) -> std::path::PathBuf {
    in_repository("tests/fixtures").join(name).join(file)
}

fn open_a_copy(name: &str) -> Broker {
    let data = tempfile::tempdir().unwrap();
    for file in ["triplewire.db", "triplewire.db-mark"] {
        fs::copy(fixture(name, file), data.path().join(file)).unwrap();
    }
    let flags = ["--retention", "9000000000", "--allow-outbound", "127.0.0.1"];
    Broker::launch(quiet(serve(data.path(), &flags)), data)
}

fn assert_answers(name: &str, get: impl Fn(&str) -> Value) {
    let expected: Value = serde_json::from_slice(&fs::read(fixture(name, "answers.json")).unwrap()).unwrap();
    for (path, answer) in expected.as_object().unwrap() {
        assert_eq!(&get(path), answer, "{path}");
    }
}

#[test]
fn a_folder_of_format_1_is_still_read_and_written() {
    let broker = open_a_copy("format-1");
    assert_answers("format-1", |path| broker.get(path));
    let again = broker.send(
        "POST /v1/topics/plant/a",
        &[JSON, ("Event-Id", "k"), ("Event-Header-Unit", "°C")],
        r#"{"n": 3}"#,
    );
    assert_eq!(again.json(200)["events"][0]["duplicate"], true);
    assert_eq!(broker.publish("/plant/a", 9)["matched"], 2);
}

#[test]
fn the_entries_of_format_1_are_still_in_force() {
    let (name, broker) = ("format-1-entries", open_a_copy("format-1-entries"));
    let root = Caller::bearer(&broker, fs::read_to_string(fixture(name, "token")).unwrap().trim());
    assert_answers(name, |path| root.get(path));
    assert_eq!(Caller::basic(&broker, "root", PASSWORD).ask("GET /v1/users").status, 200);

    let orders = fs::read_to_string(in_repository("examples/mappings/orders.xml")).unwrap();
    assert_eq!(root.send("POST /v1/topics/xml", &[], &orders).json(200)["events"][0]["mapping"], "orders");

    // The ontology makes a price an amount.
    for customer in ["a", "c"] {
        root.call("POST /v1/topics/orders", json!({"customer": customer, "price": 1000})).json(200);
    }
    let pull = |id: &str| root.get(&format!("/v1/subscriptions/{id}/events"));
    eventually("both are summed", || numbers(&pull("summed")).len() == 5);
    assert_eq!(numbers(&pull("summed")), [1, 10, 101, 1101, 1000]);
    eventually("the new customer is let in", || pull("firsts")["events"][2].is_object());
    assert_eq!(pull("firsts")["events"][2]["body"], json!({"customer": "c", "price": 1000}).to_string());
}
