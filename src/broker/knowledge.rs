//! The mappings and the ontology that new events meet, and the index that is built on that ontology.

use std::sync::Arc;

use parking_lot::RwLock;

use super::ontologies::Ontologies;
use super::{Broker, BrokerError, load};
use crate::lift::Mappings;
use crate::matcher::Matcher;
use crate::ontology::Ontology;
use crate::store::{Entry, OntologyRevision, Record, Store};

pub(super) struct Index {
    pub(super) matcher: Matcher,
    pub(super) ontology: OntologyRevision,
}

pub(super) struct Knowledge {
    index: RwLock<Arc<Index>>,
    mappings: RwLock<Arc<Mappings>>,
}

impl Knowledge {
    pub(super) fn open(
        store: &dyn Store,
        ontologies: &Ontologies,
        ontology: Arc<Ontology>,
        mappings: Mappings,
    ) -> Result<Self, BrokerError> {
        let (revision, snapshot) = ontologies.add(&ontology);
        store.append(&[snapshot])?;
        let index = Index { matcher: Matcher::new(ontology), ontology: revision };
        Ok(Self { index: RwLock::new(Arc::new(index)), mappings: RwLock::new(Arc::new(mappings)) })
    }

    /// It stays the one in force for whoever holds the gate, `changing` or the listeners.
    pub(super) fn index(&self) -> Arc<Index> {
        self.index.read().clone()
    }

    pub(super) fn mappings(&self) -> Arc<Mappings> {
        self.mappings.read().clone()
    }
}

impl Broker {
    /// Builds the index anew on another ontology, while publishes go on with the old one, and then
    /// changes over at one place in the log, where `entries` are written too.
    pub(super) fn replace_ontology(
        &self,
        ontology: Arc<Ontology>,
        entries: Vec<Entry>,
    ) -> Result<(), BrokerError> {
        let _turn = self.changing.lock();
        self.writer.check_alive()?;
        let (revision, snapshot) = self.ontologies.add(&ontology);
        let matcher = Matcher::new(ontology);
        load::load(&*self.store, &matcher, None)?;

        let gate = self.gate.change();
        let listeners = self.listeners.lock();
        listeners.iter().for_each(|(number, pattern)| matcher.insert(*number, pattern));
        let index = Arc::new(Index { matcher, ontology: revision });
        let _old = std::mem::replace(&mut *self.knowledge.index.write(), index);
        let commit = self.writer.submit(Record { entries, ..snapshot });
        drop((listeners, gate));
        commit.wait()
    }
}
