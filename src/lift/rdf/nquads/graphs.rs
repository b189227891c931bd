//! Cutting N-Quads into its graphs, whose lines may come in any order.

use std::borrow::Cow;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::reader;
use super::statement::{self, Node};
use crate::lift::lines::{self, Span};

/// The lines of one graph.
pub(in crate::lift) struct GraphLines {
    /// The IRI that names the graph, as a range of the text.
    name: Option<std::ops::Range<usize>>,
    /// Stretches of the text with no other graph's line in them.
    pub(in crate::lift) runs: SmallVec<[Span; 1]>,
}

impl GraphLines {
    pub(in crate::lift) fn name<'t>(&self, text: &'t str) -> Option<Cow<'t, str>> {
        reader::iri(&text[self.name.clone()?]).ok()
    }
}

pub(in crate::lift) type Graphs = SmallVec<[GraphLines; 1]>;

/// The graphs in the order of their first lines, or none if no line names one.
///
/// A line that cannot be read goes with the graph that it seems to be in, which then fails as a
/// whole: a graph with a triple missing could match what the whole graph does not.
pub(in crate::lift) fn cut(text: &str) -> Option<Graphs> {
    let mut graphs = Graphs::new();
    // A lone graph, the usual case, is never put here, and so costs no allocation.
    let mut numbers: HashMap<Option<Node<'_>>, usize> = HashMap::default();
    let mut current: Option<(Option<Node<'_>>, usize)> = None;
    let mut has_names = false;
    for span in lines::filled(text) {
        let line = &text[span.bytes.clone()];
        let name = match statement::parse(line) {
            Ok(None) => continue,
            Ok(Some(statement)) => {
                has_names |= statement.graph.is_some();
                statement.graph
            }
            // A document that was cut short ends in the graph that it was in.
            Err(_) if span.bytes.end == text.len() && !line.trim_end().ends_with('.') => {
                current.and_then(|(name, _)| name)
            }
            Err(_) => apparent_name(line),
        };
        if let Some((_, number)) = current.filter(|(current, _)| *current == name) {
            graphs[number].runs.last_mut().expect("a graph has a line").bytes.end = span.bytes.end;
            continue;
        }
        numbers.extend(current);
        let number = numbers.get(&name).copied().unwrap_or_else(|| {
            let name = match name {
                Some(Node::Iri(iri)) => {
                    let start = iri.as_ptr().addr() - text.as_ptr().addr();
                    Some(start..start + iri.len())
                }
                _ => None,
            };
            graphs.push(GraphLines { name, runs: SmallVec::new() });
            graphs.len() - 1
        });
        graphs[number].runs.push(span);
        current = Some((name, number));
    }
    has_names.then_some(graphs)
}

/// The term at the end of a line that cannot be read.
fn apparent_name(line: &str) -> Option<Node<'_>> {
    let line = line.trim_end_matches([' ', '\t', '.']);
    match line.strip_suffix('>') {
        Some(line) => {
            line.rsplit_once('<').filter(|(before, _)| !before.ends_with('^')).map(|(_, iri)| Node::Iri(iri))
        }
        None => line.rsplit([' ', '\t']).next()?.strip_prefix("_:").map(Node::Blank),
    }
}

/// What a text's lines show it to be.
pub(in crate::lift) enum Shape {
    /// Some line is a statement in a named graph.
    Quads,
    /// Every line is a statement in the default graph.
    Triples,
    Other,
}

pub(in crate::lift) fn shape(text: &str) -> Shape {
    let mut shape = Shape::Triples;
    for span in lines::filled(text) {
        match statement::parse(&text[span.bytes]) {
            Ok(Some(statement)) if statement.graph.is_some() => return Shape::Quads,
            Ok(_) => {}
            Err(_) => shape = Shape::Other,
        }
    }
    shape
}
