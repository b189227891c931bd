//! `triplewire backup` and `triplewire check`: copying a store, and reading all of one.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use futures_util::FutureExt;
use reqwest::Method;

use super::client::{self, BrokerArgs, CallError};
use super::runtime::{block_on, interruption};
use super::{Failure, stopped};
use crate::store::{Contents, Inspection, NewBackup, has_store};

#[derive(clap::Args)]
pub(super) struct BackupArgs {
    /// A new or empty folder, which `serve --data` can then open
    #[arg(value_name = "DIR")]
    to: PathBuf,
    /// Read this data folder, whether or not a broker runs on it, and call no broker
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    broker: BrokerArgs,
}

#[derive(clap::Args)]
pub(super) struct CheckArgs {
    /// A data folder or a backup; a broker may be running on it
    #[arg(long, value_name = "DIR", default_value = "triplewire-data")]
    data: PathBuf,
}

pub(super) fn backup(args: BackupArgs) -> Result<ExitCode, Failure> {
    args.data.as_deref().map_or(Ok(()), stopped::refuse_cluster)?;
    // An interruption is caught so that the draft is removed.
    let backup = block_on(async {
        let interrupted = interruption()?.shared();
        let backup = NewBackup::begin(&args.to).map_err(Failure::runtime)?;
        let is_whole = match &args.data {
            Some(data) => {
                let go_on = || tokio::task::unconstrained(interrupted.clone()).now_or_never().is_none();
                Inspection::open(data)
                    .and_then(|store| store.copy_to(&backup, &go_on))
                    .map_err(Failure::runtime)?
            }
            None => {
                let file = backup.database();
                tokio::select! {
                    done = download(&args.broker, &file) => done.map(|()| true)?,
                    () = interrupted => false,
                }
            }
        };
        is_whole.then_some(backup).ok_or_else(|| Failure::runtime("interrupted; no backup was made"))
    })?;
    print(&backup.finish().map_err(Failure::runtime)?)
}

async fn download(broker: &BrokerArgs, path: &Path) -> Result<(), Failure> {
    let failed = |error| Failure::runtime(format_args!("cannot write {}: {error}", path.display()));
    let mut response = client::send(broker.client()?.request(Method::GET, ["backup"])?).await?;
    let mut file = File::create_new(path).map_err(failed)?;
    while let Some(chunk) = response.chunk().await.map_err(CallError::from)? {
        file.write_all(&chunk).map_err(failed)?;
    }
    Ok(())
}

pub(super) fn check(args: CheckArgs) -> Result<ExitCode, Failure> {
    if !has_store(&args.data) {
        stopped::refuse_cluster(&args.data)?;
    }
    print(&Inspection::open(&args.data).and_then(|store| store.check()).map_err(Failure::runtime)?)
}

fn print(contents: &Contents) -> Result<ExitCode, Failure> {
    writeln!(io::stdout(), "{}", serde_json::json!(contents)).map_err(Failure::output)?;
    Ok(ExitCode::SUCCESS)
}
