//! The broker's configuration: one TOML file, and the environment over it.
//!
//! A field of [`Config`], or of any section in it, is a key of the file and a variable.

mod environment;
mod error;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod given;
mod layers;
mod limits;
pub(crate) mod mail;
#[cfg(test)]
mod manual;
pub(crate) mod mesh;
mod tables;
#[cfg(test)]
mod tests;
mod values;

use std::cell::RefCell;
use std::ffi::OsString;
use std::mem::take;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use error::ConfigError;
use serde::Deserialize;
#[cfg(feature = "cli")]
pub(crate) use values::parse_address;

use self::environment::Variable;
use self::given::Given;
use self::layers::Layers;
use self::limits::Limits;
use self::mail::MailSettings;
use self::mesh::MeshSettings;
use self::tables::Table;
use self::values::{address, positive_seconds, seconds, topic};
use crate::broker::declared::Declarations;
use crate::broker::gateways::DeclaredSource;
use crate::broker::{Settings, access, delivery, knownow};
use crate::lift::{MappingError, Mappings, MappingsBuilder, WorkerSettings};
use crate::ontology::{Ontology, OntologyError};
use crate::store::jetstream;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    #[serde(deserialize_with = "address")]
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) data: Option<PathBuf>,
    pub(crate) ontologies: Vec<PathBuf>,
    pub(crate) mappings: Vec<PathBuf>,
    pub(crate) builtin: bool,
    #[serde(deserialize_with = "seconds")]
    pub(crate) retention: Duration,
    #[serde(deserialize_with = "seconds")]
    pub(crate) journal_limit: Duration,
    #[serde(deserialize_with = "seconds")]
    idempotency_window: Duration,
    #[serde(deserialize_with = "positive_seconds")]
    request_timeout: Duration,
    #[serde(deserialize_with = "topic")]
    default_topic: Option<String>,
    #[serde(deserialize_with = "seconds")]
    shutdown_delay: Duration,
    #[serde(deserialize_with = "seconds")]
    shutdown_grace: Duration,
    pub(crate) limits: Limits,
    pub(crate) log: Log,
    pub(crate) workers: WorkerSettings,
    pub(crate) access: access::Settings,
    pub(crate) delivery: delivery::Settings,
    knownow: knownow::Settings,
    pub(crate) cluster: jetstream::Settings,
    pub(crate) mesh: MeshSettings,
    pub(crate) mail: MailSettings,
    topic: Vec<Table>,
    subscription: Vec<Table>,
    source: Vec<Table>,
    #[serde(skip)]
    pub(crate) sources: Vec<DeclaredSource>,
    /// None without a file: a start that lacks `--config` must not delete what the file declares.
    #[serde(skip)]
    pub(crate) declarations: Option<Declarations>,
    /// What looks like a slip, and is not sure to be one.
    #[serde(skip)]
    pub(crate) warnings: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        let broker = Settings::default();
        Self {
            listen: None,
            data: None,
            ontologies: Vec::new(),
            mappings: Vec::new(),
            builtin: true,
            retention: broker.retention,
            journal_limit: broker.journal_limit,
            idempotency_window: broker.idempotency_window,
            request_timeout: broker.request_timeout,
            default_topic: broker.default_topic,
            shutdown_delay: broker.shutdown_delay,
            shutdown_grace: broker.shutdown_grace,
            limits: Limits::default(),
            log: Log::default(),
            workers: WorkerSettings::default(),
            access: broker.access,
            delivery: broker.delivery,
            knownow: broker.knownow,
            cluster: jetstream::Settings::default(),
            mesh: MeshSettings::default(),
            mail: MailSettings::default(),
            topic: Vec::new(),
            subscription: Vec::new(),
            source: Vec::new(),
            sources: Vec::new(),
            declarations: None,
            warnings: Vec::new(),
        }
    }
}

/// The section `[log]`. A program that embeds the broker sets up its own logging.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Log {
    pub(crate) format: LogFormat,
    pub(crate) filter: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Config {
    pub(crate) fn read(
        file: Option<&Path>,
        environment: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self, ConfigError> {
        let (given, warnings) = (file.map(Given::file).transpose()?, RefCell::default());
        let mut config = Self::deserialize(Layers::top(given, Variable::all(environment)?, &warnings))?;
        let declarations = tables::declarations(take(&mut config.topic), take(&mut config.subscription))?;
        let folder = file.and_then(Path::parent).unwrap_or(Path::new(""));
        let sources = take(&mut config.source).into_iter().map(|table| tables::source(table, folder));
        config.sources = sources.collect::<Result<_, _>>()?;
        Ok(Self { declarations: file.map(|_| declarations), warnings: warnings.into_inner(), ..config })
    }

    pub(crate) fn settings(&self) -> Settings {
        Settings {
            retention: self.retention,
            journal_limit: self.journal_limit,
            request_bytes: self.limits.request_bytes,
            transient_bytes: self.limits.transient_bytes,
            slice_bytes: self.limits.slice_bytes,
            idempotency_window: self.idempotency_window,
            request_timeout: self.request_timeout,
            waiting_requests: self.limits.waiting_requests,
            default_topic: self.default_topic.clone(),
            pattern_limits: self.limits.of_patterns(),
            step_budget: self.limits.steps as u64,
            hops: self.limits.hops as u8,
            longest_delay: self.limits.delay,
            timers: self.limits.timers,
            reentries: self.limits.reentries,
            shutdown_delay: self.shutdown_delay,
            shutdown_grace: self.shutdown_grace,
            access: self.access.clone(),
            delivery: self.delivery.clone(),
            modules: Default::default(),
            outlets: None,
            knownow: self.knownow.clone(),
        }
    }

    pub(crate) fn read_ontology(&self) -> Result<Ontology, OntologyError> {
        let builder = Ontology::builder().builtin(self.builtin);
        Ok(self.ontologies.iter().try_fold(builder, |builder, file| builder.file(file))?.build())
    }

    pub(crate) fn read_mappings(&self) -> Result<MappingsBuilder, MappingError> {
        let builder = Mappings::builder().builtin(self.builtin).limits(self.limits.of_lifting());
        self.mappings.iter().try_fold(builder, |builder, folder| builder.folder(folder))
    }
}
