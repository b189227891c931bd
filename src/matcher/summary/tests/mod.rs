mod format;
mod misses;
mod pruning;

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::lift::{Document, Event, Mappings};
use crate::ontology::Ontology;
use crate::pattern::{Pattern, Subscription};

fn parsed(subscription: &Value) -> Option<Pattern> {
    Subscription::from_json(subscription.to_string().as_bytes()).and_then(|it| it.pattern()).ok()
}

fn ask(body: &str) -> Value {
    json!({"sparql": format!("ASK {{ {body} }}")})
}

fn summary_within<'a>(
    ontology: &Arc<Ontology>,
    within: &[&str],
    patterns: impl IntoIterator<Item = &'a Pattern>,
) -> Summary {
    let within = Vec::from_iter(within.iter().map(|&filter| filter.to_owned()));
    let mut summarizer = Summarizer::new(Arc::clone(ontology), &within);
    patterns.into_iter().for_each(|pattern| summarizer.add(pattern));
    summarizer.finish()
}

/// With no ontology, and all topics shared.
fn summary_of(subscriptions: impl IntoIterator<Item = Value>) -> Summary {
    let patterns = Vec::from_iter(subscriptions.into_iter().map(|it| parsed(&it).unwrap()));
    summary_within(&Arc::default(), &["/#"], &patterns)
}

fn lifted(document: &Document<'_>) -> Event {
    static MAPPINGS: LazyLock<Mappings> =
        LazyLock::new(|| Mappings::builder().builtin(false).build().unwrap());
    let mut event = Event::default();
    MAPPINGS.read(document).unwrap().lift(0, &mut event).unwrap();
    event
}

fn index_of<'a>(summaries: impl IntoIterator<Item = &'a Summary>) -> SummaryIndex {
    let mut index = SummaryIndex::default();
    summaries.into_iter().for_each(|summary| index.insert(summary));
    index
}

fn wanted(index: &SummaryIndex, event: &mut Event) -> Wanted {
    let mut wanted = Wanted::default();
    index.matches(event, &mut wanted);
    wanted
}

fn wants(summary: &Summary, document: &Document<'_>) -> bool {
    wanted(&index_of([summary]), &mut lifted(document)).by(summary)
}

/// The summary of subscriptions to some values of the field `n`, made without their patterns.
fn of_names(names: impl IntoIterator<Item = String>) -> Summary {
    use crate::graph::{GraphName, Kind, Term, vocab};
    let steps = vec![(GraphName::Default, Term::iri(&format!("{}n", vocab::FIELD)).to_owned())];
    let site = table::Site { steps, ..table::Site::start(crate::matcher::key::Anchor::Home) };
    let mut table = Table::default();
    for name in names {
        let value = value::Value::of_terms([Term::new(Kind::String, &name)]);
        table.push([table::Clause { site: site.clone(), value }]);
        shrink::make_room(&mut table);
    }
    Summary::of(table, Summary::MOST_BYTES)
}

fn named(name: &str) -> Event {
    lifted(&Document::new(&json!({"n": name}).to_string()))
}

#[test]
fn an_index_files_an_entry_once_and_gives_its_room_back() {
    let of = |numbers: std::ops::Range<u32>| of_names(numbers.map(|number| format!("n{number}")));
    let summaries = [of(0..100), of(50..150), of(140..160), Summary::everything()];
    let mut index = index_of(summaries.iter().chain(&summaries));
    let verdicts = |index: &SummaryIndex, name| {
        let wanted = wanted(index, &mut named(name));
        summaries.each_ref().map(|summary| wanted.by(summary))
    };
    assert_eq!(index.filed(), (161, 161));
    assert_eq!(verdicts(&index, "n70"), [true, true, false, true]);

    index.retain(|digest| *digest != summaries[1].digest());
    assert_eq!((index.filed(), index.has(&summaries[1])), ((121, 161), false));
    assert_eq!(verdicts(&index, "n70"), [true, true, false, true]);
    assert_eq!(verdicts(&index, "other"), [false, true, false, true], "an unknown summary may want anything");
    index.insert(&summaries[1]);
    assert_eq!(index.filed(), (161, 161));
    assert_eq!(verdicts(&index, "n145"), [false, true, true, true]);

    index.retain(|digest| *digest == summaries[2].digest());
    assert_eq!(index.filed(), (20, 20));
    assert!(verdicts(&index, "n145")[2] && !verdicts(&index, "n70")[2]);
    assert!(!wanted(&index, &mut named("n145")).by(&Summary::default()));
}

#[test]
fn a_summarizer_cuts_down_what_it_holds_as_it_goes() {
    let member = |number: u32| format!("<urn:x:{number}:{}>", "a".repeat(480));
    let turtle = String::from_iter((0..500).map(|number| format!("{} a <urn:x:Set> .\n", member(number))));
    let ontology = Arc::new(Ontology::builder().builtin(false).turtle(&turtle).unwrap().build());
    let mut summarizer = Summarizer::new(ontology, &["/#".into()]);
    // Each pattern brings a quarter of a megabyte.
    for number in 0..150 {
        let query =
            format!("tw:this <urn:x:n> {number} ; <urn:x:m> ?m GRAPH tw:ontology {{ ?m a <urn:x:Set> }}");
        summarizer.add(&parsed(&ask(&query)).unwrap());
        assert!(summarizer.held() < 18 << 20);
    }
    let summary = summarizer.finish();
    let verdicts = [0, 149, 777].map(|number| {
        let body = format!("<urn:triplewire:this> <urn:x:n> {number} ; <urn:x:m> {} .", member(7));
        wants(&summary, &Document::new(&body).content_type("text/turtle"))
    });
    assert_eq!(verdicts, [true, true, false], "{summary:?}");
}
