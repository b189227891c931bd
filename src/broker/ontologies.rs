//! The ontology of each stored event's own time.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::BrokerError;
use crate::ontology::Ontology;
use crate::store::{OntologyRevision, Record, Store, StoreError};

pub(super) struct Ontologies {
    current: OntologyRevision,
    loaded: Mutex<HashMap<OntologyRevision, Arc<Ontology>>>,
}

impl Ontologies {
    /// Stores a snapshot of the ontology that new events will name, unless it is there.
    pub(super) fn open(store: &dyn Store, ontology: Arc<Ontology>) -> Result<Self, StoreError> {
        let snapshot = ontology.snapshot();
        let digest = blake3::hash(snapshot.as_bytes());
        let current = OntologyRevision::from_le_bytes(std::array::from_fn(|at| digest.as_bytes()[at]));
        store.append(&[Record { ontologies: vec![(current, snapshot)], ..Record::default() }])?;
        Ok(Self { current, loaded: Mutex::new([(current, ontology)].into_iter().collect()) })
    }

    pub(super) fn current(&self) -> OntologyRevision {
        self.current
    }

    pub(super) fn get(
        &self,
        store: &dyn Store,
        revision: OntologyRevision,
    ) -> Result<Arc<Ontology>, BrokerError> {
        if let Some(ontology) = self.loaded.lock().get(&revision) {
            return Ok(ontology.clone());
        }
        let damaged = |cause: String| BrokerError::damaged(format_args!("ontology {revision}"), cause);
        let snapshot = store.ontology(revision)?.ok_or_else(|| damaged("it is missing".into()))?;
        let ontology = Ontology::from_snapshot(&snapshot).map_err(|error| damaged(error.to_string()))?;
        Ok(self.loaded.lock().entry(revision).or_insert(Arc::new(ontology)).clone())
    }
}
