//! The engine with no index: every pattern, one after another.

use std::collections::BTreeMap;

use parking_lot::RwLock;

use super::{Matches, remainder};
use crate::graph::topic::topic_matches;
use crate::lift::{Event, LiftError};
use crate::ontology::Ontology;
use crate::pattern::Pattern;

#[derive(Default)]
pub(super) struct Reference {
    patterns: RwLock<BTreeMap<u64, Pattern>>,
}

impl Reference {
    pub(super) fn len(&self) -> usize {
        self.patterns.read().len()
    }

    pub(super) fn insert(&self, number: u64, pattern: Pattern) {
        self.patterns.write().insert(number, pattern);
    }

    pub(super) fn remove(&self, number: u64) -> bool {
        self.patterns.write().remove(&number).is_some()
    }

    pub(super) fn matches(
        &self,
        ontology: &Ontology,
        budget: u64,
        event: &mut Event,
        matches: &mut Matches,
    ) -> Result<(), LiftError> {
        for (&number, pattern) in self.patterns.read().iter() {
            let covers = |filter| event.topic().is_some_and(|topic| topic_matches(filter, topic));
            if !pattern.topic().is_none_or(covers) {
                continue;
            }
            match remainder::holds(pattern.conditions(), event, ontology, budget)? {
                Ok(true) => matches.outcome.ids.push(number),
                Ok(false) => {}
                Err(error) => matches.outcome.failures.push((number, error)),
            }
        }
        Ok(())
    }
}
