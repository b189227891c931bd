//! IRIs made from the names that bodies and headers use.

use std::fmt::{self, Write};

pub(super) use crate::graph::spelling::{ascii_set, push_encoded, push_name};
use crate::graph::{Kind, TermId, Terms};

pub(super) const RDF: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";
/// Leads from `tw:this` to the members of a root array, or to a root that is a lone value.
pub(super) const RDF_VALUE: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#value";

/// Interns `namespace` followed by `name`.
#[inline]
pub(super) fn property(terms: &mut Terms, namespace: &str, name: &str) -> TermId {
    terms.intern_with(Kind::Iri, |iri| {
        iri.push_str(namespace);
        push_name(iri, name);
    })
}

pub(super) fn write(text: &mut String, arguments: fmt::Arguments<'_>) {
    text.write_fmt(arguments).expect("writing to a string cannot fail");
}
