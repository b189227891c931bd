//! The broker: publishing, subscriptions, journals and retention, whatever the protocol.
//!
//! Its methods block, on the CPU or on the store; only waiting for a sync or for events is async.
//! Lock order: a cluster's turn, the couriers of replies or the mesh's `holding`, `keeping`, `changing`, the gate, the listeners, then the writer's queue.
//! Within the gate: the roster's members, the flows, then the handlers. The table of requests and the seats come last.

pub(crate) mod access;
mod backup;
mod branches;
pub(crate) mod clock;
mod cloud_event;
pub(crate) mod cluster;
mod costs;
mod cursor;
pub(crate) mod declared;
pub(crate) mod delivery;
mod drafts;
mod due;
mod duplicates;
mod elsewhere;
mod error;
mod events;
mod feed;
mod fills;
mod filters;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod gate;
pub(crate) mod gateways;
mod health;
mod idempotency;
mod inspect;
mod invalid;
mod journal;
mod knowledge;
pub(crate) mod knownow;
mod leases;
pub(crate) mod library;
mod limits;
mod listeners;
mod load;
pub(crate) mod mesh;
mod metrics;
pub(crate) mod modules;
mod notification;
mod ontologies;
pub(crate) mod peers;
mod prepared;
mod publish;
pub(crate) mod ranking;
mod reader;
mod replay;
mod reports;
pub(crate) mod requests;
pub(crate) mod retention;
mod room;
mod roster;
mod routes;
mod subscriptions;
mod tenancies;
#[cfg(test)]
mod tests;
mod tickets;
pub(crate) mod timers;
mod topics;
mod trace;
mod verdicts;
mod wakeups;
mod workers;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

pub(crate) use cloud_event::cloud_event;
pub(crate) use cursor::Cursor;
pub(crate) use error::BrokerError;
#[cfg(feature = "mesh")]
pub(crate) use events::thaw_into;
pub(crate) use feed::{Feed, Item};
pub(crate) use filters::Denial;
pub(crate) use leases::{Consumer, Terms};
pub(crate) use notification::Notification;
use parking_lot::{Mutex, RwLock};
pub(crate) use prepared::Prepared;
pub(crate) use publish::{Pending, Publication, Published};
pub(crate) use reader::{Gap, Page, Reader};
pub(crate) use subscriptions::{IfExists, Saved, stored_subscription};
pub(crate) use topics::TopicSettings;
pub(crate) use workers::WorkerPool;
pub(crate) use writer::Commit;

use self::access::Access;
use self::cluster::Cluster;
use self::delivery::Delivery;
use self::gate::Gate;
use self::knowledge::Knowledge;
use self::listeners::Listeners;
use self::metrics::Metrics;
use self::ontologies::Ontologies;
use self::roster::Roster;
use self::subscriptions::Changes;
use self::topics::Topics;
use self::wakeups::Wakeups;
use self::writer::Writer;
use crate::lift::Mappings;
use crate::matcher::DEFAULT_STEP_BUDGET;
use crate::ontology::Ontology;
use crate::pattern::PatternLimits;
use crate::rules::slices::DEFAULT_SLICE_BYTES;
use crate::store::{RevisionId, Store};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// How long an event is kept, unless its topic says otherwise.
    pub(crate) retention: Duration,
    /// How long an event is kept while a journal owes it.
    pub(crate) journal_limit: Duration,
    /// The size of one request's body.
    pub(crate) request_bytes: usize,
    /// The memory that transient events may take.
    pub(crate) transient_bytes: usize,
    /// The memory that the slices of one trigger may take.
    pub(crate) slice_bytes: usize,
    /// How long the answer to a publish with an idempotency key is kept.
    pub(crate) idempotency_window: Duration,
    /// How long a request waits for its reply, unless it says.
    pub(crate) request_timeout: Duration,
    /// How many may wait.
    pub(crate) waiting_requests: usize,
    /// For XML that comes where named events do, and is none. In its one spelling.
    pub(crate) default_topic: Option<String>,
    pub(crate) pattern_limits: PatternLimits,
    /// The work of one subscription on one event.
    pub(crate) step_budget: u64,
    /// How many routes and brokers one event may pass through.
    pub(crate) hops: u8,
    pub(crate) longest_delay: Duration,
    /// How many timers one owner may have waiting.
    pub(crate) timers: usize,
    /// How often a loop of rules may branch, for one event.
    pub(crate) reentries: usize,
    /// How long the broker goes on serving, though unready, once it is told to stop.
    pub(crate) shutdown_delay: Duration,
    /// How long the work under way gets after that.
    pub(crate) shutdown_grace: Duration,
    pub(crate) access: access::Settings,
    pub(crate) delivery: delivery::Settings,
    pub(crate) modules: modules::Modules,
    pub(crate) outlets: Option<Arc<dyn gateways::Outlets>>,
    pub(crate) knownow: knownow::Settings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            retention: Duration::from_hours(1),
            journal_limit: Duration::from_hours(7 * 24),
            request_bytes: 256 << 20,
            transient_bytes: 256 << 20,
            slice_bytes: DEFAULT_SLICE_BYTES,
            idempotency_window: Duration::from_hours(24),
            request_timeout: Duration::from_secs(30),
            waiting_requests: 100_000,
            default_topic: None,
            pattern_limits: PatternLimits::default(),
            step_budget: DEFAULT_STEP_BUDGET,
            hops: 64,
            longest_delay: Duration::from_hours(366 * 24),
            timers: 1_000_000,
            reentries: 1000,
            shutdown_delay: Duration::ZERO,
            shutdown_grace: Duration::from_secs(5),
            access: access::Settings::default(),
            delivery: delivery::Settings::default(),
            modules: modules::Modules::default(),
            outlets: None,
            knownow: knownow::Settings::default(),
        }
    }
}

pub(crate) struct Broker {
    pub(crate) settings: Settings,
    pub(crate) access: Access,
    pub(crate) metrics: Arc<Metrics>,
    delivery: Delivery,
    requests: requests::Requests,
    knownow: knownow::Router,
    knowledge: Knowledge,
    ontologies: Ontologies,
    roster: Roster,
    listeners: Listeners,
    topics: Topics,
    retention: retention::Retention,
    pools: leases::Pools,
    last_revision: AtomicU64,
    is_leaving: AtomicBool,
    /// Read by whoever is about to put old events into a journal or pin them. Retention writes it
    /// from when it reads a page until that page's discard is synced.
    keeping: RwLock<()>,
    /// Held by a change of subscriptions from when it reads the store until its write is synced.
    changing: Mutex<()>,
    backing_up: Mutex<()>,
    changes: Changes,
    gate: Gate,
    room: room::Room,
    arriving: peers::Arriving,
    mesh: mesh::Mesh,
    wakeups: Arc<Wakeups>,
    writer: Writer,
    cluster: Option<Arc<Cluster>>,
    store: Arc<dyn Store>,
}

impl Broker {
    /// In a cluster, `store` is its view.
    pub(crate) fn open(
        store: Arc<dyn Store>,
        cluster: Option<Arc<Cluster>>,
        ontology: Arc<Ontology>,
        mappings: Mappings,
        settings: Settings,
    ) -> Result<Self, BrokerError> {
        let (ontologies, mut roster, metrics) =
            (Ontologies::default(), Roster::default(), Arc::new(Metrics::new()));
        roster.routes.follows_log = cluster.is_some();
        let partition = cluster.as_ref().map(|cluster| cluster.first_partition).unwrap_or_default();
        let knowledge = Knowledge::open(&*store, &ontologies, ontology, mappings, &settings, partition)?;
        if cluster.is_none() {
            knowledge.library.check_loaded(false)?;
        }
        roster.routes.load_queued(&*store)?;
        roster.fills.load(&*store)?;
        load::load(&*store, &knowledge.index(), &roster)?;
        let wakeups = Arc::new(Wakeups::new(roster.due.clone(), roster.audience.clone()));
        wakeups.alarm.load(&*store, &metrics)?;
        let broker = Self {
            access: Access::open(&*store, &settings.access, settings.modules.authorizer.clone())?,
            knownow: knownow::Router::new(&settings.knownow)?,
            requests: requests::Requests::load(&*store, cluster.clone(), &metrics)?,
            delivery: Delivery::new(&settings.delivery, &metrics)?,
            settings,
            knowledge,
            ontologies,
            roster,
            listeners: Listeners::default(),
            topics: Topics::load(&*store)?,
            retention: retention::Retention::new(),
            pools: leases::Pools::default(),
            last_revision: AtomicU64::new(store.last_revision()?),
            is_leaving: AtomicBool::new(false),
            keeping: RwLock::default(),
            changing: Mutex::default(),
            backing_up: Mutex::default(),
            changes: Changes::default(),
            gate: Gate::new(cluster.clone()),
            room: room::Room::default(),
            arriving: peers::Arriving::default(),
            mesh: mesh::Mesh::default(),
            writer: Writer::start(store.clone(), cluster.clone(), wakeups.clone(), metrics.clone()),
            metrics,
            wakeups,
            cluster,
            store,
        };
        if broker.is_clustered() {
            broker.load_listeners()?;
            broker.roster.journals.load_tunnels(&*broker.store)?;
            broker.load_requests()?;
            broker.load_retries()?;
        } else {
            broker.store.append(broker.unstored_ontology()?.as_slice())?;
        }
        Ok(broker)
    }

    /// Fails once a write has failed, which only a restart mends.
    pub(crate) fn check_alive(&self) -> Result<(), BrokerError> {
        self.writer.check_alive()
    }

    /// Makes the broker unready for good. It goes on working.
    pub(crate) fn announce_shutdown(&self) {
        self.is_leaving.store(true, Ordering::Relaxed);
    }

    /// Fails while a publish would fail or hang, and once the broker is about to stop.
    pub(crate) fn check_ready(&self) -> Result<(), BrokerError> {
        if self.is_leaving.load(Ordering::Relaxed) {
            return Err(BrokerError::Unavailable("the broker is shutting down".into()));
        }
        self.writer.check_ready()
    }

    /// The caller has the turn.
    fn new_revision(&self) -> RevisionId {
        self.last_revision.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// For one that another broker may have drawn.
    fn note_revision(&self, revision: RevisionId) {
        self.last_revision.fetch_max(revision, Ordering::Relaxed);
    }
}
