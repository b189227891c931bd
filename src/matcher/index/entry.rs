//! Entries: a query with the keys and guards that an event has still to show, packed end to end.

use smallvec::SmallVec;

use super::catalog::KeyId;
use super::held::Held;
use super::queries::QueryId;
use crate::matcher::scale::Interval;

/// Some value of the dimension must touch the interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Guard {
    pub(super) dimension: u32,
    pub(super) interval: Interval,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Entry {
    pub(super) query: QueryId,
    /// Rarest first.
    pub(super) keys: SmallVec<[KeyId; 12]>,
    /// By dimension.
    pub(super) guards: SmallVec<[Guard; 2]>,
    pub(super) is_proof: bool,
}

/// A query whose entry the event satisfies.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) query: QueryId,
    /// Whether its tree is known to hold.
    pub(super) is_proved: bool,
}

/// An entry's words are its query, a header, its keys, and [`GUARD_WORDS`] for each guard. The
/// header's bytes are the number of keys, the number of guards, and whether it is a proof.
#[derive(Default)]
pub(super) struct Entries(Box<[u32]>);

const GUARD_WORDS: usize = 5;

#[derive(Clone, Copy)]
struct Packed<'a> {
    query: QueryId,
    is_proof: bool,
    keys: &'a [KeyId],
    guards: &'a [[u32; GUARD_WORDS]],
}

impl Entry {
    fn pack(&self, words: &mut Vec<u32>) {
        let header = [self.keys.len() as u8, self.guards.len() as u8, self.is_proof.into(), 0];
        words.extend([self.query, u32::from_le_bytes(header)]);
        words.extend_from_slice(&self.keys);
        for &Guard { dimension, interval } in &self.guards {
            let [low, high] = [interval.low, interval.high].map(f64::to_bits);
            words.extend([dimension, low as u32, (low >> 32) as u32, high as u32, (high >> 32) as u32]);
        }
    }

    fn words(&self) -> usize {
        2 + self.keys.len() + self.guards.len() * GUARD_WORDS
    }
}

#[inline]
fn guard(&[dimension, a, b, c, d]: &[u32; GUARD_WORDS]) -> Guard {
    let number = |low: u32, high: u32| f64::from_bits(u64::from(high) << 32 | u64::from(low));
    Guard { dimension, interval: Interval { low: number(a, b), high: number(c, d) } }
}

impl Packed<'_> {
    fn unpack(self) -> Entry {
        let Self { query, is_proof, keys, guards } = self;
        Entry { query, keys: keys.into(), guards: guards.iter().map(guard).collect(), is_proof }
    }

    #[inline]
    fn test(self, held: &Held) -> Option<Candidate> {
        if !self.keys.iter().all(|&key| held.keys.contains(key)) {
            return None;
        }
        let mut is_proved = self.is_proof;
        for Guard { dimension, interval } in self.guards.iter().map(guard) {
            let value = held.values(dimension).iter().find(|value| value.touches(interval))?;
            is_proved &= value.is_well_inside(interval);
        }
        Some(Candidate { query: self.query, is_proved })
    }
}

impl Entries {
    pub(super) fn of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let mut words = Vec::new();
        entries.into_iter().for_each(|entry| entry.pack(&mut words));
        Self(words.into())
    }

    #[inline]
    fn packed(&self) -> impl Iterator<Item = Packed<'_>> {
        let mut words = &self.0[..];
        std::iter::from_fn(move || {
            let (&[query, header], rest) = words.split_first_chunk()?;
            let [keys, guards, is_proof, _] = header.to_le_bytes();
            let (keys, rest) = rest.split_at(keys.into());
            let (guards, rest) = rest.split_at(usize::from(guards) * GUARD_WORDS);
            words = rest;
            Some(Packed { query, is_proof: is_proof != 0, keys, guards: guards.as_chunks().0 })
        })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Entry> {
        self.packed().map(Packed::unpack)
    }

    pub(super) fn len(&self) -> usize {
        self.packed().count()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn push(&mut self, entry: &Entry) {
        let mut words = std::mem::take(&mut self.0).into_vec();
        words.reserve_exact(entry.words());
        entry.pack(&mut words);
        self.0 = words.into();
    }

    /// Removes the entry, and says whether it was there.
    pub(super) fn remove(&mut self, entry: &Entry) -> bool {
        let mut start = 0;
        let is_it = |other: Packed<'_>| other.query == entry.query && other.unpack() == *entry;
        let found = self.packed().any(|other| {
            let is_found = is_it(other);
            start += if is_found { 0 } else { 2 + other.keys.len() + other.guards.len() * GUARD_WORDS };
            is_found
        });
        if found {
            let mut words = std::mem::take(&mut self.0).into_vec();
            words.drain(start..start + entry.words());
            self.0 = words.into();
        }
        found
    }

    #[inline]
    pub(super) fn select(&self, held: &Held, candidates: &mut Vec<Candidate>) {
        candidates.extend(self.packed().filter_map(|entry| entry.test(held)));
    }
}
