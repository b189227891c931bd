//! Which values of an XML document a mapping leaves out.
//!
//! A stylesheet can reach a value in any way and write it in any form, so neither its text nor its result
//! tells. Instead a value is changed and the document lifted again: it is unmapped if the events stay the same.

use std::collections::BTreeMap;
use std::ffi::CStr;

use crate::lift::format::Format;
use crate::lift::xml::parse;
use crate::lift::xml::schema::INSTANCE;
use crate::lift::xslt::Content;
use crate::lift::{Document, Event, LiftError, Mappings, fingerprint};

/// A path's values are tried one by one if a copy of the document for each comes to no more than this.
const BYTES_FOR_A_PATH: usize = 2 << 20;

/// Tells `found` the path and the text of each. `text` is the content of `document`, which names its mapping.
pub(super) fn unmapped(
    mappings: &Mappings,
    document: &Document<'_>,
    text: &str,
    found: &mut impl FnMut(&str, &str),
) -> Result<(), LiftError> {
    let values = parse(text, &mappings.limits)?.values();
    let outcome = |places: &[usize], change: fn(&str) -> &'static CStr| {
        let (mut tree, mut bytes) = (parse(text, &mappings.limits)?, Vec::new());
        tree.replace_values(places.iter().map(|&place| (place, change(&values[place].text))));
        tree.roots().for_each(|root| root.write_standalone(Content::All, &mut bytes));
        let changed = Document { bytes: &bytes, ..*document }.content_type(Format::Xml.media_type());
        Ok::<_, LiftError>(digest(mappings, &changed))
    };
    let original = outcome(&[], other_text)?;
    let is_unmapped = |places: &[usize]| {
        Ok::<_, LiftError>(
            outcome(places, other_text)? == original && outcome(places, other_value)? == original,
        )
    };
    let mut paths = BTreeMap::<_, Vec<_>>::new();
    // The likes of `xsi:schemaLocation` are for the parser, and are no data.
    for (place, value) in values.iter().enumerate().filter(|(_, value)| value.attribute_namespace != INSTANCE)
    {
        paths.entry(&value.path).or_default().push(place);
    }
    for (path, places) in paths {
        let is_all = is_unmapped(&places)?;
        let is_affordable = places.len() > 1 && places.len() * text.len() <= BYTES_FOR_A_PATH;
        for place in places {
            if is_all || is_affordable && is_unmapped(&[place])? {
                found(path, &values[place].text);
            }
        }
    }
    Ok(())
}

fn other_text(text: &str) -> &'static CStr {
    if text == "changed" { c"altered" } else { c"changed" }
}

/// For a value that is only tested, where other text would fail the test just as it does.
fn other_value(text: &str) -> &'static CStr {
    match text {
        "false" => c"true",
        "no" => c"yes",
        "0" => c"1",
        _ => c"987654321",
    }
}

/// Equal for documents that give the same events, warnings and errors.
fn digest(mappings: &Mappings, document: &Document<'_>) -> blake3::Hash {
    let (mut hasher, mut event) = (blake3::Hasher::new(), Event::default());
    let Ok(batch) = mappings.read(document) else { return blake3::hash(b"refused") };
    for index in 0..batch.len() {
        // An error's line is left out, since it moves with the length of a value.
        let said = match batch.lift(index, &mut event) {
            Ok(()) => {
                let graph = fingerprint::of_graph(&event.graph().terms, event.asserted(), &[]);
                format!("{:?}", (graph, event.id(), event.headers(), event.warnings()))
            }
            Err(error) => format!("{:?}", error.cause()),
        };
        hasher.update(said.as_bytes());
    }
    hasher.finalize()
}
