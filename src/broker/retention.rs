//! Deciding which events to let go.
//!
//! An event is kept for the retention time, and after that while a journal owes it, up to the
//! journal limit or its own expiry.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::{Broker, BrokerError, clock, duplicates};
use crate::store::{Discard, Position, Progress, Record, RevisionId, Store, StoreError, Summary, Timestamp};

/// How many events one write discards at most, so that publishes wait little behind it.
const PAGE: usize = 1024;
/// How far ahead of a pass an event may be only because it was published while the pass ran.
const CLOCK_SLACK: Timestamp = 3600 * 1000;

/// What one pass has read of the journals. Acknowledgements only go forward, so a stale one keeps
/// an event until the next pass, and never lets it go early.
struct Journals<'a> {
    store: &'a dyn Store,
    known: HashMap<RevisionId, Option<(RevisionId, Position)>>,
}

impl Journals<'_> {
    /// The first `limit` journals that have not acknowledged the event.
    fn owing(&mut self, event: &Summary, limit: usize) -> Result<Vec<RevisionId>, StoreError> {
        let mut owing = Vec::new();
        for revision in event.matches.iter() {
            let journal = match self.known.get(&revision) {
                Some(journal) => *journal,
                None => *self.known.entry(revision).or_insert(self.store.journal_of(revision)?),
            };
            owing
                .extend(journal.filter(|(_, acknowledged)| *acknowledged < event.position).map(|(id, _)| id));
            if owing.len() == limit {
                break;
            }
        }
        Ok(owing)
    }
}

impl Broker {
    /// One pass over the events that are older than the retention time. It ends early once
    /// `go_on` says no.
    pub(crate) fn sweep(&self, now: Timestamp, go_on: impl Fn() -> bool) -> Result<(), BrokerError> {
        let retained_after = now.saturating_sub(clock::millis(self.settings.retention));
        let owed_after = now.saturating_sub(clock::millis(self.settings.journal_limit));
        let sightings_before = now - duplicates::WINDOW;
        let mut journals = Journals { store: &*self.store, known: HashMap::default() };
        let mut floor = self.store.floor()?;
        let (mut after, mut is_at_floor, mut is_done) = (floor, true, false);
        while go_on() {
            let head = self.store.head();
            let page = if is_done { Vec::new() } else { self.store.summaries(after, PAGE)? };
            let mut is_last = page.len() < PAGE;
            let (mut events, mut losses) = (Vec::new(), HashMap::<RevisionId, Progress>::default());
            let old_floor = floor;
            for event in &page {
                after = event.position;
                if is_at_floor {
                    floor = event.position - 1;
                }
                if event.time > retained_after {
                    is_at_floor = false;
                    // One from before the clock was set back says nothing of those after it.
                    if event.time > now + CLOCK_SLACK {
                        continue;
                    }
                    is_last = true;
                    break;
                }
                let is_over = event.time <= owed_after || event.expires.is_some_and(|expires| expires <= now);
                let owing = journals.owing(event, if is_over { usize::MAX } else { 1 })?;
                if !is_over && !owing.is_empty() {
                    is_at_floor = false;
                    continue;
                }
                events.push(event.position);
                for journal in owing {
                    let lost = losses.entry(journal).or_default();
                    *lost = Progress { position: event.position, count: lost.count + 1 };
                }
            }
            if is_at_floor && !is_done {
                floor = if is_last { after.max(head) } else { after };
            }
            is_done = is_last;

            if !events.is_empty() || floor > old_floor || self.store.has_stale(sightings_before, now)? {
                let discard =
                    Discard { events, floor, losses: losses.into_iter().collect(), sightings_before, now };
                self.writer.submit(Record { discard: Some(discard), ..Record::default() }).wait()?;
            } else if is_done {
                break;
            }
        }
        Ok(())
    }
}

/// Applies retention from time to time, taking a twentieth of one core at most.
pub(crate) async fn run(broker: &Arc<Broker>, stopping: &CancellationToken) {
    let interval = (broker.settings.retention / 4).clamp(Duration::from_millis(250), Duration::from_mins(1));
    let mut pause = interval;
    while stopping.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
        let (broker, stopping, start) = (broker.clone(), stopping.clone(), Instant::now());
        match spawn_blocking(move || broker.sweep(clock::now(), || !stopping.is_cancelled())).await {
            Ok(Ok(()) | Err(BrokerError::Unavailable(_))) => {}
            Ok(Err(error)) => tracing::error!("cannot apply retention: {error}"),
            Err(error) => tracing::error!("cannot apply retention: {error}"),
        }
        pause = interval.max((start.elapsed() * 20).min(Duration::from_mins(5)));
    }
}
