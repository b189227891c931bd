//! Matching lifted events, and packing them for the writer.

use std::sync::Arc;

use super::elsewhere::{Deferred, Found};
use super::filters::{Passage, Sieve, Way};
use super::knowledge::Index;
use super::requests::Choice;
use super::routes::{Fan, Spreader};
use super::{Broker, BrokerError, Publication};
use crate::lift::Event;
use crate::matcher::Matches;
use crate::pattern::Route;
use crate::store::{
    CANDIDATE, Entry, Envelope, MatchSet, Matched, NewEvent, Pack, Packer, RevisionId, Timestamp, Uid,
};

/// Memory that one thread reuses from event to event.
#[derive(Default)]
pub(super) struct Scratch {
    pub(super) event: Event,
    matches: Matches,
    /// Apart, since each remembers which graphs its index reads.
    filtered: Matches,
    numbers: Vec<RevisionId>,
    graph: Vec<u8>,
}

/// What is known of an event once it is drafted.
pub(super) struct Added {
    pub(super) uid: Uid,
    /// Its topic, unless that is the publication's.
    pub(super) rerouted: Option<String>,
}

/// What an event came as. Filters do not change it, so a repeat is known whatever they make of it.
struct Identity {
    uid: Uid,
    has_own_id: bool,
    fingerprint: [u8; 32],
}

/// A revision that could not be decided on an event.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Undecided {
    /// The event's place among the drafts.
    pub(super) draft: usize,
    /// That of the copy that it was tried on.
    pub(super) envelope: Arc<Envelope>,
    pub(super) number: RevisionId,
    pub(super) detail: String,
}

/// Events that are matched, and have no position yet.
#[derive(Default)]
pub(super) struct Drafts {
    pub(super) packs: Vec<Pack>,
    /// In the order of their events.
    pub(super) undecided: Vec<Undecided>,
    /// Likewise.
    pub(super) fans: Vec<Fan>,
    /// Whether they were sent on by routes, and so may have been here before. Then each has a fan.
    pub(super) are_arrivals: bool,
    /// They do not repeat a version that was published before this time.
    pub(super) lapsed_before: Option<Timestamp>,
    /// The entries of those that are for later.
    pub(super) timers: Vec<Entry>,
}

impl Drafts {
    /// How many subscriptions each is known to match, beside the journal of what leaves for the mesh.
    pub(super) fn matched(&self, out: Option<RevisionId>) -> impl Iterator<Item = u64> {
        let mut fans = self.fans.iter().peekable();
        self.packs.iter().flat_map(Pack::members).enumerate().map(move |(draft, member)| {
            let leaves = || out.is_some_and(|out| member.matches.contains(out));
            fans.next_if(|fan| fan.draft == draft)
                .map_or_else(|| member.matches.rank(CANDIDATE) - u64::from(leaves()), Fan::matched)
        })
    }

    pub(super) fn append(&mut self, mut other: Self) {
        let before: usize = self.packs.iter().map(|pack| pack.members().len()).sum();
        other.undecided.iter_mut().for_each(|undecided| undecided.draft += before);
        other.fans.iter_mut().for_each(|fan| fan.draft += before);
        self.packs.append(&mut other.packs);
        self.undecided.append(&mut other.undecided);
        self.fans.append(&mut other.fans);
        self.timers.append(&mut other.timers);
    }
}

/// Finds drafts among their packs, in rising order.
#[derive(Default)]
pub(super) struct Members {
    pack: usize,
    first: usize,
}

impl Members {
    /// The places of the pack, and of the member in it.
    pub(super) fn find(&mut self, packs: &[Pack], draft: usize) -> (usize, usize) {
        while draft >= self.first + packs[self.pack].members().len() {
            self.first += packs[self.pack].members().len();
            self.pack += 1;
        }
        (self.pack, draft - self.first)
    }
}

/// Makes the drafts of one document. Whoever uses it holds the gate.
pub(super) struct Drafter<'a> {
    broker: &'a Broker,
    publication: &'a Publication,
    /// The publisher, or the owner of the route that brings a copy.
    pub(super) sender: &'a str,
    time: Timestamp,
    pub(super) is_transient: bool,
    pub(super) is_arrival: bool,
    /// Then it does not leave for the mesh again, though a route's copy of it may.
    pub(super) is_from_mesh: bool,
    is_filtered: bool,
    /// The revision that caused the events, which must not get them.
    pub(super) spared: Option<RevisionId>,
    /// That of an event which has one already.
    pub(super) uid: Option<Uid>,
    /// The handler of a request.
    pub(super) chosen: Option<Choice>,
    envelope: Option<Arc<Envelope>>,
    packer: Packer,
    spreader: Spreader,
    undecided: Vec<Undecided>,
    /// The numbers among those that are of the latest event.
    failed: MatchSet,
    deferred: Deferred,
    fans: Vec<Fan>,
    count: usize,
}

impl<'a> Drafter<'a> {
    pub(super) fn new(
        broker: &'a Broker,
        publication: &'a Publication,
        time: Timestamp,
        expected: usize,
    ) -> Self {
        if publication.expires.is_some() {
            broker.retention.expect_expiry(time);
        }
        let uid = publication.uid.filter(|_| expected == 1);
        Self {
            broker,
            publication,
            sender: publication.user(),
            time,
            is_transient: false,
            is_arrival: uid.is_some(),
            is_from_mesh: false,
            is_filtered: broker.topics.filters.bind(&publication.topic),
            spared: None,
            uid,
            chosen: None,
            envelope: None,
            packer: Packer::new(expected),
            spreader: Spreader::default(),
            undecided: Vec::new(),
            failed: MatchSet::new(),
            deferred: Deferred::default(),
            fans: Vec::new(),
            count: 0,
        }
    }

    /// Drafts the event that `scratch` holds, as the topic's filters leave it.
    pub(super) fn enter(&mut self, index: &Index, scratch: &mut Scratch) -> Result<Added, BrokerError> {
        let (identity, topic) = (self.identify(&mut scratch.event), self.publication.topic.as_str());
        let (uid, mut rerouted) = (identity.uid, None);
        if self.is_filtered
            && let Some(lists) = self.broker.topics.filters.lists()
        {
            let mut passage = Passage::new(
                self.broker,
                index,
                (uid, self.sender),
                (&mut scratch.event, &mut scratch.filtered),
            );
            let end = passage.enter(&lists, topic)?;
            rerouted = (end != topic).then(|| end.to_owned());
        }
        self.draft(index, scratch, identity, rerouted.as_deref())?;
        Ok(Added { uid, rerouted })
    }

    /// The same for an error report or a metadata event, which no filter may keep from its topic.
    pub(super) fn add_report(&mut self, index: &Index, scratch: &mut Scratch) -> Result<(), BrokerError> {
        let identity = self.identify(&mut scratch.event);
        self.draft(index, scratch, identity, None)
    }

    fn identify(&self, event: &mut Event) -> Identity {
        let uid = self.uid.unwrap_or_else(|| Uid::generate_for(self.time, self.count));
        let has_own_id = event.id().is_some_and(|id| self.uid.is_none() || id != uid.as_hex(&mut [0; _]));
        if !has_own_id {
            event.set_id(uid.as_hex(&mut [0; _]));
        }
        Identity { uid, has_own_id, fingerprint: event.fingerprint() }
    }

    fn draft(
        &mut self,
        index: &Index,
        scratch: &mut Scratch,
        Identity { uid, has_own_id, fingerprint }: Identity,
        rerouted: Option<&str>,
    ) -> Result<(), BrokerError> {
        let event = &scratch.event;
        event.freeze(&mut scratch.graph);
        let is_same = |envelope: &Arc<Envelope>| {
            envelope.content_type == event.content_type()
                && envelope.mapping.as_deref() == event.mapping()
                && envelope.headers == event.headers()
                && (!self.is_filtered || envelope.topic == rerouted.unwrap_or(&self.publication.topic))
        };
        let envelope =
            self.envelope.take().filter(is_same).unwrap_or_else(|| self.envelope_of(index, event, rerouted));

        self.failed.clear();
        let Self { broker, spared, undecided, failed, count: draft, chosen, deferred, is_from_mesh, .. } =
            self;
        let mut probe = Probe {
            broker,
            index,
            uid,
            draft: *draft,
            spared: *spared,
            is_from_mesh: *is_from_mesh,
            scratch,
            undecided,
            failed,
            chosen,
            deferred,
        };
        let matches = probe.matches(&envelope)?;
        let fan = self.spreader.spread(broker, (*draft, &envelope, &matches), self.is_arrival, &mut probe)?;
        let Scratch { event, graph, .. } = &*scratch;
        self.fans.extend(fan);
        let id = event.id().filter(|_| has_own_id);
        self.packer.push(&envelope, NewEvent { uid, id, graph, body: event.body(), fingerprint, matches });
        self.envelope = Some(envelope);
        self.count += 1;
        Ok(())
    }

    fn envelope_of(&self, index: &Index, event: &Event, rerouted: Option<&str>) -> Arc<Envelope> {
        let Publication { topic, expires, publisher, origin, hops, cause, via, .. } = self.publication;
        Arc::new(Envelope {
            topic: rerouted.unwrap_or(topic).to_owned(),
            time: self.time,
            expires: *expires,
            // A filter's transform may have changed it.
            publisher: if self.is_filtered {
                event.publisher().map(str::to_owned)
            } else {
                publisher.clone()
            },
            origin: origin.clone(),
            hops: *hops,
            cause: cause.clone(),
            via: via.clone(),
            deadline: self.publication.response.deadline(self.time),
            is_transient: rerouted
                .map_or(self.is_transient, |to| self.broker.topics.settings(to).is_transient()),
            headers: event.headers().to_vec(),
            content_type: event.content_type().to_owned(),
            mapping: event.mapping().map(str::to_owned),
            ontology: index.ontology,
        })
    }

    /// About how much memory the drafts take.
    pub(super) fn size(&self) -> usize {
        self.packer.size() + self.routed_size() + self.undecided.len() * 256
    }

    /// How much of that is for the copies that routes make.
    pub(super) fn routed_size(&self) -> usize {
        self.spreader.bytes
    }

    /// Where subscriptions are partitioned, it waits for the other brokers' matches.
    pub(super) fn finish(self) -> Result<Drafts, BrokerError> {
        let lapsed_before = self.broker.lapsed_before(self.publication, self.time);
        let Self { broker, packer, undecided, fans, is_arrival: are_arrivals, deferred, spared, .. } = self;
        let mut drafts = Drafts {
            packs: packer.finish(),
            undecided,
            fans,
            are_arrivals,
            lapsed_before,
            timers: Vec::new(),
        };
        broker.complete(&mut drafts, deferred, spared)?;
        Ok(drafts)
    }
}

/// Tries one event in each topic that it may reach.
pub(super) struct Probe<'a> {
    broker: &'a Broker,
    index: &'a Index,
    uid: Uid,
    draft: usize,
    spared: Option<RevisionId>,
    is_from_mesh: bool,
    scratch: &'a mut Scratch,
    undecided: &'a mut Vec<Undecided>,
    failed: &'a mut MatchSet,
    chosen: &'a mut Option<Choice>,
    deferred: &'a mut Deferred,
}

impl Probe<'_> {
    pub(super) fn matches(&mut self, envelope: &Arc<Envelope>) -> Result<Matched, BrokerError> {
        let (broker, Scratch { event, matches, numbers, .. }) = (self.broker, &mut *self.scratch);
        if event.topic() != Some(&envelope.topic) {
            event.set_topic(&envelope.topic);
        }
        let matched = self.index.matcher.matches(event, matches);
        matched.map_err(|error| BrokerError::Lift { place: String::new(), error })?;
        if !matches.spent().is_empty() {
            broker.charge_matching(matches.spent(), envelope);
        }
        matches.ids().clone_into(numbers);
        let mut failures = Vec::new();
        if !matches.failures().is_empty() {
            failures.extend(matches.failures().iter().map(|(number, error)| (*number, error.to_string())));
        }
        if !self.index.partition.is_whole() {
            let found = self.elsewhere(envelope)?;
            self.scratch.numbers.extend(found.numbers.iter());
            self.scratch.numbers.sort_unstable();
            self.scratch.numbers.dedup();
            failures.extend(found.failures);
        }
        let numbers = &mut self.scratch.numbers;
        if let Some(spared) = self.spared {
            numbers.retain(|number| number & !CANDIDATE != spared);
        }
        broker.roster.screen(numbers, envelope, &broker.access);
        broker.forestall(numbers, failures.iter().map(|(number, _)| *number));
        if !failures.is_empty() {
            let is_new = |number| self.failed.insert(number);
            self.undecided.extend(broker.failures(failures, (self.draft, envelope), is_new));
        }
        if broker.topics.has_requests() || envelope.deadline.is_some() {
            broker.assign(numbers, (self.uid, envelope), self.chosen);
        }
        if let Some(out) = broker.mesh.out()
            && (!self.is_from_mesh || envelope.via.is_some())
            && broker.leaves_for_mesh(envelope)
        {
            numbers.push(out);
        }
        Ok(Matched::of(numbers))
    }

    /// The other partitions' matches, if a choice hangs on them. Else they are added when the document is drafted.
    #[cold]
    fn elsewhere(&mut self, envelope: &Arc<Envelope>) -> Result<Found, BrokerError> {
        let (broker, Scratch { event, numbers, graph, .. }) = (self.broker, &*self.scratch);
        if !broker.roster.branches.has_any_of(numbers) && !broker.topics.is_for_requests(&envelope.topic) {
            self.deferred.add(self.index, self.draft, envelope);
            return Ok(Found::default());
        }
        let (uid, id, body, matches) = (self.uid, event.id(), event.body(), Matched::default());
        let event = NewEvent { uid, id, graph, body, fingerprint: [0; 32], matches };
        broker.match_one_elsewhere(self.index, event.alone(envelope))
    }

    /// Of the event's frozen graph and its body.
    pub(super) fn bytes(&self) -> usize {
        self.scratch.graph.len() + self.scratch.event.body().len()
    }

    /// `route` comes with its filters and its owner.
    pub(super) fn way<'r>(&mut self, route: (&'r Route, Option<&'r Sieve>, &str), from: &str) -> Way<'r> {
        let Scratch { event, filtered, .. } = &mut *self.scratch;
        self.broker.way(self.index, route, (self.uid, from), (event, filtered))
    }
}

impl Broker {
    /// The failures of those who may see the event.
    pub(super) fn failures(
        &self,
        failures: Vec<(RevisionId, String)>,
        (draft, envelope): (usize, &Arc<Envelope>),
        mut is_new: impl FnMut(RevisionId) -> bool,
    ) -> Vec<Undecided> {
        let mut seeing = failures.iter().map(|(number, _)| *number).collect();
        self.roster.screen(&mut seeing, envelope, &self.access);
        seeing.sort_unstable();
        (failures.into_iter())
            .filter(|(number, _)| seeing.binary_search(number).is_ok() && is_new(*number))
            .map(|(number, detail)| Undecided { draft, envelope: envelope.clone(), number, detail })
            .collect()
    }
}
