//! The broker: publishing, subscriptions, journals and retention, whatever the protocol.
//!
//! Its methods block, on the CPU or on the store; only waiting for a sync or for events is async.
//! Lock order: `changing`, then the gate, then the writer's queue.

pub(crate) mod clock;
mod cursor;
mod duplicates;
mod error;
mod events;
mod gate;
mod inspect;
mod journal;
mod notification;
mod ontologies;
mod publish;
mod reader;
mod retention;
mod subscriptions;
#[cfg(test)]
mod tests;
mod wakeups;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub(crate) use cursor::Cursor;
pub(crate) use error::BrokerError;
use notification::Notification;
use parking_lot::Mutex;
pub(crate) use publish::Publication;
pub(crate) use reader::{Page, Reader};
pub(crate) use subscriptions::{IfExists, Prepared, Saved};

use self::gate::Gate;
use self::ontologies::Ontologies;
use self::wakeups::Wakeups;
use self::writer::Writer;
use crate::lift::Mappings;
use crate::matcher::Matcher;
use crate::ontology::Ontology;
use crate::store::{RevisionId, Store};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// How long every event is kept.
    pub(crate) retention: Duration,
    /// How long an event is kept while a journal owes it.
    pub(crate) journal_limit: Duration,
    /// The size of one request's body.
    pub(crate) request_bytes: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            retention: Duration::from_hours(1),
            journal_limit: Duration::from_hours(7 * 24),
            request_bytes: 256 << 20,
        }
    }
}

pub(crate) struct Broker {
    pub(crate) settings: Settings,
    mappings: Mappings,
    ontologies: Ontologies,
    matcher: Matcher,
    last_revision: AtomicU64,
    gate: Gate,
    /// Held by a change of subscriptions from when it reads the store until its write is synced.
    changing: Mutex<()>,
    wakeups: Arc<Wakeups>,
    writer: Writer,
    store: Arc<dyn Store>,
}

impl Broker {
    pub(crate) fn open(
        store: Arc<dyn Store>,
        ontology: Arc<Ontology>,
        mappings: Mappings,
        settings: Settings,
    ) -> Result<Self, BrokerError> {
        let matcher = Matcher::new(ontology.clone());
        subscriptions::load(&*store, &matcher)?;
        let wakeups = Arc::new(Wakeups::default());
        Ok(Self {
            settings,
            mappings,
            ontologies: Ontologies::open(&*store, ontology)?,
            matcher,
            last_revision: AtomicU64::new(store.last_revision()?),
            gate: Gate::default(),
            changing: Mutex::default(),
            writer: Writer::start(store.clone(), wakeups.clone()),
            wakeups,
            store,
        })
    }

    /// Fails once a write has failed, which only a restart mends.
    pub(crate) fn check_alive(&self) -> Result<(), BrokerError> {
        self.writer.check_alive()
    }

    /// Fails while a publish would fail or hang.
    pub(crate) fn check_ready(&self) -> Result<(), BrokerError> {
        self.writer.check_ready()
    }

    fn new_revision(&self) -> RevisionId {
        self.last_revision.fetch_add(1, Ordering::Relaxed) + 1
    }
}
