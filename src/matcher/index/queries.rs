//! The distinct patterns, and the numbers under which callers inserted each.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashMap, HashTable};

use super::entry::EntryId;
use super::forest::NodeId;
use super::pages::{Big, HugePages, prefetch};
use super::slab::Slab;
use crate::graph::Needs;
use crate::matcher::remainder::Remainder;

pub(super) type QueryId = u32;

/// What matching reads of a query.
#[derive(Clone, Copy, Default)]
pub(super) struct Head {
    pub(super) tree: NodeId,
    /// Whether it has one number and no remainder, so that [`Head::first`] is all there is to know.
    pub(super) is_plain: bool,
    pub(super) is_rooted_anywhere: bool,
    pub(super) first: u64,
}

/// The rest of a query.
pub(super) struct Body {
    /// The first of its entries. A query that can never match has none.
    pub(super) entries: Option<EntryId>,
    pub(super) needs: Needs,
    rare: Option<Box<Rare>>,
}

#[derive(Default)]
struct Rare {
    others: Vec<u64>,
    remainder: Option<Arc<Remainder>>,
}

/// A query that has lost a number.
pub(super) enum Left {
    /// It has others.
    Shared(QueryId),
    /// It had no other, and has been taken out.
    Orphan(Head, Body),
}

/// What makes two patterns one query.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Identity<'a> {
    pub(super) tree: NodeId,
    pub(super) is_rooted_anywhere: bool,
    pub(super) remainder: Option<&'a Remainder>,
}

#[derive(Default)]
pub(super) struct Queries {
    heads: Big<Head>,
    bodies: Slab<Body>,
    ids: HashTable<QueryId, HugePages>,
    hasher: DefaultHashBuilder,
    /// Each number's query, and its place among that query's numbers.
    numbers: HashMap<u64, (QueryId, u32), DefaultHashBuilder, HugePages>,
}

fn identity<'a>(heads: &[Head], bodies: &'a Slab<Body>, id: QueryId) -> Identity<'a> {
    let Head { tree, is_rooted_anywhere, .. } = heads[id as usize];
    let remainder = bodies[id].rare.as_ref().and_then(|rare| rare.remainder.as_deref());
    Identity { tree, is_rooted_anywhere, remainder }
}

impl Queries {
    /// How many numbers there are.
    pub(super) fn len(&self) -> usize {
        self.numbers.len()
    }

    pub(super) fn bound(&self) -> usize {
        self.heads.len()
    }

    #[inline]
    pub(super) fn head(&self, id: QueryId) -> Head {
        self.heads[id as usize]
    }

    #[inline]
    pub(super) fn prefetch(&self, id: QueryId) {
        prefetch(self.heads.get(id as usize));
    }

    pub(super) fn numbers(&self, id: QueryId) -> impl Iterator<Item = u64> {
        let others = self.bodies[id].rare.iter().flat_map(|rare| &rare.others);
        std::iter::once(self.head(id).first).chain(others.copied())
    }

    pub(super) fn remainder(&self, id: QueryId) -> Option<&Arc<Remainder>> {
        self.bodies[id].rare.as_ref()?.remainder.as_ref()
    }

    pub(super) fn find(&self, wanted: Identity<'_>) -> Option<QueryId> {
        self.ids
            .find(self.hasher.hash_one(wanted), |&id| identity(&self.heads, &self.bodies, id) == wanted)
            .copied()
    }

    /// Lets later patterns [find](Queries::find) the query.
    pub(super) fn share(&mut self, id: QueryId) {
        let hash = |&id: &QueryId| self.hasher.hash_one(identity(&self.heads, &self.bodies, id));
        self.ids.insert_unique(hash(&id), id, hash);
    }

    /// Adds a query with its first number. `entries` makes its entries, given its id.
    pub(super) fn add(
        &mut self,
        head: Head,
        needs: Needs,
        remainder: Option<Arc<Remainder>>,
        entries: impl FnOnce(QueryId) -> Option<EntryId>,
    ) -> (QueryId, Option<EntryId>) {
        let rare = remainder.map(|query| Box::new(Rare { others: Vec::new(), remainder: Some(query) }));
        let head = Head { is_plain: rare.is_none(), ..head };
        let id = self.bodies.insert(Body { entries: None, needs, rare });
        self.bodies[id].entries = entries(id);
        self.heads.resize(self.bodies.bound(), Head::default());
        self.heads[id as usize] = head;
        self.numbers.insert(head.first, (id, 0));
        (id, self.bodies[id].entries)
    }

    pub(super) fn add_number(&mut self, id: QueryId, number: u64) {
        let others = &mut self.bodies[id].rare.get_or_insert_default().others;
        others.push(number);
        self.numbers.insert(number, (id, others.len() as u32));
        self.heads[id as usize].is_plain = false;
    }

    /// The first of its entries, and its number if that is all there is to it.
    pub(super) fn entries_and_number(&self, id: QueryId) -> (Option<EntryId>, Option<u64>) {
        let head = self.head(id);
        (self.bodies[id].entries, head.is_plain.then_some(head.first))
    }

    /// None if there is no such number.
    pub(super) fn remove_number(&mut self, number: u64) -> Option<Left> {
        let (id, place) = self.numbers.remove(&number)?;
        let (head, body) = (&mut self.heads[id as usize], &mut self.bodies[id]);
        if let Some(rare) = &mut body.rare
            && let Some(last) = rare.others.pop()
        {
            if last != number {
                *place.checked_sub(1).map_or(&mut head.first, |at| &mut rare.others[at as usize]) = last;
                self.numbers.insert(last, (id, place));
            }
            if rare.others.is_empty() && rare.remainder.is_none() {
                (body.rare, head.is_plain) = (None, true);
            }
            return Some(Left::Shared(id));
        }
        let hash = self.hasher.hash_one(identity(&self.heads, &self.bodies, id));
        if let Ok(entry) = self.ids.find_entry(hash, |&other| other == id) {
            entry.remove();
        }
        Some(Left::Orphan(self.head(id), self.bodies.remove(id)))
    }
}
