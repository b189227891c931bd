//! Letting events go.
//!
//! An event is kept for its topic's retention, and after that while it is pinned, a slice holds it, or a
//! journal owes it and the journal limit is not reached. None is kept beyond its own expiry.
//!
//! A pass reads only what may have come due: new events once they are old enough for any topic to let
//! them go, and the stretches of the log that the [`Agenda`] names.

mod agenda;
mod judge;
mod seal;
mod sliced;
mod streams;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLockWriteGuard};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use self::agenda::{Agenda, STRETCH_EVENTS};
use self::judge::Judge;
pub(super) use self::seal::Seal;
pub(super) use self::streams::StreamLosses;
use self::streams::Streams;
use super::cluster::Duty;
use super::{Broker, BrokerError, clock, duplicates};
use crate::store::{Discard, Position, Record, Timestamp};

const PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// How long a pass waits for `keeping`. Others queue behind it meanwhile, and a replay may hold it for
/// long, so it waits little at first. It doubles that with each refusal, or replays could put it off for ever.
const PATIENCE: Duration = Duration::from_millis(250);
const MOST_DOUBLINGS: u32 = 7;
/// Whatever its retention, an event stays long enough for a live stream to fetch it.
const GRACE: Timestamp = 1000;
/// How far ahead of a pass an event may be only because it was published while the pass ran.
const CLOCK_SLACK: Timestamp = 3600 * 1000;
/// How much later than an event's time the times of those before it in the log may be.
const ORDER_SLACK: Timestamp = 60 * 1000;
/// Most passes find few new events that are old enough, so they start with a small page.
const FIRST_PAGE: usize = 16;

pub(super) struct Retention {
    agenda: Mutex<Agenda>,
    /// Events up to this time may have an expiry, so they are read however young they are.
    may_expire: AtomicI64,
    /// How many times in a row `keeping` could not be had.
    refusals: AtomicU32,
    /// The first position that was replayed since the floor was last worked out.
    replayed: AtomicU64,
    /// Each copy up to here that was sent again has had its pin written.
    pinned: AtomicU64,
    pub(super) streams: Arc<Streams>,
}

impl Retention {
    pub(super) fn new() -> Self {
        Self {
            agenda: Mutex::default(),
            refusals: AtomicU32::new(0),
            replayed: AtomicU64::new(Position::MAX),
            pinned: AtomicU64::new(0),
            may_expire: AtomicI64::new(clock::now()),
            streams: Arc::default(),
        }
    }

    pub(super) fn note_replay(&self, first: Position) {
        self.replayed.fetch_min(first, Ordering::Relaxed);
    }

    /// For each event that sets its own expiry.
    pub(super) fn expect_expiry(&self, time: Timestamp) {
        self.may_expire.fetch_max(time + ORDER_SLACK, Ordering::Relaxed);
    }
}

impl Broker {
    /// Discards what is due. It ends early once `go_on` says no.
    pub(crate) fn sweep(&self, now: Timestamp, go_on: impl Fn() -> bool) -> Result<(), BrokerError> {
        let (_assumed, agenda) = (self.assume_settings(), &mut *self.retention.agenda.lock());
        if let Some(retention) = self.topics.take_shortened() {
            agenda.shorten(clock::millis(retention));
        }
        agenda.follow_journals(&*self.store)?;
        let turn = || go_on().then(|| self.take_keeping()).flatten();
        let mut judge = Judge::new(self, now);

        for (positions, count) in agenda.due(now) {
            let Some(_keeping) = turn() else { return Ok(()) };
            let mut page = self.store.summaries(positions.start() - 1, count)?;
            page.retain(|event| positions.contains(&event.position));
            let kept = judge.settle(&page, agenda.floor() + 1 >= *positions.start())?;
            agenda.replace(*positions.end(), kept);
        }

        let old_enough = now.saturating_sub(clock::millis(self.shortest_retention()).max(GRACE));
        let horizon = old_enough.max(self.retention.may_expire.load(Ordering::Relaxed));
        let mut limit = FIRST_PAGE;
        while let head = self.store.head()
            && agenda.examined < head
            && let Some(_keeping) = turn()
        {
            let mut page = self.store.summaries(agenda.examined, limit)?;
            // One from before the clock was set back says nothing of those after it.
            let young = page.iter().position(|event| event.time > horizon && event.time <= now + CLOCK_SLACK);
            let is_last = young.is_some() || page.len() < limit;
            let through = match (young, page.last()) {
                (Some(young), _) => page[young].position - 1,
                (None, Some(last)) if !is_last => last.position,
                (None, last) => last.map_or(head, |last| last.position.max(head)),
            };
            page.truncate(young.unwrap_or(limit));
            let kept = judge.settle(&page, agenda.floor() >= agenda.examined)?;
            agenda.extend(through, kept);
            if is_last {
                break;
            }
            limit = STRETCH_EVENTS.min(limit * 8);
        }

        agenda.revive(self.retention.replayed.swap(Position::MAX, Ordering::Relaxed));
        // The floor must not pass an event that readers cannot see yet.
        let (floor, sightings_before) = (agenda.floor().min(self.store.head()), now - duplicates::WINDOW);
        while go_on() && (floor > self.store.floor()? || self.store.has_stale(sightings_before, now)?) {
            let discard = Some(Discard { floor, sightings_before, now, ..Discard::default() });
            self.writer.submit(Record { discard, ..Record::default() }).wait()?;
        }
        Ok(())
    }

    /// A copy that is sent again is old from the start, and gets its pin in a second write. Another broker holds the turn
    /// for both, so after this a discard's seal shows the pin of any copy up to `position`. The caller holds `keeping`.
    fn await_pins(&self, position: Position) -> Result<(), BrokerError> {
        if position > self.retention.pinned.load(Ordering::Relaxed) {
            let _turn = self.take_turn()?;
            self.retention.pinned.store(self.store.head(), Ordering::Relaxed);
        }
        Ok(())
    }

    fn take_keeping(&self) -> Option<RwLockWriteGuard<'_, ()>> {
        let refusals = self.retention.refusals.load(Ordering::Relaxed);
        let taken = self.keeping.try_write_for(PATIENCE * (1 << refusals));
        let refusals = if taken.is_some() { 0 } else { MOST_DOUBLINGS.min(refusals + 1) };
        self.retention.refusals.store(refusals, Ordering::Relaxed);
        taken
    }
}

/// Applies retention from time to time. It rests for ten times as long as a pass took, up to a minute.
pub(crate) async fn run(broker: &Arc<Broker>, stopping: &CancellationToken) {
    let (mut pause, is_mine) = (PAUSE, broker.is_mine(Duty::Chore("retention")));
    if !is_mine {
        // Should the duty come back, another broker will have discarded meanwhile.
        *broker.retention.agenda.lock() = Agenda::default();
    }
    while stopping.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
        let (broker, stopping, start) = (broker.clone(), stopping.clone(), Instant::now());
        let pass = move || {
            broker.pools.forget_idle();
            if is_mine { broker.sweep(clock::now(), || !stopping.is_cancelled()) } else { Ok(()) }
        };
        match spawn_blocking(pass).await {
            Ok(Err(error @ BrokerError::Store(_))) => tracing::error!("cannot apply retention: {error}"),
            // The writer has said why it takes nothing.
            Ok(_) => {}
            Err(error) => tracing::error!("cannot apply retention: {error}"),
        }
        pause = (start.elapsed() * 10).clamp(PAUSE, LONGEST_PAUSE);
    }
}
