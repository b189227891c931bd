//! The shared arc index.
//!
//! It must miss no match: wherever a pattern's tree holds, the event has all the keys of one of the
//! pattern's entries. It may offer more, since the tree has the last word.

mod boxes;
mod catalog;
mod confirm;
mod entry;
mod forest;
mod gates;
mod held;
mod probe;
mod queries;
mod scan;
mod search;
mod slab;
mod symbols;
mod trie;

use std::sync::Arc;

use catalog::Catalog;
use entry::Entries;
use forest::Forest;
use queries::{Head, Identity, Queries};
pub(super) use search::Scratch;
use search::Search;
use smallvec::SmallVec;
use symbols::Symbols;
use trie::Trie;

use super::EvaluationError;
use super::compile::Plan;
use crate::graph::Graph;
use crate::ontology::Ontology;
use crate::pattern::Query;

/// What became of the patterns on one event, by their numbers.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) ids: Vec<u64>,
    pub(super) failures: Vec<(u64, EvaluationError)>,
    /// How many times the keys offered a query.
    pub(super) candidates: usize,
    /// Queries whose trees hold, and that have a remainder.
    pub(super) undecided: Vec<(Arc<Query>, SmallVec<[u64; 1]>)>,
}

#[derive(Default)]
pub(super) struct Index {
    symbols: Symbols,
    forest: Forest,
    catalog: Catalog,
    queries: Queries,
    /// The queries whose trees are tried on `tw:this`.
    at_home: Trie,
    /// Those whose trees are tried on every subject.
    anywhere: Trie,
    /// How many queries have a tree that reads each of the event's graphs.
    readers: [usize; 3],
}

impl Index {
    pub(super) fn len(&self) -> usize {
        self.queries.len()
    }

    /// The graphs that an event must have ready for [`Index::search`].
    #[inline]
    pub(super) fn graphs(&self) -> [bool; 3] {
        self.readers.map(|readers| readers > 0)
    }

    pub(super) fn insert(&mut self, number: u64, plan: &Plan, ontology: &Ontology) {
        self.remove(number);
        let &Plan { is_rooted_anywhere, graphs, ref remainder, .. } = plan;
        let tree = self.forest.hold(&plan.tree, &mut self.symbols);
        let identity =
            Identity { tree, is_rooted_anywhere, remainder: remainder.as_ref().map(|query| &*query.text) };
        if let Some(query) = self.queries.find(identity) {
            self.forest.release(tree, &mut self.symbols);
            return self.queries.add_number(query, number);
        }
        let mut entries = self.catalog.hold(&plan.keys, &mut self.symbols, ontology);
        let head = Head { tree, is_rooted_anywhere, first: number, ..Head::default() };
        self.queries.add(head, graphs, remainder.clone(), |query| {
            entries.iter_mut().for_each(|entry| entry.query = query);
            Entries::of(&entries)
        });
        entries.into_iter().for_each(|entry| self.trie(head).insert(entry));
        self.readers.iter_mut().zip(graphs).for_each(|(readers, reads)| *readers += usize::from(reads));
    }

    /// Removes a pattern, and says whether it was there.
    pub(super) fn remove(&mut self, number: u64) -> bool {
        let Some(orphan) = self.queries.remove_number(number) else { return false };
        let Some((head, body)) = orphan else { return true };
        for entry in body.entries.iter() {
            entry.keys.iter().for_each(|&key| self.catalog.release(key, &mut self.symbols));
            let was_there = self.trie(head).remove(entry);
            debug_assert!(was_there, "every entry of a query is in the trie");
        }
        self.forest.release(head.tree, &mut self.symbols);
        self.readers.iter_mut().zip(body.graphs).for_each(|(readers, reads)| *readers -= usize::from(reads));
        if self.len() == 0 {
            debug_assert!(self.holds_nothing(), "the last pattern takes all with it");
            // Tables keep their room for later patterns, until there is none.
            *self = Self::default();
        }
        true
    }

    fn holds_nothing(&self) -> bool {
        let tries = self.at_home.is_empty() && self.anywhere.is_empty();
        tries && self.symbols.is_empty() && self.forest.is_empty() && self.catalog.is_empty()
    }

    fn trie(&mut self, head: Head) -> &mut Trie {
        if head.is_rooted_anywhere { &mut self.anywhere } else { &mut self.at_home }
    }

    /// Adds to `outcome`. Each pattern may take `budget` steps.
    pub(super) fn search(&self, graph: &Graph, budget: u64, scratch: &mut Scratch, outcome: &mut Outcome) {
        Search { index: self, graph, budget, scratch, outcome }.run();
    }
}
