use super::{asks, column};

#[test]
fn a_constant_has_the_path_of_length_zero_in_any_graph() {
    let within = |place: &str, region: &str| {
        let pattern = format!("tw:this f:in ?c GRAPH tw:ontology {{ ?c skos:broader* {region} }}");
        asks(&format!("<> f:in {place} ."), &pattern)
    };
    assert!(within("f:Peru", "f:Peru"));
    assert!(within("f:Bonn", "f:Germany"));
    assert!(!within("f:Peru", "f:Germany"));
    for (pattern, expected) in [
        ("f:Z f:p* f:Z", true),
        ("f:Z (f:p?)+ f:Z", true),
        ("f:Z (f:q|f:p*) f:Z", true),
        ("f:Z f:p? []", true),
        ("f:Z f:p+ f:Z", false),
        ("f:Z f:p* f:A", false),
        ("VALUES ?x { f:Z } ?x f:p* ?y", false),
    ] {
        assert_eq!(asks("f:A f:p f:B .", pattern), expected, "{pattern}");
    }
    assert_eq!(column("f:A f:p f:A .", "SELECT ?x { f:A f:p* ?x }"), ["urn:triplewire:field:A"]);
    assert_eq!(column("f:A f:p f:A .", "SELECT ?x { ?x f:p? 7 }"), ["7"]);
}

#[test]
fn alternatives_are_a_union() {
    let count =
        |path: &str| column("f:A f:p f:B ; f:q f:B .", &format!("SELECT (COUNT(*) AS ?x) {{ f:A {path} }}"));
    assert_eq!(count("(f:p|f:q) ?o"), ["2"]);
    assert_eq!(count("(f:p|f:q) f:B"), ["2"]);
    assert_eq!(count("(f:p|f:q)+ ?o"), ["1"]);
}

#[test]
fn a_graph_that_is_not_there_has_no_solution() {
    assert!(!asks("", "GRAPH f:no { { SELECT (COUNT(*) AS ?c) { ?s ?p ?o } } }"));
    assert!(!asks("", "GRAPH ?g { VALUES ?x { 1 } }"));
}

#[test]
fn all_of_the_grammar_is_read() {
    assert!(asks(
        r#"{"a.b.c": true}"#,
        "tw:this f:a.b.c TRUE. FILTER('TRUE f:a.b.c' = UCASE('true') || !False)"
    ));
    assert_eq!(column("", "SELECT ('TRUE f:a.b.c' AS ?x) { FILTER(TRUE) }"), ["TRUE f:a.b.c"]);
    assert!(asks("<> f:v 1 .", r"tw:this f:\u0076 ?\u0076 FILTER(?v = 1)"));
    assert_eq!(column("<> f:v 1 .", "SELECT ?x { tw:this f:v ?v } GROUP BY (?v AS ?x)"), ["1"]);
    assert!(asks("<> f:n +5 .", "tw:this f:n +5, ?n FILTER(?n +5 = 10)"));
    assert!(!asks("<> f:n 5 .", "tw:this f:n +5"));
    assert!(asks("<> f:n 1e+5 .", "tw:this f:n+ 1e+5"));
}

#[test]
fn the_longest_chains_run_on_a_small_stack() {
    let sum = format!("tw:this f:v ?v FILTER(?v{} = 981)", " + ?v".repeat(980));
    let choice = format!("tw:this {}f:v 1", "f:no|".repeat(980));
    let run = move || asks("<> f:v 1 .", &sum) && asks("<> f:v 1 .", &choice);
    assert!(std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap());
}
