//! A server's processes, in a folder of their own.

use std::fs::{self, File};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

pub use crate::cluster::nats::free_port;
use crate::service::harness::eventually;

pub struct Daemon {
    child: Option<Child>,
    pub folder: TempDir,
}

impl Daemon {
    /// Any user can write in its folder, since some servers will not run as root.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o777)).unwrap();
        Self { child: None, folder }
    }

    /// Debian puts servers where only root's path looks.
    pub fn command(program: &str) -> Command {
        let in_sbin = Path::new("/usr/sbin").join(program);
        if in_sbin.exists() { Command::new(in_sbin) } else { Command::new(program) }
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().to_owned()
    }

    /// Runs it in the folder, and waits until it listens on the port.
    pub fn start(&mut self, mut command: Command, port: u16) {
        let log = File::options().create(true).append(true).open(self.path("output")).unwrap();
        command.current_dir(&self.folder).process_group(0).stdin(Stdio::null());
        let spawned = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        self.child =
            Some(spawned.unwrap_or_else(|error| panic!("scripts/test installs {command:?}: {error}")));
        let mut listens = false;
        // The patience starts anew whenever it says more, since RabbitMQ can take a minute on a busy machine.
        while !listens {
            let said = self.output().len();
            eventually("the server listens", || {
                let ended = self.child.as_mut().unwrap().try_wait().unwrap();
                assert!(ended.is_none(), "{command:?} has ended: {}", self.output());
                listens = TcpStream::connect(("127.0.0.1", port)).is_ok();
                listens || self.output().len() > said
            });
        }
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("output")).unwrap()).into_owned()
    }

    /// To its whole group of processes.
    pub fn signal(&self, name: &str) {
        if let Some(child) = &self.child {
            let mut kill = Command::new("sh");
            kill.args(["-c", r#"kill -s "$0" -- "-$1""#, name, &child.id().to_string()]).status().unwrap();
        }
    }

    pub fn end(&mut self, signal: &str) {
        self.signal(signal);
        if let Some(mut child) = self.child.take() {
            child.wait().unwrap();
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.end("KILL");
    }
}
