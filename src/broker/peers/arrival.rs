//! Publishing what another broker has sent on. Each event is taken or refused by itself, in one write.

use super::identity::{Holds, Recalled};
use super::{Refusal, Transit};
use crate::broker::access::{ANONYMOUS, Action};
use crate::broker::drafts::{Drafter, Drafts, Scratch};
use crate::broker::knowledge::Index;
use crate::broker::mesh::{Signer, cause_from};
use crate::broker::publish::MAX_EVENTS;
use crate::broker::room::Share;
use crate::broker::writer::{Commit, Write};
use crate::broker::{Broker, BrokerError, Publication, TopicSettings, clock};
use crate::lift::{Document, Event, LiftError, LiftErrorKind};
use crate::store::Timestamp;

/// A refusal may quote the event, and an answer has many.
const DETAIL_CHARS: usize = 500;

/// Arrivals that wait for their sync. Until then they hold their uids, so this must not be dropped early.
pub(crate) struct Arrived {
    commit: Commit,
    refused: Vec<Refusal>,
    held: (Holds, Share),
}

impl Arrived {
    pub(crate) async fn synced(self) -> Result<Vec<Refusal>, BrokerError> {
        let Self { commit, refused, held: _held } = self;
        commit.synced().await.map(|()| refused)
    }
}

/// What the events of one shipment share. Whoever uses it holds the gate.
struct Dock<'a> {
    broker: &'a Broker,
    index: &'a Index,
    topic: &'a str,
    settings: &'a TopicSettings,
    publisher: Option<&'a str>,
    /// A graph that is not the body's would get an event past the topic's filters.
    takes_graphs: bool,
    /// Such an event was routed by the graph that its origin made, so no mapping here may give it another.
    is_from_mesh: bool,
    time: Timestamp,
    scratch: Scratch,
    holds: Holds,
    share: Share,
    /// Of the drafts of the events before.
    bytes: usize,
}

impl Broker {
    /// Whether anything could arrive. It is worth asking before a shipment is read.
    pub(crate) fn check_arrival(&self, publisher: Option<&str>, topic: &str) -> Result<(), BrokerError> {
        self.writer.check_room()?;
        self.check_publish(publisher.unwrap_or(ANONYMOUS), topic)
    }

    /// The event as a broker of the mesh would have it, for matching alone.
    pub(crate) fn preview(
        &self,
        topic: &str,
        transit: &Transit,
        event: &mut Event,
    ) -> Result<(), BrokerError> {
        let (publication, body) =
            (transit.publication(topic), transit.checked_body().map_err(BrokerError::Invalid)?);
        let document = publication.document(&body, clock::now());
        event.adopt(&self.knowledge.mappings(), &document, transit.mapping.as_ref()).map_err(unreadable)
    }

    /// The publisher is whoever brings the events, and never who they say. An error leaves all unpublished.
    pub(crate) fn arrive(
        &self,
        publisher: Option<&str>,
        topic: &str,
        events: &[Transit],
    ) -> Result<Arrived, BrokerError> {
        let mut is_counted = false;
        self.insist(|| {
            let arrived = self.try_arrive(publisher, topic, events, &mut is_counted)?;
            Ok(if self.is_clustered() {
                Arrived { commit: arrived.commit.confirmed()?, ..arrived }
            } else {
                arrived
            })
        })
    }

    fn try_arrive(
        &self,
        publisher: Option<&str>,
        topic: &str,
        events: &[Transit],
        is_counted: &mut bool,
    ) -> Result<Arrived, BrokerError> {
        let _assumed = self.assume_settings();
        self.check_arrival(publisher, topic)?;
        let user = publisher.unwrap_or(ANONYMOUS);
        let settings = self.topics.settings(topic);
        let gate = self.gate.publish(true);
        let index = self.knowledge.index();
        let mut dock = Dock {
            broker: self,
            index: &index,
            topic,
            settings: &settings,
            publisher,
            takes_graphs: !self.topics.filters.bind(topic)
                || self.access.may(user, Action::Administer, topic),
            is_from_mesh: Signer::named(user).is_some(),
            time: clock::now(),
            scratch: Scratch::default(),
            holds: Holds::new(&self.arriving),
            share: Share::default(),
            bytes: 0,
        };
        let (mut drafts, mut refused) = (Drafts { are_arrivals: true, ..Drafts::default() }, Vec::new());
        for (index, event) in events.iter().enumerate() {
            match dock.draft(event) {
                Ok(more) => drafts.append(more),
                Err(error) if is_the_events(&error) => {
                    refused.push(Refusal {
                        index,
                        detail: error.to_string().chars().take(DETAIL_CHARS).collect(),
                    });
                }
                Err(error) => return Err(error),
            }
        }
        let count: usize = drafts.packs.iter().map(|pack| pack.members().len()).sum();
        if !std::mem::replace(is_counted, true) {
            self.access.admit_events(user, count + refused.len())?;
        }
        let mut derived = Vec::new();
        for report in self.draft_match_reports(&index, &drafts) {
            let report = report?;
            dock.bytes += report.pack.size();
            dock.admit(0)?;
            derived.push(report);
        }
        let Dock { holds, share, bytes, .. } = dock;
        let commit = self.writer.write(Write { drafts, derived, bytes, ..Write::default() });
        drop(gate);
        Ok(Arrived { commit, refused, held: (holds, share) })
    }
}

/// Whether a fault is one event's own, so that the others can go ahead and a retry would not help.
pub(crate) fn is_the_events(error: &BrokerError) -> bool {
    match error {
        BrokerError::Lift { error, .. } => error.kind() != LiftErrorKind::Unavailable,
        BrokerError::Denied { .. }
        | BrokerError::Invalid(_)
        | BrokerError::Forbidden(_)
        | BrokerError::Unprocessable(_) => true,
        _ => false,
    }
}

fn unreadable(error: LiftError) -> BrokerError {
    BrokerError::Lift { place: String::new(), error }
}

impl Dock<'_> {
    fn draft(&mut self, transit: &Transit) -> Result<Drafts, BrokerError> {
        let (broker, body) = (self.broker, transit.checked_body().map_err(BrokerError::Invalid)?);
        let publication = Publication {
            mapping: self.settings.mapping.clone(),
            publisher: self.publisher.map(str::to_owned),
            cause: transit
                .trail
                .as_deref()
                .filter(|_| self.is_from_mesh || transit.has_come_back)
                .map(cause_from),
            ..transit.publication(self.topic)
        };
        let mut drafter = Drafter::new(broker, &publication, self.time, 1);
        drafter.is_from_mesh = self.is_from_mesh;
        drafter.is_transient = self.settings.is_transient();
        // The envelope of an event has been opened already, and its media type is no guess.
        let document = Document { is_data: transit.id.is_some(), ..publication.document(&body, self.time) };
        match broker.recall(transit, &body, self.topic)? {
            Recalled::Repeat => {
                broker.metrics.duplicates.inc();
                return Ok(Drafts::default());
            }
            // It keeps the graph that it has here, whatever a mapping would make of it now.
            Recalled::Elsewhere(kept) if self.takes_graphs => {
                self.scratch.event = broker.knowledge.mappings().new_event();
                self.scratch.event.thaw(&kept.graph, &document).map_err(unreadable)?;
                drafter.enter(self.index, &mut self.scratch)?;
            }
            _ => self.lift(transit, &document, &mut drafter)?,
        }
        self.admit(drafter.size())?;
        self.bytes += drafter.size();
        drafter.finish()
    }

    fn lift(
        &mut self,
        transit: &Transit,
        document: &Document<'_>,
        drafter: &mut Drafter<'_>,
    ) -> Result<(), BrokerError> {
        let mappings = self.broker.knowledge.mappings();
        let mapped = transit.mapping.as_ref().filter(|_| self.takes_graphs);
        if self.is_from_mesh || (transit.id.is_some() && (mapped.is_some() || document.is_unread())) {
            self.scratch.event.adopt(&mappings, document, mapped).map_err(unreadable)?;
            return self.add(transit, None, drafter);
        }
        let batch = mappings.read(document).map_err(unreadable)?;
        if batch.len() > MAX_EVENTS {
            let cause = format!("it holds {} events; the limit is {MAX_EVENTS}", batch.len());
            return Err(BrokerError::Unprocessable(cause));
        }
        for at in 0..batch.len() {
            let event = &mut self.scratch.event;
            batch.lift(at, event).map_err(unreadable)?;
            let is_whole = match (&transit.id, batch.len()) {
                (None, 1) => true,
                (Some(id), 1) if is_all_of(event, document) => {
                    event.set_id(id);
                    true
                }
                // A row or a graph was written anew, which must not make it another event.
                (Some(_), 1) if event.mapping().is_none() => {
                    event.adopt(&mappings, document, None).map_err(unreadable)?;
                    true
                }
                _ => false,
            };
            self.add(transit, (!is_whole).then_some(at), drafter)?;
        }
        Ok(())
    }

    /// Drafts the event in `scratch`, which is the one that came, or a `part` that it was split into.
    fn add(
        &mut self,
        transit: &Transit,
        part: Option<usize>,
        drafter: &mut Drafter<'_>,
    ) -> Result<(), BrokerError> {
        let event = &self.scratch.event;
        let uid = part.map_or(transit.uid, |at| transit.uid.derive(event.body(), at));
        drafter.uid = Some(self.broker.own_uid(uid, event, transit.expires, &mut self.holds)?);
        drafter.enter(self.index, &mut self.scratch)?;
        self.admit(drafter.size())
    }

    /// Makes room for the drafts so far, and for the `own` bytes of the event at hand.
    fn admit(&mut self, own: usize) -> Result<(), BrokerError> {
        let most = self.broker.most_drafted_bytes();
        let cause = |what| format!("{what} more than the limit of {most} bytes once lifted");
        if own > most {
            return Err(BrokerError::Unprocessable(cause("it takes")));
        } else if self.bytes + own > most {
            return Err(BrokerError::TooLarge(cause("the events take")));
        }
        self.broker.room.grow(&mut self.share, self.bytes + own, most.saturating_mul(2))
    }
}

fn is_all_of(event: &Event, document: &Document<'_>) -> bool {
    event.body() == document.bytes
        && Some(event.content_type()) == document.content_type
        && event.headers() == document.headers
}
