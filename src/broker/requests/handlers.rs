//! Which subscriptions could handle a request, and which rules make up flows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};

use super::seats::Post;
use crate::broker::Broker;
use crate::broker::access::Action;
use crate::graph::topic::{has_wildcard, topic_matches};
use crate::pattern::{Onward, Pattern};
use crate::store::{MatchSet, RevisionId};

/// Flows depend on permissions too, whose changes nothing tells of.
const FLOWS_LIFE: Duration = Duration::from_secs(10);
pub(super) const EVERYTHING: &str = "/#";

/// The order in which handlers are considered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Exact,
    Wildcard,
    Flow,
    /// It may never have been meant for requests, so it takes none from a flow.
    NoTopic,
    /// A subscription that is between two pulls.
    Expected,
}

/// What a subscription can do for a request.
#[derive(Clone, Default)]
pub(in crate::broker) struct Part {
    /// None unless it can be a listener.
    rank: Option<Rank>,
    is_webhook: bool,
    step: Option<Arc<Step>>,
}

/// A rule that may be in a flow.
struct Step {
    source: Box<str>,
    onward: Onward,
    /// Where its own filters may send an event instead.
    reroutes: Vec<Box<str>>,
}

impl Part {
    pub(in crate::broker) fn of(pattern: &Pattern) -> Self {
        let (source, onward) = (pattern.topic().unwrap_or(EVERYTHING), pattern.onward());
        let is_step = !matches!(onward, Onward::Read | Onward::Away | Onward::Webhook { reply_to: None });
        let step = || Step {
            source: source.into(),
            onward: onward.clone(),
            reroutes: pattern.filters().iter().flat_map(|filters| filters.targets()).map(Box::from).collect(),
        };
        let is_webhook = matches!(onward, Onward::Webhook { .. });
        let rank = match pattern.topic() {
            _ if !is_webhook && !matches!(onward, Onward::Read) => None,
            Some(EVERYTHING) => None,
            Some(filter) if has_wildcard(filter) => Some(Rank::Wildcard),
            Some(_) => Some(Rank::Exact),
            None => Some(Rank::NoTopic),
        };
        Self { rank, is_webhook, step: is_step.then(step).map(Arc::new) }
    }

    pub(super) fn is_listener(&self) -> bool {
        self.rank.is_some()
    }
}

/// By the numbers in the matcher.
#[derive(Default)]
pub(in crate::broker) struct Handlers {
    known: RwLock<Known>,
    flows: Mutex<Option<(Instant, Arc<MatchSet>)>>,
    /// Of the webhooks that have had a request.
    posts: Mutex<HashMap<RevisionId, Arc<Post>>>,
}

#[derive(Default)]
struct Known {
    exact: MatchSet,
    wildcard: MatchSet,
    no_topic: MatchSet,
    /// Those of the three that are not read.
    webhooks: MatchSet,
    /// Each with its owner.
    steps: HashMap<RevisionId, (Arc<Step>, Arc<str>)>,
}

impl Known {
    fn rank(&self, number: RevisionId) -> Option<Rank> {
        [(&self.exact, Rank::Exact), (&self.wildcard, Rank::Wildcard), (&self.no_topic, Rank::NoTopic)]
            .into_iter()
            .find_map(|(numbers, rank)| numbers.contains(number).then_some(rank))
    }
}

/// A match that is a listener, if it is there now.
pub(super) struct Candidate {
    pub(super) number: RevisionId,
    pub(super) rank: Rank,
    pub(super) is_webhook: bool,
}

/// The handlers among an event's matches.
#[derive(Default)]
pub(super) struct Candidates {
    pub(super) listeners: Vec<Candidate>,
    pub(super) flow: Vec<RevisionId>,
}

impl Handlers {
    pub(in crate::broker) fn enrol(&self, number: RevisionId, owner: &Arc<str>, part: Part) {
        if let Some(rank) = part.rank {
            let known = &mut *self.known.write();
            match rank {
                Rank::Exact => known.exact.insert(number),
                Rank::Wildcard => known.wildcard.insert(number),
                _ => known.no_topic.insert(number),
            };
            if part.is_webhook {
                known.webhooks.insert(number);
            }
        }
        if let Some(step) = part.step {
            self.known.write().steps.insert(number, (step, owner.clone()));
            self.forget_flows();
        }
    }

    pub(in crate::broker) fn strike(&self, number: RevisionId) {
        let mut known = self.known.write();
        known.exact.remove(number);
        known.wildcard.remove(number);
        known.no_topic.remove(number);
        let (was_webhook, was_step) = (known.webhooks.remove(number), known.steps.remove(&number).is_some());
        drop(known);
        if was_webhook {
            self.posts.lock().remove(&number);
        }
        if was_step {
            self.forget_flows();
        }
    }

    pub(in crate::broker) fn forget_flows(&self) {
        *self.flows.lock() = None;
    }

    /// Those that can be listeners.
    pub(super) fn webhooks(&self) -> Vec<RevisionId> {
        self.known.read().webhooks.iter().collect()
    }

    pub(super) fn post_of(&self, webhook: RevisionId) -> Arc<Post> {
        self.posts.lock().entry(webhook).or_insert_with(|| Post::of_webhook(webhook)).clone()
    }
}

/// The `topic` keys of the rules that are known to lead to a reply.
#[derive(Default)]
struct Inlets<'a> {
    exact: HashSet<&'a str>,
    /// Each with its owner, who may see less than it covers.
    filters: Vec<(&'a str, &'a str)>,
}

impl Broker {
    /// Takes the handlers out of `numbers`, and leaves those who only watch.
    pub(super) fn take_candidates(&self, numbers: &mut Vec<RevisionId>) -> Candidates {
        let (flows, mut found) = (self.flows(), Candidates::default());
        let known = self.roster.handlers.known.read();
        numbers.retain(|&number| {
            if flows.contains(number) {
                found.flow.push(number);
            } else if let Some(rank) = known.rank(number) {
                found.listeners.push(Candidate { number, rank, is_webhook: known.webhooks.contains(number) });
            } else {
                return true;
            }
            false
        });
        found
    }

    /// The rules from which a chain leads to `"to": "reply"`.
    pub(super) fn flows(&self) -> Arc<MatchSet> {
        let mut flows = self.roster.handlers.flows.lock();
        flows.take_if(|(found, _)| found.elapsed() > FLOWS_LIFE);
        flows.get_or_insert_with(|| (Instant::now(), Arc::new(self.find_flows()))).1.clone()
    }

    /// The rules of flows that take the topic's events.
    pub(super) fn flows_out_of(&self, topic: &str) -> Vec<RevisionId> {
        let flows = self.flows();
        let steps = &self.roster.handlers.known.read().steps;
        let takes =
            |number: &_| steps.get(number).is_some_and(|(step, _)| topic_matches(&step.source, topic));
        flows.iter().filter(takes).collect()
    }

    /// Backwards from the replies, a step at a time.
    fn find_flows(&self) -> MatchSet {
        let known = self.roster.handlers.known.read();
        let (mut newest, mut rest): (Vec<_>, Vec<_>) =
            known.steps.iter().partition(|(_, (step, _))| matches!(step.onward, Onward::Reply));
        let mut flows = MatchSet::new();
        while !newest.is_empty() {
            let mut inlets = Inlets::default();
            for (number, (step, owner)) in newest {
                flows.insert(*number);
                if has_wildcard(&step.source) {
                    inlets.filters.push((&step.source, owner));
                } else {
                    inlets.exact.insert(&step.source);
                }
            }
            (newest, rest) = rest.into_iter().partition(|(_, (step, _))| self.leads_into(step, &inlets));
        }
        flows
    }

    /// A rule with a wildcard is given no benefit of the doubt, or each audit route would be in a flow.
    fn leads_into(&self, step: &Step, inlets: &Inlets<'_>) -> bool {
        let names_one_topic = !has_wildcard(&step.source);
        let to: &str = match &step.onward {
            Onward::Topic { may_be_any: true, .. } if names_one_topic => return true,
            Onward::Topic { to, .. } | Onward::Webhook { reply_to: Some(to) } => to,
            _ => return false,
        };
        let is_inlet = |topic: &str| {
            inlets.exact.contains(topic)
                || inlets.filters.iter().any(|&(filter, owner)| {
                    (names_one_topic || filter != EVERYTHING)
                        && topic_matches(filter, topic)
                        && self.access.may(owner, Action::Subscribe, topic)
                })
        };
        let lists = self.topics.filters.lists();
        std::iter::once(to).chain(step.reroutes.iter().map(|topic| &**topic)).any(|topic| {
            let sieve = lists.as_ref().and_then(|lists| lists.of(topic));
            is_inlet(topic) || sieve.is_some_and(|sieve| sieve.filters.targets().any(is_inlet))
        })
    }
}
