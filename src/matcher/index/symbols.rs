//! The constants of all patterns, each once and under a number.

use hashbrown::HashTable;

use super::slab::Slab;
use crate::graph::{OwnedTerm, Term, TermId, Terms};

pub(super) type Symbol = u32;

struct Record {
    term: OwnedTerm,
    holders: u32,
}

#[derive(Default)]
pub(super) struct Symbols {
    records: Slab<Record>,
    /// Hashed as an event's terms are, so that those are not hashed again.
    ids: HashTable<Symbol>,
}

impl Symbols {
    pub(super) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    #[inline]
    pub(super) fn term(&self, symbol: Symbol) -> Term<'_> {
        self.records[symbol].term.as_term()
    }

    #[inline]
    fn find(&self, term: Term<'_>, hash: u64) -> Option<Symbol> {
        self.ids.find(hash, |&symbol| self.term(symbol) == term).copied()
    }

    pub(super) fn hold(&mut self, term: Term<'_>) -> Symbol {
        let hash = term.hash();
        if let Some(symbol) = self.find(term, hash) {
            self.records[symbol].holders += 1;
            return symbol;
        }
        let symbol = self.records.insert(Record { term: term.to_owned(), holders: 1 });
        self.ids.insert_unique(hash, symbol, |&symbol| self.records[symbol].term.as_term().hash());
        symbol
    }

    pub(super) fn release(&mut self, symbol: Symbol) {
        self.records[symbol].holders -= 1;
        if self.records[symbol].holders == 0 {
            let hash = self.records.remove(symbol).term.as_term().hash();
            if let Ok(entry) = self.ids.find_entry(hash, |&other| other == symbol) {
                entry.remove();
            }
        }
    }
}

/// The symbols of one event's terms, each looked up when it is first needed.
#[derive(Default)]
pub(super) struct Known(Vec<Symbol>);

/// The symbol of a term that no pattern names.
pub(super) const UNKNOWN: Symbol = u32::MAX;
const NOT_ASKED: Symbol = u32::MAX - 1;

impl Known {
    pub(super) fn reset(&mut self, terms: &Terms) {
        self.0.clear();
        self.0.resize(terms.len(), NOT_ASKED);
    }

    #[inline]
    pub(super) fn symbol(&mut self, symbols: &Symbols, terms: &Terms, id: TermId) -> Symbol {
        let known = &mut self.0[id.index()];
        if *known == NOT_ASKED {
            *known = symbols.find(terms.get(id), terms.hash(id)).unwrap_or(UNKNOWN);
        }
        *known
    }
}
