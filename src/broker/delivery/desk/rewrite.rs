//! An entry of a route that has a [`Rewriter`](super::super::rewriter::Rewriter) takes two tries: one for its
//! new payload, and one for its destination.

use std::sync::Arc;

use bytes::Bytes;

use super::{Desk, Standing};
use crate::broker::delivery::destination::Destination;
use crate::broker::delivery::unsent::Unsent;
use crate::broker::mesh::Signer;
use crate::broker::notification::Notification;
use crate::broker::reports::Stage;
use crate::broker::{Broker, BrokerError, Publication};
use crate::lift::Event;
use crate::store::{Envelope, MatchSet, StoredEvent};

impl Desk {
    /// Where the entry goes next, and as what. None if it is settled.
    pub(super) fn rewrite(
        &mut self,
        destination: Arc<Destination>,
        mut entry: Notification,
    ) -> Result<Option<(Arc<Destination>, Notification)>, BrokerError> {
        let Some(Standing { rewriter: Some(rewriter), subscription, topic, .. }) = self.standing.clone()
        else {
            return Ok(Some((destination, entry)));
        };
        if let Some(topic) = &topic
            && self.broker.poison_if_dead_end(&subscription, topic)?
        {
            return Ok(None);
        }
        let event = entry.event.clone();
        let Some((_, payload)) = self.rewritten.clone().filter(|(position, _)| *position == event.position)
        else {
            return Ok(Some((rewriter, entry)));
        };
        match (self.broker.with_payload(&event, payload), topic) {
            (Ok(changed), None) => {
                entry.event = Arc::new(changed);
                return Ok(Some((destination, entry)));
            }
            (Ok(changed), Some(topic)) => {
                self.write()?;
                self.broker.divert(self.journal, event.clone(), &topic, &changed)?;
                self.settled = event.position;
                self.tell_publishers();
            }
            (Err(error), _) => self.pass_over(event, Unsent::of(error, Stage::Transform)?),
        }
        Ok(None)
    }

    /// Those who wait for such a route look at its progress again.
    pub(super) fn tell_publishers(&self) {
        if let Some(Standing { rewriter: Some(_), subscription, .. }) = &self.standing {
            self.broker.wakeups.wake([&MatchSet::from_iter([subscription.revision.id])]);
        }
    }
}

impl Broker {
    fn with_payload(&self, event: &StoredEvent, body: Bytes) -> Result<StoredEvent, BrokerError> {
        let publication =
            Publication { topic: event.topic.clone(), is_verbatim: true, ..Publication::default() };
        let (mappings, mut lifted, mut graph) = (self.knowledge.mappings(), Event::default(), Vec::new());
        let read =
            mappings.read(&publication.document(&body, event.time)).and_then(|it| it.lift(0, &mut lifted));
        read.map_err(|error| BrokerError::Lift { place: String::new(), error })?;
        lifted.freeze(&mut graph);
        let envelope = Arc::new(Envelope {
            content_type: lifted.content_type().to_owned(),
            mapping: lifted.mapping().map(str::to_owned),
            publisher: Signer::left_out(event.publisher.as_deref()).map(str::to_owned),
            ..Envelope::clone(event)
        });
        Ok(StoredEvent { envelope, body, graph: graph.into(), ..event.clone() })
    }
}
