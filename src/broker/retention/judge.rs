//! Deciding on a page of events, and discarding those whose time has come.

use foldhash::HashMap;

use super::GRACE;
use super::agenda::{Kept, STRETCH_EVENTS};
use super::seal::Seal;
use super::sliced::{self, Pin, Sliced};
use crate::broker::cluster::Rider;
use crate::broker::tenancies::tenant_of;
use crate::broker::verdicts::forget_verdict;
use crate::broker::writer::Write;
use crate::broker::{Broker, BrokerError, clock};
use crate::store::{
    CANDIDATE, Discard, Entry, LANES, Position, Progress, Record, RevisionId, Space, Store, StoreError,
    Summary, Timestamp, revision_of,
};

/// One write discards about this much at most, so that publishes wait little behind it.
const DISCARD_BYTES: u64 = 16 << 20;
/// Nothing tells of a pin's removal, so a pinned event is looked at again after this long.
const PIN_REVIEW: Timestamp = 3600 * 1000;
/// How long past the journal limit an event waits for a courier that is held up in a try, or in the queue
/// for one. Only the courier can report it, so that it can be sent again.
const REPRIEVE: Timestamp = 3600 * 1000;
const REPRIEVE_REVIEW: Timestamp = 1000;

/// It serves one pass.
pub(super) struct Judge<'a> {
    broker: &'a Broker,
    now: Timestamp,
    /// Counts the pages.
    page: usize,
    floor: Position,
    /// By number: its journal and how far that has got, as read for some page.
    journals: HashMap<RevisionId, (Option<(RevisionId, Position)>, usize)>,
}

/// Events that go in one write.
#[derive(Default)]
struct Batch {
    events: Vec<Position>,
    bytes: u64,
    losses: HashMap<RevisionId, Progress>,
    /// The last event of each number that has no journal, which a live stream's has not.
    streams: HashMap<RevisionId, Position>,
    /// What goes with the events.
    entries: Vec<Entry>,
    seal: Seal,
}

/// The pins of one event.
#[derive(Default)]
pub(super) struct Pins {
    /// By those that are not a slice's.
    until: Timestamp,
    of_slices: Vec<Pin>,
    /// Of all their keys and expiries.
    pub(super) checksum: u64,
}

impl<'a> Judge<'a> {
    pub(super) fn new(broker: &'a Broker, now: Timestamp) -> Self {
        Self { broker, now, page: 0, floor: 0, journals: HashMap::default() }
    }

    /// The caller has held `keeping` since before it read the page. It `is_lowest` if no earlier event holds the floor.
    pub(super) fn settle(&mut self, page: &[Summary], is_lowest: bool) -> Result<Kept, BrokerError> {
        (self.page, self.floor) = (self.page + 1, self.broker.store.floor()?);
        let (pins, limit) =
            (pins(&*self.broker.store, page, self.now)?, clock::millis(self.broker.settings.journal_limit));
        let (seal, delivery) = (Seal::new(page.len(), self.now), &self.broker.delivery);
        let new_batch = || Batch { seal, ..Batch::default() };
        let (mut kept, mut batch) = (Kept::default(), new_batch());
        let (mut sliced, no_pins) = (Sliced::new(self.broker, self.now), Pins::default());
        for event in page {
            let pins = pins.get(&event.position).unwrap_or(&no_pins);
            let expires = event.expires.unwrap_or(Timestamp::MAX);
            let retained = self.broker.kept_until(event, self.now)?.max(event.time + GRACE);
            let due = pins.until.min(self.now + PIN_REVIEW).max(retained).min(expires);
            let owed_until = event.time.saturating_add(limit).min(expires);
            let reprieved_until = owed_until.saturating_add(REPRIEVE).min(expires);
            if due > self.now {
                kept.add(event, due, None);
            } else if owed_until > self.now
                && let Some(holder) = self.holder(event, |_| true)?
            {
                kept.add(event, owed_until, Some(holder));
            } else if owed_until <= self.now
                && reprieved_until > self.now
                && let Some(holder) = self.holder(event, |journal| delivery.is_retrying(journal))?
            {
                kept.add(event, reprieved_until.min(self.now + REPRIEVE_REVIEW), Some(holder));
            } else if let until = sliced.until(event, retained, &pins.of_slices)?.min(expires)
                && until > self.now
            {
                let due = until.min(self.now + PIN_REVIEW);
                // A journal that is past its limit loses the event when the floor can pass, so that is counted once.
                let is_passed = event.position <= self.floor || (is_lowest && !kept.holds_floor());
                match self.holder(event, |_| true)?.filter(|_| !is_passed) {
                    Some(holder) => kept.add(event, due, Some(holder)),
                    None => {
                        self.note_losses(event, &mut batch)?;
                        kept.add_aside(event, due);
                    }
                }
            } else {
                self.give_up(event, &pins.of_slices, &mut batch)?;
                batch.seal.add(event, Some(pins));
                if batch.bytes >= DISCARD_BYTES {
                    self.discard(std::mem::replace(&mut batch, new_batch()))?;
                }
            }
        }
        self.discard(batch)?;
        Ok(kept)
    }

    /// A number whose journal owes the event and counts, and how far that has got.
    fn holder(
        &mut self,
        event: &Summary,
        counts: impl Fn(RevisionId) -> bool,
    ) -> Result<Option<(RevisionId, Position)>, StoreError> {
        for number in event.matches.iter() {
            if let Some((journal, settled)) = self.journal(number, event.position)?
                && settled < event.position
                && counts(journal)
            {
                return Ok(Some((number, settled)));
            }
        }
        Ok(None)
    }

    /// A journal only goes forward, so what was read for an earlier page will do if it is past `position`.
    fn journal(
        &mut self,
        number: RevisionId,
        position: Position,
    ) -> Result<Option<(RevisionId, Position)>, StoreError> {
        if let Some((known, page)) = self.journals.get(&number)
            && (*page == self.page || known.is_none_or(|(_, settled)| settled >= position))
        {
            return Ok(*known);
        }
        let journal = self.broker.store.journal_of(number)?;
        self.journals.insert(number, (journal, self.page));
        Ok(journal)
    }

    fn note_losses(&mut self, event: &Summary, batch: &mut Batch) -> Result<(), StoreError> {
        let position = event.position;
        for number in event.matches.iter() {
            match self.journal(number, position)? {
                None => drop(batch.streams.insert(number, position)),
                Some(_) if position <= self.floor => {}
                // An event that only a slice would have had is no loss to the journal's reader.
                Some((journal, settled)) if settled < position && number & LANES <= CANDIDATE => {
                    let lost = batch.losses.entry(journal).or_default();
                    *lost = Progress { position, count: lost.count + 1 };
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn give_up(&mut self, event: &Summary, pins: &[Pin], batch: &mut Batch) -> Result<(), BrokerError> {
        self.note_losses(event, batch)?;
        for number in event.matches.iter().filter(|number| number & LANES == CANDIDATE) {
            if event.matches.contains(revision_of(number))
                && let Some((journal, _)) = self.journal(number, event.position)?
            {
                batch.entries.push(forget_verdict(journal, event.position));
            }
        }
        batch.entries.extend(sliced::evictions(pins)?);
        batch.events.push(event.position);
        batch.bytes += event.bytes;
        Ok(())
    }

    fn discard(
        &self,
        Batch { events, losses, streams, entries, seal, .. }: Batch,
    ) -> Result<(), BrokerError> {
        self.broker.await_pins(losses.values().map(|lost| lost.position).max().unwrap_or(0))?;
        let listeners = self.broker.listeners.lock();
        let streams =
            Vec::from_iter(streams.into_iter().filter(|(number, _)| listeners.contains_key(number)));
        drop(listeners);
        self.broker.retention.streams.note(streams.iter().copied());
        if events.is_empty() && losses.is_empty() {
            return Ok(());
        }
        let discard = Some(Discard { events, losses: losses.into_iter().collect(), ..Discard::default() });
        let (record, riders) = (
            Record { entries, discard, ..Record::default() },
            vec![Rider::Unheld(seal), Rider::StreamLosses(streams)],
        );
        self.broker.writer.write(Write { record, riders, ..Write::default() }).wait()
    }
}

pub(super) fn pins(
    store: &dyn Store,
    page: &[Summary],
    now: Timestamp,
) -> Result<HashMap<Position, Pins>, StoreError> {
    let mut pins = HashMap::<Position, Pins>::default();
    let (Some(first), Some(last)) = (page.first(), page.last()) else { return Ok(pins) };
    let (mut from, mut limit) = (first.position.to_be_bytes().to_vec(), 1);
    loop {
        let entries = store.entries(Space::Pins, &from, limit, now)?;
        for entry in &entries {
            let position = entry.key.first_chunk().map(|bytes| Position::from_be_bytes(*bytes));
            let position = position.ok_or_else(|| StoreError::Damaged("a pin has no position".to_owned()))?;
            if position > last.position {
                return Ok(pins);
            }
            let Pins { until, of_slices, checksum } = pins.entry(position).or_default();
            *checksum = checksum.wrapping_add(
                u64::from(crc32fast::hash(&entry.key)) << 32 ^ entry.expires.unwrap_or(0) as u64,
            );
            match tenant_of(&entry.key) {
                Some(journal) => of_slices.push((journal, entry.clone())),
                None => *until = entry.expires.unwrap_or(Timestamp::MAX).max(*until),
            }
        }
        let Some(end) = entries.get(limit - 1) else { return Ok(pins) };
        (from, limit) = ([&end.key[..], &[0]].concat(), STRETCH_EVENTS.min(limit * 32));
    }
}
