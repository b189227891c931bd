//! Cutting a document into the parts that become its events.

use std::sync::Arc;

use super::detect::Detected;
use super::format::Format;
use super::lines::{self, Span};
use super::rdf::{json_ld, nquads, turtle};
use super::{Document, LiftError, Mappings, csv, map, soap, worker, xml};

pub(super) enum Parts<'a> {
    /// The document is one event. A map schema may have taken it.
    Whole(Option<Arc<map::Items<'a>>>),
    Json(Vec<JsonPart<'a>>),
    Rows(csv::Table),
    NQuads(nquads::Graphs),
    TriG(Vec<turtle::NamedGraph>),
    MappedXml(xml::Items<'a>),
    Soap(Box<soap::Message<'a>>),
    /// XML of any kind, which a worker has lifted.
    Isolated(worker::Items<'a>),
}

pub(super) struct JsonPart<'a> {
    /// The JSON text that is the part, or that holds it. The line is the part's own.
    pub(super) span: Span,
    /// The items that a mapping cut the text into, and which of them this is.
    pub(super) item: Option<(Arc<map::Items<'a>>, usize)>,
    /// False if no mapping can take it.
    pub(super) may_be_mapped: bool,
}

impl<'a> Parts<'a> {
    #[inline]
    pub(super) fn of(
        mappings: &'a Mappings,
        document: &Document<'_>,
        detected: &mut Detected<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<Self, LiftError> {
        let format = detected.format;
        mappings.named(document, format)?;
        if detected.text.content.trim_ascii_start().is_empty() {
            warnings.extend(emptiness_warning(format).map(String::from));
        }
        if format.is_xml() {
            // Feeds cut summaries short in the middle of a character, which should not cost every item.
            detected.text.overlook_damage(warnings);
            if let Some(isolation) = &mappings.isolation {
                return worker::Items::read(isolation, document).map(Self::Isolated);
            }
        }
        let text = &*detected.text.content;
        Ok(match format {
            Format::Json | Format::JsonLd | Format::Form => {
                match map::Items::read(mappings, document, format, text)? {
                    Some(items) if items.is_split() => {
                        let mut parts = Vec::new();
                        add_items(&items, text, Span { bytes: 0..text.len(), line: 1 }, &mut parts, warnings);
                        detected.text.overlook_damage(warnings);
                        Self::Json(parts)
                    }
                    None if format == Format::JsonLd => {
                        warnings.extend(json_ld::warning(text));
                        Self::Whole(None)
                    }
                    items => Self::Whole(items),
                }
            }
            Format::JsonLines => {
                let (mut parts, may_be_mapped) =
                    (Vec::new(), map::Items::may_be_in(mappings, document, text));
                for span in lines::filled(text) {
                    let line = may_be_mapped.then(|| &text[span.bytes.clone()]);
                    match line.and_then(|line| map::Items::of_split(mappings, document, line)) {
                        Some(items) => add_items(&items, text, span, &mut parts, warnings),
                        None => parts.push(JsonPart { span, item: None, may_be_mapped }),
                    }
                }
                Self::Json(parts)
            }
            Format::Csv => Self::Rows(csv::Table::read(text, warnings)?),
            Format::NQuads | Format::NTriples => nquads::cut(text).map_or(Self::Whole(None), Self::NQuads),
            Format::Turtle | Format::TriG => {
                detected.text.check(0..text.len())?;
                turtle::cut(&turtle::with_line_feeds(text))?.map_or(Self::Whole(None), Self::TriG)
            }
            Format::RdfXml if text.trim_ascii().is_empty() => Self::Whole(None),
            Format::Xml | Format::RdfXml => match soap::Message::read(mappings, document, detected)? {
                Some(message) => Self::Soap(Box::new(message)),
                None => {
                    xml::Items::read(mappings, document, detected)?.map_or(Self::Whole(None), Self::MappedXml)
                }
            },
            Format::Opaque => {
                warnings.extend(soap::attachments_warning(&detected.content_type));
                Self::Whole(None)
            }
        })
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Whole(_) => 1,
            Self::Json(parts) => parts.len(),
            Self::Rows(table) => table.rows.len(),
            Self::NQuads(graphs) => graphs.len(),
            Self::TriG(graphs) => graphs.len(),
            Self::MappedXml(items) => items.len(),
            Self::Soap(message) => message.items.as_ref().map_or(1, xml::Items::len),
            Self::Isolated(items) => items.len,
        }
    }

    #[inline]
    pub(super) fn is_split(&self) -> bool {
        match self {
            Self::Whole(_) => false,
            Self::MappedXml(items) => items.is_split(),
            Self::Soap(message) => message.items.as_ref().is_some_and(xml::Items::is_split),
            Self::Isolated(items) => items.is_split,
            _ => true,
        }
    }
}

fn add_items<'a>(
    items: &Arc<map::Items<'a>>,
    text: &str,
    span: Span,
    parts: &mut Vec<JsonPart<'a>>,
    warnings: &mut Vec<String>,
) {
    warnings.extend(items.warning().filter(|warning| warnings.last() != Some(warning)));
    parts.extend(items.lines(&text[span.bytes.clone()]).enumerate().map(|(index, line)| JsonPart {
        span: Span { bytes: span.bytes.clone(), line: span.line + line - 1 },
        item: Some((Arc::clone(items), index)),
        may_be_mapped: true,
    }));
}

/// An export that failed leaves an empty file, which these formats allow. A table tells of its own.
fn emptiness_warning(format: Format) -> Option<&'static str> {
    match format {
        Format::JsonLines => Some("the document is empty, so it gives no event"),
        Format::Turtle | Format::NTriples | Format::NQuads | Format::TriG | Format::RdfXml => {
            Some("the document is empty, so its event has no triples")
        }
        _ => None,
    }
}
