//! The calls under way, in both directions.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use libp2p::PeerId;
use libp2p::request_response::{self, InboundRequestId, OutboundFailure, OutboundRequestId};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::codec::{Codec, Request, Response, Ticket};
use super::{Address, Heard, MOST_CALLS};
use crate::mesh::trust::Member;

pub(super) type Exchange = request_response::Behaviour<Codec>;
type Done = oneshot::Sender<Result<Bytes, Fault>>;

pub(super) struct Call {
    pub(super) to: Address,
    pub(super) body: Bytes,
    pub(super) ticket: Arc<Ticket>,
    pub(super) done: Done,
}

impl Call {
    pub(super) fn fail(self, cause: String) {
        _ = self.done.send(Err(Fault::Final(cause)));
    }
}

pub(super) enum Fault {
    /// The peer says that it has not taken the call.
    Busy,
    /// The stream or its connection broke, and another might not.
    Broken(String),
    Final(String),
}

struct Made {
    number: u64,
    ticket: Arc<Ticket>,
    done: Done,
}

struct Taken {
    caller: PeerId,
    number: u64,
    forgotten: CancellationToken,
}

pub(super) struct Calls {
    next_number: u64,
    made: HashMap<PeerId, HashMap<OutboundRequestId, Made>>,
    taken: HashMap<InboundRequestId, Taken>,
}

impl Calls {
    pub(super) fn new() -> Self {
        // So that a peer does not take a call for one from before this broker's restart.
        let next_number = getrandom::u64().unwrap_or_default();
        Self { next_number, made: HashMap::new(), taken: HashMap::new() }
    }

    /// To a peer that is connected.
    pub(super) fn make(&mut self, exchange: &mut Exchange, call: Call) {
        if call.done.is_closed() {
            return;
        }
        let made = self.made.entry(call.to.peer).or_default();
        if made.len() >= MOST_CALLS {
            return call.fail(format!("{MOST_CALLS} calls to it are under way, which is the limit"));
        }
        let (Call { to, body, ticket, done }, number) = (call, self.next_number);
        self.next_number = number.wrapping_add(1);
        let id =
            exchange.send_request(&to.peer, Request::Call { number, body, ticket: Some(ticket.clone()) });
        made.insert(id, Made { number, ticket, done });
    }

    fn end(&mut self, peer: &PeerId, id: OutboundRequestId) -> Option<Made> {
        let made = self.made.get_mut(peer)?;
        let call = made.remove(&id);
        if made.is_empty() {
            self.made.remove(peer);
        }
        call
    }

    pub(super) fn answered(&mut self, peer: &PeerId, id: OutboundRequestId, response: Response) {
        let Some(Made { done, .. }) = self.end(peer, id) else { return };
        _ = done.send(match response {
            Response::Answer(body) => Ok(body),
            Response::Busy => Err(Fault::Busy),
            Response::Nothing | Response::Coming(..) => Err(Fault::Final("it dropped the call".into())),
        });
    }

    pub(super) fn failed(
        &mut self,
        exchange: &mut Exchange,
        peer: &PeerId,
        id: OutboundRequestId,
        failure: &OutboundFailure,
    ) {
        let Some(Made { number, ticket, done }) = self.end(peer, id) else { return };
        // This also tries the connection: if its stream cannot be opened in time, the driver closes that.
        if ticket.was_sent() && exchange.is_connected(peer) {
            exchange.send_request(peer, Request::Forget(number));
        }
        _ = done.send(Err(match failure {
            OutboundFailure::UnsupportedProtocols => {
                Fault::Final("it speaks another version of the mesh".into())
            }
            OutboundFailure::Timeout => Fault::Broken("it has fallen silent".into()),
            OutboundFailure::Io(error) => Fault::Broken(format!("the call broke off: {error}")),
            OutboundFailure::ConnectionClosed | OutboundFailure::DialFailure => {
                Fault::Broken("the connection was closed".into())
            }
        }));
    }

    /// Never waits: a call for which `heard` has no room is refused.
    pub(super) fn take(
        &mut self,
        from: Arc<Member>,
        id: InboundRequestId,
        request: Request,
        heard: &mpsc::Sender<Heard>,
    ) -> Response {
        let caller = from.peer;
        match request {
            Request::Call { number, body, .. } => {
                let ((reply, answer), forgotten) = (oneshot::channel(), CancellationToken::new());
                if heard.try_send(Heard::Call { from, body, reply }).is_err() {
                    return Response::Busy;
                }
                self.taken.insert(id, Taken { caller, number, forgotten: forgotten.clone() });
                Response::Coming(answer, forgotten)
            }
            Request::Forget(number) => {
                if let Some(call) =
                    self.taken.values().find(|call| (call.caller, call.number) == (caller, number))
                {
                    call.forgotten.cancel();
                }
                Response::Nothing
            }
        }
    }

    /// A call that was taken is over, answered or not.
    pub(super) fn release(&mut self, id: InboundRequestId) {
        self.taken.remove(&id);
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.made.is_empty() && self.taken.is_empty()
    }
}
