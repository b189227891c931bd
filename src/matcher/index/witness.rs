//! Working back from a tree's constants and ranges to the few vertices where it can hold. Without this,
//! each candidate would try every element of a large array.

use smallvec::SmallVec;

use super::confirm::Confirm;
use super::forest::{Node, NodeId};
use crate::graph::value::Operator;
use crate::graph::{TermId, Terms};
use crate::matcher::scale::{Interval, Position, Scale};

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
            Node::Bind(inner) => self.witnesses(inner, most),
            _ => None,
        }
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
