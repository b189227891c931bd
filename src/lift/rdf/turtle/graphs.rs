//! Cutting TriG into its graphs, each written out as N-Quads so that it stands alone.

use foldhash::HashMap;
use oxrdf::{BlankNode, GraphName, NamedOrBlankNode, Quad, Term};
use oxttl::TriGParser;
use oxttl::trig::SliceTriGParser;

use super::{blocks, located, offset, parser};
use crate::lift::rdf::Budget;
use crate::lift::{LiftError, names};

/// A document with more errors than this is refused as a whole.
const MOST_ERRORS: usize = 100;

pub(in crate::lift) struct NamedGraph {
    pub(in crate::lift) name: Option<String>,
    pub(in crate::lift) quads: Result<String, LiftError>,
}

/// The graphs in the order of their first triples, or none if there is only the default one.
pub(in crate::lift) fn cut(text: &str) -> Result<Option<Vec<NamedGraph>>, LiftError> {
    if !text.contains('{') {
        return Ok(None);
    }
    let (mut graphs, mut budget) = (Graphs::default(), Budget::of(text));
    let (mut settings, mut start, mut errors) = (parser(), 0, Vec::new());
    loop {
        let mut quads = settings.for_slice(&text[start..]);
        let error = loop {
            match quads.next() {
                Some(Ok(quad)) => budget.spend(graphs.add(quad))?,
                Some(Err(error)) => break error,
                None => return Ok(graphs.finish()),
            }
        };
        errors.push(located(&error, text, start));
        if errors.len() > MOST_ERRORS {
            return Err(errors.swap_remove(0));
        }
        settings = resumed(&quads);
        let block = blocks::around(text, start, offset(&error, start));
        let name = block.label.map_or(GraphName::DefaultGraph, |label| name_of(&text[label], &settings));
        graphs.fail(&name, &errors[errors.len() - 1]);
        start = text.ceil_char_boundary(block.end.max(start + 1));
    }
}

/// A parser with the prefixes and the base that `quads` has come to.
fn resumed(quads: &SliceTriGParser<'_>) -> TriGParser {
    let based = quads.base_iri().and_then(|base| TriGParser::new().with_base_iri(base).ok());
    let with_prefix = |parser: TriGParser, (prefix, iri)| parser.with_prefix(prefix, iri).ok();
    quads.prefixes().try_fold(based.unwrap_or_else(parser), with_prefix).unwrap_or_else(parser)
}

/// A label that cannot be read names a graph of its own.
fn name_of(label: &str, settings: &TriGParser) -> GraphName {
    match settings.clone().for_slice(&format!("{label} {{ <a:> <a:> <a:> }}")).next() {
        Some(Ok(quad)) => quad.graph_name,
        _ => BlankNode::default().into(),
    }
}

#[derive(Default)]
struct Graphs {
    numbers: HashMap<GraphName, usize>,
    /// With each graph, the numbers of its blank nodes: the parser's labels differ from run to run.
    graphs: Vec<(NamedGraph, HashMap<BlankNode, usize>)>,
}

impl Graphs {
    fn get(&mut self, name: &GraphName) -> &mut (NamedGraph, HashMap<BlankNode, usize>) {
        let number = self.numbers.get(name).copied().unwrap_or_else(|| {
            let iri = if let GraphName::NamedNode(iri) = name { Some(iri.as_str().to_owned()) } else { None };
            self.graphs.push((NamedGraph { name: iri, quads: Ok(String::new()) }, HashMap::default()));
            self.numbers.insert(name.clone(), self.graphs.len() - 1);
            self.graphs.len() - 1
        });
        &mut self.graphs[number]
    }

    /// Returns the number of bytes that were written.
    fn add(&mut self, mut quad: Quad) -> usize {
        let (NamedGraph { name, quads: Ok(text) }, blanks) = self.get(&quad.graph_name) else { return 0 };
        let mut relabel = |node: &mut BlankNode| {
            let next = blanks.len();
            *node = BlankNode::new_unchecked(format!("n{}", blanks.entry(node.clone()).or_insert(next)));
        };
        if let NamedOrBlankNode::BlankNode(node) = &mut quad.subject {
            relabel(node);
        }
        if let Term::BlankNode(node) = &mut quad.object {
            relabel(node);
        }
        if name.is_none() {
            quad.graph_name = GraphName::DefaultGraph;
        }
        let before = text.len();
        names::write(text, format_args!("{quad} .\n"));
        text.len() - before
    }

    fn fail(&mut self, name: &GraphName, error: &LiftError) {
        let quads = &mut self.get(name).0.quads;
        if quads.is_ok() {
            *quads = Err(error.clone());
        }
    }

    fn finish(self) -> Option<Vec<NamedGraph>> {
        let has_names = self.numbers.keys().any(|name| !name.is_default_graph());
        has_names.then(|| self.graphs.into_iter().map(|graph| graph.0).collect())
    }
}
