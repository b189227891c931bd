//! Hash tables of words with linear probing. A key's place is known without reading the table, so it
//! can be prefetched, and a look-up is one cache miss. General tables allow neither.
//!
//! A slot is a key of one or two words and then its value, which is 0 where the slot is empty.
//! The number of slots is a power of two, and some are always empty.

use super::pages::{Big, prefetch};

#[inline(always)]
fn key_of<const N: usize>(slot: &[u32; N]) -> u64 {
    slot[..N - 1].iter().rev().fold(0, |key, &word| key << 32 | u64::from(word))
}

/// Where the search for a key starts.
#[inline(always)]
pub(super) fn home(key: u64, slots: usize) -> usize {
    let product = u128::from(key) * 0x9E37_79B9_7F4A_7C15;
    ((product >> 64) as u64 ^ product as u64).rotate_left(32) as usize & (slots - 1)
}

/// The place of the first slot with the key whose value is wanted, else that of an empty one.
#[inline(always)]
pub(super) fn place<const N: usize>(
    slots: &[[u32; N]],
    key: u64,
    mut is_wanted: impl FnMut(u32) -> bool,
) -> usize {
    let mut at = home(key, slots.len());
    loop {
        let slot = &slots[at];
        if slot[N - 1] == 0 || key_of(slot) == key && is_wanted(slot[N - 1]) {
            return at;
        }
        at = (at + 1) & (slots.len() - 1);
    }
}

pub(super) fn add<const N: usize>(slots: &mut [[u32; N]], slot: [u32; N]) {
    slots[place(slots, key_of(&slot), |_| false)] = slot;
}

/// Empties a slot, and moves back those that were pushed past it.
pub(super) fn clear<const N: usize>(slots: &mut [[u32; N]], mut gap: usize) {
    let mask = slots.len() - 1;
    let mut at = (gap + 1) & mask;
    while slots[at][N - 1] != 0 {
        if at.wrapping_sub(home(key_of(&slots[at]), slots.len())) & mask >= at.wrapping_sub(gap) & mask {
            (slots[gap], gap) = (slots[at], at);
        }
        at = (at + 1) & mask;
    }
    slots[gap] = [0; N];
}

/// The number of slots that a table should have for `len` values, given how many it has.
pub(super) fn room(len: usize, slots: usize) -> usize {
    match len * 8 {
        eighths if eighths > slots * 5 => slots * 2,
        eighths if eighths < slots && slots > MIN_SLOTS => slots / 2,
        _ => slots,
    }
}

pub(super) const MIN_SLOTS: usize = 4;

/// From keys of 64 bits to values that are not 0. A key may have several.
pub(super) struct Table {
    slots: Big<[u32; 3]>,
    len: usize,
}

impl Default for Table {
    fn default() -> Self {
        Self { slots: empty(MIN_SLOTS), len: 0 }
    }
}

fn empty(len: usize) -> Big<[u32; 3]> {
    let mut slots = Big::default();
    slots.resize(len, [0; 3]);
    slots
}

impl Table {
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, key: u64) {
        prefetch(self.slots.get(home(key, self.slots.len())));
    }

    #[inline(always)]
    pub(super) fn get(&self, key: u64) -> Option<u32> {
        self.find(key, |_| true)
    }

    #[inline(always)]
    pub(super) fn find(&self, key: u64, is_wanted: impl FnMut(u32) -> bool) -> Option<u32> {
        Some(self.slots[place(&self.slots, key, is_wanted)][2]).filter(|&value| value != 0)
    }

    pub(super) fn insert(&mut self, key: u64, value: u32) {
        add(&mut self.slots, [key as u32, (key >> 32) as u32, value]);
        self.set_len(self.len + 1);
    }

    /// The pair must be there.
    pub(super) fn remove(&mut self, key: u64, value: u32) {
        let at = place(&self.slots, key, |other| other == value);
        debug_assert_eq!(self.slots[at][2], value);
        clear(&mut self.slots, at);
        self.set_len(self.len - 1);
    }

    fn set_len(&mut self, len: usize) {
        self.len = len;
        let room = room(len, self.slots.len());
        if room != self.slots.len() {
            let old = std::mem::replace(&mut self.slots, empty(room));
            old.iter().filter(|slot| slot[2] != 0).for_each(|&slot| add(&mut self.slots, slot));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn it_agrees_with_a_set_of_pairs() {
        let (mut random, mut table, mut set) = (StdRng::seed_from_u64(1), Table::default(), BTreeSet::new());
        for step in 0..40_000 {
            let (key, value) = (random.random_range(0..200_u64) << 28, random.random_range(1..4));
            assert_eq!(table.find(key, |other| other == value).is_some(), set.contains(&(key, value)));
            let is_growing = step / 5000 % 2 == 0;
            if is_growing && set.insert((key, value)) {
                table.insert(key, value);
            } else if set.remove(&(key, value)) {
                table.remove(key, value);
            }
            assert_eq!(table.is_empty(), set.is_empty());
        }
    }
}
