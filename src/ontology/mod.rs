//! Hierarchies and entailment.

mod builder;
mod entail;
#[cfg(feature = "server")]
mod glossary;
mod rules;
#[cfg(feature = "server")]
mod sources;
#[cfg(feature = "server")]
mod trace;

use std::fmt::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

pub use builder::{OntologyBuilder, OntologyError};
#[cfg(feature = "server")]
pub(crate) use builder::{decode, format_of};
pub(crate) use entail::EntailmentError;
use rules::{Breadth, Rules};
#[cfg(feature = "server")]
pub(crate) use sources::Sources;
#[cfg(feature = "server")]
pub(crate) use trace::Inference;

use crate::graph::vocab::{owl, rdf, rdfs};
use crate::graph::{Arcs, Graph, GraphName, Term, Terms, Triple};

/// The most triples that one event may entail. Only a long chain of a transitive property gets near.
const MAX_ENTAILED: usize = 8_000_000;
/// The same for the graph `tw:ontology`, which is built once.
const MAX_CLOSED: usize = 30_000_000;

/// What the hierarchy properties themselves obey, and so what closes the graph `tw:ontology`.
const HIERARCHY_AXIOMS: [[&str; 3]; 7] = [
    [rdfs::SUB_CLASS_OF, rdf::TYPE, owl::TRANSITIVE_PROPERTY],
    [rdfs::SUB_PROPERTY_OF, rdf::TYPE, owl::TRANSITIVE_PROPERTY],
    [owl::EQUIVALENT_CLASS, rdfs::SUB_PROPERTY_OF, rdfs::SUB_CLASS_OF],
    [owl::EQUIVALENT_PROPERTY, rdfs::SUB_PROPERTY_OF, rdfs::SUB_PROPERTY_OF],
    [owl::EQUIVALENT_CLASS, rdf::TYPE, owl::SYMMETRIC_PROPERTY],
    [owl::EQUIVALENT_PROPERTY, rdf::TYPE, owl::SYMMETRIC_PROPERTY],
    [owl::INVERSE_OF, rdf::TYPE, owl::SYMMETRIC_PROPERTY],
];

/// The classes, properties and background facts that relate publishers' vocabularies to subscribers'.
///
/// [`Ontology::default`] is empty, and entails nothing.
pub struct Ontology {
    identity: u64,
    terms: Terms,
    triples: Vec<Triple>,
    rules: Rules,
    /// The graph `tw:ontology`, which can be far larger than the files and which few patterns read.
    closed: OnceLock<Result<Graph, EntailmentError>>,
    #[cfg(feature = "server")]
    reversed: OnceLock<sources::Reversed>,
}

impl Ontology {
    /// Starts from the built-in ontologies, unless [`OntologyBuilder::builtin`] turns them off.
    pub fn builder() -> OntologyBuilder {
        OntologyBuilder::default()
    }

    fn new(mut terms: Terms, triples: Vec<Triple>) -> Self {
        static NEXT_IDENTITY: AtomicU64 = AtomicU64::new(1);
        let rules = Rules::new(&mut terms, &triples);
        let identity = NEXT_IDENTITY.fetch_add(1, Ordering::Relaxed);
        Self {
            identity,
            terms,
            triples,
            rules,
            closed: OnceLock::new(),
            #[cfg(feature = "server")]
            reversed: OnceLock::new(),
        }
    }

    /// Tells this ontology from every other in the process. Never 0.
    pub(crate) fn identity(&self) -> u64 {
        self.identity
    }

    /// Pushes every triple that follows from those in `arcs`.
    pub(crate) fn entail(&self, terms: &mut Terms, arcs: &mut Arcs) -> Result<(), EntailmentError> {
        entail::entail(&self.rules, &self.terms, terms, arcs, MAX_ENTAILED)
    }

    /// The graph `tw:ontology`: all that was loaded, with its entailments and closed hierarchies.
    pub(crate) fn closed(&self) -> Result<&Graph, EntailmentError> {
        self.closed.get_or_init(|| self.close()).as_ref().map_err(Clone::clone)
    }

    fn close(&self) -> Result<Graph, EntailmentError> {
        let mut known = self.terms.clone();
        let mut schema = self.triples.clone();
        for axiom in HIERARCHY_AXIOMS {
            let [s, p, o] = axiom.map(|iri| known.iri(iri));
            schema.push(Triple { s, p, o });
        }
        let rules = Rules::new(&mut known, &schema);

        let mut graph = Graph::default();
        let (terms, arcs) = graph.split_mut(GraphName::Default);
        terms.clone_from(&self.terms);
        self.triples.iter().for_each(|&triple| arcs.push(triple));
        entail::entail(&rules, &known, terms, arcs, MAX_CLOSED)?;
        arcs.seal();
        Ok(graph)
    }

    /// None if the hierarchy does not have the class.
    pub(crate) fn breadth(&self, class: Term<'_>) -> Option<Breadth> {
        self.rules.breadth(self.terms.find(class)?)
    }

    /// All that was loaded, as N-Triples. The same files give the same text.
    pub(crate) fn snapshot(&self) -> String {
        let mut text = String::new();
        for triple in &self.triples {
            let [s, p, o] = [triple.s, triple.p, triple.o].map(|id| self.terms.to_rdf(id));
            writeln!(text, "{s} {p} {o} .").expect("a String takes any text");
        }
        text
    }

    /// The ontology of which [`Ontology::snapshot`] gave this text.
    pub(crate) fn from_snapshot(text: &str) -> Result<Self, OntologyError> {
        Ok(Self::builder().builtin(false).turtle(text)?.build())
    }
}

impl Default for Ontology {
    fn default() -> Self {
        Self::new(Terms::default(), Vec::new())
    }
}

impl fmt::Debug for Ontology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ontology").field("triples", &self.triples.len()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
