//! An entry point for fuzzing. It says whether the input was accepted.

#[cfg(feature = "server")]
pub(crate) use super::summary::fuzz::summary;
use super::{Engine, Matcher, Matches};
use crate::lift::{Document, Event, Mappings};
use crate::ontology::Ontology;
use crate::pattern::Subscription;

const EVENT: &str =
    r#"{"n": [1, 2.5, -3e2], "s": "Flood é", "b": true, "o": [{"n": 1, "s": "a"}, {"o": {"n": 7}}]}"#;

/// A query must be refused or run, within its budget, and to the same verdict on both engines.
pub(crate) fn sparql(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let Ok(pattern) = Subscription::sparql(text).pattern() else { return false };
    let (mappings, mut event) = (Mappings::default(), Event::default());
    let verdicts = [Engine::Index, Engine::Reference].map(|engine| {
        let matcher = Matcher::with_engine(Ontology::default(), engine).step_budget(50_000);
        matcher.insert(0, &pattern);
        mappings.read(&Document::new(EVENT)).unwrap().lift(0, &mut event).unwrap();
        let mut matches = Matches::default();
        matcher.matches(&mut event, &mut matches).unwrap();
        drop(matcher.answer(&pattern, &mut event));
        matches.failures().is_empty().then_some(matches.ids().len())
    });
    let is_random = ["RAND", "UUID", "NOW"].iter().any(|name| text.to_ascii_uppercase().contains(name));
    if let [Some(index), Some(reference)] = verdicts {
        assert!(is_random || index == reference, "{text}");
    }
    true
}

const DOCUMENT: &str =
    "<a xmlns:p='urn:p' n='1'><b>1</b> x <b n=' 2'><a>y<!--c-->z</a></b><p:b p:n='x'/><?i?></a>";

/// An expression must be refused, or else be one that libxml2 runs, to the verdict that the index gives.
pub(crate) fn xpath(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let json = serde_json::json!({"xpath": text, "namespaces": {"p": "urn:p"}}).to_string();
    let Ok(pattern) = Subscription::from_json(json.as_bytes()).and_then(|it| it.pattern()) else {
        return false;
    };
    let (mappings, mut event) = (Mappings::default(), Event::default());
    let verdicts = [Engine::Index, Engine::Reference].map(|engine| {
        let matcher = Matcher::with_engine(Ontology::default(), engine).step_budget(50_000);
        matcher.insert(0, &pattern);
        mappings.read(&Document::new(DOCUMENT)).unwrap().lift(0, &mut event).unwrap();
        let mut matches = Matches::default();
        matcher.matches(&mut event, &mut matches).unwrap();
        for (_, error) in matches.failures() {
            assert!(error.to_string().contains("over its budget"), "{text}: {error}");
        }
        matches.failures().is_empty().then_some(matches.ids().len())
    });
    if let [Some(index), Some(reference)] = verdicts {
        assert_eq!(index, reference, "{text}");
    }
    true
}
