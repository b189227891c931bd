//! Whether anyone here takes a topic's events now, which is what discovery asks of each broker.

use super::handlers::EVERYTHING;
use crate::broker::access::{ANONYMOUS, Action};
use crate::broker::subscriptions::stored_subscription;
use crate::broker::{Broker, BrokerError};
use crate::graph::topic::topic_matches;
use crate::store::{CANDIDATE, RevisionId};

impl Broker {
    /// Refuses a user who has no business with the topic.
    pub(crate) fn check_discovery(&self, user: &str, topic: &str) -> Result<(), BrokerError> {
        match self.access.may(user, Action::Subscribe, topic) {
            true => Ok(()),
            false => self.access.check(user, Action::Publish, topic),
        }
    }

    /// Whether a request to the topic would find a handler, if its content suited. For a broadcast topic it is whether
    /// a stream, a pull, a webhook, a route or a rule that names it is at work. Its time follows the number of those,
    /// and not that of the subscriptions that nobody reads.
    pub(crate) fn handles(&self, topic: &str) -> Result<bool, BrokerError> {
        let is_for_requests = self.topics.is_for_requests(topic);
        let covers = |filter: Option<&str>| match filter {
            Some(filter) => filter != EVERYTHING && topic_matches(filter, topic),
            None => is_for_requests,
        };
        let may_see = |owner: &str| self.access.may(owner, Action::Subscribe, topic);
        let owner_may_see = |number| may_see(self.roster.owner(number).as_deref().unwrap_or(ANONYMOUS));

        let senders = if is_for_requests {
            if self.flows_out_of(topic).into_iter().any(owner_may_see) {
                return Ok(true);
            }
            self.roster.handlers.webhooks()
        } else {
            self.roster.sources.covering(topic)
        };
        for number in senders {
            if covers(self.roster.sources.of(number).as_deref())
                && owner_may_see(number)
                && let Some(subscription) = self.store.subscription_of(number & !CANDIDATE)?
                && self.is_sending(&subscription)?
            {
                return Ok(true);
            }
        }
        for (journal, owner) in self.requests.seats.taken() {
            if self.filter_of(journal)?.is_some_and(|filter| covers(filter.as_deref())) && may_see(&owner) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The `topic` of a live stream or of a subscription that is read, if there is such a one.
    fn filter_of(&self, journal: RevisionId) -> Result<Option<Option<String>>, BrokerError> {
        if let Some(pattern) = self.listeners.lock().get(&journal) {
            return Ok(Some(pattern.topic().map(str::to_owned)));
        }
        let Some(subscription) = self.store.subscription_of(journal)? else { return Ok(None) };
        let keys = stored_subscription(&subscription.revision)?;
        Ok(keys.to().is_none().then(|| keys.source()))
    }
}
