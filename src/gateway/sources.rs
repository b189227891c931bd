//! The sources that the configuration file declares, each kept following its server.

use std::collections::HashMap;
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::Source;
use super::address::{conceal, place_of};
use super::inlet::{Inlet, here};
use super::options::Options;
use super::state::{SourceMeters, SourceState, SourceView};
use super::systems::System;
use crate::broker::Broker;
use crate::broker::cluster::Duty;
use crate::broker::gateways::{DeclaredSource, Intake};

const MAX_ID_BYTES: usize = 100;

pub(super) struct Sources {
    all: Vec<Arc<Declared>>,
    pub(super) meters: SourceMeters,
}

pub(super) struct Declared {
    /// It has the source's id.
    pub(super) intake: Intake,
    pub(super) errors: String,
    pub(super) state: SourceState,
    system: &'static str,
    source: Box<dyn Source>,
}

/// What an outlet knows of a source that may hear it.
#[derive(Clone)]
pub(super) struct Followed {
    pub(super) id: String,
    /// Its server's [host and port](place_of).
    pub(super) place: String,
    /// As in [`Source::address`].
    pub(super) followed: String,
    /// See [`Source::sees_marks`].
    pub(super) sees_marks: bool,
}

impl Sources {
    pub(super) fn new(declared: &[DeclaredSource]) -> Result<Self, String> {
        let (mut all, mut places, meters) = (Vec::new(), HashMap::new(), SourceMeters::default());
        for one in declared {
            let place = &one.place;
            let source = Declared::new(one, &meters).map_err(|cause| format!("{place}: {cause}"))?;
            if let Some(first) = places.insert(source.id().to_owned(), place) {
                return Err(format!(
                    "{place}: this source is also declared at {first}; give each its own `id`"
                ));
            }
            all.push(Arc::new(source));
        }
        Ok(Self { all, meters })
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|source| source.id())
    }

    pub(super) fn followed(&self) -> Vec<Followed> {
        let followed = |it: &Arc<Declared>| {
            let ((server, followed), sees_marks) = (it.source.address(), it.source.sees_marks());
            Followed { id: it.id().into(), place: place_of(server), followed: followed.into(), sees_marks }
        };
        self.all.iter().map(followed).collect()
    }

    pub(super) fn view(&self) -> Vec<SourceView> {
        let view =
            |it: &Arc<Declared>| it.state.view((it.id(), it.system), it.source.address(), &it.intake.topic);
        self.all.iter().map(view).collect()
    }

    pub(super) async fn run(&self, broker: &Arc<Broker>, stopping: &CancellationToken) {
        let mut tasks = tokio::task::JoinSet::new();
        for declared in self.all.iter().filter(|source| broker.is_mine(Duty::Source(source.id()))) {
            let (inlet, declared, stopping) =
                (Inlet::new(broker.clone(), declared.clone()), declared.clone(), stopping.clone());
            tasks.spawn(async move { stopping.run_until_cancelled(declared.keep_following(&inlet)).await });
        }
        while let Some(ended) = tasks.join_next().await {
            drop(ended.inspect_err(|error| tracing::error!("a source has stopped: {error}")));
        }
    }
}

impl Declared {
    fn new(declared: &DeclaredSource, meters: &SourceMeters) -> Result<Self, String> {
        let DeclaredSource { id, from, topic, errors, keys, folder, .. } = declared;
        let (system, make) =
            System::of(from, |system| system.source).map_err(|cause| format!("in `from`: {cause}"))?;
        let mut options = Options::of_source(keys.clone(), folder.clone());
        let (content_type, mapping) = (options.text("content_type")?, options.text("mapping")?);
        let has_subtopics = options.flag("subtopics")?.unwrap_or(false);
        let source = make(from, options)?;
        let is_unheeded = |key: &&str| keys.contains_key(*key) && !source.heeds(key);
        if let Some(key) = ["content_type", "mapping", "subtopics"].into_iter().find(is_unheeded) {
            return Err(format!("this source has no key `{key}`"));
        }
        // It is a label of metrics.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let id = match id {
            Some(id) if (1..=MAX_ID_BYTES).contains(&id.len()) && id.chars().all(is_plain) => id.clone(),
            Some(_) => {
                return Err(format!("`id` must be 1 to {MAX_ID_BYTES} letters, digits, `-`, `_` or `.`"));
            }
            None => {
                let (server, followed) = source.address();
                let digest = blake3::hash([server, followed, topic.as_str()].join("\n").as_bytes());
                digest.to_hex()[..12].to_owned()
            }
        };
        let state = meters.of(&id);
        let intake = Intake { source: id, topic: topic.clone(), content_type, mapping, has_subtopics };
        Ok(Self { intake, errors: errors.clone(), state, system: system.name, source })
    }

    pub(super) fn id(&self) -> &str {
        &self.intake.source
    }

    pub(super) fn conceal(&self, cause: &str) -> String {
        conceal(cause, self.source.login())
    }

    async fn follow(&self, inlet: &Inlet) -> Result<Infallible, String> {
        inlet.broker.check_intake(&self.intake).map_err(here)?;
        // A panic in a protocol's crate must not end the source for good.
        let ended = AssertUnwindSafe(self.source.follow(inlet)).catch_unwind().await;
        ended.unwrap_or_else(|_| Err(here("the source has panicked, as the log tells")))
    }

    async fn keep_following(&self, inlet: &Inlet) {
        let (server, followed) = self.source.address();
        tracing::info!(source = self.id(), server, followed, topic = self.intake.topic, "following a source");
        loop {
            let start = Instant::now();
            let Err(cause) = self.follow(inlet).await;
            inlet.was_steady(start.elapsed());
            tokio::time::sleep(inlet.failed(format!("{server}: {}", self.conceal(&cause)))).await;
        }
    }
}
