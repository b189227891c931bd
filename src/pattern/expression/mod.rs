//! SPARQL's expressions, as both engines evaluate them.
//!
//! `spareval` turns each operand into a machine value, which loses long numbers and the way that a
//! term was written. So operators work on terms here, and call on it for the functions that are safe.

mod aggregate;
mod decimal;
mod derived;
mod functions;
pub(crate) mod geometry;
mod item;
mod number;
mod order;

use oxiri::Iri;
use oxrdf::Variable;
use smallvec::SmallVec;
use spargebra::algebra::{Expression, GraphPattern};

pub(crate) use aggregate::{Accumulator, Aggregate};
pub(crate) use derived::Derived;
use functions::Call;
pub(crate) use functions::compare;
pub(crate) use item::Item;
use number::{Binary, Unary};
pub(crate) use order::sort_key;

use super::regex;
use crate::graph::value::Operator;
use crate::graph::{OwnedTerm, Term};

/// How much of a string that can dwarf the event one step pays for.
pub(crate) const BYTES_FOR_A_STEP: u64 = 4;
/// How much text one step reads.
pub(crate) const READ_FOR_A_STEP: u64 = 64;
/// An expression that joins up to this many strings is still small.
const MAX_JOINED: usize = 16;

/// An expression whose variables are numbered inputs. Those that differ only in their names are equal.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Expr {
    Constant(OwnedTerm),
    Input(usize),
    Bound(usize),
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    If(Box<[Expr; 3]>),
    In(Box<Expr>, Vec<Expr>),
    Coalesce(Vec<Expr>),
    Call(Box<Call>, Vec<Expr>),
}

/// What an expression takes from the solution that it is evaluated on.
pub(crate) enum Input<'q> {
    Variable(&'q Variable),
    Exists(&'q GraphPattern),
}

/// Where an expression is evaluated. One that is [pure and small](Expr::is_pure_and_small) needs only inputs.
pub(crate) trait Context {
    /// None if it is unbound.
    fn input(&self, number: usize) -> Option<Item<'_>>;

    /// Counts work against the pattern's budget.
    fn spend(&self, steps: u64);

    fn now(&self) -> Option<Item<'static>> {
        None
    }

    /// A number that this run of the query has not had before.
    fn fresh_number(&self) -> u64 {
        0
    }
}

impl Expr {
    /// `number` gives each input its number. None if it has none for one.
    pub(crate) fn new<'q>(
        expression: &'q Expression,
        base: Option<&Iri<String>>,
        number: &mut dyn FnMut(Input<'q>) -> Option<usize>,
    ) -> Option<Self> {
        use Expression as E;
        let mut all = |parts: &mut dyn Iterator<Item = &'q Expression>| {
            parts.map(|part| Self::new(part, base, number)).collect::<Option<Vec<_>>>()
        };
        let mut of = |parts: &[&'q Expression]| all(&mut parts.iter().copied());
        let (call, arguments) = match expression {
            E::NamedNode(iri) => return Some(Self::Constant(Term::iri(iri.as_str()).to_owned())),
            E::Literal(literal) => return Some(Self::Constant(literal.as_ref().into())),
            E::Variable(variable) => return number(Input::Variable(variable)).map(Self::Input),
            E::Exists(pattern) => return number(Input::Exists(pattern)).map(Self::Input),
            E::Bound(variable) => return number(Input::Variable(variable)).map(Self::Bound),
            E::Not(a) => return Some(Self::Not(Box::new(of(&[a])?.pop()?))),
            E::And(a, b) => return of(&[a, b]).map(Self::And),
            E::Or(a, b) => return of(&[a, b]).map(Self::Or),
            E::If(a, b, c) => return of(&[a, b, c])?.try_into().ok().map(Self::If),
            E::In(a, list) => return Some(Self::In(Box::new(of(&[a])?.pop()?), all(&mut list.iter())?)),
            E::Coalesce(list) => return all(&mut list.iter()).map(Self::Coalesce),
            E::Equal(a, b) => (Call::Compare(Operator::Equal), of(&[a, b])),
            E::Less(a, b) => (Call::Compare(Operator::Less), of(&[a, b])),
            E::LessOrEqual(a, b) => (Call::Compare(Operator::LessOrEqual), of(&[a, b])),
            E::Greater(a, b) => (Call::Compare(Operator::Greater), of(&[a, b])),
            E::GreaterOrEqual(a, b) => (Call::Compare(Operator::GreaterOrEqual), of(&[a, b])),
            E::SameTerm(a, b) => (Call::SameTerm, of(&[a, b])),
            E::Add(a, b) => (Call::Binary(Binary::Add), of(&[a, b])),
            E::Subtract(a, b) => (Call::Binary(Binary::Subtract), of(&[a, b])),
            E::Multiply(a, b) => (Call::Binary(Binary::Multiply), of(&[a, b])),
            E::Divide(a, b) => (Call::Binary(Binary::Divide), of(&[a, b])),
            E::UnaryPlus(a) => (Call::Unary(Unary::Plus), of(&[a])),
            E::UnaryMinus(a) => (Call::Unary(Unary::Minus), of(&[a])),
            E::FunctionCall(function, list) => {
                (Call::new(function, regex::constant(function, list).is_some(), base), all(&mut list.iter()))
            }
        };
        Some(Self::Call(Box::new(call), arguments?))
    }

    fn parts(&self) -> impl Iterator<Item = &Self> {
        let (first, rest): (_, &[Self]) = match self {
            Self::Constant(_) | Self::Input(_) | Self::Bound(_) => (None, &[]),
            Self::Not(a) => (Some(&**a), &[]),
            Self::In(a, list) => (Some(&**a), list),
            Self::If(parts) => (None, &parts[..]),
            Self::And(parts) | Self::Or(parts) | Self::Coalesce(parts) | Self::Call(_, parts) => {
                (None, parts)
            }
        };
        first.into_iter().chain(rest)
    }

    /// Whether its value follows from its inputs alone, at a cost that cannot dwarf them.
    pub(crate) fn is_pure_and_small(&self) -> bool {
        self.has_small_calls() && self.joined() <= MAX_JOINED
    }

    fn has_small_calls(&self) -> bool {
        !matches!(self, Self::Call(call, _) if !call.is_pure_and_small())
            && self.parts().all(Self::has_small_calls)
    }

    /// The number of arguments of all its `CONCAT`s.
    fn joined(&self) -> usize {
        let own =
            if matches!(self, Self::Call(call, _) if call.is_concat()) { self.parts().count() } else { 0 };
        own + self.parts().map(Self::joined).sum::<usize>()
    }

    /// The number of its operators and operands.
    pub(crate) fn size(&self) -> u64 {
        1 + self.parts().map(Self::size).sum::<u64>()
    }

    /// The effective boolean value. None is an error.
    pub(crate) fn truth(&self, context: &impl Context) -> Option<bool> {
        self.value(context)?.truth()
    }

    /// None is an error.
    pub(crate) fn value<'a>(&'a self, context: &'a impl Context) -> Option<Item<'a>> {
        match self {
            Self::Constant(term) => Some(term.as_term().into()),
            Self::Input(number) => context.input(*number),
            // The index calls this on whatever stack its caller has.
            _ => stacker::maybe_grow(256 << 10, 1 << 20, || self.operation(context)),
        }
    }

    fn operation<'a>(&'a self, context: &'a impl Context) -> Option<Item<'a>> {
        let truth = match self {
            Self::Constant(_) | Self::Input(_) => return self.value(context),
            Self::Bound(number) => context.input(*number).is_some(),
            Self::Not(a) => !a.truth(context)?,
            Self::And(parts) => !any(parts.iter().map(|part| Some(!part.truth(context)?)))?,
            Self::Or(parts) => any(parts.iter().map(|part| part.truth(context)))?,
            Self::In(item, list) => {
                let item = item.value(context);
                any(list.iter().map(|member| {
                    let (item, member) = (item.as_ref()?, member.value(context)?);
                    // Only a string is unequal to another without being read.
                    let is_read =
                        item.simple().is_none() || item.term().text.len() == member.term().text.len();
                    context.spend(if is_read { item.term().text.len() as u64 / READ_FOR_A_STEP } else { 0 });
                    compare(item, Operator::Equal, &member)
                }))?
            }
            Self::If(parts) => return parts[if parts[0].truth(context)? { 1 } else { 2 }].value(context),
            Self::Coalesce(parts) => return parts.iter().find_map(|part| part.value(context)),
            Self::Call(call, parts) => {
                // Each is paid for as it comes, since there can be thousands.
                let pay = |item: &Item<'_>| context.spend(call.cost(item));
                let arguments: Option<SmallVec<[_; 2]>> =
                    parts.iter().map(|part| part.value(context).inspect(pay)).collect();
                return call.apply(&arguments?, context);
            }
        };
        Some(truth.into())
    }
}

/// SPARQL's `||`, in which a truth outweighs an error.
fn any(truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut otherwise = Some(false);
    for truth in truths {
        match truth {
            Some(true) => return truth,
            Some(false) => {}
            None => otherwise = None,
        }
    }
    otherwise
}

/// The term that an expression is, if it is no more than that.
pub(crate) fn constant(expression: &Expression) -> Option<OwnedTerm> {
    match expression {
        Expression::NamedNode(iri) => Some(Term::iri(iri.as_str()).to_owned()),
        Expression::Literal(literal) => Some(literal.as_ref().into()),
        _ => None,
    }
}
