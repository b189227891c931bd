//! CloudEvents 1.0. Attributes become headers, and the data is a document that is lifted by its own type.

mod attributes;
mod events;
#[cfg(feature = "server")]
mod outgoing;
mod structured;

pub(super) use attributes::compared_headers;
pub(super) use events::Events;
#[cfg(feature = "server")]
pub(crate) use outgoing::CloudEvent;

use super::detect::Detected;
use super::format::{self, Format};
use super::{Document, LiftError, LiftErrorKind, lines};

pub(crate) const STRUCTURED: &str = "application/cloudevents+json";
pub(crate) const BATCH: &str = "application/cloudevents-batch+json";
/// What the names of a document's headers start with in binary mode.
pub(crate) const PREFIX: &str = "ce-";

/// How a document holds CloudEvents.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// It is the data, and its headers are the attributes.
    Binary,
    /// It is a JSON object, or one a line.
    Structured,
    /// It is a JSON array.
    Batch,
}

impl Mode {
    /// What the document's media type or headers say.
    #[inline]
    pub(super) fn declared(document: &Document<'_>) -> Result<Option<Self>, LiftError> {
        if let Some(given) = document.content_type.filter(|given| is_event_format(given)) {
            return Self::of_media_type(format::essence(given)).map(Some);
        }
        Ok(document.headers.iter().any(|(name, _)| starts_with(name, PREFIX)).then_some(Self::Binary))
    }

    fn of_media_type(essence: &str) -> Result<Self, LiftError> {
        match essence {
            _ if essence.eq_ignore_ascii_case(STRUCTURED) => Ok(Self::Structured),
            _ if essence.eq_ignore_ascii_case(BATCH) => Ok(Self::Batch),
            _ => Err(LiftError::new(
                LiftErrorKind::Unsupported,
                format!(
                    "CloudEvents are read as {STRUCTURED}, as {BATCH} or in binary mode, and not as {essence}"
                ),
            )),
        }
    }

    /// What the first object shows, of JSON that no media type has called so.
    #[inline]
    pub(super) fn shown(document: &Document<'_>, detected: &Detected<'_>) -> Option<Self> {
        if document.content_type == Some(&*detected.content_type) {
            return None;
        }
        let text = &*detected.text.content;
        match detected.format {
            Format::Json => structured::mode_of(text),
            Format::JsonLines => structured::mode_of(&text[lines::filled(text).next()?.bytes])
                .filter(|&mode| mode == Self::Structured),
            _ => None,
        }
    }
}

/// Hands `visit` the data of each CloudEvent in a file that has some, or else the file itself.
#[cfg(feature = "cli")]
pub(super) fn each_data(
    document: &Document<'_>,
    mut visit: impl FnMut(&Document<'_>) -> Result<(), LiftError>,
) -> Result<(), LiftError> {
    let detected = super::detect::detect(document, &mut Vec::new())?;
    let Some(mode) = Mode::declared(document)?.or_else(|| Mode::shown(document, &detected)) else {
        return visit(document);
    };
    let text = &*detected.text.content;
    for span in structured::spans(text, mode)? {
        let (attributes, data) =
            structured::read(&text[span.bytes]).map_err(|error| error.starting_on(span.line))?;
        if !data.is_empty() {
            let content_type = attributes.get(attributes::CONTENT_TYPE);
            visit(&Document { bytes: &data, content_type, file_name: None, ..*document })?;
        }
    }
    Ok(())
}

/// Whether a media type is that of whole CloudEvents, and so cannot be that of data in binary mode.
#[inline]
fn is_event_format(content_type: &str) -> bool {
    starts_with(content_type, "application/cloudevents")
}

#[inline]
fn starts_with(text: &str, start: &str) -> bool {
    text.as_bytes().get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start.as_bytes()))
}

/// Whether data of this type stands in a structured event as a JSON value, and not as a string.
fn is_json(content_type: &str) -> bool {
    let subtype = format::essence(content_type).rsplit(['/', '+']).next();
    subtype.is_some_and(|last| last.eq_ignore_ascii_case("json"))
}

fn names_other_charset(content_type: &str) -> bool {
    format::charset(content_type).is_some_and(|charset| !charset.eq_ignore_ascii_case("utf-8"))
}
