//! The entries of a shared journal that were acknowledged ahead of an earlier one.
//!
//! They are stored as a bitmap for each chunk of the log, so an acknowledgement writes little however
//! many have overtaken an entry that is stuck.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;

use crate::broker::BrokerError;
use crate::store::{Entry, Position, RevisionId, Space, Store};

const KEY_PREFIX: u8 = b'~';
const CHUNK_BITS: u32 = 12;
const CHUNKS_READ: usize = 256;

pub(super) struct Done {
    journal: RevisionId,
    chunks: BTreeMap<u64, RoaringBitmap>,
}

fn split(position: Position) -> (u64, u32) {
    (position >> CHUNK_BITS, (position % (1 << CHUNK_BITS)) as u32)
}

fn key(chunk: u64) -> Vec<u8> {
    [&[KEY_PREFIX][..], &chunk.to_be_bytes()].concat()
}

impl Done {
    pub(super) fn load(store: &dyn Store, journal: RevisionId) -> Result<Self, BrokerError> {
        let damaged = |cause: &dyn std::fmt::Display| {
            BrokerError::damaged(format_args!("the acknowledgements of journal {journal}"), cause)
        };
        let (mut chunks, mut next) = (BTreeMap::new(), 0);
        loop {
            let mut entries = store.entries(Space::Journal(journal), &key(next), CHUNKS_READ, 0)?;
            entries.retain(|entry| entry.key[0] == KEY_PREFIX);
            for entry in &entries {
                let chunk = u64::from_be_bytes(entry.key[1..].try_into().map_err(|error| damaged(&error))?);
                let offsets =
                    RoaringBitmap::deserialize_from(&entry.value[..]).map_err(|error| damaged(&error))?;
                chunks.insert(chunk, offsets);
                next = chunk + 1;
            }
            if entries.len() < CHUNKS_READ {
                return Ok(Self { journal, chunks });
            }
        }
    }

    pub(super) fn contains(&self, position: Position) -> bool {
        let (chunk, offset) = split(position);
        self.chunks.get(&chunk).is_some_and(|offsets| offsets.contains(offset))
    }

    pub(super) fn last(&self) -> Option<Position> {
        let (chunk, offsets) = self.chunks.last_key_value()?;
        Some(chunk << CHUNK_BITS | u64::from(offsets.max()?))
    }

    pub(super) fn count_after(&self, position: Position) -> u64 {
        let (first, offset) = split(position);
        let all: u64 = self.chunks.range(first..).map(|(_, offsets)| offsets.len()).sum();
        all - self.chunks.get(&first).map_or(0, |offsets| offsets.rank(offset))
    }

    pub(super) fn insert(&mut self, position: Position) {
        let (chunk, offset) = split(position);
        self.chunks.entry(chunk).or_default().insert(offset);
    }

    /// Forgets what the journal's own cursor covers. Gives the writes for that and for `added`.
    pub(super) fn save(&mut self, added: &[Position], acknowledged: Position) -> Vec<Entry> {
        let (space, mut writes) = (Space::Journal(self.journal), Vec::new());
        while let Some(first) = self.chunks.first_entry()
            && first.key() << CHUNK_BITS | u64::from(first.get().max().unwrap_or(0)) <= acknowledged
        {
            writes.push(Entry::remove(space, key(first.remove_entry().0)));
        }
        let mut changed: Vec<_> = added.iter().map(|position| split(*position).0).collect();
        changed.sort_unstable();
        changed.dedup();
        for chunk in changed {
            if let Some(offsets) = self.chunks.get_mut(&chunk) {
                let mut bytes = Vec::new();
                offsets.optimize();
                offsets.serialize_into(&mut bytes).expect("writing to memory cannot fail");
                writes.push(Entry::set(space, key(chunk), bytes));
            }
        }
        writes
    }
}
