//! What a courier has done and not yet written. One record covers many events.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::control::{Counts, counts_entry, gone_entry};
use crate::broker::reports::{Report, Stage};
use crate::broker::writer::Write;
use crate::broker::{Broker, BrokerError, clock};
use crate::store::{Failure, Position, Progress, Record, RevisionId, StoredEvent, StoredSubscription, Uid};

/// A crash repeats the deliveries of this long, or this many, at most.
const DELAY: Duration = Duration::from_millis(100);
const EVENTS: u64 = 256;
/// Failed events wait in memory for their reports.
const FAILED_BYTES: usize = 64 << 10;

#[derive(Clone, Default)]
pub(super) struct Ledger {
    /// When the first unwritten thing happened.
    since: Option<Instant>,
    /// Everything up to here is delivered, reported or gone.
    settled: Position,
    counts: Counts,
    failed: Vec<(Arc<StoredEvent>, Stage, String)>,
    failed_bytes: usize,
    last_error: Option<Failure>,
    /// The reasons of the gaps that were passed.
    gaps: Vec<&'static str>,
    /// The subscription as it was when its destination wanted no more.
    gone: Option<Arc<StoredSubscription>>,
}

impl Ledger {
    /// When it should be written, if there is anything to write.
    pub(super) fn due(&self) -> Option<Instant> {
        let is_full = self.counts.delivered >= EVENTS || self.failed_bytes >= FAILED_BYTES;
        self.since.map(|since| if is_full || self.gone.is_some() { since } else { since + DELAY })
    }

    pub(super) fn settle(&mut self, position: Position) {
        self.settled = position;
        self.since.get_or_insert_with(Instant::now);
    }

    /// For entries that were settled out of order.
    pub(super) fn through(self, settled: Position) -> Self {
        Self { settled, ..self }
    }

    pub(super) fn delivered(&mut self, position: Position) {
        self.counts.delivered += 1;
        self.settle(position);
    }

    pub(super) fn denied(&mut self, position: Position) {
        self.counts.denied += 1;
        self.settle(position);
    }

    pub(super) fn failed(&mut self, event: Arc<StoredEvent>, stage: Stage, detail: String) {
        self.counts.failed += 1;
        self.settle(event.position);
        self.error(event.uid, detail.clone());
        self.failed_bytes += event.size();
        self.failed.push((event, stage, detail));
    }

    pub(super) fn error(&mut self, uid: Uid, detail: String) {
        self.last_error = Some(Failure { uid, time: clock::now(), detail });
        self.since.get_or_insert_with(Instant::now);
    }

    pub(super) fn gap(&mut self, reason: &'static str, through: Position) {
        if !self.gaps.contains(&reason) {
            self.gaps.push(reason);
        }
        self.settle(through);
    }

    pub(super) fn gone(&mut self, subscription: Arc<StoredSubscription>) {
        self.gone = Some(subscription);
    }

    /// Writes the progress with its reports and pins, and waits for the sync.
    pub(super) fn write(self, broker: &Broker, journal: RevisionId) -> Result<(), BrokerError> {
        if self.since.is_none() {
            return Ok(());
        }
        broker.insist(|| self.clone().try_write(broker, journal))?;
        self.gone.map_or(Ok(()), |gone| broker.poison(&gone))
    }

    fn try_write(self, broker: &Broker, journal: RevisionId) -> Result<(), BrokerError> {
        let _keeping = (!self.failed.is_empty()).then(|| broker.keeping.read());
        let Some(subscription) = &broker.store.subscription_of(journal)? else { return Ok(()) };
        let gate = (!self.failed.is_empty() || !self.gaps.is_empty()).then(|| broker.gate.publish(false));
        let commit = broker.writer.write(self.into_write(broker, subscription)?);
        drop(gate);
        commit.wait()
    }

    /// If it has reports, the caller holds `keeping` and the gate.
    pub(super) fn into_write(
        self,
        broker: &Broker,
        subscription: &StoredSubscription,
    ) -> Result<Write, BrokerError> {
        let (Self { settled, counts, failed, last_error, gaps, gone, .. }, journal) =
            (self, subscription.journal);
        let mut record = Record::default();
        if settled > subscription.acknowledged.position {
            let count = subscription.acknowledged.count + broker.unacknowledged(subscription, settled)?;
            record.progress.push((journal, Progress { position: settled, count }));
            record.entries.extend(broker.releases(journal, settled)?);
        }
        if counts.delivered + counts.failed + counts.denied > 0 {
            record.entries.push(counts_entry(journal, broker.written_counts(journal)? + counts));
        }
        record.entries.extend(gone.as_deref().map(gone_entry));
        record.failures.extend(last_error.map(|failure| (subscription.revision.id, failure)));
        let reports: Vec<_> = failed
            .iter()
            .map(|(event, stage, detail)| Report { subscription, event, stage: *stage, detail })
            .collect();
        let gaps: Vec<_> = gaps.into_iter().map(|reason| (subscription, reason)).collect();
        broker.with_reports(record, &reports, &gaps)
    }
}
