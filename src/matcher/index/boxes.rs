//! Entries that differ in their guards alone: a k-d tree over the ends of their intervals, in which
//! each node knows the hull of all below it.
//!
//! Entries with no guards are ordered by their queries, so that one is removed without a scan of all.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::entry::{Candidate, Entries, Entry, Guard};
use super::held::Held;

const MAX_LEAF: usize = 24;

#[derive(Default)]
pub(super) struct Boxes {
    len: usize,
    hull: SmallVec<[Guard; 2]>,
    content: Content,
}

enum Content {
    Leaf(Entries),
    /// The entries before the pivot, and the others.
    Split(Box<(Pivot, [Boxes; 2])>),
}

impl Default for Content {
    fn default() -> Self {
        Self::Leaf(Entries::default())
    }
}

struct Pivot {
    /// Twice the number of a guard, and one more for its high end.
    axis: usize,
    entry: Entry,
}

fn coordinate(entry: &Entry, axis: usize) -> f64 {
    entry.guards.get(axis / 2).map_or(0.0, |guard| [guard.interval.low, guard.interval.high][axis % 2])
}

/// An order of all entries that goes by the axis first.
fn order(a: &Entry, b: &Entry, axis: usize) -> Ordering {
    let on = |axis| coordinate(a, axis).total_cmp(&coordinate(b, axis));
    let by_the_rest =
        || (0..2 * a.guards.len()).map(on).find(|order| order.is_ne()).unwrap_or(Ordering::Equal);
    on(axis).then(a.query.cmp(&b.query)).then_with(by_the_rest)
}

impl Pivot {
    fn side(&self, entry: &Entry) -> usize {
        order(entry, &self.entry, self.axis).is_ge().into()
    }
}

impl Boxes {
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn insert(&mut self, entry: &Entry) {
        self.insert_on(entry, 0);
    }

    /// `axis` is the first to try, should this node be split.
    fn insert_on(&mut self, entry: &Entry, axis: usize) {
        self.len += 1;
        widen(&mut self.hull, &entry.guards);
        match &mut self.content {
            Content::Leaf(entries) if self.len <= MAX_LEAF => return entries.push(entry),
            Content::Leaf(_) => {}
            Content::Split(split) => {
                let side = &mut split.1[split.0.side(entry)];
                // A node that has become lopsided is built again, which keeps the depth logarithmic.
                if 5 * side.len < 4 * self.len {
                    return side.insert_on(entry, split.0.axis + 1);
                }
            }
        }
        let mut entries = vec![entry.clone()];
        self.collect(&mut entries);
        *self = Self::build(&mut entries, axis);
    }

    fn collect(&self, all: &mut Vec<Entry>) {
        match &self.content {
            Content::Leaf(entries) => all.extend(entries.iter()),
            Content::Split(split) => split.1.iter().for_each(|side| side.collect(all)),
        }
    }

    fn build(entries: &mut [Entry], axis: usize) -> Self {
        let mut hull = SmallVec::new();
        entries.iter().for_each(|entry| widen(&mut hull, &entry.guards));
        let (len, axes) = (entries.len(), 2 * hull.len());
        if len > MAX_LEAF {
            let varies = |&axis: &usize| {
                entries.iter().any(|entry| coordinate(entry, axis) != coordinate(&entries[0], axis))
            };
            let axis = (axis..axis + axes).map(|axis| axis % axes).find(varies).unwrap_or(0);
            entries.sort_unstable_by(|a, b| order(a, b, axis));
            let pivot = Pivot { axis, entry: entries[len / 2].clone() };
            let (before, others) =
                entries.split_at_mut(entries.partition_point(|entry| pivot.side(entry) == 0));
            if !before.is_empty() {
                let sides = [before, others].map(|side| Self::build(side, axis + 1));
                return Self { len, hull, content: Content::Split(Box::new((pivot, sides))) };
            }
        }
        Self { len, hull, content: Content::Leaf(Entries::of(&*entries)) }
    }

    /// Removes the entry, and says whether it was there.
    pub(super) fn remove(&mut self, entry: &Entry) -> bool {
        self.hull.clear();
        let was_there = match &mut self.content {
            Content::Leaf(entries) => {
                let was_there = entries.remove(entry);
                entries.iter().for_each(|entry| widen(&mut self.hull, &entry.guards));
                was_there
            }
            Content::Split(split) => {
                let side = split.0.side(entry);
                let was_there = split.1[side].remove(entry);
                if split.1[side].is_empty() {
                    *self = std::mem::take(&mut split.1[1 - side]);
                    return was_there;
                }
                split.1.iter().for_each(|side| widen(&mut self.hull, &side.hull));
                was_there
            }
        };
        self.len -= usize::from(was_there);
        was_there
    }

    #[inline]
    pub(super) fn select(&self, held: &Held, candidates: &mut Vec<Candidate>) {
        let is_touched =
            |guard: &Guard| held.values(guard.dimension).iter().any(|value| value.touches(guard.interval));
        if self.len > 0 && self.hull.iter().all(is_touched) {
            match &self.content {
                Content::Leaf(entries) => entries.select(held, candidates),
                Content::Split(split) => split.1.iter().for_each(|side| side.select(held, candidates)),
            }
        }
    }
}

fn widen(hull: &mut SmallVec<[Guard; 2]>, guards: &[Guard]) {
    if hull.is_empty() {
        hull.extend_from_slice(guards);
    }
    for (hull, guard) in hull.iter_mut().zip(guards) {
        debug_assert_eq!(hull.dimension, guard.dimension);
        hull.interval = hull.interval.hull(guard.interval);
    }
}
