//! `nats-server` processes on free loopback ports.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use super::nats_program::nats_server;
use crate::service::harness::{Process, eventually};

/// Below the ports that the system hands out, so that nothing takes a server's while it is down.
const PORTS: std::ops::Range<u32> = 10_000..32_000;

pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || std::process::id().wrapping_mul(997).wrapping_add(TAKEN.fetch_add(1, Ordering::Relaxed));
    let ports = std::iter::repeat_with(|| (PORTS.start + next() % PORTS.len() as u32) as u16);
    ports.take(PORTS.len()).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub struct Server {
    pub process: Process,
    pub port: u16,
    folder: TempDir,
}

impl Server {
    fn start(settings: &str) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let own =
            format!("listen: 127.0.0.1:{port}\nserver_name: s{port}\njetstream {{ store_dir: store }}\n");
        std::fs::write(folder.path().join("nats.conf"), own + settings).unwrap();
        Self { process: launch(folder.path(), port), port, folder }
    }

    /// On the same port and files, after `kill -9`.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = launch(self.folder.path(), self.port);
    }
}

fn launch(folder: &Path, port: u16) -> Process {
    let mut command = nats_server();
    command.args(["--config", "nats.conf", "--log", "nats.log"]).current_dir(folder).stdout(Stdio::null());
    let mut process = Process(command.spawn().expect("nats-server is installed, as scripts/test does it"));
    eventually("NATS greets", || {
        let log = || std::fs::read_to_string(folder.join("nats.log")).unwrap_or_default();
        assert!(process.0.try_wait().unwrap().is_none(), "NATS has ended: {}", log());
        TcpStream::connect(("127.0.0.1", port))
            .is_ok_and(|socket| BufReader::new(socket).fill_buf().is_ok_and(|it| it.starts_with(b"INFO")))
    });
    process
}

pub struct Nats {
    pub servers: Vec<Server>,
}

impl Nats {
    pub fn start() -> Self {
        Self::with("")
    }

    /// `settings` are further lines of its configuration.
    pub fn with(settings: &str) -> Self {
        Self { servers: vec![Server::start(settings)] }
    }

    pub fn cluster(count: usize) -> Self {
        let ports = Vec::from_iter((0..count).map(|_| free_port()));
        let routes =
            Vec::from_iter(ports.iter().map(|port| format!("\"nats://127.0.0.1:{port}\""))).join(", ");
        let start = |port| {
            Server::start(&format!("cluster {{ name: test, listen: 127.0.0.1:{port}, routes: [{routes}] }}"))
        };
        Self { servers: ports.iter().map(start).collect() }
    }

    /// What JetStream says of the cluster's log.
    pub fn log(&self) -> Value {
        self.stream("triplewire-log")
    }

    pub fn stream(&self, name: &str) -> Value {
        let ask = |server: &Server| {
            let mut socket = TcpStream::connect(("127.0.0.1", server.port)).ok()?;
            socket.set_read_timeout(Some(Duration::from_secs(2))).ok()?;
            let request =
                format!("CONNECT {{}}\r\nSUB answer 1\r\nPUB $JS.API.STREAM.INFO.{name} answer 0\r\n\r\n");
            socket.write_all(request.as_bytes()).ok()?;
            let answer =
                BufReader::new(socket).lines().map_while(Result::ok).find(|line| line.starts_with('{'))?;
            serde_json::from_str::<Value>(&answer).ok().filter(|info| info.get("error").is_none())
        };
        let mut info = None;
        eventually("JetStream answers", || {
            info = self.servers.iter().find_map(ask);
            info.is_some()
        });
        info.unwrap()
    }

    /// Waits until the log has a leader and all its replicas are current. Gives the leader's place among the servers.
    pub fn whole(&self) -> usize {
        let mut leader = None;
        eventually("the log's replicas are current", || {
            let cluster = self.log()["cluster"].take();
            leader = self.servers.iter().position(|server| cluster["leader"] == format!("s{}", server.port));
            let current =
                cluster["replicas"].as_array().into_iter().flatten().filter(|it| it["current"] == true);
            leader.is_some() && current.count() + 1 == self.servers.len()
        });
        leader.unwrap()
    }

    pub fn urls(&self) -> String {
        Vec::from_iter(self.servers.iter().map(|server| format!("nats://127.0.0.1:{}", server.port)))
            .join(",")
    }
}
