//! Bodies that are RDF already. Their base IRI is `tw:this`, and nothing that they name is fetched.

pub(super) mod json_ld;
pub(super) mod nquads;
pub(super) mod turtle;
pub(super) mod xml;

use oxrdf::{TermRef, TripleRef};

use super::{LiftError, LiftErrorKind, Limits};
use crate::graph::{Arcs, Terms, Triple};

/// Bounds the text that a document's prefixes, entities or contexts expand to.
struct Budget {
    limit: usize,
    spent: usize,
}

impl Budget {
    const GROWTH: usize = 64;
    const FLOOR: usize = 16 << 20;

    fn of(text: &str) -> Self {
        Self { limit: text.len().saturating_mul(Self::GROWTH).saturating_add(Self::FLOOR), spent: 0 }
    }

    fn spend(&mut self, bytes: usize) -> Result<(), LiftError> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent <= self.limit {
            return Ok(());
        }
        let cause = format!("the document expands to more than the limit of {} times its size", Self::GROWTH);
        Err(LiftError::new(LiftErrorKind::Limit, cause))
    }
}

/// Takes what a parser gives into a graph, within the limits.
struct Collector<'a> {
    budget: Budget,
    limits: &'a Limits,
    terms: &'a mut Terms,
    arcs: &'a mut Arcs,
}

impl<'a> Collector<'a> {
    fn new(text: &str, limits: &'a Limits, terms: &'a mut Terms, arcs: &'a mut Arcs) -> Self {
        Self { budget: Budget::of(text), limits, terms, arcs }
    }

    fn add(&mut self, triple: TripleRef<'_>) -> Result<(), LiftError> {
        let terms: [TermRef<'_>; 3] = [triple.subject.into(), triple.predicate.into(), triple.object];
        let known = self.terms.len();
        let [s, p, o] = terms.map(|term| self.terms.intern_rdf(term));
        let added = [s, p, o].into_iter().filter(|id| id.index() >= known);
        self.budget.spend(added.map(|id| self.terms.get(id).text.len()).sum())?;
        self.arcs.push(Triple { s, p, o });
        self.limits.check_triples(self.arcs.pushed().len())
    }
}
