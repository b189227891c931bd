//! A whole broker, for a program to run.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::front::Front;
use super::{App, routes};
use crate::broker::access::{Authority, Embedded};
use crate::broker::cluster::{Membership, on_duty};
use crate::broker::declared::Declarations;
use crate::broker::modules::{Authorizer, Filter, Modules, Transform};
use crate::broker::{Broker, BrokerError, Settings, WorkerPool, delivery, requests, retention, timers};
use crate::config::Config;
use crate::gateway::Gateways;
use crate::lift::Mappings;
#[cfg(feature = "mesh")]
use crate::mesh::Mesh;
use crate::ontology::Ontology;
use crate::store::jetstream::{Shared, views_in};
use crate::store::{SqliteStore, Store, has_store};

const DEFAULT_PORT: u16 = 7420;
/// Thousands of streams come back at once after a restart.
const ACCEPT_BACKLOG: u32 = 4096;

/// Why a [`Server`] could not start, or had stopped writing by the time that it ended.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ServerError {
    message: String,
    is_in_settings: bool,
}

impl ServerError {
    fn new(cause: impl fmt::Display) -> Self {
        Self { message: cause.to_string(), is_in_settings: false }
    }

    fn in_settings(cause: impl fmt::Display) -> Self {
        Self { is_in_settings: true, ..Self::new(cause) }
    }

    /// Whether what the operator gave is wrong, so that another try would fail too.
    pub(crate) fn is_in_settings(&self) -> bool {
        self.is_in_settings
    }
}

/// A broker that has its data folder and its address, and is ready to [run](Server::run).
///
/// ```no_run
/// # async fn example() -> Result<(), triplewire::ServerError> {
/// let server = triplewire::Server::builder("data").bind().await?;
/// println!("listening on {}", server.address());
/// server.run(std::future::pending()).await
/// # }
/// ```
pub struct Server {
    broker: Arc<Broker>,
    listener: TcpListener,
    front: Front,
    gateways: Arc<Gateways>,
    membership: Option<Membership>,
    #[cfg(feature = "mesh")]
    mesh: Option<Mesh>,
    address: SocketAddr,
}

/// The settings of a [`Server`].
#[must_use]
pub struct ServerBuilder {
    data: PathBuf,
    address: SocketAddr,
    ontology: Option<Arc<Ontology>>,
    mappings: Option<Mappings>,
    config: Config,
    modules: Modules,
}

impl Server {
    /// Starts on a server that keeps its data in this folder, which is made if it is missing.
    pub fn builder(data: impl Into<PathBuf>) -> ServerBuilder {
        ServerBuilder {
            data: data.into(),
            address: (Ipv4Addr::LOCALHOST, DEFAULT_PORT).into(),
            ontology: None,
            mappings: None,
            config: Config::default(),
            modules: Modules::default(),
        }
    }

    /// The address that it listens on, with the port that the system chose if that was 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `shutdown` completes. Then it ends the streams, gives requests under way their
    /// grace (five seconds by default), and closes the store. In a cluster it also ends, with an error, if it can
    /// follow the log no more.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), ServerError> {
        let Self { broker, listener, front, gateways, membership, .. } = self;
        let stopping = CancellationToken::new();
        // If this future is dropped, a sweep that is under way ends too.
        let guard = stopping.clone().drop_guard();
        let app = App::new(broker.clone(), gateways.clone(), stopping.clone());
        #[cfg(feature = "mesh")]
        let app = app.in_mesh(self.mesh.as_ref().map(Mesh::node));
        let signal = async {
            tokio::select! {
                () = shutdown => {}
                Some(()) = OptionFuture::from(membership.as_ref().map(Membership::failure)) => {}
            }
            tracing::info!("shutting down");
            broker.announce_shutdown();
            tokio::time::sleep(broker.settings.shutdown_delay).await;
            drop(guard);
        };
        let (on, gateways, member) = (&broker, &gateways, membership.as_ref());
        let duties = |term| async move {
            tokio::join!(
                retention::run(on, &term),
                timers::run(on, &term),
                crate::broker::access::run(on, &term),
                gateways.run(on, &term),
                delivery::run(on, &term),
                OptionFuture::from(member.map(|member| member.compact(on, &term)))
            );
        };
        let work = async {
            tokio::join!(
                signal,
                front.serve(listener, routes().with_state(Arc::new(app)), &broker, &stopping),
                requests::run(&broker, &stopping),
                on_duty(&broker, &stopping, duties)
            );
        };
        // Unoptimised, each future around this one would have copies of it on the stack.
        let work = Box::pin(work);
        #[cfg(feature = "mesh")]
        let work = Mesh::run_during(self.mesh, work);
        work.await;
        requests::write_last_faults(&broker).await;
        OptionFuture::from(membership.map(Membership::leave)).await;
        spawn_blocking(move || broker.check_alive().map_err(ServerError::new))
            .await
            .map_err(ServerError::new)?
    }
}

impl ServerBuilder {
    /// Takes the settings of a file as `triplewire serve --config` does, but for `[log]`. The environment
    /// is not read. Call this first: it replaces the settings made so far, except for the folder and
    /// the address where the file names none.
    pub fn config(self, file: impl AsRef<Path>) -> Result<Self, ServerError> {
        Ok(self.with_config(Config::read(Some(file.as_ref()), []).map_err(ServerError::in_settings)?))
    }

    pub(crate) fn with_config(self, config: Config) -> Self {
        let (data, address) =
            (config.data.clone().unwrap_or(self.data), config.listen.unwrap_or(self.address));
        Self { data, address, ontology: None, mappings: None, config, modules: self.modules }
    }

    /// The address to listen on: `127.0.0.1:7420` by default. Port 0 takes any free one.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { address, ..self }
    }

    /// With no users, allows an address other than loopback, where anyone can do everything. With users,
    /// lets callers who give no credentials do what the settings `access.guest_*` permit.
    pub fn allow_anonymous(mut self, allow_anonymous: bool) -> Self {
        self.config.access.allow_anonymous = allow_anonymous;
        self
    }

    /// Asks this authority about callers who are none of the broker's own users.
    pub fn authority(mut self, authority: impl Authority) -> Self {
        self.config.access.authority = Some(Embedded::new(authority));
        self
    }

    /// Lets this authorizer refuse what permissions allow.
    pub fn authorizer(mut self, authorizer: impl Authorizer) -> Self {
        self.modules.authorizer = Some(Arc::new(authorizer));
        self
    }

    /// Adds a test that filters can name in `module`, in place of any that has the name.
    pub fn filter(mut self, name: impl Into<String>, filter: impl Filter) -> Self {
        self.modules.filters.insert(name.into(), Arc::new(filter));
        self
    }

    /// Adds a transform that `transform` can name in `module`, in place of any that has the name.
    pub fn transform(mut self, name: impl Into<String>, transform: impl Transform) -> Self {
        self.modules.transforms.insert(name.into(), Arc::new(transform));
        self
    }

    /// Replaces the built-in ontologies.
    pub fn ontology(self, ontology: impl Into<Arc<Ontology>>) -> Self {
        Self { ontology: Some(ontology.into()), ..self }
    }

    /// Replaces the built-in mappings, and the limits on one event that go with them.
    pub fn mappings(self, mappings: Mappings) -> Self {
        Self { mappings: Some(mappings), ..self }
    }

    /// How long every event is kept: one hour by default.
    pub fn retention(mut self, time: Duration) -> Self {
        self.config.retention = time;
        self
    }

    /// How long an event is kept while a subscription has not acknowledged it: seven days by default.
    pub fn journal_limit(mut self, time: Duration) -> Self {
        self.config.journal_limit = time;
        self
    }

    /// The size of one request's body: 256 MiB by default.
    pub fn request_bytes(mut self, bytes: usize) -> Self {
        self.config.limits.request_bytes = bytes;
        self
    }

    /// Opens the data folder, loads its subscriptions, and takes the address.
    pub async fn bind(self) -> Result<Server, ServerError> {
        let Self { data, address, ontology, mappings, mut config, modules } = self;
        let gateways = Arc::new(Gateways::new(&config).map_err(ServerError::in_settings)?);
        let settings = Settings { modules, outlets: Some(gateways.outlets()), ..config.settings() };
        config.check_mesh().map_err(ServerError::in_settings)?;
        #[cfg(feature = "mesh")]
        let mesh_settings = Mesh::check(&config.mesh).map_err(ServerError::in_settings)?;
        let front = Front::new(&settings.access).map_err(ServerError::in_settings)?;
        // A folder that is not there has no users, and a refusal should not make one.
        let is_clustered = config.cluster.nats.is_some();
        if !is_clustered
            && matches!(data.try_exists(), Ok(false))
            && !settings.access.may_listen_without_users(address)
        {
            return Err(exposed(address, false));
        }
        let declarations = config.declarations.take();
        config.cluster.check().map_err(ServerError::in_settings)?;
        let cluster_settings = config.cluster.clone();
        // First, so that a fault in a file founds no cluster.
        let read = move || {
            let ontology = ontology.map_or_else(|| config.read_ontology().map(Arc::new), Ok);
            let ontology = ontology.map_err(ServerError::in_settings)?;
            let pool = WorkerPool::new(&config.workers);
            let mappings = mappings.map_or_else(|| config.read_mappings(), |given| Ok(given.to_builder()));
            let mappings = mappings.and_then(|builder| builder.workers(pool.workers.clone()).build());
            let mappings = mappings.map_err(ServerError::in_settings)?;
            Ok::<_, ServerError>((ontology, pool, mappings))
        };
        let (ontology, pool, mappings) = spawn_blocking(read).await.map_err(ServerError::new)??;
        let mut membership = None;
        if is_clustered {
            let shared = Shared::open(&cluster_settings, &data, settings.transient_bytes)
                .await
                .map_err(ServerError::new)?;
            membership = Some(Membership::new(shared, cluster_settings).map_err(ServerError::new)?);
        }
        if !is_clustered && views_in(&data).is_some() {
            let store = if has_store(&data) { "the store that is there" } else { "an empty store" };
            tracing::warn!(
                "a cluster's broker has run on {}; without --nats this one is on its own, with {store}",
                data.display()
            );
        }
        let (view, cluster) = membership.as_ref().map(Membership::parts).unzip();
        let open = move || {
            let store: Arc<dyn Store> = match view {
                Some(view) => view,
                None => Arc::new(
                    SqliteStore::open(&data)
                        .map_err(ServerError::new)?
                        .transient_bytes(settings.transient_bytes),
                ),
            };
            Broker::open(store, cluster, ontology, mappings, settings)
                .inspect(|broker| pool.register(broker))
                .map_err(|error| match error {
                    BrokerError::Invalid(_) => ServerError::in_settings(error),
                    _ => ServerError::new(error),
                })
        };
        let broker = Arc::new(spawn_blocking(open).await.map_err(ServerError::new)??);
        gateways.register(&broker);
        if let Some(membership) = &mut membership {
            membership.join(&broker, gateways.source_ids()).await.map_err(ServerError::new)?;
        }
        #[cfg(feature = "mesh")]
        let mesh = OptionFuture::from(mesh_settings.map(|settings| Mesh::bind(settings, &broker))).await;
        #[cfg(feature = "mesh")]
        let mesh = mesh.transpose().map_err(ServerError::new)?;
        match open_doors(&broker, address, declarations).await {
            Ok((listener, address)) => Ok(Server {
                broker,
                listener,
                front,
                gateways,
                membership,
                #[cfg(feature = "mesh")]
                mesh,
                address,
            }),
            Err(error) => {
                OptionFuture::from(membership.map(Membership::leave)).await;
                Err(error)
            }
        }
    }
}

async fn open_doors(
    broker: &Arc<Broker>,
    address: SocketAddr,
    declarations: Option<Declarations>,
) -> Result<(TcpListener, SocketAddr), ServerError> {
    if broker.access.is_open() && !broker.settings.access.may_listen_without_users(address) {
        return Err(exposed(address, broker.is_clustered()));
    }
    let listening =
        listen(address).map_err(|error| ServerError::new(format!("cannot listen on {address}: {error}")))?;
    // Last, so that a start that fails for another cause deletes nothing.
    if let Some(declarations) = declarations {
        let broker = broker.clone();
        let declared = spawn_blocking(move || broker.declare(&declarations)).await;
        declared.map_err(ServerError::new)?.map_err(|error| match error {
            BrokerError::Invalid(_) => ServerError::in_settings(error),
            _ => ServerError::new(error),
        })?;
    }
    Ok(listening)
}

fn exposed(address: SocketAddr, is_clustered: bool) -> ServerError {
    let how = match is_clustered {
        true => "`triplewire user add` at a broker of this cluster that listens on loopback",
        false => "`triplewire user add --data`",
    };
    ServerError::in_settings(format!(
        "{address} is not a loopback address and there are no users, so whoever can reach it could do \
         everything; add one with {how}, or --allow-anonymous if that is meant"
    ))
}

fn listen(address: SocketAddr) -> std::io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Unix this lets a restart take the port at once. On Windows it would let another program share it.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(ACCEPT_BACKLOG)?, address))
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder")
            .field("data", &self.data)
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}
