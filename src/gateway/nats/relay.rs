//! What passes between async-nats and the server.
//!
//! That client takes no socket, buffers any amount, ends the connection over one header that it cannot parse, tells of
//! an error out of turn, and has no call that waits for the server. So it is connected to this relay, over loopback.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::gateway::dial::Stream;
use crate::gateway::inlet::here;

const MOST_LINE_BYTES: u64 = 256 << 10;
/// No server takes more than 64 MiB, and JetStream adds a little.
const MOST_MESSAGE_BYTES: usize = 65 << 20;
/// For all that a server sends beside replies, such as a list of streams.
const SLACK_BYTES: usize = 4 << 20;
pub(super) const TOO_MUCH: &str = "it has sent more than a reply may have (`limits.event_bytes`)";
const VERSION: &str = "NATS/1.0";

pub(super) struct Relay {
    /// The client's name, which no other process knows. A message to this subject is sent as a `PING`.
    pub(super) secret: String,
    /// How many of those the server has answered.
    pub(super) round_trips: watch::Sender<u64>,
    /// Why it has ended. Nothing that the server sends after an error is passed on.
    pub(super) fault: watch::Sender<Option<String>>,
    /// Whether a message that the server does not permit is only logged.
    pub(super) bears_refusals: AtomicBool,
    allowance: AtomicUsize,
    /// For each `PING` that has no answer yet, whether it is for a round trip.
    pings: Mutex<VecDeque<bool>>,
}

impl Relay {
    pub(super) fn new(secret: String) -> Self {
        Self {
            secret,
            round_trips: watch::Sender::new(0),
            fault: watch::Sender::new(None),
            bears_refusals: false.into(),
            allowance: SLACK_BYTES.into(),
            pings: Mutex::default(),
        }
    }

    /// From now on, the server may send messages of so many bytes in all.
    pub(super) fn allow(&self, bytes: usize) {
        self.allowance.store(bytes.saturating_add(SLACK_BYTES), Ordering::Relaxed);
    }

    /// The server may send as much again as a message of this length, which is no longer held.
    pub(super) fn release(&self, length: usize) {
        const REST_OF_ITS_LINE: usize = 32;
        self.allowance.fetch_add(length + REST_OF_ITS_LINE, Ordering::Relaxed);
    }

    /// Closes the server's socket. The first cause stands.
    pub(super) fn fail(&self, cause: String) {
        self.fault.send_modify(|fault| _ = fault.get_or_insert(cause));
    }

    pub(super) async fn failure(&self) -> String {
        let mut faults = self.fault.subscribe();
        let fault = faults.wait_for(Option::is_some).await.ok().and_then(|fault| fault.clone());
        fault.unwrap_or_default()
    }

    pub(super) async fn run(self: Arc<Self>, listener: TcpListener, server: Stream, greeting: String) {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = self.failure() => return,
        };
        let mut client = match accepted {
            Ok((client, _)) => client,
            Err(error) => return self.fail(here(error)),
        };
        tokio::select! {
            Err(error) = self.pass(&mut client, server, &greeting) => self.fail(cause(&error)),
            _ = self.failure() => {}
        }
        // Until the client is dropped. It would try to connect again, and the port must not be another's by then.
        drop(tokio::io::copy(&mut client, &mut tokio::io::sink()).await);
    }

    async fn pass(&self, client: &mut TcpStream, server: Stream, greeting: &str) -> io::Result<Infallible> {
        client.set_nodelay(true)?;
        client.write_all(greeting.as_bytes()).await?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), tokio::io::split(server));
        tokio::select! {
            biased;
            fault = self.pass_in(from_server, to_client) => fault,
            fault = self.pass_out(from_client, to_server) => fault,
        }
    }

    async fn pass_out(
        &self,
        from: impl AsyncRead + Unpin,
        to: impl AsyncWrite + Unpin,
    ) -> io::Result<Infallible> {
        let (mut from, mut to) = (BufReader::new(from), tokio::io::BufWriter::new(to));
        let (mut line, round_trip) = (read_line(&mut from).await?, format!("PUB {} 0\r\n", self.secret));
        if !line.contains(&self.secret) {
            return Err(io::Error::other("another process has connected to the broker's own port"));
        }
        loop {
            if line == round_trip {
                read_line(&mut from).await?;
                self.pings.lock().push_back(true);
                "PING\r\n".clone_into(&mut line);
            } else if line.starts_with("PING") {
                self.pings.lock().push_back(false);
            }
            to.write_all(line.as_bytes()).await?;
            if line.starts_with("PUB ") || line.starts_with("HPUB ") {
                let (_, size) = last_size(&line).ok_or(io::ErrorKind::InvalidData)?;
                tokio::io::copy_buf(&mut (&mut from).take(size as u64 + 2), &mut to).await?;
            }
            if from.buffer().is_empty() {
                to.flush().await?;
            }
            line = read_line(&mut from).await?;
        }
    }

    async fn pass_in(
        &self,
        from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) -> io::Result<Infallible> {
        let mut from = BufReader::new(from);
        loop {
            let line = read_line(&mut from).await?;
            self.charge(line.len())?;
            if let Some(error) = line.strip_prefix("-ERR") {
                let error = error.trim().trim_matches('\'');
                if !(self.bears_refusals.load(Ordering::Relaxed) && error.contains("for Publish")) {
                    return Err(io::Error::other(error));
                }
                tracing::warn!("NATS has refused a reply: {error:?}");
            } else if line.starts_with("PONG") && self.pings.lock().pop_front() == Some(true) {
                self.round_trips.send_modify(|count| *count += 1);
            } else if line.starts_with("MSG ") || line.starts_with("HMSG ") {
                let unreadable = || io::Error::other("it has sent a message that cannot be read");
                let (start, size) = last_size(&line).ok_or_else(unreadable)?;
                self.charge(size)?;
                let mut content = vec![0; size + 2];
                from.read_exact(&mut content).await?;
                to.write_all(&mended(start, &content[..size]).ok_or_else(unreadable)?).await?;
            } else {
                to.write_all(line.as_bytes()).await?;
            }
        }
    }

    fn charge(&self, bytes: usize) -> io::Result<()> {
        if self.allowance.fetch_sub(bytes, Ordering::Relaxed) < bytes {
            return Err(io::Error::other(TOO_MUCH));
        }
        Ok(())
    }
}

pub(super) fn cause(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "it has closed the connection".into(),
        _ => error.to_string(),
    }
}

/// With its end.
pub(super) async fn read_line(from: &mut (impl AsyncBufRead + Unpin)) -> io::Result<String> {
    let mut line = Vec::new();
    from.take(MOST_LINE_BYTES).read_until(b'\n', &mut line).await?;
    match line.last() {
        _ if line.ends_with(b"\r\n") => Ok(String::from_utf8_lossy(&line).into_owned()),
        Some(&last) if last == b'\n' || line.len() as u64 == MOST_LINE_BYTES => {
            Err(io::Error::other("it does not speak NATS"))
        }
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// And what comes before it.
fn last_size(line: &str) -> Option<(&str, usize)> {
    let (start, size) = line.trim_ascii_end().rsplit_once(' ')?;
    Some((start, size.parse().ok().filter(|size| *size <= MOST_MESSAGE_BYTES)?))
}

/// A whole message as the client can read it, from its line less the last size, and its headers and body.
fn mended(start: &str, content: &[u8]) -> Option<Vec<u8>> {
    if start.starts_with("MSG ") {
        return Some([format!("{start} {}\r\n", content.len()).as_bytes(), content, b"\r\n"].concat());
    }
    let (start, size) = last_size(start)?;
    let (headers, body) = content.split_at_checked(size)?;
    let headers = String::from_utf8_lossy(headers);
    let mut lines = headers.lines();
    let is_status = |rest: &str| {
        let code = rest.strip_prefix(' ').and_then(|rest| rest.split(' ').next());
        code.is_some_and(|code| matches!(code.as_bytes(), [b'1'..=b'5', b'0'..=b'9', b'0'..=b'9']))
    };
    let first =
        lines.next().filter(|line| line.strip_prefix(VERSION).is_some_and(is_status)).unwrap_or(VERSION);
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic());
    let kept = lines.filter(|line| line.split_once(':').is_some_and(|(name, _)| is_name(name)));
    let headers: String =
        [first].into_iter().chain(kept).chain([""]).flat_map(|line| [line, "\r\n"]).collect();
    // The client would split a subject there.
    let start = start.replace(|letter: char| letter != ' ' && letter.is_whitespace(), "\u{fffd}");
    let line = format!("{start} {} {}\r\n", headers.len(), headers.len() + body.len());
    Some([line.as_bytes(), headers.as_bytes(), body, b"\r\n"].concat())
}

/// A message's line, less its last size, and then its content.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(input: &[u8]) -> bool {
    let Some(end) = input.iter().position(|byte| *byte == b'\n') else { return false };
    let message = mended(&String::from_utf8_lossy(&input[..end]), &input[end + 1..]);
    message.inspect(|message| assert!(message.ends_with(b"\r\n"))).is_some()
}
