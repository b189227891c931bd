//! Where brokers are.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use bytes::Bytes;
use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, PeerId, kad};

use crate::config::mesh::MeshSettings;

const MOST_PLACES: usize = 16;

/// A broker, and the places at which it may be reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) peer: PeerId,
    pub(crate) at: Vec<Multiaddr>,
}

impl Address {
    /// Keeps those that can be dialled, each once and with no peer id, and loopback last.
    pub(super) fn new(peer: PeerId, places: impl IntoIterator<Item = Multiaddr>) -> Self {
        let mut at = Vec::new();
        for mut place in places {
            if named_peer(&place).is_some() {
                place.pop();
            }
            if Socket::of(&place).is_some_and(|socket| socket.can_be_dialled()) && !at.contains(&place) {
                at.push(place);
            }
        }
        at.sort_by_key(is_loopback);
        at.truncate(MOST_PLACES);
        Self { peer, at }
    }

    pub(crate) fn to_bytes(&self) -> Bytes {
        postcard::to_stdvec(&(self.peer, &self.at)).expect("a vector takes any length").into()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        match postcard::take_from_bytes::<(PeerId, Vec<Multiaddr>)>(bytes) {
            Ok(((peer, at), [])) if at.len() <= MOST_PLACES => Ok(Self::new(peer, at)),
            _ => Err("a broker's address is damaged".into()),
        }
    }

    /// The first 64 bits of the peer's Kademlia key.
    pub(crate) fn key(peer: &PeerId) -> u64 {
        let key = kad::KBucketKey::from(*peer);
        u64::from_be_bytes(*key.hashed_bytes().first_chunk().expect("a key has 32 bytes"))
    }
}

/// The one form of multiaddress that the mesh speaks: a host and a TCP port, and perhaps a peer id.
pub(super) struct Socket {
    pub(super) host: Host,
    pub(super) port: u16,
}

pub(super) enum Host {
    Ip(IpAddr),
    /// With the test of which of its addresses are meant.
    Name(String, fn(&SocketAddr) -> bool),
}

impl Socket {
    pub(super) fn of(place: &Multiaddr) -> Option<Self> {
        let mut parts = place.iter();
        let host = match parts.next()? {
            Protocol::Ip4(ip) => Host::Ip(ip.into()),
            Protocol::Ip6(ip) => Host::Ip(ip.into()),
            Protocol::Dns(name) => Host::Name(name.into(), |_| true),
            Protocol::Dns4(name) => Host::Name(name.into(), SocketAddr::is_ipv4),
            Protocol::Dns6(name) => Host::Name(name.into(), SocketAddr::is_ipv6),
            _ => return None,
        };
        match (parts.next()?, parts.next(), parts.next()) {
            (Protocol::Tcp(port), None | Some(Protocol::P2p(_)), None) => Some(Self { host, port }),
            _ => None,
        }
    }

    fn can_be_dialled(&self) -> bool {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        self.port != 0
            && match &self.host {
                // A link-local address means nothing without its interface.
                Host::Ip(IpAddr::V6(ip)) if ip.is_unicast_link_local() => false,
                Host::Ip(ip) => !ip.is_unspecified(),
                Host::Name(name, _) => (1..=253).contains(&name.len()) && name.chars().all(is_in_name),
            }
    }
}

pub(super) fn named_peer(place: &Multiaddr) -> Option<PeerId> {
    match place.iter().last()? {
        Protocol::P2p(peer) => Some(peer),
        _ => None,
    }
}

fn is_loopback(place: &Multiaddr) -> bool {
    Socket::of(place).is_some_and(|socket| match socket.host {
        Host::Ip(ip) => ip.is_loopback(),
        Host::Name(name, _) => name.eq_ignore_ascii_case("localhost"),
    })
}

pub(super) fn place_of(socket: SocketAddr) -> Multiaddr {
    Multiaddr::from(socket.ip()).with(Protocol::Tcp(socket.port()))
}

/// The addresses that the operator gave.
pub(in crate::mesh) struct Places {
    pub(super) listen: SocketAddr,
    pub(super) join: Vec<Multiaddr>,
    pub(super) advertise: Vec<Multiaddr>,
}

impl Places {
    pub(in crate::mesh) fn new(settings: &MeshSettings) -> Result<Self, String> {
        let all = |flag, texts: &[String]| -> Result<Vec<_>, String> {
            let places = texts.iter().map(|text| match parse(flag, text)? {
                (place, socket) if socket.can_be_dialled() => Ok(place),
                _ => {
                    Err(format!("{flag}: {text} cannot be dialled; name one host, and a port that is not 0"))
                }
            });
            places.collect()
        };
        let (join, advertise) =
            (all("--mesh-join", &settings.join)?, all("--mesh-advertise", &settings.advertise)?);
        let listen = match &settings.listen {
            Some(text) => match parse("--mesh-listen", text)? {
                (place, Socket { host: Host::Ip(ip), port }) if named_peer(&place).is_none() => {
                    (ip, port).into()
                }
                _ => {
                    return Err(format!(
                        "--mesh-listen: {text} must be an IP address and a port alone, such as \
                         /ip4/0.0.0.0/tcp/7421; --mesh-advertise takes a name"
                    ));
                }
            },
            None if advertise.is_empty() && join.iter().all(is_loopback) => (Ipv4Addr::LOCALHOST, 0).into(),
            None => {
                return Err(
                    "--mesh-listen is needed, such as /ip4/0.0.0.0/tcp/7421, so that brokers on other \
                            machines can call this one"
                        .into(),
                );
            }
        };
        if advertise.len() > MOST_PLACES {
            return Err(format!("--mesh-advertise takes at most {MOST_PLACES} addresses"));
        }
        Ok(Self { listen, join, advertise })
    }
}

fn parse(flag: &str, text: &str) -> Result<(Multiaddr, Socket), String> {
    let place = text.trim().parse::<Multiaddr>().ok();
    place.and_then(|place| Socket::of(&place).map(|socket| (place, socket))).ok_or_else(|| {
        let example = match text.parse() {
            Ok(socket) => place_of(socket).to_string(),
            Err(_) => "/ip4/192.0.2.7/tcp/7421 or /dns/broker.example.org/tcp/7421".into(),
        };
        format!("{flag}: {text:?} is not the multiaddress of a TCP port; write one such as {example}")
    })
}
