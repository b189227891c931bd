//! Where an event came from, and what became of it. Nothing is written for a trace: it is read from the index
//! of uids, the match sets, the index of causes, and the subscriptions' progress.

mod matches;

use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use self::matches::Match;
use super::access::{ANONYMOUS, Action};
use super::mesh::Signer;
use super::timers::Timer;
use super::{Broker, BrokerError, clock};
use crate::store::{Cause, Position, RevisionId, StoredEvent, StoredSubscription, Uid};

/// The most that one list of a trace holds.
const MOST_LISTED: usize = 1000;

#[derive(Serialize)]
pub(crate) struct Trace {
    #[serde(flatten)]
    event: Node,
    /// From its own cause back to the root, as far as the caller can follow.
    causes: Vec<Node>,
    root: Option<Uid>,
    copies: Vec<RouteCopy>,
    matches: Vec<Match>,
    outputs: Vec<Node>,
    reports: Vec<Report>,
    truncated: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Presence {
    Published,
    Waiting,
    /// It is not kept, or the caller may not see it.
    Unknown,
}

/// An event, or a timer that will be one.
#[derive(Serialize)]
struct Node {
    uid: Uid,
    state: Presence,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    due: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hops: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signer: Option<serde_json::Value>,
    /// The subscription that made it.
    #[serde(flatten)]
    maker: Option<Named>,
    #[serde(skip)]
    cause: Option<Box<Cause>>,
}

#[derive(Clone, Serialize)]
struct Named {
    subscription: String,
    owner: Option<String>,
}

impl Named {
    fn of(StoredSubscription { name, .. }: &StoredSubscription) -> Self {
        Self { subscription: name.id.clone(), owner: Some(name.owner.clone()).filter(|it| it != ANONYMOUS) }
    }
}

#[derive(Serialize)]
struct RouteCopy {
    topic: String,
    time: String,
    /// None if the caller may not see it there.
    from: Option<String>,
    #[serde(flatten)]
    route: Option<Named>,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    node: Node,
    #[serde(flatten)]
    fault: Fault,
}

/// The part of a report's body that a trace repeats.
#[derive(Default, Serialize, Deserialize)]
struct Fault {
    stage: String,
    detail: String,
}

/// What was made of an event.
#[derive(Default)]
struct Effects {
    outputs: Vec<Node>,
    reports: Vec<Report>,
    is_truncated: bool,
}

/// Reads for one caller.
#[derive(Clone, Copy)]
struct Tracer<'a> {
    broker: &'a Broker,
    user: &'a str,
}

impl Broker {
    pub(crate) fn trace(&self, user: &str, uid: &str) -> Result<Trace, BrokerError> {
        let found = uid.parse::<Uid>().ok().filter(|uid| *uid != Cause::NO_EVENT);
        let trace = found.map(|uid| Tracer { broker: self, user }.trace(uid)).transpose()?;
        let tells = |trace: &Trace| {
            trace.event.state != Presence::Unknown || !trace.outputs.is_empty() || !trace.reports.is_empty()
        };
        trace.filter(tells).ok_or_else(|| {
            BrokerError::NotFound(format!("there is no event with the uid {uid:?}, or it is no longer kept"))
        })
    }
}

impl Tracer<'_> {
    fn trace(self, uid: Uid) -> Result<Trace, BrokerError> {
        let store = &*self.broker.store;
        // A timer is read before its event, and progress before effects, so that nothing falls between them.
        let timer = Timer::load(store, uid)?.filter(|timer| self.broker.may_see_timer(self.user, timer));
        let mut kept = Vec::new();
        for visit in store.visits(uid)? {
            kept.extend(store.event(visit.position)?.filter(|event| self.sees(event)));
            if kept.len() > MOST_LISTED {
                break;
            }
        }
        let has_more_copies = kept.len() > MOST_LISTED;
        kept.truncate(MOST_LISTED);
        let event = match (kept.first(), timer) {
            (Some(first), _) => self.published(first)?,
            (None, Some(timer)) => self.waiting(timer)?,
            (None, None) => Node::unknown(uid),
        };
        let (found, has_more_matches) = self.matched(&kept)?;
        let effects = self.effects(uid)?;
        let matches = found.into_iter().map(|found| self.outcome(found, &kept, &effects));
        Ok(Trace {
            causes: self.causes(&event)?,
            root: self.root(&event)?,
            event,
            copies: self.copies(&kept)?,
            matches: matches.collect::<Result<_, _>>()?,
            truncated: has_more_copies || has_more_matches || effects.is_truncated,
            outputs: effects.outputs,
            reports: effects.reports,
        })
    }

    fn sees(self, event: &StoredEvent) -> bool {
        !event.has_expired(clock::now()) && self.broker.access.may_see(self.user, event)
    }

    /// A subscription is shown to its owner, and to the administrators of a topic where it acts.
    fn subscription(
        self,
        number: RevisionId,
        topic: &str,
    ) -> Result<Option<StoredSubscription>, BrokerError> {
        let is_shown = |subscription: &StoredSubscription| {
            subscription.name.owner == self.user
                || self.broker.access.may(self.user, Action::Administer, topic)
        };
        Ok(self.broker.store.subscription_of(number)?.filter(is_shown))
    }

    fn named(self, number: Option<RevisionId>, topic: &str) -> Result<Option<Named>, BrokerError> {
        let subscription = number.map(|number| self.subscription(number, topic)).transpose()?;
        Ok(subscription.flatten().as_ref().map(Named::of))
    }

    fn published(self, event: &StoredEvent) -> Result<Node, BrokerError> {
        Ok(Node {
            state: Presence::Published,
            id: Some(event.id.clone()),
            topic: Some(event.topic.clone()),
            time: Some(clock::format(event.time)),
            hops: Some(event.hops),
            signer: Signer::of(event).map(|signer| serde_json::json!(signer)),
            maker: self.named(event.cause.as_ref().map(|cause| cause.journal), &event.topic)?,
            cause: event.cause.clone(),
            ..Node::unknown(event.uid)
        })
    }

    fn waiting(self, timer: Timer) -> Result<Node, BrokerError> {
        Ok(Node {
            state: Presence::Waiting,
            due: Some(clock::format(timer.due)),
            hops: Some(timer.hops),
            maker: self.named(timer.cause.as_ref().map(|cause| cause.journal), &timer.topic)?,
            topic: Some(timer.topic),
            cause: timer.cause,
            ..Node::unknown(timer.uid)
        })
    }

    /// The copy at `position` if that can be had, else the first.
    fn find(self, uid: Uid, position: Position) -> Result<Option<Arc<StoredEvent>>, BrokerError> {
        let store = &self.broker.store;
        match store.event(position)?.filter(|event| event.uid == uid && self.sees(event)) {
            None => Ok(store.event_by_uid(uid, &|event| self.sees(event))?),
            found => Ok(found),
        }
    }

    fn causes(self, event: &Node) -> Result<Vec<Node>, BrokerError> {
        let mut causes = Vec::<Node>::new();
        // Each step is a hop, so no true chain is longer.
        while causes.len() <= usize::from(u8::MAX)
            && let Some(&Cause { uid, position, .. }) = causes.last().unwrap_or(event).cause.as_deref()
            && uid != Cause::NO_EVENT
        {
            let found = self.find(uid, position)?;
            causes.push(found.map_or(Ok(Node::unknown(uid)), |found| self.published(&found))?);
        }
        Ok(causes)
    }

    fn root(self, event: &Node) -> Result<Option<Uid>, BrokerError> {
        let Some(root) = event.cause.as_ref().map(|cause| cause.root).filter(|root| *root != Cause::NO_EVENT)
        else {
            return Ok((event.state != Presence::Unknown).then_some(event.uid));
        };
        let is_shown = !self.broker.access.has_secrets() || self.find(root, 0)?.is_some();
        Ok(is_shown.then_some(root))
    }

    fn copies(self, kept: &[Arc<StoredEvent>]) -> Result<Vec<RouteCopy>, BrokerError> {
        let (mut copies, mut topics) = (Vec::new(), HashSet::default());
        // One that is sent again is in its topic twice.
        for copy in kept.iter().filter(|copy| topics.insert(copy.topic.as_str())) {
            let Some(via) = &copy.via else { continue };
            copies.push(RouteCopy {
                topic: copy.topic.clone(),
                time: clock::format(copy.time),
                from: self
                    .broker
                    .access
                    .may(self.user, Action::Subscribe, &via.from)
                    .then(|| via.from.clone()),
                route: self.named(Some(via.revision), &via.from)?,
            });
        }
        Ok(copies)
    }

    fn effects(self, uid: Uid) -> Result<Effects, BrokerError> {
        let (store, mut effects) = (&self.broker.store, Effects::default());
        let timers = self.broker.timers_of(self.user, uid, MOST_LISTED + 1)?;
        let (mut listed, mut after) = (HashSet::default(), 0);
        while listed.len() <= MOST_LISTED {
            let positions = store.effects(uid, after, MOST_LISTED + 1 - listed.len())?;
            let Some(&last) = positions.last() else { break };
            after = last;
            for position in positions {
                let found =
                    store.event(position)?.filter(|event| self.sees(event) && listed.insert(event.uid));
                let Some(event) = found.filter(|_| listed.len() <= MOST_LISTED) else { continue };
                let node = self.published(&event)?;
                if event.report().is_some() {
                    let fault = serde_json::from_slice(&event.body).unwrap_or_default();
                    effects.reports.push(Report { node, fault });
                } else {
                    effects.outputs.push(node);
                }
            }
        }
        for timer in timers {
            if listed.insert(timer.uid) && listed.len() <= MOST_LISTED {
                effects.outputs.push(self.waiting(timer)?);
            }
        }
        Ok(Effects { is_truncated: listed.len() > MOST_LISTED, ..effects })
    }
}

impl Node {
    fn unknown(uid: Uid) -> Self {
        let state = Presence::Unknown;
        Self {
            uid,
            state,
            id: None,
            topic: None,
            time: None,
            due: None,
            hops: None,
            signer: None,
            maker: None,
            cause: None,
        }
    }

    /// Whether a subscription made it of the copy at this position.
    fn is_of(&self, journal: RevisionId, position: Position) -> bool {
        self.cause.as_ref().is_some_and(|cause| (cause.journal, cause.position) == (journal, position))
    }
}
