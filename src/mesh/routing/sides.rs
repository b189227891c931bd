//! What a broker says of the ranges that it is in.

use super::messages::Life;
use super::{FEW, Table};
use crate::matcher::Summary;

impl Table {
    pub(super) fn is_small_from(&self, depth: usize) -> bool {
        self.buckets_from(depth).iter().all(|bucket| bucket.aggregate.is_none())
            && self.records_from(depth).nth(FEW).is_none()
    }

    /// All brokers of a side join its halves alike, so any of them gives the same summary.
    pub(super) fn summary_from(&self, depth: usize) -> Summary {
        match self.buckets.get(depth).filter(|_| !self.is_small_from(depth)) {
            Some(bucket) => {
                let halves = [self.unions.of(bucket.summaries()), self.summary_from(depth + 1)];
                self.unions.of(halves.iter())
            }
            None => self.unions.of(self.records_from(depth).map(|record| &record.summary)),
        }
    }

    pub(super) fn life_from(&self, depth: usize) -> Life {
        let mut ends = Vec::from_iter(self.records_from(depth).map(|record| record.until));
        ends.sort_unstable_by(|a, b| b.cmp(a));
        let of_records = Life { until: ends[0], large_until: ends.get(FEW).copied().unwrap_or(0) };
        let aggregates = self.buckets_from(depth).iter().filter_map(|bucket| bucket.aggregate.as_ref());
        aggregates.fold(of_records, |life, aggregate| Life {
            until: life.until.max(aggregate.life.until),
            large_until: life.large_until.max(aggregate.life.large_until),
        })
    }
}
