//! Working back from a tree's constants, ranges and words to the few vertices where it can hold.
//! Without this, each candidate would try every element of a large array.

use smallvec::SmallVec;

use super::confirm::Confirm;
use super::forest::{Node, NodeId};
use super::occurrences::COST_OF_A_TERM;
use crate::graph::value::Operator;
use crate::graph::{TermId, Terms};
use crate::matcher::compile::words_of_regex;
use crate::matcher::leaf::{Case, Place, Search, Test};
use crate::matcher::scale::{Interval, Position, Scale};

/// Witnesses are worth finding if they are this many times fewer than the vertices to try.
pub(super) const TRIES_FOR_A_WITNESS: usize = 4;

pub(super) type Vertices = SmallVec<[TermId; 8]>;

/// An event's values on one scale, in order.
pub(super) struct Ordered {
    scale: Scale,
    values: Vec<(f64, TermId)>,
    /// The length of the longest of their intervals, of which `values` has the low ends.
    longest: f64,
}

impl Ordered {
    fn of(terms: &Terms, scale: Scale) -> Self {
        let intervals =
            terms.ids().filter_map(|id| Some((Position::on(scale, terms.get(id))?.interval(), id)));
        let mut longest = 0.0_f64;
        let mut values: Vec<_> = intervals
            .inspect(|(interval, _)| longest = longest.max(2.0 * (interval.high - interval.low)))
            .map(|(interval, id)| (interval.low, id))
            .collect();
        values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        Self { scale, values, longest }
    }

    /// All that touch the interval, and perhaps some near it.
    fn around(&self, interval: Interval) -> &[(f64, TermId)] {
        let values = &self.values[..self.values.partition_point(|value| value.0 <= interval.high)];
        &values[values.partition_point(|value| value.0 < interval.low - self.longest)..]
    }
}

impl Confirm<'_> {
    /// At most `most` vertices outside which the tree is false, if such are easy to find.
    pub(super) fn witnesses(&mut self, id: NodeId, most: usize) -> Option<Vertices> {
        self.steps_left = self.steps_left.checked_sub(1)?;
        match self.forest.node(id) {
            Node::OneOf(symbols) if symbols.len() <= most => {
                Some(symbols.iter().filter_map(|&symbol| self.find(symbol)).collect())
            }
            Node::Compare(..) => self.in_range(&[id], most),
            Node::Arc { step, inner } => {
                let mut found = Vertices::new();
                for end in self.witnesses(inner, most)? {
                    let arcs = self.arcs(step, end, true);
                    self.steps_left = self.steps_left.checked_sub(1)?;
                    if found.len() + arcs.len() > most {
                        return None;
                    }
                    found.extend(arcs.iter().map(|arc| arc.o));
                }
                Some(found)
            }
            Node::All(parts) => {
                let mut best = self.in_range(parts, most);
                let forest = self.forest;
                let others = || parts.iter().filter(|&&part| !matches!(forest.node(part), Node::Compare(..)));
                // Every part is asked for a few before any is asked for many, which costs as many.
                let mut limit = 1;
                while best.is_none() && limit < most && others().next().is_some() {
                    limit = most.min(limit * 16);
                    best = others().find_map(|&part| self.witnesses(part, limit));
                }
                best
            }
            Node::Any(parts) => parts.iter().try_fold(Vertices::new(), |mut found, &part| {
                found.extend(self.witnesses(part, most - found.len())?);
                Some(found)
            }),
            Node::Test(test, _) => self.with_text(&self.forest.tests[test], most),
            Node::Bind(inner) => self.witnesses(inner, most),
            _ => None,
        }
    }

    /// The vertices whose texts may pass the test.
    fn with_text(&mut self, test: &Test, most: usize) -> Option<Vertices> {
        let Test::Text { view, search, outcome: true } = test else { return None };
        let mut found = Vertices::new();
        let mut add = |case: Case, place: Place, needle: &str| {
            let mut texts = self.texts();
            let (mut rest, _) = texts.of(case, place, needle, most * TRIES_FOR_A_WITNESS * COST_OF_A_TERM)?;
            while let Some(first) = rest.first() {
                (found.len() < most).then(|| found.push(first.vertex))?;
                rest = &rest[rest.partition_point(|one| one.vertex == first.vertex)..];
            }
            Some(())
        };
        match search {
            Search::Needle(place, needle) => add(view.case, *place, needle)?,
            Search::Regex { pattern, flags, words, .. } => {
                let words = words.0.get_or_init(|| words_of_regex(pattern, flags, view.case).map(Vec::into));
                words.as_ref()?.iter().try_for_each(|(case, place, word)| add(*case, *place, word))?;
            }
        }
        Some(found)
    }

    /// The vertices that the comparisons among these nodes allow.
    fn in_range(&mut self, nodes: &[NodeId], most: usize) -> Option<Vertices> {
        let mut range: Option<(Scale, Interval)> = None;
        for &id in nodes {
            if let Node::Compare(operator, _, Some((scale, place))) = self.forest.node(id)
                && operator != Operator::NotEqual
            {
                let (first, interval) = range.get_or_insert((scale, Interval::ALL));
                if *first == scale {
                    *interval = interval.meet(Interval { low: place, high: place }.where_true(operator)?);
                }
            }
        }
        let (scale, interval) = range?;
        let ordered = &mut self.memory.ordered;
        let at = ordered.iter().position(|ordered| ordered.scale == scale).unwrap_or_else(|| {
            ordered.push(Ordered::of(&self.graph.terms, scale));
            ordered.len() - 1
        });
        let values = ordered[at].around(interval);
        (values.len() <= most).then(|| values.iter().map(|value| value.1).collect())
    }
}
