//! SPARQL's functions. Most are `spareval`'s; here are those that it gets wrong, or cannot know.

use std::sync::LazyLock;

use oxiri::Iri;
use oxrdf::vocab::{rdf, xsd};
use oxrdf::{LiteralRef, NamedNodeRef, TermRef};
use spareval::QueryEvaluator;
use spargebra::algebra::Function;
use sparopt::algebra::Expression as Foreign;

use super::item::Item;
use super::number::{self, Binary, Numeric, Type, Unary};
use super::{BYTES_FOR_A_STEP, Context, Derived, READ_FOR_A_STEP, geometry};
use crate::graph::value::{Operator, Relation, Value};
use crate::graph::vocab::tw;
use crate::graph::{Kind, network};
use crate::pattern::regex::{self as xpath, Replacement};

/// The automaton of a regular expression that is a constant, built when it is first needed.
type Automaton = Option<Derived<xpath::Lazy>>;

/// A function that is an error if any of its arguments is.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Call {
    Compare(Operator),
    SameTerm,
    Binary(Binary),
    Unary(Unary),
    Cast(Type),
    CastToBoolean,
    CastToString,
    Str,
    Substring,
    InNetwork,
    /// Java's `/`.
    Quotient,
    Datatype,
    StrDt,
    IsNumeric,
    /// With the query's base.
    Iri(Option<Iri<String>>),
    BlankNode,
    Now,
    Regex(Automaton),
    Replace(Automaton),
    Geometry(geometry::Function),
    /// One of `spareval`'s, and its name.
    Foreign(Box<str>, Derived<Function>),
}

impl Call {
    pub(super) fn new(function: &Function, has_constant_regex: bool, base: Option<&Iri<String>>) -> Self {
        let automaton = || has_constant_regex.then(Derived::default);
        if let Function::Custom(iri) = function
            && let Some(function) = geometry::Function::named(iri.as_str())
        {
            return Self::Geometry(function);
        }
        match function {
            Function::Abs => Self::Unary(Unary::Abs),
            Function::Ceil => Self::Unary(Unary::Ceil),
            Function::Floor => Self::Unary(Unary::Floor),
            Function::Round => Self::Unary(Unary::Round),
            Function::Str => Self::Str,
            Function::SubStr => Self::Substring,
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
            Function::Custom(iri) if *iri == xsd::STRING => Self::CastToString,
            Function::Custom(iri) if iri.as_str() == tw::IN_NETWORK => Self::InNetwork,
            Function::Custom(iri) if iri.as_str() == tw::QUOTIENT => Self::Quotient,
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

    /// The steps that it takes for one argument.
    pub(super) fn cost(&self, argument: &Item<'_>) -> u64 {
        use Function as F;
        let text = argument.term().text;
        let bytes = text.len() as u64;
        1 + match self {
            Self::Binary(_) | Self::Unary(_) | Self::Cast(_) | Self::Quotient => argument.steps_to_reckon(),
            Self::Foreign(_, Derived(F::Concat | F::EncodeForUri)) => bytes / BYTES_FOR_A_STEP,
            Self::Foreign(_, Derived(F::LCase | F::UCase)) if !text.is_ascii() => bytes / 16,
            Self::Foreign(_, Derived(F::Md5 | F::Sha1 | F::Sha256 | F::Sha384 | F::Sha512)) => 8 + bytes / 16,
            Self::Iri(base) => (bytes + base.as_ref().map_or(0, |base| base.len() as u64)) / 16,
            _ => bytes / READ_FOR_A_STEP,
        }
    }

    pub(super) fn apply(&self, arguments: &[Item<'_>], context: &impl Context) -> Option<Item<'static>> {
        let spend = |steps| context.spend(steps);
        match (self, arguments) {
            (Self::Compare(operator), [a, b]) => compare(a, *operator, b).map(Item::from),
            (Self::SameTerm, [a, b]) => Some((a == b).into()),
            (Self::Binary(operator), [a, b]) => match (Numeric::of(a), Numeric::of(b), operator) {
                (Some(a), Some(b), _) => a.binary(*operator, b),
                // `spareval` takes a duration only after the time.
                (None, None, Binary::Add) => [(a, b), (b, a)]
                    .into_iter()
                    .find_map(|(a, b)| foreign(&Foreign::Add(boxed(a)?, boxed(b)?))),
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
            (Self::CastToString, [a]) => match Numeric::of(a) {
                Some(number) => Some(Item::new(Kind::String, number.canonical()?)),
                None => call_foreign(&Function::Custom(xsd::STRING.into()), arguments),
            },
            (Self::Substring, [text, start, length @ ..]) => substring(text, start, length.first()),
            (Self::InNetwork, [a, block]) => {
                Some(network::network(block.simple()?)?.contains(&network::address(a.simple()?)?).into())
            }
            (Self::Quotient, [a, b]) => quotient(a, b),
            (Self::Str, [a]) => {
                (a.term().kind != Kind::Blank).then(|| Item::new(Kind::String, a.lexical().to_owned()))
            }
            (Self::Datatype, [a]) => match a.term().to_rdf() {
                oxrdf::Term::Literal(literal) => Some(TermRef::from(literal.datatype()).into()),
                _ => None,
            },
            (Self::StrDt, [text, datatype]) if datatype.term().kind == Kind::Iri => {
                let datatype = NamedNodeRef::new_unchecked(datatype.lexical());
                let literal = LiteralRef::new_typed_literal(text.simple()?, datatype);
                (datatype != rdf::LANG_STRING).then(|| TermRef::from(literal).into())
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
                with_regex(automaton, pattern, flags, &spend, |regex, _| {
                    Some(regex.is_match(text.string()?, &spend).into())
                })
            }
            (Self::Replace(automaton), [text, pattern, replacement, flags @ ..]) => {
                with_regex(automaton, pattern, flags, &spend, |regex, flags| {
                    let replacement =
                        Replacement::parse(replacement.simple()?, flags, regex.groups()).ok()?;
                    let replaced = replacement.apply(regex, text.string()?, &spend)?;
                    Some(text.with_string(replaced))
                })
            }
            (Self::Geometry(function), _) => function.apply(arguments, &spend),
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
    // `spareval` puts any term in order with itself, even one that is no value of its datatype.
    let datatype = || Function::Custom(NamedNodeRef::new_unchecked(a.term().parts().1).into());
    if a == b && call_foreign(&datatype(), std::slice::from_ref(a)).is_none() {
        return Relation::Equal(true).holds(operator);
    }
    let ask = |test: fn(_, _) -> Foreign| foreign(&test(boxed(a)?, boxed(b)?))?.truth();
    let equal = || {
        // `spareval` calls two times unequal where a missing zone leaves that open. They have no order then.
        let is_time = |name: &str| name == "time" || name.starts_with('g');
        let needs_order = a.other_type() == b.other_type() && a.other_type().is_some_and(is_time);
        ask(Foreign::Equal).filter(|&equal| equal || !needs_order || ask(Foreign::Less).is_some())
    };
    match operator {
        Operator::Equal => equal(),
        Operator::NotEqual => Some(!equal()?),
        Operator::Less => ask(Foreign::Less),
        Operator::LessOrEqual => Some(ask(Foreign::Less)? || equal()?),
        Operator::Greater => ask(Foreign::Greater),
        Operator::GreaterOrEqual => Some(ask(Foreign::Greater)? || equal()?),
    }
}

/// That of two integers drops its fraction. Any other is a double.
fn quotient(a: &Item<'_>, b: &Item<'_>) -> Option<Item<'static>> {
    Numeric::of(a).and(Numeric::of(b))?;
    if a.is_integer() && b.is_integer() {
        let whole = a.lexical().parse::<i128>().ok()?.checked_div(b.lexical().parse().ok()?)?;
        return Some(Item::new(Kind::Integer, whole.to_string()));
    }
    let (a, b) = (number::cast(a, Type::Double)?, number::cast(b, Type::Double)?);
    Numeric::of(&a)?.binary(Binary::Divide, Numeric::of(&b)?)
}

/// Positions count from 1, and may lie any distance outside the text.
fn substring(text: &Item<'_>, start: &Item<'_>, length: Option<&Item<'_>>) -> Option<Item<'static>> {
    let integer = |item: &Item<'_>| {
        Numeric::of(item).filter(|_| item.is_integer())?;
        let beyond = if item.lexical().starts_with('-') { i128::MIN } else { i128::MAX };
        Some(item.lexical().parse().unwrap_or(beyond))
    };
    let start = integer(start)?;
    let end = length.map_or(Some(i128::MAX), |length| Some(start.saturating_add(integer(length)?)))?;
    let [start, end] = [start, end].map(|at| usize::try_from(at.max(1) - 1).unwrap_or(usize::MAX));
    Some(text.with_string(text.string()?.chars().take(end).skip(start).collect()))
}

fn with_regex(
    automaton: &Automaton,
    pattern: &Item<'_>,
    flags: &[Item<'_>],
    spend: &impl Fn(u64),
    work: impl FnOnce(&xpath::Automaton, &str) -> Option<Item<'static>>,
) -> Option<Item<'static>> {
    let (pattern, flags) = (pattern.simple()?, flags.first().map_or(Some(""), Item::simple)?);
    match automaton {
        Some(automaton) => work(automaton.0.get(pattern, flags, spend)?, flags),
        None => work(&xpath::compile(pattern, flags, spend)?, flags),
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
