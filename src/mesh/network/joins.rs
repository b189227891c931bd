//! When to dial the addresses of `--mesh-join`.

use std::time::{Duration, Instant};

use libp2p::swarm::ConnectionId;
use libp2p::{Multiaddr, PeerId};

const FIRST_WAIT: Duration = Duration::from_millis(250);
/// While the broker has no connection, or has never reached the address.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// Otherwise, so that the parts of a mesh that has split find each other.
const HEALING_WAIT: Duration = Duration::from_secs(20);

pub(super) struct Join {
    pub(super) place: Multiaddr,
    /// Who answered there last.
    pub(super) peer: Option<PeerId>,
    pub(super) dial: Option<ConnectionId>,
    tried: Option<Instant>,
    wait: Duration,
    /// Only the first failure of a run is logged.
    is_failing: bool,
}

impl Join {
    pub(super) fn new(place: Multiaddr) -> Self {
        Self { place, peer: None, dial: None, tried: None, wait: FIRST_WAIT, is_failing: false }
    }

    /// Whether it is time for a try, which the caller then makes.
    pub(super) fn take_turn(&mut self, is_alone: bool) -> bool {
        let wait = if is_alone || self.peer.is_none() { self.wait } else { HEALING_WAIT };
        let is_due = self.dial.is_none() && self.tried.is_none_or(|tried| tried.elapsed() >= wait);
        if is_due {
            self.tried = Some(Instant::now());
        }
        is_due
    }

    pub(super) fn reached(&mut self, peer: PeerId) {
        if std::mem::take(&mut self.is_failing) || self.peer != Some(peer) {
            tracing::info!(%peer, address = %self.place, "joined the mesh");
        }
        (self.peer, self.dial, self.wait) = (Some(peer), None, FIRST_WAIT);
    }

    pub(super) fn failed(&mut self, cause: &str) {
        if !self.is_failing {
            tracing::warn!(address = %self.place, "cannot join the mesh there, and will try again: {cause}");
        }
        (self.is_failing, self.dial, self.wait) = (true, None, LONGEST_WAIT.min(self.wait * 2));
    }
}
