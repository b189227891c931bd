//! Gateways: the ways in and out by which the broker reaches other systems.
//!
//! A system gives a [`Source`], which follows its server through an [`Inlet`], and a [`outlets::Target`], to which the
//! delivery loop sends. Dialling, starting again after a fault, reports and metrics are the same for all.

#![cfg_attr(
    not(all(feature = "amqp", feature = "mail", feature = "mqtt", feature = "nats", feature = "postgres")),
    allow(dead_code, reason = "what the systems share is not all needed by each")
)]

mod address;
#[cfg(feature = "amqp")]
mod amqp;
mod blanks;
mod dial;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod http;
mod inlet;
#[cfg(feature = "mail")]
mod mail;
#[cfg(feature = "mqtt")]
mod mqtt;
#[cfg(feature = "nats")]
mod nats;
mod options;
mod outlets;
mod peer;
mod poll;
mod pool;
#[cfg(feature = "postgres")]
mod postgres;
mod sources;
mod state;
mod systems;

use std::convert::Infallible;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use self::inlet::Inlet;
use self::outlets::Outlets;
use self::sources::Sources;
use self::state::{ServerView, SourceView};
use crate::broker::Broker;
use crate::config::Config;
use crate::pattern::Login;

/// One kind of `[[source]]`.
trait Source: Send + Sync {
    /// The server, and what is followed there. Neither holds a credential.
    fn address(&self) -> (&str, &str);

    /// Its secrets are taken out of every cause.
    fn login(&self) -> Option<&Login> {
        None
    }

    /// Whether its messages have headers, in which a mark of this broker's would reach it.
    fn sees_marks(&self) -> bool {
        true
    }

    /// Whether it has a use for `content_type`, `mapping` or `subtopics`.
    fn heeds(&self, key: &str) -> bool {
        key != "subtopics"
    }

    /// Brings events until something fails. It may be dropped at any point.
    fn follow<'a>(&'a self, inlet: &'a Inlet) -> BoxFuture<'a, Result<Infallible, String>>;
}

pub(crate) struct Gateways {
    sources: Sources,
    outlets: Arc<Outlets>,
}

#[derive(Serialize)]
pub(crate) struct View {
    sources: Vec<SourceView>,
    destinations: Vec<ServerView>,
}

impl Gateways {
    /// Checks what can be told without dialling.
    pub(crate) fn new(config: &Config) -> Result<Self, String> {
        let sources = Sources::new(&config.sources)?;
        Ok(Self { outlets: Arc::new(Outlets::new(sources.followed(), config)?), sources })
    }

    pub(crate) fn outlets(&self) -> Arc<dyn crate::broker::gateways::Outlets> {
        self.outlets.clone()
    }

    pub(crate) fn register(&self, broker: &Broker) {
        self.sources.meters.register(broker);
        self.outlets.servers.register(broker);
    }

    pub(crate) fn source_ids(&self) -> impl Iterator<Item = &str> {
        self.sources.ids()
    }

    /// Follows the sources that are this broker's to run.
    pub(crate) async fn run(&self, broker: &Arc<Broker>, stopping: &CancellationToken) {
        self.sources.run(broker, stopping).await;
    }

    pub(crate) fn view(&self) -> View {
        View { sources: self.sources.view(), destinations: self.outlets.servers.view() }
    }
}
