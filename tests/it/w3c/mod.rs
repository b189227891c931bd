//! The W3C's SPARQL 1.0 and 1.1 evaluation tests: each query as a subscription, on its data as the event.

mod results;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use oxrdf::{Graph, Term};
use results::{Results, by_value, read_graph};
use triplewire::{Document, Engine, Event, Mappings, Matcher, Matches, Ontology, Subscription};

/// The tests that fail, and why.
const EXCEPTIONS: &[(&str, &str)] = &[
    ("sparql11/entailment/paper-sparqldl-Q1-rdfs", REFLEXIVE),
    ("sparql11/entailment/rdfs05", REFLEXIVE),
    ("sparql11/entailment/rdfs11", REFLEXIVE),
    ("sparql11/entailment/sparqldl-02", REFLEXIVE),
    ("sparql11/entailment/sparqldl-03", REFLEXIVE),
    ("sparql11/functions/bnode01", "BNODE(name) gives one node for a name in all solutions, not one in each"),
];
const REFLEXIVE: &str = "needs a class or a property to be entailed as its own subclass or subproperty";

#[derive(serde::Deserialize)]
struct Case {
    manifest: String,
    test: String,
    query: String,
    data: String,
    result: String,
    entailment: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Pass {
    SameTerms,
    /// A computed number is spelled otherwise, such as `2` for `2.0`.
    SameValues,
}

fn base(file: &str) -> String {
    format!("https://w3c.github.io/rdf-tests/sparql/{file}")
}

impl Case {
    fn name(&self) -> String {
        format!("{}/{}", self.manifest.trim_end_matches("/manifest.ttl"), self.test)
    }

    fn run(&self, folder: &Path) -> Result<Pass, String> {
        let query = std::fs::read_to_string(folder.join(&self.query)).unwrap();
        let subscription = Subscription::sparql(format!("BASE <{}>\n{query}", base(&self.query)));
        let pattern = subscription.pattern().map_err(|error| format!("refused: {error}"))?;
        let data = match self.data.as_str() {
            "" => Graph::new(),
            file => read_graph(&folder.join(file), &base(file)),
        };
        // As N-Triples, since `<>` in a body would be `tw:this`.
        let data = data.to_string();
        // An event's own schema entails nothing, so a test of entailment has its data as the ontology too.
        let schema = if self.entailment == "simple" { "" } else { &data };
        let ontology = Arc::new(Ontology::builder().builtin(false).turtle(schema).unwrap().build());
        let expected = Results::read(&folder.join(&self.result), &base(&self.result));
        let [index, reference] = [Engine::Index, Engine::Reference].map(|engine| {
            let (matcher, mut event) = (Matcher::with_engine(ontology.clone(), engine), Event::default());
            let mappings = Mappings::builder().builtin(false).build().unwrap();
            let document = Document::new(&data).content_type("application/n-triples");
            mappings.read(&document).unwrap().lift(0, &mut event).unwrap();
            matcher.insert(0, &pattern);
            let mut matches = Matches::default();
            matcher.matches(&mut event, &mut matches).unwrap();
            assert_eq!(matches.failures(), [], "{}", self.name());
            let actual = Results::of_answer(&matcher.answer(&pattern, &mut event).unwrap());
            (matches.ids() == [0], compare(&query, actual, expected.clone()))
        });
        // No exception excuses this.
        assert_eq!(index.0, reference.0, "the engines differ on {}", self.name());
        // A `CONSTRUCT` can have a solution and build nothing.
        if index.0 != expected.has_solution() && !(index.0 && matches!(expected, Results::Graph(_))) {
            return Err(format!("matches: {}", index.0));
        }
        Ok(index.1?.max(reference.1?))
    }
}

fn compare(query: &str, mut actual: Results, mut expected: Results) -> Result<Pass, String> {
    let algebra = spargebra::SparqlParser::new().with_base_iri("urn:x").unwrap().parse_query(query);
    let outermost = algebra.map(|algebra| algebra.to_sse()).unwrap_or_default();
    let outermost = outermost.split("(bgp").next().unwrap();
    let is_ordered = outermost.split("(project").take(2).any(|part| part.contains("(order"));
    if outermost.contains("(reduced") {
        (actual, expected) = (actual.distinct(), expected.distinct());
    }
    let same = |spelling| actual.canonical(is_ordered, spelling) == expected.canonical(is_ordered, spelling);
    match (same(Term::clone), same(by_value)) {
        (true, _) => Ok(Pass::SameTerms),
        (false, true) => Ok(Pass::SameValues),
        (false, false) => Err(format!("got\n{actual}expected\n{expected}")),
    }
}

#[test]
#[ignore = "reads the public data in TRIPLEWIRE_DATA"]
fn both_engines_pass_the_w3c_tests() {
    let folder =
        PathBuf::from(std::env::var_os("TRIPLEWIRE_DATA").expect("TRIPLEWIRE_DATA")).join("w3c-sparql");
    let mut index = csv::ReaderBuilder::new().delimiter(b'\t').from_path(folder.join("INDEX.tsv")).unwrap();
    let cases = index.deserialize::<Case>().map(Result::unwrap);
    let outcomes: BTreeMap<_, _> = cases.map(|case| (case.name(), case.run(&folder))).collect();

    let mut surprises = Vec::new();
    for (name, outcome) in &outcomes {
        if let (Err(fault), false) = (outcome, EXCEPTIONS.iter().any(|(listed, _)| listed == name)) {
            surprises.push(format!("{name}: {fault}"));
        }
    }
    for (name, reason) in EXCEPTIONS {
        if !outcomes.get(*name).is_some_and(Result::is_err) {
            surprises.push(format!("{name} is listed but does not fail: {reason}"));
        }
    }
    let count = |pass| outcomes.values().filter(|outcome| **outcome == Ok(pass)).count();
    let (same, respelled) = (count(Pass::SameTerms), count(Pass::SameValues));
    println!(
        "{} of {} pass, {respelled} of them with a number spelled otherwise",
        same + respelled,
        outcomes.len()
    );
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
    assert!(outcomes.len() > 500 && (same + respelled) * 100 >= outcomes.len() * 97);
}
