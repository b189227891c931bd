//! A server on a folder of its own.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::baseline;
use crate::nats::Nats;

pub struct Process {
    child: Child,
    pub address: SocketAddr,
    folder: TempDir,
}

impl Process {
    pub fn broker() -> Self {
        Self::start(serve)
    }

    /// One of the cluster of this name.
    pub fn member(nats: &Nats, name: &str, partitions: usize) -> Self {
        Self::start(|folder| {
            let mut command = serve(folder);
            command.args(["--nats", &nats.urls]).env("TRIPLEWIRE_CLUSTER_NAME", name);
            command.env("TRIPLEWIRE_CLUSTER_PARTITIONS", partitions.to_string());
            command
        })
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

    /// Lets it leave its cluster.
    pub fn stop(mut self) {
        Command::new("sh").args(["-c", r#"kill "$0""#, &self.child.id().to_string()]).status().unwrap();
        self.child.wait().unwrap();
    }

    /// Starts a broker that was killed again.
    pub fn revive(&mut self) {
        (self.child, self.address) = launch(serve(self.folder.path()));
    }

    /// With that of its workers. It is zero where the system is not Linux.
    pub fn processor_seconds(&self) -> f64 {
        processor_seconds(&self.child.id().to_string())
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

fn processor_seconds(process: &str) -> f64 {
    const TICKS: f64 = 100.0;
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    // Its own, and that of the children that have ended, in user mode and in the kernel.
    let times = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(4);
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok()).collect();
    times
        .map(|ticks| ticks.parse::<f64>().unwrap() / TICKS)
        .chain(children.split_whitespace().map(processor_seconds))
        .sum()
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
