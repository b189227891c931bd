//! An event as a message for another system, and the trait by which the delivery loop sends it there.

use std::fmt::Debug;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::mark::Mark;
use super::{ID, MARK, REPLY_TO};
use crate::broker::notification::Notification;
use crate::broker::peers::Refusal;
use crate::broker::requests::Reply;
use crate::broker::{Broker, Cursor};
use crate::matcher::Bindings;
use crate::pattern::Subscription;
use crate::rules::{CORRELATION_ID, correlation_id};
use crate::store::{StoredEvent, Timestamp, Uid};

/// The header by which a receiver drops repeats.
const UID: &str = "triplewire-uid";

/// Makes the outlet that a subscription's `to` names.
pub(crate) trait Outlets: Debug + Send + Sync {
    /// It dials nothing.
    fn outlet(self: Arc<Self>, subscription: &Subscription) -> Result<Arc<dyn Outlet>, String>;
}

/// A place in another system. A try ends within the time-out, and may be dropped at any point.
pub(crate) trait Outlet: Send + Sync {
    /// The same for all outlets that one server's fault would take down.
    fn server(&self) -> &str;

    /// None if the operator gave it.
    fn guarded_host(&self) -> Option<&str>;

    fn takes_batches(&self) -> bool;

    /// Once it succeeds, the server has taken each message or refused it for good.
    fn send(
        self: Arc<Self>,
        messages: Vec<Outgoing>,
        broker: Arc<Broker>,
    ) -> BoxFuture<'static, Result<Vec<Refusal>, Unsent>>;

    /// Sends it with a reply address, and gives what comes there.
    fn ask(
        self: Arc<Self>,
        message: Outgoing,
        broker: Arc<Broker>,
    ) -> BoxFuture<'static, Result<Reply, Unsent>>;
}

/// Why a try failed.
#[derive(Debug, PartialEq)]
pub(crate) enum Unsent {
    /// The same messages may get through later.
    Retry(String),
    /// This message never will. Those of a batch are then sent singly.
    Refused(String),
}

impl From<String> for Unsent {
    fn from(cause: String) -> Self {
        Self::Retry(cause)
    }
}

pub(crate) struct Outgoing {
    pub(crate) event: Arc<StoredEvent>,
    pub(crate) content_type: String,
    pub(crate) body: Bytes,
    /// All but the two below, with the mark. Any text may be in a name or a value.
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) correlation_id: Option<String>,
    pub(crate) reply_to: Option<String>,
    /// Those of a `SELECT`.
    pub(crate) rows: Option<Bindings>,
    /// The event's own uid if the body is its own, and else one that is the same on each try.
    pub(crate) uid: Uid,
    pub(super) mark: String,
}

impl Outgoing {
    /// For how many milliseconds it is still good, and at least one, if it expires.
    pub(crate) fn lifetime(&self, now: Timestamp) -> Option<u64> {
        self.event.expires.map(|expires| (expires - now).max(1).unsigned_abs())
    }
}

impl Broker {
    /// `headers` are the message's own so far.
    pub(in crate::broker) fn outgoing(
        &self,
        notification: &Notification,
        (content_type, body): (String, Bytes),
        mut headers: Vec<(String, String)>,
    ) -> Outgoing {
        let (event, Cursor { store, journal, .. }) = (&notification.event, notification.cursor);
        let is_own = notification.made().is_none() && body == event.body;
        let (uid, origin) = match is_own {
            true => (event.uid, self.origin_of(event)),
            false => {
                (event.uid.derive([store, journal].map(u64::to_be_bytes).as_flattened(), 0), self.name())
            }
        };
        let (hops, trail) = (event.hops.saturating_add(1), self.trail_through(event, journal));
        let mark = Mark { uid, origin, hops, digest: Mark::digest_of(&body), trail }.text();

        let correlation_id = correlation_id(&headers).map(str::to_owned);
        let reply_to =
            headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(REPLY_TO)).map(|it| it.1.clone());
        let reserved = [CORRELATION_ID, REPLY_TO, ID, MARK, UID];
        headers.retain(|(name, _)| !reserved.iter().any(|own| own.eq_ignore_ascii_case(name)));
        headers.extend(is_own.then(|| (ID.to_owned(), event.id.clone())));
        headers.extend([(UID.to_owned(), uid.to_string()), (MARK.to_owned(), mark.clone())]);
        let (event, rows) = (event.clone(), notification.bindings().cloned());
        Outgoing { event, content_type, body, headers, correlation_id, reply_to, rows, uid, mark }
    }
}
