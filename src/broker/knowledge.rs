//! The mappings and the ontology that new events meet, and the index that is built on that ontology.

use std::sync::Arc;

use parking_lot::RwLock;

use super::cluster::Partition;
use super::library::Library;
use super::mesh::Interests;
use super::ontologies::Ontologies;
use super::{Broker, BrokerError, Settings, load};
use crate::lift::Mappings;
use crate::matcher::Matcher;
use crate::ontology::Ontology;
use crate::store::{Entry, OntologyRevision, Record, Store};

pub(super) struct Index {
    pub(super) matcher: Matcher,
    pub(super) ontology: OntologyRevision,
    /// The subscriptions that it has, beside those that every index has.
    pub(super) partition: Partition,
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
        partition: Partition,
    ) -> Result<Self, BrokerError> {
        let (library, ontology, mappings) = Library::open(store, ontology, mappings)?;
        let (revision, _) = ontologies.add(&ontology);
        let index = Index { matcher: settings.matcher(ontology), ontology: revision, partition };
        Ok(Self { index: RwLock::new(Arc::new(index)), mappings: RwLock::new(Arc::new(mappings)), library })
    }

    /// It stays the one in force for whoever holds the gate, `changing` or the listeners.
    pub(super) fn index(&self) -> Arc<Index> {
        self.index.read().clone()
    }

    pub(super) fn mappings(&self) -> Arc<Mappings> {
        self.mappings.read().clone()
    }

    pub(super) fn set_mappings(&self, mappings: Mappings) {
        let _old = std::mem::replace(&mut *self.mappings.write(), Arc::new(mappings));
    }
}

impl Broker {
    /// What must be written before an event names the ontology in force, unless it is written already.
    pub(super) fn unstored_ontology(&self) -> Result<Option<Record>, BrokerError> {
        let index = self.knowledge.index();
        if self.store.ontology(index.ontology)?.is_some() {
            return Ok(None);
        }
        Ok(Some(self.ontologies.add(&self.ontologies.get(&*self.store, index.ontology)?).1))
    }

    /// For the follower, which alone changes a cluster's index. Brokers that were given different files come to
    /// different ontologies, so each sees to its own snapshot.
    pub(super) fn follow_ontology(&self, ontology: Arc<Ontology>) -> Result<(), BrokerError> {
        self.rebuild_index(ontology, self.knowledge.index().partition)?;
        self.unstored_ontology()?.into_iter().for_each(|snapshot| drop(self.writer.submit(snapshot)));
        Ok(())
    }

    /// For the follower too.
    pub(super) fn follow_partition(&self, partition: Partition) -> Result<(), BrokerError> {
        match self.knowledge.index().partition == partition {
            true => Ok(()),
            false => self.rebuild_index(self.ontology(), partition),
        }
    }

    fn rebuild_index(&self, ontology: Arc<Ontology>, partition: Partition) -> Result<(), BrokerError> {
        let (revision, _) = self.ontologies.add(&ontology);
        let index = Index { matcher: self.settings.matcher(ontology), ontology: revision, partition };
        load::reload(&*self.store, &index, &self.roster)?;
        self.listeners.lock().iter().for_each(|(number, pattern)| index.matcher.insert(*number, pattern));
        let _old = std::mem::replace(&mut *self.knowledge.index.write(), Arc::new(index));
        Ok(())
    }

    /// Builds the index anew on another ontology, while publishes go on with the old one, and then
    /// changes over at one place in the log, where `entries` are written too.
    pub(super) fn replace_ontology(
        &self,
        ontology: Arc<Ontology>,
        entries: Vec<Entry>,
    ) -> Result<(), BrokerError> {
        let turn = self.begin_change()?;
        self.writer.check_room()?;
        let (revision, snapshot) = self.ontologies.add(&ontology);
        if self.is_clustered() {
            return self.writer.submit(Record { entries, ..snapshot }).wait();
        }
        let (matcher, partition) = (self.settings.matcher(ontology), Partition::default());
        let index = Index { matcher, ontology: revision, partition };
        load::reload(&*self.store, &index, &self.roster)?;
        let matcher = &index.matcher;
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
        let old = std::mem::replace(&mut *self.knowledge.index.write(), Arc::new(index));
        let commit = self.writer.submit(Record { entries, ..snapshot });
        drop((listeners, gate));
        self.mesh.interests().into_iter().for_each(Interests::outgrow);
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
        if !self.is_clustered() {
            self.knowledge.set_mappings(mappings);
        }
        Ok(())
    }
}
