//! The rows that say which events a slice holds. Each starts with `s` and the slice's signature, and goes on:
//!
//! ```text
//! k key order time position   a member. `order` is its time, or its position in a slice with `last`
//! i key identity → position   the member of that key that has the identity
//! v version      → position   the member that has the id
//! ```

use std::ops::Range;

use super::marks::{Marks, Version};
use crate::pattern::{Signature, Slicing};
use crate::rules::memory::{Memory, Tenancy};
use crate::support::time::millis;

pub(super) type Key = [u8; 16];

const PREFIX: u8 = b's';
const MEMBER: u8 = b'k';
const IDENTITY: u8 = b'i';
const VERSION: u8 = b'v';
/// Where a row has its kind.
const KIND: usize = 1 + size_of::<Signature>();

/// All the rows of a slice.
pub(crate) fn rows_of(slice: Signature) -> Range<Vec<u8>> {
    let bound = |kind: u8| [&[PREFIX][..], &slice, &[kind]].concat();
    bound(0)..bound(u8::MAX)
}

/// The event whose row this is, if it is a member's.
pub(crate) fn position_in(row: &[u8]) -> Option<u64> {
    row.last_chunk().filter(|_| row.get(KIND) == Some(&MEMBER)).copied().map(u64::from_be_bytes)
}

fn time_in(row: &[u8]) -> Option<i64> {
    row.split_last_chunk::<{ size_of::<u64>() }>()?.0.last_chunk().copied().map(i64::from_be_bytes)
}

pub(super) struct Index<'a, M> {
    pub(super) slicing: &'a Slicing,
    pub(super) memory: &'a mut M,
}

impl<M: Memory> Index<'_, M> {
    fn row(&self, kind: u8, parts: &[&[u8]]) -> Vec<u8> {
        let mut row = [&[PREFIX][..], &self.slicing.signature, &[kind]].concat();
        parts.iter().for_each(|part| row.extend_from_slice(part));
        row
    }

    /// `last` counts in the order of arrival. Else a window of time is one range of rows.
    fn member_row(&self, key: &Key, time: i64, position: u64) -> Vec<u8> {
        let order = if self.slicing.last.is_some() { position } else { time.cast_unsigned() ^ (1 << 63) };
        self.row(MEMBER, &[key, &order.to_be_bytes(), &time.to_be_bytes(), &position.to_be_bytes()])
    }

    /// Takes the earlier version out of all its keys, whichever the new one has.
    pub(super) fn supersede(&mut self, version: Option<&Version>) -> Result<(), M::Error> {
        let Some(Version(version)) = version else { return Ok(()) };
        self.named_by(&self.row(VERSION, &[version]))?.map_or(Ok(()), |earlier| self.evict(earlier, None))
    }

    pub(super) fn insert(
        &mut self,
        position: u64,
        version: Option<&Version>,
        marks: &Marks,
    ) -> Result<(), M::Error> {
        if marks.keys.is_empty() {
            return Ok(());
        }
        let (mut rows, mut names) = (Vec::new(), Vec::new());
        for key in &marks.keys {
            for identity in &marks.identities {
                let row = self.row(IDENTITY, &[key, identity]);
                self.named_by(&row)?.map_or(Ok(()), |earlier| self.evict(earlier, Some(key)))?;
                names.push(row);
            }
            self.slicing.last.map_or(Ok(()), |last| self.trim(key, last - 1))?;
            rows.push(self.member_row(key, marks.time, position));
        }
        names.extend(version.map(|Version(version)| self.row(VERSION, &[version])));
        rows.iter().for_each(|row| self.memory.set(row.clone(), Vec::new(), None));
        names.iter().for_each(|row| self.memory.set(row.clone(), position.to_be_bytes().into(), None));
        rows.append(&mut names);
        let until = match self.slicing.max_age.map(millis) {
            // A time in the far future must not keep its event for ever.
            Some(age) => {
                marks.time.clamp(marks.arrived, marks.arrived.saturating_add(age)).saturating_add(age)
            }
            None if self.slicing.last.is_some() => i64::MAX,
            None => 0,
        };
        self.memory.set_tenancy(self.slicing.signature, position, Some(Tenancy { until, rows }));
        Ok(())
    }

    /// The positions of a key's members, as a trigger of that time sees them.
    pub(super) fn members(&mut self, key: &Key, time: i64) -> Result<Vec<u64>, M::Error> {
        let oldest = self.slicing.max_age.map_or(i64::MIN, |age| time.saturating_sub(millis(age)));
        // Times of arrival are not quite in the log's order, so they set no upper bound.
        let latest = if self.slicing.time.is_some() { time } else { i64::MAX };
        self.list(key, oldest, latest)
    }

    fn list(&mut self, key: &Key, oldest: i64, latest: i64) -> Result<Vec<u64>, M::Error> {
        let (start, end) = (self.member_row(key, oldest, 0), self.member_row(key, latest, u64::MAX));
        let (mut positions, mut is_whole) = (Vec::new(), true);
        self.memory.scan(&start[..]..&end[..], &mut |row| match time_in(row).zip(position_in(row)) {
            Some((time, position)) => positions.extend((oldest..=latest).contains(&time).then_some(position)),
            None => is_whole = false,
        })?;
        if is_whole { Ok(positions) } else { Err(self.memory.damaged("a row of a slice")) }
    }

    /// With `time`, the members of other periods stay: a trigger of that time has not seen them.
    pub(super) fn close(&mut self, key: &Key, time: i64) -> Result<(), M::Error> {
        if self.slicing.time.is_none() {
            return self.trim(key, 0);
        }
        self.members(key, time)?.into_iter().try_for_each(|position| self.evict(position, Some(key)))
    }

    /// Leaves a key no more than its last so many members.
    fn trim(&mut self, key: &Key, keep: usize) -> Result<(), M::Error> {
        let members = self.list(key, i64::MIN, i64::MAX)?;
        let surplus = &members[..members.len().saturating_sub(keep)];
        surplus.iter().try_for_each(|position| self.evict(*position, Some(key)))
    }

    fn named_by(&mut self, row: &[u8]) -> Result<Option<u64>, M::Error> {
        let read = self.memory.get(row)?.map(|value| value.try_into().map(u64::from_be_bytes));
        read.transpose().map_err(|_| self.memory.damaged("a row of a slice"))
    }

    /// From one key, or from all.
    fn evict(&mut self, position: u64, key: Option<&Key>) -> Result<(), M::Error> {
        let slice = self.slicing.signature;
        let Some(mut tenancy) = self.memory.tenancy(slice, position)? else { return Ok(()) };
        let is_of_key = |row: &[u8]| match (key, row.get(KIND..)) {
            (Some(key), Some([MEMBER | IDENTITY, rest @ ..])) => rest.starts_with(key),
            _ => key.is_none(),
        };
        let stays = tenancy.rows.iter().any(|row| position_in(row).is_some() && !is_of_key(row));
        tenancy.rows.extract_if(.., |row| !stays || is_of_key(row)).for_each(|row| self.memory.remove(row));
        self.memory.set_tenancy(slice, position, stays.then_some(tenancy));
        Ok(())
    }
}
