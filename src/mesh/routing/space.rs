//! The identifier space, and its ranges.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The first bits of a broker's Kademlia key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Id(pub(crate) u64);

impl Id {
    pub(super) const BITS: usize = 64;

    /// How many leading bits the two have in common, which is the bucket of each at the other.
    pub(crate) fn depth_of(self, other: Self) -> usize {
        self.distance(other).leading_zeros() as usize
    }

    pub(super) fn distance(self, other: Self) -> u64 {
        self.0 ^ other.0
    }

    pub(super) fn bucket(self, depth: usize) -> Range {
        Range::around(Self(self.0 ^ (1 << (Self::BITS - 1 - depth))), depth + 1)
    }
}

/// The ids that start with some bits. Of two ranges, one holds the other or they are disjoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "(Id, u8)", into = "(Id, u8)")]
pub(crate) struct Range {
    start: Id,
    depth: usize,
}

impl Range {
    pub(crate) const ALL: Self = Self { start: Id(0), depth: 0 };

    pub(crate) fn around(id: Id, depth: usize) -> Self {
        let depth = depth.min(Id::BITS);
        Self { start: Id(id.0 & !u64::MAX.checked_shr(depth as u32).unwrap_or(0)), depth }
    }

    pub(crate) fn only(id: Id) -> Self {
        Self::around(id, Id::BITS)
    }

    pub(crate) fn has(self, id: Id) -> bool {
        self.start.depth_of(id) >= self.depth
    }

    pub(crate) fn covers(self, other: Self) -> bool {
        self.depth <= other.depth && self.has(other.start)
    }

    /// The ids that are in both, if there are any.
    pub(super) fn shared_with(self, other: Self) -> Option<Self> {
        if self.covers(other) { Some(other) } else { other.covers(self).then_some(self) }
    }

    /// The first of a broker's buckets that has a part in it.
    pub(super) fn first_bucket_at(self, id: Id) -> usize {
        self.start.depth_of(id).min(self.depth)
    }

    /// From the form that it is shown in.
    pub(crate) fn parse(bits: &str) -> Option<Self> {
        let is_sound = bits.len() <= Id::BITS && bits.bytes().all(|bit| matches!(bit, b'0' | b'1'));
        let start = u64::from_str_radix(&format!("{bits:0<64}"), 2).ok().filter(|_| is_sound)?;
        Some(Self::around(Id(start), bits.len()))
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{:064b}", self.start.0)[..self.depth])
    }
}

impl From<(Id, u8)> for Range {
    fn from((id, depth): (Id, u8)) -> Self {
        Self::around(id, depth.into())
    }
}

impl From<Range> for (Id, u8) {
    fn from(Range { start, depth }: Range) -> Self {
        (start, depth as u8)
    }
}
