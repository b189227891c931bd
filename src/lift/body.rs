//! The graph of one event's body with no mapping.

use std::cell::RefCell;

use super::format::Format;
use super::json::{self, Place, Sink, Structure};
use super::{LiftError, Limits, csv, form, rdf, xml};
use crate::graph::{Arcs, Terms};

#[inline]
pub(super) fn read(
    format: Format,
    text: &str,
    limits: &Limits,
    scratch: &mut String,
    terms: &mut Terms,
    arcs: &mut Arcs,
) -> Result<(), LiftError> {
    match format {
        Format::Json | Format::JsonLines | Format::Form | Format::Csv => {
            thread_local!(static KEYS: RefCell<json::RecentKeys> = RefCell::default());
            KEYS.with_borrow_mut(|keys| {
                values(format, text, limits, scratch, &mut Structure { terms, arcs, keys }, Place::ROOT)
            })
        }
        Format::NQuads | Format::NTriples => rdf::nquads::read(text, limits, scratch, terms, arcs),
        Format::Turtle | Format::TriG => rdf::turtle::read(text, limits, terms, arcs),
        Format::RdfXml => rdf::xml::read(text, limits, terms, arcs),
        Format::JsonLd => rdf::json_ld::read(text, limits, terms, arcs),
        Format::Xml => xml::structure(text, limits, terms, arcs),
        Format::Opaque => Ok(()),
    }
}

/// Hands a form, a table's row or a JSON text to `sink`, all as JSON values.
#[inline]
pub(super) fn values<S: Sink>(
    format: Format,
    text: &str,
    limits: &Limits,
    scratch: &mut String,
    sink: &mut S,
    root: S::Place,
) -> Result<(), LiftError> {
    match format {
        Format::Form => form::read(text, sink, root),
        Format::Csv => csv::read(text, sink, root),
        _ => return json::read(text, limits, scratch, sink, root),
    }
    Ok(())
}
