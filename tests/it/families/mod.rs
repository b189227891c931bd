//! The built-in mappings and ontologies, as subscribers see them.

mod cap;
mod data;
mod feeds;
mod invoices;
mod quakes;

use std::sync::{Arc, LazyLock};

use triplewire::{Answer, Bindings, Document, Event, Mappings, Matcher, Matches, Ontology, Subscription};

static MAPPINGS: LazyLock<Mappings> = LazyLock::new(|| Mappings::builder().build().unwrap());
static ONTOLOGY: LazyLock<Arc<Ontology>> = LazyLock::new(|| Arc::new(Ontology::builder().build()));

/// The events of a document that comes with no media type or file name.
fn lift_all(document: &(impl AsRef<[u8]> + ?Sized)) -> Vec<Event> {
    crate::lifting::lift_all(&MAPPINGS, Document::new(document)).unwrap()
}

#[track_caller]
fn lift(document: &(impl AsRef<[u8]> + ?Sized)) -> Event {
    let mut events = lift_all(document);
    assert_eq!(events.len(), 1);
    events.remove(0)
}

fn select(event: &mut Event, query: &str) -> Bindings {
    let pattern = Subscription::sparql(query).pattern().unwrap();
    match Matcher::new(ONTOLOGY.clone()).answer(&pattern, event).unwrap() {
        Answer::Rows(rows) => rows,
        other => panic!("a SELECT gave {other:?}"),
    }
}

/// Whether the index notifies a subscription of the event.
fn notifies(event: &mut Event, query: &str) -> bool {
    let matcher = Matcher::new(ONTOLOGY.clone());
    matcher.insert(1, &Subscription::sparql(query).pattern().unwrap());
    let mut matches = Matches::default();
    matcher.matches(event, &mut matches).unwrap();
    matches.ids() == [1]
}

fn is_about(event: &mut Event, class: &str) -> bool {
    notifies(event, &format!("ASK {{ tw:this hz:about [ a hz:{class} ] }}"))
}

/// The values at the end of a property path from the event, sorted and parted by `|`.
fn values(event: &mut Event, path: &str) -> String {
    let rows = select(event, &format!("SELECT ?v {{ tw:this {path} ?v }}"));
    let mut values: Vec<_> = (0..rows.len()).map(|row| rows.value(row, "v").unwrap()).collect();
    values.sort_unstable();
    values.join("|")
}

#[track_caller]
fn assert_facts(event: &mut Event, facts: &[(&str, &str)]) {
    for (path, expected) in facts {
        assert_eq!(values(event, path), *expected, "{path}");
    }
}

/// The rows of a query with their values' datatypes, in an order that does not depend on the document's.
fn typed_rows(event: &mut Event, pattern: &str, variables: &[&str]) -> Vec<String> {
    let cells: String = variables
        .iter()
        .map(|v| format!("STR(?{v}), '^^', COALESCE(STR(DATATYPE(?{v})), ''), ' ', "))
        .collect();
    let rows = select(event, &format!("SELECT (CONCAT({cells} '') AS ?row) {{ {pattern} }}"));
    let mut rows: Vec<_> = (0..rows.len()).map(|row| rows.value(row, "row").unwrap().to_owned()).collect();
    rows.sort();
    rows
}

/// The subscription that docs/vocabularies.md shows under a heading.
fn documented(heading: &str) -> &'static str {
    let (_, section) =
        include_str!("../../../docs/vocabularies.md").split_once(&format!("\n## {heading}\n")).unwrap();
    section.split_once("```sparql").unwrap().1.split_once("```").unwrap().0
}
