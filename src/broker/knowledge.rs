//! The mappings and the ontology that new events meet, and the index that is built on that ontology.

use std::sync::Arc;

use parking_lot::RwLock;

use super::library::Library;
use super::ontologies::Ontologies;
use super::{Broker, BrokerError, Settings, load};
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
    pub(super) library: Library,
}

impl Knowledge {
    /// What the store has of both goes on top of `ontology` and `mappings`.
    pub(super) fn open(
        store: &dyn Store,
        ontologies: &Ontologies,
        ontology: Arc<Ontology>,
        mappings: Mappings,
        settings: &Settings,
    ) -> Result<Self, BrokerError> {
        let (library, ontology, mappings) = Library::open(store, ontology, mappings)?;
        let (revision, snapshot) = ontologies.add(&ontology);
        store.append(&[snapshot])?;
        let index = Index { matcher: settings.matcher(ontology), ontology: revision };
        Ok(Self { index: RwLock::new(Arc::new(index)), mappings: RwLock::new(Arc::new(mappings)), library })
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
        let turn = self.changing.lock();
        self.writer.check_room()?;
        let (revision, snapshot) = self.ontologies.add(&ontology);
        let matcher = self.settings.matcher(ontology);
        load::load(&*self.store, &matcher, None)?;
        // Thousands of streams take a while, so publishes wait only for those that come or go meanwhile.
        let early = self.listeners.lock().clone();
        early.iter().for_each(|(number, pattern)| matcher.insert(*number, pattern));

        let gate = self.gate.change();
        let listeners = self.listeners.lock();
        for number in early.keys().filter(|number| !listeners.contains_key(number)) {
            matcher.remove(*number);
        }
        for (number, pattern) in listeners.iter().filter(|(number, _)| !early.contains_key(number)) {
            matcher.insert(*number, pattern);
        }
        let index = Arc::new(Index { matcher, ontology: revision });
        let old = std::mem::replace(&mut *self.knowledge.index.write(), index);
        let commit = self.writer.submit(Record { entries, ..snapshot });
        drop((listeners, gate));
        let written = commit.wait();
        // Freeing a large index takes long.
        drop((turn, old));
        written
    }

    /// An event keeps its own graph, so no place in the log need mark this change.
    pub(super) fn replace_mappings(
        &self,
        mappings: Mappings,
        entries: Vec<Entry>,
    ) -> Result<(), BrokerError> {
        self.writer.submit(Record { entries, ..Record::default() }).wait()?;
        let _old = std::mem::replace(&mut *self.knowledge.mappings.write(), Arc::new(mappings));
        Ok(())
    }
}
