//! One broker's buckets, and whether they can be trusted now.

use std::sync::Arc;

use bytes::Bytes;

use super::bucket::{Bucket, Evidence, State};
use super::exchange::Watcher;
use super::messages::{Contact, Record, Stamp};
use super::{Id, Range, STALE, Time, Unions, is_within};
use crate::matcher::Summary;

/// Ten years past the clock. With no bound, a false record could have a version that its broker cannot outbid.
const FURTHEST_VERSION: Time = 3650 * 86_400_000;

pub(crate) struct Table {
    pub(super) own: Record,
    /// By depth, as far as any has been needed.
    pub(super) buckets: Vec<Bucket>,
    pub(super) unions: Arc<Unions>,
    /// How long the own record outlives the broker.
    pub(super) life: Time,
    /// When any contact last answered.
    pub(super) heard: Option<Time>,
    expects_peers: bool,
    /// Those who have asked lately.
    pub(super) watchers: Vec<Watcher>,
    /// Whether any of them may have been told something that no longer holds.
    pub(super) has_news: bool,
    /// Counts the changes that are worth saving.
    pub(super) edition: u64,
}

impl Table {
    /// It wants everything until it is [told otherwise](Self::set_summary). If it `expects_peers`, it routes nothing
    /// before it has met one.
    pub(crate) fn new(
        me: Contact,
        card: Bytes,
        life: Time,
        expects_peers: bool,
        unions: Arc<Unions>,
        now: Time,
    ) -> Self {
        // Others hear that it is still there a few refreshes late.
        let life = life.saturating_add(STALE);
        let (summary, until) = (Summary::everything(), now.saturating_add(life));
        Self {
            own: Record { contact: me, card, summary, version: now, until },
            buckets: Vec::new(),
            unions,
            life,
            heard: None,
            expects_peers,
            watchers: Vec::new(),
            has_news: false,
            edition: 0,
        }
    }

    pub(crate) fn id(&self) -> Id {
        self.own.contact.id
    }

    pub(crate) fn set_summary(&mut self, summary: Summary, now: Time) {
        if self.own.summary.digest() != summary.digest() {
            self.own.summary = summary;
            self.outbid(now);
        }
    }

    pub(crate) fn set_address(&mut self, address: Bytes, now: Time) {
        if self.own.contact.address != address {
            self.own.contact.address = address;
            self.outbid(now);
        }
    }

    fn outbid(&mut self, version: Time) {
        self.own.version = self.own.version.max(version).saturating_add(1);
        self.has_news = true;
    }

    /// Learns of a broker from outside: an address to join, or Kademlia's table.
    pub(crate) fn meet(&mut self, contact: &Contact, now: Time) {
        self.learn(contact, Evidence::Hearsay, now);
    }

    pub(super) fn learn(&mut self, contact: &Contact, evidence: Evidence, now: Time) {
        let me = self.id();
        if self.bucket_of(contact.id).is_some_and(|bucket| bucket.meet(me, contact, evidence, now)) {
            self.edition += 1;
        }
    }

    /// A contact did not take what was sent to it.
    pub(crate) fn fail(&mut self, id: Id, now: Time) {
        self.note_failure(id, false, now);
    }

    pub(super) fn note_failure(&mut self, id: Id, was_asked: bool, now: Time) {
        let Some(bucket) = self.bucket_of(id) else { return };
        let was_away = bucket.state(now) == State::Away;
        bucket.fail(id, was_asked, now);
        if !was_away && bucket.state(now) == State::Away {
            bucket.suspect(now);
            self.has_news = true;
            // The nearest neighbour may know of others there.
            self.nearest_live().into_iter().for_each(|depth| self.buckets[depth].hurry());
        }
    }

    /// Whether the last thing known of a contact is that it failed.
    pub(crate) fn has_failed(&self, id: Id) -> bool {
        let links = self.buckets.get(self.id().depth_of(id)).into_iter().flat_map(|bucket| &bucket.links);
        links.filter(|link| link.contact.id == id).any(|link| link.has_failed())
    }

    /// None for its own id.
    pub(super) fn bucket_of(&mut self, id: Id) -> Option<&mut Bucket> {
        let depth = self.id().depth_of(id);
        self.bucket_at(depth)
    }

    pub(super) fn bucket_at(&mut self, depth: usize) -> Option<&mut Bucket> {
        if (self.buckets.len()..Id::BITS).contains(&depth) {
            self.buckets.resize_with(depth + 1, Bucket::default);
        }
        self.buckets.get_mut(depth)
    }

    /// Takes a record if it is newer than any of its broker's.
    pub(super) fn merge(&mut self, record: Record, now: Time) {
        let stamp = record.stamp();
        if self.prolong(stamp, now) || stamp.until <= now {
            return;
        }
        let Some(bucket) = self.bucket_of(stamp.id) else { return };
        let contact = record.contact.clone();
        let old = bucket.records.iter().position(|old| old.contact.id == stamp.id);
        let old = old.map(|at| bucket.records.swap_remove(at));
        // Others count on the old end to tell when a range may have become small.
        let until = old.as_ref().map_or(record.until, |old| old.until.max(record.until));
        bucket.records.push(Record { until, ..record });
        self.learn(&contact, if old.is_some() { Evidence::Direct } else { Evidence::Hearsay }, now);
        self.note_change();
    }

    /// Says whether the table has no use for that version.
    pub(super) fn prolong(&mut self, Stamp { id, version, until }: Stamp, now: Time) -> bool {
        if version > now.saturating_add(FURTHEST_VERSION) {
            return true;
        }
        if id == self.id() {
            // It is from before the clock was set back.
            if version > self.own.version {
                self.outbid(version);
            }
            return true;
        }
        let depth = self.id().depth_of(id);
        let mut records = self.buckets.get_mut(depth).into_iter().flat_map(|bucket| &mut bucket.records);
        let Some(known) = records.find(|known| known.contact.id == id) else { return false };
        if known.version == version {
            known.until = known.until.max(until);
        }
        known.version >= version
    }

    pub(super) fn note_change(&mut self) {
        (self.has_news, self.edition) = (true, self.edition + 1);
    }

    /// Its own is the first.
    pub(crate) fn records(&self) -> impl Iterator<Item = &Record> {
        self.records_from(0)
    }

    /// Those on its own side at a depth.
    pub(super) fn records_from(&self, depth: usize) -> impl Iterator<Item = &Record> {
        std::iter::once(&self.own).chain(self.buckets_from(depth).iter().flat_map(|bucket| &bucket.records))
    }

    pub(super) fn buckets_from(&self, depth: usize) -> &[Bucket] {
        self.buckets.get(depth..).unwrap_or_default()
    }

    /// Each with whether it has failed.
    pub(crate) fn contacts(&self) -> impl Iterator<Item = (&Contact, bool)> {
        self.buckets.iter().flat_map(|bucket| &bucket.links).map(|link| (&link.contact, link.has_failed()))
    }

    /// Whether a range within one bucket is known broker by broker.
    pub(crate) fn has_all_records_of(&self, range: Range) -> bool {
        self.buckets.get(range.first_bucket_at(self.id())).is_none_or(|bucket| bucket.aggregate.is_none())
    }

    /// Forgets the unions that were not needed since the last call.
    pub(crate) fn sweep(&self) {
        self.unions.sweep();
    }

    /// The bucket that a broker is in.
    pub(crate) fn range_of(&self, id: Id) -> Range {
        match self.id().depth_of(id) {
            Id::BITS => Range::only(id),
            depth => self.id().bucket(depth),
        }
    }

    pub(super) fn nearest_live(&self) -> Option<usize> {
        self.buckets.iter().rposition(|bucket| !bucket.is_lacking())
    }

    /// Whether it knows all that it needs of its own side at a depth. That nobody has joined in its empty buckets
    /// is the word of its nearest neighbour.
    pub(super) fn is_sure_from(&self, depth: usize, now: Time) -> bool {
        let is_alone = !self.expects_peers && self.buckets.iter().all(|it| it.state(now) == State::Empty);
        (is_alone || self.heard.is_some_and(|then| is_within(then, now, STALE)))
            && self.buckets_from(depth).iter().all(|bucket| bucket.state(now) != State::Checking)
    }

    /// Whether others know its side to have more brokers than it has heard of.
    pub(super) fn is_lost(&self, now: Time) -> bool {
        let mut buckets = self.buckets.iter().enumerate();
        buckets.any(|(depth, bucket)| bucket.sees_crowd_until > now && self.is_small_from(depth + 1))
    }
}
