//! A subscription by itself, and its tree for Graphviz.

use std::io::ErrorKind;
use std::process::Command;

use serde_json::json;

use super::{Folder, items, subscriptions, texts};

#[test]
fn an_outline_has_the_arcs_keys_and_tree() {
    let query =
        "ASK { tw:this hz:about [ a hz:Earthquake ; hz:magnitude ?m ] FILTER(?m >= 6 && ABS(?m) != 7) }";
    assert_eq!(
        Folder::new(&[]).run(&["explain", "--sparql", query]).output,
        "the subscription
  Arcs
    tw:this hz:about [1]
    [1] a hz:Earthquake
    [1] hz:magnitude ?m
  Keys that an event must have
    tw:this hz:about/rdf:type is hz:Earthquake
    tw:this hz:about/hz:magnitude is a number from 6
  Left to the slow path
    nothing: the index decides
  Tree
    at tw:this
      hz:about
        AND
          rdf:type
            is hz:Earthquake
          hz:magnitude
            AND
              >= 6
              ABS($it) != 7
"
    );
}

#[test]
fn the_slow_path_and_a_lack_of_keys_are_named() {
    let queries = subscriptions([
        "ASK { tw:this f:kind 'a' ; f:part+ ?p }",
        "ASK { ?s ?p ?o FILTER(?o = 1) }",
        "ASK { FILTER NOT EXISTS { tw:this f:done true } }",
    ]);
    let lines = Folder::new(&[("s.jsonl", &queries)]).explain(&["--subscriptions", "s.jsonl"]);
    let summary = |at: usize| {
        json!([lines[at]["slow_path"], lines[at]["every_event"], items(&lines[at]["warnings"]).len()])
    };
    assert_eq!(summary(0), json!([["tw:this f:part+ ?p"], false, 0]));
    assert_eq!(summary(1), json!([["?s ?p ?o", "FILTER(?o = 1)"], true, 1]));
    assert_eq!(summary(2), json!([[], true, 1]));
    assert!(lines[2]["warnings"][0].as_str().unwrap().contains("must run on every event"));
}

/// Where Graphviz is installed, its own `dot` must read the output and draw each label as it is.
#[test]
fn users_text_stays_text_in_a_graph() {
    let query = r#"ASK { { tw:this f:a '"]; x -> y; z [label="' } UNION { tw:this f:b '\\N &lt;<b>{a|b}\n\u0007é\\' }
        tw:this <urn:x:a&amp;b>+ ?c }"#;
    let id = r#"\G"; image="a.png"#;
    let folder = Folder::new(&[("s.json", &json!({"id": id, "sparql": query}).to_string())]);
    let dot = folder.run(&["explain", "--subscription", "s.json", "--format", "dot"]).output;
    assert!(dot.contains(r#"label="\\G\"; image=\"a.png";"#) && dot.contains("&amp;lt;<b>"), "{dot}");

    std::fs::write(folder.0.path().join("tree.dot"), dot).unwrap();
    let drawn = match Command::new("dot").current_dir(&folder.0).args(["-Tjson", "tree.dot"]).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => return eprintln!("Graphviz is not installed"),
        drawn => drawn.unwrap(),
    };
    assert!(drawn.status.success(), "{}", String::from_utf8_lossy(&drawn.stderr));
    let graph: serde_json::Value = serde_json::from_slice(&drawn.stdout).unwrap();
    let text_of = |object: &serde_json::Value| -> String {
        items(&object["_ldraw_"]).iter().filter_map(|operation| operation["text"].as_str()).collect()
    };
    let outline = &folder.explain(&["--subscription", "s.json"])[0];
    let mut expected = texts(&outline["tree"], "label");
    expected.push("slow path: tw:this <urn:x:a&amp;b>+ ?c");
    assert_eq!(items(&graph["objects"]).iter().map(text_of).collect::<Vec<_>>(), expected);
    assert_eq!(text_of(&graph), id);
}
