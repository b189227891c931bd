//! An entry point for fuzzing. It says whether the input was accepted.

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
