//! Dropping the entries that want nothing more than another does.

use smallvec::SmallVec;

use super::table::{Row, Table};
use super::value::Sort;

/// How many entries are filed under one key or site. It keeps the work linear, and the shortest come first.
const MOST_RIVALS: usize = 8;

/// A row, and marks that every row which it subsumes has too.
type Rivals = SmallVec<[(u32, u32); 2]>;

impl Table {
    /// Its keys are sorted and distinct, and so are its rows.
    pub(super) fn drop_subsumed(&mut self) {
        if self.rows.last() == Some(&Row::EMPTY) {
            self.rows = vec![Row::EMPTY];
            return;
        }
        let uses = self.uses();
        let is_terms = Vec::from_iter(self.keys.iter().map(|key| key.value.sort() == Sort::Terms));
        // Only the same term is taken to imply a single one.
        let marks = Vec::from_iter(self.keys.iter().enumerate().map(|(at, key)| {
            let is_single = is_terms[at] && key.value.has_one_atom();
            1_u32 << (key.site % 16) | u32::from(is_single) << (16 + at % 16)
        }));
        let mut by_key = vec![Rivals::new(); self.keys.len()];
        let mut by_site = vec![Rivals::new(); self.sites.len()];
        let mut order = Vec::from_iter((0_u32..).zip(&self.rows).map(|(at, row)| (row.len() as u8, at)));
        order.sort_by_key(|&(len, _)| len);
        let mut is_kept = vec![false; self.rows.len()];
        for (_, at) in order {
            let row = &self.rows[at as usize];
            let own = row.keys().fold(0, |all, key| all | marks[key]);
            let wins = |&(rival, marks): &(u32, u32)| {
                marks & !own == 0 && self.subsumes(&self.rows[rival as usize], row)
            };
            let site = |key: usize| self.keys[key].site as usize;
            if row.keys().any(|key| by_key[key].iter().any(wins) || by_site[site(key)].iter().any(wins)) {
                continue;
            }
            is_kept[at as usize] = true;
            // Other keys than terms are often implied by keys that are not the same.
            let Some(key) = row.keys().min_by_key(|&key| (!is_terms[key], uses[key])) else { continue };
            let places = [Some(&mut by_key[key]), (!is_terms[key]).then(|| &mut by_site[site(key)])];
            for rivals in places.into_iter().flatten().filter(|rivals| rivals.len() < MOST_RIVALS) {
                rivals.push((at, own));
            }
        }
        let mut is_kept = is_kept.into_iter();
        self.rows.retain(|_| is_kept.next() == Some(true));
    }

    fn subsumes(&self, wide: &Row, narrow: &Row) -> bool {
        wide.keys().all(|a| {
            narrow.keys().any(|b| {
                let (wide, narrow) = (&self.keys[a], &self.keys[b]);
                a == b || wide.site == narrow.site && wide.value.covers(&narrow.value)
            })
        })
    }
}
