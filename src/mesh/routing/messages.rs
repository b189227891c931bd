//! What brokers tell each other to keep their tables.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Id, Time};
use crate::matcher::{Summary, SummaryDigest};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Contact {
    pub(crate) id: Id,
    /// Whatever the network needs to dial it.
    pub(crate) address: Bytes,
}

/// What one broker wants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) contact: Contact,
    /// Whatever says who it is.
    pub(crate) card: Bytes,
    pub(crate) summary: Summary,
    pub(super) version: Time,
    /// Its broker puts this off for as long as it is there.
    pub(super) until: Time,
}

impl Record {
    pub(super) fn stamp(&self) -> Stamp {
        Stamp { id: self.contact.id, version: self.version, until: self.until }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub(super) id: Id,
    pub(super) version: Time,
    pub(super) until: Time,
}

/// What all the brokers of a large range want.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Aggregate {
    pub(super) summary: Summary,
    pub(super) life: Life,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Life {
    /// When the last of its records ends.
    pub(super) until: Time,
    /// Before this, the range cannot have become small.
    pub(super) large_until: Time,
}

/// Asks a contact about its side.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) from: Contact,
    /// Of all the records that the asker has.
    pub(super) stamps: Vec<Stamp>,
    /// Records of that side, which the asker will drop since the side is large.
    pub(super) handed: Vec<Record>,
    /// The asker's aggregate of that side.
    pub(super) known: Option<(SummaryDigest, Life)>,
    /// A bit for each bucket that the asker has an aggregate of, from a contact that still answers.
    pub(super) served: u64,
    /// The buckets that both have and in which the asker can reach nobody, each with the end of its aggregate.
    pub(super) lacking: Vec<(u8, Time)>,
    /// Whether the asker wants the records of that side even from a contact that is unsure of it. Else news would wait
    /// for as long as any part of the side is in doubt, while those farther off go on trusting their last answers.
    pub(super) takes_any: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(super) side: Side,
    /// Those that the asker lacks.
    pub(super) records: Vec<Record>,
    /// Of those that it has, and that last longer than it knows.
    pub(super) stamps: Vec<Stamp>,
    pub(super) contacts: Vec<Contact>,
    /// Aggregates for the buckets that it is lacking.
    pub(super) lent: Vec<(u8, Aggregate)>,
    /// Of the asker's own side.
    pub(super) large_until: Time,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Side {
    /// The contact has yet to hear from a part of it.
    Unsure,
    /// The contact has joined among many brokers that are all away, and cannot stand in for them.
    Lost,
    /// The asker now has all its records.
    Small,
    /// With no summary, the asker's is right.
    Large(Option<Summary>, Life),
}

impl Side {
    /// Whether the side is told by its records, so that a change of one is news.
    pub(super) fn has_records(&self) -> bool {
        matches!(self, Self::Small | Self::Lost)
    }
}
