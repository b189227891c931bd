//! What a broker knows of one range, and whom it can ask there.

use super::messages::{Aggregate, Contact, Record};
use super::{FEW, Id, REFRESH, STALE, Time, is_within};
use crate::matcher::Summary;

/// Each broker of a small range has a place.
const MOST_LINKS: usize = FEW + 2;
const MOST_ASKED: usize = 3;
/// Between two questions about a bucket that is not confirmed, or whose contact has news.
const RETRY: Time = 1000;
const LEAST_GAP: Time = 200;
/// How long a contact that has failed is kept if nothing else is known of its range.
const GRUDGE: Time = 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Empty,
    /// A contact has told of it lately.
    Reached,
    /// All its contacts have failed. What was last known of it holds.
    Away,
    Checking,
}

#[derive(Debug)]
pub(super) struct Link {
    pub(super) contact: Contact,
    /// When it last spoke.
    pub(super) heard: Option<Time>,
    /// The first and the last of the failures since then.
    failed: Option<(Time, Time)>,
    is_asked: bool,
    /// Whether its last answer was of no use.
    is_unsure: bool,
}

impl Link {
    pub(super) fn has_failed(&self) -> bool {
        self.failed.is_some()
    }
}

/// How a contact came to be known.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evidence {
    /// It has spoken, or has a new record.
    Direct,
    Hearsay,
}

#[derive(Debug, Default)]
pub(super) struct Bucket {
    /// Nearest to the table's own id first, so that each broker leans on another.
    pub(super) links: Vec<Link>,
    pub(super) records: Vec<Record>,
    pub(super) aggregate: Option<Aggregate>,
    /// Who last told of it, and when.
    confirmed: Option<(Id, Time)>,
    asked: Time,
    has_news: bool,
    /// Since when it has been away with an aggregate that no contact has confirmed lately, as after a restart.
    suspected: Option<Time>,
    /// Until when its brokers take the table's own side to be large.
    pub(super) sees_crowd_until: Time,
}

impl Bucket {
    pub(super) fn state(&self, now: Time) -> State {
        let failed_lately = |link: &Link| link.failed.is_some_and(|(_, last)| is_within(last, now, STALE));
        if self.links.is_empty() {
            if self.is_blank() { State::Empty } else { State::Away }
        } else if self.links.iter().all(Link::has_failed) {
            if self.links.iter().any(failed_lately) { State::Away } else { State::Checking }
        } else if self.confirmed.is_some_and(|(_, then)| is_within(then, now, STALE)) {
            State::Reached
        } else {
            State::Checking
        }
    }

    fn is_blank(&self) -> bool {
        self.records.is_empty() && self.aggregate.is_none()
    }

    pub(super) fn summaries(&self) -> impl Iterator<Item = &Summary> {
        let records = self.records.iter().map(|record| &record.summary);
        records.chain(self.aggregate.iter().map(|aggregate| &aggregate.summary))
    }

    /// The contact that last told of it, while that counts.
    pub(super) fn via(&self, now: Time) -> Option<&Contact> {
        let (id, _) = self.confirmed.filter(|(_, then)| is_within(*then, now, STALE))?;
        self.usable().find(|contact| contact.id == id)
    }

    pub(super) fn usable(&self) -> impl Iterator<Item = &Contact> {
        self.links.iter().filter(|link| !link.has_failed()).map(|link| &link.contact)
    }

    pub(super) fn heard_lately(&self, now: Time) -> impl Iterator<Item = &Contact> {
        let is_heard = move |link: &&Link| link.heard.is_some_and(|then| is_within(then, now, STALE));
        self.links.iter().filter(|link| !link.has_failed()).filter(is_heard).map(|link| &link.contact)
    }

    /// Whether it has no contact that is worth a try.
    pub(super) fn is_lacking(&self) -> bool {
        self.links.iter().all(Link::has_failed)
    }

    pub(super) fn link(&mut self, id: Id) -> Option<&mut Link> {
        self.links.iter_mut().find(|link| link.contact.id == id)
    }

    /// Says whether it is new, or has a new address.
    pub(super) fn meet(&mut self, me: Id, contact: &Contact, evidence: Evidence, now: Time) -> bool {
        if let Some(link) = self.links.iter_mut().find(|link| link.contact.id == contact.id) {
            let is_moved = link.contact != *contact && (evidence == Evidence::Direct || link.has_failed());
            let is_forgiven = link.failed.is_some_and(|(_, last)| !is_within(last, now, STALE));
            if is_moved {
                link.contact = contact.clone();
            }
            if (is_moved || is_forgiven || evidence == Evidence::Direct) && link.failed.take().is_some() {
                self.has_news = true;
            }
            return is_moved;
        }
        let place = self.links.partition_point(|link| me.distance(link.contact.id) < me.distance(contact.id));
        let link =
            Link { contact: contact.clone(), heard: None, failed: None, is_asked: false, is_unsure: false };
        self.has_news |= self.is_lacking();
        self.links.insert(place, link);
        if self.links.len() > MOST_LINKS {
            let via = self.confirmed.map(|(id, _)| id);
            let worth = |link: &Link| (link.is_asked, !link.has_failed(), via == Some(link.contact.id));
            let worst = (0..self.links.len()).rev().min_by_key(|at| worth(&self.links[*at]));
            return self.links.remove(worst.expect("there are some")).contact.id != contact.id;
        }
        true
    }

    /// It has just been found away.
    pub(super) fn suspect(&mut self, now: Time) {
        let is_fresh = self.confirmed.is_some_and(|(_, then)| is_within(then, now, STALE));
        self.suspected = (self.aggregate.is_some() && !is_fresh).then_some(now);
    }

    /// Whether a neighbour may have a later aggregate, and has not been asked for it since this one was found away.
    pub(super) fn is_suspect(&self, neighbour: &Self, now: Time) -> bool {
        let has_told = |since| {
            neighbour.asked > since && neighbour.confirmed.is_some_and(|(_, then)| then >= neighbour.asked)
        };
        self.suspected.is_some_and(|since| is_within(since, now, STALE) && !has_told(since))
    }

    /// The next question need not wait for its turn.
    pub(super) fn hurry(&mut self) {
        self.has_news = true;
    }

    /// Those who are to be asked now. Each must then be [answered for](Self::answered), or [fail](Self::fail).
    pub(super) fn due(&mut self, now: Time) -> Vec<Contact> {
        let is_lacking = self.is_lacking();
        let is_fresh = self.via(now).is_some() && self.confirmed.is_some_and(|(_, then)| then >= self.asked);
        let gap = match (self.has_news, is_fresh || is_lacking) {
            (true, _) => LEAST_GAP,
            (false, true) => REFRESH,
            (false, false) => RETRY,
        };
        if self.links.is_empty() || is_within(self.asked, now, gap) {
            return Vec::new();
        }
        // If so many are dead the range may be away, and nothing is routed until each has had its time to fail.
        let doubtful = self.links.iter().filter(|link| link.is_asked || link.has_failed()).count();
        let asks_all = self.via(now).is_none() && !is_lacking && doubtful >= MOST_ASKED;
        let room = MOST_ASKED.saturating_sub(self.links.iter().filter(|link| link.is_asked).count());
        // After a failure several are tried at once, since each may take its whole time to fail too.
        let is_searching = self.via(now).is_none() && self.links.iter().any(Link::has_failed);
        let is_free = |link: &&mut Link| !link.is_asked && link.has_failed() == is_lacking;
        let mut chosen = Vec::from_iter(self.links.iter_mut().filter(is_free));
        if chosen.iter().all(|link| link.is_unsure) {
            chosen.iter_mut().for_each(|link| link.is_unsure = false);
        }
        chosen.sort_by_key(|link| (link.failed.map(|(_, last)| last), link.is_unsure));
        if !asks_all {
            chosen.truncate(if is_searching { room } else { room.min(1) });
        }
        if !chosen.is_empty() {
            (self.asked, self.has_news) = (now, false);
        }
        chosen.iter_mut().for_each(|link| link.is_asked = true);
        chosen.into_iter().map(|link| link.contact.clone()).collect()
    }

    pub(super) fn answered(&mut self, id: Id, is_sure: bool, now: Time) {
        if let Some(link) = self.link(id) {
            (link.heard, link.failed, link.is_asked, link.is_unsure) = (Some(now), None, false, !is_sure);
        }
        if is_sure {
            (self.confirmed, self.suspected) = (Some((id, now)), None);
            self.links.iter_mut().for_each(|link| link.is_unsure = false);
        }
    }

    pub(super) fn fail(&mut self, id: Id, was_asked: bool, now: Time) {
        let Some(link) = self.link(id) else { return };
        link.is_asked &= !was_asked;
        let earlier = link.failed;
        link.failed = Some((earlier.map_or(now, |(first, _)| first), now));
        self.has_news |= earlier.is_none() && !self.is_lacking();
    }

    /// Says whether anything that it tells of has ended.
    pub(super) fn expire(&mut self, now: Time) -> bool {
        let before = self.records.len();
        self.records.retain(|record| record.until > now);
        let has_ended = self.aggregate.take_if(|aggregate| aggregate.life.until <= now).is_some();
        if self.is_blank() {
            let is_kept = |link: &Link| link.failed.is_none_or(|(first, _)| is_within(first, now, GRUDGE));
            self.links.retain(is_kept);
        }
        has_ended || self.records.len() < before
    }
}
