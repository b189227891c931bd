//! Filling a matcher with stored subscriptions, on all cores.

use std::num::NonZeroUsize;
use std::sync::mpsc::sync_channel;

use parking_lot::Mutex;

use super::BrokerError;
use super::knowledge::Index;
use super::roster::{Role, Roster};
use super::subscriptions::stored_pattern;
use crate::matcher::Matcher;
use crate::pattern::Pattern;
use crate::store::{RevisionId, Store, StoreError, member_lane};

/// How many subscriptions a thread parses at a time.
const PIECE: usize = 64;

/// Is shown the number, the owner and the definition of each revision.
type Visit<'a> = &'a mut dyn FnMut(RevisionId, &str, &str);

/// Puts every revision in force into the roster, and into the index if that is to have it.
pub(super) fn load(store: &dyn Store, index: &Index, roster: &Roster) -> Result<(), BrokerError> {
    enrol_all(index, roster, usize::MAX, |visit| store.revisions_in_force(visit))
}

/// Fills a new index, for a roster that has them all.
pub(super) fn reload(store: &dyn Store, index: &Index, roster: &Roster) -> Result<(), BrokerError> {
    let read = |visit: Visit<'_>| {
        store.revisions_in_force(&mut |number, owner, definition| {
            if roster.belongs_in(index, number) {
                visit(number, owner, definition);
            }
        })
    };
    parse_all(usize::MAX, read, |number, _, pattern| insert(&index.matcher, number, pattern))
}

/// As [`load`], for the revisions that `read` shows, of which there are `most` or fewer.
pub(super) fn enrol_all(
    index: &Index,
    roster: &Roster,
    most: usize,
    read: impl FnOnce(Visit<'_>) -> Result<(), StoreError>,
) -> Result<(), BrokerError> {
    parse_all(most, read, |number, owner, pattern| {
        roster.enrol(number, owner, Role::of(pattern));
        if roster.belongs_in(index, number) {
            insert(&index.matcher, number, pattern);
        }
    })
}

fn insert(matcher: &Matcher, number: RevisionId, pattern: &Pattern) {
    matcher.insert(number, &pattern.trigger());
    insert_lanes(matcher, number, pattern);
}

pub(super) fn insert_lanes(matcher: &Matcher, number: RevisionId, pattern: &Pattern) {
    for (at, slicing) in pattern.slices().iter().enumerate() {
        matcher.insert(member_lane(number, at), &slicing.members());
    }
}

fn parse_all(
    most: usize,
    read: impl FnOnce(Visit<'_>) -> Result<(), StoreError>,
    take: impl Fn(RevisionId, &str, &Pattern) + Sync,
) -> Result<(), BrokerError> {
    let failure = Mutex::new(None);
    let insert = |number, owner: &str, definition: &str| match stored_pattern(number, definition) {
        Ok(pattern) => take(number, owner, &pattern),
        Err(error) => *failure.lock() = Some(error),
    };
    if most <= PIECE {
        read(&mut &insert)?
    } else {
        in_parallel(read, &insert)?
    }
    failure.into_inner().map_or(Ok(()), Err)
}

fn in_parallel(
    read: impl FnOnce(Visit<'_>) -> Result<(), StoreError>,
    insert: &(impl Fn(RevisionId, &str, &str) + Sync),
) -> Result<(), StoreError> {
    let threads = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let (pieces, queue) = sync_channel::<Vec<(RevisionId, String, String)>>(4 * threads);
    let queue = Mutex::new(queue);
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                for (number, owner, definition) in std::iter::from_fn(|| queue.lock().recv().ok()).flatten() {
                    insert(number, &owner, &definition);
                }
            });
        }
        let send = move |piece| pieces.send(piece).expect("the queue outlives this scope");
        let mut piece = Vec::new();
        let read = read(&mut |number, owner, definition| {
            piece.push((number, owner.to_owned(), definition.to_owned()));
            if piece.len() == PIECE {
                send(std::mem::take(&mut piece));
            }
        });
        send(piece);
        read
    })
}
