//! Holding a uid to one content. Whoever may publish can give any uid, so one is believed only while it
//! stands for nothing else here.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Transit;
use crate::broker::{Broker, BrokerError};
use crate::graph::topic::is_mailbox;
use crate::lift::Event;
use crate::store::{StoredEvent, Timestamp, TopicMark, Uid, Visit};

type Digest = [u8; 32];

/// What all copies of an event have in common.
#[derive(Clone, Copy)]
struct Content<'a> {
    id: &'a str,
    expires: Option<Timestamp>,
    content_type: &'a str,
    headers: &'a [(String, String)],
    body: &'a [u8],
}

impl Content<'_> {
    fn is_of(self, event: &StoredEvent) -> bool {
        (self.id, self.expires, self.content_type) == (&*event.id, event.expires, &*event.content_type)
            && self.headers == event.headers
            && self.body == event.body
    }

    fn digest(self) -> Digest {
        let mut hasher = blake3::Hasher::new();
        serde_json::to_writer(&mut hasher, &(self.id, self.expires, self.content_type, self.headers))
            .expect("hashing cannot fail");
        hasher.update(self.body).finalize().into()
    }
}

/// The uids of the arrivals that are not written yet, each with its content and the number of its holds.
#[derive(Clone, Default)]
pub(in crate::broker) struct Arriving(Arc<Mutex<HashMap<Uid, (Digest, usize)>>>);

/// Those of one write, until this is dropped.
pub(in crate::broker) struct Holds {
    arriving: Arriving,
    uids: Vec<Uid>,
}

impl Holds {
    pub(in crate::broker) fn new(arriving: &Arriving) -> Self {
        Self { arriving: arriving.clone(), uids: Vec::new() }
    }

    /// Fails if another content holds the uid.
    fn take(&mut self, uid: Uid, digest: Digest) -> bool {
        let mut all = self.arriving.0.lock();
        let (held, count) = all.entry(uid).or_insert((digest, 0));
        if *held == digest {
            *count += 1;
            self.uids.push(uid);
        }
        *held == digest
    }
}

impl Drop for Holds {
    fn drop(&mut self) {
        let mut all = self.arriving.0.lock();
        for uid in self.uids.drain(..) {
            if let Entry::Occupied(mut held) = all.entry(uid) {
                held.get_mut().1 -= 1;
                if held.get().1 == 0 {
                    held.remove();
                }
            }
        }
    }
}

/// What the store knows of an event that arrives.
pub(super) enum Recalled {
    /// It has been in the topic.
    Repeat,
    /// It is kept in another.
    Elsewhere(Arc<StoredEvent>),
    /// Only lifting it can tell.
    Unsure,
}

impl Broker {
    pub(super) fn recall(
        &self,
        transit: &Transit,
        body: &[u8],
        topic: &str,
    ) -> Result<Recalled, BrokerError> {
        let Transit { uid, id: Some(id), expires, content_type, headers, .. } = transit else {
            return Ok(Recalled::Unsure);
        };
        let visits = self.store.visits(*uid)?;
        let Some(kept) = self.first_kept(&visits)? else { return Ok(Recalled::Unsure) };
        let is_same = Content { id, expires: *expires, content_type, headers: &headers.0, body }.is_of(&kept);
        // A uid that this broker gave is no other event's, though a filter may have changed the body on its way round.
        Ok(match (has_been_in(&visits, topic), is_same) {
            (true, _) if is_same || kept.origin.is_none() => Recalled::Repeat,
            (_, true) => Recalled::Elsewhere(kept),
            _ => Recalled::Unsure,
        })
    }

    /// Whether an event that was first published here has been in the topic, whatever form it has by now.
    pub(in crate::broker) fn has_come_round(&self, uid: Uid, topic: &str) -> Result<bool, BrokerError> {
        let visits = self.store.visits(uid)?;
        Ok(has_been_in(&visits, topic) && self.first_kept(&visits)?.is_some_and(|kept| kept.origin.is_none()))
    }

    pub(super) fn first_kept(&self, visits: &[Visit]) -> Result<Option<Arc<StoredEvent>>, BrokerError> {
        Ok(visits.iter().find_map(|visit| self.store.event(visit.position).transpose()).transpose()?)
    }

    /// The uid that an event gave or, if that is another's, one that is the same each time it comes.
    pub(in crate::broker) fn own_uid(
        &self,
        mut uid: Uid,
        event: &Event,
        expires: Option<Timestamp>,
        holds: &mut Holds,
    ) -> Result<Uid, BrokerError> {
        loop {
            let generated = uid.to_string();
            let content = Content {
                id: event.id().unwrap_or(&generated),
                expires,
                content_type: event.content_type(),
                headers: event.headers(),
                body: event.body(),
            };
            // In this order, a rival is either held or stored.
            let digest = content.digest();
            let is_held = holds.take(uid, digest);
            let visits = self.store.visits(uid)?;
            // A topic's filter may have changed what is kept. The fingerprint is of what came.
            let came_alike = || visits.iter().any(|visit| visit.has_fingerprint(event.fingerprint()));
            let is_own = match self.first_kept(&visits)? {
                Some(kept) => {
                    content.is_of(&kept)
                        || ((content.id, expires) == (&*kept.id, kept.expires) && came_alike())
                }
                None if visits.is_empty() => is_held,
                None => came_alike(),
            };
            if is_own {
                return Ok(uid);
            }
            uid = uid.derive(&digest, 0);
        }
    }
}

fn has_been_in(visits: &[Visit], topic: &str) -> bool {
    !is_mailbox(topic) && visits.iter().any(|visit| visit.topic == TopicMark::of(topic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uid_is_held_for_one_content_until_its_last_hold_ends() {
        let (arriving, uid) = (Arriving::default(), Uid::generate(1));
        let [mut first, mut second, mut rival] = [(); 3].map(|()| Holds::new(&arriving));
        assert!(first.take(uid, [1; 32]) && second.take(uid, [1; 32]));
        drop(first);
        assert!(!rival.take(uid, [2; 32]));
        drop(second);
        assert!(rival.take(uid, [2; 32]));
        drop(rival);
        assert!(arriving.0.lock().is_empty());
    }
}
