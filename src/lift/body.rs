//! The graph of one event's body with no mapping.

use super::format::Format;
use super::json::{self, Place, Structure};
use super::rdf::nquads;
use super::{LiftError, LiftErrorKind, Limits, form, xml};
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
        Format::Json => json::read(text, limits, scratch, &mut Structure { terms, arcs }, Place::ROOT),
        Format::NQuads | Format::NTriples => nquads::read(text, limits, scratch, terms, arcs),
        Format::Xml => xml::structure(text, limits, terms, arcs),
        Format::Form => {
            form::read(text, &mut Structure { terms, arcs }, Place::ROOT);
            Ok(())
        }
        _ => Err(LiftError::new(LiftErrorKind::Unsupported, format!("{} is not read", format.name()))),
    }
}
