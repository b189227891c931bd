//! Makes sure that `spareval` can do no work on a lowered query that the budget does not see.
//!
//! The budget sees a row when one of its terms is copied or compared. What is left is rows with no term,
//! rows that are set side by side and share none, room that is reserved ahead, and planning.

use std::mem;

use hashbrown::HashSet;
use oxrdf::{NamedNode, Variable};
use spargebra::algebra::{Expression, GraphPattern};

use super::algebra::Part;
use super::lower::{call_back, fenced, function};
use crate::graph::vocab;

/// What an aggregate takes in each group, in places of a row.
const PLACES_FOR_AN_AGGREGATE: u64 = 8;
/// The planner copies a filter into each branch of a `UNION` below it.
const STEPS_TO_COPY_AN_OPERATOR: u64 = 8;

pub(super) struct Measures {
    pub(super) width: u64,
    pub(super) steps_to_plan: u64,
}

pub(super) fn meter(pattern: &mut GraphPattern, fresh: &mut dyn FnMut() -> Variable) -> Measures {
    let mut meter = Meter { fresh, variables: HashSet::new(), width: 0, steps: 0 };
    let Shape { forks, .. } = meter.pattern(pattern);
    let variables = meter.variables.len() as u64;
    Measures { width: meter.width + variables, steps_to_plan: meter.steps + forks * variables / 4 }
}

struct Meter<'a> {
    fresh: &'a mut dyn FnMut() -> Variable,
    variables: HashSet<Variable>,
    width: u64,
    steps: u64,
}

#[derive(Default)]
struct Shape {
    /// Variables that every row binds.
    certain: HashSet<Variable>,
    /// Whether there can be several rows that bind nothing.
    repeats_nothing: bool,
    forks: u64,
    operators: u64,
}

impl Meter<'_> {
    fn pattern(&mut self, pattern: &mut GraphPattern) -> Shape {
        use GraphPattern as P;
        let (mut parts, mut own_operators) = (Vec::new(), 0);
        Part::Pattern(pattern).children(&mut |child| match child {
            Part::Pattern(child) => parts.push(self.pattern(child)),
            child => own_operators += self.operators(child),
        });
        let mut parts = parts.into_iter();
        let (mut first, mut second) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        match pattern {
            P::Join { left, right } | P::Lateral { left, right } | P::LeftJoin { left, right, .. } => {
                self.mark(left, &mut first);
                self.mark(right, &mut second);
            }
            P::Minus { left, right } => {
                self.mark(right, &mut second);
                if first.certain.is_disjoint(&second.certain) {
                    filter(left, function::SCAN);
                }
            }
            P::OrderBy { inner, .. } => self.mark(inner, &mut first),
            // It reserves room for as many rows as a product promises, and a filter promises none.
            P::Distinct { inner } => filter(inner, function::PASS),
            P::Filter { .. } => self.steps += first.forks * own_operators * STEPS_TO_COPY_AN_OPERATOR,
            _ => {}
        }
        let mut shape = Shape {
            forks: first.forks + second.forks,
            operators: 1 + own_operators + first.operators + second.operators,
            ..first
        };
        match pattern {
            P::Bgp { .. } | P::Path { .. } => {
                pattern.on_in_scope_variable(|variable| _ = shape.certain.insert(variable.clone()));
                self.variables.extend(shape.certain.iter().cloned());
                shape.operators += if let P::Bgp { patterns } = pattern { patterns.len() as u64 } else { 0 };
            }
            P::Values { variables, bindings } => {
                let is_certain = |at: &usize| bindings.iter().all(|row| row[*at].is_some());
                shape.certain.extend((0..variables.len()).filter(is_certain).map(|at| variables[at].clone()));
                shape.repeats_nothing = bindings.len() > 1;
                shape.operators += (bindings.len() * variables.len().max(1)) as u64;
                self.variables.extend(variables.iter().cloned());
            }
            P::Join { .. } | P::Lateral { .. } => shape.certain.extend(second.certain),
            P::Union { .. } => {
                shape.certain.retain(|variable| second.certain.contains(variable));
                (shape.repeats_nothing, shape.forks) = (true, shape.forks + 1);
            }
            P::Extend { variable, .. } => _ = self.variables.insert(variable.clone()),
            P::Project { variables, .. } | P::Group { variables, .. } => {
                shape.certain = variables.iter().filter(|it| shape.certain.contains(*it)).cloned().collect();
                shape.repeats_nothing = true;
                self.variables.extend(variables.iter().cloned());
            }
            _ => {}
        }
        if let P::Group { aggregates, .. } = pattern {
            self.width += aggregates.len() as u64 * PLACES_FOR_AN_AGGREGATE;
        }
        shape.repeats_nothing &= shape.certain.is_empty();
        shape
    }

    fn operators(&mut self, part: Part<'_>) -> u64 {
        match part {
            Part::Pattern(pattern) => self.pattern(pattern).operators,
            part => {
                self.width += u64::from(matches!(part, Part::Expression(Expression::Bound(_))));
                let mut count = match &part {
                    Part::Expression(Expression::Variable(variable)) => {
                        1 + variable.as_str().len() as u64 / 64
                    }
                    _ => 1,
                };
                part.children(&mut |child| count += self.operators(child));
                count
            }
        }
    }

    /// Gives a term to rows that could else be multiplied or piled up unseen.
    fn mark(&mut self, pattern: &mut GraphPattern, shape: &mut Shape) {
        if mem::take(&mut shape.repeats_nothing) {
            let (variable, expression) = ((self.fresh)(), NamedNode::new_unchecked(vocab::tw::THIS).into());
            shape.certain.insert(variable.clone());
            self.width += 1;
            *pattern = GraphPattern::Extend { inner: Box::new(mem::take(pattern)), variable, expression };
        }
    }
}

/// Has each row of the pattern call the function.
fn filter(pattern: &mut GraphPattern, function: &str) {
    let inner = Box::new(fenced(mem::take(pattern)));
    *pattern = GraphPattern::Filter { expr: call_back(function, Vec::new()), inner };
}
