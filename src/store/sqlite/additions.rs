//! Journal entries that no match set holds, by revision. The table has them by position.

use std::ops::Range;

use foldhash::HashMap;
use roaring::RoaringTreemap;
use rusqlite::{Connection, Result};

use crate::store::{Position, RevisionId, Summary};

#[derive(Default)]
pub(super) struct Additions(HashMap<RevisionId, RoaringTreemap>);

impl Additions {
    pub(super) fn load(connection: &Connection) -> Result<Self> {
        let mut additions = Self::default();
        let mut select = connection.prepare("SELECT revision, position FROM additions")?;
        for row in select.query_map([], |row| row.try_into())? {
            let (revision, position) = row?;
            additions.add(revision, position);
        }
        Ok(additions)
    }

    pub(super) fn add(&mut self, revision: RevisionId, position: Position) {
        self.0.entry(revision).or_default().insert(position);
    }

    pub(super) fn forget_through(&mut self, floor: Position) {
        self.0.retain(|_, positions| {
            positions.remove_range(..=floor);
            !positions.is_empty()
        });
    }

    pub(super) fn query(&self, revision: RevisionId, range: &Range<Position>, limit: usize) -> Vec<Position> {
        let Some(positions) = self.0.get(&revision) else { return Vec::new() };
        let mut positions = positions.iter();
        positions.advance_to(range.start);
        positions
            .skip_while(|position| *position < range.start)
            .take_while(|position| *position < range.end)
            .take(limit)
            .collect()
    }
}

/// Puts the additions into the match sets of `summaries`, which are in log order.
pub(super) fn merge(connection: &Connection, summaries: &mut [Summary]) -> Result<()> {
    let (Some(first), Some(last)) = (summaries.first(), summaries.last()) else { return Ok(()) };
    let mut select = connection.prepare_cached(
        "SELECT revision, position FROM additions WHERE position BETWEEN ? AND ? ORDER BY position",
    )?;
    let rows = select.query_map([first.position, last.position], |row| row.try_into())?;
    let added: Vec<(RevisionId, Position)> = rows.collect::<Result<_>>()?;
    for same in added.chunk_by(|a, b| a.1 == b.1) {
        if let Ok(at) = summaries.binary_search_by_key(&same[0].1, |summary| summary.position) {
            let matches = &mut summaries[at].matches;
            *matches = matches.iter().chain(same.iter().map(|(revision, _)| *revision)).collect();
        }
    }
    Ok(())
}
