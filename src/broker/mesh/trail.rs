//! A chain of rules across the mesh. Three owners who have one harmless rule make a loop that branches, and none of
//! their brokers would see it in its own causes.

use crate::broker::Broker;
use crate::broker::gateways::NO_JOURNAL;
use crate::store::{Cause, RevisionId, StoredEvent, Trail, Uid};

/// A chain has no more steps than hops.
const MOST_RULES: usize = u8::MAX as usize;

impl Broker {
    /// For an event that leaves. None unless a rule has had a part in it.
    pub(in crate::broker) fn trail_of(&self, event: &StoredEvent) -> Option<Box<Trail>> {
        let cause = event.cause.as_ref()?;
        let mut trail =
            cause.trail.clone().unwrap_or_else(|| Box::new(Trail { root: event.root(), rules: Vec::new() }));
        for mark in cause.chain.iter().map(|(journal, _)| self.mark_of(*journal)) {
            if !trail.rules.contains(&mark) {
                trail.rules.push(mark);
            }
        }
        Some(trail).filter(|trail| !trail.rules.is_empty())
    }

    /// For an event that leaves by this journal's gateway.
    pub(in crate::broker) fn trail_through(&self, event: &StoredEvent, journal: RevisionId) -> Trail {
        let mut trail =
            self.trail_of(event).map_or(Trail { root: event.root(), rules: Vec::new() }, |trail| *trail);
        trail.rules.push(self.mark_of(journal));
        trail
    }

    /// The first event of a chain that went through this journal before it left, and has come back.
    pub(in crate::broker) fn returned_to(&self, journal: RevisionId, cause: &Cause) -> Option<Uid> {
        cause
            .trail
            .as_ref()
            .filter(|trail| trail.rules.contains(&self.mark_of(journal)))
            .map(|trail| trail.root)
    }

    fn mark_of(&self, journal: RevisionId) -> u64 {
        let digest = blake3::hash([self.store.identity(), journal].map(u64::to_be_bytes).as_flattened());
        u64::from_be_bytes(*digest.as_bytes().first_chunk().expect("a digest is longer"))
    }
}

/// For an event that arrives with a trail. It names no event here, so another broker's word cannot answer a request.
pub(in crate::broker) fn cause_from(Trail { root, rules }: &Trail) -> Box<Cause> {
    let trail = Trail { root: *root, rules: rules.iter().copied().take(MOST_RULES).collect() };
    Box::new(Cause { trail: Some(Box::new(trail)), ..Cause::outside(Cause::NO_EVENT, NO_JOURNAL) })
}
