//! The seats at a cluster's other brokers. Each broker keeps an entry for each of its own, and follows the others'.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use super::{Place, Post};
use crate::broker::cluster::{MemberId, member_key};
use crate::broker::{Broker, BrokerError, Commit};
use crate::store::{Entry, Record, RevisionId, Space, Timestamp};

/// The kind of such an entry. The rest of its key is a journal and a stream's number.
pub(in crate::broker) const SEAT: u8 = b'S';
/// In place of a stream's number.
const PULLS: u64 = 0;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Notice {
    Stream { owner: String, is_live: bool, is_leasing: bool },
    Pulls { owner: String, is_waiting: bool, expected: Timestamp },
}

fn key(member: MemberId, journal: RevisionId, number: u64) -> Vec<u8> {
    member_key(member, SEAT, [journal, number].map(u64::to_be_bytes).as_flattened())
}

impl Broker {
    /// None if this broker has nothing to tell of the post.
    fn seat_entry(&self, post: &Post) -> Option<Entry> {
        let (me, owner) = (self.cluster.as_ref()?.me, || post.owner.clone());
        let (key, notice) = match post.place? {
            Place::Stream { journal, member, number, is_live } if member == me => (
                key(me, journal, number),
                Notice::Stream { owner: owner(), is_live, is_leasing: post.is_leasing },
            ),
            Place::Pulls(journal) if self.requests.seats.tells_of_pulls.load(Ordering::SeqCst) => {
                let (is_waiting, expected) =
                    (post.pulls.load(Ordering::Relaxed) > 0, post.expected.load(Ordering::Relaxed));
                (key(me, journal, PULLS), Notice::Pulls { owner: owner(), is_waiting, expected })
            }
            _ => return None,
        };
        post.is_announced.store(true, Ordering::Relaxed);
        Some(Entry::set(Space::Members, key, serde_json::to_vec(&notice).expect("all keys are strings")))
    }

    fn submit_entries(&self, entries: Vec<Entry>) -> Option<Commit> {
        (!entries.is_empty()).then(|| self.writer.submit(Record { entries, ..Record::default() }))
    }

    /// The caller holds the lock of the post's map, which keeps its entries in order. This does not block.
    pub(super) fn announce_seat(&self, post: &Post) -> Option<Commit> {
        self.submit_entries(vec![self.seat_entry(post)?])
    }

    /// For one that has left its map.
    pub(super) fn retract_seat(&self, post: &Post) {
        if post.is_announced.load(Ordering::Relaxed)
            && let Some(Entry { space, key, .. }) = self.seat_entry(post)
        {
            self.submit_entries(vec![Entry::remove(space, key)]);
        }
    }

    /// A pull has got a request, so its program is expected for longer.
    pub(in crate::broker::requests) fn announce_pulled(&self, journal: RevisionId) {
        if let Some(post) = self.requests.seats.pulls.lock().get(&journal) {
            self.announce_seat(post);
        }
    }

    fn announce_pulls(&self) {
        let pulls = self.requests.seats.pulls.lock();
        let own = pulls.values().filter(|post| post.pulls.load(Ordering::Relaxed) > 0);
        self.submit_entries(own.filter_map(|post| self.seat_entry(post)).collect());
    }

    /// For when topics have changed. This does not block.
    pub(in crate::broker) fn follow_kinds(&self) {
        if self.topics.has_requests() && !self.requests.seats.tells_of_pulls.swap(true, Ordering::SeqCst) {
            self.announce_pulls();
        }
    }

    /// Tells of all seats each time that this broker joins its cluster, which has forgotten them. It never ends.
    pub(in crate::broker::requests) async fn keep_seats_known(&self) {
        let Some(cluster) = &self.cluster else { return std::future::pending().await };
        loop {
            let stay = cluster.next_stay().await;
            self.announce_pulls();
            {
                let streams = self.requests.seats.streams.lock();
                self.submit_entries(
                    streams.values().flatten().filter_map(|post| self.seat_entry(post)).collect(),
                );
            }
            stay.cancelled().await;
        }
    }

    pub(in crate::broker) fn follow_seat(
        &self,
        member: MemberId,
        rest: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), BrokerError> {
        if self.cluster.as_ref().is_some_and(|cluster| cluster.me == member) {
            return Ok(());
        }
        let damaged =
            |cause: &dyn std::fmt::Display| BrokerError::damaged("a listener of the cluster's", cause);
        let (&[journal, number], []) = rest.as_chunks() else { return Err(damaged(&"its key is cut")) };
        let ([journal, number], seats) = ([journal, number].map(u64::from_be_bytes), &self.requests.seats);
        let place = |is_live| Some(Place::Stream { journal, member, number, is_live });
        match value.map(serde_json::from_slice).transpose().map_err(|error| damaged(&error))? {
            Some(Notice::Stream { owner, is_live, is_leasing }) => {
                let mut streams = seats.streams.lock();
                let posts = streams.entry(journal).or_default();
                if posts.iter().all(|post| post.place != place(is_live)) {
                    posts.push(Post::of_stream(place(is_live), &owner, is_leasing));
                }
            }
            Some(Notice::Pulls { owner, is_waiting, expected }) => {
                let mut pulls = seats.pulls.lock();
                let post = pulls.entry(journal).or_insert_with(|| Post::of_pulls(journal, &owner));
                post.expect_until(expected);
                post.note_pulling(member, is_waiting);
            }
            None if number == PULLS => {
                if let Some(post) = seats.pulls.lock().get(&journal) {
                    post.note_pulling(member, false);
                }
            }
            None => seats.close(journal, |post| [place(true), place(false)].contains(&post.place)),
        }
        Ok(())
    }

    /// None once it has ended.
    pub(in crate::broker::requests) fn post_at(&self, place: Place) -> Option<Arc<Post>> {
        let seats = &self.requests.seats;
        match place {
            Place::Stream { journal, .. } => {
                seats.streams.lock().get(&journal)?.iter().find(|post| post.place == Some(place)).cloned()
            }
            Place::Pulls(journal) => seats.pulls.lock().get(&journal).cloned(),
            Place::Webhook(number) => Some(self.roster.handlers.post_of(number)),
        }
    }
}

impl Post {
    fn note_pulling(&self, member: MemberId, is_waiting: bool) {
        let mut pulling = self.pulling.lock();
        pulling.retain(|other| *other != member);
        pulling.extend(is_waiting.then_some(member));
    }
}
