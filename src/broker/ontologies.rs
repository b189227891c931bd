//! The ontology of each stored event's own time.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::BrokerError;
use crate::ontology::Ontology;
use crate::store::{OntologyRevision, Record, Store};

#[derive(Default)]
pub(super) struct Ontologies {
    loaded: Mutex<HashMap<OntologyRevision, Arc<Ontology>>>,
}

impl Ontologies {
    /// The revision of an ontology that new events will name, and the record that must be written first.
    pub(super) fn add(&self, ontology: &Arc<Ontology>) -> (OntologyRevision, Record) {
        let snapshot = ontology.snapshot();
        let digest = blake3::hash(snapshot.as_bytes());
        let revision = OntologyRevision::from_le_bytes(std::array::from_fn(|at| digest.as_bytes()[at]));
        self.loaded.lock().insert(revision, ontology.clone());
        (revision, Record { ontologies: vec![(revision, snapshot)], ..Record::default() })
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
