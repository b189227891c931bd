//! Summaries of subscriptions: small enough to send, and wanting every event that the patterns match.
//!
//! A summary is a set of entries, each a few keys that an event's asserted graph must all have. To leave a
//! key out or to widen it costs a needless event, never a match, and that is how a summary is kept small.

mod codec;
mod expand;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod index;
mod odds;
mod shrink;
mod subsume;
mod summarizer;
mod table;
#[cfg(test)]
mod tests;
mod topics;
mod value;

use std::fmt;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
#[cfg(any(feature = "mesh", test, fuzzing))]
pub(crate) use index::{SummaryIndex, Wanted};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
pub(crate) use summarizer::Summarizer;
use table::{Row, Table};

pub(crate) type SummaryDigest = [u8; 16];

/// The default wants nothing.
#[derive(Clone)]
pub(crate) struct Summary(Arc<Encoded>);

/// Only the bytes are kept, which are far smaller than their table.
struct Encoded {
    bytes: Box<[u8]>,
    digest: SummaryDigest,
    entries: usize,
}

impl Summary {
    pub(crate) const MOST_BYTES: usize = 64 << 10;

    pub(crate) fn everything() -> Self {
        Self::of(Table { rows: vec![Row::EMPTY], ..Table::default() }, Self::MOST_BYTES)
    }

    fn of(mut table: Table, most_bytes: usize) -> Self {
        let bytes = shrink::fit(&mut table, most_bytes);
        Self::new(&bytes, &table)
    }

    fn new(bytes: &[u8], table: &Table) -> Self {
        let digest = *blake3::hash(bytes).as_bytes().first_chunk().expect("a hash has 32 bytes");
        Self(Arc::new(Encoded { bytes: bytes.into(), digest, entries: table.rows.len() }))
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let table = codec::decode(bytes).map_err(|cause| format!("cannot read a summary: {cause}"))?;
        Ok(Self::new(bytes, &table))
    }

    fn table(&self) -> Table {
        codec::decode(&self.0.bytes).expect("it was written here, or checked when it was read")
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries() == 0
    }

    pub(crate) fn entries(&self) -> usize {
        self.0.entries
    }

    /// In bytes, encoded.
    pub(crate) fn size(&self) -> usize {
        self.0.bytes.len()
    }

    pub(crate) fn digest(&self) -> SummaryDigest {
        self.0.digest
    }

    /// Wants all that some part wants. It is the same whatever their order.
    pub(crate) fn union(parts: &[Self]) -> Self {
        Self::union_within(parts, Self::MOST_BYTES)
    }

    fn union_within(parts: &[Self], most_bytes: usize) -> Self {
        let mut parts: Vec<_> = parts.iter().filter(|part| !part.is_empty()).collect();
        parts.sort_unstable_by_key(|part| part.digest());
        parts.dedup();
        match parts[..] {
            [] => Self::default(),
            [only] if only.size() <= most_bytes => only.clone(),
            _ => {
                let mut table = Table::default();
                for part in parts {
                    shrink::make_room(&mut table);
                    table.append(part.table());
                }
                Self::of(table, most_bytes)
            }
        }
    }
}

impl Default for Summary {
    fn default() -> Self {
        static EMPTY: LazyLock<Summary> =
            LazyLock::new(|| Summary::of(Table::default(), Summary::MOST_BYTES));
        EMPTY.clone()
    }
}

impl PartialEq for Summary {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl Eq for Summary {}

impl fmt::Debug for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (entries, size, digest) = (self.entries(), self.size(), hex::encode(&self.digest()[..4]));
        write!(f, "Summary({digest}: {entries} entries in {size} bytes)")
    }
}

impl Serialize for Summary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0.bytes)
    }
}

impl<'de> Deserialize<'de> for Summary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_bytes(&Bytes::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
