//! As little of an HTTP client as will do, since it takes its time from the servers' cores.

use std::net::SocketAddr;
use std::ops::Range;

use memchr::memmem::find;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use triplewire::workload::Workload;

pub const JSON: &str = "Content-Type: application/json\r\n";
pub const LINES: &str = "Content-Type: application/x-ndjson\r\n";
const SUBSCRIPTIONS_IN_A_REQUEST: u64 = 50_000;

pub fn post(path: &str, headers: &str, body: &str) -> Vec<u8> {
    format!(
        "POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .into()
}

pub struct Connection {
    socket: TcpStream,
    received: Vec<u8>,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Self { socket, received: Vec::with_capacity(4096) }
    }

    /// The body of the answer, which must be a success.
    pub async fn send(&mut self, request: &[u8]) -> &[u8] {
        self.socket.write_all(request).await.unwrap();
        self.received.clear();
        loop {
            assert!(self.socket.read_buf(&mut self.received).await.unwrap() > 0, "the server hung up");
            let Some(end) = find(&self.received, b"\r\n\r\n") else { continue };
            let head = str::from_utf8(&self.received[..end]).unwrap();
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            if self.received.len() >= end + 4 + length.unwrap().parse::<usize>().unwrap() {
                assert!(head.starts_with("HTTP/1.1 2"), "{}", String::from_utf8_lossy(&self.received));
                return &self.received[end + 4..];
            }
        }
    }
}

pub async fn subscribe(address: SocketAddr, subscriptions: impl Iterator<Item = Value>) {
    let lines: Vec<_> = subscriptions.map(|subscription| subscription.to_string()).collect();
    Connection::open(address).await.send(&post("/v1/subscriptions", LINES, &lines.join("\n"))).await;
}

pub async fn subscribe_workload(address: SocketAddr, workload: &Workload, count: u64) {
    subscribe_numbers(address, workload, 0..count).await;
}

pub async fn subscribe_numbers(address: SocketAddr, workload: &Workload, all: Range<u64>) {
    for start in all.clone().step_by(SUBSCRIPTIONS_IN_A_REQUEST as usize) {
        let numbers = start..all.end.min(start + SUBSCRIPTIONS_IN_A_REQUEST);
        subscribe(address, numbers.map(|n| json!({"id": format!("s{n}"), "sparql": workload.query(n)})))
            .await;
    }
}

/// Server-sent events. It asks in HTTP/1.0, so that they come in no chunks.
pub struct Stream {
    socket: BufReader<TcpStream>,
    line: String,
}

impl Stream {
    pub async fn open(address: SocketAddr, path: &str) -> Self {
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket
            .write_all(format!("GET {path} HTTP/1.0\r\nAccept: text/event-stream\r\n\r\n").as_bytes())
            .await
            .unwrap();
        let mut stream = Self { socket: BufReader::new(socket), line: String::new() };
        stream.line_after("id: ").await;
        stream
    }

    pub async fn notification(&mut self) -> &str {
        self.line_after("data: ").await
    }

    async fn line_after(&mut self, start: &str) -> &str {
        loop {
            self.line.clear();
            assert!(self.socket.read_line(&mut self.line).await.unwrap() > 0, "the stream ended");
            assert!(!self.line.starts_with("event: "), "the stream says {}", self.line);
            if self.line.starts_with(start) {
                return &self.line[start.len()..];
            }
        }
    }
}
