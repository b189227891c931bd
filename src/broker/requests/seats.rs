//! The listeners that are there now, and how much each has to do.

mod elsewhere;

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

pub(in crate::broker) use elsewhere::SEAT;
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::request::Fault;
use crate::broker::cluster::MemberId;
use crate::broker::{Broker, Commit, Cursor, clock};
use crate::store::{RevisionId, Timestamp};

/// For this long after it has failed, a listener is chosen only if there is no other.
const DISGRACE: Timestamp = 5000;
/// How long a program that pulls has, after a pull or a reply, to come back for more.
const RETURN: Timestamp = 2000;

/// Names a [`Post`] to the other brokers of a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Place {
    Stream {
        journal: RevisionId,
        member: MemberId,
        number: u64,
        is_live: bool,
    },
    /// By journal. Each broker has one post for the pulls at all of them.
    Pulls(RevisionId),
    /// By its number in the matcher.
    Webhook(RevisionId),
}

/// One stream or webhook, or the pulls of one subscription. Each request that waits for it holds a reference, which is how they are counted.
#[derive(Default)]
pub(super) struct Post {
    pub(super) place: Option<Place>,
    /// Of a stream, or of pulls.
    pub(super) owner: String,
    /// Whether it shares its journal with other consumers, any of which may get a request.
    pub(super) is_leasing: bool,
    is_open: AtomicBool,
    /// When it was last chosen.
    turn: AtomicU64,
    failed: AtomicI64,
    /// How many wait.
    pulls: AtomicUsize,
    /// Until when another pull is expected.
    expected: AtomicI64,
    /// The other brokers at which pulls wait.
    pulling: Mutex<Vec<MemberId>>,
    /// Whether this broker has told the others of its pulls.
    is_announced: AtomicBool,
}

impl Post {
    pub(super) fn of_webhook(number: RevisionId) -> Arc<Self> {
        Arc::new(Self { place: Some(Place::Webhook(number)), ..Self::default() })
    }

    fn of_pulls(journal: RevisionId, owner: &str) -> Arc<Self> {
        Arc::new(Self { place: Some(Place::Pulls(journal)), owner: owner.into(), ..Self::default() })
    }

    fn of_stream(place: Option<Place>, owner: &str, is_leasing: bool) -> Arc<Self> {
        Arc::new(Self { place, owner: owner.into(), is_leasing, is_open: true.into(), ..Self::default() })
    }

    /// Whether it is a stream, and has not ended.
    pub(super) fn is_open(&self) -> bool {
        self.is_open.load(Ordering::SeqCst)
    }

    /// Whether it is a stream that is open, or has a pull that waits.
    pub(super) fn is_there(&self) -> bool {
        self.is_open() || self.pulls.load(Ordering::Relaxed) > 0 || !self.pulling.lock().is_empty()
    }

    fn is_expected(&self) -> bool {
        self.is_there() || clock::now() < self.expected.load(Ordering::Relaxed)
    }

    pub(super) fn expect_until(&self, until: Timestamp) {
        self.expected.fetch_max(until, Ordering::Relaxed);
    }

    pub(super) fn note_reply(&self) {
        self.expected.store(clock::now() + RETURN, Ordering::Relaxed);
    }

    pub(super) fn note_failure(&self) {
        self.failed.store(clock::now(), Ordering::Relaxed);
    }
}

#[derive(Default)]
pub(super) struct Seats {
    /// By a subscription's journal, or a live stream's revision.
    streams: Mutex<HashMap<RevisionId, Vec<Arc<Post>>>>,
    /// By journal.
    pulls: Mutex<HashMap<RevisionId, Arc<Post>>>,
    turns: Mutex<u64>,
    /// How many streams have had a place in a cluster.
    placed: AtomicU64,
    /// Whether the other brokers are told of pulls, which they need not be until a topic is for requests.
    tells_of_pulls: AtomicBool,
}

impl Seats {
    /// Its streams, or else its pulls.
    pub(super) fn at(&self, journal: RevisionId) -> Vec<Arc<Post>> {
        let streams = self.streams.lock().get(&journal).cloned();
        let pulls = || self.pulls.lock().get(&journal).filter(|post| post.is_expected()).cloned();
        streams.unwrap_or_else(|| Vec::from_iter(pulls()))
    }

    /// The journals and live streams that have a listener, each with its owner.
    pub(super) fn taken(&self) -> Vec<(RevisionId, String)> {
        let mut taken = Vec::from_iter(
            self.streams
                .lock()
                .iter()
                .filter_map(|(journal, posts)| Some((*journal, posts.first()?.owner.clone()))),
        );
        let pulls = self.pulls.lock();
        let expected = pulls.iter().filter(|(_, post)| post.is_expected());
        taken.extend(expected.map(|(journal, post)| (*journal, post.owner.clone())));
        taken
    }

    /// Ends a stream's post.
    fn close(&self, journal: RevisionId, is_it: impl Fn(&Arc<Post>) -> bool) {
        let mut streams = self.streams.lock();
        if let Some(posts) = streams.get_mut(&journal) {
            posts
                .extract_if(.., |post| is_it(post))
                .for_each(|post| post.is_open.store(false, Ordering::SeqCst));
            if posts.is_empty() {
                streams.remove(&journal);
            }
        }
    }

    /// It was chosen, perhaps by another broker.
    pub(super) fn note_turn(&self, post: &Post) {
        let mut turns = self.turns.lock();
        *turns += 1;
        post.turn.store(*turns, Ordering::Relaxed);
    }

    /// The one with the fewest requests waiting, and of those the one whose last turn was longest ago.
    pub(super) fn least_busy<T>(&self, mut listeners: Vec<(T, Arc<Post>)>) -> Option<(T, Arc<Post>)> {
        let (mut turns, now) = (self.turns.lock(), clock::now());
        let rank = |post: &Arc<Post>| {
            let has_failed = now - post.failed.load(Ordering::Relaxed) < DISGRACE;
            (has_failed, Arc::strong_count(post), post.turn.load(Ordering::Relaxed))
        };
        let best = (0..listeners.len()).min_by_key(|at| rank(&listeners[*at].1))?;
        let chosen = listeners.swap_remove(best);
        // Before the next choice counts references.
        drop(listeners);
        *turns += 1;
        chosen.1.turn.store(*turns, Ordering::Relaxed);
        Some(chosen)
    }
}

/// Makes a subscription a listener while a pull waits on it, and a little longer.
pub(crate) struct Pull<'a> {
    broker: &'a Broker,
    journal: RevisionId,
}

impl Broker {
    /// This does not block.
    pub(crate) fn begin_pull(&self, Cursor { journal, .. }: Cursor, owner: &str) -> Pull<'_> {
        let mut pulls = self.requests.seats.pulls.lock();
        let post = pulls.entry(journal).or_insert_with(|| Post::of_pulls(journal, owner));
        if post.pulls.fetch_add(1, Ordering::Relaxed) == 0 {
            self.announce_seat(post);
        }
        Pull { broker: self, journal }
    }

    pub(super) fn forget_past_pulls(&self) {
        let is_past = |post: &Arc<Post>| !post.is_expected() && Arc::strong_count(post) == 1;
        let mut pulls = self.requests.seats.pulls.lock();
        pulls.extract_if(|_, post| is_past(post)).for_each(|(_, post)| self.retract_seat(&post));
    }
}

impl Drop for Pull<'_> {
    fn drop(&mut self) {
        if let Some(post) = self.broker.requests.seats.pulls.lock().get(&self.journal) {
            post.expect_until(clock::now() + RETURN);
            if post.pulls.fetch_sub(1, Ordering::Relaxed) == 1 {
                self.broker.announce_seat(post);
            }
        }
    }
}

/// Makes a stream a listener until it is dropped.
pub(in crate::broker) struct Seat {
    broker: Arc<Broker>,
    journal: RevisionId,
    /// Whether what it has not read goes with it.
    is_live: bool,
    /// Weak, so that a stream has as many references as a webhook with as many requests.
    post: Weak<Post>,
}

impl Seat {
    /// In a cluster it waits until the log has it.
    pub(in crate::broker) fn take(
        broker: &Arc<Broker>,
        (journal, owner): (RevisionId, &str),
        is_live: bool,
        is_leasing: bool,
    ) -> Self {
        let seats = &broker.requests.seats;
        let place = broker.cluster.as_ref().map(|cluster| {
            let number = seats.placed.fetch_add(1, Ordering::Relaxed) + 1;
            Place::Stream { journal, member: cluster.me, number, is_live }
        });
        let post = Post::of_stream(place, owner, is_leasing);
        let seat = Self { broker: broker.clone(), journal, is_live, post: Arc::downgrade(&post) };
        let mut streams = seats.streams.lock();
        let announced = broker.announce_seat(&post);
        streams.entry(journal).or_default().push(post);
        drop(streams);
        // If it fails, this broker has left the cluster, and tells of all its seats when it is back.
        drop(announced.map(Commit::wait));
        seat
    }

    pub(super) fn post(&self) -> Option<Arc<Post>> {
        self.post.upgrade()
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let (requests, Some(post)) = (&self.broker.requests, self.post()) else { return };
        requests.seats.close(self.journal, |other| Arc::ptr_eq(other, &post));
        self.broker.retract_seat(&post);
        if self.is_live && Arc::strong_count(&post) > 1 {
            requests
                .table
                .unread_by(&post)
                .into_iter()
                .for_each(|uid| requests.table.fail(uid, Fault::unread()));
        }
    }
}
