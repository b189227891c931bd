//! The exchange of cards, after Noise and before anything else.
//!
//! The dialler shows its card. The listener answers with its own, or with why it refuses; so a stranger
//! that dials gets nothing to test guesses of the shared key against. Then the dialler gives its verdict.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use std::{io, iter};

use bytes::Bytes;
use hashlink::LruCache;
use libp2p::core::muxing::{StreamMuxer, StreamMuxerBox, StreamMuxerEvent, StreamMuxerExt, SubstreamBox};
use libp2p::core::transport::Boxed;
use libp2p::core::upgrade::{InboundConnectionUpgrade, OutboundConnectionUpgrade, UpgradeInfo, Version};
use libp2p::futures::future::BoxFuture;
use libp2p::futures::{AsyncRead, AsyncWrite};
use libp2p::{Multiaddr, PeerId, Transport, noise, yamux};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;

use super::address::named_peer;
use super::sockets::Sockets;
use super::{MOST_CONNECTIONS, MOST_STREAMS, frames};
use crate::mesh::trust::{Card, Member, Trust};

const PROTOCOL: &str = "/triplewire/admission/1";
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const WELCOME: u8 = 0;
const REFUSAL: u8 = 1;
const MOST_CAUSE_CHARACTERS: usize = 300;
/// In this time the log tells of a peer's refusal once, and of so many peers at most.
const LOG_PERIOD: Duration = Duration::from_secs(60);
const LOGGED_PEERS: usize = 10;

pub(super) struct Gate {
    trust: Arc<Trust>,
    pub(super) refused: Counter,
    /// libp2p tells of a new connection by its peer id alone.
    admitted: Mutex<LruCache<PeerId, Arc<Member>>>,
    logged: Mutex<Vec<(PeerId, Instant)>>,
}

impl Gate {
    pub(super) fn new(trust: Arc<Trust>) -> Self {
        let admitted = Mutex::new(LruCache::new(MOST_CONNECTIONS as usize));
        Self { trust, refused: Counter::default(), admitted, logged: Mutex::default() }
    }

    pub(super) fn transport(self: &Arc<Self>) -> Result<Boxed<(PeerId, StreamMuxerBox)>, noise::Error> {
        let gate = self.clone();
        Ok(Sockets::new()
            .upgrade(Version::V1)
            .authenticate(noise::Config::new(&self.trust.keypair())?)
            .multiplex_ext(move |peer, endpoint| Admission {
                gate,
                peer: *peer,
                place: endpoint.get_remote_address().clone(),
            })
            .timeout(HANDSHAKE_TIME)
            .boxed())
    }

    /// The member behind a connection that has just been made.
    pub(super) fn admitted(&self, peer: &PeerId) -> Option<Arc<Member>> {
        self.admitted.lock().get(peer).cloned()
    }

    fn may_log(&self, peer: PeerId) -> bool {
        let mut logged = self.logged.lock();
        logged.retain(|(_, when)| when.elapsed() < LOG_PERIOD);
        let may = logged.len() < LOGGED_PEERS && logged.iter().all(|(other, _)| *other != peer);
        if may {
            logged.push((peer, Instant::now()));
        }
        may
    }
}

/// Of one connection, whose peer id Noise has proved.
#[derive(Clone)]
struct Admission {
    gate: Arc<Gate>,
    peer: PeerId,
    place: Multiaddr,
}

impl Admission {
    async fn as_dialler(&self, io: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<()> {
        // Here, and not later in the swarm, so that the peer's other places are still tried.
        if let Some(wanted) = named_peer(&self.place).filter(|wanted| *wanted != self.peer) {
            return Err(io::Error::other(format!("the broker there is {}, not {wanted}", self.peer)));
        }
        frames::write(io, &[WELCOME], &self.gate.trust.card().0).await?;
        let card = self.hear(io).await?;
        self.judge(io, Card(card), &[]).await
    }

    async fn as_listener(&self, io: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<()> {
        let card = self.hear(io).await?;
        self.judge(io, Card(card), &self.gate.trust.card().0).await?;
        self.hear(io).await.map(drop)
    }

    async fn hear(&self, io: &mut (impl AsyncRead + Unpin)) -> io::Result<Bytes> {
        let ([kind], said) = frames::read(io, Card::MOST_BYTES).await?;
        if kind == WELCOME {
            return Ok(said);
        }
        let said = String::from_utf8_lossy(&said);
        let cause: String = said.chars().filter(|c| !c.is_control()).take(MOST_CAUSE_CHARACTERS).collect();
        let Self { gate, peer, place } = self;
        if gate.may_log(*peer) {
            tracing::warn!(%peer, address = %place, "another broker refuses this one, and says: {cause}");
        }
        Err(io::Error::other(format!("it refuses this broker, and says: {cause}")))
    }

    async fn judge(&self, io: &mut (impl AsyncWrite + Unpin), card: Card, welcome: &[u8]) -> io::Result<()> {
        let Self { gate, peer, place } = self;
        let cause = match gate.trust.check(&card) {
            Ok(member) if member.peer == *peer => {
                gate.admitted.lock().insert(*peer, member);
                return frames::write(io, &[WELCOME], welcome).await;
            }
            Ok(_) => "the card is another broker's".into(),
            Err(cause) => cause,
        };
        gate.refused.inc();
        if gate.may_log(*peer) {
            tracing::warn!(%peer, address = %place, "refused a stranger to the mesh: {cause}");
        }
        frames::write(io, &[REFUSAL], cause.as_bytes()).await?;
        Err(io::Error::other(format!("this broker refuses it: {cause}")))
    }
}

impl UpgradeInfo for Admission {
    type Info = &'static str;
    type InfoIter = iter::Once<&'static str>;

    fn protocol_info(&self) -> Self::InfoIter {
        iter::once(PROTOCOL)
    }
}

impl<C: AsyncRead + AsyncWrite + Send + Unpin + 'static> InboundConnectionUpgrade<C> for Admission {
    type Output = Streams;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Streams>>;

    fn upgrade_inbound(self, mut io: C, protocol: &'static str) -> Self::Future {
        Box::pin(async move {
            self.as_listener(&mut io).await?;
            Ok(Streams(StreamMuxerBox::new(multiplexer().upgrade_inbound(io, protocol).await?)))
        })
    }
}

impl<C: AsyncRead + AsyncWrite + Send + Unpin + 'static> OutboundConnectionUpgrade<C> for Admission {
    type Output = Streams;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Streams>>;

    fn upgrade_outbound(self, mut io: C, protocol: &'static str) -> Self::Future {
        Box::pin(async move {
            self.as_dialler(&mut io).await?;
            Ok(Streams(StreamMuxerBox::new(multiplexer().upgrade_outbound(io, protocol).await?)))
        })
    }
}

fn multiplexer() -> yamux::Config {
    let mut config = yamux::Config::default();
    // Yamux ends a connection that passes its limit, so calls must meet theirs first.
    config.set_max_num_streams(MOST_STREAMS + 512);
    config
}

/// Yamux, but closing does not wait to say goodbye, which to a silent peer could take many minutes.
struct Streams(StreamMuxerBox);

impl StreamMuxer for Streams {
    type Substream = SubstreamBox;
    type Error = io::Error;

    fn poll_inbound(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<SubstreamBox>> {
        self.0.poll_inbound_unpin(context)
    }

    fn poll_outbound(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<SubstreamBox>> {
        self.0.poll_outbound_unpin(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        _ = self.0.poll_close_unpin(context);
        Poll::Ready(Ok(()))
    }

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<StreamMuxerEvent>> {
        self.0.poll_unpin(context)
    }
}
