//! Calls between the members of a mesh, over libp2p. What they say is opaque here.

mod address;
mod admission;
mod calls;
mod codec;
mod driver;
mod frames;
mod joins;
mod sockets;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use libp2p::PeerId;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::{mpsc, oneshot};

pub(crate) use self::address::Address;
pub(super) use self::address::Places;
use self::admission::Gate;
use self::calls::{Call, Fault};
use self::codec::Ticket;
pub(crate) use self::driver::Driver;
use super::trust::{Member, Trust};
use crate::config::mesh::MeshSettings;

const MOST_CONNECTIONS: u32 = 2048;
/// Under way to one peer.
pub(super) const MOST_CALLS: usize = 1024;
/// On one connection: calls each way, and word of those that were given up.
const MOST_STREAMS: usize = 3 * MOST_CALLS;
const UNREAD_CALLS: usize = 4096;
/// A connection may turn out to be dead only when a call is put on it.
const TRIES: usize = 3;

pub(crate) enum Heard {
    /// `reply` closes if the caller gives up. Dropping it fails the call.
    Call { from: Arc<Member>, body: Bytes, reply: oneshot::Sender<Bytes> },
    /// A member that was joined, or has a new connection with this one. The same may be met many times.
    Met(Address),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum CallError {
    /// The peer has certainly not taken the call, and never will.
    #[error("{0}")]
    NotSent(String),
    #[error("{0}")]
    Failed(String),
}

#[derive(Clone)]
pub(crate) struct Network {
    calls: mpsc::UnboundedSender<Call>,
    shared: Arc<Shared>,
    most_bytes: usize,
}

/// What the driver keeps current for others to read.
struct Shared {
    gate: Arc<Gate>,
    address: Mutex<Address>,
    connected: Mutex<HashMap<PeerId, Arc<Member>>>,
}

impl Network {
    /// Listens. Nothing else happens until the driver runs. `most_bytes` bounds a call, and an answer.
    pub(crate) async fn bind(
        settings: &MeshSettings,
        trust: Arc<Trust>,
        most_bytes: usize,
    ) -> Result<(Self, Driver, mpsc::Receiver<Heard>), String> {
        let places = Places::new(settings)?;
        let shared = Arc::new(Shared {
            gate: Arc::new(Gate::new(trust.clone())),
            address: Mutex::new(Address::new(trust.me().peer, [])),
            connected: Mutex::default(),
        });
        let ((calls, to_make), (tell, heard)) = (mpsc::unbounded_channel(), mpsc::channel(UNREAD_CALLS));
        let driver = Driver::listen(places, &trust, shared.clone(), most_bytes, to_make, tell).await?;
        Ok((Self { calls, shared, most_bytes }, driver, heard))
    }

    /// Dials if there is no connection. Dropping the future gives the call up, at the peer too.
    pub(crate) async fn call(
        &self,
        to: &Address,
        body: Bytes,
        timeout: Duration,
    ) -> Result<Bytes, CallError> {
        const STOPPED: &str = "this broker is leaving the mesh";
        if body.len() > self.most_bytes {
            let (size, most) = (body.len(), self.most_bytes);
            return Err(CallError::NotSent(format!("the call has {size} bytes, and the limit is {most}")));
        }
        let (mut deadline, mut tries) = (pin!(tokio::time::sleep(timeout)), 0);
        loop {
            tries += 1;
            let (ticket, (done, outcome)) = (Arc::new(Ticket::default()), oneshot::channel());
            let _give_up = ticket.given_up.clone().drop_guard();
            _ = self.calls.send(Call { to: to.clone(), body: body.clone(), ticket: ticket.clone(), done });
            let outcome = tokio::select! {
                biased;
                outcome = outcome => outcome.unwrap_or_else(|_| Err(Fault::Final(STOPPED.into()))),
                () = &mut deadline => Err(Fault::Final(format!("no answer came in {timeout:?}"))),
            };
            return Err(match outcome {
                Ok(answer) => return Ok(answer),
                Err(Fault::Busy) => CallError::NotSent("it has too many calls waiting".into()),
                Err(Fault::Broken(cause) | Fault::Final(cause)) if ticket.was_sent() => {
                    CallError::Failed(cause)
                }
                Err(Fault::Broken(_)) if tries < TRIES => continue,
                Err(Fault::Broken(cause) | Fault::Final(cause)) => CallError::NotSent(cause),
            });
        }
    }

    /// As it is advertised.
    pub(crate) fn address(&self) -> Address {
        self.shared.address.lock().clone()
    }

    pub(crate) fn connected(&self) -> Vec<Arc<Member>> {
        self.shared.connected.lock().values().cloned().collect()
    }

    /// Connections whose card did not pass.
    pub(crate) fn refused(&self) -> &Counter {
        &self.shared.gate.refused
    }
}
