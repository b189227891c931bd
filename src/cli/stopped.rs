//! What commands share that work at a running broker or in a stopped one's folder.

use std::path::{Path, PathBuf};

use super::Failure;
use super::client::BrokerArgs;
use crate::broker::BrokerError;
use crate::store::{SqliteStore, StoreError, has_store, jetstream};

#[derive(clap::Args)]
pub(super) struct PlaceArgs {
    /// Work on the folder of a broker that is not running, and call none
    #[arg(long, value_name = "DIR")]
    pub(super) data: Option<PathBuf>,
    #[command(flatten)]
    pub(super) broker: BrokerArgs,
}

/// A mistyped folder gets no store.
pub(super) fn open(folder: &Path) -> Result<SqliteStore, Failure> {
    if !has_store(folder) {
        refuse_cluster(folder)?;
        return Err(Failure::usage(format!("there is no data folder at {}", folder.display())));
    }
    open_or_make(folder)
}

pub(super) fn open_or_make(folder: &Path) -> Result<SqliteStore, Failure> {
    refuse_cluster(folder)?;
    SqliteStore::open(folder).map_err(|error| match error {
        StoreError::InUse(_) => Failure::runtime(format!("{error}; call it with --url instead")),
        _ => Failure::runtime(error),
    })
}

/// A store beside the views is most likely the one that the cluster has replaced, where a change would have no effect.
pub(super) fn refuse_cluster(folder: &Path) -> Result<(), Failure> {
    let Some(views) = jetstream::views_in(folder) else { return Ok(()) };
    let mut message = format!(
        "{} is the folder of a cluster's broker, whose data is in NATS; call a running broker with --url, \
         as `triplewire backup` does to copy that data",
        folder.display()
    );
    if has_store(folder) {
        message += &format!(". To work on the store that is there from before, delete {}", views.display());
    }
    Err(Failure::usage(message))
}

pub(super) fn failure(error: BrokerError) -> Failure {
    match error {
        BrokerError::Invalid(_) | BrokerError::NotFound(_) => Failure::usage(error),
        _ => Failure::runtime(error),
    }
}
