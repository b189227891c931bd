//! Turtle and TriG, through `oxttl`.

mod blocks;
mod graphs;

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
    let mut collector = Collector::new(text, limits, terms, arcs);
    parser().for_slice(text).try_for_each(|quad| match quad {
        Ok(quad) => collector.add(quad.as_ref().into()),
        Err(error) => Err(located(&error, text, 0)),
    })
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
