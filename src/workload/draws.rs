//! Which random numbers make which event and subscription. Match rate and overlap come from here,
//! so they mean the same in every workload.
//!
//! Events belong to *families*, whose members have a core in common, and a subscription can be cut
//! from a family's core so that all its members match. Each event is a family of its own unless
//! the match rate is above one in the number of events, which distinct events could not give.

use super::parameters::{Parameter, Values};
use super::random::{Random, Stream};

/// The number of first halves that overlapping subscriptions share.
const STEMS: usize = 100;

pub(super) struct Draws {
    seed: u64,
    events: usize,
    families: usize,
    /// The share of subscriptions that are cut from some family.
    planted: f64,
    overlap: f64,
}

/// What one subscription is made from.
pub(super) struct Draw {
    /// For its first half, which others may share.
    pub(super) stem: Random,
    /// For the rest.
    pub(super) own: Random,
    /// The family whose events it must match.
    pub(super) family: Option<usize>,
}

impl Draws {
    pub(super) fn new(seed: u64, values: &Values) -> Self {
        let (events, rate) = (values.count(Parameter::Events), values.get(Parameter::MatchRate));
        let families = events.min(rate.abs().recip() as usize);
        let (planted, overlap) = (rate * families as f64, values.get(Parameter::Overlap));
        Self { seed, events, families, planted, overlap }
    }

    pub(super) fn events(&self) -> usize {
        self.events
    }

    pub(super) fn families(&self) -> usize {
        self.families
    }

    pub(super) fn family_of(&self, event: usize) -> usize {
        event % self.families
    }

    pub(super) fn core(&self, family: usize) -> Random {
        Random::new(self.seed, Stream::Family, family as u64)
    }

    /// For what an event has beside its family's core.
    pub(super) fn event(&self, number: usize) -> Random {
        Random::new(self.seed, Stream::Event, number as u64)
    }

    pub(super) fn subscription(&self, number: u64) -> Draw {
        let mut own = Random::new(self.seed, Stream::Subscription, number);
        let common = own.below(STEMS) as u64;
        let stem = if own.chance(self.overlap) { common } else { number.wrapping_add(STEMS as u64) };
        let mut stem = Random::new(self.seed, Stream::Stem, stem);
        let family = Some(stem.below(self.families)).filter(|_| own.chance(self.planted));
        Draw { stem, own, family }
    }
}
