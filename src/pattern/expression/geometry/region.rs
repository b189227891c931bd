//! A test of one geometry against a constant one: what the index can file under boxes.

use std::fmt;

use oxrdf::Variable;
use spargebra::algebra::{self, Expression};

use super::bounds::Bounds;
use super::distance::{self, SLACK};
use super::matrix::Pattern;
use super::{Function, Relation, Shape, Spend, Unit};
use crate::graph::OwnedTerm;
use crate::graph::value::{Operator, Value};
use crate::pattern::expression::{Derived, Item, compare, constant};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Region {
    constant: OwnedTerm,
    is_constant_first: bool,
    question: Question,
    shape: Derived<Shape>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Question {
    /// The relation has this outcome.
    Relation(Relation, bool),
    Matrix(Pattern, bool),
    Distance {
        operator: Operator,
        limit: OwnedTerm,
        unit: Unit,
        metres: Derived<f64>,
    },
}

fn call(expression: &Expression) -> Option<(Function, &[Expression])> {
    let Expression::FunctionCall(algebra::Function::Custom(iri), arguments) = expression else { return None };
    Some((Function::named(iri.as_str())?, arguments))
}

impl Region {
    /// That a relation between a variable and a constant has this outcome.
    pub(crate) fn of_relation(expression: &Expression, outcome: bool) -> Option<(&Variable, Self)> {
        match call(expression)? {
            (Function::Relation(relation), pair) => Self::new(pair, Question::Relation(relation, outcome)),
            (Function::Matrix(pattern), pair) => Self::new(pair, Question::Matrix(pattern, outcome)),
            (Function::Relate, [pair @ .., pattern]) => {
                Self::new(pair, Question::Matrix(Pattern::of(constant(pattern)?.as_term())?, outcome))
            }
            _ => None,
        }
    }

    /// That the distance between a variable and a constant compares so with a constant.
    pub(crate) fn of_distance<'q>(
        distance: &'q Expression,
        operator: Operator,
        limit: &Expression,
    ) -> Option<(&'q Variable, Self)> {
        let (unit, arguments) = match call(distance)? {
            (Function::Distance, [arguments @ .., unit]) => {
                (Unit::named(constant(unit)?.as_term())?, arguments)
            }
            (Function::MetricDistance, arguments) => (Unit::Metre, arguments),
            _ => return None,
        };
        let limit = constant(limit)?;
        let Value::Number(number) = Value::of(limit.as_term()) else { return None };
        let metres = Derived(Some(number.to_f64() * unit.metres()).filter(|metres| metres.is_finite())?);
        Self::new(arguments, Question::Distance { operator, limit, unit, metres })
    }

    fn new(arguments: &[Expression], question: Question) -> Option<(&Variable, Self)> {
        let (variable, other, is_constant_first) = match arguments {
            [Expression::Variable(variable), other] => (variable, other, false),
            [other, Expression::Variable(variable)] => (variable, other, true),
            _ => return None,
        };
        let constant = constant(other)?;
        let shape = Derived(Shape::of(constant.as_term())?);
        Some((variable, Self { constant, is_constant_first, question, shape }))
    }

    pub(crate) fn holds(&self, shape: &Shape, spend: Spend<'_>) -> bool {
        let (a, b) = if self.is_constant_first { (&self.shape.0, shape) } else { (shape, &self.shape.0) };
        match &self.question {
            Question::Relation(relation, outcome) => relation.holds(a, b, spend) == *outcome,
            Question::Matrix(pattern, outcome) => pattern.holds(a, b, spend) == *outcome,
            Question::Distance { operator, limit, unit, metres: Derived(metres) } => {
                let Some(found) = distance::metres(a, b, Some(*metres), spend) else { return false };
                match operator {
                    _ if (found - metres).abs() <= SLACK => {
                        let found = Item::double(found / unit.metres());
                        compare(&found, *operator, &limit.as_term().into()) == Some(true)
                    }
                    Operator::Less | Operator::LessOrEqual => found < *metres,
                    Operator::Greater | Operator::GreaterOrEqual => found > *metres,
                    Operator::Equal => false,
                    Operator::NotEqual => true,
                }
            }
        }
    }

    /// Boxes of which one has a point of every shape that passes, if there are such.
    pub(crate) fn boxes(&self) -> Option<impl Iterator<Item = Bounds>> {
        let reach = match &self.question {
            Question::Relation(relation, outcome) if *outcome != (*relation == Relation::Disjoint) => 0.0,
            Question::Matrix(pattern, true) if pattern.needs_contact() => 0.0,
            Question::Distance {
                operator: Operator::Less | Operator::LessOrEqual | Operator::Equal,
                metres,
                ..
            } => metres.0,
            _ => return None,
        };
        Some(self.shape.0.extents().iter().flat_map(move |extent| extent.around(reach)))
    }
}

/// In words, with `$it` for the geometry that is tested.
impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let constant = super::usage::quoted(self.constant.as_term());
        let (a, b) = if self.is_constant_first { (&*constant, "$it") } else { ("$it", &*constant) };
        match &self.question {
            Question::Relation(relation, outcome) => {
                write!(f, "{}geof:{}({a}, {b})", if *outcome { "" } else { "!" }, relation.name())
            }
            Question::Matrix(pattern, outcome) => {
                write!(f, "{}geof:relate({a}, {b}, {:?})", if *outcome { "" } else { "!" }, pattern.text())
            }
            Question::Distance { operator, limit, unit, .. } => {
                let comparison = match operator {
                    Operator::Less => "less than",
                    Operator::LessOrEqual => "at most",
                    Operator::Equal => "exactly",
                    Operator::NotEqual => "other than",
                    Operator::GreaterOrEqual => "at least",
                    Operator::Greater => "more than",
                };
                write!(f, "is {comparison} {} {} from {constant}", limit.as_term().parts().0, unit.symbol())
            }
        }
    }
}
