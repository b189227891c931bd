//! A server's settings, and the order in which it starts.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;

use super::opening::{Knowledge, find_cluster, open_broker};
use super::{Server, ServerError, blocking, doors};
use crate::broker::Settings;
use crate::broker::access::{Authority, Embedded};
use crate::broker::cluster::Membership;
use crate::broker::modules::{Authorizer, Filter, Modules, Transform};
use crate::config::Config;
use crate::gateway::Gateways;
use crate::http::Front;
use crate::lift::Mappings;
#[cfg(feature = "mesh")]
use crate::mesh::Mesh;
use crate::ontology::Ontology;

const DEFAULT_PORT: u16 = 7420;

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
        if config.cluster.nats.is_none() {
            doors::check_new_folder(&data, address, &settings)?;
        }
        config.cluster.check().map_err(ServerError::in_settings)?;
        let (declarations, cluster) = (config.declarations.take(), config.cluster.clone());

        // First, so that a fault in a file founds no cluster.
        let knowledge = blocking(move || Knowledge::read(&config, ontology, mappings)).await?;
        let mut membership = find_cluster(cluster, &data, settings.transient_bytes).await?;
        let shared = membership.as_ref().map(Membership::parts);
        let broker = Arc::new(blocking(move || open_broker(&data, shared, knowledge, settings)).await?);
        gateways.register(&broker);
        if let Some(membership) = &mut membership {
            membership.join(&broker, gateways.source_ids()).await.map_err(ServerError::new)?;
        }
        #[cfg(feature = "mesh")]
        let mesh = OptionFuture::from(mesh_settings.map(|settings| Mesh::bind(settings, &broker))).await;
        #[cfg(feature = "mesh")]
        let mesh = mesh.transpose().map_err(ServerError::new)?;
        match doors::open(&broker, address, declarations).await {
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

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder")
            .field("data", &self.data)
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}
