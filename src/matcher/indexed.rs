//! The engine on the index: its lock, and the remainder.

use super::Matches;
use super::budget::steps_for;
use super::compile::Plan;
use super::evaluate::Evaluation;
use super::index::Index;
use super::lock::Lock;
use crate::lift::{Event, LiftError};
use crate::ontology::Ontology;

/// The lock is held for writing only to file one compiled pattern, and for reading only to search.
/// Compiling, entailing and the remainder, which are what can take long, are done outside it.
#[derive(Default)]
pub(super) struct Indexed(Lock<Index>);

impl Indexed {
    pub(super) fn len(&self) -> usize {
        self.0.read().len()
    }

    pub(super) fn insert(&self, number: u64, plan: &Plan, ontology: &Ontology) {
        self.0.write().insert(number, plan, ontology);
    }

    pub(super) fn remove(&self, number: u64) -> bool {
        self.0.write().remove(number)
    }

    pub(super) fn matches(
        &self,
        ontology: &Ontology,
        budget: u64,
        event: &mut Event,
        matches: &mut Matches,
    ) -> Result<(), LiftError> {
        let Matches { outcome, scratch, graphs } = matches;
        loop {
            // The graphs that the index read last time are nearly always those that it reads now.
            let prepared = event.prepare(ontology, *graphs);
            let index = self.0.read();
            if index.graphs() == *graphs {
                prepared?;
                index.search(event.graph(), steps_for(event.graph(), budget), scratch, outcome);
                break;
            }
            *graphs = index.graphs();
        }
        for (query, numbers) in outcome.undecided.drain(..) {
            event.prepare(ontology, query.graphs)?;
            match (Evaluation { query: &query, event: event.graph(), ontology, budget }).holds() {
                Ok(true) => outcome.ids.extend(numbers),
                Ok(false) => {}
                Err(error) => {
                    outcome.failures.extend(numbers.into_iter().map(|number| (number, error.clone())))
                }
            }
        }
        Ok(())
    }
}
