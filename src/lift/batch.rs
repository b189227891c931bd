//! A document that has been cut into events.

use super::cloudevents::{self, Mode};
use super::detect::{self, Detected};
use super::event::Reading;
use super::format::Format;
use super::lines::Span;
use super::parts::{JsonPart, Parts};
use super::rdf::{nquads, turtle};
use super::{Document, Event, LiftError, Mappings, body, csv, map, soap, verbatim};
use crate::graph::GraphName;

/// The events of one document. Threads may share it, and lift its events in any order.
pub struct Batch<'a> {
    mappings: &'a Mappings,
    document: Document<'a>,
    content: Content<'a>,
    warnings: Vec<String>,
}

enum Content<'a> {
    Plain(Detected<'a>, Parts<'a>),
    CloudEvents(cloudevents::Events<'a>),
    Verbatim,
}

/// A document, or a CloudEvent's data, and the parts that it was cut into.
pub(super) struct Cut<'b, 'a> {
    pub(super) mappings: &'b Mappings,
    pub(super) document: &'b Document<'b>,
    pub(super) detected: &'b Detected<'b>,
    pub(super) parts: &'b Parts<'a>,
}

impl<'a> Batch<'a> {
    pub(super) fn read(mappings: &'a Mappings, document: &Document<'a>) -> Result<Self, LiftError> {
        if document.is_verbatim {
            return Ok(Self {
                mappings,
                document: *document,
                content: Content::Verbatim,
                warnings: Vec::new(),
            });
        }
        let (declared, mut warnings) = (Mode::declared(document)?, Vec::new());
        let content = if declared == Some(Mode::Binary) {
            Content::CloudEvents(cloudevents::Events::binary(mappings, document, &mut warnings)?)
        } else {
            let mut detected = detect::detect(document, &mut warnings)?;
            if let Some(mode) = declared.or_else(|| Mode::shown(document, &detected)) {
                let events =
                    cloudevents::Events::structured(mappings, document, mode, detected.text, &mut warnings)?;
                Content::CloudEvents(events)
            } else {
                let parts = Parts::of(mappings, document, &mut detected, &mut warnings)?;
                Content::Plain(detected, parts)
            }
        };
        Ok(Self { mappings, document: *document, content, warnings })
    }

    /// The number of events, those that cannot be read included.
    pub fn len(&self) -> usize {
        match &self.content {
            Content::Plain(_, parts) => parts.len(),
            Content::CloudEvents(events) => events.len,
            Content::Verbatim => 1,
        }
    }

    /// Whether the document holds no event, as a feed with no items does.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the events are parts of the document (lines, rows, graphs or items), not the whole of it.
    pub fn is_split(&self) -> bool {
        match &self.content {
            Content::Plain(_, parts) => parts.is_split(),
            Content::CloudEvents(events) => events.is_split,
            Content::Verbatim => false,
        }
    }

    /// What was guessed about the document as a whole.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The name of the XML mapping that took the document.
    pub(super) fn xml_mapping(&self) -> Option<&str> {
        match &self.content {
            Content::Plain(_, Parts::MappedXml(items)) => Some(items.name),
            Content::Plain(_, Parts::Soap(message)) => message.items.as_ref().map(|items| items.name),
            _ => None,
        }
    }

    /// Fills in `event` with the one at `index`. An error concerns that event alone.
    ///
    /// # Panics
    /// If `index` is not less than [`Batch::len`].
    pub fn lift(&self, index: usize, event: &mut Event) -> Result<(), LiftError> {
        assert!(index < self.len(), "there is no event {index} in a batch of {}", self.len());
        let (mappings, document) = (self.mappings, &self.document);
        match &self.content {
            Content::Plain(detected, parts) => Cut { mappings, document, detected, parts }.lift(index, event),
            Content::CloudEvents(events) => events.lift(mappings, document, index, event),
            Content::Verbatim => verbatim::lift(mappings, document, event),
        }
    }
}

impl Cut<'_, '_> {
    #[inline]
    pub(super) fn lift(&self, index: usize, event: &mut Event) -> Result<(), LiftError> {
        match self.parts {
            Parts::Whole(items) => self.whole(items.as_deref(), event),
            Parts::Json(parts) => self.json_part(&parts[index], event),
            Parts::Rows(table) => self.row(table, &table.rows[index], event),
            Parts::NQuads(graphs) => self.graph(&graphs[index], event),
            Parts::MappedXml(items) => items.lift(index, self.document, self.detected, event),
            Parts::Soap(message) => self.soap(message, index, event),
            Parts::Isolated(items) => items.lift(index, self.document, event),
            Parts::TriG(graphs) => self.trig_graph(&graphs[index], event),
        }?;
        if let Some(id) = self.document.id.filter(|_| self.parts.is_split() && !event.has_own_id) {
            let part = match self.document.is_snapshot {
                true => blake3::Hash::from(event.content_digest()).to_hex()[..32].to_owned(),
                false => (index + 1).to_string(),
            };
            event.set_id(&format!("{id}#{part}"));
        }
        Ok(())
    }

    fn whole(&self, items: Option<&map::Items<'_>>, event: &mut Event) -> Result<(), LiftError> {
        let (Detected { format, text, content_type }, limits) = (self.detected, &self.mappings.limits);
        limits.check_body(self.document.bytes.len())?;
        if *format != Format::Opaque {
            text.check(0..text.content.len())?;
        }
        event.begin(self.document, self.detected.reading(), content_type, self.document.bytes);
        self.fill(*format, &text.content, items.map(|items| (items, 0)), event)?;
        event.finish(limits)
    }

    fn soap(&self, message: &soap::Message<'_>, index: usize, event: &mut Event) -> Result<(), LiftError> {
        match &message.items {
            Some(items) => items.lift(index, self.document, self.detected, event)?,
            None => self.whole(None, event)?,
        }
        event.add_headers(&message.headers);
        event.warnings.extend(message.warning.clone());
        Ok(())
    }

    fn json_part(
        &self,
        JsonPart { span, item, may_be_mapped }: &JsonPart<'_>,
        event: &mut Event,
    ) -> Result<(), LiftError> {
        let text = self.text_of(span)?;
        match item {
            None if *may_be_mapped => self.line(text, event),
            None => self.fragment(Format::Json, text, None, event),
            Some((items, index)) => {
                self.fragment(Format::Json, &items.fragment(*index, text), Some((items, *index)), event)
            }
        }
        .map_err(|error| error.starting_on(span.line))
    }

    fn row(&self, table: &csv::Table, span: &Span, event: &mut Event) -> Result<(), LiftError> {
        let mut warnings = Vec::new();
        let fragment = table.fragment(self.text_of(span)?, &mut warnings);
        fragment
            .and_then(|text| {
                self.mappings.limits.check_body(text.len())?;
                let items = map::Items::of_row(self.mappings, self.document, table, &text)?;
                if items.is_none() {
                    warnings.extend(table.cast_warning(span));
                }
                self.fragment(Format::Csv, &text, items.as_deref().map(|items| (items, 0)), event)
            })
            .map_err(|error| error.starting_on(span.line))?;
        event.warnings.append(&mut warnings);
        Ok(())
    }

    fn trig_graph(&self, graph: &turtle::NamedGraph, event: &mut Event) -> Result<(), LiftError> {
        self.fragment(Format::NQuads, graph.quads.as_ref().map_err(Clone::clone)?, None, event)?;
        graph.name.iter().for_each(|name| event.set_id(name));
        Ok(())
    }

    /// Lifts a line of JSON, which chooses its own mapping.
    #[inline]
    fn line(&self, text: &str, event: &mut Event) -> Result<(), LiftError> {
        self.mappings.limits.check_body(text.len())?;
        let items = map::Items::read(self.mappings, self.document, Format::Json, text)?;
        self.fragment(Format::Json, text, items.as_deref().map(|items| (items, 0)), event)
    }

    /// Lifts a part of the document that is a document itself.
    #[inline]
    fn fragment(
        &self,
        format: Format,
        text: &str,
        item: Option<(&map::Items<'_>, usize)>,
        event: &mut Event,
    ) -> Result<(), LiftError> {
        let limits = &self.mappings.limits;
        limits.check_body(text.len())?;
        event.begin(self.document, Reading::utf8(format), format.media_type(), text.as_bytes());
        self.fill(format, text, item, event)?;
        event.finish(limits)
    }

    /// Gives an event its mapping's graph, its own structure, or both.
    #[inline]
    fn fill(
        &self,
        format: Format,
        text: &str,
        item: Option<(&map::Items<'_>, usize)>,
        event: &mut Event,
    ) -> Result<(), LiftError> {
        if let Some((items, index)) = item {
            items.fill(index, &self.mappings.limits, event)?;
            if !items.keeps_source() {
                return Ok(());
            }
        }
        self.structure(format, text, event)
    }

    fn graph(&self, graph: &nquads::GraphLines, event: &mut Event) -> Result<(), LiftError> {
        let limits = &self.mappings.limits;
        let size = graph.runs.iter().map(|run| run.bytes.len() + 1).sum();
        limits.check_body(size).map_err(|error| error.starting_on(graph.runs[0].line))?;
        event.begin(self.document, Reading::utf8(Format::NQuads), Format::NQuads.media_type(), &[]);
        for run in &graph.runs {
            let lines = self.text_of(run)?;
            event.body.extend_from_slice(lines.as_bytes());
            event.body.push(b'\n');
            self.structure(Format::NQuads, lines, event).map_err(|error| error.starting_on(run.line))?;
        }
        if let Some(name) = graph.name(&self.detected.text.content) {
            event.set_id(&name);
        }
        event.finish(limits)
    }

    #[inline]
    fn text_of(&self, span: &Span) -> Result<&str, LiftError> {
        self.detected.text.check_from_line(span.bytes.clone(), span.line)?;
        Ok(&self.detected.text.content[span.bytes.clone()])
    }

    #[inline]
    fn structure(&self, format: Format, text: &str, event: &mut Event) -> Result<(), LiftError> {
        let (terms, arcs) = event.graph.split_mut(GraphName::Default);
        body::read(format, text, &self.mappings.limits, &mut event.scratch, terms, arcs)
    }
}
