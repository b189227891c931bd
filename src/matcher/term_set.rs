//! Rows of constants that were worked out when subscribing, shared by all the patterns that ask for them.

use hashbrown::HashTable;

use crate::graph::{OwnedTerm, Term, TermId, Terms};
use crate::pattern::expression::Derived;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TermSet {
    /// A digest of the query that it is the answer to.
    origin: [u8; 32],
    rows: Derived<Rows>,
}

#[derive(Debug, Default)]
struct Rows {
    /// Row after row.
    terms: Vec<OwnedTerm>,
    starts: HashTable<u32>,
}

fn row_hash(terms: impl Iterator<Item = u64>) -> u64 {
    terms.fold(0, |row, term| row.rotate_left(23) ^ term)
}

impl TermSet {
    /// `terms` has distinct rows of `width` terms each.
    pub(super) fn new(origin: [u8; 32], width: usize, terms: Vec<OwnedTerm>) -> Self {
        let hash = |&start: &u32| {
            row_hash(terms[start as usize..][..width].iter().map(|term| term.as_term().hash()))
        };
        let mut starts = HashTable::with_capacity(terms.len() / width);
        (0..terms.len() as u32)
            .step_by(width)
            .for_each(|start| _ = starts.insert_unique(hash(&start), start, hash));
        Self { origin, rows: Derived(Rows { terms, starts }) }
    }

    pub(super) fn contains(&self, event: &Terms, row: &[TermId]) -> bool {
        let Rows { terms, starts } = &self.rows.0;
        let is_row =
            |&start: &u32| terms[start as usize..].iter().zip(row).all(|(a, &b)| a.as_term() == event.get(b));
        starts.find(row_hash(row.iter().map(|&id| event.hash(id))), is_row).is_some()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Term<'_>> {
        self.rows.0.terms.iter().map(OwnedTerm::as_term)
    }
}
