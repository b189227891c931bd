//! The properties of the keys that a thread has read lately. Publishers repeat their keys, and making
//! and hashing an IRI for each is a good part of reading a small event.

use crate::graph::{Term, TermId, Terms, vocab};
use crate::lift::names;

const SLOTS: usize = 256;
/// Longer keys are not kept, which bounds the memory.
const MAX_KEY: usize = 64;

#[derive(Clone, Default)]
struct Slot {
    key: String,
    iri: String,
    hash: u64,
}

pub(in crate::lift) struct RecentKeys(Box<[Slot; SLOTS]>);

impl Default for RecentKeys {
    fn default() -> Self {
        Self(Box::new(std::array::from_fn(|_| Slot::default())))
    }
}

impl RecentKeys {
    #[inline(always)]
    pub(super) fn property(&mut self, terms: &mut Terms, key: &str) -> TermId {
        let bytes = key.as_bytes();
        if !(1..=MAX_KEY).contains(&bytes.len()) {
            return names::property(terms, vocab::FIELD, key);
        }
        let sample = [bytes[0], bytes[bytes.len() / 2], bytes[bytes.len() - 1], bytes.len() as u8];
        let slot = &mut self.0[(u32::from_le_bytes(sample).wrapping_mul(0x9E37_79B9) >> 24) as usize];
        if slot.key == key {
            return terms.intern_hashed(Term::iri(&slot.iri), slot.hash);
        }
        let property = names::property(terms, vocab::FIELD, key);
        key.clone_into(&mut slot.key);
        terms.get(property).text.clone_into(&mut slot.iri);
        slot.hash = terms.hash(property);
        property
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_key_gives_the_property_that_it_would_without_them() {
        let (mut random, mut recent, mut terms) =
            (StdRng::seed_from_u64(1), RecentKeys::default(), Terms::default());
        let long = "x".repeat(40);
        let pieces = ["a", "b", " ", "%20", "é", &long];
        for round in 0..20_000 {
            let len = random.random_range(0..4);
            let key: String = (0..len).map(|_| *pieces.choose(&mut random).unwrap()).collect();
            assert_eq!(recent.property(&mut terms, &key), names::property(&mut terms, vocab::FIELD, &key));
            if round % 7 == 0 {
                terms.clear();
            }
        }
    }
}
