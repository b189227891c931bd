//! What a desk knows of its subscription, which it reads again only after a change.

use std::sync::Arc;

use super::Desk;
use crate::broker::BrokerError;
use crate::broker::delivery::destination::Destination;
use crate::broker::filters::Screen;
use crate::broker::subscriptions::stored_subscription;
use crate::store::StoredSubscription;

/// The subscription as it was when the count of changes stood at `changes`.
#[derive(Clone)]
pub(super) struct Standing {
    pub(super) changes: Option<u64>,
    pub(super) subscription: Arc<StoredSubscription>,
    /// None while it is paused, or if it is only read.
    pub(super) destination: Option<Arc<Destination>>,
    /// The filters on the way to that.
    pub(super) screen: Option<Arc<Screen>>,
    /// That of a KnowNow route. If its `to` is a topic, this is its destination too.
    pub(super) rewriter: Option<Arc<Destination>>,
    pub(super) topic: Option<Arc<str>>,
    /// Whether it is forwarded to that with no try.
    pub(super) is_local: bool,
    pub(super) may_have_candidates: bool,
}

impl Desk {
    /// None once it is deleted.
    pub(super) fn standing(&mut self) -> Result<Option<Standing>, BrokerError> {
        let changes = self.broker.changes.settled();
        if changes.is_none() || self.standing.as_ref().is_none_or(|standing| standing.changes != changes) {
            let Some(subscription) = self.broker.store.subscription_of(self.journal)? else {
                return Ok(None);
            };
            let keys = stored_subscription(&subscription.revision)?;
            let damaged = |cause: String| BrokerError::damaged("a subscription's destination", cause);
            let rewriter = Destination::rewriter_of(&keys).map_err(damaged)?.map(Arc::new);
            let topic = keys.to_topic().map(Arc::<str>::from);
            let is_local = topic.is_some() && rewriter.is_none();
            let mut destination =
                Destination::of(&keys, &self.broker).map_err(damaged)?.map(Arc::new).or(rewriter.clone());
            if destination.is_some() && self.broker.pause_of(&subscription)?.is_some() {
                destination = None;
            }
            self.turns = destination.as_ref().map(|to| self.broker.delivery.slots.turns(to.server()));
            let screen =
                if destination.is_some() { Screen::of(&subscription, &keys)?.map(Arc::new) } else { None };
            let revisions = self.broker.revisions(&subscription, subscription.decided)?;
            let may_have_candidates = revisions.iter().any(|revision| revision.has_candidates)
                || self.broker.roster.fills.has(self.journal);
            let subscription = Arc::new(subscription);
            self.standing = Some(Standing {
                changes,
                subscription,
                destination,
                screen,
                rewriter,
                topic,
                is_local,
                may_have_candidates,
            });
        }
        Ok(self.standing.clone())
    }
}
