//! Drafting what a rule has made of one event: all of it, or none.

use std::time::Duration;

use crate::broker::access::ANONYMOUS;
use crate::broker::drafts::{Drafter, Drafts, Scratch};
use crate::broker::knowledge::Index;
use crate::broker::publish::MAX_EVENTS;
use crate::broker::{Broker, BrokerError, Publication, clock};
use crate::rules::{self, Output};
use crate::store::{Cause, StoredEvent, StoredSubscription};

/// A rule at work on one event.
pub(super) struct Firing<'a> {
    broker: &'a Broker,
    index: &'a Index,
    subscription: &'a StoredSubscription,
    event: &'a StoredEvent,
    scratch: Scratch,
    drafts: Drafts,
    size: usize,
    /// Of the events that were let into their topics.
    count: usize,
    denial: Option<BrokerError>,
}

impl<'a> Firing<'a> {
    pub(super) fn new(
        broker: &'a Broker,
        index: &'a Index,
        subscription: &'a StoredSubscription,
        event: &'a StoredEvent,
    ) -> Self {
        let (scratch, drafts) = Default::default();
        Self { broker, index, subscription, event, scratch, drafts, size: 0, count: 0, denial: None }
    }

    /// Gives the drafts and their size. `to` and `delay` are for the outputs that name none. The event counts as
    /// denied only if all that is made of it is.
    pub(super) fn draft(
        mut self,
        (to, delay): (&str, Option<Duration>),
        outputs: &[Output],
    ) -> Result<(Drafts, usize), BrokerError> {
        for run in outputs.chunk_by(|a, b| (&a.topic, a.delay) == (&b.topic, b.delay)) {
            let topic = run[0].topic.as_deref().unwrap_or(to);
            self.broker
                .check_publish(&self.subscription.name.owner, topic)
                .and_then(|()| match run[0].delay_over(delay) {
                    None => self.draft_run(&self.publication(topic), run),
                    Some(delay) => run.iter().try_for_each(|output| self.draft_later(topic, delay, output)),
                })
                .map_err(|error| error.at(format!("{topic} cannot take it: ")))?;
        }
        self.denial.filter(|_| self.count == 0).map_or(Ok((self.drafts, self.size)), Err)
    }

    /// With a delay and no transform, the output is a new event with the same body and graph.
    pub(super) fn hold_back(self, to: &str, delay: Duration) -> Result<(Drafts, usize), BrokerError> {
        self.broker.check_publish(&self.subscription.name.owner, to)?;
        let content_type = Some(self.event.content_type.clone());
        self.broker.draft_timer(
            Publication { content_type, ..self.publication(to) },
            (self.event, delay),
            None,
        )
    }

    fn draft_later(&mut self, topic: &str, delay: Duration, output: &Output) -> Result<(), BrokerError> {
        let common = self.publication(topic);
        let publication = Publication {
            content_type: Some(output.content_type.clone()),
            id: output.id.clone(),
            headers: output.headers_over(&common.headers),
            // The topic's mapping is that of the time when it is due.
            mapping: None,
            ..common
        };
        let (drafts, size) = self.broker.draft_timer(publication, (self.event, delay), Some(&output.body))?;
        self.drafts.append(drafts);
        (self.size, self.count) = (self.size + size, self.count + 1);
        self.check_room(0)
    }

    /// What all outputs to a topic have in common. The subscription's owner publishes them.
    fn publication(&self, topic: &str) -> Publication {
        let Self { broker, subscription, event, .. } = self;
        Publication {
            topic: topic.to_owned(),
            expires: event.expires,
            hops: event.hops + 1,
            mapping: broker.topics.settings(topic).mapping,
            headers: rules::inherited_headers(&event.headers, event.uid),
            publisher: Some(subscription.name.owner.clone()).filter(|owner| owner != ANONYMOUS),
            cause: Some(Box::new(Cause::of(event, subscription.journal))),
            ..Publication::default()
        }
    }

    /// Neighbours with the same headers share an envelope, as the events of one document do.
    fn draft_run(&mut self, publication: &Publication, outputs: &[Output]) -> Result<(), BrokerError> {
        let (broker, time, mappings) = (self.broker, clock::now(), self.broker.knowledge.mappings());
        let mut drafter = Drafter::new(broker, publication, time, outputs.len());
        drafter.is_transient = broker.topics.settings(&publication.topic).is_transient();
        (drafter.is_arrival, drafter.spared) = (true, Some(self.subscription.revision.id));
        let unread = |error| BrokerError::Lift { place: String::new(), error };
        for output in outputs {
            let headers = output.headers_over(&publication.headers);
            let document = publication
                .document(&output.body, time)
                .content_type(output.content_type.as_str())
                .id(output.id.as_deref())
                .headers(&headers);
            let batch = mappings.read(&document).map_err(unread)?;
            for at in 0..batch.len() {
                batch.lift(at, &mut self.scratch.event).map_err(unread)?;
                match drafter.enter(self.index, &mut self.scratch) {
                    Ok(_) => self.count += 1,
                    Err(denial @ BrokerError::Denied { .. }) => self.denial = Some(denial),
                    Err(error) => return Err(error),
                }
                self.check_room(drafter.size())?;
            }
        }
        self.size += drafter.size();
        self.drafts.append(drafter.finish()?);
        Ok(())
    }

    /// A rule may make as much of one event as a request may hold. Copies by routes count, up to their own limit.
    fn check_room(&self, more: usize) -> Result<(), BrokerError> {
        let most = self.broker.most_drafted_bytes() + self.broker.most_routed_bytes();
        if self.size + more <= most && self.count <= MAX_EVENTS {
            return Ok(());
        }
        Err(BrokerError::TooLarge(format!(
            "the outputs, with their graphs, are over the limit of {MAX_EVENTS} events or {most} bytes"
        )))
    }
}
