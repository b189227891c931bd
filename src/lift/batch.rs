//! A document that has been cut into events.

use super::event::Reading;
use super::format::Format;
use super::{Document, Event, LiftError, Mappings, body};
use crate::graph::GraphName;

/// The events of one document. Threads may share it, and lift its events in any order.
pub struct Batch<'a> {
    mappings: &'a Mappings,
    document: Document<'a>,
    format: Format,
    texts: Vec<&'a str>,
}

impl<'a> Batch<'a> {
    pub(super) fn read(mappings: &'a Mappings, document: &Document<'a>) -> Result<Self, LiftError> {
        let text = str::from_utf8(document.bytes).map_err(|error| LiftError::syntax(error.to_string()))?;
        let labelled = document.content_type.and_then(Format::of_media_type);
        let (format, texts) = match labelled.or_else(|| document.file_name.and_then(Format::of_file_name)) {
            Some(Format::JsonLines) => (Format::JsonLines, text.lines().collect()),
            _ => (Format::Json, vec![text]),
        };
        Ok(Self { mappings, document: *document, format, texts })
    }

    /// The number of events, those that cannot be read included.
    pub fn len(&self) -> usize {
        self.texts.len()
    }

    /// Whether the document holds no event, as a feed with no items does.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the events are parts of the document (lines, rows, graphs or items), not the whole of it.
    pub fn is_split(&self) -> bool {
        self.format == Format::JsonLines
    }

    /// What was guessed about the document as a whole.
    pub fn warnings(&self) -> &[String] {
        &[]
    }

    /// Fills in `event` with the one at `index`. An error concerns that event alone.
    ///
    /// # Panics
    /// If `index` is not less than [`Batch::len`].
    pub fn lift(&self, index: usize, event: &mut Event) -> Result<(), LiftError> {
        let (text, limits) = (self.texts[index], &self.mappings.limits);
        limits.check_body(text.len())?;
        event.begin(&self.document, Reading::utf8(Format::Json), Format::Json.media_type(), text.as_bytes());
        let (terms, arcs) = event.graph.split_mut(GraphName::Default);
        body::read(Format::Json, text, limits, &mut event.scratch, terms, arcs)?;
        event.finish(limits)
    }
}
