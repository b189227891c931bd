//! What one rule remembers from event to event, wherever that is kept.

use std::ops::Range;

use super::Member;
use crate::pattern::{Signature, Slicing};

/// Ordered rows of bytes, and the events that its slices hold. A read sees every write before it.
pub(crate) trait Memory {
    /// A fault that is not the event's own, after which it is tried again.
    type Error;

    fn damaged(&self, what: &str) -> Self::Error;

    fn get(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, Self::Error>;

    /// Shows `visit` the keys in a range, in order.
    fn scan(&mut self, keys: Range<&[u8]>, visit: &mut dyn FnMut(&[u8])) -> Result<(), Self::Error>;

    /// No event that arrives after `needed_until` asks for it.
    fn set(&mut self, key: Vec<u8>, value: Vec<u8>, needed_until: Option<i64>);

    fn remove(&mut self, key: Vec<u8>);

    fn tenancy(&mut self, slice: Signature, position: u64) -> Result<Option<Tenancy>, Self::Error>;

    fn set_tenancy(&mut self, slice: Signature, position: u64, tenancy: Option<Tenancy>);

    /// An event of a slice, with its default graph and envelope prepared, for a trigger that arrived at `time`.
    /// None if it is gone by then, or may not be read.
    fn member(&mut self, slicing: &Slicing, position: u64, time: i64) -> Result<Option<Member>, Self::Error>;
}

/// An event's stay in one slice of one rule.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tenancy {
    /// A trigger that arrives before this time may read the event, so it is kept for those.
    pub(crate) until: i64,
    /// The keys of all the rows that name it. They go when it does.
    pub(crate) rows: Vec<Vec<u8>>,
}

impl Tenancy {
    /// `until`, and then each key after a byte that has its length.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.until.to_be_bytes().to_vec();
        for row in &self.rows {
            bytes.push(row.len() as u8);
            bytes.extend(row);
        }
        bytes
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (until, mut rest) = bytes.split_first_chunk()?;
        let mut rows = Vec::new();
        while let Some((length, after)) = rest.split_first() {
            let row;
            (row, rest) = after.split_at_checked(usize::from(*length))?;
            rows.push(row.to_vec());
        }
        Some(Self { until: i64::from_be_bytes(*until), rows })
    }
}
