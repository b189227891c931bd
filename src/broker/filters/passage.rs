//! Taking one event through the filters on its way.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::Sieve;
use super::lists::Lists;
use crate::broker::access::{ANONYMOUS, Action};
use crate::broker::cursor::LIVE;
use crate::broker::knowledge::Index;
use crate::broker::mesh::Signer;
use crate::broker::{Broker, BrokerError, clock};
use crate::lift::{Document, Event, LiftError, LiftErrorKind, cloudevents};
use crate::matcher::Matches;
use crate::pattern::filter::{Effect, Filter, Label};
use crate::store::{Envelope, StoredEvent, Uid};
use crate::support::media_type::essence;

/// Which filter kept an event out.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Denial {
    /// That which the event was entering, or for a subscription's filter, leaving.
    pub(crate) topic: String,
    pub(crate) filter: Label,
    /// Whether no filter decided, and this is the allow that ends the list.
    #[serde(skip)]
    is_by_default: bool,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, filter, is_by_default } = self;
        match is_by_default {
            true => write!(f, "the event is denied in {topic}, since no filter allows it, down to {filter}"),
            false => write!(f, "the event is denied in {topic} by {filter}"),
        }
    }
}

/// An event that is not let through gives [`BrokerError::Denied`], [`BrokerError::NoModule`] or, if a filter
/// failed on it, [`BrokerError::Unprocessable`].
pub(in crate::broker) struct Passage<'a> {
    broker: &'a Broker,
    index: &'a Index,
    uid: Uid,
    /// The event's publisher, or the owner of the subscription that sends it on.
    sender: &'a str,
    event: &'a mut Event,
    matches: &'a mut Matches,
    /// The transforms so far. A reroute to a subtopic meets its own list again, and must not repeat them.
    applied: Vec<*const Filter>,
}

impl<'a> Passage<'a> {
    /// The event has its topic and its id.
    pub(in crate::broker) fn new(
        broker: &'a Broker,
        index: &'a Index,
        (uid, sender): (Uid, &'a str),
        (event, matches): (&'a mut Event, &'a mut Matches),
    ) -> Self {
        Self { broker, index, uid, sender, event, matches, applied: Vec::new() }
    }

    pub(super) fn has_transformed(&self) -> bool {
        !self.applied.is_empty()
    }

    /// Follows reroutes from a topic to the one that takes the event.
    pub(in crate::broker) fn enter<'t>(
        &mut self,
        lists: &'t Lists,
        mut topic: &'t str,
    ) -> Result<&'t str, BrokerError> {
        let mut left = Vec::new();
        loop {
            self.move_to(topic);
            let Some(sieve) = lists.of(topic) else { return Ok(topic) };
            let Some(to) = self.through(sieve)?.filter(|to| *to != topic) else { return Ok(topic) };
            left.push(topic);
            if left.contains(&to) {
                let way = left.join(" to ");
                return Err(BrokerError::Unprocessable(format!(
                    "filters reroute the event in a circle, from {way} and back to {to}"
                )));
            }
            self.broker.access.authorize(self.sender, Action::Publish, to)?;
            topic = to;
        }
    }

    pub(super) fn move_to(&mut self, topic: &str) {
        if self.event.topic() != Some(topic) {
            self.event.set_topic(topic);
        }
    }

    /// Runs one list, and gives the topic that it reroutes to, if it does.
    pub(super) fn through<'s>(&mut self, sieve: &'s Sieve) -> Result<Option<&'s str>, BrokerError> {
        let matcher = sieve.matcher(&self.broker.settings, self.index);
        let lift = |error| BrokerError::Lift { place: String::new(), error };
        matcher.matches(self.event, self.matches).map_err(lift)?;
        let mut next = 0;
        while let Some(number) = self.first_from(next) {
            let filter = &sieve.filters.all()[number as usize];
            next = number + 1;
            if self.applied.contains(&std::ptr::from_ref(filter)) || !self.confirms(number, filter)? {
                continue;
            }
            match &filter.effect {
                Effect::Allow => return Ok(None),
                Effect::Deny => return Err(self.denial(filter, false)),
                Effect::Reroute(to) => return Ok(Some(to)),
                Effect::Transform => {
                    self.transform(filter)?;
                    self.applied.push(filter);
                    matcher.matches(self.event, self.matches).map_err(lift)?;
                }
            }
        }
        sieve.filters.closing().map_or(Ok(None), |last| Err(self.denial(last, true)))
    }

    /// The next filter whose pattern matched, or could not be decided.
    fn first_from(&self, first: u64) -> Option<u64> {
        let undecided = self.matches.failures().iter().map(|(number, _)| number);
        self.matches.ids().iter().chain(undecided).copied().filter(|number| *number >= first).min()
    }

    fn confirms(&self, number: u64, filter: &Filter) -> Result<bool, BrokerError> {
        if let Some((_, cause)) = self.matches.failures().iter().find(|(failed, _)| *failed == number) {
            return Err(self.failure(filter, cause));
        }
        let Some(name) = &filter.module else { return Ok(true) };
        self.broker
            .settings
            .modules
            .test(name, self.uid, self.event)?
            .map_err(|cause| self.failure(filter, cause))
    }

    /// The event becomes what a subscription with the filter's keys would be sent.
    fn transform(&mut self, filter: &Filter) -> Result<(), BrokerError> {
        let (broker, old) = (self.broker, Arc::new(self.stored(Envelope::default())));
        let notification =
            broker.notification(broker.cursor(LIVE, 0), None, Some(&filter.pattern), old.clone())?;
        if let Some(cause) = notification.error() {
            return Err(self.failure(filter, cause));
        }
        let outputs = notification.outputs().unwrap_or_default();
        let [output] = &outputs[..] else {
            return Err(self.failure(filter, format_args!("it made {} outputs, not one", outputs.len())));
        };
        if output.topic.is_some() || output.id.is_some() || output.delay.is_some() {
            return Err(self.failure(filter, "a filter's output takes no `topic`, `id` or `delay`"));
        }
        let (content_type, body) = (output.content_type.as_str(), &output.body[..]);
        let is_alike = essence(content_type).eq_ignore_ascii_case(essence(&old.content_type));
        let mapping = broker.topics.settings(&old.topic).mapping.filter(|_| is_alike);
        let headers = output.headers_over(&cloudevents::headers_for_new_body(&old.headers));
        // Else a user could put words of their own under the name of any publisher whom they can read.
        let publisher = if self.sender == ANONYMOUS { old.publisher.as_deref() } else { Some(self.sender) };
        // With no id, which a CloudEvent would refuse.
        let document = Document::new(body)
            .content_type(content_type)
            .topic(old.topic.as_str())
            .time(clock::system_time(old.time))
            .publisher(Signer::left_out(publisher))
            .headers(&headers)
            .mapping(mapping.as_deref());
        let unread = |error: LiftError| match error.kind() {
            LiftErrorKind::Unavailable => BrokerError::Lift { place: String::new(), error },
            _ => failure(&old.topic, filter, format_args!("what it made cannot be read: {error}")),
        };
        let mappings = broker.knowledge.mappings();
        let batch = mappings.read(&document).map_err(unread)?;
        if batch.len() != 1 {
            return Err(self.failure(filter, format_args!("it made {} events, not one", batch.len())));
        }
        batch.lift(0, self.event).map_err(unread)?;
        self.event.set_id(&old.id);
        Ok(())
    }

    /// The event as it is now, with no position. What an [`Event`] does not hold comes from `rest`.
    pub(super) fn stored(&self, rest: Envelope) -> StoredEvent {
        let (event, mut graph) = (&*self.event, Vec::new());
        event.freeze(&mut graph);
        let age = event.time().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        let envelope = Envelope {
            topic: self.topic().to_owned(),
            time: clock::millis(age.unwrap_or_default()),
            publisher: event.publisher().map(str::to_owned),
            headers: event.headers().to_vec(),
            content_type: event.content_type().to_owned(),
            mapping: event.mapping().map(str::to_owned),
            ontology: self.index.ontology,
            ..rest
        };
        StoredEvent {
            position: 0,
            uid: self.uid,
            id: event.id().unwrap_or_default().to_owned(),
            envelope: Arc::new(envelope),
            body: event.body().to_vec().into(),
            graph: graph.into(),
        }
    }

    fn topic(&self) -> &str {
        self.event.topic().unwrap_or_default()
    }

    fn denial(&self, filter: &Filter, is_by_default: bool) -> BrokerError {
        let denial = Denial { topic: self.topic().to_owned(), filter: filter.label.clone(), is_by_default };
        BrokerError::Denied { place: String::new(), denial: Box::new(denial) }
    }

    fn failure(&self, filter: &Filter, cause: impl fmt::Display) -> BrokerError {
        failure(self.topic(), filter, cause)
    }
}

fn failure(topic: &str, filter: &Filter, cause: impl fmt::Display) -> BrokerError {
    BrokerError::Unprocessable(format!("{} failed on the event in {topic}: {cause}", filter.label))
}
