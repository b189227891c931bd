//! Queries and events that could take all time or memory. Each gets an answer, or a budget's error.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;
use triplewire::{Document, Engine, Event, Mappings, Matcher, Matches, Ontology, Subscription};

use super::{asks, column};

/// Whether each engine runs out of a budget of a million steps, when matching or when answering.
#[track_caller]
fn is_over_budget(json: &str, query: &str) -> bool {
    is_over(1_000_000, json, query)
}

#[track_caller]
fn is_over(steps: u64, json: &str, query: &str) -> bool {
    let pattern = Subscription::sparql(query).pattern().unwrap();
    let (mappings, mut event) = (Mappings::builder().builtin(false).build().unwrap(), Event::default());
    let [index, reference] = [Engine::Index, Engine::Reference].map(|engine| {
        let matcher = Matcher::with_engine(Ontology::default(), engine).step_budget(steps);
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

fn numbers(count: usize) -> String {
    json!({"v": Vec::from_iter(0..count), "t": "é".repeat(20_000)}).to_string()
}

/// Unchecked, each of these would take hours or all memory.
#[test]
fn work_that_reads_no_triple_is_paid_for() {
    let values = |name| format!("VALUES ?{name} {{ {} }}", repeated(1000, |n| format!("{n} ")));
    for query in [
        format!("SELECT (COUNT(*) AS ?n) {{ {} }}", "{ {} UNION {} } ".repeat(50)),
        format!("SELECT (COUNT(*) AS ?n) {{ {} }}", "VALUES ?a { UNDEF UNDEF UNDEF } ".repeat(30)),
        format!("SELECT (COUNT(*) AS ?n) {{ {} }}", "{ SELECT ?none { tw:this f:v ?v } } ".repeat(8)),
        format!("SELECT * {{ {} }}", "OPTIONAL { {} UNION {} } ".repeat(40)),
        format!("SELECT DISTINCT * {{ {} }}", ["a", "b", "c", "d"].map(values).concat()),
    ] {
        assert!(is_over(100_000, &json!({"v": Vec::from_iter(0..100)}).to_string(), &query), "{query:.80}");
    }
}

#[test]
fn rows_that_are_only_compared_are_paid_for() {
    let minus = |right| format!("SELECT (COUNT(*) AS ?n) {{ tw:this f:v ?a MINUS {{ {right} }} }}");
    assert!(!is_over(0, &numbers(4000), &minus("tw:this f:v ?a FILTER(?a > 5)")));
    assert!(is_over(0, &numbers(4000), &minus("tw:this f:v ?b")));
    assert!(is_over(0, &numbers(4000), &minus("VALUES ?x { 1 } tw:this f:v ?b BIND(-1 - ?b AS ?a)")));
}

#[test]
fn wide_rows_are_bounded_by_their_memory() {
    let unused = repeated(3000, |n| format!("?u{n} "));
    let query = format!("SELECT {unused} ?a ?b {{ tw:this f:v ?a, ?b }} ORDER BY ?a LIMIT 1");
    assert!(!is_over(u64::MAX / 2, &numbers(20), &query));
    assert!(is_over(u64::MAX / 2, &numbers(200), &query));
}

#[test]
fn what_an_aggregate_keeps_is_paid_for() {
    let over = |select: &str, rest| {
        is_over_budget(
            &numbers(300),
            &format!("SELECT ({select} AS ?x) {{ tw:this f:v ?v ; f:t ?t }} {rest} LIMIT 1"),
        )
    };
    assert!(!over("STRLEN(GROUP_CONCAT(?v; SEPARATOR=', '))", ""));
    assert!(over(&format!("STRLEN(GROUP_CONCAT(?v; SEPARATOR='{}'))", "a".repeat(20_000)), ""));
    assert!(over("SAMPLE(?t)", "GROUP BY ?v"));
    assert!(over("COUNT(DISTINCT ?t)", "GROUP BY ?v"));
}

#[test]
fn each_call_in_an_expression_is_paid_for() {
    let calls = |count, call: &str| {
        let list = format!("{call}, ").repeat(count);
        format!("ASK {{ tw:this f:t ?t FILTER(0 NOT IN ({list} 1)) }}")
    };
    let big = format!("{0} * {0} + STRLEN(LANG(?t))", "7".repeat(399));
    for call in ["STRLEN(MD5(?t))", "STRLEN(UCASE(?t))", &big] {
        assert!(!is_over(100_000, &numbers(0), &calls(3, call)), "{call}");
        assert!(is_over(100_000, &numbers(0), &calls(200, call)), "{call}");
    }
}

#[test]
fn a_regular_expression_pays_for_its_search() {
    let mut rng = StdRng::seed_from_u64(1);
    let noise: String = (0..100_000).map(|_| if rng.random() { 'a' } else { 'b' }).collect();
    let body = json!({"t": noise + "c", "r": r"\w{9999}", "e": "[ab]c$"}).to_string();
    let over = |test: &str| {
        is_over(100_000, &body, &format!("ASK {{ tw:this f:t ?t ; f:r ?r ; f:e ?e FILTER({test}) }}"))
    };
    assert!(!over("REGEX(?t, '[ab]+c$')") && !over("REGEX(?t, ?e)"));
    assert!(over("REGEX(?t, 'a[ab]{900}c|c')"));
    assert!(over("REGEX(?t, ?r)"));
    // Each match is one letter, but is known only at the end of the text.
    assert!(over("REPLACE(?t, '.*x|[ab]', '') = 'c'"));
}

#[test]
fn the_regular_expressions_of_a_pattern_share_their_limits() {
    let refusal = |count, regex: &str| {
        let tests = repeated(count, |n| format!("REGEX(?v, '{regex}{n}', 'i') || "));
        let query = format!("ASK {{ tw:this f:t ?v FILTER({tests} false) }}");
        Subscription::sparql(query).pattern().err().map(|error| error.to_string()).unwrap_or_default()
    };
    assert_eq!(refusal(2, "a{50000}"), "");
    assert!(refusal(99, "a{50000}").contains("over the limit of 32 MiB"));
    assert!(refusal(1, &r"\\w".repeat(50_000)).contains("too many large character classes"));
    assert!(refusal(1, &r"[ -\\x{10FFFF}]".repeat(500)).contains("too many large character classes"));
}

#[test]
fn a_filter_is_paid_for_in_each_branch_that_it_is_copied_to() {
    let query = |count| {
        let branches = repeated(count, |n| format!("{{ tw:this f:p{n} ?v }} UNION "));
        format!(
            "SELECT ?v {{ {branches} {{ tw:this f:v ?v }} {} }}",
            repeated(count, |n| format!("FILTER(?v != -{n}.5) "))
        )
    };
    assert!(!is_over_budget(&numbers(1), &query(20)));
    assert!(is_over_budget(&numbers(1), &query(500)));
}

#[test]
fn the_blocks_on_the_ontology_share_a_budget() {
    let classes = repeated(200, |n| format!("<urn:c{n}> <urn:p> <urn:d{n}> . "));
    let ontology = Ontology::builder().builtin(false).turtle(&classes).unwrap().build();
    let block = |n| {
        format!(
            "{{ GRAPH tw:ontology {{ ?a <urn:p> ?b . ?c <urn:p> ?d . ?e <urn:p> ?f FILTER(STR(?a) = CONCAT(STR(?c), STR(?e), '{n}')) }} }} UNION "
        )
    };
    let query = format!("ASK {{ {} {{ tw:this f:v 0 }} }}", repeated(3000, block));
    let matcher = Matcher::new(ontology).step_budget(1_000_000);
    // With a budget for each block, this would take an hour.
    matcher.insert(0, &Subscription::sparql(query).pattern().unwrap());
    assert_eq!(matcher.len(), 1);
}

/// What the event's own size adds to the budget is enough for these, so they pass at any size.
#[test]
fn ordinary_patterns_take_steps_in_proportion_to_the_event() {
    let item = |n| json!({"k": n * 7919 % 2003, "kind": format!("k{}", n % 7), "name": format!("Café n° {n}, open late")});
    let text = "Heavy rain über Zürich, call 555-0100. ".repeat(3000) + "flooding";
    let body = json!({"items": Vec::from_iter((0..2000).map(item)), "text": text}).to_string();
    let items = "tw:this f:items ?i . ?i f:k ?k ; f:kind ?kind ; f:name ?name";
    for query in [
        format!("SELECT ?k ?name {{ {items} }} ORDER BY ?kind DESC(?k)"),
        format!("SELECT DISTINCT ?kind {{ {items} OPTIONAL {{ ?i f:note ?note }} FILTER(?k * 1.19 > 5) }}"),
        format!(
            "SELECT ?kind (SUM(?k) AS ?s) (MAX(?k) AS ?m) (GROUP_CONCAT(?name) AS ?all) {{ {items} }} GROUP BY ?kind"
        ),
        format!(
            r"SELECT ?k {{ {items} FILTER REGEX(?name, '\\b(late|early)\\b', 'i') MINUS {{ ?i f:kind 'k1' }} }}"
        ),
        format!(r"CONSTRUCT {{ ?i f:n ?n }} {{ {items} BIND(REPLACE(?name, '.*?(\\d+).*', '$1') AS ?n) }}"),
        "SELECT (COUNT(*) AS ?n) { tw:this (f:items|f:k)+ ?x }".into(),
        r"ASK { tw:this f:text ?t FILTER REGEX(?t, '\\b(flood(ing)?|storm)\\b', 'i') }".into(),
        r"ASK { tw:this f:text ?t FILTER(!REGEX(?t, '\\w+@\\w+')) }".into(),
        r"SELECT ?s { tw:this f:text ?t BIND(REPLACE(?t, '\\s+', ' ') AS ?s) }".into(),
    ] {
        assert!(!is_over(0, &body, &query), "{query}");
    }
}

#[test]
fn the_same_entries_are_not_selected_at_every_root() {
    let matcher = Matcher::new(Ontology::default()).step_budget(0);
    let insert = |number, pattern: &str| {
        matcher.insert(number, &Subscription::sparql(format!("ASK {{ {pattern} }}")).pattern().unwrap());
    };
    (0..2000).for_each(|n| insert(n, &format!("?s f:a ?a FILTER(?a > -{n})")));
    insert(2000, "?s f:a 199 ; f:b 199");
    insert(2001, "?s f:a 198 ; f:b 199");
    let body = json!({"items": Vec::from_iter((1..200).map(|n| json!({"a": n, "b": n})))}).to_string();
    let (mappings, mut event, mut matches) = (Mappings::default(), Event::default(), Matches::default());
    mappings.read(&Document::new(&body)).unwrap().lift(0, &mut event).unwrap();
    matcher.matches(&mut event, &mut matches).unwrap();
    let mut ids = matches.ids().to_vec();
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..=2000) && matches.failures().is_empty());
    let shown = format!("{matches:?}");
    let candidates: u32 = shown.rsplit(' ').nth(1).unwrap().parse().unwrap();
    assert!(candidates < 2000 * 100, "{candidates}");
}
