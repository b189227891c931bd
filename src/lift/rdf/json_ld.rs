//! JSON-LD whose contexts are all in the document, through `oxrdfio`.

use std::collections::BTreeSet;

use oxrdfio::{JsonLdProfileSet, RdfFormat, RdfParser};

use super::Collector;
use crate::graph::vocab::tw;
use crate::graph::{Arcs, Kind, Terms};
use crate::lift::error::excerpt;
use crate::lift::json::{self, Sink};
use crate::lift::{LiftError, LiftErrorKind, Limits, Position};

/// The processor recurses once for each term that another's definition uses.
const MOST_DEFINITIONS: usize = 10_000;
const STACK_FOR_A_DEFINITION: usize = 32 << 10;
/// A level of nesting takes about 70 KiB in a debug build. Only the pages that are used cost memory.
const STACK_FOR_A_LEVEL: usize = 256 << 10;

/// Adds the triples to `arcs`, whatever their graph.
pub(in crate::lift) fn read(
    text: &str,
    limits: &Limits,
    terms: &mut Terms,
    arcs: &mut Arcs,
) -> Result<(), LiftError> {
    let survey = Survey::of(text, limits)?;
    if let Some(address) = survey.remote {
        let cause = format!(
            "the JSON-LD context {} is not fetched; write it into the document, or send that as application/json",
            excerpt(&address)
        );
        return Err(LiftError::new(LiftErrorKind::Unsupported, cause));
    }
    if survey.definitions > MOST_DEFINITIONS {
        let cause = format!("a JSON-LD context defines more than the limit of {MOST_DEFINITIONS} terms");
        return Err(LiftError::new(LiftErrorKind::Limit, cause));
    }
    let parser = RdfParser::from_format(RdfFormat::JsonLd { profile: JsonLdProfileSet::empty() });
    let mut quads = parser.with_base_iri(tw::THIS).expect("tw:this is an IRI").for_slice(text);
    let mut collector = Collector::new(text, limits, terms, arcs);
    let stack = survey.definitions * STACK_FOR_A_DEFINITION + (survey.depth + 1) * STACK_FOR_A_LEVEL;
    stacker::maybe_grow(stack, stack, || {
        quads.try_for_each(|quad| match quad {
            Ok(quad) => collector.add(quad.as_ref().into()),
            Err(error) => Err(match (LiftError::syntax(error.to_string()), error.location()) {
                (error, Some(place)) => error.at(Position::of(text.as_bytes(), place.start.offset as usize)),
                (error, None) => error,
            }),
        })
    })
}

/// Whether the text is JSON with a context at its root, and none that is remote.
#[inline]
pub(in crate::lift) fn is_self_contained(text: &str) -> bool {
    memchr::memchr_iter(b'@', text.as_bytes()).any(|at| text[at..].starts_with("@context\""))
        && Survey::of(text, &Limits::WIDEST)
            .is_ok_and(|survey| survey.has_root_context && survey.remote.is_none())
}

/// The processor drops what expands to no IRI, and says nothing. Nearly always a space is the cause.
pub(in crate::lift) fn warning(text: &str) -> Option<String> {
    let Survey { spaced, spaced_terms, .. } = Survey::of(text, &Limits::WIDEST).ok()?;
    let name = excerpt(spaced.difference(&spaced_terms).next()?);
    Some(format!("{name} has a space; JSON-LD drops each triple that would hold it as an IRI"))
}

#[derive(Default)]
struct Survey {
    has_root_context: bool,
    remote: Option<String>,
    /// The most keys in one `@context`, those of the contexts within it included.
    definitions: usize,
    in_this_context: usize,
    depth: usize,
    /// The keys, ids and types that have a space.
    spaced: BTreeSet<String>,
    /// The terms with a space that a context defines.
    spaced_terms: BTreeSet<String>,
}

impl Survey {
    fn of(text: &str, limits: &Limits) -> Result<Self, LiftError> {
        let mut survey = Self::default();
        json::read(text, limits, &mut String::new(), &mut survey, Place::default())?;
        Ok(survey)
    }
}

#[derive(Clone, Copy, Default)]
struct Place {
    depth: usize,
    is_in_context: bool,
    /// Whether a string here is the address of a context.
    names_context: bool,
    /// Whether a string here is an id or a type.
    is_name: bool,
}

impl Sink for Survey {
    type Place = Place;

    fn literal(&mut self, place: Place, kind: Kind, text: &str) {
        if place.names_context && kind == Kind::String {
            self.remote.get_or_insert_with(|| text.to_owned());
        }
        if place.is_name && text.contains(' ') {
            self.spaced.insert(text.to_owned());
        }
    }

    fn null(&mut self, _: Place) {}

    fn object(&mut self, place: Place) -> Place {
        self.array(place)
    }

    fn key(&mut self, object: Place, key: &str) -> Place {
        let is_context = key == "@context";
        self.has_root_context |= is_context && object.depth == 1;
        self.in_this_context = if object.is_in_context { self.in_this_context + 1 } else { 0 };
        self.definitions = self.definitions.max(self.in_this_context);
        if key.contains(' ') {
            let names = if object.is_in_context { &mut self.spaced_terms } else { &mut self.spaced };
            names.insert(key.to_owned());
        }
        Place {
            depth: object.depth,
            is_name: !object.is_in_context && matches!(key, "@id" | "@type"),
            is_in_context: object.is_in_context || is_context,
            names_context: is_context || object.is_in_context && key == "@import",
        }
    }

    fn array(&mut self, place: Place) -> Place {
        self.depth = self.depth.max(place.depth + 1);
        Place { depth: place.depth + 1, ..place }
    }
}
