//! Entries: a query with one combination of keys and guards that makes it a candidate.

use smallvec::SmallVec;

use super::arena::{Address, Arena};
use super::catalog::{ALWAYS, KeyId};
use super::held::Held;
use super::paths::SiteId;
use super::queries::QueryId;
use crate::matcher::scale::Interval;

/// A key that an event must have or, with the lowest bit set, lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Demand(pub(super) u32);

impl Demand {
    #[inline(always)]
    pub(super) const fn present(key: KeyId) -> Self {
        Self(key << 1)
    }

    pub(super) fn absent(key: KeyId) -> Self {
        Self(key << 1 | 1)
    }

    pub(super) fn is_absent(self) -> bool {
        self.0 & 1 != 0
    }

    /// The key, if it is one that the catalog counts the holders of.
    pub(super) fn own_key(self) -> Option<KeyId> {
        Some(self.0 >> 1).filter(|&key| key != ALWAYS)
    }
}

/// Some value at the site must touch the interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Guard {
    pub(super) site: SiteId,
    pub(super) interval: Interval,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Entry {
    pub(super) demands: SmallVec<[Demand; 14]>,
    /// How many of the demands the trie may fork on.
    pub(super) routed: usize,
    /// By site.
    pub(super) guards: SmallVec<[Guard; 2]>,
    pub(super) is_proof: bool,
}

/// A query whose entry the event satisfies.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) query: QueryId,
    /// Whether its tree is known to hold.
    pub(super) is_proved: bool,
    /// The one number that has matched, if it is proved and there is no more to the query.
    pub(super) number: Option<u64>,
}

pub(super) type EntryId = Address;

/// The entries of each query, in a block. An entry's words are its query, a header, its demands,
/// [`GUARD_WORDS`] for each guard, and in a proof two for the query's number, which saves a match a
/// cache miss. The header's bytes count the demands, the routed ones and the guards, and hold the flags.
#[derive(Default)]
pub(super) struct Entries(Arena);

const GUARD_WORDS: usize = 5;
const IS_PROOF: u8 = 1;
const IS_LAST: u8 = 2;
const HAS_NUMBER: u8 = 4;

#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    query: QueryId,
    routed: u8,
    flags: u8,
    demands: &'a [u32],
    guards: &'a [[u32; GUARD_WORDS]],
    rest: &'a [u32],
}

impl Stored<'_> {
    pub(super) fn demands(self) -> impl Iterator<Item = Demand> {
        self.demands.iter().map(|&word| Demand(word))
    }

    /// The demand that a fork at this depth goes by, if any is left.
    pub(super) fn route(self, depth: usize) -> Option<Demand> {
        self.demands().take(self.routed.into()).nth(depth)
    }

    #[inline(always)]
    pub(super) fn guards(self) -> impl Iterator<Item = Guard> {
        let number = |low: u32, high: u32| f64::from_bits(u64::from(high) << 32 | u64::from(low));
        let guard = move |&[site, a, b, c, d]: &[u32; GUARD_WORDS]| Guard {
            site,
            interval: Interval { low: number(a, b), high: number(c, d) },
        };
        self.guards.iter().map(guard)
    }

    fn len(self) -> u32 {
        let number = if self.flags & IS_PROOF == 0 { 0 } else { 2 };
        (2 + self.demands.len() + self.guards.len() * GUARD_WORDS + number) as u32
    }

    #[inline(always)]
    pub(super) fn test(self, held: &Held) -> Option<Candidate> {
        let mut is_met = self.demands().fold(true, |is_met, demand| is_met & held.meets(demand));
        let mut is_proved = self.flags & IS_PROOF != 0;
        for Guard { site, interval } in self.guards() {
            let value = held.nearest(site, interval)?;
            is_met &= value.touches(interval);
            is_proved &= value.is_well_inside(interval);
        }
        let number = (is_proved && self.flags & HAS_NUMBER != 0)
            .then(|| u64::from(self.rest[1]) << 32 | u64::from(self.rest[0]));
        is_met.then_some(Candidate { query: self.query, is_proved, number })
    }
}

impl Entries {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives the first, if there is one.
    pub(super) fn store(&mut self, query: QueryId, entries: &[Entry]) -> Option<EntryId> {
        let mut words = SmallVec::<[u32; 64]>::new();
        for (left, Entry { demands, routed, guards, is_proof }) in (0..entries.len()).rev().zip(entries) {
            let flags = (u8::from(*is_proof) * IS_PROOF) | (u8::from(left == 0) * IS_LAST);
            words.extend([
                query,
                u32::from_le_bytes([demands.len() as u8, *routed as u8, guards.len() as u8, flags]),
            ]);
            words.extend(demands.iter().map(|demand| demand.0));
            for &Guard { site, interval } in guards {
                let [low, high] = [interval.low, interval.high].map(f64::to_bits);
                words.extend([site, low as u32, (low >> 32) as u32, high as u32, (high >> 32) as u32]);
            }
            words.resize(words.len() + if *is_proof { 2 } else { 0 }, 0);
        }
        (!words.is_empty()).then(|| self.0.store(&words))
    }

    #[inline(always)]
    pub(super) fn get(&self, id: EntryId) -> Stored<'_> {
        let words = self.0.starting(id);
        let [demands, routed, guards, flags] = words[1].to_le_bytes();
        let (demands, rest) = words[2..].split_at(demands.into());
        let (guards, rest) = rest.split_at(usize::from(guards) * GUARD_WORDS);
        Stored { query: words[0], routed, flags, demands, guards: guards.as_chunks().0, rest }
    }

    /// An entry of usual length lies in these two lines, which are often one.
    #[inline(always)]
    pub(super) fn prefetch(&self, id: EntryId) {
        self.0.prefetch(id);
        self.0.prefetch(id + 15);
    }

    /// The entries of one query, given its first.
    pub(super) fn block(&self, first: Option<EntryId>) -> impl Iterator<Item = EntryId> {
        std::iter::successors(first, |&id| {
            Some(self.get(id)).filter(|at| at.flags & IS_LAST == 0).map(|at| id + at.len())
        })
    }

    /// Tells a query's proofs its number, or that there is more to it than one number.
    pub(super) fn set_number(&mut self, first: Option<EntryId>, number: Option<u64>) {
        let proofs: SmallVec<[_; 4]> =
            self.block(first).filter(|&id| self.get(id).flags & IS_PROOF != 0).collect();
        for id in proofs {
            let len = self.get(id).len() as usize;
            let words = self.0.starting_mut(id);
            let [demands, routed, guards, flags] = words[1].to_le_bytes();
            let flags = if number.is_some() { flags | HAS_NUMBER } else { flags & !HAS_NUMBER };
            words[1] = u32::from_le_bytes([demands, routed, guards, flags]);
            let number = number.unwrap_or_default();
            words[len - 2..len].copy_from_slice(&[number as u32, (number >> 32) as u32]);
        }
    }

    pub(super) fn free(&mut self, first: Option<EntryId>) {
        let len: u32 = self.block(first).map(|id| self.get(id).len()).sum();
        first.into_iter().for_each(|first| self.0.free(first, len as usize));
    }
}
