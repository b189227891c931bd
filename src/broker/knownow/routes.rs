//! Making, deleting and poisoning KnowNow routes.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::task::spawn_blocking;

use super::{Ending, ReplayLimits, name_of};
use crate::broker::subscriptions::stored_subscription;
use crate::broker::wakeups::Watch;
use crate::broker::{Broker, BrokerError, IfExists, clock};
use crate::graph::fields::{self, Fields, ID};
use crate::graph::topic::{is_mailbox, is_metadata};
use crate::pattern::{KnowNow, Route, Subscription};
use crate::store::{CANDIDATE, Name, RevisionId, StoredSubscription};

/// A route that is paused never ends its replay.
const REPLAY_PATIENCE: Duration = Duration::from_secs(60);
/// How long a status waits for transforms, which may be slow or another user's.
const TRANSFORM_PATIENCE: Duration = Duration::from_secs(5);
/// In a cluster, a route's courier may be another broker's and wake nobody here.
const GLANCE: Duration = Duration::from_millis(10);

pub(crate) struct NewRoute {
    pub(crate) root: String,
    pub(crate) source: String,
    /// A topic, or the URL of another host.
    pub(crate) to: String,
    /// The header for that host.
    pub(crate) authorization: Option<String>,
    /// With `kn_id`, and with the destination's URL as `kn_payload`.
    pub(crate) fields: Fields,
    pub(crate) filter: Option<String>,
    pub(crate) replay: Option<ReplayLimits>,
}

pub(crate) enum Routed {
    Made(RevisionId),
    /// The same one was there.
    Ignored,
}

impl NewRoute {
    fn subscription(self, id: &str) -> Result<Subscription, BrokerError> {
        let Self { root, source, to, authorization, fields, filter, replay } = self;
        let keys = json!({
            "id": id,
            "topic": source,
            "regex": filter,
            "replay": replay.map(|(last, max_age)| json!({"last": last, "max_age": max_age})),
            "format": (!to.starts_with('/')).then_some("knownow"),
            "to": to,
            "headers": authorization.map(|value| json!({"Authorization": value})),
            "knownow": KnowNow { root: Some(root), fields },
        });
        Subscription::from_json(keys.to_string().as_bytes())
            .map_err(|it| BrokerError::Invalid(it.to_string()))
    }
}

fn is_same_route(old: &Subscription, new: &Subscription) -> bool {
    fn compared(keys: &Subscription) -> impl Iterator<Item = (&String, &String)> {
        let all = keys.knownow().into_iter().flat_map(|knownow| &knownow.fields);
        // The payload is the destination, whose URL may be spelled in many ways.
        all.filter(|(name, _)| fields::is_compared(name) && *name != fields::PAYLOAD)
    }
    old.to() == new.to() && old.headers().eq(new.headers()) && compared(old).eq(compared(new))
}

impl Broker {
    pub(crate) fn make_route(self: &Arc<Self>, owner: &str, route: NewRoute) -> Result<Routed, BrokerError> {
        // Of two equal requests, the second must find the first one's route, or it would replay again.
        let _claim = self.knownow.making.claim(name_of(owner, &route.source, &route.fields[ID]));
        let (name, old) = self.find_route(owner, &route.source, &route.fields[ID])?;
        let if_exists = if route.replay.is_some() { IfExists::StartAfresh } else { IfExists::Replace };
        let new = route.subscription(&name.id)?;
        let prepared = self.prepare(owner, new.clone())?;
        let old = old.map(|old| stored_subscription(&old.revision)).transpose()?;
        if old.is_some_and(|old| is_same_route(&old, &new)) {
            return Ok(Routed::Ignored);
        }
        self.subscribe(owner, vec![prepared], if_exists)?;
        // Its replay may have poisoned it already.
        let made = self.store.subscriptions(&[&name])?.pop().flatten();
        Ok(Routed::Made(made.map_or(0, |made| made.revision.id)))
    }

    async fn await_courier(&self, watch: &mut Watch) {
        if self.is_clustered() {
            let _ = tokio::time::timeout(GLANCE, watch.woken()).await;
        } else {
            watch.woken().await;
        }
    }

    /// Returns once a route to a topic has forwarded its replay, or has ended.
    pub(crate) async fn replayed(&self, revision: RevisionId) {
        let mut watch = self.wakeups.watch(revision);
        let drained = async {
            while self.roster.routes.is_queued(revision) {
                self.await_courier(&mut watch).await;
            }
        };
        let _ = tokio::time::timeout(REPLAY_PATIENCE, drained).await;
    }

    /// Returns once the routes that transform a topic's events for other topics have done so with all so far.
    pub(crate) async fn transformed(self: &Arc<Self>, source: &str) {
        let (routes, head) = (self.roster.terms.indirect(source), self.store.head());
        if routes.is_empty() {
            return;
        }
        let done = async {
            for number in routes {
                let (mut watch, broker) = (self.wakeups.watch(number), self.clone());
                let is_behind = move || {
                    let route = broker.store.subscription_of(number).ok().flatten();
                    route
                        .is_some_and(|route| broker.unacknowledged(&route, head).is_ok_and(|count| count > 0))
                };
                while spawn_blocking(is_behind.clone()).await.unwrap_or(false) {
                    self.await_courier(&mut watch).await;
                }
            }
        };
        let _ = tokio::time::timeout(TRANSFORM_PATIENCE, done).await;
    }

    /// `fields` are the tombstone's, with the route's `kn_id`.
    pub(crate) fn delete_route(&self, owner: &str, source: &str, fields: Fields) -> Result<(), BrokerError> {
        self.access.check_filter(owner, Some(source))?;
        let _turn = self.begin_change()?;
        match self.find_route(owner, source, &fields[ID])? {
            (_, Some(found)) => self.delete(owner, &[found], &Ending(fields)),
            (_, None) => Ok(()),
        }
    }

    /// One that was made at `/v1` goes by its subscription's id.
    fn find_route(
        &self,
        owner: &str,
        source: &str,
        id: &str,
    ) -> Result<(Name, Option<StoredSubscription>), BrokerError> {
        let (derived, plain) = (name_of(owner, source, id), Name { owner: owner.into(), id: id.into() });
        for found in self.store.subscriptions(&[&derived, &plain])?.into_iter().flatten() {
            let keys = stored_subscription(&found.revision)?;
            if keys.to().is_some() && keys.source().as_deref() == Some(source) {
                return Ok((found.name.clone(), Some(found)));
            }
        }
        Ok((derived, None))
    }

    /// Whether KnowNow delivers nothing there. This does not block.
    pub(crate) fn is_dead_end(&self, topic: &str) -> bool {
        is_metadata(topic)
            || (is_mailbox(topic) && !self.roster.journals.is_alive(topic, self.knownow.linger))
    }

    /// For a publish: whether a KnowNow route leads nowhere. Then the event stays in its journal, and poisons it.
    pub(in crate::broker) fn dooms(&self, number: RevisionId, route: &Route, to: &str) -> bool {
        let is_doomed = route.label.is_some() && *route.to == *to && self.is_dead_end(to);
        if is_doomed {
            self.roster.terms.doom(number);
        }
        is_doomed
    }

    /// For a courier that has events for `topic`. Says whether the route is gone.
    pub(in crate::broker) fn poison_if_dead_end(
        &self,
        route: &StoredSubscription,
        topic: &str,
    ) -> Result<bool, BrokerError> {
        let is_doomed = || self.is_dead_end(topic) && self.roster.terms.has(route.revision.number());
        if !is_doomed() {
            return Ok(false);
        }
        // With the turn this broker knows of every tunnel.
        match self.take_turn()? {
            Some(_) if !is_doomed() => Ok(false),
            _turn => self.poison(route).map(|()| true),
        }
    }

    /// Any other subscription is left as it is.
    pub(in crate::broker) fn poison(&self, route: &StoredSubscription) -> Result<(), BrokerError> {
        let number = route.revision.number();
        if self.roster.terms.has(number) { self.end(number) } else { Ok(()) }
    }

    /// Deletes a subscription, unless it has been replaced.
    pub(super) fn end(&self, number: RevisionId) -> Result<(), BrokerError> {
        let _turn = self.begin_change()?;
        match self.store.subscription_of(number & !CANDIDATE)?.filter(|it| it.revision.number() == number) {
            Some(found) => self.delete(&found.name.owner.clone(), &[found], &Ending::default()),
            None => Ok(()),
        }
    }

    /// Couriers poison routes too, but a publisher is not to be answered before that.
    pub(super) fn end_due_routes(&self) -> Result<(), BrokerError> {
        let terms = &self.roster.terms;
        terms.expired(clock::now()).into_iter().try_for_each(|number| self.end(number))?;
        for number in terms.doomed() {
            if let Some(route) = self.store.subscription_of(number)?
                && let Some(to) = stored_subscription(&route.revision)?.to_topic()
                && self.backlog(&route)? > 0
            {
                self.poison_if_dead_end(&route, &to)?;
            }
            // Its courier may be deleting it just now.
            drop(self.changing.lock());
            terms.pardon(number);
        }
        Ok(())
    }
}
