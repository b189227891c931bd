//! The trie over combinations of keys.
//!
//! An entry lies along its keys, rarest first, but only as deep as is needed to keep buckets short:
//! a bucket that overflows forks on each entry's next key. An event visits just the nodes whose
//! keys it has all, so the work follows the number of matches, not that of the patterns.

use hashbrown::HashMap;

use super::boxes::Boxes;
use super::catalog::KeyId;
use super::entry::{Candidate, Entries, Entry};
use super::held::Held;

/// Scanning this many entries costs about as much as the cache misses of one more fork.
const MAX_BUCKET: usize = 24;

pub(super) enum Trie {
    Bucket(Entries),
    Fork(Box<Fork>),
}

#[derive(Default)]
pub(super) struct Fork {
    children: HashMap<KeyId, Trie>,
    /// The entries that have no key left. Each guard came with a key, so all have the same dimensions.
    finished: Boxes,
}

impl Default for Trie {
    fn default() -> Self {
        Self::Bucket(Entries::default())
    }
}

impl Trie {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Bucket(entries) if entries.is_empty())
    }

    pub(super) fn insert(&mut self, mut entry: Entry) {
        match self {
            Self::Bucket(entries) if entries.len() < MAX_BUCKET => entries.push(&entry),
            Self::Bucket(entries) => {
                let entries = std::mem::take(entries);
                *self = Self::Fork(Box::default());
                entries.iter().chain([entry]).for_each(|entry| self.insert(entry));
            }
            Self::Fork(fork) if entry.keys.is_empty() => fork.finished.insert(&entry),
            Self::Fork(fork) => fork.children.entry(entry.keys.remove(0)).or_default().insert(entry),
        }
    }

    /// Removes the entry, and says whether it was there.
    pub(super) fn remove(&mut self, mut entry: Entry) -> bool {
        let fork = match self {
            Self::Bucket(entries) => return entries.remove(&entry),
            Self::Fork(fork) => fork,
        };
        let was_there = if entry.keys.is_empty() {
            fork.finished.remove(&entry)
        } else {
            fork.remove(entry.keys.remove(0), entry)
        };
        if fork.children.is_empty() && fork.finished.is_empty() {
            *self = Self::default();
        }
        was_there
    }

    pub(super) fn select(&self, held: &Held, candidates: &mut Vec<Candidate>) {
        let fork = match self {
            Self::Bucket(entries) => return entries.select(held, candidates),
            Self::Fork(fork) => fork,
        };
        fork.finished.select(held, candidates);
        // Testing a bit is cheaper than probing a table, but reads more of the table.
        if fork.children.len() <= held.keys.members().len() {
            let children = fork.children.iter().filter(|(key, _)| held.keys.contains(**key));
            children.for_each(|(_, child)| child.select(held, candidates));
        } else {
            let children = held.keys.members().iter().filter_map(|key| fork.children.get(key));
            children.for_each(|child| child.select(held, candidates));
        }
    }
}

impl Fork {
    fn remove(&mut self, key: KeyId, rest: Entry) -> bool {
        let Some(child) = self.children.get_mut(&key) else { return false };
        let was_there = child.remove(rest);
        if child.is_empty() {
            self.children.remove(&key);
            if self.children.len() * 8 < self.children.capacity() {
                self.children.shrink_to(self.children.len() * 2);
            }
        }
        was_there
    }
}
