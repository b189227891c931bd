//! What the log says of the brokers: who is in, whose turn it is, and when what they rely on last changed.
//!
//! JetStream says who is alive. The roll only gives that a place in the log, so that all agree on which writes count.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::frame::{Application, Stamp};
use super::partitions::Partition;
use super::premises::Premises;
use crate::store::jetstream::Sequence;
use crate::store::{Entry, Space, Store, StoreError};

const KEY: &[u8] = b"roll";

/// Random, and new with each process.
pub(in crate::broker) type MemberId = u64;

/// In [`Space::Members`]. `kind` is a letter that tells its users apart.
pub(in crate::broker) fn member_key(member: MemberId, kind: u8, rest: &[u8]) -> Vec<u8> {
    [&member.to_be_bytes()[..], &[kind], rest].concat()
}

pub(in crate::broker) fn split_member_key(key: &[u8]) -> Option<(MemberId, u8, &[u8])> {
    let (member, rest) = key.split_first_chunk()?;
    let (kind, rest) = rest.split_first()?;
    Some((MemberId::from_be_bytes(*member), *kind, rest))
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Roll {
    pub(super) members: BTreeMap<MemberId, Member>,
    /// The last message by which a member came or went.
    pub(super) version: Sequence,
    pub(super) turn: Option<Holder>,
    /// For the turn.
    pub(super) waiting: VecDeque<MemberId>,
    index_changed: Sequence,
    settings_changed: Sequence,
    /// The last message that opened a live stream, with its sender; and the last such of any other sender.
    listened: ((Sequence, MemberId), Sequence),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Member {
    pub(super) generation: u64,
    /// Of its last frame that counted.
    pub(super) serial: u64,
    /// How many parts it has sent of its next ops.
    pub(super) parts: u32,
    pub(super) joined: Sequence,
    /// The version of the roll by which it runs its duties.
    pub(super) adopted: Sequence,
    pub(super) sources: Vec<u64>,
    pub(super) partition: Partition,
    /// The version of the roll that gave it that partition, until it has said that it has it.
    pub(super) loading_since: Option<Sequence>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Holder {
    pub(super) member: MemberId,
    pub(super) since: Sequence,
    is_shut: bool,
}

/// What a write changes of that which others rely on.
#[derive(Clone, Copy)]
pub(super) enum Upset {
    Index,
    Settings,
    /// Its sender's own events stay good: they were published before the stream was answered.
    Listener,
    Shut,
}

impl Roll {
    pub(super) fn read(view: &dyn Store) -> Result<Self, StoreError> {
        let read = view
            .entry(Space::Cluster, KEY, 0)?
            .map_or(Ok(Self::default()), |stored| postcard::from_bytes(&stored));
        read.map_err(|error| StoreError::Damaged(format!("the roll of brokers: {error}")))
    }

    pub(super) fn entry(&self) -> Entry {
        Entry::set(Space::Cluster, KEY, postcard::to_stdvec(self).expect("memory takes any roll"))
    }

    pub(super) fn has(&self, member: MemberId, generation: u64) -> bool {
        self.members.get(&member).is_some_and(|found| found.generation == generation)
    }

    /// A member that was in keeps its place, and so its duties.
    pub(super) fn join(
        &mut self,
        Stamp { member, generation, serial }: Stamp,
        application: Application,
        at: Sequence,
    ) {
        let Application { sources, partition: has, .. } = application;
        let (joined, adopted, partition, loading_since) = match self.members.get(&member) {
            Some(known) => (known.joined, known.adopted, known.partition, known.loading_since),
            None => {
                let partition = self.neediest(has);
                self.version = at;
                (at, at, partition, (partition != has).then_some(at))
            }
        };
        self.end_turn(member, at);
        let own = Member { generation, serial, parts: 0, joined, adopted, sources, partition, loading_since };
        self.members.insert(member, own);
    }

    pub(super) fn expel(&mut self, member: MemberId, at: Sequence) {
        if let Some(left) = self.remove(member, at) {
            self.refill(left, at);
        }
    }

    /// Gives the partition that it had.
    pub(super) fn remove(&mut self, member: MemberId, at: Sequence) -> Option<Partition> {
        let Member { partition, .. } = self.members.remove(&member)?;
        self.version = at;
        self.end_turn(member, at);
        Some(partition)
    }

    pub(super) fn adopt(&mut self, member: MemberId, version: Sequence) {
        if let Some(member) = self.members.get_mut(&member) {
            member.adopted = version;
            member.loading_since.take_if(|since| *since <= version);
        }
    }

    pub(super) fn take_turn(&mut self, member: MemberId, at: Sequence) {
        self.waiting.push_back(member);
        self.pass_turn(at);
    }

    pub(super) fn end_turn(&mut self, member: MemberId, at: Sequence) {
        self.waiting.retain(|other| *other != member);
        // Of two writes with one premise, the second must not pass where the first was shut out.
        if self.turn.take_if(|holder| holder.member == member).is_some_and(|holder| holder.is_shut) {
            self.index_changed = at;
        }
        self.pass_turn(at);
    }

    fn pass_turn(&mut self, since: Sequence) {
        if self.turn.is_none() {
            self.turn = self.waiting.pop_front().map(|member| Holder { member, since, is_shut: false });
        }
    }

    pub(super) fn holds_turn(&self, sender: MemberId, premises: Premises) -> bool {
        premises.turn.is_none_or(|since| self.turn.is_some_and(|it| it.member == sender && it.since == since))
    }

    pub(super) fn has_settings_of(&self, premises: Premises) -> bool {
        premises.settings.is_none_or(|basis| basis >= self.settings_changed)
    }

    pub(super) fn has_index_of(&self, sender: MemberId, premises: Premises) -> bool {
        let ((last, listener), before) = self.listened;
        let changed = self.index_changed.max(if listener == sender { before } else { last });
        premises.index.is_none_or(|basis| basis >= changed)
            && self.turn.is_none_or(|holder| !holder.is_shut || holder.member == sender)
    }

    pub(super) fn note(&mut self, upset: Upset, sender: MemberId, at: Sequence) {
        match upset {
            Upset::Index => self.index_changed = at,
            Upset::Settings => self.settings_changed = at,
            Upset::Listener => {
                let ((last, listener), before) = self.listened;
                self.listened = ((at, sender), if listener == sender { before } else { last });
            }
            Upset::Shut => self.turn.iter_mut().for_each(|holder| holder.is_shut |= holder.member == sender),
        }
    }

    pub(super) fn last_change(&self) -> Sequence {
        self.index_changed.max(self.settings_changed).max(self.listened.0.0)
    }
}
