//! Cutting the range that an event must cover into the parts that a broker knows.

use super::bucket::State;
use super::{Contact, Range, Table, Time};
use crate::matcher::Summary;

/// Its parts are disjoint, and hold every broker of the range.
pub(crate) struct Plan {
    /// What this broker wants, if it is in the range.
    pub(crate) own: Option<Summary>,
    pub(crate) legs: Vec<Leg>,
}

pub(crate) struct Leg {
    /// What its receiver must cover.
    pub(crate) range: Range,
    /// Only the events that match it need go.
    pub(crate) summary: Summary,
    /// Any one will do, and the likeliest is first. With none that answers, the range is still owed its events.
    pub(crate) via: Vec<Contact>,
    pub(crate) state: State,
}

impl Table {
    /// None while the table might miss a subscription that is in force there.
    pub(crate) fn plan(&self, range: Range, now: Time) -> Option<Plan> {
        let depth = range.first_bucket_at(self.id()).min(self.nearest_live().unwrap_or(0));
        (self.is_sure_from(depth, now) && !self.is_lost(now) && !self.awaits_a_loan(depth, now)).then(|| {
            Plan { own: range.has(self.id()).then(|| self.own.summary.clone()), legs: self.legs(range, now) }
        })
    }

    fn awaits_a_loan(&self, depth: usize, now: Time) -> bool {
        let Some(nearest) = self.nearest_live() else { return false };
        self.buckets[depth..nearest].iter().any(|bucket| bucket.is_suspect(&self.buckets[nearest], now))
    }

    /// As far as they are known.
    pub(crate) fn legs(&self, range: Range, now: Time) -> Vec<Leg> {
        let buckets = self.buckets.iter().enumerate();
        let legs = buckets.filter_map(|(depth, bucket)| {
            let range = self.id().bucket(depth).shared_with(range)?;
            let state = Some(bucket.state(now)).filter(|state| *state != State::Empty)?;
            let (first, mut via) = (bucket.via(now), Vec::from_iter(bucket.usable().cloned()));
            via.sort_by_key(|contact| first != Some(contact));
            Some(Leg { range, summary: self.unions.of(bucket.summaries()), via, state })
        });
        legs.collect()
    }

    /// About how many bytes it holds of summaries, in their encoded size, and of contacts.
    pub(crate) fn bytes(&self) -> usize {
        let summaries = self.buckets.iter().flat_map(|bucket| bucket.summaries()).chain([&self.own.summary]);
        summaries.map(Summary::size).sum::<usize>()
            + self.records().map(|record| record.card.len()).sum::<usize>()
            + self.contacts().map(|(contact, _)| size_of::<Contact>() + contact.address.len()).sum::<usize>()
    }
}
