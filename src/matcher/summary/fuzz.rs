//! An entry point for fuzzing. It says whether the input was accepted.

use super::{Summary, SummaryIndex, Wanted};
use crate::lift::{Document, Event, Mappings};

const EVENT: &str = r#"{"kind": "a", "n": [3, -2.5], "name": "Abc é", "at": "POINT(1 0.5)", "o": {"n": 7}}"#;

/// Bytes must be refused, or be a summary that can be filed, cut down without a miss, and removed.
pub(crate) fn summary(input: &[u8]) -> bool {
    let Ok(whole) = Summary::from_bytes(input) else { return false };
    let within = |most| Summary::union_within(std::slice::from_ref(&whole), most);
    let smaller = [input.len() - 1, input.len() / 2].map(within);
    let (mut index, mut event, mut wanted) = (SummaryIndex::default(), Event::default(), Wanted::default());
    smaller.iter().chain([&whole]).for_each(|summary| index.insert(summary));
    Mappings::default().read(&Document::new(EVENT).topic("/a/b/c")).unwrap().lift(0, &mut event).unwrap();
    index.matches(&mut event, &mut wanted);
    assert!(!wanted.by(&whole) || smaller.iter().all(|summary| wanted.by(summary)));
    index.retain(|digest| *digest != smaller[0].digest());
    true
}
