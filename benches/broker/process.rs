//! A server on a folder of its own.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::baseline;

pub struct Process {
    child: Child,
    pub address: SocketAddr,
    folder: TempDir,
}

impl Process {
    pub fn broker() -> Self {
        Self::start(serve)
    }

    pub fn baseline() -> Self {
        Self::start(|folder| {
            let mut command = Command::new(std::env::current_exe().unwrap());
            command.arg(baseline::ROLE).arg(folder);
            command
        })
    }

    fn start(command: impl FnOnce(&Path) -> Command) -> Self {
        // The system's own temporary folder may be in memory, where a sync costs nothing.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (child, address) = launch(command(folder.path()));
        Self { child, address, folder }
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Starts a broker that was killed again.
    pub fn revive(&mut self) {
        (self.child, self.address) = launch(serve(self.folder.path()));
    }

    /// Not a number where the system is not Linux.
    pub fn resident_megabytes(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap_or_default();
        let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
        size.map_or(f64::NAN, |size| size.trim().parse::<f64>().unwrap() / 1000.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn serve(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_triplewire"));
    command.args(["serve", "--listen", "127.0.0.1:0", "--data"]).arg(folder).env("TRIPLEWIRE_LOG", "warn");
    command
}

fn launch(mut command: Command) -> (Child, SocketAddr) {
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
    let address = line.trim().strip_prefix("listening on http://").expect("the server starts");
    (child, address.parse().unwrap())
}
