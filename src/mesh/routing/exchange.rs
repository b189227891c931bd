//! Keeping a table: asking, answering, and telling those who asked that there is news.

use std::hash::{BuildHasher, Hash, Hasher};

use super::bucket::{Bucket, Evidence, State};
use super::messages::{Aggregate, Contact, Hello, Report, Side};
use super::{Id, REFRESH, Table, Time, is_within};

/// How many contacts of each of the two sides a report names.
const HINTS: usize = 3;
/// Any more get their news at their next refresh.
const MOST_WATCHERS: usize = 256;

pub(crate) enum Errand {
    /// Send it, and give what comes of that to [`Table::hear`].
    Ask(Contact, Hello),
    /// Have it call [`Table::nudged`]. It does no harm if this is lost.
    Nudge(Contact),
}

pub(super) struct Watcher {
    contact: Contact,
    asked: Time,
    /// Stands for what it was told.
    mark: u64,
}

impl Table {
    pub(crate) fn errands(&mut self, now: Time) -> Vec<Errand> {
        self.own.until = now.saturating_add(self.life);
        let mut errands = Vec::new();
        for depth in 0..self.buckets.len() {
            if self.buckets[depth].expire(now) {
                self.note_change();
            }
            for contact in self.buckets[depth].due(now) {
                let hello = self.hello(depth, contact.id, now);
                errands.push(Errand::Ask(contact, hello));
            }
        }
        if std::mem::take(&mut self.has_news) {
            let mut watchers = std::mem::take(&mut self.watchers);
            watchers.retain(|Watcher { contact, asked, mark }| {
                let is_watching = is_within(*asked, now, 2 * REFRESH);
                let depth = self.id().depth_of(contact.id);
                let has_news = is_watching && *mark != self.mark(depth, &self.side(depth + 1, now));
                errands.extend(has_news.then(|| Errand::Nudge(contact.clone())));
                is_watching && !has_news
            });
            self.watchers = watchers;
        }
        errands
    }

    pub(crate) fn nudged(&mut self, by: Id) {
        self.bucket_of(by).into_iter().for_each(Bucket::hurry);
    }

    fn hello(&self, depth: usize, to: Id, now: Time) -> Hello {
        let (bucket, all) = (&self.buckets[depth], self.buckets.iter().enumerate());
        let lacking = all.clone().take(depth).filter(|(_, it)| it.is_lacking());
        let until = |bucket: &Bucket| bucket.aggregate.as_ref().map_or(0, |it| it.life.until);
        let is_served = |bucket: &Bucket| bucket.aggregate.is_some() && bucket.via(now).is_some();
        let is_small = bucket.aggregate.is_none() && !bucket.records.is_empty();
        let is_last_resort = bucket.links.len() > 1 && bucket.usable().all(|contact| contact.id == to);
        Hello {
            from: self.own.contact.clone(),
            stamps: self.records().map(|record| record.stamp()).collect(),
            handed: if bucket.aggregate.is_some() { bucket.records.clone() } else { Vec::new() },
            known: bucket.aggregate.as_ref().map(|known| (known.summary.digest(), known.life)),
            lacking: lacking.map(|(at, it)| (at as u8, until(it))).collect(),
            served: all.filter(|(_, it)| is_served(it)).map(|(at, _)| 1 << at).sum(),
            takes_any: is_small || is_last_resort,
        }
    }

    /// None if the asker has this table's own id.
    pub(crate) fn answer(&mut self, hello: Hello, now: Time) -> Option<Report> {
        let Hello { from, stamps, handed, known, served, lacking, takes_any } = hello;
        let (me, depth) = (self.id(), self.id().depth_of(from.id));
        self.own.until = now.saturating_add(self.life);
        self.learn(&from, Evidence::Direct, now);
        let bucket = self.bucket_at(depth)?;
        bucket.link(from.id).into_iter().for_each(|link| link.heard = Some(now));
        bucket.sees_crowd_until = bucket.sees_crowd_until.max(known.map_or(0, |(_, life)| life.large_until));
        handed.into_iter().for_each(|record| self.merge(record, now));
        for stamp in &stamps {
            let at = me.depth_of(stamp.id);
            let is_wanted = at <= depth && self.buckets[at].aggregate.is_none();
            if !self.prolong(*stamp, now) && is_wanted && stamp.until > now {
                self.buckets[depth].hurry();
            }
        }

        let mut side = self.side(depth + 1, now);
        let mark = self.mark(depth, &side);
        if let Side::Large(summary, _) = &mut side {
            summary.take_if(|summary| known.is_some_and(|(digest, _)| digest == summary.digest()));
        }
        let gives_side = match side {
            Side::Small => true,
            // Any broker is lost until it has heard from its side, and its records would then go to all the mesh.
            Side::Lost => takes_any || self.is_sure_from(depth + 1, now),
            Side::Unsure => takes_any,
            Side::Large(..) => false,
        };
        // A newcomer among absent brokers is in no aggregate, so its record goes round beside theirs.
        let is_for_asker = |id: Id| match me.depth_of(id) {
            at if at > depth => gives_side,
            at => at == depth || served & (1 << at) == 0,
        };
        let (mut records, mut later) = (Vec::new(), Vec::new());
        for record in self.records().filter(|record| is_for_asker(record.contact.id)) {
            match stamps.iter().find(|stamp| stamp.id == record.contact.id && stamp.version >= record.version)
            {
                Some(stamp) => later.extend((stamp.until < record.until).then(|| record.stamp())),
                None => records.push(record.clone()),
            }
        }
        let (mut contacts, mut lent) = (self.hints(from.id, now), Vec::new());
        for (at, until) in lacking.into_iter().filter(|(at, _)| usize::from(*at) < depth).take(depth) {
            let bucket = &self.buckets[usize::from(at)];
            contacts.extend(bucket.via(now).or_else(|| bucket.heard_lately(now).next()).cloned());
            lent.extend(bucket.aggregate.clone().filter(|it| it.life.until > until).map(|it| (at, it)));
        }
        let large_until = self.buckets[depth].aggregate.as_ref().map_or(0, |it| it.life.large_until);
        self.watchers.retain(|it| it.contact.id != from.id && is_within(it.asked, now, 2 * REFRESH));
        if self.watchers.len() < MOST_WATCHERS {
            self.watchers.push(Watcher { contact: from, asked: now, mark });
        }
        Some(Report { side, records, stamps: later, contacts, lent, large_until })
    }

    fn side(&self, depth: usize, now: Time) -> Side {
        if self.is_lost(now) {
            Side::Lost
        } else if !self.is_sure_from(depth, now) {
            Side::Unsure
        } else if self.is_small_from(depth) {
            Side::Small
        } else {
            Side::Large(Some(self.summary_from(depth)), self.life_from(depth))
        }
    }

    /// Brokers that were there a moment ago and are near the asker: on its side, where it may not know them, and on
    /// this one, to stand in for this broker.
    fn hints(&self, asker: Id, now: Time) -> Vec<Contact> {
        let nearest = |mut contacts: Vec<&Contact>| {
            contacts.sort_unstable_by_key(|contact| asker.distance(contact.id));
            Vec::from_iter(contacts.into_iter().filter(|it| it.id != asker).take(HINTS).cloned())
        };
        let depth = self.id().depth_of(asker);
        let ours = self.buckets_from(depth + 1).iter().filter_map(|bucket| bucket.via(now));
        [nearest(self.buckets[depth].heard_lately(now).collect()), nearest(ours.collect())].concat()
    }

    /// Changes when a broker in this bucket would be told something new.
    fn mark(&self, depth: usize, side: &Side) -> u64 {
        let mut hasher = foldhash::fast::FixedState::default().build_hasher();
        std::mem::discriminant(side).hash(&mut hasher);
        if let Side::Large(Some(summary), _) = side {
            summary.digest().hash(&mut hasher);
        }
        let is_told = |id: Id| side.has_records() || self.id().depth_of(id) <= depth;
        for record in self.records().filter(|record| is_told(record.contact.id)) {
            (record.contact.id, record.version).hash(&mut hasher);
        }
        hasher.finish()
    }

    /// What came of an [`Errand::Ask`]. `handed` is what [`Hello::receipt`] gave.
    pub(crate) fn hear(&mut self, from: Id, handed: &[(Id, Time)], report: Option<Report>, now: Time) {
        let Some(Report { side, records, stamps, contacts, lent, large_until }) = report else {
            return self.note_failure(from, true, now);
        };
        let depth = self.id().depth_of(from);
        let was_sure = self.is_sure_from(Id::BITS, now);
        let Some(bucket) = self.bucket_at(depth) else { return };
        let was_reached = bucket.state(now) == State::Reached;
        bucket.sees_crowd_until = bucket.sees_crowd_until.max(large_until);
        let is_lost = matches!(side, Side::Lost);
        let (is_sure, is_changed) = bucket.take_side(side, handed);
        if !is_lost {
            bucket.answered(from, is_sure, now);
        }
        self.heard = Some(now);
        self.has_news |= !was_sure || (is_sure && !was_reached);
        if is_changed {
            self.note_change();
        }
        records.into_iter().for_each(|record| self.merge(record, now));
        for stamp in stamps {
            self.prolong(stamp, now);
        }
        for (at, aggregate) in lent.into_iter().filter(|(at, _)| usize::from(*at) < depth) {
            let bucket = &mut self.buckets[usize::from(at)];
            if bucket.state(now) != State::Reached {
                let old = bucket.aggregate.replace(aggregate.clone());
                if old.is_none_or(|old| old.summary.digest() != aggregate.summary.digest()) {
                    self.note_change();
                }
            }
        }
        contacts.iter().for_each(|contact| self.meet(contact, now));
        if is_lost {
            self.note_failure(from, true, now);
        }
    }
}

impl Hello {
    /// The records that it hands over.
    pub(crate) fn receipt(&self) -> Vec<(Id, Time)> {
        self.handed.iter().map(|record| (record.contact.id, record.version)).collect()
    }
}

impl Bucket {
    /// Says whether the range is now known, and whether that is a change.
    fn take_side(&mut self, side: Side, handed: &[(Id, Time)]) -> (bool, bool) {
        let old = self.aggregate.as_ref().map(|old| old.summary.clone());
        match side {
            Side::Unsure | Side::Lost => (false, false),
            Side::Small => (true, self.aggregate.take().is_some()),
            Side::Large(summary, life) => {
                // The one that the contact was asked about may have ended since.
                let Some(summary) = summary.or(old.clone()) else { return (false, false) };
                let is_new = old.is_none_or(|old| old.digest() != summary.digest());
                self.aggregate = Some(Aggregate { summary, life });
                self.records.retain(|record| !handed.contains(&(record.contact.id, record.version)));
                (true, is_new || !handed.is_empty())
            }
        }
    }
}
