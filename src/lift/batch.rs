//! A document that has been cut into events.

use super::detect::{self, Detected};
use super::event::Reading;
use super::format::Format;
use super::lines::{self, Span};
use super::rdf::{nquads, turtle};
use super::{Document, Event, LiftError, Mappings, body, csv, xml};
use crate::graph::GraphName;

/// The events of one document. Threads may share it, and lift its events in any order.
pub struct Batch<'a> {
    mappings: &'a Mappings,
    document: Document<'a>,
    detected: Detected<'a>,
    parts: Parts<'a>,
    warnings: Vec<String>,
}

enum Parts<'a> {
    /// The document is one event, with no mapping.
    Whole,
    JsonLines(Vec<Span>),
    Rows(csv::Table),
    NQuads(nquads::Graphs),
    MappedXml(xml::Items<'a>),
    TriG(Vec<turtle::NamedGraph>),
}

impl<'a> Batch<'a> {
    pub(super) fn read(mappings: &'a Mappings, document: &Document<'a>) -> Result<Self, LiftError> {
        let mut warnings = Vec::new();
        let detected = detect::detect(document, &mut warnings)?;
        let text = &*detected.text.content;
        let parts = match detected.format {
            Format::JsonLines => Parts::JsonLines(lines::filled(text).collect()),
            Format::NQuads | Format::NTriples => nquads::cut(text).map_or(Parts::Whole, Parts::NQuads),
            Format::Xml | Format::RdfXml => {
                xml::Items::read(mappings, document, &detected)?.map_or(Parts::Whole, Parts::MappedXml)
            }
            Format::Csv => Parts::Rows(csv::Table::read(text, &mut warnings)?),
            Format::Turtle | Format::TriG => {
                detected.text.check(0..text.len())?;
                turtle::cut(text)?.map_or(Parts::Whole, Parts::TriG)
            }
            _ => Parts::Whole,
        };
        Ok(Self { mappings, document: *document, detected, parts, warnings })
    }

    /// The number of events, those that cannot be read included.
    pub fn len(&self) -> usize {
        match &self.parts {
            Parts::Whole => 1,
            Parts::JsonLines(lines) => lines.len(),
            Parts::Rows(table) => table.rows.len(),
            Parts::NQuads(graphs) => graphs.len(),
            Parts::MappedXml(items) => items.len(),
            Parts::TriG(graphs) => graphs.len(),
        }
    }

    /// Whether the document holds no event, as a feed with no items does.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the events are parts of the document (lines, rows, graphs or items), not the whole of it.
    pub fn is_split(&self) -> bool {
        match &self.parts {
            Parts::Whole => false,
            Parts::MappedXml(items) => items.is_split(),
            _ => true,
        }
    }

    /// What was guessed about the document as a whole.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Fills in `event` with the one at `index`. An error concerns that event alone.
    ///
    /// # Panics
    /// If `index` is not less than [`Batch::len`].
    pub fn lift(&self, index: usize, event: &mut Event) -> Result<(), LiftError> {
        assert!(index < self.len(), "there is no event {index} in a batch of {}", self.len());
        match &self.parts {
            Parts::Whole => self.whole(event),
            Parts::JsonLines(lines) => self.json_line(&lines[index], event),
            Parts::Rows(table) => self.row(table, &table.rows[index], event),
            Parts::NQuads(graphs) => self.graph(&graphs[index], event),
            Parts::MappedXml(items) => items.lift(index, &self.document, &self.detected, event),
            Parts::TriG(graphs) => self.trig_graph(&graphs[index], event),
        }?;
        if let Some(id) = self.document.id.filter(|_| self.is_split() && !event.has_own_id) {
            event.set_id(&format!("{id}#{}", index + 1));
        }
        Ok(())
    }

    fn whole(&self, event: &mut Event) -> Result<(), LiftError> {
        let (Detected { format, text, content_type }, limits) = (&self.detected, &self.mappings.limits);
        limits.check_body(self.document.bytes.len())?;
        event.begin(&self.document, self.detected.reading(), content_type, self.document.bytes);
        if *format != Format::Opaque {
            text.check(0..text.content.len())?;
            self.structure(*format, &text.content, event)?;
        }
        event.finish(limits)
    }

    fn json_line(&self, span: &Span, event: &mut Event) -> Result<(), LiftError> {
        self.fragment(Format::Json, self.text_of(span)?, event).map_err(|error| error.from_line(span.line))
    }

    fn row(&self, table: &csv::Table, span: &Span, event: &mut Event) -> Result<(), LiftError> {
        let mut warnings = Vec::new();
        let fragment = table.fragment(self.text_of(span)?, &mut warnings);
        fragment
            .and_then(|text| self.fragment(Format::Csv, &text, event))
            .map_err(|error| error.from_line(span.line))?;
        event.warnings.append(&mut warnings);
        Ok(())
    }

    fn trig_graph(&self, graph: &turtle::NamedGraph, event: &mut Event) -> Result<(), LiftError> {
        self.fragment(Format::NQuads, graph.quads.as_ref().map_err(Clone::clone)?, event)?;
        graph.name.iter().for_each(|name| event.set_id(name));
        Ok(())
    }

    /// Lifts a part of the document that is a document itself.
    #[inline]
    fn fragment(&self, format: Format, text: &str, event: &mut Event) -> Result<(), LiftError> {
        self.mappings.limits.check_body(text.len())?;
        event.begin(&self.document, Reading::utf8(format), format.media_type(), text.as_bytes());
        self.structure(format, text, event)?;
        event.finish(&self.mappings.limits)
    }

    fn graph(&self, graph: &nquads::GraphLines, event: &mut Event) -> Result<(), LiftError> {
        let limits = &self.mappings.limits;
        let size = graph.runs.iter().map(|run| run.bytes.len() + 1).sum();
        limits.check_body(size).map_err(|error| error.from_line(graph.runs[0].line))?;
        event.begin(&self.document, Reading::utf8(Format::NQuads), Format::NQuads.media_type(), &[]);
        for run in &graph.runs {
            let lines = self.text_of(run)?;
            event.body.extend_from_slice(lines.as_bytes());
            event.body.push(b'\n');
            self.structure(Format::NQuads, lines, event).map_err(|error| error.from_line(run.line))?;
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
