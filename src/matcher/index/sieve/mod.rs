//! A Bloom filter that answers with one load, and is small enough to stay in a near cache.

#[cfg(target_arch = "x86_64")]
mod avx2;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

/// At its fullest, it lets through about two in a hundred of what it does not have.
const ITEMS_IN_A_BLOCK: usize = 2;
const MIN_BLOCKS: usize = 1024;
/// For an item's first four bytes, and for its last four.
const FACTORS: [u32; 2] = [0x9E37_79B1, 0x85EB_CA6B];

/// The most bytes in an item. The first is the lowest.
pub(super) const MAX_ITEM: usize = 5;
/// The places of a text that are sifted at once.
pub(super) const STRETCH: usize = u64::BITS as usize;

/// A stretch, and what the loads at its last places reach.
type Window = [u8; STRETCH + 8];

pub(super) struct Sieve {
    /// A power of two of them, at least 2. The bits of a removed item stay until all are set anew.
    blocks: Vec<u32>,
    /// How many more items may come before that.
    room: usize,
    /// How many times each item is in it.
    counts: HashMap<u64, u32>,
}

impl Default for Sieve {
    fn default() -> Self {
        Self { blocks: vec![0; 2], room: 0, counts: HashMap::new() }
    }
}

/// The bits of so many bytes, from one to eight.
#[inline(always)]
pub(super) fn mask(length: usize) -> u64 {
    u64::MAX >> (64 - 8 * length)
}

/// An item's block, and its two bits there.
#[inline(always)]
fn place(item: u64, blocks: usize) -> (usize, u32) {
    let (first, last) =
        ((item as u32).wrapping_mul(FACTORS[0]), ((item >> 8) as u32).wrapping_mul(FACTORS[1]));
    let block = first.wrapping_add(last) >> (32 - blocks.trailing_zeros());
    (block as usize, 1 << (last >> 27) | 1 << (last >> 22 & 31))
}

fn set(blocks: &mut [u32], item: u64) {
    let (at, bits) = place(item, blocks.len());
    blocks[at] |= bits;
}

impl Sieve {
    pub(super) fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    #[inline(always)]
    pub(super) fn may_have(&self, item: u64) -> bool {
        let (at, bits) = place(item, self.blocks.len());
        self.blocks[at] & bits == bits
    }

    /// A bit for each place in the text's first stretch, set if it may have the `length` bytes from there.
    #[inline]
    pub(super) fn sift(&self, text: &[u8], length: usize) -> u64 {
        if let Some(window) = text.first_chunk() {
            return self.sift_window(window, STRETCH, length);
        }
        let (mut window, places) = ([0; _], (text.len() + 1).saturating_sub(length).min(STRETCH));
        window[..text.len()].copy_from_slice(text);
        if places == 0 { 0 } else { self.sift_window(&window, places, length) }
    }

    #[inline]
    fn sift_window(&self, window: &Window, places: usize, length: usize) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if let Some(passed) = avx2::sift(&self.blocks, window, places, length) {
            return passed;
        }
        self.sift_plainly(window, places, length)
    }

    fn sift_plainly(&self, window: &Window, places: usize, length: usize) -> u64 {
        let items =
            window.array_windows().take(places).map(|&bytes| u64::from_le_bytes(bytes) & mask(length));
        items.rev().fold(0, |passed, item| passed << 1 | u64::from(self.may_have(item)))
    }

    pub(super) fn add(&mut self, item: u64) {
        let count = self.counts.entry(item).or_default();
        *count += 1;
        match (*count, self.room) {
            (2.., _) => {}
            (_, 0) => self.refill(),
            _ => {
                self.room -= 1;
                set(&mut self.blocks, item);
            }
        }
    }

    pub(super) fn remove(&mut self, item: u64) {
        let Entry::Occupied(mut count) = self.counts.entry(item) else { unreachable!("it was added") };
        *count.get_mut() -= 1;
        if *count.get() == 0 {
            count.remove();
            if self.blocks.len() > MIN_BLOCKS.max(4 * self.counts.len()) {
                self.counts.shrink_to_fit();
                self.refill();
            }
        }
    }

    /// Leaves room for a quarter more, so that each change pays for a few items of this.
    fn refill(&mut self) {
        let items = self.counts.len();
        let wanted = items + items / 4;
        self.blocks = vec![0; wanted.div_ceil(ITEMS_IN_A_BLOCK).next_power_of_two().max(MIN_BLOCKS)];
        self.room = self.blocks.len() * ITEMS_IN_A_BLOCK - items;
        self.counts.keys().for_each(|&item| set(&mut self.blocks, item));
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn it_keeps_what_is_in_it_and_forgets_the_rest() {
        let item = |number: u64| if number.is_multiple_of(5) { 7 } else { number * 7919 };
        let mut sieve = Sieve::default();
        (0..50_000).for_each(|number| sieve.add(item(number)));
        assert!((0..50_000).map(item).all(|item| sieve.may_have(item)));
        assert!((1..50_000).filter(|number| sieve.may_have(number * 7919 + 1)).count() < 1500);
        (10..50_000).for_each(|number| sieve.remove(item(number)));
        assert!((0..10).map(item).all(|item| sieve.may_have(item)));
        assert!(
            (10..50_000).filter(|&number| number % 5 != 0 && sieve.may_have(item(number))).count() < 1000
        );
    }

    #[test]
    fn both_ways_of_sifting_agree() {
        let (mut random, mut sieve) = (StdRng::seed_from_u64(1), Sieve::default());
        for _ in 0..3000 {
            let (length, places) = (random.random_range(1..=MAX_ITEM), random.random_range(1..=STRETCH));
            let (window, at): (Window, _) =
                (std::array::from_fn(|_| random.random()), random.random_range(0..places));
            sieve.add(u64::from_le_bytes(*window[at..].first_chunk().unwrap()) & mask(length));
            let passed = sieve.sift_window(&window, places, length);
            assert_eq!(passed, sieve.sift_plainly(&window, places, length));
            assert_eq!(passed >> at & 1, 1);
        }
    }
}
