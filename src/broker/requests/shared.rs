//! Keeping the tables of a cluster's brokers alike.
//!
//! A request enters each table with its entry, just before its event can be read. Whichever broker has an outcome
//! writes the entry's removal, on the condition that it is still there, so the log decides which came first.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::request::{Fault, FaultKind, Outcome, Request, decode_outcome, encode_outcome};
use super::seats::{Place, Post, SEAT};
use super::table::Claim;
use crate::broker::cluster::{MemberId, Rider, split_member_key};
use crate::broker::writer::Write;
use crate::broker::{Broker, BrokerError};
use crate::store::{Entry, Record, Space, Uid};

/// The kind of the entry of a request that is not durable.
pub(in crate::broker) const REQUEST: u8 = b'Q';

/// What the tables must know, and the store need not.
#[derive(Serialize, Deserialize)]
pub(in crate::broker) struct News(Uid, Change);

#[derive(Serialize, Deserialize)]
enum Change {
    Ended {
        /// Only that broker counts it.
        by: MemberId,
        /// Whether the handler ended it.
        is_answer: bool,
        fault: Option<FaultKind>,
        /// None if the request is durable. Then it is in the store, if anyone can ask for it.
        outcome: Option<Vec<u8>>,
    },
    /// This stream gets it, unless another that is open has it by then.
    Wanted(Place),
}

impl Broker {
    /// For the write that removes a request's entry.
    pub(super) fn ending(&self, claim: &Claim, outcome: &Outcome) -> Vec<Rider> {
        let (Some(cluster), request) = (&self.cluster, &claim.request) else { return Vec::new() };
        let ended = Change::Ended {
            by: cluster.me,
            is_answer: claim.is_answer,
            fault: outcome.as_ref().err().map(|fault| fault.kind),
            outcome: (!request.is_durable()).then(|| encode_outcome(&request.requester, outcome)),
        };
        let (space, key) = request.key();
        vec![Rider::Needs(space, key), Rider::Request(News(request.uid, ended))]
    }

    /// Has the log decide who gets a request whose stream has ended, since streams at several brokers may read it.
    pub(super) fn bid_for(&self, uid: Uid, stream: &Post) -> Result<(), BrokerError> {
        let Some(place) = stream.place.filter(|_| self.requests.table.is_vacant(uid)) else { return Ok(()) };
        let riders = vec![Rider::Request(News(uid, Change::Wanted(place)))];
        self.writer.write(Write { riders, ..Write::default() }).wait()
    }

    /// From a cluster's view.
    pub(in crate::broker) fn load_requests(&self) -> Result<(), BrokerError> {
        let mut stored = self.store.entries(Space::Requests, &[], usize::MAX, 0)?;
        for entry in self.store.entries(Space::Members, &[], usize::MAX, 0)? {
            match split_member_key(&entry.key) {
                Some((member, SEAT, rest)) => self.follow_seat(member, rest, Some(&entry.value))?,
                Some((_, REQUEST, _)) => stored.push(entry),
                _ => {}
            }
        }
        self.follow_kinds();
        stored.iter().try_for_each(|entry| self.follow_request(Some(&entry.value)))
    }

    /// Before its event is in the view. A removal is left to [`Broker::follow_outcomes`].
    pub(in crate::broker) fn follow_request(&self, stored: Option<&[u8]>) -> Result<(), BrokerError> {
        let (Some(stored), Some(cluster)) = (stored, &self.cluster) else { return Ok(()) };
        let request = Request::read(stored)?;
        let Request { uid, home, place, .. } = request;
        let post = place.and_then(|place| self.post_at(place));
        post.iter().for_each(|post| self.requests.seats.note_turn(post));
        self.requests.table.enter(request, post.clone());
        // The stream may have ended while the request was on its way.
        if let Some(Place::Stream { member, is_live: true, .. }) = place
            && (member == cluster.me || home == Some(cluster.me))
            && !post.is_some_and(|post| post.is_open())
        {
            self.requests.table.fail(uid, Fault::unread());
        }
        Ok(())
    }

    /// Once the records are in the view.
    pub(in crate::broker) fn follow_outcomes(
        &self,
        records: &[Record],
        riders: &[Rider],
    ) -> Result<(), BrokerError> {
        for rider in riders {
            if let Rider::Request(news) = rider {
                self.follow_news(news)?;
            }
        }
        // Those that are left have lost their callers.
        let entries = records.iter().flat_map(|record| &record.entries);
        for Entry { key, .. } in entries.filter(|it| it.space == Space::Members && it.value.is_none()) {
            if let Some((_, REQUEST, uid)) = split_member_key(key)
                && let Ok(uid) = uid.try_into()
            {
                self.requests.table.end(Uid(uid), None);
            }
        }
        Ok(())
    }

    fn follow_news(&self, News(uid, change): &News) -> Result<(), BrokerError> {
        let table = &self.requests.table;
        match change {
            Change::Wanted(place) => {
                self.post_at(*place).into_iter().for_each(|post| table.offer(*uid, post))
            }
            Change::Ended { by, is_answer, fault, outcome } => {
                let kept =
                    if outcome.is_none() { self.store.entry(Space::Replies, &uid.0, 0)? } else { None };
                let outcome =
                    outcome.as_ref().or(kept.as_ref()).map(|it| decode_outcome(*uid, it)).transpose()?;
                if self.cluster.as_ref().is_some_and(|cluster| cluster.me == *by) {
                    self.requests.count(*fault);
                }
                let note = |post: &Arc<Post>| match fault {
                    _ if *is_answer => post.note_reply(),
                    Some(FaultKind::HandlerFailed) => post.note_failure(),
                    _ => {}
                };
                table.post(*uid).iter().for_each(note);
                table.end(*uid, outcome.map(|(_, outcome)| outcome));
            }
        }
        Ok(())
    }
}
