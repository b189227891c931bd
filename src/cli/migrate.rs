//! `triplewire migrate`: founding a cluster on the store of a broker that was on its own.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::failure::{Failure, diagnostic};
use super::runtime::{block_on, interruption};
use super::serve::DEFAULT_DATA;
use super::{logging, stopped};
use crate::config::Config;
use crate::store::{
    Contents, Inspection, SqliteStore, Store, StoreError, copy_stopped, has_store, jetstream,
};

#[derive(clap::Args)]
pub(super) struct MigrateArgs {
    /// The TOML file of `serve`, for its data folder and its section [cluster]
    #[arg(long, value_name = "FILE", env = "TRIPLEWIRE_CONFIG")]
    config: Option<PathBuf>,
    /// The folder of a broker that is not running, or a backup; it is left as it is [default: triplewire-data]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The NATS to found the cluster in, such as nats://host:4222; may be repeated, or a list with commas
    #[arg(long, value_name = "URL")]
    nats: Vec<String>,
}

pub(super) fn run(args: MigrateArgs) -> Result<ExitCode, Failure> {
    let Config { data, mut cluster, log, .. } =
        Config::read(args.config.as_deref(), std::env::vars_os()).map_err(Failure::usage)?;
    logging::start(&log)?;
    if !args.nats.is_empty() {
        cluster.nats = Some(args.nats.join(","));
    }
    if cluster.nats.is_none() {
        return Err(Failure::usage(
            "say where the cluster is to be, with --nats or the setting cluster.nats",
        ));
    }
    cluster.check().map_err(Failure::usage)?;
    let data = args.data.or(data).unwrap_or(DEFAULT_DATA.into());
    if !has_store(&data) {
        stopped::refuse_cluster(&data)?;
        return Err(Failure::usage(format!("there is no store in {}", data.display())));
    }

    let scratch = tempfile::tempdir()
        .map_err(|error| Failure::runtime(format!("cannot make a temporary folder: {error}")))?;
    let copy = scratch.path().join("copy");
    let migrate = async {
        let opened = spawn_blocking(move || open_copy(&data, &copy)).await;
        let (store, contents) = opened.map_err(Failure::runtime)??;
        jetstream::found_on(&cluster, store).await.map_err(Failure::runtime)?;
        Ok::<_, Failure>(contents)
    };
    // An interruption is caught so that the copy, which holds secrets, is removed.
    let contents = block_on(async {
        let interrupted = interruption()?;
        tokio::select! {
            contents = migrate => contents,
            () = interrupted => Err(Failure::runtime("interrupted; run it again, which says so if the cluster was founded")),
        }
    })?;
    writeln!(io::stdout(), "{}", serde_json::json!(contents)).map_err(Failure::output)?;
    Ok(ExitCode::SUCCESS)
}

/// To open a store changes its files, so a copy is opened.
fn open_copy(data: &Path, copy: &Path) -> Result<(Arc<dyn Store>, Contents), Failure> {
    let keeps_identity = copy_stopped(data, copy).map_err(|error| match error {
        StoreError::InUse(_) => Failure::runtime(format!("{error}; stop it first")),
        _ => Failure::runtime(error),
    })?;
    let failed = |error| Failure::runtime(format!("in the copy of {}: {error}", data.display()));
    let contents = Inspection::open(copy).and_then(|store| store.check()).map_err(failed)?;
    let store: Arc<dyn Store> = Arc::new(SqliteStore::open(copy).map_err(failed)?);
    if !keeps_identity {
        diagnostic("note", "as after any restore of a backup, each older cursor will give a gap");
    }
    Ok((store, contents))
}
