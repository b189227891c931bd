//! What a cluster keeps in NATS JetStream: one log, a snapshot of what the log comes to, and who is alive.
//!
//! Each broker folds the log into a *view* of its own. That is a SQLite store which is never synced, since it
//! can be made again from the snapshot and the log.

mod connection;
mod log;
mod post;
mod presence;
mod settings;
mod snapshots;
mod tail;
#[cfg(test)]
pub(crate) mod testing;
mod view;

use std::fmt::Display;
use std::path::Path;

pub(crate) use connection::Nats;
#[cfg(feature = "nats")]
pub(crate) use connection::with_credentials;
pub(crate) use log::{Log, Sequence};
pub(crate) use post::{Inbox, Post};
pub(crate) use presence::{PRESENCE_LIFE, Presence};
pub(crate) use settings::Settings;
pub(crate) use snapshots::Snapshots;
pub(crate) use tail::Tail;
pub(crate) use view::{Bookmark, View, views_in};

use self::log::Charter;
use super::{StoreError, has_store};

/// All that one broker has of a cluster.
pub(crate) struct Shared {
    pub(crate) nats: Nats,
    pub(crate) log: Log,
    pub(crate) presence: Presence,
    pub(crate) snapshots: Snapshots,
    pub(crate) view: View,
}

impl Shared {
    /// Founds the cluster if it is not there. The view goes below `data`.
    pub(crate) async fn open(
        settings: &Settings,
        data: &Path,
        transient_bytes: usize,
    ) -> Result<Self, StoreError> {
        let nats = Nats::connect(settings).await?;
        let log = Log::open(&nats, Charter::new(None)).await?;
        let (presence, snapshots) = (Presence::open(&nats).await?, Snapshots::open(&nats).await?);
        let view = View::open(data, &log, &snapshots, transient_bytes).await?;
        if has_store(data) {
            tell_of_unused_store(data, log.charter);
        }
        Ok(Self { nats, log, presence, snapshots, view })
    }
}

fn tell_of_unused_store(data: &Path, charter: Charter) {
    let data = data.display();
    if charter.is_seeded {
        tracing::warn!(
            "the store in {data} is not used; if it is the one that `triplewire migrate` moved here, it can be deleted"
        );
    } else {
        tracing::warn!(
            "the store in {data} is not used, and this cluster has none of its events, subscriptions or users; nothing \
             in it is lost, and `triplewire migrate --data {data} --nats URL` moves it into a cluster with a new cluster.name"
        );
    }
}

/// Founds a cluster whose first snapshot is this store. Until the last step, there is no cluster.
#[cfg(feature = "cli")]
pub(crate) async fn found_on(
    settings: &Settings,
    store: std::sync::Arc<dyn super::Store>,
) -> Result<(), StoreError> {
    let (nats, charter) = (Nats::connect(settings).await?, Charter::new(Some(store.identity())));
    let taken = || {
        failed(format_args!(
            "there is a cluster named {:?} already, and a store can only start a new one; set another cluster.name",
            settings.name
        ))
    };
    if Log::find(&nats).await?.is_some() {
        return Err(taken());
    }
    Presence::open(&nats).await?;
    Snapshots::open(&nats)
        .await?
        .put(&charter, 0, snapshots::copy_of(store, Default::default()).await?)
        .await?;
    if Log::open(&nats, charter).await?.charter == charter { Ok(()) } else { Err(taken()) }
}

fn foreign(stream: &str) -> StoreError {
    failed(format_args!("the stream {stream} is not Triplewire's; set another cluster.name"))
}

fn failed(cause: impl Display) -> StoreError {
    StoreError::Nats(cause.to_string())
}
