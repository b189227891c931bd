//! Queries and events that could take all time or memory. Each gets an answer, or a budget's error.

use serde_json::json;
use triplewire::{Document, Engine, Event, Mappings, Matcher, Matches, Ontology, Subscription};

use super::{asks, column};

/// Whether each engine runs out of a budget of a million steps, when matching or when answering.
#[track_caller]
fn is_over_budget(json: &str, query: &str) -> bool {
    let pattern = Subscription::sparql(query).pattern().unwrap();
    let (mappings, mut event) = (Mappings::builder().builtin(false).build().unwrap(), Event::default());
    let [index, reference] = [Engine::Index, Engine::Reference].map(|engine| {
        let matcher = Matcher::with_engine(Ontology::default(), engine).step_budget(1_000_000);
        matcher.insert(0, &pattern);
        let document = Document::new(json).content_type("application/json");
        mappings.read(&document).unwrap().lift(0, &mut event).unwrap();
        let mut matches = Matches::default();
        matcher.matches(&mut event, &mut matches).unwrap();
        let error = match matches.failures() {
            [(_, error)] => Some(error.to_string()),
            _ => {
                assert_eq!(matches.ids(), [0]);
                matcher.answer(&pattern, &mut event).err().map(|error| error.to_string())
            }
        };
        error.inspect(|error| assert!(error.contains("budget"), "{error}")).is_some()
    });
    assert_eq!(index, reference);
    index
}

fn repeated(count: usize, each: impl Fn(usize) -> String) -> String {
    (0..count).map(each).collect()
}

#[test]
fn nested_lists_are_not_multiplied_out() {
    let condition = format!("{}?v{}", "(".repeat(24), " IN (5, true))".repeat(24));
    assert!(asks("<> f:n 5 .", &format!("tw:this f:n ?v FILTER({condition})")));
}

#[test]
fn strings_are_paid_for_before_they_are_made() {
    let body = json!({"s": "abc", "long": "a".repeat(100_000)}).to_string();
    let query = |field, text: String| format!("ASK {{ tw:this f:{field} ?v FILTER(STRLEN({text}) > 0) }}");
    let replace = |times| {
        format!("{}?v{}", "REPLACE(".repeat(times), format!(", '.', '{}')", "a".repeat(1000)).repeat(times))
    };
    let concat = |times| format!("CONCAT({}'')", "STR(?v), ".repeat(times));
    assert!(!is_over_budget(&body, &query("s", replace(1))));
    assert!(is_over_budget(&body, &query("s", replace(3))));
    assert!(!is_over_budget(&body, &query("long", concat(20))));
    assert!(is_over_budget(&body, &query("long", concat(500))));
}

#[test]
fn a_result_is_paid_for_by_its_length() {
    let body = |length| json!({"t": "a".repeat(length), "v": (0..500).collect::<Vec<_>>()}).to_string();
    assert!(!is_over_budget(&body(3_000_000), "SELECT ?t { tw:this f:t ?t }"));
    assert!(is_over_budget(&body(20_000), "SELECT ?t ?v { tw:this f:t ?t ; f:v ?v }"));
    let template = format!("CONSTRUCT {{ [] f:t '{}' }} {{ tw:this f:v ?v }}", "a".repeat(20_000));
    assert!(is_over_budget(&body(1), &template));
}

#[test]
fn a_long_join_is_answered() {
    for subject in ["tw:this", "?s"] {
        let triples = repeated(400, |n| format!("{subject} f:n ?v{n} . "));
        let query = format!("SELECT ?x {{ {triples} {subject} f:m ?x FILTER(?x > ?v7) }}");
        assert_eq!(column("<> f:n 5 ; f:m 4, 6, 7 .", &query), ["6", "7"]);
    }
}

#[test]
fn planning_counts_against_the_budget() {
    let query = |count| {
        format!("SELECT * {{ ?s f:n ?v {} }}", repeated(count, |n| format!("OPTIONAL {{ ?s f:n ?v{n} }} ")))
    };
    assert!(!is_over_budget(r#"{"n": 5}"#, &query(20)));
    assert!(is_over_budget(r#"{"n": 5}"#, &query(300)));
}

#[test]
fn an_exists_starts_from_what_is_bound_outside() {
    let body = json!({"items": (0..2000).map(|k| json!({"k": k})).collect::<Vec<_>>()}).to_string();
    let items = "tw:this f:items ?i . ?i f:k ?k";
    assert!(!is_over_budget(
        &body,
        &format!("SELECT ?k {{ {items} FILTER EXISTS {{ tw:this f:items/f:k ?k }} }}")
    ));
    assert!(!asks(&body, &format!("{items} FILTER NOT EXISTS {{ tw:this f:items/f:k ?k }}")));
}

#[test]
fn a_long_text_that_many_vertices_lead_to_is_not_read_for_each() {
    let roots = repeated(5000, |n| format!("f:x{n} f:about f:hub . "));
    let body = format!("{roots} f:hub f:text '{} zebra' . f:x4999 f:n 1 .", "a".repeat(200_000));
    let pattern = |word| format!("?x f:n 1 ; f:about/f:text ?t FILTER CONTAINS(?t, '{word}')");
    assert!(asks(&body, &pattern("zebra")));
    assert!(!asks(&body, &pattern("okapi")));
}
