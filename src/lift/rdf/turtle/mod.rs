//! Turtle and TriG, through `oxttl`.

mod blocks;
mod graphs;

use std::borrow::Cow;

use oxttl::{TriGParser, TurtleSyntaxError};

pub(in crate::lift) use graphs::{NamedGraph, cut};

use super::Collector;
use crate::graph::vocab::tw;
use crate::graph::{Arcs, Terms};
use crate::lift::{LiftError, Limits, Position};

/// Adds the triples to `arcs`, whatever their graph.
pub(in crate::lift) fn read(
    text: &str,
    limits: &Limits,
    terms: &mut Terms,
    arcs: &mut Arcs,
) -> Result<(), LiftError> {
    let text = &*with_line_feeds(text);
    let mut collector = Collector::new(text, limits, terms, arcs);
    parser().for_slice(text).try_for_each(|quad| match quad {
        Ok(quad) => collector.add(quad.as_ref().into()),
        Err(error) => Err(located(&error, text, 0)),
    })
}

/// A long string keeps its line ends, so saving a file on Windows would change its graph. Where some
/// lines end in LF alone, a CR was meant.
pub(in crate::lift) fn with_line_feeds(text: &str) -> Cow<'_, str> {
    let has_bare_feed = memchr::memchr_iter(b'\n', text.as_bytes()).any(|at| !text[..at].ends_with('\r'));
    match text {
        _ if has_bare_feed || !text.contains('\r') => text.into(),
        _ if text.contains('\n') => text.replace("\r\n", "\n").into(),
        _ => text.replace('\r', "\n").into(),
    }
}

fn parser() -> TriGParser {
    TriGParser::new().with_base_iri(tw::THIS).expect("tw:this is an IRI")
}

/// The error of a parser that started at `start` in `text`.
fn located(error: &TurtleSyntaxError, text: &str, start: usize) -> LiftError {
    LiftError::syntax(error.message()).at(Position::of(text.as_bytes(), offset(error, start)))
}

fn offset(error: &TurtleSyntaxError, start: usize) -> usize {
    start + error.location().start.offset as usize
}
