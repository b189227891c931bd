//! Who holds which entry of a shared journal, and until when.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use crate::store::{Position, Revision};

/// No further entry is leased for the first time while so many are unacknowledged.
const MOST_OPEN: usize = 100_000;
/// How long the others have first call on an entry that a consumer let lapse or gave back.
const FIRST_CALL: Duration = Duration::from_secs(1);

/// One consumer, as its leases know it.
#[derive(Default)]
pub(super) struct Holder {
    /// Changed only with the table.
    running: AtomicUsize,
    pub(super) has_room: Notify,
}

impl Holder {
    /// How many of its leases are running.
    pub(super) fn running(&self) -> usize {
        self.running.load(Ordering::Relaxed)
    }
}

struct Lease {
    /// Tells it from the other leases that the entry has had.
    serial: u64,
    attempt: u32,
    until: Instant,
    holder: Arc<Holder>,
    revision: Arc<Revision>,
}

/// A lease as it is handed out.
pub(super) struct Grant {
    pub(super) position: Position,
    pub(super) serial: u64,
    pub(super) attempt: u32,
    pub(super) revision: Arc<Revision>,
}

/// Each lease is in one of `running` and `lapsed`.
pub(super) struct Table {
    leases: BTreeMap<Position, Lease>,
    running: BTreeSet<(Instant, Position)>,
    lapsed: BTreeSet<Position>,
    last_serial: u64,
}

impl Table {
    pub(super) fn new(last_serial: u64) -> Self {
        Self { leases: BTreeMap::new(), running: BTreeSet::new(), lapsed: BTreeSet::new(), last_serial }
    }

    /// How many more entries may be leased for the first time.
    pub(super) fn room(&self) -> usize {
        MOST_OPEN.saturating_sub(self.leases.len())
    }

    pub(super) fn lapse(&mut self, now: Instant) {
        while let Some(&(until, position)) = self.running.first()
            && until <= now
        {
            self.stop(position);
            self.lapsed.insert(position);
        }
    }

    pub(super) fn first(&self) -> Option<Position> {
        self.leases.keys().next().copied()
    }

    pub(super) fn has_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// When there may next be a lapsed entry for a consumer that has just taken all that it could.
    pub(super) fn next_chance(&self, now: Instant) -> Option<Instant> {
        let after_first_call = self.lapsed.last().map(|_| now + FIRST_CALL / 4);
        self.running.first().map(|(until, _)| *until).into_iter().chain(after_first_call).min()
    }

    /// Leases up to `limit` lapsed entries again, oldest first.
    pub(super) fn reclaim(
        &mut self,
        holder: &Arc<Holder>,
        limit: usize,
        now: Instant,
        until: Instant,
    ) -> Vec<Grant> {
        let is_free = |lease: &Lease| !Arc::ptr_eq(&lease.holder, holder) || lease.until + FIRST_CALL <= now;
        let free = self.lapsed.iter().filter(|position| is_free(&self.leases[position])).take(limit);
        let free: Vec<_> = free.map(|position| (*position, self.leases[position].revision.clone())).collect();
        free.into_iter().map(|(position, revision)| self.grant(position, revision, holder, until)).collect()
    }

    pub(super) fn grant(
        &mut self,
        position: Position,
        revision: Arc<Revision>,
        holder: &Arc<Holder>,
        until: Instant,
    ) -> Grant {
        let attempt = self.remove(position).saturating_add(1);
        self.last_serial = self.last_serial.wrapping_add(1);
        let serial = self.last_serial;
        let lease = Lease { serial, attempt, until, holder: holder.clone(), revision: revision.clone() };
        self.leases.insert(position, lease);
        self.start(position, until);
        Grant { position, serial, attempt, revision }
    }

    /// Makes a lease end at another time, unless the entry was leased again or acknowledged.
    pub(super) fn renew(&mut self, position: Position, serial: u64, until: Instant) -> bool {
        let is_current = self.leases.get(&position).is_some_and(|lease| lease.serial == serial);
        if is_current {
            self.stop(position);
            self.start(position, until);
        }
        is_current
    }

    /// For a grant that reached nobody, and so was no attempt.
    pub(super) fn withdraw(&mut self, position: Position, serial: u64) {
        if let Some(lease) = self.leases.get_mut(&position).filter(|lease| lease.serial == serial) {
            // A call that says so may come twice.
            (lease.attempt, lease.serial) = (lease.attempt - 1, !serial);
            self.stop(position);
            self.lapsed.insert(position);
            self.leases.entry(position).and_modify(|lease| lease.holder = Arc::default());
        }
    }

    pub(super) fn release_all(&mut self, holder: &Arc<Holder>) {
        let running = self.running.iter().map(|(_, position)| *position);
        let held = running.filter(|position| Arc::ptr_eq(&self.leases[position].holder, holder));
        for position in held.take(holder.running()).collect::<Vec<_>>() {
            self.stop(position);
            self.lapsed.insert(position);
        }
    }

    /// Gives how often the entry was handed out.
    pub(super) fn remove(&mut self, position: Position) -> u32 {
        self.stop(position);
        self.leases.remove(&position).map_or(0, |lease| lease.attempt)
    }

    pub(super) fn remove_through(&mut self, last: Position) {
        while let Some((&position, _)) = self.leases.first_key_value()
            && position <= last
        {
            self.remove(position);
        }
    }

    fn start(&mut self, position: Position, until: Instant) {
        if let Some(lease) = self.leases.get_mut(&position) {
            lease.until = until;
            lease.holder.running.fetch_add(1, Ordering::Relaxed);
            self.running.insert((until, position));
        }
    }

    /// Leaves the lease in neither set.
    fn stop(&mut self, position: Position) {
        self.lapsed.remove(&position);
        if let Some(lease) = self.leases.get(&position)
            && self.running.remove(&(lease.until, position))
        {
            lease.holder.running.fetch_sub(1, Ordering::Relaxed);
            lease.holder.has_room.notify_one();
        }
    }
}
