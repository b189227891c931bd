//! Matching one event in every topic that routes may take it to.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::table::{Enrolled, Routes};
use crate::broker::access::Action;
use crate::broker::drafts::Probe;
use crate::broker::filters::Way;
use crate::broker::{Broker, BrokerError};
use crate::graph::topic::is_mailbox;
use crate::store::{CANDIDATE, Envelope, Matched, Packer, RevisionId, Via};

const LEG_BYTES: usize = 2 * size_of::<(RevisionId, Leg)>();

/// The event in one topic.
#[derive(Serialize, Deserialize)]
pub(super) struct Stop {
    /// As the shortest way there leaves it.
    pub(super) envelope: Arc<Envelope>,
    /// With the routes, and with those that match at other stops too.
    pub(super) matches: Matched,
}

impl Stop {
    /// About how much memory it takes, with its copy of an event of so many bytes.
    fn size(&self, bytes: usize) -> usize {
        Packer::size_of_copy(&self.envelope, bytes) + self.matches.size()
    }
}

/// A route that closes.
pub(super) struct Leg {
    pub(super) route: Arc<Enrolled>,
    /// The stop at which its filters saw the event.
    pub(super) from: usize,
    /// None if a filter denies the event.
    pub(super) stop: Option<usize>,
}

pub(in crate::broker) struct Fan {
    /// The event's place among the drafts.
    pub(in crate::broker) draft: usize,
    /// The first is where the event is published. A mailbox has one for each route into it.
    pub(super) stops: Vec<Stop>,
    pub(super) legs: HashMap<RevisionId, Leg>,
    /// The journal of what leaves for the mesh. It gets each copy, since other brokers may want it in any one topic.
    pub(super) out: Option<RevisionId>,
}

impl Fan {
    /// The topics beyond the first.
    pub(in crate::broker) fn topics(&self) -> impl Iterator<Item = &str> {
        self.stops[1..].iter().map(|stop| stop.envelope.topic.as_str())
    }

    /// Those of the stop that has this very envelope.
    pub(in crate::broker) fn matches_in(&mut self, envelope: &Arc<Envelope>) -> Option<&mut Matched> {
        self.stops.iter_mut().find(|stop| Arc::ptr_eq(&stop.envelope, envelope)).map(|stop| &mut stop.matches)
    }

    /// How many subscriptions are known to match somewhere.
    pub(in crate::broker) fn matched(&self) -> u64 {
        let all = Matched::union(self.stops.iter().map(|stop| &stop.matches));
        all.rank(CANDIDATE) - u64::from(self.out.is_some_and(|out| all.contains(out)))
    }
}

/// A fan as a cluster's log holds it. A leg is its route's number, with `from` and `stop`.
#[derive(Serialize, Deserialize)]
pub(in crate::broker) struct SentFan {
    draft: usize,
    stops: Vec<Stop>,
    legs: Vec<(RevisionId, usize, Option<usize>)>,
}

impl From<Fan> for SentFan {
    fn from(Fan { draft, stops, legs, .. }: Fan) -> Self {
        Self {
            draft,
            stops,
            legs: legs.into_iter().map(|(number, leg)| (number, leg.from, leg.stop)).collect(),
        }
    }
}

impl SentFan {
    /// Whether they are in the order of so many drafts, and lead only to stops that they have.
    pub(in crate::broker) fn are_sound(fans: &[Self], drafts: usize) -> bool {
        let is_sound = |Self { draft, stops, legs }: &Self| {
            *draft < drafts
                && !stops.is_empty()
                && legs.iter().all(|(_, from, stop)| stop.unwrap_or(0).max(*from) < stops.len())
        };
        fans.is_sorted_by(|a, b| a.draft < b.draft) && fans.iter().all(is_sound)
    }

    /// None if a route is unknown. Neighbours share their envelopes again, and so their copies' packs.
    pub(in crate::broker) fn restore(sent: Vec<Self>, routes: &Routes) -> Option<Vec<Fan>> {
        let mut fans = Vec::<Fan>::with_capacity(sent.len());
        for Self { draft, mut stops, legs } in sent {
            for (stop, before) in stops.iter_mut().zip(fans.last().map_or(&[][..], |fan| &fan.stops)) {
                if stop.envelope == before.envelope {
                    stop.envelope = before.envelope.clone();
                }
            }
            let leg = |(number, from, stop)| Some((number, Leg { route: routes.get(number)?, from, stop }));
            fans.push(Fan {
                draft,
                stops,
                legs: legs.into_iter().map(leg).collect::<Option<_>>()?,
                out: None,
            });
        }
        Some(fans)
    }
}

/// The envelope of the copy that a route makes.
pub(super) fn onward(from: &Envelope, revision: RevisionId, route: &Enrolled, to: (&str, bool)) -> Envelope {
    let via = Via {
        revision,
        id: route.route.id.to_string(),
        from: from.topic.clone(),
        label: route.route.label.clone(),
    };
    let (topic, is_transient) = (to.0.to_owned(), to.1);
    Envelope {
        topic,
        is_transient,
        hops: from.hops.saturating_add(1),
        via: Some(Box::new(via)),
        deadline: None,
        ..from.clone()
    }
}

/// Makes the fans of one document.
#[derive(Default)]
pub(in crate::broker) struct Spreader {
    /// By route: the envelope that it last took, and the one that it gave. Copies that share one share a pack.
    envelopes: HashMap<RevisionId, [Arc<Envelope>; 2]>,
    /// About how much memory its fans take.
    pub(in crate::broker) bytes: usize,
}

impl Spreader {
    /// None if no route closes, unless one `is_needed`.
    pub(in crate::broker) fn spread(
        &mut self,
        broker: &Broker,
        (draft, envelope, matches): (usize, &Arc<Envelope>, &Matched),
        is_needed: bool,
        probe: &mut Probe<'_>,
    ) -> Result<Option<Fan>, BrokerError> {
        let routes = &broker.roster.routes;
        let mut found = routes.direct(matches, |_| true);
        if found.is_empty() && !is_needed {
            return Ok(None);
        }
        let first = Stop { envelope: envelope.clone(), matches: matches.clone() };
        let (event_bytes, most_bytes, mut waiting) = (probe.bytes(), broker.most_routed_bytes(), Vec::new());
        self.bytes += first.size(event_bytes);
        let mut fan = Fan { draft, stops: vec![first], legs: HashMap::default(), out: broker.mesh.out() };
        let mut by_topic = HashMap::<Box<str>, usize>::default();
        for at in 0.. {
            let from = fan.stops[at].envelope.clone();
            let closes = |route: &Enrolled| {
                broker.has_hops_left(&from)
                    && broker.access.may(&route.owner, Action::Publish, &route.route.to)
            };
            for (number, route) in found.into_iter().filter(|(_, route)| closes(route)) {
                if self.bytes > most_bytes {
                    waiting.push(number);
                    continue;
                }
                let stop = match probe.way((&route.route, route.sieve.as_deref(), &route.owner), &from.topic)
                {
                    Way::Journal => continue,
                    Way::Held => {
                        waiting.push(number);
                        continue;
                    }
                    Way::Denied => None,
                    Way::To(to) if broker.dooms(number, &route.route, &to) => continue,
                    Way::To(to) if to == envelope.topic => Some(0),
                    Way::To(to) if by_topic.contains_key(&*to) => Some(by_topic[&*to]),
                    Way::To(to) => {
                        by_topic.extend((!is_mailbox(&to)).then(|| (Box::from(&*to), fan.stops.len())));
                        let envelope = self.envelope(broker, &from, number, &route, &to);
                        let stop = Stop { matches: probe.matches(&envelope)?, envelope };
                        self.bytes += stop.size(event_bytes);
                        fan.stops.push(stop);
                        Some(fan.stops.len() - 1)
                    }
                };
                fan.legs.insert(number, Leg { route, from: at, stop });
                self.bytes += LEG_BYTES;
            }
            broker.queue_routes(&std::mem::take(&mut waiting));
            let Some(next) = fan.stops.get(at + 1) else { break };
            found = routes.direct(&next.matches, |number| !fan.legs.contains_key(&number));
        }
        Ok(Some(fan))
    }

    fn envelope(
        &mut self,
        broker: &Broker,
        from: &Arc<Envelope>,
        number: RevisionId,
        route: &Enrolled,
        to: &str,
    ) -> Arc<Envelope> {
        if let Some([taken, given]) = self.envelopes.get(&number)
            && Arc::ptr_eq(taken, from)
            && given.topic == to
        {
            return given.clone();
        }
        let given = Arc::new(onward(from, number, route, (to, broker.topics.settings(to).is_transient())));
        self.envelopes.insert(number, [from.clone(), given.clone()]);
        given
    }
}
