//! TCP. libp2p's transport listens, and follows the interfaces. Dials are made here: its own would leave
//! from the listener's port, where two brokers that dial each other collide, and its resolver needs a
//! `resolv.conf` at the start and never reads it again.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use libp2p::core::transport::{DialOpts, ListenerId, TransportError, TransportEvent};
use libp2p::futures::future::BoxFuture;
use libp2p::{Multiaddr, Transport, tcp};
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio::time::timeout;

use super::address::{Host, Socket};

/// For each address of a name, so that a silent one leaves time for the next.
const CONNECT_TIME: Duration = Duration::from_secs(4);

pub(super) struct Sockets(tcp::tokio::Transport);

impl Sockets {
    pub(super) fn new() -> Self {
        Self(tcp::tokio::Transport::new(tcp::Config::new().nodelay(true)))
    }
}

/// libp2p listens with `SO_REUSEPORT`, so it would share a port with another broker and say nothing.
pub(super) fn check_free(address: SocketAddr) -> io::Result<()> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)
}

async fn connect(Socket { host, port }: Socket) -> io::Result<tcp::tokio::TcpStream> {
    let addresses: Vec<SocketAddr> = match host {
        Host::Ip(ip) => vec![(ip, port).into()],
        Host::Name(name, is_meant) => lookup_host((name, port)).await?.filter(is_meant).collect(),
    };
    let mut failure = io::Error::other("the name has no such address");
    for address in addresses {
        match timeout(CONNECT_TIME, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => return stream.set_nodelay(true).map(|()| tcp::tokio::TcpStream(stream)),
            Ok(Err(error)) => failure = error,
            Err(_) => failure = io::ErrorKind::TimedOut.into(),
        }
    }
    Err(failure)
}

impl Transport for Sockets {
    type Output = tcp::tokio::TcpStream;
    type Error = io::Error;
    type ListenerUpgrade = <tcp::tokio::Transport as Transport>::ListenerUpgrade;
    type Dial = BoxFuture<'static, io::Result<Self::Output>>;

    fn listen_on(&mut self, id: ListenerId, place: Multiaddr) -> Result<(), TransportError<io::Error>> {
        self.0.listen_on(id, place)
    }

    fn remove_listener(&mut self, id: ListenerId) -> bool {
        self.0.remove_listener(id)
    }

    fn dial(&mut self, place: Multiaddr, _: DialOpts) -> Result<Self::Dial, TransportError<io::Error>> {
        match Socket::of(&place) {
            Some(socket) => Ok(Box::pin(connect(socket))),
            None => Err(TransportError::MultiaddrNotSupported(place)),
        }
    }

    fn poll(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<TransportEvent<Self::ListenerUpgrade, io::Error>> {
        Pin::new(&mut self.0).poll(context)
    }
}
