//! SPARQL's functions. Most are `spareval`'s; here are those that it gets wrong, or cannot know.

use std::sync::{LazyLock, OnceLock};

use oxiri::Iri;
use oxrdf::vocab::xsd;
use oxrdf::{LiteralRef, NamedNodeRef, TermRef};
use regex::Regex;
use spareval::QueryEvaluator;
use spargebra::algebra::Function;
use sparopt::algebra::Expression as Foreign;

use super::item::Item;
use super::number::{self, Binary, Numeric, Type, Unary};
use super::{Context, Derived};
use crate::graph::Kind;
use crate::graph::value::{Operator, Relation, Value};
use crate::pattern::regex::{self as xpath, Replacement};

/// The automaton of a regular expression that is a constant, built when it is first needed.
type Automaton = Option<Derived<OnceLock<Option<Regex>>>>;

/// A function that is an error if any of its arguments is.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Call {
    Compare(Operator),
    SameTerm,
    Binary(Binary),
    Unary(Unary),
    Cast(Type),
    CastToBoolean,
    Str,
    Datatype,
    StrDt,
    IsNumeric,
    /// With the query's base.
    Iri(Option<Iri<String>>),
    BlankNode,
    Now,
    Regex(Automaton),
    Replace(Automaton),
    /// One of `spareval`'s, and its name.
    Foreign(Box<str>, Derived<Function>),
}

impl Call {
    pub(super) fn new(function: &Function, has_constant_regex: bool, base: Option<&Iri<String>>) -> Self {
        let automaton = || has_constant_regex.then(Derived::default);
        match function {
            Function::Abs => Self::Unary(Unary::Abs),
            Function::Ceil => Self::Unary(Unary::Ceil),
            Function::Floor => Self::Unary(Unary::Floor),
            Function::Round => Self::Unary(Unary::Round),
            Function::Str => Self::Str,
            Function::Datatype => Self::Datatype,
            Function::StrDt => Self::StrDt,
            Function::IsNumeric => Self::IsNumeric,
            Function::Iri => Self::Iri(base.cloned()),
            Function::BNode => Self::BlankNode,
            Function::Now => Self::Now,
            Function::Regex => Self::Regex(automaton()),
            Function::Replace => Self::Replace(automaton()),
            Function::Custom(iri) if *iri == xsd::INTEGER => Self::Cast(Type::Integer),
            Function::Custom(iri) if *iri == xsd::DECIMAL => Self::Cast(Type::Decimal),
            Function::Custom(iri) if *iri == xsd::FLOAT => Self::Cast(Type::Float),
            Function::Custom(iri) if *iri == xsd::DOUBLE => Self::Cast(Type::Double),
            Function::Custom(iri) if *iri == xsd::BOOLEAN => Self::CastToBoolean,
            other => Self::Foreign(other.to_string().into(), Derived(other.clone())),
        }
    }

    /// Whether its value follows from its arguments alone, at a cost that cannot dwarf them.
    pub(super) fn is_pure_and_small(&self) -> bool {
        match self {
            Self::Iri(_) | Self::BlankNode | Self::Now | Self::Replace(_) | Self::Regex(None) => false,
            Self::Foreign(_, function) => {
                !matches!(function.0, Function::Rand | Function::Uuid | Function::StrUuid)
            }
            _ => true,
        }
    }

    pub(super) fn is_concat(&self) -> bool {
        matches!(self, Self::Foreign(_, Derived(Function::Concat)))
    }

    pub(super) fn apply(&self, arguments: &[Item<'_>], context: &impl Context) -> Option<Item<'static>> {
        match (self, arguments) {
            (Self::Compare(operator), [a, b]) => compare(a, *operator, b).map(Item::from),
            (Self::SameTerm, [a, b]) => Some((a == b).into()),
            (Self::Binary(operator), [a, b]) => match (Numeric::of(a), Numeric::of(b), operator) {
                (Some(a), Some(b), _) => a.binary(*operator, b),
                (None, None, Binary::Add) => foreign(&Foreign::Add(boxed(a)?, boxed(b)?)),
                (None, None, Binary::Subtract) => foreign(&Foreign::Subtract(boxed(a)?, boxed(b)?)),
                _ => None,
            },
            (Self::Unary(operator), [a]) => match (Numeric::of(a), operator) {
                (Some(a), _) => a.unary(*operator),
                (None, Unary::Plus) => foreign(&Foreign::UnaryPlus(boxed(a)?)),
                (None, Unary::Minus) => foreign(&Foreign::UnaryMinus(boxed(a)?)),
                _ => None,
            },
            (Self::Cast(to), [a]) => number::cast(a, *to),
            (Self::CastToBoolean, [a]) => {
                let read =
                    a.simple().map_or(a.term().into(), |text| Item::new(Kind::Boolean, text.trim_ascii()));
                let is_castable = matches!(Value::of(read.term()), Value::Boolean(_) | Value::Number(_));
                read.truth().filter(|_| is_castable).map(Item::from)
            }
            (Self::Str, [a]) => {
                (a.term().kind != Kind::Blank).then(|| Item::new(Kind::String, a.lexical().to_owned()))
            }
            (Self::Datatype, [a]) => match a.term().to_rdf() {
                oxrdf::Term::Literal(literal) => Some(TermRef::from(literal.datatype()).into()),
                _ => None,
            },
            (Self::StrDt, [text, datatype]) if datatype.term().kind == Kind::Iri => {
                let datatype = NamedNodeRef::new_unchecked(datatype.lexical());
                Some(TermRef::from(LiteralRef::new_typed_literal(text.simple()?, datatype)).into())
            }
            (Self::IsNumeric, [a]) => Some(Numeric::of(a).is_some().into()),
            (Self::Iri(_), [a]) if a.term().kind == Kind::Iri => {
                Some(Item::new(Kind::Iri, a.lexical().to_owned()))
            }
            (Self::Iri(base), [a]) => {
                Some(Item::new(Kind::Iri, base.as_ref()?.resolve(a.simple()?).ok()?.into_inner()))
            }
            // The labels of an event's own blank nodes start with other letters.
            (Self::BlankNode, []) => Some(Item::new(Kind::Blank, format!("b{}", context.fresh_number()))),
            (Self::BlankNode, [name]) => Some(Item::new(
                Kind::Blank,
                format!("s{:.32}", blake3::hash(name.simple()?.as_bytes()).to_hex().as_str()),
            )),
            (Self::Now, []) => context.now(),
            (Self::Regex(automaton), [text, pattern, flags @ ..]) => {
                with_regex(automaton, pattern, flags, context, |regex, _| {
                    Some(regex.is_match(text.string()?).into())
                })
            }
            (Self::Replace(automaton), [text, pattern, replacement, flags @ ..]) => {
                with_regex(automaton, pattern, flags, context, |regex, flags| {
                    let replacement =
                        Replacement::parse(replacement.simple()?, flags, regex.captures_len()).ok()?;
                    let replaced = replacement.apply(regex, text.string()?, |steps| context.spend(steps))?;
                    // What follows the lexical form is the language tag.
                    let tag = &text.term().text[text.lexical().len()..];
                    Some(Item::new(text.term().kind, replaced + tag))
                })
            }
            (Self::Foreign(_, function), _) => call_foreign(&function.0, arguments),
            _ => None,
        }
    }
}

/// None is an error.
pub(crate) fn compare(a: &Item<'_>, operator: Operator, b: &Item<'_>) -> Option<bool> {
    if let Some(relation) = Relation::of(&a.operand(), &b.operand(), a == b) {
        return relation.holds(operator);
    }
    let (a, b) = (boxed(a)?, boxed(b)?);
    let comparison = match operator {
        Operator::Equal => Foreign::Equal(a, b),
        Operator::NotEqual => !Foreign::Equal(a, b),
        Operator::Less => Foreign::Less(a, b),
        Operator::LessOrEqual => Foreign::LessOrEqual(a, b),
        Operator::Greater => Foreign::Greater(a, b),
        Operator::GreaterOrEqual => Foreign::GreaterOrEqual(a, b),
    };
    foreign(&comparison)?.truth()
}

fn with_regex(
    automaton: &Automaton,
    pattern: &Item<'_>,
    flags: &[Item<'_>],
    context: &impl Context,
    work: impl FnOnce(&Regex, &str) -> Option<Item<'static>>,
) -> Option<Item<'static>> {
    let (pattern, flags) = (pattern.simple()?, flags.first().map_or(Some(""), Item::simple)?);
    match automaton {
        Some(automaton) => work(automaton.0.get_or_init(|| xpath::compile(pattern, flags)).as_ref()?, flags),
        None => {
            context.spend(xpath::steps_to_compile(pattern, flags));
            work(&xpath::compile(pattern, flags)?, flags)
        }
    }
}

fn call_foreign(function: &Function, arguments: &[Item<'_>]) -> Option<Item<'static>> {
    let arguments = match (function, arguments) {
        // `spareval` has no constant for a blank node, and only these take one.
        (Function::IsBlank, [a]) => return Some((a.term().kind == Kind::Blank).into()),
        (Function::IsIri, [a]) => return Some((a.term().kind == Kind::Iri).into()),
        (Function::IsLiteral, [a]) => return Some((!a.term().kind.is_resource()).into()),
        // A cast ignores the white space around a string.
        (Function::Custom(iri), [a]) if *iri != xsd::STRING && a.simple().is_some() => {
            vec![constant(&Item::new(Kind::String, a.lexical().trim_ascii()))?]
        }
        _ => arguments.iter().map(constant).collect::<Option<_>>()?,
    };
    foreign(&Foreign::FunctionCall(function.clone(), arguments))
}

fn constant(item: &Item<'_>) -> Option<Foreign> {
    match item.term().to_rdf() {
        oxrdf::Term::NamedNode(iri) => Some(iri.into()),
        oxrdf::Term::Literal(literal) => Some(literal.into()),
        oxrdf::Term::BlankNode(_) => None,
    }
}

fn boxed(item: &Item<'_>) -> Option<Box<Foreign>> {
    constant(item).map(Box::new)
}

fn foreign(expression: &Foreign) -> Option<Item<'static>> {
    static EVALUATOR: LazyLock<QueryEvaluator> = LazyLock::new(QueryEvaluator::new);
    Some(EVALUATOR.evaluate_expression(expression, [])?.as_ref().into())
}
