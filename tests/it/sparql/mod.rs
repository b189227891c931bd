//! Answers that the SPARQL 1.1 specification fixes, from both engines.

mod limits;
mod numbers;
mod operators;
mod patterns;
mod regex;

use triplewire::{Answer, Document, Engine, Event, Mappings, Matcher, Matches, Ontology, Subscription};

const PREFIXES: &str = "PREFIX f: <urn:triplewire:field:> PREFIX xsd: <http://www.w3.org/2001/XMLSchema#>
    PREFIX skos: <http://www.w3.org/2004/02/skos/core#>";

/// What a query gives on a body in JSON or Turtle. Both engines must match just where that has a solution.
#[track_caller]
fn answer(body: &str, query: &str) -> Answer {
    let pattern = Subscription::sparql(query).pattern().unwrap_or_else(|error| panic!("{query}: {error}"));
    let turtle = format!("{PREFIXES} {body}");
    let document = match body.starts_with('{') {
        true => Document::new(body).content_type("application/json"),
        false => Document::new(&turtle).content_type("text/turtle"),
    };
    let (mappings, mut event) = (Mappings::builder().builtin(false).build().unwrap(), Event::default());
    let mut answers = [Engine::Index, Engine::Reference].map(|engine| {
        let places = format!("{PREFIXES} f:Bonn skos:broader f:Germany .");
        let matcher =
            Matcher::with_engine(Ontology::builder().builtin(false).turtle(&places).unwrap().build(), engine);
        matcher.insert(0, &pattern);
        mappings.read(&document).unwrap().lift(0, &mut event).unwrap();
        let mut matches = Matches::default();
        matcher.matches(&mut event, &mut matches).unwrap();
        assert_eq!(matches.failures(), [], "{query}");
        (engine, matches.ids() == [0], matcher.answer(&pattern, &mut event).unwrap())
    });
    for (engine, is_match, answer) in &answers {
        let has_solution = !matches!(answer, Answer::Boolean(false))
            && !matches!(answer, Answer::Rows(rows) if rows.is_empty());
        assert_eq!(*is_match, has_solution, "{engine:?} on {query} and {body}");
    }
    std::mem::replace(&mut answers[0].2, Answer::Boolean(false))
}

#[track_caller]
fn asks(body: &str, pattern: &str) -> bool {
    answer(body, &format!("ASK {{ {pattern} }}")) == Answer::Boolean(true)
}

/// The text of `?x` in each row, or `-` where it is unbound.
#[track_caller]
fn column(body: &str, query: &str) -> Vec<String> {
    let Answer::Rows(rows) = answer(body, query) else { panic!("{query} is not a SELECT") };
    (0..rows.len()).map(|row| rows.value(row, "x").unwrap_or("-").to_owned()).collect()
}

/// Checks conditions on `?v`, whose value is given in Turtle. None stands for an error.
#[track_caller]
fn conditions(cases: &[(&str, &str, Option<bool>)]) {
    for (value, condition, expected) in cases {
        let body = format!("<> f:v {value} .");
        let holds = asks(&body, &format!("tw:this f:v ?v FILTER({condition})"));
        let fails = asks(&body, &format!("tw:this f:v ?v FILTER(!({condition}))"));
        assert_eq!(
            (holds, fails),
            (*expected == Some(true), *expected == Some(false)),
            "{condition} for {value}"
        );
    }
}

/// Checks the text of expressions' values.
#[track_caller]
fn values(cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        assert_eq!(column("", &format!("SELECT ({expression} AS ?x) {{}}")), [*expected], "{expression}");
    }
}
