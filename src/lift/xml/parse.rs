//! Decoded text to a tree, within the limits.

use super::mend::mend;
use super::prolog::literal_length;
use crate::lift::error::excerpt;
use crate::lift::xslt::{FaultKind, Tree};
use crate::lift::{LiftError, LiftErrorKind, Limits, Position};

/// libxml2 compares each attribute of an element with each other one.
const MOST_ATTRIBUTES: usize = 1024;

pub(in crate::lift) fn parse(text: &str, limits: &Limits) -> Result<Tree, LiftError> {
    if text.trim_ascii().is_empty() {
        return Err(LiftError::syntax("the document is empty, and XML needs a root element"));
    }
    check_text(text.as_bytes())?;
    Tree::parse(&mend(text), limits.nesting).map_err(|fault| {
        let error = match fault.kind {
            FaultKind::Invalid => {
                LiftError::syntax(format!("this is not well-formed XML: {}", plain_words(&fault.cause)))
            }
            FaultKind::Refused => LiftError::new(
                LiftErrorKind::Unsupported,
                format!("it uses the external entity {}, and lifting fetches nothing", excerpt(&fault.cause)),
            ),
            FaultKind::TooDeep => limits.too_deep(),
            FaultKind::TooMuch => LiftError::new(LiftErrorKind::Limit, fault.cause),
        };
        fault.position.into_iter().fold(error, LiftError::at)
    })
}

/// libxml2's words for the commonest fault say little.
fn plain_words(cause: &str) -> &str {
    match cause {
        "xmlParseEntityRef: no name" | "EntityRef: expecting ';'" => "an `&` must be written as `&amp;`",
        _ => cause,
    }
}

/// Refuses what libxml2 would be slow on, or take for the end of the text.
fn check_text(text: &[u8]) -> Result<(), LiftError> {
    let mut at = 0;
    if let Some(nul) = memchr::memchr(0, text) {
        let error = LiftError::syntax("this is not well-formed XML: it holds a NUL character");
        return Err(error.at(Position::of(text, nul)));
    }
    while text.len() - at > 5 * MOST_ATTRIBUTES
        && let Some(found) = memchr::memchr(b'<', &text[at..])
    {
        let start = at + found;
        if let Some(length) = literal_length(&text[start..]) {
            at = start + length;
            continue;
        }
        // No tag holds a `<`, and an attribute takes at least five bytes.
        at = memchr::memchr(b'<', &text[start + 1..]).map_or(text.len(), |next| start + 1 + next);
        if at - start > 5 * MOST_ATTRIBUTES && count_values(&text[start..at]) > MOST_ATTRIBUTES {
            let cause = format!("an element has more than the limit of {MOST_ATTRIBUTES} attributes");
            return Err(LiftError::new(LiftErrorKind::Limit, cause).at(Position::of(text, start)));
        }
    }
    Ok(())
}

/// The number of quoted values in the tag that `text` starts with.
fn count_values(mut text: &[u8]) -> usize {
    let mut count = 0;
    while let Some(open) = memchr::memchr3(b'"', b'\'', b'>', text).filter(|&at| text[at] != b'>')
        && let Some(length) = memchr::memchr(text[open], &text[open + 1..])
    {
        text = &text[open + length + 2..];
        count += 1;
    }
    count
}
