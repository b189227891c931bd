//! From settings to a broker: its ontology and mappings, its cluster, and its store.

use std::path::Path;
use std::sync::Arc;

use super::ServerError;
use crate::broker::cluster::{Cluster, Membership};
use crate::broker::{Broker, Settings, WorkerPool};
use crate::config::Config;
use crate::lift::Mappings;
use crate::ontology::Ontology;
use crate::store::jetstream::{self, Shared, views_in};
use crate::store::{SqliteStore, Store, has_store};

pub(super) struct Knowledge {
    ontology: Arc<Ontology>,
    mappings: Mappings,
    pool: WorkerPool,
}

impl Knowledge {
    /// Reads from the files whichever of the two is not given.
    pub(super) fn read(
        config: &Config,
        ontology: Option<Arc<Ontology>>,
        mappings: Option<Mappings>,
    ) -> Result<Self, ServerError> {
        let ontology = ontology.map_or_else(|| config.read_ontology().map(Arc::new), Ok);
        let ontology = ontology.map_err(ServerError::in_settings)?;
        let pool = WorkerPool::new(&config.workers);
        let mappings = mappings.map_or_else(|| config.read_mappings(), |given| Ok(given.to_builder()));
        let mappings = mappings.and_then(|builder| builder.workers(pool.workers.clone()).build());
        Ok(Self { ontology, mappings: mappings.map_err(ServerError::in_settings)?, pool })
    }
}

/// Founds it if it is not there. None for a broker on its own.
pub(super) async fn find_cluster(
    settings: jetstream::Settings,
    data: &Path,
    transient_bytes: usize,
) -> Result<Option<Membership>, ServerError> {
    if settings.nats.is_some() {
        let shared = Shared::open(&settings, data, transient_bytes).await.map_err(ServerError::new)?;
        return Membership::new(shared, settings).map(Some).map_err(ServerError::new);
    }
    if views_in(data).is_some() {
        let store = if has_store(data) { "the store that is there" } else { "an empty store" };
        tracing::warn!(
            "a cluster's broker has run on {}; without --nats this one is on its own, with {store}",
            data.display()
        );
    }
    Ok(None)
}

/// On its view of a cluster, or else on the store in `data`.
pub(super) fn open_broker(
    data: &Path,
    shared: Option<(Arc<dyn Store>, Arc<Cluster>)>,
    Knowledge { ontology, mappings, pool }: Knowledge,
    settings: Settings,
) -> Result<Broker, ServerError> {
    let (view, cluster) = shared.unzip();
    let store: Arc<dyn Store> = match view {
        Some(view) => view,
        None => {
            let store = SqliteStore::open(data).map_err(ServerError::new)?;
            Arc::new(store.transient_bytes(settings.transient_bytes))
        }
    };
    let broker =
        Broker::open(store, cluster, ontology, mappings, settings).map_err(ServerError::of_broker)?;
    pool.register(&broker);
    Ok(broker)
}
