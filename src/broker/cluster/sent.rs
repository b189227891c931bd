//! A write as the log holds it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::frame::damaged;
use super::premises::Premises;
use crate::broker::drafts::{Drafts, Undecided};
use crate::broker::idempotency::Claim;
use crate::broker::requests::News;
use crate::broker::retention::Seal;
use crate::broker::routes::{Routes, SentFan};
use crate::broker::writer::{Derived, Write};
use crate::store::{Change, Entry, Pack, Position, Record, RevisionId, Space, StoreError, Timestamp};

/// What a write says to the other brokers of a cluster. On one broker, locks and calls do the same.
#[derive(Serialize, Deserialize)]
pub(in crate::broker) enum Rider {
    /// It is void unless this entry is there.
    Needs(Space, Vec<u8>),
    /// It is void if a journal or a pin has come to hold an event that it discards.
    Unheld(Seal),
    /// Until its sender's turn ends, other brokers' events are void.
    Shut,
    /// The couriers of these journals must read their subscriptions again.
    Concerns(Vec<RevisionId>),
    /// The last event that it discards of each live stream.
    StreamLosses(Vec<(RevisionId, Position)>),
    /// It is void unless this journal is its sender's duty.
    Keeps(RevisionId),
    /// These new topics have been announced in `kn_subtopics`.
    Announced(BTreeSet<String>),
    /// For the tables of requests.
    Request(News),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Sent {
    pub(super) premises: Premises,
    pub(super) riders: Vec<Rider>,
    pub(super) record: Record,
    packs: Vec<Pack>,
    undecided: Vec<Undecided>,
    fans: Vec<SentFan>,
    are_arrivals: bool,
    lapsed_before: Option<Timestamp>,
    timers: Vec<Entry>,
    derived: Vec<Derived>,
    unless_repeated: Option<Box<Entry>>,
    /// With its answer in JSON.
    claim: Option<(Claim, String)>,
}

impl Sent {
    pub(super) fn of(write: Write) -> Self {
        let Write { record, drafts, derived, unless_repeated, bytes: _, claim, riders } = write;
        let Drafts { packs, undecided, fans, are_arrivals, lapsed_before, timers } = drafts;
        let answer = |published| serde_json::to_string(published).expect("all keys are strings");
        Self {
            premises: Premises::current(),
            claim: claim.as_deref().map(|(claim, published)| (claim.clone(), answer(published))),
            fans: fans.into_iter().map(SentFan::from).collect(),
            riders,
            record,
            packs,
            undecided,
            are_arrivals,
            lapsed_before,
            timers,
            derived,
            unless_repeated,
        }
    }

    pub(super) fn has_events(&self) -> bool {
        !self.packs.is_empty() || !self.derived.is_empty()
    }

    /// Then it only marks a place in the log.
    pub(super) fn is_empty(&self) -> bool {
        let has_entries = !self.timers.is_empty() || self.unless_repeated.is_some() || self.claim.is_some();
        self.record.is_empty() && !self.has_events() && !has_entries && self.riders.is_empty()
    }

    /// What the writer takes for granted, and damage may have left untrue.
    pub(super) fn check(&self) -> Result<(), StoreError> {
        let drafts: usize = self.packs.iter().map(|pack| pack.members().len()).sum();
        let has_holes =
            |pack: &Pack| pack.members().iter().zip(0..).any(|(member, at)| pack.position(member) != at);
        let discarded = self.record.discard.as_ref().map_or(&[][..], |discard| &discard.events);
        let replays_nothing = |change: &Change| matches!(change, Change::Create { since: Some(0), .. });
        Err(damaged(if self.packs.iter().chain(self.derived.iter().map(|it| &it.pack)).any(has_holes) {
            "a pack's events are not next to one another"
        } else if !SentFan::are_sound(&self.fans, drafts) {
            "a fan names a draft or a stop that is not there"
        } else if !self.undecided.is_sorted_by_key(|it| it.draft)
            || self.undecided.iter().any(|it| it.draft >= drafts)
            || self.derived.iter().any(|it| it.follows.is_some_and(|draft| draft >= drafts))
        {
            "it names a draft that is not there"
        } else if discarded.contains(&0) || self.record.changes.iter().any(replays_nothing) {
            "it names the position 0"
        } else {
            return Ok(());
        }))
    }

    /// Its premises hold, so the routes that it names are in force.
    pub(super) fn into_write(self, routes: &Routes) -> Result<Write, StoreError> {
        let Self {
            riders,
            record,
            packs,
            undecided,
            are_arrivals,
            lapsed_before,
            timers,
            derived,
            unless_repeated,
            ..
        } = self;
        let fans = SentFan::restore(self.fans, routes)
            .ok_or_else(|| damaged("it names a route that is not in force"))?;
        let claim =
            self.claim.map(|(claim, answer)| serde_json::from_str(&answer).map(|it| Arc::new((claim, it))));
        let drafts = Drafts { packs, undecided, fans, are_arrivals, lapsed_before, timers };
        Ok(Write {
            record,
            drafts,
            derived,
            unless_repeated,
            bytes: 0,
            claim: claim.transpose().map_err(damaged)?,
            riders,
        })
    }
}
