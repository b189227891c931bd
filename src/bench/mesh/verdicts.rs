//! Which events each summary wants. It is worked out once for all brokers, and only the answers are kept.

use foldhash::HashMap;
use roaring::RoaringBitmap;

use crate::lift::Event;
use crate::matcher::{Summary, SummaryDigest, SummaryIndex, Wanted};

/// How many summaries share an index, and so a pass over the events.
const BATCH: usize = 64;

pub(super) struct Verdicts {
    events: Vec<Event>,
    known: HashMap<SummaryDigest, RoaringBitmap>,
    /// The size of the largest summary so far.
    pub(super) most_bytes: usize,
}

impl Verdicts {
    pub(super) fn new(events: &[Event]) -> Self {
        Self { events: events.to_vec(), known: HashMap::default(), most_bytes: 0 }
    }

    pub(super) fn wants(&mut self, summary: &Summary, event: usize) -> bool {
        if !self.known.contains_key(&summary.digest()) {
            self.learn([summary.clone()]);
        }
        self.known[&summary.digest()].contains(event as u32)
    }

    /// Quicker than meeting them one by one.
    pub(super) fn learn(&mut self, summaries: impl IntoIterator<Item = Summary>) {
        let mut new = Vec::new();
        for summary in summaries {
            self.known.entry(summary.digest()).or_insert_with(|| {
                new.push(summary);
                RoaringBitmap::new()
            });
        }
        for batch in new.chunks(BATCH) {
            let (mut index, mut wanted) = (SummaryIndex::default(), Wanted::default());
            for summary in batch {
                assert!(summary.size() <= Summary::MOST_BYTES, "a summary has {} bytes", summary.size());
                self.most_bytes = self.most_bytes.max(summary.size());
                index.insert(summary);
            }
            for (event, number) in self.events.iter_mut().zip(0..) {
                index.matches(event, &mut wanted);
                for summary in batch.iter().filter(|summary| wanted.by(summary)) {
                    self.known.entry(summary.digest()).or_default().insert(number);
                }
            }
        }
    }
}
