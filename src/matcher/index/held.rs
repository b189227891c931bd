//! The keys that an event has, and its values for guards.

use smallvec::SmallVec;

use super::catalog::KeyId;
use crate::matcher::scale::Interval;

/// A set of small numbers that costs its members, not its range, to list and to clear.
#[derive(Default)]
pub(super) struct NumberSet {
    bits: Vec<u64>,
    members: Vec<u32>,
}

impl NumberSet {
    /// Empties the set, and makes room for the numbers below `bound`.
    pub(super) fn reset(&mut self, bound: usize) {
        self.truncate(0);
        if self.bits.len() * 64 < bound {
            self.bits.resize(bound.div_ceil(64), 0);
        }
    }

    #[inline]
    pub(super) fn contains(&self, number: u32) -> bool {
        self.bits[number as usize / 64] >> (number % 64) & 1 != 0
    }

    /// Says whether the number is new.
    #[inline]
    pub(super) fn insert(&mut self, number: u32) -> bool {
        let is_new = !self.contains(number);
        if is_new {
            self.bits[number as usize / 64] |= 1 << (number % 64);
            self.members.push(number);
        }
        is_new
    }

    /// In the order in which they came.
    #[inline]
    pub(super) fn members(&self) -> &[u32] {
        &self.members
    }

    #[inline]
    fn truncate(&mut self, len: usize) {
        for number in self.members.drain(len..) {
            self.bits[number as usize / 64] &= !(1 << (number % 64));
        }
    }
}

#[derive(Default)]
pub(super) struct Held {
    pub(super) keys: NumberSet,
    /// By dimension.
    values: Vec<SmallVec<[Interval; 1]>>,
    dimensions: Vec<u32>,
}

/// How much was held at some time.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    keys: usize,
    dimensions: usize,
}

impl Held {
    pub(super) fn reset(&mut self, key_bound: usize) {
        self.forget_since(Mark::default());
        self.keys.reset(key_bound);
    }

    #[inline]
    pub(super) fn add_value(&mut self, key: KeyId, dimension: u32, value: Interval) {
        if self.keys.insert(key) {
            self.dimensions.push(dimension);
            if self.values.len() <= dimension as usize {
                self.values.resize_with(dimension as usize + 1, SmallVec::new);
            }
        }
        self.values[dimension as usize].push(value);
    }

    #[inline]
    pub(super) fn values(&self, dimension: u32) -> &[Interval] {
        self.values.get(dimension as usize).map_or(&[], |values| values)
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { keys: self.keys.members.len(), dimensions: self.dimensions.len() }
    }

    /// No dimension may have got values both before and after the mark.
    #[inline]
    pub(super) fn forget_since(&mut self, mark: Mark) {
        self.keys.truncate(mark.keys);
        for dimension in self.dimensions.drain(mark.dimensions..) {
            self.values[dimension as usize].clear();
        }
    }
}
