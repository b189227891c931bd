//! A pattern as logic: arcs and tests under AND, OR and NOT, with all variables existential.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::background::Block;
use crate::graph::value::Operator;
use crate::graph::{GraphName, OwnedTerm};
use crate::matcher::leaf::Test;

/// A variable. Two that share a name in the query but not a scope have different numbers.
pub(super) type Var = u32;

pub(super) type Vars = SmallVec<[Var; 4]>;

#[derive(Debug)]
pub(super) enum Formula {
    And(Vec<Formula>),
    Or(Vec<Formula>),
    /// No values of its other variables make the formula true, given those of the listed ones.
    Not(Vars, Box<Formula>),
    Arc {
        graph: GraphName,
        subject: Var,
        property: OwnedTerm,
        object: Var,
    },
    Is(Var, OwnedTerm),
    Compare(Var, Operator, OwnedTerm),
    Same(Var, Var),
    CompareVars(Var, Operator, Var),
    /// A test of one variable or more.
    Test(Vars, Arc<Test>),
    /// A block in `tw:ontology`, with its variables in order. It is resolved before planning.
    Background(Vars, Box<Block>),
    /// It may be true or false.
    Unknown,
}

impl Formula {
    pub(super) const TRUE: Self = Self::And(Vec::new());

    /// A disjunction that holds no other directly.
    pub(super) fn or(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut flat = Vec::new();
        for part in parts {
            match part {
                Self::Or(inner) => flat.extend(inner),
                part => flat.push(part),
            }
        }
        Self::Or(flat)
    }

    pub(super) fn each_leaf(&mut self, each: &mut impl FnMut(&mut Self)) {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter_mut().for_each(|part| part.each_leaf(each)),
            Self::Not(_, inner) => inner.each_leaf(each),
            leaf => each(leaf),
        }
    }

    /// The variables that it can share with the formulas beside it, sorted.
    pub(super) fn vars(&self) -> Vars {
        let mut vars = match self {
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::vars).collect(),
            Self::Not(vars, _) | Self::Test(vars, _) | Self::Background(vars, _) => vars.clone(),
            Self::Unknown => Vars::new(),
            Self::Is(var, _) | Self::Compare(var, ..) => smallvec![*var],
            Self::Arc { subject: a, object: b, .. } | Self::Same(a, b) | Self::CompareVars(a, _, b) => {
                smallvec![*a, *b]
            }
        };
        if !vars.is_sorted_by(|a, b| a < b) {
            vars.sort_unstable();
            vars.dedup();
        }
        vars
    }
}
