//! Reading each format, through the library's public interface.

mod builtin;
mod cloudevents;
mod detection;
mod encodings;
mod maps;
mod rdf;
mod records;

use triplewire::{Document, Event, LiftError, Mappings, Matcher, Matches, Ontology, Subscription};

fn builtin() -> Mappings {
    Mappings::builder().build().unwrap()
}

fn file<'a>(name: &'a str, bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Document<'a> {
    Document::new(bytes).file_name(name)
}

/// Each event or its error. A document that cannot be read is one error.
fn lift(mappings: &Mappings, document: Document<'_>) -> Vec<Result<Event, LiftError>> {
    let batch = match mappings.read(&document) {
        Ok(batch) => batch,
        Err(error) => return vec![Err(error)],
    };
    let lift = |index| {
        let mut event = Event::default();
        batch.lift(index, &mut event).map(|()| event)
    };
    (0..batch.len()).map(lift).collect()
}

#[track_caller]
fn events(mappings: &Mappings, document: Document<'_>) -> Vec<Event> {
    lift(mappings, document).into_iter().collect::<Result<_, _>>().unwrap()
}

#[track_caller]
fn one(mappings: &Mappings, document: Document<'_>) -> Event {
    let [event] = events(mappings, document).try_into().unwrap();
    event
}

/// Each event's id, or "ok", or its error.
fn outcomes(mappings: &Mappings, document: Document<'_>) -> Vec<String> {
    let describe = |outcome: Result<Event, LiftError>| match outcome {
        Ok(event) => event.id().unwrap_or("ok").to_owned(),
        Err(error) => error.to_string(),
    };
    lift(mappings, document).into_iter().map(describe).collect()
}

#[track_caller]
fn assert_starts(found: &[String], expected: &[&str]) {
    let agree = found.iter().zip(expected).all(|(found, expected)| found.starts_with(expected));
    assert!(agree && found.len() == expected.len(), "{found:#?} do not start with {expected:#?}");
}

/// Whether the event matches a graph pattern, in which `:` is `urn:x:`.
#[track_caller]
fn says(event: &mut Event, pattern: &str) -> bool {
    let (matcher, mut matches) = (Matcher::new(Ontology::default()), Matches::default());
    matcher.insert(
        1,
        &Subscription::sparql(format!("PREFIX : <urn:x:> ASK {{ {pattern} }}")).pattern().unwrap(),
    );
    matcher.matches(event, &mut matches).unwrap();
    matches.ids() == [1]
}

#[track_caller]
fn assert_says(event: &mut Event, pattern: &str) {
    assert!(says(event, pattern), "{} does not match {pattern}", String::from_utf8_lossy(event.body()));
}
