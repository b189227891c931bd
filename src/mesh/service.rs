//! Starting and ending a broker's part in a mesh.

use std::sync::{Arc, Weak};

use parking_lot::RwLock;
use tokio::sync::{Mutex, mpsc};
use tokio::task::{JoinSet, spawn_blocking};

use super::Node;
use super::calls::MOST_BYTES;
use super::interests::Keeper;
use super::memory::Recalled;
use super::meters::Meters;
use super::network::{Driver, Heard, Network};
use super::node::contact_of;
use super::routing::Table;
use super::trust::Trust;
use crate::broker::{Broker, clock};
use crate::config::mesh::MeshSettings;

/// It has its address, and takes in what is published from now on.
pub(crate) struct Mesh {
    node: Arc<Node>,
    driver: Driver,
    heard: mpsc::Receiver<Heard>,
}

impl Mesh {
    /// Gives the settings if they ask for a mesh. It reads files, and needs no store.
    pub(crate) fn check(settings: &MeshSettings) -> Result<Option<MeshSettings>, String> {
        settings.is_on().then(|| Trust::check_settings(settings).map(|()| settings.clone())).transpose()
    }

    pub(crate) async fn bind(settings: MeshSettings, broker: &Arc<Broker>) -> Result<Self, String> {
        let stored = broker.clone();
        let read = spawn_blocking(move || {
            let Recalled { secret, table, join } =
                Recalled::from(&stored, settings.join.clone()).map_err(|error| error.to_string())?;
            let settings = MeshSettings { join, ..settings };
            Ok::<_, String>((Trust::new(&settings, secret)?, table, settings))
        });
        let (trust, saved, settings) = read.await.map_err(|error| error.to_string())??;
        let trust = Arc::new(trust);
        let (network, driver, heard) = Network::bind(&settings, trust.clone(), MOST_BYTES).await?;
        let (me, life, now) =
            (contact_of(&network.address()), clock::millis(broker.settings.journal_limit), clock::now());
        let mut table =
            Table::new(me, trust.card().0.clone(), life, !settings.join.is_empty(), Arc::default(), now);
        table.restore(saved, now);
        let node = Arc::new(Node {
            meters: Meters::register(broker, &network),
            broker: broker.clone(),
            trust,
            network,
            table: Mutex::new(table),
            index: RwLock::default(),
            recipients: Default::default(),
            waiting: Default::default(),
            memory: Default::default(),
        });
        let shares = settings.shares()?;
        let join = |node: &Arc<Node>| node.broker.join_mesh(shares, Arc::downgrade(node) as Weak<_>);
        node.blocking(join).await.map_err(|error| error.to_string())?;
        Ok(Self { node, driver, heard })
    }

    pub(crate) fn node(&self) -> Arc<Node> {
        self.node.clone()
    }

    /// It goes on for as long as the broker's other `work` does, which may need it to end well.
    pub(crate) async fn run_during(mesh: Option<Self>, work: impl Future<Output = ()>) {
        let Some(Self { node, driver, heard }) = mesh else { return work.await };
        let mut tasks = JoinSet::new();
        let addresses = super::view::spell(&node.network.address()).join(" ");
        tracing::info!(addresses, shares = ?node.broker.mesh_shares(), "in a mesh");
        tasks.spawn(Keeper::start(node.clone()).await.run());
        tasks.spawn(driver.run());
        tasks.spawn(node.clone().listen(heard));
        tasks.spawn(node.clone().run_errands());
        tasks.spawn(node.clone().do_chores());
        tasks.spawn(node.clone().keep_saving());
        work.await;
        tasks.shutdown().await;
        if let Err(error) = node.blocking(|node| node.save(true)).await {
            tracing::warn!("cannot save the table of the mesh: {error}");
        }
    }
}
