//! One connection. lapin runs on a thread of its own and has one end of a socket pair, of which a task has the other.
//! So the server's socket is that task's, and the thread ends when the task does, whatever the server is doing.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use async_rs::traits::Reactor;
use async_rs::{Tokio, TokioRuntime};
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::uri::AMQPUri;
use lapin::{AsyncTcpStream, Connection, ConnectionProperties, Error, ErrorKind};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

use super::frames;
use crate::broker::Broker;
use crate::gateway::address::Server;
use crate::gateway::dial::{self, Stream};
use crate::gateway::inlet::here;

const FRAME_BYTES: u32 = 128 << 10;
/// For all that a server sends beside bodies.
const SLACK_BYTES: usize = 1 << 20;

type Socket = <Tokio as Reactor>::TcpStream;

pub(super) struct Link {
    pub(super) connection: Connection,
    relay: Arc<Relay>,
    _task: AbortOnDropHandle<()>,
}

struct Relay {
    /// How many more bytes the server may send.
    allowance: AtomicUsize,
    /// Why it has ended.
    end: OnceLock<String>,
}

impl Link {
    pub(super) async fn open(broker: &Broker, server: &Server, vhost: &str) -> Result<Self, String> {
        let stream = dial::open(broker, server).await?;
        let (ours, theirs) = socket_pair().map_err(here)?;
        let relay = Arc::new(Relay { allowance: SLACK_BYTES.into(), end: OnceLock::new() });
        let task = AbortOnDropHandle::new(tokio::spawn(relay.clone().run(stream, ours)));

        let mut uri = AMQPUri { vhost: vhost.to_owned(), ..AMQPUri::default() };
        let (user, login) = (&mut uri.authority.userinfo, &server.login);
        login.user.iter().for_each(|name| user.username.clone_from(name));
        login.password.iter().for_each(|password| user.password.clone_from(password));
        uri.query.frame_max = Some(FRAME_BYTES);
        // Either side gives up after two of them.
        uri.query.heartbeat = Some((broker.delivery_timeout().as_secs() / 2).clamp(5, 30) as u16);

        let theirs = Mutex::new(Some(AsyncTcpStream::Plain(Socket::new(theirs))));
        let once = move |_: AMQPUri, _: TokioRuntime| {
            let socket = theirs.lock().take();
            std::future::ready(
                socket.ok_or_else(|| Error::from(io::Error::from(io::ErrorKind::NotConnected))),
            )
        };
        let properties = ConnectionProperties::default().with_connection_name("triplewire".into());
        let connecting = Connection::connector(uri, TokioRuntime::tokio_current(), once, properties);
        let connection =
            dial::within(broker, async { connecting.await.map_err(|it| relay.cause(&it)) }).await?;
        Ok(Self { connection, relay, _task: task })
    }

    /// From now on, the server may send messages of so many bytes in all.
    pub(super) fn allow(&self, bytes: usize) {
        self.relay.allowance.store(bytes.saturating_add(SLACK_BYTES), Ordering::Relaxed);
    }

    pub(super) fn cause(&self, error: &Error) -> String {
        self.relay.cause(error)
    }
}

impl Relay {
    async fn run(self: Arc<Self>, server: Stream, mut lapin: TcpStream) {
        let ((from_server, mut to_server), (mut from_lapin, to_lapin)) =
            (tokio::io::split(server), lapin.split());
        let ended = tokio::select! {
            biased;
            ended = frames::relay(from_server, to_lapin, &self.allowance) => ended,
            ended = tokio::io::copy(&mut from_lapin, &mut to_server) => ended,
        };
        if let Err(error) = ended {
            self.end.get_or_init(|| match error.kind() {
                io::ErrorKind::UnexpectedEof => "it has closed the connection".into(),
                _ => error.to_string(),
            });
        }
    }

    fn cause(&self, error: &Error) -> String {
        match (error.kind(), self.end.get()) {
            (ErrorKind::ProtocolError(said), _) => said.get_message().to_string(),
            (ErrorKind::MissingHeartbeatError, _) | (_, None) => error.to_string(),
            (_, Some(end)) => end.clone(),
        }
    }
}

/// Whether the server has closed the channel with this code.
pub(super) fn is(error: &Error, code: AMQPSoftError) -> bool {
    matches!(error.kind(), ErrorKind::ProtocolError(said) if *said.kind() == AMQPErrorKind::Soft(code))
}

/// As the one type that lapin takes. Only reading, writing and closing are asked of them.
fn socket_pair() -> io::Result<(TcpStream, TcpStream)> {
    let adopt = |end: UnixStream| {
        end.set_nonblocking(true)?;
        TcpStream::from_std(OwnedFd::from(end).into())
    };
    let (one, other) = UnixStream::pair()?;
    Ok((adopt(one)?, adopt(other)?))
}
