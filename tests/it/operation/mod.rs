//! Running the broker: its configuration, its knowledge, and what it tells of itself.

mod config;
mod declared;
mod limits;
mod mappings;
mod observing;
mod ontologies;

use std::path::Path;
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

use crate::service::harness::*;

/// `serve` on a file with this text. The data lies beside it.
fn configured(folder: &Path, text: &str) -> Command {
    let file = folder.join("t.toml");
    std::fs::write(&file, text).unwrap();
    serve(&folder.join("data"), &["--config", file.to_str().unwrap()])
}

fn start(text: &str) -> Broker {
    start_in(tempfile::tempdir().unwrap(), text)
}

fn stop(broker: Broker) -> TempDir {
    drop(broker.process);
    broker.data
}

fn start_in(folder: TempDir, text: &str) -> Broker {
    Broker::launch(quiet(configured(folder.path(), text)), folder)
}

#[track_caller]
fn assert_refused(mut command: Command, cause: &str) {
    let mut process = Process(command.stderr(Stdio::piped()).spawn().unwrap());
    let status = process.wait().code();
    let message = std::io::read_to_string(process.0.stderr.take().unwrap()).unwrap();
    assert!(status == Some(2) && message.contains(cause), "{status:?}: {message}");
}

fn run(broker: &Client, arguments: &[&str]) -> Output {
    Command::new(PROGRAM).args(arguments).args(["--url", &broker.address]).output().unwrap()
}

/// Gives a user one permission on every topic of a broker that is not running. The result authorizes them.
fn add_user(folder: &Path, name: &str, permission: &str) -> String {
    let run = |arguments: &[&str]| {
        let output = Command::new(PROGRAM).args(arguments).arg("--data").arg(folder.join("data")).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    run(&["user", "add", name, "--no-password", permission, "/#"]);
    format!("Bearer {}", run(&["token", "add", name, "test"]).trim())
}

/// The value of the sample that is spelled so.
#[track_caller]
fn metric(broker: &Client, sample: &str) -> f64 {
    let text = broker.send("GET /metrics", &[], "").text();
    let value = text.lines().find_map(|line| line.strip_prefix(sample)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {sample} in {text}")).parse().unwrap()
}
