//! Giving an event in a request topic to one handler.

use std::sync::Arc;

use super::handlers::{Candidate, Candidates, Rank};
use super::request::Handler;
use super::seats::Post;
use crate::broker::Broker;
use crate::store::{CANDIDATE, Envelope, RevisionId, Uid};

/// Who got a request.
pub(in crate::broker) struct Choice {
    pub(super) handler: Handler,
    pub(super) post: Option<Arc<Post>>,
}

/// A number in the matcher, and the handler that it stands for.
type Listener = ((RevisionId, Handler), Arc<Post>);

impl Broker {
    /// Leaves one handler among an event's matches, if it is in a request topic. The routes of one publish
    /// share `chosen`, which is set for the request itself.
    pub(in crate::broker) fn assign(
        &self,
        numbers: &mut Vec<RevisionId>,
        (uid, event): (Uid, &Envelope),
        chosen: &mut Option<Choice>,
    ) {
        if numbers.is_empty() || event.report().is_some() {
            return;
        }
        if !self.topics.is_for_requests(&event.topic) {
            // A request for the mesh is for nobody here but those who watch.
            if event.deadline.is_some() {
                self.take_candidates(numbers);
            }
            return;
        }
        let Candidates { mut listeners, flow } = self.take_candidates(numbers);
        if event.deadline.is_none() {
            // It can wait for those whom it is most likely meant for, as a reply in a subtopic must.
            let best = listeners.iter().map(|it| it.rank).min();
            listeners.retain(|it| Some(it.rank) == best);
        }
        // Topics below a request topic inherit its kind, and may be stops of its flow.
        let is_in_flow = !flow.is_empty() && {
            let request = self.requests.table.request(event.cause.as_ref().map_or(uid, |cause| cause.root));
            let handler = chosen.as_ref().map(|it| &it.handler).or(request.as_ref().map(|it| &it.handler));
            handler == Some(&Handler::Flow)
        };
        let mut live = if is_in_flow { Vec::new() } else { self.live_listeners(&listeners) };
        let best = live.iter().map(|(rank, _)| *rank).chain(flow.first().map(|_| Rank::Flow)).min();
        live.retain(|(rank, _)| Some(*rank) == best);
        let choice = match self.requests.seats.least_busy(live.into_iter().map(|(_, it)| it).collect()) {
            Some(((number, handler), post)) => {
                numbers.push(number);
                Choice { handler, post: Some(post) }
            }
            None if !flow.is_empty() => {
                numbers.extend(flow);
                Choice { handler: Handler::Flow, post: None }
            }
            None if event.deadline.is_some() => return,
            // Nobody waits for a reply, so the event can wait in a journal.
            None => {
                let oldest = listeners.iter().min_by_key(|it| (!it.is_webhook, it.number & !CANDIDATE));
                return numbers.extend(oldest.map(|it| it.number));
            }
        };
        if event.deadline.is_some() {
            *chosen = Some(choice);
        }
    }

    /// One whose subscription cannot be read is not among them.
    fn live_listeners(&self, candidates: &[Candidate]) -> Vec<(Rank, Listener)> {
        let (seats, mut live) = (&self.requests.seats, Vec::new());
        for &Candidate { number, rank, is_webhook } in candidates {
            let revision = number & !CANDIDATE;
            let subscription = || self.store.subscription_of(revision).ok().flatten();
            if is_webhook {
                if let Some(subscription) = subscription().filter(|it| self.is_sending(it).unwrap_or(false)) {
                    let handler = Handler::Webhook { revision, journal: subscription.journal };
                    live.push((rank, ((number, handler), self.roster.handlers.post_of(number))));
                }
                continue;
            }
            let mut posts = seats.at(revision);
            if posts.is_empty() {
                posts = subscription().map(|it| seats.at(it.journal)).unwrap_or_default();
            }
            live.extend(posts.into_iter().map(|post| {
                let handler = Handler::Stream { revision, owner: post.owner.clone() };
                (if post.is_there() { rank } else { Rank::Expected }, ((number, handler), post))
            }));
        }
        live
    }
}
