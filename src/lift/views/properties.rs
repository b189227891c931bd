//! `tw:properties`: each header, and each top-level field that no header hides, as `f:<name>`.
//!
//! Text with no type of its own also has the number or the truth that it spells, so that a comparison with
//! either is a plain arc, and gets the index's keys.

use smallvec::SmallVec;

use crate::graph::vocab::{self, tw};
use crate::graph::{Arcs, Kind, Term, TermId, Terms, Triple};
use crate::lift::names;

/// Gives the properties that the headers take, sorted.
pub(in crate::lift) fn add_headers(
    headers: &[(String, String)],
    terms: &mut Terms,
    arcs: &mut Arcs,
) -> SmallVec<[TermId; 8]> {
    let mut taken = SmallVec::new();
    for (name, value) in headers {
        let (p, o) = (names::property(terms, vocab::FIELD, name), terms.string(value));
        add_text(Triple { s: TermId::THIS, p, o }, terms, arcs);
        taken.push(p);
    }
    taken.sort_unstable();
    taken
}

/// What the triples of a body's structure are like.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::lift) enum Fields {
    /// Each arc from `tw:this` is a field with a type.
    Json,
    Text,
    Typed,
}

pub(in crate::lift) fn add_fields(
    structure: &[Triple],
    fields: Fields,
    taken: &[TermId],
    terms: &mut Terms,
    arcs: &mut Arcs,
) {
    for &triple in structure.iter().filter(|triple| triple.s == TermId::THIS) {
        let is_null = terms.kind(triple.o) == Kind::Iri && terms.get(triple.o) == Term::iri(tw::NULL);
        if is_null
            || taken.binary_search(&triple.p).is_ok()
            || fields != Fields::Json && !terms.get(triple.p).text.starts_with(vocab::FIELD)
        {
            continue;
        }
        match (fields, terms.kind(triple.o)) {
            (Fields::Text, Kind::String) => add_text(triple, terms, arcs),
            _ => arcs.push(triple),
        }
    }
}

fn add_text(triple: Triple, terms: &mut Terms, arcs: &mut Arcs) {
    arcs.push(triple);
    let text = terms.get(triple.o).text.trim_ascii();
    let truth = ["true", "false"].into_iter().find(|truth| text.eq_ignore_ascii_case(truth));
    let typed = truth.map(|truth| (Kind::Boolean, truth)).or_else(|| Some((kind_of_number(text)?, text)));
    if let Some((kind, text)) = typed.map(|(kind, text)| (kind, text.to_owned())) {
        arcs.push(Triple { o: terms.intern(Term::new(kind, &text)), ..triple });
    }
}

fn kind_of_number(text: &str) -> Option<Kind> {
    let is_numeral = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    (is_numeral && text.parse::<f64>().is_ok()).then(|| match text {
        _ if text.contains(['e', 'E']) => Kind::Double,
        _ if text.contains('.') => Kind::Decimal,
        _ => Kind::Integer,
    })
}
