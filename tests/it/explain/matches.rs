//! Matches: the arcs that were used, and the ontology's steps.

use super::{Folder, items, subscriptions, texts};

const PREFIXES: &str = "PREFIX : <urn:x:> PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>
    PREFIX owl: <http://www.w3.org/2002/07/owl#> ";

#[test]
fn a_match_is_told_with_its_arcs_and_steps() {
    let ontology =
        format!("{PREFIXES} :Quake rdfs:subClassOf :Hazard . :subject owl:equivalentProperty :about .");
    let event = format!("{PREFIXES} <> :about :a, :b . :a a :Quake ; :size 3 . :b a :Quake ; :size 7 .");
    let query =
        format!("{PREFIXES} ASK {{ tw:this :subject [ a :Hazard ; :size ?size ] FILTER(?size > 5) }}");
    let folder = Folder::new(&[("o.ttl", &ontology), ("e.ttl", &event)]);
    assert_eq!(
        folder.run(&["explain", "--ontology", "o.ttl", "--sparql", &query, "e.ttl"]).output,
        "e.ttl matches the subscription
  holds     tw:this :subject [1]
  holds     [1] a :Hazard
  holds     [1] :size ?size
  holds     FILTER(?size > 5)
  One solution
    [1] = :b
    ?size = 7
  Its arcs
    tw:this :subject :b  (entailed)
    :b a :Hazard  (entailed)
    :b :size 7
  Ontology steps
    tw:this :subject :b
      from tw:this :about :b, as :subject owl:equivalentProperty :about
    :b a :Hazard
      from :b a :Quake, as :Quake rdfs:subClassOf :Hazard
"
    );
}

#[test]
fn steps_go_through_every_kind_of_rule_and_through_nameless_classes() {
    let ontology = format!(
        "{PREFIXES} :in a owl:TransitiveProperty ; owl:inverseOf :has . :has rdfs:subPropertyOf :near .
         :near a owl:SymmetricProperty . :in rdfs:range [ rdfs:subClassOf :Place ] ; rdfs:domain :Part ."
    );
    let patterns = [":a :near :c", ":c a :Place", ":a a :Part"];
    let queries = subscriptions(patterns.map(|pattern| format!("{PREFIXES} ASK {{ {pattern} }}")));
    let event = format!("{PREFIXES} :a :in :b . :b :in :c .");
    let folder = Folder::new(&[("o.ttl", &ontology), ("e.ttl", &event), ("s.jsonl", &queries)]);
    let lines = folder.explain(&["--ontology", "o.ttl", "--subscriptions", "s.jsonl", "e.ttl"]);
    let rules = |at: usize| -> Vec<_> {
        let axioms = items(&lines[at]["steps"]).iter().map(|step| step["axiom"]["text"].as_str().unwrap());
        axioms.map(|axiom| axiom.split(' ').find(|word| word.starts_with(['o', 'r'])).unwrap()).collect()
    };
    assert_eq!(
        rules(0),
        ["owl:TransitiveProperty", "owl:inverseOf", "rdfs:subPropertyOf", "owl:SymmetricProperty"]
    );
    assert_eq!(rules(1), ["rdfs:range", "rdfs:subClassOf"]);
    assert_eq!(rules(2), ["rdfs:domain"]);
}

#[test]
fn only_the_arcs_that_a_solution_needs_are_given() {
    let event =
        format!("{PREFIXES} <> :p _:x, _:y . _:x :n 1 . _:y :n 2 ; :next :a . :a :next :b . :b :next :c .");
    let cases: [(&str, &[&str]); 10] = [
        (":a :next+ :c", &[":a :next :b", ":b :next :c"]),
        ("{ ?s :n 3 } UNION { :b :next ?o }", &[":b :next :c"]),
        ("?s :next :c OPTIONAL { ?r :next ?s } OPTIONAL { ?s :n ?n }", &[":b :next :c", ":a :next :b"]),
        ("?s :next :a FILTER EXISTS { ?s :n ?n }", &["_ :next :a", "_ :n 2"]),
        ("?s :n 1 FILTER NOT EXISTS { ?s :next ?o }", &["_ :n 1"]),
        ("FILTER(IF(1 > 2, EXISTS { :a :next ?o }, EXISTS { :b :next ?o }))", &[":b :next :c"]),
        ("FILTER(!(NOT EXISTS { :b :next ?o }))", &[":b :next :c"]),
        ("FILTER(!(EXISTS { :a :next ?o } && NOT EXISTS { :b :next ?o }))", &[":b :next :c"]),
        ("SELECT ?s { ?s :n ?n } GROUP BY ?s HAVING(SUM(?n) > 1)", &["_ :n 2"]),
        ("GRAPH tw:envelope { ?e tw:topic ?t }", &["tw:this tw:topic \"/\""]),
    ];
    let queries = subscriptions(cases.map(|(pattern, _)| format!("{PREFIXES} ASK {{ {pattern} }}")));
    let folder = Folder::new(&[("e.ttl", &event), ("s.jsonl", &queries)]);
    let blank = regex::Regex::new(r"_:n\d+").unwrap();
    for ((pattern, expected), line) in
        cases.iter().zip(folder.explain(&["--subscriptions", "s.jsonl", "e.ttl"]))
    {
        let arcs: Vec<_> =
            texts(&line["arcs"], "text").into_iter().map(|arc| blank.replace(arc, "_")).collect();
        assert_eq!(arcs, *expected, "{pattern}");
    }
}

#[test]
fn a_deep_hierarchy_gives_each_of_its_steps() {
    let chain: String = (0..5000).map(|n| format!(":C{n} rdfs:subClassOf :C{} .\n", n + 1)).collect();
    let folder = Folder::new(&[("o.ttl", &(PREFIXES.to_owned() + &chain)), ("e.ttl", "<> a <urn:x:C0> .")]);
    let lines = folder.explain(&["--ontology", "o.ttl", "--sparql", "ASK { ?s a <urn:x:C5000> }", "e.ttl"]);
    assert_eq!(items(&lines[0]["steps"]).len(), 5000);
}
