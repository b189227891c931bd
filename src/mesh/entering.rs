//! Publishing here what has come through the mesh.

use std::sync::Arc;

use super::Node;
use super::trust::Member;
use crate::broker::BrokerError;
use crate::broker::gateways::{ERRORS, Miss, ORIGINAL_BYTES};
use crate::broker::mesh::{Signer, check_topic};
use crate::broker::peers::{Refusal, Transit, is_the_events};

/// What reports call the mesh, where they name a source.
const SOURCE: &str = "@mesh";

pub(super) struct Arrival {
    /// Of its parcel.
    pub(super) place: usize,
    pub(super) signer: Arc<Member>,
    pub(super) topic: String,
    pub(super) event: Transit,
}

/// Neighbours that have one publisher and one topic, and so are one write.
struct Run {
    publisher: String,
    topic: String,
    places: Vec<usize>,
    events: Vec<Transit>,
}

/// The name under which a member's events are published here.
pub(super) fn publisher_of(member: &Member) -> String {
    Signer { broker: &member.peer.to_string(), organisation: member.organisation.as_deref() }.publisher()
}

fn runs(arrivals: Vec<Arrival>) -> Vec<Run> {
    let (mut runs, mut last) = (Vec::<Run>::new(), None);
    for Arrival { place, signer, topic, event } in arrivals {
        let is_same = last.replace(signer.clone()).is_some_and(|last| Arc::ptr_eq(&last, &signer));
        match runs.last_mut().filter(|run| is_same && run.topic == topic) {
            Some(run) => {
                run.places.push(place);
                run.events.push(event);
            }
            None => runs.push(Run {
                publisher: publisher_of(&signer),
                topic,
                places: vec![place],
                events: vec![event],
            }),
        }
    }
    runs
}

impl Node {
    /// Gives the places of those that are to come again, unless all are. What this broker will never take is reported here.
    pub(super) async fn enter(self: &Arc<Self>, arrivals: Vec<Arrival>) -> Option<Vec<usize>> {
        if arrivals.is_empty() {
            return Some(Vec::new());
        }
        // Its own task, since a write holds its uids until it is synced, though the caller has left.
        let node = self.clone();
        tokio::spawn(async move { node.publish(runs(arrivals)).await }).await.ok()?
    }

    async fn publish(self: &Arc<Self>, runs: Vec<Run>) -> Option<Vec<usize>> {
        // All are queued before any is awaited, so that they share a sync.
        let queue = |node: &Arc<Self>| {
            let arrive = |Run { publisher, topic, events, .. }: &Run| {
                check_topic(topic)?;
                node.broker.arrive(Some(publisher), topic, events)
            };
            // After one that is to come again, the rest must not overtake it.
            let mut is_stopped = false;
            let in_order = |run: Run| {
                let stopped = || Err(BrokerError::Unavailable("an earlier event waits".into()));
                let arrived = if is_stopped { stopped() } else { arrive(&run) };
                is_stopped |= arrived.as_ref().is_err_and(|error| !is_the_events(error));
                (arrived, run)
            };
            Ok(Vec::from_iter(runs.into_iter().map(in_order)))
        };
        let mut unentered = Vec::new();
        for (arrived, Run { topic, places, events, .. }) in self.blocking(queue).await.ok()? {
            let refused = match arrived {
                Ok(arrived) => arrived.synced().await,
                Err(error) if is_the_events(&error) => {
                    Ok((0..events.len()).map(|index| Refusal { index, detail: error.to_string() }).collect())
                }
                Err(error) => Err(error),
            };
            let entered = match refused {
                Ok(refused) => self.report(topic, &events, refused).await,
                Err(error) => Err(error),
            };
            if let Err(error) = entered {
                tracing::debug!("events of the mesh cannot be published now: {error}");
                unentered.extend(places);
            }
        }
        Some(unentered)
    }

    async fn report(
        self: &Arc<Self>,
        topic: String,
        events: &[Transit],
        refused: Vec<Refusal>,
    ) -> Result<(), BrokerError> {
        self.meters.entered.inc_by((events.len() - refused.len()) as u64);
        let miss = |Refusal { index, detail }| {
            let event = events[index].clone().abridged(ORIGINAL_BYTES);
            Miss { detail, hops: event.hops, trail: None, event: Some(serde_json::json!(event)) }
        };
        let misses = Vec::from_iter(refused.into_iter().map(miss));
        if misses.is_empty() {
            return Ok(());
        }
        let report = move |node: &Arc<Self>| node.broker.report_misses(SOURCE, (&topic, ERRORS), &misses);
        self.blocking(report).await?.synced().await
    }
}
