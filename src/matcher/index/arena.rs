//! Blocks of words in one array: no header for each, and an address of 32 bits.

use super::pages::{Big, prefetch};

/// Where a block starts. Never 0, and its two highest bits are clear.
pub(super) type Address = u32;

pub(super) struct Arena {
    words: Big<u32>,
    /// By class, the first free block or 0. Each holds the address of the next.
    free: Vec<Address>,
    blocks: usize,
}

impl Default for Arena {
    fn default() -> Self {
        let mut words = Big::default();
        words.push(0);
        Self { words, free: Vec::new(), blocks: 0 }
    }
}

/// The class of a length and its blocks' size: exact for short ones, then eight to a doubling.
fn class(len: usize) -> (usize, usize) {
    let shift = len.ilog2().saturating_sub(3);
    let steps = len.div_ceil(1 << shift);
    (8 * shift as usize + steps, steps << shift)
}

impl Arena {
    pub(super) fn is_empty(&self) -> bool {
        self.blocks == 0
    }

    /// A block of zeros. `len` is not 0.
    pub(super) fn allocate(&mut self, len: usize) -> Address {
        let (class, size) = class(len);
        self.blocks += 1;
        if let Some(first) = self.free.get_mut(class).filter(|first| **first != 0) {
            let at = *first;
            *first = self.words[at as usize];
            self.starting_mut(at)[..len].fill(0);
            return at;
        }
        let at = self.words.len();
        assert!(at + size < 1 << 30, "one part of the index has outgrown 4 GiB");
        self.words.resize(at + size, 0);
        at as Address
    }

    pub(super) fn store(&mut self, words: &[u32]) -> Address {
        let at = self.allocate(words.len());
        self.starting_mut(at)[..words.len()].copy_from_slice(words);
        at
    }

    /// `len` is what the block was allocated with.
    pub(super) fn free(&mut self, at: Address, len: usize) {
        let (class, _) = class(len);
        if self.free.len() <= class {
            self.free.resize(class + 1, 0);
        }
        self.words[at as usize] = std::mem::replace(&mut self.free[class], at);
        self.blocks -= 1;
    }

    /// Moves a block to one of another length, with as many of its words as fit.
    pub(super) fn resize(&mut self, at: Address, len: usize, new_len: usize) -> Address {
        if len == new_len {
            return at;
        }
        let moved = self.allocate(new_len);
        self.words.copy_within(at as usize..at as usize + len.min(new_len), moved as usize);
        self.free(at, len);
        moved
    }

    /// The words from an address on, past the end of its block too.
    #[inline(always)]
    pub(super) fn starting(&self, at: Address) -> &[u32] {
        &self.words[at as usize..]
    }

    #[inline(always)]
    pub(super) fn starting_mut(&mut self, at: Address) -> &mut [u32] {
        &mut self.words[at as usize..]
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, at: Address) {
        prefetch(self.words.get(at as usize));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_of_one_class_have_one_size_that_holds_them() {
        let mut sizes = std::collections::HashMap::new();
        for len in 1..5000 {
            let (class, size) = class(len);
            assert!((len..=len + len / 8).contains(&size));
            assert_eq!(*sizes.entry(class).or_insert(size), size);
        }
    }
}
