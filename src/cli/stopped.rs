//! What commands share that work at a running broker or in a stopped one's folder.

use std::path::{Path, PathBuf};

use super::Failure;
use super::client::BrokerArgs;
use crate::broker::BrokerError;
use crate::store::{SqliteStore, StoreError};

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
    if matches!(folder.join("triplewire.db").try_exists(), Ok(false)) {
        return Err(Failure::usage(format!("there is no data folder at {}", folder.display())));
    }
    open_or_make(folder)
}

pub(super) fn open_or_make(folder: &Path) -> Result<SqliteStore, Failure> {
    SqliteStore::open(folder).map_err(|error| match error {
        StoreError::InUse(_) => Failure::runtime(format!("{error}; call it with --url instead")),
        _ => Failure::runtime(error),
    })
}

pub(super) fn failure(error: BrokerError) -> Failure {
    match error {
        BrokerError::Invalid(_) | BrokerError::NotFound(_) => Failure::usage(error),
        _ => Failure::runtime(error),
    }
}
