//! What recent scans of the stored journal index found.
//!
//! A subscription that rarely matches keeps an old cursor, and each of its pulls asks about the same
//! long range. The index never changes where it is stored, so only the range's new end is scanned.

use std::ops::{ControlFlow, Range};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::store::{Position, RevisionId, StoreError};

const MOST_REVISIONS: usize = 1 << 17;
const MOST_POSITIONS: usize = 32;
/// A shorter range is quick to scan again.
const SHORTEST_RANGE: u64 = 1024;

pub(super) type Visit<'a> = &'a mut dyn FnMut(Position) -> ControlFlow<()>;

/// A range, and all of a revision's positions in it.
#[derive(Clone)]
struct Scan {
    range: Range<Position>,
    positions: Vec<Position>,
}

#[derive(Default)]
pub(super) struct Scans(Mutex<HashMap<RevisionId, Scan>>);

impl Scans {
    /// Shows `visit` what `read` would, and calls that only for what is not known.
    pub(super) fn scan(
        &self,
        revision: RevisionId,
        range: Range<Position>,
        visit: Visit<'_>,
        read: impl FnOnce(Range<Position>, Visit<'_>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        if range.is_empty() {
            return Ok(());
        }
        let covers_start = |scan: &&Scan| (scan.range.start..=scan.range.end).contains(&range.start);
        let known = self.0.lock().get(&revision).filter(covers_start).cloned();
        let mut scan = known.unwrap_or(Scan { range: range.start..range.start, positions: Vec::new() });
        let mut wanted = scan.positions.iter().copied().filter(|position| range.contains(position));
        if wanted.try_for_each(&mut *visit).is_break() || range.end <= scan.range.end {
            return Ok(());
        }
        let unknown = scan.range.end..range.end;
        scan.range.end = range.end;
        read(unknown, &mut |position| {
            if scan.positions.len() == MOST_POSITIONS {
                scan.range.start = scan.positions.remove(0) + 1;
            }
            scan.positions.push(position);
            let flow = visit(position);
            if flow.is_break() {
                scan.range.end = position + 1;
            }
            flow
        })?;
        if scan.range.end - scan.range.start >= SHORTEST_RANGE {
            let mut scans = self.0.lock();
            if scans.len() >= MOST_REVISIONS {
                let mut is_kept = false;
                scans.retain(|_, _| {
                    is_kept = !is_kept;
                    is_kept
                });
            }
            scans.insert(revision, scan);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    /// The first `limit` positions, and how long a range was read for them.
    fn query(
        scans: &Scans,
        index: &BTreeSet<Position>,
        range: Range<Position>,
        limit: usize,
    ) -> (Vec<Position>, u64) {
        let (mut found, mut length) = (Vec::new(), 0);
        let mut visit = |position| {
            found.push(position);
            if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let read = |range: Range<Position>, visit: Visit<'_>| {
            length = range.end - range.start;
            let _ = index.range(range).copied().try_for_each(visit);
            Ok(())
        };
        scans.scan(1, range, &mut visit, read).unwrap();
        (found, length)
    }

    #[test]
    fn it_agrees_with_reading_everything() {
        let random = &mut StdRng::seed_from_u64(1);
        for count in [0, 5, 40, 300, 3000] {
            let index: BTreeSet<Position> = (0..count).map(|_| random.random_range(0..50_000)).collect();
            let scans = Scans::default();
            for _ in 0..500 {
                let (start, limit) = (random.random_range(0..50_000), random.random_range(1..80));
                let range = start..start + random.random_range(0..20_000);
                let expected: Vec<_> = index.range(range.clone()).copied().take(limit).collect();
                assert_eq!(query(&scans, &index, range, limit).0, expected);
            }
        }
    }

    #[test]
    fn a_repeated_pull_reads_only_what_is_new() {
        let (scans, index) = (Scans::default(), BTreeSet::from([7, 500_000]));
        assert_eq!(query(&scans, &index, 1..1_000_000, 100), (vec![7, 500_000], 999_999));
        assert_eq!(query(&scans, &index, 1..1_000_000, 100), (vec![7, 500_000], 0));
        assert_eq!(query(&scans, &index, 8..1_004_096, 100), (vec![500_000], 4096));
    }
}
