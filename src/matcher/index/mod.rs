//! The shared arc index.
//!
//! It must miss no match: wherever a pattern's tree holds, the event has all the keys of one of the
//! pattern's entries. It may offer more, since the tree has the last word.

mod arena;
mod boxes;
mod catalog;
mod confirm;
mod entry;
mod filing;
mod forest;
mod gates;
mod held;
mod memberships;
mod occurrences;
mod outline;
mod pages;
mod paths;
mod probe;
mod queries;
mod scan;
mod search;
mod select;
mod shapes;
mod sieve;
mod slab;
mod steps;
mod symbols;
mod table;
mod trie;
mod witness;
mod words;

use std::sync::Arc;

use catalog::Catalog;
use entry::Entries;
use filing::Filing;
use forest::Forest;
use queries::{Head, Identity, Left, Queries, QueryId};
pub(super) use search::Scratch;
use search::Search;
use smallvec::SmallVec;
use symbols::Symbols;
use trie::{Link, Tries};

use super::EvaluationError;
use super::compile::Plan;
use super::key::Keys;
use super::remainder::Remainder;
use crate::graph::{Graph, Needs};
use crate::ontology::Ontology;

/// What became of the patterns on one event, by their numbers.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) ids: Vec<u64>,
    pub(super) failures: Vec<(u64, EvaluationError)>,
    /// How many times the keys offered a query.
    pub(super) candidates: usize,
    /// How long each remainder took.
    pub(super) spent: Vec<(u64, std::time::Duration)>,
    /// Queries whose trees hold, and that have a remainder.
    pub(super) undecided: Vec<(Arc<Remainder>, SmallVec<[u64; 1]>)>,
}

#[derive(Default)]
pub(super) struct Index {
    symbols: Symbols,
    forest: Forest,
    catalog: Catalog,
    queries: Queries,
    entries: Entries,
    tries: Tries,
    /// The trie of the queries whose trees are tried on `tw:this`.
    at_home: Link,
    /// That of those whose trees are tried on every subject.
    anywhere: Link,
    /// How many queries have a tree that reads each of the event's graphs.
    readers: [usize; Needs::BITS],
    needs: Needs,
}

impl Index {
    pub(super) fn len(&self) -> usize {
        self.queries.len()
    }

    /// The graphs that an event must have ready for [`Index::search`].
    #[inline]
    pub(super) fn needs(&self) -> Needs {
        self.needs
    }

    fn count_reader(&mut self, needs: Needs, change: isize) {
        for (readers, _) in self.readers.iter_mut().zip(needs.bits()).filter(|(_, reads)| *reads) {
            *readers = readers.strict_add_signed(change);
        }
        self.needs = Needs::of_bits(self.readers.map(|readers| readers > 0));
    }

    pub(super) fn insert(&mut self, number: u64, plan: &Plan, ontology: &Ontology) {
        self.remove(number);
        let &Plan { is_rooted_anywhere, needs, ref remainder, .. } = plan;
        let tree = self.forest.hold(&plan.tree, &mut self.symbols);
        let identity = Identity { tree, is_rooted_anywhere, remainder: remainder.as_deref() };
        if let Some(query) = self.queries.find(identity) {
            self.forest.release(tree, &mut self.symbols);
            let was_plain = self.queries.head(query).is_plain;
            self.queries.add_number(query, number);
            if was_plain {
                self.tell_number(query);
            }
            return;
        }
        let head = Head { tree, is_rooted_anywhere, first: number, ..Head::default() };
        let query = self.file(head, &plan.keys, needs, remainder.clone(), ontology);
        self.queries.share(query);
    }

    /// Files keys that have the last word themselves, under a number that is not in use.
    #[cfg(feature = "server")]
    pub(super) fn insert_keys(&mut self, number: u64, keys: &Keys, needs: Needs, ontology: &Ontology) {
        use super::key::{Anchor, Path};
        let tree = self.forest.hold(&super::tree::Tree::TRUE, &mut self.symbols);
        let is_rooted_anywhere = keys.paths.iter().any(|path| matches!(path, Path::Start(Anchor::Root)));
        let head = Head { tree, is_rooted_anywhere, first: number, ..Head::default() };
        self.file(head, keys, needs, None, ontology);
    }

    fn file(
        &mut self,
        head: Head,
        keys: &Keys,
        needs: Needs,
        remainder: Option<Arc<Remainder>>,
        ontology: &Ontology,
    ) -> QueryId {
        let (Self { catalog, symbols, .. }, Head { is_rooted_anywhere, .. }) = (&mut *self, head);
        let entries = Filing { catalog, symbols, ontology, is_rooted_anywhere }.entries(keys);
        let number = remainder.is_none().then_some(head.first);
        let (query, first) =
            self.queries.add(head, needs, remainder, |query| self.entries.store(query, &entries));
        self.entries.set_number(first, number);
        let root = if is_rooted_anywhere { &mut self.anywhere } else { &mut self.at_home };
        for entry in self.entries.block(first) {
            *root = self.tries.insert(*root, 0, entry, &self.entries);
        }
        self.count_reader(needs, 1);
        query
    }

    /// Removes a pattern, and says whether it was there.
    pub(super) fn remove(&mut self, number: u64) -> bool {
        let (head, body) = match self.queries.remove_number(number) {
            None => return false,
            Some(Left::Shared(query)) => {
                if self.queries.head(query).is_plain {
                    self.tell_number(query);
                }
                return true;
            }
            Some(Left::Orphan(head, body)) => (head, body),
        };
        let root = if head.is_rooted_anywhere { &mut self.anywhere } else { &mut self.at_home };
        for entry in self.entries.block(body.entries) {
            *root = self.tries.remove(*root, 0, entry, &self.entries);
            let keys = self.entries.get(entry).demands().filter_map(|demand| demand.own_key());
            keys.for_each(|key| self.catalog.release(key, &mut self.symbols));
        }
        self.entries.free(body.entries);
        self.forest.release(head.tree, &mut self.symbols);
        self.count_reader(body.needs, -1);
        if self.len() == 0 {
            debug_assert!(self.holds_nothing(), "the last pattern takes all with it");
            // Tables keep their room for later patterns, until there is none.
            *self = Self::default();
        }
        true
    }

    fn tell_number(&mut self, query: QueryId) {
        let (first, number) = self.queries.entries_and_number(query);
        self.entries.set_number(first, number);
    }

    fn holds_nothing(&self) -> bool {
        let tries = self.tries.is_empty() && self.entries.is_empty();
        tries && self.symbols.is_empty() && self.forest.is_empty() && self.catalog.is_empty()
    }

    /// Adds to `outcome`. Each pattern may take `budget` steps.
    pub(super) fn search(&self, graph: &Graph, budget: u64, scratch: &mut Scratch, outcome: &mut Outcome) {
        Search { index: self, graph, budget, scratch, outcome }.run();
    }
}
