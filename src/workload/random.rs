//! Random numbers that a seed fixes for good.
//!
//! `rand` may change its generators and its ways of sampling in any minor release, and a published
//! seed must keep its meaning, so the little that workloads need is here.

/// SplitMix64 (Steele, Lea and Flood, OOPSLA 2014).
pub(crate) struct Random(u64);

/// What a stream of numbers is for. The values are part of every workload's definition.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Event = 1,
    Family = 2,
    Subscription = 3,
    Stem = 4,
    /// A simulated broker's id.
    Broker = 5,
    /// All else in a simulated mesh.
    Mesh = 6,
}

impl Random {
    /// A stream of its own for each thing, so that any of them can be made without those before it.
    pub(crate) fn new(seed: u64, stream: Stream, number: u64) -> Self {
        let scramble = |value| Self(value).bits();
        Self(scramble(scramble(scramble(seed) ^ stream as u64) ^ number))
    }

    pub(crate) fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    }

    pub(crate) fn below(&mut self, end: usize) -> usize {
        ((u128::from(self.bits()) * end as u128) >> 64) as usize
    }

    /// Both ends are included.
    pub(crate) fn between(&mut self, low: usize, high: usize) -> usize {
        low + self.below(high - low + 1)
    }

    /// One of the numbers below `end`, but not `other`.
    pub(super) fn other_than(&mut self, other: usize, end: usize) -> usize {
        (other + self.between(1, end - 1)) % end
    }

    fn fraction(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    pub(crate) fn chance(&mut self, probability: f64) -> bool {
        self.fraction() < probability
    }

    pub(crate) fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    /// `first`, and other numbers below `end` until there are `count`, all different.
    pub(super) fn distinct(&mut self, first: usize, count: usize, end: usize) -> Vec<usize> {
        let mut chosen = vec![first];
        while chosen.len() < count {
            let next = self.below(end);
            if !chosen.contains(&next) {
                chosen.push(next);
            }
        }
        chosen
    }
}

/// Zipf's law: a few values are popular, with events and subscribers alike.
pub(super) struct Popularity {
    running_totals: Vec<f64>,
}

impl Popularity {
    pub(super) fn among(values: usize, skew: f64) -> Self {
        let totals = (1..=values).scan(0.0, |total, rank| {
            *total += (rank as f64).powf(-skew);
            Some(*total)
        });
        Self { running_totals: totals.collect() }
    }

    pub(super) fn draw(&self, random: &mut Random) -> usize {
        let last = self.running_totals.len() - 1;
        let target = random.fraction() * self.running_totals[last];
        self.running_totals[..last].partition_point(|&total| total <= target)
    }
}
