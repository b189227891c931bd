//! What the views can tell of one node.

use oxrdf::Literal;
use spargebra::algebra::{Expression, Function};
use spargebra::term::TermPattern;

use super::super::logic::{Logic, Variables, call, infix, iri};
use crate::graph::value::Operator;
use crate::graph::xml_views::Aspect;

#[derive(Clone)]
pub(super) enum Check<'a> {
    Exists,
    /// Of an aspect that is a string, and that every node has.
    Text(Aspect, TextTest<'a>),
    /// Of one that is a number. Where it is absent, only `!=` holds, as with NaN.
    Number(Aspect, Operator, f64),
    HasNext,
    OfFirstText(Box<Check<'a>>),
    Both(Box<[Check<'a>; 2]>),
    Not(Box<Check<'a>>),
}

#[derive(Clone, Copy)]
pub(super) enum TextTest<'a> {
    Equals(&'a str),
    Contains(&'a str),
    StartsWith(&'a str),
    Length(Operator, f64),
}

impl Check<'_> {
    pub(super) fn negated(self) -> Self {
        match self {
            Self::Not(inner) => *inner,
            check => Self::Not(Box::new(check)),
        }
    }

    /// Whether it is true of what an empty node-set converts to: the empty string, or NaN.
    pub(super) fn holds_of_nothing(&self) -> bool {
        match self {
            Self::Text(_, TextTest::Equals(text) | TextTest::Contains(text) | TextTest::StartsWith(text)) => {
                text.is_empty()
            }
            Self::Text(_, TextTest::Length(operator, length)) => compare(0.0, *operator, *length),
            Self::Number(_, operator, _) => *operator == Operator::NotEqual,
            Self::Exists | Self::HasNext | Self::OfFirstText(_) => false,
            Self::Both(checks) => checks.iter().all(Self::holds_of_nothing),
            Self::Not(inner) => !inner.holds_of_nothing(),
        }
    }

    pub(super) fn logic(&self, node: &TermPattern, variables: &mut Variables) -> Logic {
        let arc = |aspect: Aspect, to: TermPattern| Logic::arc(node.clone(), iri(&aspect.property()), to);
        let mut tested = |aspect: Aspect, test: &dyn Fn(Expression) -> Expression| {
            let value = variables.fresh(aspect.word());
            Logic::All(vec![arc(aspect, value.clone().into()), Logic::Test(test(value.into()))])
        };
        let search =
            |function: Function, needle: &str, text| call(function, [text, Literal::from(needle).into()]);
        match *self {
            Self::Exists => Logic::TRUE,
            Self::Text(aspect, TextTest::Equals(text)) => arc(aspect, Literal::from(text).into()),
            Self::Text(aspect, TextTest::Contains(needle)) => {
                tested(aspect, &|text| search(Function::Contains, needle, text))
            }
            Self::Text(aspect, TextTest::StartsWith(needle)) => {
                tested(aspect, &|text| search(Function::StrStarts, needle, text))
            }
            Self::Text(aspect, TextTest::Length(operator, length)) => {
                tested(aspect, &|text| comparison(call(Function::StrLen, [text]), operator, length))
            }
            Self::Number(aspect, Operator::NotEqual, number) => {
                Self::Number(aspect, Operator::Equal, number).logic(node, variables).negated()
            }
            Self::Number(Aspect::Position, Operator::Equal, number) if let Some(whole) = whole(number) => {
                arc(Aspect::Position, Literal::from(whole).into())
            }
            Self::Number(aspect, operator, number) => {
                tested(aspect, &|value| comparison(value, operator, number))
            }
            Self::HasNext => arc(Aspect::HasNext, Literal::from(true).into()),
            Self::OfFirstText(ref check) => {
                let text = TermPattern::from(variables.fresh("text"));
                all(vec![arc(Aspect::FirstText, text.clone()), check.logic(&text, variables)])
            }
            Self::Both(ref checks) => all(checks.iter().map(|check| check.logic(node, variables)).collect()),
            Self::Not(ref inner) => not(inner.logic(node, variables)),
        }
    }
}

/// The number, if it is an integer that a double holds with room to spare.
fn whole(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() < 1e15).then_some(number as i64)
}

fn comparison(value: Expression, operator: Operator, number: f64) -> Expression {
    let operation = match operator {
        Operator::Equal => Expression::Equal,
        Operator::NotEqual => return Expression::Not(Box::new(comparison(value, Operator::Equal, number))),
        Operator::Less => Expression::Less,
        Operator::LessOrEqual => Expression::LessOrEqual,
        Operator::Greater => Expression::Greater,
        Operator::GreaterOrEqual => Expression::GreaterOrEqual,
    };
    infix(value, operation, whole(number).map_or_else(|| Literal::from(number), Literal::from))
}

pub(super) fn compare(a: f64, operator: Operator, b: f64) -> bool {
    match operator {
        Operator::Equal => a == b,
        Operator::NotEqual => a != b,
        Operator::Less => a < b,
        Operator::LessOrEqual => a <= b,
        Operator::Greater => a > b,
        Operator::GreaterOrEqual => a >= b,
    }
}

// What is left unsaid is a constant. These fold it away, so that it costs the rest no keys.

pub(super) fn constant(truth: bool) -> Logic {
    if truth { Logic::TRUE } else { Logic::FALSE }
}

fn truth(logic: &Logic) -> Option<bool> {
    match logic {
        Logic::All(parts) if parts.is_empty() => Some(true),
        Logic::Any(parts) if parts.is_empty() => Some(false),
        _ => None,
    }
}

fn joined(mut parts: Vec<Logic>, neutral: bool, join: fn(Vec<Logic>) -> Logic) -> Logic {
    parts.retain(|part| truth(part) != Some(neutral));
    match parts.len() {
        _ if parts.iter().any(|part| truth(part).is_some()) => constant(!neutral),
        1 => parts.remove(0),
        _ => join(parts),
    }
}

pub(super) fn all(parts: Vec<Logic>) -> Logic {
    joined(parts, true, Logic::All)
}

pub(super) fn any(parts: Vec<Logic>) -> Logic {
    joined(parts, false, Logic::Any)
}

pub(super) fn not(logic: Logic) -> Logic {
    match (truth(&logic), logic) {
        (Some(truth), _) => constant(!truth),
        (_, Logic::Not(inner)) => *inner,
        (_, logic) => logic.negated(),
    }
}
