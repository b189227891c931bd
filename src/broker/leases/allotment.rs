//! Choosing the entries for one page of a consumer's, and taking back those that it could not use.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::table::{Grant, Holder};
use super::{Pool, Terms};
use crate::broker::reader::Entries;
use crate::broker::{Broker, BrokerError, Reader};
use crate::store::{Name, Position, Revision, RevisionId};

#[derive(Serialize, Deserialize)]
pub(super) struct Allotment {
    #[serde(serialize_with = "write_grants", deserialize_with = "read_grants")]
    pub(super) grants: Vec<Grant>,
    /// The journal's cursor.
    pub(super) acknowledged: Position,
    /// The one in force.
    pub(super) revision: RevisionId,
    pub(super) has_gap: bool,
    pub(super) is_full: bool,
    pub(super) is_undecided: bool,
    /// How soon a lease next lapses.
    pub(super) next_chance: Option<Duration>,
    pub(super) outlook: Outlook,
}

/// What else would give a consumer more.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Outlook {
    /// A change of this count of its pool's.
    pub(super) freed: u64,
    /// Whether it took all that its terms allow, so that the end of any lease of its own would.
    pub(super) is_at_limit: bool,
}

/// What became of an allotment's entries, other than being handed out.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Remainder {
    /// The page had no room for these. Each has its lease's serial.
    pub(super) unused: Vec<(Position, u64)>,
    /// These cannot be had, and count as done.
    pub(super) passed: Vec<Position>,
    pub(super) has_gap: bool,
}

impl Remainder {
    pub(super) fn is_empty(&self) -> bool {
        self.unused.is_empty() && self.passed.is_empty() && !self.has_gap
    }
}

/// A revision may be large, so it goes once for all its grants in a row.
type Run<R> = (R, Vec<(Position, u64, u32)>);

fn write_grants<S: Serializer>(grants: &[Grant], to: S) -> Result<S::Ok, S::Error> {
    let runs = grants.chunk_by(|a, b| a.revision.id == b.revision.id);
    let runs: Vec<Run<&Revision>> = runs
        .map(|run| (&*run[0].revision, run.iter().map(|it| (it.position, it.serial, it.attempt)).collect()))
        .collect();
    runs.serialize(to)
}

fn read_grants<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Grant>, D::Error> {
    let mut grants = Vec::new();
    for (revision, run) in Vec::<Run<Revision>>::deserialize(from)? {
        let revision = Arc::new(revision);
        let grant =
            |(position, serial, attempt)| Grant { position, serial, attempt, revision: revision.clone() };
        grants.extend(run.into_iter().map(grant));
    }
    Ok(grants)
}

impl Broker {
    /// Leases lapsed entries first, then new ones. `reader` is one of the pool's journal.
    pub(super) fn allot(
        &self,
        pool: &Pool,
        (name, reader): (&Name, &mut Reader),
        holder: &Arc<Holder>,
        terms: Terms,
    ) -> Result<Allotment, BrokerError> {
        let freed = *pool.freed.borrow();
        let place = &mut *pool.place.lock();
        let subscription = self.subscription(name)?;
        if subscription.journal != reader.cursor().journal {
            return Err(BrokerError::no_subscription(&name.id));
        }
        pool.catch_up(place, subscription.acknowledged.position);

        let now = Instant::now();
        let (mut table, until) = (pool.table.lock(), now + terms.time);
        table.lapse(now);
        let room = terms.limit.saturating_sub(holder.running());
        let mut grants = table.reclaim(holder, room, now, until);
        let wanted = table.room().min(room - grants.len());
        drop(table);

        // Even with no room, this keeps the reader's watch on the revision that is in force.
        reader.seek(place.frontier);
        let Entries { revisions, found, skipped_to, head, is_undecided } = reader.entries(wanted)?;
        let is_cut = found.len() == wanted;
        let last = if is_cut { found.last().map_or(0, |(position, _)| *position) } else { head };
        place.frontier = place.frontier.max(skipped_to.unwrap_or(0)).max(last);

        let revisions: Vec<_> = revisions.into_iter().map(Arc::new).collect();
        let mut table = pool.table.lock();
        for (position, revision) in found.into_iter().filter(|(position, _)| !place.done.contains(*position))
        {
            grants.push(table.grant(position, revisions[revision].clone(), holder, until));
        }
        let is_at_limit = grants.len() == room;
        Ok(Allotment {
            grants,
            acknowledged: subscription.acknowledged.position,
            revision: revisions.last().map_or(subscription.revision.id, |revision| revision.id),
            has_gap: skipped_to.is_some(),
            is_full: is_cut && wanted > 0 && !is_at_limit,
            is_undecided,
            next_chance: table
                .next_chance(now)
                .map(|chance| chance.saturating_duration_since(Instant::now())),
            outlook: Outlook { freed, is_at_limit },
        })
    }

    pub(super) fn take_back(
        &self,
        pool: &Pool,
        (name, journal): (&Name, RevisionId),
        Remainder { unused, passed, has_gap }: Remainder,
    ) -> Result<(), BrokerError> {
        if !unused.is_empty() {
            let mut table = pool.table.lock();
            unused.into_iter().for_each(|(position, serial)| table.withdraw(position, serial));
            pool.tell_freed();
        }
        if has_gap || !passed.is_empty() {
            let subscription = self.subscription(name)?;
            if subscription.journal == journal {
                // If this write is lost, the gap is reported again.
                drop(self.settle(pool, &subscription, &passed)?);
            }
        }
        Ok(())
    }
}

impl Pool {
    /// Returns when the holder may be allotted an entry that is not new and has not lapsed.
    pub(super) async fn await_change(&self, holder: &Holder, limit: usize, outlook: Outlook) {
        let mut freed = self.freed.subscribe();
        let has_room = async {
            while holder.running() >= limit {
                holder.has_room.notified().await;
            }
        };
        tokio::select! {
            _ = freed.wait_for(|count| *count != outlook.freed) => {}
            () = has_room, if outlook.is_at_limit => {}
        }
    }
}
