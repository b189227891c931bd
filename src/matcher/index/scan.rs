//! Reading an event's keys, by walking the paths that some pattern has.

use hashbrown::HashSet;

use super::catalog::{Catalog, LiveProbe, PathId, dimension};
use super::gates::{Mask, UNGATED};
use super::held::Held;
use super::probe::Probe;
use super::symbols::{Known, Symbols, UNKNOWN};
use crate::graph::value::Value;
use crate::graph::{Graph, GraphName, Term, TermId, vocab};
use crate::matcher::key::Anchor;
use crate::matcher::leaf::Case;
use crate::matcher::scale::Position;

/// In a tree, a vertex is reached once from each of its few nearest ancestors. Far more visits than
/// that come from hubs or cycles.
const VISITS_FOR_A_TRIPLE: usize = 64;

pub(super) struct Scan<'a> {
    catalog: &'a Catalog,
    symbols: &'a Symbols,
    graph: &'a Graph,
    /// The paths that have none of these bits are not walked.
    open: Mask,
    rdf_type: Option<TermId>,
    visits_left: usize,
    /// Kept once the visits have run out, so that the rest of the work is linear in the event.
    seen: Option<HashSet<(PathId, TermId)>>,
}

impl<'a> Scan<'a> {
    pub(super) fn new(catalog: &'a Catalog, symbols: &'a Symbols, graph: &'a Graph) -> Self {
        let triples: usize = GraphName::ALL.iter().map(|&name| graph.arcs(name).pushed().len()).sum();
        let is_gated = !catalog.gates.is_empty();
        let rdf_type = is_gated.then(|| graph.terms.find(Term::iri(vocab::rdf::TYPE))).flatten();
        Self {
            catalog,
            symbols,
            graph,
            open: Mask::MAX,
            rdf_type,
            visits_left: triples * VISITS_FOR_A_TRIPLE,
            seen: None,
        }
    }

    /// Whether visits now skip what earlier ones saw, so that the keys of those must not be forgotten.
    pub(super) fn skips_repeats(&self) -> bool {
        self.seen.is_some()
    }

    /// Walks the paths of an anchor from one vertex.
    pub(super) fn start(&mut self, anchor: Anchor, vertex: TermId, known: &mut Known, held: &mut Held) {
        self.open = match (anchor, self.rdf_type) {
            (Anchor::Root, Some(rdf_type)) if !self.skips_repeats() => {
                let classes = self.graph.arcs(GraphName::Default).forward().along(vertex, rdf_type);
                let classes = classes.iter().map(|arc| known.symbol(self.symbols, &self.graph.terms, arc.o));
                classes.fold(UNGATED, |open, class| open | self.catalog.gates.bit(class))
            }
            _ => Mask::MAX,
        };
        self.visit(anchor as PathId, vertex, known, held);
    }

    fn visit(&mut self, path: PathId, vertex: TermId, known: &mut Known, held: &mut Held) {
        let end = self.catalog.end(path);
        if end.gates & self.open == 0 {
            return;
        }
        if self.visits_left > 0 {
            self.visits_left -= 1;
        } else if self.seen.get_or_insert_default().insert((path, vertex)) {
            // This visit stands for those from all other roots.
            self.open = Mask::MAX;
        } else {
            return;
        }
        for live in &end.probes {
            self.probe(path, live, vertex, known, held);
        }
        for name in GraphName::ALL.into_iter().filter(|&name| end.children[name as usize] > 0) {
            let arcs = self.graph.arcs(name).forward().from(vertex);
            self.visits_left = self.visits_left.saturating_sub(arcs.len());
            for run in arcs.chunk_by(|a, b| a.p == b.p) {
                let property = known.symbol(self.symbols, &self.graph.terms, run[0].p);
                if property != UNKNOWN
                    && let Some(child) = self.catalog.child(path, name, property)
                {
                    run.iter().for_each(|arc| self.visit(child, arc.o, known, held));
                }
            }
        }
    }

    #[inline]
    fn probe(&self, path: PathId, live: &LiveProbe, vertex: TermId, known: &mut Known, held: &mut Held) {
        let terms = &self.graph.terms;
        let mut hold = |reading: u32| {
            if let Some(key) = self.catalog.key(path, live.probe, reading) {
                held.keys.insert(key);
            }
        };
        match live.probe {
            Probe::Exists => drop(held.keys.insert(live.only_key)),
            Probe::Is => match known.symbol(self.symbols, terms, vertex) {
                UNKNOWN => {}
                symbol => hold(symbol),
            },
            Probe::Measures(scale) => {
                if let Some(position) =
                    Position::of(Value::of(terms.get(vertex))).filter(|at| at.scale == scale)
                {
                    held.add_value(live.only_key, dimension(path, scale), position.interval());
                }
            }
            Probe::Fragment(fragment) => match (fragment.case, terms.get(vertex).parts().0) {
                (Case::AsWritten, text) => fragment.read(text, hold),
                (case, text) => fragment.read(&case.apply(text), hold),
            },
            Probe::Topic(shape) => shape.read(terms.get(vertex).text).into_iter().for_each(hold),
        }
    }
}
