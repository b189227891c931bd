//! The ontology of each stored event's own time.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::BrokerError;
use crate::ontology::Ontology;
use crate::store::{OntologyRevision, Record, Store};

/// How many former ontologies stay in memory for the readers of backlogs, with nobody holding them.
const KEPT: usize = 4;

#[derive(Default)]
pub(super) struct Ontologies {
    /// The index holds the one in force.
    loaded: Mutex<HashMap<OntologyRevision, Weak<Ontology>>>,
    /// Those that were last read from the store. Held while one is, so that it is parsed once.
    kept: Mutex<VecDeque<Arc<Ontology>>>,
}

impl Ontologies {
    /// The revision of an ontology that new events will name, and the record that must be written first.
    pub(super) fn add(&self, ontology: &Arc<Ontology>) -> (OntologyRevision, Record) {
        let snapshot = ontology.snapshot();
        let digest = blake3::hash(snapshot.as_bytes());
        let revision = OntologyRevision::from_le_bytes(std::array::from_fn(|at| digest.as_bytes()[at]));
        self.remember(revision, ontology);
        (revision, Record { ontologies: vec![(revision, snapshot)], ..Record::default() })
    }

    pub(super) fn get(
        &self,
        store: &dyn Store,
        revision: OntologyRevision,
    ) -> Result<Arc<Ontology>, BrokerError> {
        if let Some(ontology) = self.in_memory(revision) {
            return Ok(ontology);
        }
        let mut kept = self.kept.lock();
        if let Some(ontology) = self.in_memory(revision) {
            return Ok(ontology);
        }
        let damaged = |cause: String| BrokerError::damaged(format_args!("ontology {revision}"), cause);
        let snapshot = store.ontology(revision)?.ok_or_else(|| damaged("it is missing".into()))?;
        let ontology =
            Arc::new(Ontology::from_snapshot(&snapshot).map_err(|error| damaged(error.to_string()))?);
        kept.truncate(KEPT - 1);
        kept.push_front(ontology.clone());
        self.remember(revision, &ontology);
        Ok(ontology)
    }

    /// How many are in memory.
    pub(super) fn count(&self) -> usize {
        self.loaded.lock().values().filter(|ontology| ontology.strong_count() > 0).count()
    }

    fn in_memory(&self, revision: OntologyRevision) -> Option<Arc<Ontology>> {
        self.loaded.lock().get(&revision)?.upgrade()
    }

    fn remember(&self, revision: OntologyRevision, ontology: &Arc<Ontology>) {
        let mut loaded = self.loaded.lock();
        loaded.retain(|_, ontology| ontology.strong_count() > 0);
        loaded.insert(revision, Arc::downgrade(ontology));
    }
}
