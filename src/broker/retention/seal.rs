//! In a cluster, other brokers put old events into journals and pin them while a page is judged. A discard names what
//! held its events then, and is void if that has changed.

use serde::{Deserialize, Serialize};

use super::judge::{Pins, pins};
use crate::store::{Discard, Store, StoreError, Summary, Timestamp};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(in crate::broker) struct Seal {
    /// How many events the page had.
    page: usize,
    /// The time at which pins were read.
    now: Timestamp,
    sum: u64,
}

impl Seal {
    pub(super) fn new(page: usize, now: Timestamp) -> Self {
        Self { page, now, sum: 0 }
    }

    /// An event's matches only grow, so their count will do.
    pub(super) fn add(&mut self, event: &Summary, pins: Option<&Pins>) {
        self.sum =
            self.sum.wrapping_add(event.matches.len()).wrapping_add(pins.map_or(0, |pins| pins.checksum));
    }

    pub(in crate::broker) fn is_intact(
        self,
        store: &dyn Store,
        discard: Option<&Discard>,
    ) -> Result<bool, StoreError> {
        let Some(events @ [first, ..]) = discard.map(|discard| &discard.events[..]) else { return Ok(true) };
        let mut page = store.summaries(first - 1, self.page)?;
        page.retain(|event| events.binary_search(&event.position).is_ok());
        let (pins, mut found) = (pins(store, &page, self.now)?, Self::new(self.page, self.now));
        page.iter().for_each(|event| found.add(event, pins.get(&event.position)));
        Ok(found.sum == self.sum)
    }
}
