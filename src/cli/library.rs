//! `triplewire ontology` and `triplewire mapping`: changing what a broker knows.

use std::collections::HashMap;
use std::fs;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use reqwest::{Method, StatusCode, header};

use super::Failure;
use super::client::{BrokerArgs, CallError, call, send};
use super::runtime::block_on;
use super::stopped::{self, PlaceArgs};
use crate::broker::library::{self, Kind, Listed, archive};

#[derive(clap::Subcommand)]
pub(super) enum LibraryCommand {
    /// Add or replace one; it is stored, and in force for the next publish
    Put {
        name: String,
        /// An ontology's file, or a mapping's folder or tar archive; `-` is standard input
        path: PathBuf,
        #[command(flatten)]
        broker: BrokerArgs,
    },
    /// Write one to standard output: an ontology as it was put, a mapping as a tar archive
    Get {
        name: String,
        #[command(flatten)]
        place: PlaceArgs,
    },
    /// Print a line of JSON for each that was put
    List {
        #[command(flatten)]
        place: PlaceArgs,
    },
    /// Delete one
    Delete {
        name: String,
        #[command(flatten)]
        place: PlaceArgs,
    },
}

pub(super) fn run(kind: Kind, command: LibraryCommand) -> Result<ExitCode, Failure> {
    let output = match command {
        LibraryCommand::Put { name, path, broker } => {
            let done = if put(kind, &name, &path, &broker)? { "added" } else { "replaced" };
            format!("{done} the {kind} {name}\n").into_bytes()
        }
        LibraryCommand::Get { name, .. } if kind == Kind::Mapping && io::stdout().is_terminal() => {
            return Err(Failure::usage(format!(
                "{name} is a tar archive; send it to a file, or to `tar -x`"
            )));
        }
        LibraryCommand::Get { name, place } => get(kind, &name, &place)?,
        LibraryCommand::List { place } => {
            let line = |listed| serde_json::to_string(listed).expect("all keys are strings") + "\n";
            let all = list(kind, &place)?;
            all.iter().map(line).collect::<String>().into_bytes()
        }
        LibraryCommand::Delete { name, place } => {
            delete(kind, &name, &place)?;
            format!("deleted the {kind} {name}\n").into_bytes()
        }
    };
    let mut stdout = io::stdout();
    stdout.write_all(&output).and_then(|()| stdout.flush()).map_err(Failure::output)?;
    Ok(ExitCode::SUCCESS)
}

/// Tells whether the name is new.
fn put(kind: Kind, name: &str, path: &Path, broker: &BrokerArgs) -> Result<bool, Failure> {
    let request = broker.client()?.request(Method::PUT, [kind.plural(), name])?.body(read(kind, path)?);
    let request = match path.extension().and_then(|extension| extension.to_str()) {
        Some("nq") => request.header(header::CONTENT_TYPE, "application/n-quads"),
        Some("trig") => request.header(header::CONTENT_TYPE, "application/trig"),
        _ => request,
    };
    block_on(async { Ok(send(request).await?.status() == StatusCode::CREATED) })
}

fn get(kind: Kind, name: &str, place: &PlaceArgs) -> Result<Vec<u8>, Failure> {
    if let Some(folder) = &place.data {
        return Ok(library::get(&stopped::open(folder)?, kind, name).map_err(stopped::failure)?.body);
    }
    let request = place.broker.client()?.request(Method::GET, [kind.plural(), name])?;
    block_on(async { Ok(send(request).await?.bytes().await.map_err(CallError::from)?.into()) })
}

fn list(kind: Kind, place: &PlaceArgs) -> Result<Vec<Listed>, Failure> {
    if let Some(folder) = &place.data {
        return library::list(&stopped::open(folder)?, kind).map_err(stopped::failure);
    }
    let request = place.broker.client()?.request(Method::GET, [kind.plural()])?;
    let lists: HashMap<String, Vec<Listed>> = block_on(async { Ok(call(request).await?) })?;
    Ok(lists.into_values().flatten().collect())
}

fn delete(kind: Kind, name: &str, place: &PlaceArgs) -> Result<(), Failure> {
    if let Some(folder) = &place.data {
        return library::delete(&stopped::open(folder)?, kind, name).map_err(stopped::failure);
    }
    let request = place.broker.client()?.request(Method::DELETE, [kind.plural(), name])?;
    block_on(async { Ok(send(request).await.map(drop)?) })
}

fn read(kind: Kind, path: &Path) -> Result<Vec<u8>, Failure> {
    if path == Path::new("-") {
        let mut bytes = Vec::new();
        return io::stdin().read_to_end(&mut bytes).map(|_| bytes).map_err(unreadable(path));
    }
    if kind == Kind::Mapping && path.is_dir() {
        let mut files = archive::Files::new();
        gather(path, "", &mut Vec::new(), &mut files)?;
        return archive::pack(&files).map_err(Failure::usage);
    }
    fs::read(path).map_err(unreadable(path))
}

/// Links are followed. `above` holds the real paths of the folders that led here, so that a loop ends.
fn gather(
    folder: &Path,
    prefix: &str,
    above: &mut Vec<PathBuf>,
    files: &mut archive::Files,
) -> Result<(), Failure> {
    let real = folder.canonicalize().map_err(unreadable(folder))?;
    if above.contains(&real) {
        return Ok(());
    }
    above.push(real);
    for entry in fs::read_dir(folder).map_err(unreadable(folder))? {
        let entry = entry.map_err(unreadable(folder))?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if archive::is_litter(&name) {
            continue;
        } else if path.is_dir() {
            gather(&path, &format!("{prefix}{name}/"), above, files)?;
        } else if path.is_file() {
            files.insert(format!("{prefix}{name}"), fs::read(&path).map_err(unreadable(&path))?);
        }
    }
    above.pop();
    Ok(())
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::usage(format!("cannot read {}: {error}", path.display()))
}
