//! Competing consumers: readers that share one journal, each entry leased to one at a time.
//!
//! Acknowledgements are durable, and leases are not. After a restart, every entry that was not
//! acknowledged is free again.
//!
//! In a cluster a journal's leases are at the broker whose duty it is (`keeper`), and consumers at any broker ask
//! there (`client`). When the duty moves, they end as at a restart.

mod allotment;
mod client;
mod consumer;
mod done;
mod keeper;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;

pub(crate) use self::consumer::{Consumer, Leased, Terms};
use self::done::Done;
use self::keeper::Tenants;
use self::table::Table;
use super::cluster::{Cluster, Duty, Rider};
use super::journal::span;
use super::writer::{Commit, Write};
use super::{Broker, BrokerError, Cursor};
use crate::store::{Name, Position, Progress, Record, RevisionId, StoredSubscription};

/// A pool that nobody has used for this long is dropped, and with it the counts of attempts.
const IDLE: Duration = Duration::from_mins(10);
const ENTRIES_READ: usize = 1024;

/// By journal.
#[derive(Default)]
pub(super) struct Pools(Mutex<HashMap<RevisionId, (Arc<Pool>, Instant)>>);

impl Pools {
    pub(super) fn forget_idle(&self) {
        let now = Instant::now();
        self.0.lock().retain(|_, (pool, used)| {
            pool.tenants.forget_silent();
            let mut table = pool.table.lock();
            table.lapse(now);
            if Arc::strong_count(pool) > 1 || table.has_running() {
                *used = now;
            }
            now.saturating_duration_since(*used) < IDLE
        });
    }

    /// Drops those that another broker keeps now, and frees what the streams of former members held.
    pub(super) fn follow_members(&self, cluster: &Cluster) {
        let mut pools = self.0.lock();
        pools.retain(|journal, _| is_keeper(cluster, *journal));
        pools.values().for_each(|(pool, _)| pool.evict(|(member, _)| !cluster.has_member(member)));
    }
}

fn is_keeper(cluster: &Cluster, journal: RevisionId) -> bool {
    cluster.owner_of(Duty::Journal(journal)) == Some(cluster.me)
}

/// What the consumers of one journal share. Lock order: `place`, then `table`, which is never held
/// while the store is read.
struct Pool {
    place: Mutex<Place>,
    table: Mutex<Table>,
    /// Counts the times that an entry was free sooner than its lease said.
    freed: watch::Sender<u64>,
    tenants: Tenants,
}

struct Place {
    /// The journal's cursor, with the writes that are still queued.
    acknowledged: Position,
    /// Every entry up to here is acknowledged or in the table.
    frontier: Position,
    done: Done,
}

impl Pool {
    fn tell_freed(&self) {
        self.freed.send_modify(|count| *count += 1);
    }

    fn release_all(&self, holder: &Arc<table::Holder>) {
        if holder.running() > 0 {
            self.table.lock().release_all(holder);
            self.tell_freed();
        }
    }

    /// Follows the journal's cursor, which can also be moved directly.
    fn catch_up(&self, place: &mut Place, acknowledged: Position) {
        place.acknowledged = place.acknowledged.max(acknowledged);
        place.frontier = place.frontier.max(acknowledged);
        self.table.lock().remove_through(acknowledged);
    }
}

fn token(cursor: Cursor, serial: u64) -> String {
    format!("{cursor}.{serial:x}")
}

impl Broker {
    /// Acknowledges these entries and no others, whether or not their leases still run.
    fn acknowledge_leases(&self, name: &Name, leases: &[String]) -> Result<Commit, BrokerError> {
        let subscription = self.subscription(name)?;
        let positions: Vec<_> =
            self.resolve_leases(&subscription, leases)?.iter().map(|(at, _)| *at).collect();
        self.settle(&*self.pool(&subscription)?, &subscription, &positions)
    }

    /// Makes leases end after `time`. Gives those that it could not, since their entries have been
    /// leased again or acknowledged.
    fn renew_leases(
        &self,
        name: &Name,
        leases: Vec<String>,
        time: Duration,
    ) -> Result<Vec<String>, BrokerError> {
        let subscription = self.subscription(name)?;
        let (resolved, pool) = (self.resolve_leases(&subscription, &leases)?, self.pool(&subscription)?);
        let (mut table, until) = (pool.table.lock(), Instant::now() + time);
        table.remove_through(subscription.acknowledged.position);
        let lost =
            leases.into_iter().zip(resolved).filter(|(_, (at, serial))| !table.renew(*at, *serial, until));
        let lost = lost.map(|(lease, _)| lease).collect();
        pool.tell_freed();
        Ok(lost)
    }

    /// Ends the leases that an acknowledged cursor covers.
    pub(super) fn end_leases(&self, journal: RevisionId, through: Position) {
        let pool = self.pools.0.lock().get(&journal).map(|(pool, _)| pool.clone());
        let Some(pool) = pool else { return };
        let mut place = pool.place.lock();
        if place.acknowledged < through {
            pool.catch_up(&mut place, through);
            pool.tell_freed();
        }
    }

    /// How many entries after a position are acknowledged by lease.
    pub(super) fn acknowledged_ahead(
        &self,
        journal: RevisionId,
        after: Position,
    ) -> Result<u64, BrokerError> {
        Ok(Done::load(&*self.store, journal)?.count_after(after))
    }

    /// By a cursor or by its lease.
    pub(super) fn is_acknowledged(
        &self,
        subscription: &StoredSubscription,
        position: Position,
    ) -> Result<bool, BrokerError> {
        Ok(position <= subscription.acknowledged.position
            || Done::load(&*self.store, subscription.journal)?.contains(position))
    }

    fn pool(&self, subscription: &StoredSubscription) -> Result<Arc<Pool>, BrokerError> {
        if let Some((pool, used)) = self.pools.0.lock().get_mut(&subscription.journal) {
            *used = Instant::now();
            return Ok(pool.clone());
        }
        let (acknowledged, done) =
            (subscription.acknowledged.position, Done::load(&*self.store, subscription.journal)?);
        // A lease from before a restart must not pass for a new one.
        let last_serial = getrandom::u32().map_err(|error| BrokerError::Unavailable(error.to_string()))?;
        let pool = Arc::new(Pool {
            place: Mutex::new(Place { acknowledged, frontier: acknowledged, done }),
            table: Mutex::new(Table::new(last_serial.into())),
            freed: watch::Sender::new(last_serial.into()),
            tenants: Tenants::default(),
        });
        let mut pools = self.pools.0.lock();
        if self.cluster.as_ref().is_some_and(|cluster| !is_keeper(cluster, subscription.journal)) {
            return Err(BrokerError::Overtaken);
        }
        Ok(pools.entry(subscription.journal).or_insert((pool, Instant::now())).0.clone())
    }

    fn resolve_leases(
        &self,
        subscription: &StoredSubscription,
        leases: &[String],
    ) -> Result<Vec<(Position, u64)>, BrokerError> {
        let parse = |lease: &str| {
            let (cursor, serial) = lease.split_once('.')?;
            Some((self.resolve(subscription, cursor)?, u64::from_str_radix(serial, 16).ok()?))
        };
        let refuse = |at: usize| {
            BrokerError::Conflict(format!(
                "item {} of `leases` is not a lease that this broker gave out for the subscription {:?}",
                at + 1,
                subscription.name.id
            ))
        };
        leases.iter().enumerate().map(|(at, lease)| parse(lease).ok_or_else(|| refuse(at))).collect()
    }

    /// Marks entries as done, and moves the journal's cursor over all that are. It writes what memory
    /// has already too, since an earlier write may still be queued, or have been refused.
    fn settle(
        &self,
        pool: &Pool,
        subscription: &StoredSubscription,
        positions: &[Position],
    ) -> Result<Commit, BrokerError> {
        let place = &mut *pool.place.lock();
        let mut table = pool.table.lock();
        let was_full = table.room() == 0;
        for &position in positions {
            table.remove(position);
            place.done.insert(position);
        }
        drop(table);
        if was_full {
            pool.tell_freed();
        }
        pool.catch_up(place, subscription.acknowledged.position);
        let position = self.done_through(pool, place, subscription)?;
        pool.catch_up(place, position);

        let mut record = Record::default();
        if position > subscription.acknowledged.position {
            let count = subscription.acknowledged.count + self.unacknowledged(subscription, position)?;
            record.progress.push((subscription.journal, Progress { position, count }));
        }
        record.entries = place.done.save(positions, position);
        // The next keeper goes on from what the log has when the duty moves.
        let riders = Vec::from_iter(self.is_clustered().then_some(Rider::Keeps(subscription.journal)));
        Ok(self.writer.write(Write { record, riders, ..Write::default() }))
    }

    /// The position up to which every entry is done, or gone and reported as a gap.
    fn done_through(
        &self,
        pool: &Pool,
        place: &Place,
        known: &StoredSubscription,
    ) -> Result<Position, BrokerError> {
        let (floor, mut through) = (self.store.floor()?, place.acknowledged);
        // Read after the floor, it knows every loss under that.
        let fresh;
        let mut subscription = known;
        if through < floor {
            fresh = self.subscription(&known.name)?;
            subscription = &fresh;
            if fresh.journal != known.journal || place.frontier < floor.min(fresh.lost.position) {
                return Ok(through);
            }
            // A leased entry that is gone is a gap for its next consumer.
            if pool.table.lock().first().is_some_and(|first| first <= floor) {
                return Ok(through);
            }
            through = floor;
        }
        let (last, mut limit) = (place.done.last().unwrap_or(0), 2);
        for revision in self.revisions(subscription, through)? {
            loop {
                let entries = self.store.journal(revision.id, span(&revision, through, last), limit)?;
                if self.store.floor()? > through {
                    return Ok(through);
                }
                let done = entries.iter().take_while(|position| place.done.contains(**position)).count();
                through = entries[..done].last().copied().unwrap_or(through);
                if done < entries.len() {
                    return Ok(through);
                } else if done < limit {
                    break;
                }
                limit = ENTRIES_READ.min(limit * 16);
            }
        }
        Ok(through)
    }
}
