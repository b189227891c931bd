//! The thread that folds the log into the view. One message is one commit, so every view is the same after each.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use bytes::Bytes;
use foldhash::HashSet;
use tokio::sync::mpsc::{Receiver, UnboundedSender};

use super::frame::{self, Application, Body, Frame, Op, Stamp};
use super::roll::{MemberId, Roll, Upset, member_key};
use super::sent::{Rider, Sent};
use super::{Cluster, split_member_key};
use crate::broker::listeners::LISTENER;
use crate::broker::writer::{self, Outcome, Write};
use crate::broker::{Broker, BrokerError};
use crate::store::jetstream::{Bookmark, Sequence};
use crate::store::{Change, Entry, Record, Space, StoreError, Timestamp};

/// The kind of the entries that hold parts until the rest comes. In the view, they are in its snapshots too.
const PART: u8 = b'p';
/// Reads change nothing, but the log can only be cut up to a bookmark. So one is written at least this often.
const BOOKMARK_EVERY: Sequence = 256;

/// What came of one of this broker's frames: for each op its outcome, or none if it was overtaken. There is no list if
/// the frame was void.
pub(super) type Settled = (Stamp, Option<Vec<Option<Outcome>>>);

pub(super) struct Follower {
    pub(super) broker: Arc<Broker>,
    pub(super) cluster: Arc<Cluster>,
    pub(super) roll: Roll,
    pub(super) settled: UnboundedSender<Settled>,
}

/// What one frame comes to.
#[derive(Default)]
struct Effects {
    writes: Vec<Write>,
    /// For each op, whether it counts. Each that does has one of `writes`.
    verdicts: Option<Vec<bool>>,
    /// The follower's own.
    entries: Vec<Entry>,
    /// Otherwise it changes nothing.
    is_lasting: bool,
    is_of_members: bool,
}

impl Follower {
    /// Returns when the log's reader has stopped, or for good cause.
    pub(super) fn run(mut self, mut messages: Receiver<Result<(Bookmark, Bytes), StoreError>>) {
        let broker = self.broker.clone();
        self.tell_of_members();
        while let Some(next) = messages.blocking_recv() {
            let follow = || {
                let (bookmark, message) = next?;
                self.follow(bookmark, &message).map_err(|error| match error {
                    BrokerError::Store(error) => error,
                    error => StoreError::Unfollowed(error.to_string()),
                })
            };
            if broker.writer.health.attempt(false, follow).is_err() {
                return self.cluster.failed.cancel();
            }
        }
    }

    fn follow(&mut self, bookmark: Bookmark, message: &[u8]) -> Result<(), BrokerError> {
        let Some(Frame { stamp, time, body }) = frame::decode(message)? else {
            tracing::warn!(
                "message {} of the cluster's log is no broker's, and is passed over",
                bookmark.sequence
            );
            return Ok(());
        };
        let (at, mut effects) = (bookmark.sequence, Effects::default());
        match body {
            Body::Join(application) => self.join(stamp, application, at, &mut effects)?,
            _ if !self.roll.has(stamp.member, stamp.generation) => {}
            _ if stamp.serial <= self.roll.members[&stamp.member].serial => return Ok(()),
            Body::Part(bytes) => self.keep_part(stamp, bytes, &mut effects),
            Body::Ops { parts, rest } => {
                if let Some(ops) = self.assemble(stamp, parts, rest, &mut effects)? {
                    self.judge(stamp, ops, (at, time), &mut effects)?;
                }
            }
        }
        let Effects { writes, verdicts, mut entries, is_lasting, is_of_members } = effects;
        if is_lasting {
            self.roll.members.entry(stamp.member).and_modify(|member| member.serial = stamp.serial);
            entries.push(self.roll.entry());
        }
        if is_lasting || at.is_multiple_of(BOOKMARK_EVERY) {
            entries.push(bookmark.entry());
        }
        self.cluster.following.store(at, Ordering::Release);
        let mut outcomes = commit(&self.broker, writes, entries, time)?.into_iter();

        let cluster = &self.cluster;
        // Until it has read the log to its end, a later message may take away what it cannot load.
        if stamp.member == cluster.me || self.roll.members.contains_key(&cluster.me) {
            self.broker.knowledge.library.check_loaded(true)?;
        }
        if is_of_members && let Some(own) = self.roll.members.get(&cluster.me) {
            self.broker.follow_partition(own.partition)?;
        }
        cluster.changed.store(self.roll.last_change(), Ordering::Release);
        cluster.applied.store(at, Ordering::Release);
        cluster.progress.notify_waiters();
        cluster.turns.observe(&self.roll, cluster.me);
        if is_of_members {
            self.tell_of_members();
        }
        if stamp.member == self.cluster.me {
            let outcome = |counts: bool| counts.then(|| outcomes.next()).flatten();
            let _ = self.settled.send((stamp, verdicts.map(|all| all.into_iter().map(outcome).collect())));
        }
        Ok(())
    }

    fn tell_of_members(&self) {
        self.cluster.members.set(self.roll.members.len() as i64);
        self.cluster.roll.send_replace(Arc::new(self.roll.clone()));
        self.broker.pools.follow_members(&self.cluster);
    }

    fn join(
        &mut self,
        stamp: Stamp,
        application: Application,
        at: Sequence,
        effects: &mut Effects,
    ) -> Result<(), StoreError> {
        if self.roll.members.get(&stamp.member).is_some_and(|known| known.generation >= stamp.generation) {
            return Ok(());
        }
        // It goes first and its partition is refilled last, so that its successor takes that and nobody moves.
        let predecessor = application.predecessor;
        let left = predecessor.and_then(|predecessor| self.roll.remove(predecessor, at));
        self.roll.join(stamp, application, at);
        left.into_iter().for_each(|left| self.roll.refill(left, at));
        (effects.verdicts, effects.is_lasting, effects.is_of_members) = (Some(Vec::new()), true, true);
        predecessor.into_iter().chain([stamp.member]).try_for_each(|member| self.forget(member, effects))
    }

    fn expel(&mut self, member: MemberId, at: Sequence, effects: &mut Effects) -> Result<(), StoreError> {
        self.roll.expel(member, at);
        effects.is_of_members = true;
        self.forget(member, effects)
    }

    fn forget(&self, member: MemberId, effects: &mut Effects) -> Result<(), StoreError> {
        let [first, end] = [0, u8::MAX].map(|kind| member_key(member, kind, &[]));
        let keys = self.broker.store.keys(Space::Members, &first[..]..&end[..], usize::MAX)?;
        effects.entries.extend(keys.into_iter().map(|key| Entry::remove(Space::Members, key)));
        Ok(())
    }

    fn keep_part(&mut self, stamp: Stamp, bytes: &[u8], effects: &mut Effects) {
        self.roll.members.entry(stamp.member).and_modify(|member| {
            effects.entries.push(Entry::set(Space::Members, part_key(stamp.member, member.parts), bytes));
            member.parts += 1;
        });
        (effects.verdicts, effects.is_lasting) = (Some(Vec::new()), true);
    }

    /// None if the log has lost a part.
    fn assemble(
        &mut self,
        stamp: Stamp,
        parts: u32,
        rest: &[u8],
        effects: &mut Effects,
    ) -> Result<Option<Vec<Op>>, StoreError> {
        let kept =
            self.roll.members.get_mut(&stamp.member).map_or(0, |member| std::mem::take(&mut member.parts));
        if parts == 0 && kept == 0 {
            return frame::decode_ops(rest).map(Some);
        }
        let mut whole = Vec::new();
        for key in (0..kept).map(|part| part_key(stamp.member, part)) {
            let part = self.broker.store.entry(Space::Members, &key, 0)?;
            whole.extend(part.ok_or_else(|| frame::damaged("a part of it is not in the view"))?);
            effects.entries.push(Entry::remove(Space::Members, key));
        }
        whole.extend_from_slice(rest);
        effects.is_lasting = true;
        (kept == parts).then(|| frame::decode_ops(&whole)).transpose()
    }

    fn judge(
        &mut self,
        stamp: Stamp,
        ops: Vec<Op>,
        (at, time): (Sequence, Timestamp),
        effects: &mut Effects,
    ) -> Result<(), BrokerError> {
        let (sender, mut verdicts, mut written) =
            (stamp.member, Vec::with_capacity(ops.len()), HashSet::default());
        let has_needs = |op: &Op| matches!(op, Op::Write(sent) if sent.riders.iter().any(|it| matches!(it, Rider::Needs(..))));
        let has_needs = ops.iter().any(has_needs);
        for op in ops {
            effects.is_lasting |= !matches!(&op, Op::Write(sent) if sent.is_empty());
            let mut write = Some(Write::default());
            match op {
                Op::Write(sent) if sent.is_empty() => {}
                Op::Write(sent) if self.holds(sender, &sent, &written, time)? => {
                    upsets(&sent).for_each(|upset| self.roll.note(upset, sender, at));
                    let entries = sent.record.entries.iter().filter(|_| has_needs);
                    written.extend(entries.map(|entry| (entry.space, entry.key.clone())));
                    write = Some(sent.into_write(&self.broker.roster.routes)?);
                }
                Op::Write(_) => write = None,
                Op::TakeTurn => self.roll.take_turn(sender, at),
                Op::EndTurn => self.roll.end_turn(sender, at),
                Op::Adopt(version) => {
                    self.roll.adopt(sender, version);
                    effects.is_of_members = true;
                }
                Op::Expel { member, generation } if self.roll.has(member, generation) => {
                    self.expel(member, at, effects)?
                }
                Op::Expel { .. } => {}
            }
            verdicts.push(write.is_some());
            effects.writes.extend(write);
        }
        effects.verdicts = Some(verdicts);
        Ok(())
    }

    /// `written` has the keys that this frame's earlier writes touch, which the view does not show yet.
    fn holds(
        &self,
        sender: MemberId,
        sent: &Sent,
        written: &HashSet<(Space, Vec<u8>)>,
        now: Timestamp,
    ) -> Result<bool, StoreError> {
        let (roll, premises, store) = (&self.roll, sent.premises, &*self.broker.store);
        let mut holds = roll.holds_turn(sender, premises)
            && (!sent.has_events() || roll.has_index_of(sender, premises))
            && (!(sent.has_events() || sent.record.discard.is_some()) || roll.has_settings_of(premises));
        for rider in &sent.riders {
            holds = holds
                && match rider {
                    Rider::Needs(space, key) => {
                        !written.contains(&(*space, key.clone())) && store.entry(*space, key, now)?.is_some()
                    }
                    Rider::Unheld(seal) => seal.is_intact(store, sent.record.discard.as_ref())?,
                    Rider::Keeps(journal) => roll.owner(super::Duty::Journal(*journal)) == Some(sender),
                    Rider::Announced(_) | Rider::Request(_) => true,
                    Rider::Shut | Rider::Concerns(_) | Rider::StreamLosses(_) => true,
                };
        }
        Ok(holds)
    }
}

pub(super) fn commit(
    broker: &Broker,
    mut writes: Vec<Write>,
    entries: Vec<Entry>,
    now: Timestamp,
) -> Result<Vec<Outcome>, BrokerError> {
    let start = Instant::now();
    let riders: Vec<_> = writes.iter_mut().flat_map(|write| std::mem::take(&mut write.riders)).collect();
    let (mut records, outcomes) = writer::order(&*broker.store, writes, now)?;
    if !entries.is_empty() {
        records.push(Record { entries, ..Record::default() });
        let retired = broker.follow_ahead(&records, &riders)?;
        writer::append(&*broker.store, &broker.wakeups, &records)?;
        broker.metrics.commit_seconds.observe(start.elapsed().as_secs_f64());
        broker.follow_behind(&records, riders, &retired)?;
        writer::announce(&broker.wakeups, &broker.metrics, &records, &outcomes);
    }
    Ok(outcomes)
}

fn part_key(member: MemberId, part: u32) -> Vec<u8> {
    member_key(member, PART, &part.to_be_bytes())
}

fn upsets(Sent { record, riders, .. }: &Sent) -> impl Iterator<Item = Upset> {
    let of_change = |change: &Change| {
        // Retention, which relies on the settings, must not raise the floor past a replay.
        let is_replay = matches!(change, Change::Create { since: Some(_), .. });
        [Upset::Index].into_iter().chain(is_replay.then_some(Upset::Settings))
    };
    let of_entry = |Entry { space, key, value, .. }: &Entry| match space {
        Space::Queued | Space::Ontologies => Some(Upset::Index),
        Space::Users | Space::Topics | Space::Mappings => Some(Upset::Settings),
        Space::Members if value.is_some() && matches!(split_member_key(key), Some((_, LISTENER, _))) => {
            Some(Upset::Listener)
        }
        _ => None,
    };
    let shut = riders.iter().filter(|rider| matches!(rider, Rider::Shut)).map(|_| Upset::Shut);
    record.changes.iter().flat_map(of_change).chain(record.entries.iter().filter_map(of_entry)).chain(shut)
}
