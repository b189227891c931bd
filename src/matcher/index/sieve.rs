//! A counting filter in front of the keys that are words. Nearly every run of a text's bytes is no
//! key, and this says so with one load and a branch that is easy to guess.

use super::pages::Big;

const COUNTERS_FOR_A_WORD: usize = 8;

#[derive(Default)]
pub(super) struct Sieve {
    /// One that has reached its maximum stays there.
    counters: Big<u8>,
    words: usize,
}

impl Sieve {
    #[inline(always)]
    fn place(&self, reading: u32) -> usize {
        ((u64::from(reading) * self.counters.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    pub(super) fn may_have(&self, reading: u32) -> bool {
        self.counters.get(self.place(reading)).is_some_and(|&count| count != 0)
    }

    /// `all` gives every reading, this one among them, should the sieve have to grow.
    pub(super) fn add(&mut self, reading: u32, all: impl Iterator<Item = u32>) {
        self.words += 1;
        if self.words * COUNTERS_FOR_A_WORD <= self.counters.len() {
            return self.count(reading);
        }
        self.counters.clear();
        self.counters.resize((2 * self.words * COUNTERS_FOR_A_WORD).max(4096), 0);
        all.for_each(|reading| self.count(reading));
    }

    fn count(&mut self, reading: u32) {
        let at = self.place(reading);
        self.counters[at] = self.counters[at].saturating_add(1);
    }

    pub(super) fn remove(&mut self, reading: u32) {
        let at = self.place(reading);
        self.counters[at] -= u8::from(self.counters[at] != u8::MAX);
        self.words -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_what_is_in_it_through_growth_and_saturation() {
        let reading =
            |number: u32| if number.is_multiple_of(5) { 7 } else { number.wrapping_mul(0x9E37_79B9) };
        let mut sieve = Sieve::default();
        (0..5000).for_each(|number| sieve.add(reading(number), (0..=number).map(reading)));
        (10..5000).for_each(|number| sieve.remove(reading(number)));
        assert!((0..10).all(|number| sieve.may_have(reading(number))));
        assert!((10..5000).filter(|&number| number % 5 != 0 && sieve.may_have(reading(number))).count() < 10);
    }
}
