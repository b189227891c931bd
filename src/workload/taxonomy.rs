//! A tree of classes of a given size and depth, numbered level by level.

use std::ops::Range;

use super::parameters::{Parameter, Values};

pub(super) struct Taxonomy {
    /// The first class of each level, and then the number of classes.
    starts: Vec<usize>,
    branching: usize,
}

impl Taxonomy {
    /// Each level is larger than the one above by the same factor. At depth 0 no class has a parent.
    pub(super) fn new(values: &Values) -> Self {
        let (classes, depth) = (values.count(Parameter::Classes), values.count(Parameter::Depth));
        // The number of classes down to each level.
        let totals = |factor: f64| std::iter::successors(Some(1.0), move |total| Some(total * factor + 1.0));
        let (mut low, mut high) = (1.0, classes as f64);
        for _ in 0..64 {
            let factor = (low + high) / 2.0;
            let fits = totals(factor).nth(depth).is_some_and(|total: f64| total <= classes as f64);
            *(if fits { &mut low } else { &mut high }) = factor;
        }
        let inner = totals(low).take(depth).map(|total| total.round() as usize);
        Self {
            starts: [0].into_iter().chain(inner).chain([classes]).collect(),
            branching: low.round() as usize,
        }
    }

    pub(super) fn depth(&self) -> usize {
        self.starts.len() - 2
    }

    pub(super) fn level(&self, level: usize) -> Range<usize> {
        self.starts[level]..self.starts[level + 1]
    }

    fn level_of(&self, class: usize) -> usize {
        self.starts.partition_point(|&start| start <= class) - 1
    }

    pub(super) fn parent(&self, class: usize) -> Option<usize> {
        let level = self.level_of(class);
        let (above, own) = (self.level(level.checked_sub(1)?), self.level(level));
        Some(above.start + (class - own.start) / self.branching.max(own.len().div_ceil(above.len())))
    }

    /// The class at `level` that has `class` under it.
    pub(super) fn ancestor(&self, class: usize, level: usize) -> usize {
        (level..self.level_of(class)).fold(class, |class, _| self.parent(class).unwrap_or(class))
    }

    /// In Turtle, with classes named by `letter` and their number.
    pub(super) fn axioms(&self, letter: char) -> impl Iterator<Item = String> {
        (0..self.level(self.depth()).end).filter_map(move |class| {
            Some(format!(":{letter}{class} rdfs:subClassOf :{letter}{}", self.parent(class)?))
        })
    }
}
