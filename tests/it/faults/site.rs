//! A data folder on its disk, and the brokers that run on it one after another.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::{NamedTempFile, TempDir};

use super::disk::Disk;
use crate::program::Run;
use crate::service::harness::{Client, PROGRAM, Process, serve};

pub struct Site {
    pub data: TempDir,
    pub disk: Disk,
    pub flags: Vec<&'static str>,
    /// A limit on the size of a file, which the reserve takes half of.
    pub largest_file: Option<u64>,
    log: NamedTempFile,
}

pub struct Running {
    pub process: Process,
    pub client: Client,
}

impl Site {
    pub fn new() -> Self {
        Self::on(TempDir::new().unwrap())
    }

    pub fn copy_of(folder: &Path) -> Self {
        let data = TempDir::new().unwrap();
        for (name, bytes) in stored_files(folder) {
            fs::write(data.path().join(name), bytes).unwrap();
        }
        Self::on(data)
    }

    fn on(data: TempDir) -> Self {
        let flags = vec!["--no-builtin", "--allow-outbound", "127.0.0.1"];
        Self {
            disk: Disk::under(data.path()),
            data,
            flags,
            largest_file: None,
            log: NamedTempFile::new().unwrap(),
        }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.data.path().join(name)
    }

    /// What the last broker wrote to standard error.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Gives the exit status of a broker that ends before it listens, unless a signal ended it.
    pub fn try_start(&mut self) -> Result<Running, Option<i32>> {
        let mut command = serve(self.data.path(), &self.flags);
        if let Some(bytes) = self.largest_file {
            let unlimited = std::mem::replace(&mut command, Command::new("sh"));
            command.args(["-c", r#"ulimit -f "$0"; exec "$@""#, &(bytes / 512).to_string(), PROGRAM]);
            command.args(unlimited.get_args());
        }
        self.disk.attach(&mut command);
        command.stdout(Stdio::piped()).stderr(fs::File::create(&self.log).unwrap());
        let (mut process, mut line) = (Process(command.spawn().unwrap()), String::new());
        BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        match line.trim().strip_prefix("listening on http://") {
            Some(address) => Ok(Running { process, client: Client { address: address.into() } }),
            None => Err(process.wait().code()),
        }
    }

    #[track_caller]
    pub fn start(&mut self) -> Running {
        match self.try_start() {
            Ok(running) => running,
            Err(status) => panic!("the broker ended with {status:?}: {}", self.log()),
        }
    }

    pub fn check(&self) -> Run {
        Command::new(PROGRAM).args(["check", "--data"]).arg(self.data.path()).output().unwrap().into()
    }
}

/// The files that hold something of the store.
pub fn stored_files(folder: &Path) -> Vec<(&'static str, Vec<u8>)> {
    let names = ["triplewire.db", "triplewire.db-wal", "triplewire.db-mark"];
    names.into_iter().filter_map(|name| Some((name, fs::read(folder.join(name)).ok()?))).collect()
}

impl Running {
    /// The statuses of `/healthz` and `/readyz`.
    pub fn probes(&self) -> [u16; 2] {
        ["GET /healthz", "GET /readyz"].map(|probe| self.send(probe, &[], "").status)
    }
}

impl std::ops::Deref for Running {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
