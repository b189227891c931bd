//! The values of literals, and SPARQL's `=` and `<` on them.
//!
//! Both engines must answer alike, so where SPARQL leaves room these follow `spareval`.

use std::cmp::Ordering;

use oxsdatatypes::{Boolean, Date, DateTime, Decimal, Double, Float, Integer};

use super::term::{Kind, Term};
use super::vocab::xsd;

const INTEGER_TYPES: [&str; 12] = [
    "byte",
    "short",
    "int",
    "long",
    "unsignedByte",
    "unsignedShort",
    "unsignedInt",
    "unsignedLong",
    "positiveInteger",
    "negativeInteger",
    "nonPositiveInteger",
    "nonNegativeInteger",
];
const RARE_TYPES: [&str; 9] = [
    "time",
    "gYearMonth",
    "gYear",
    "gMonthDay",
    "gDay",
    "gMonth",
    "duration",
    "yearMonthDuration",
    "dayTimeDuration",
];

/// A number, in the order in which SPARQL promotes their types.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Integer(Integer),
    Decimal(Decimal),
    Float(Float),
    Double(Double),
}

impl Number {
    #[inline]
    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Integer(n) => Double::from(n),
            Self::Decimal(n) => n.into(),
            Self::Float(n) => n.into(),
            Self::Double(n) => n,
        }
        .into()
    }

    fn to_float(self) -> Float {
        match self {
            Self::Integer(n) => n.into(),
            _ => Double::from(self.to_f64()).into(),
        }
    }

    /// None if either is NaN.
    #[inline]
    fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.partial_cmp(&b),
            (Self::Decimal(a), Self::Decimal(b)) => a.partial_cmp(&b),
            (Self::Integer(a), Self::Decimal(b)) => Decimal::from(a).partial_cmp(&b),
            (Self::Decimal(a), Self::Integer(b)) => a.partial_cmp(&b.into()),
            (Self::Double(_), _) | (_, Self::Double(_)) => self.to_f64().partial_cmp(&other.to_f64()),
            (Self::Float(_), _) | (_, Self::Float(_)) => self.to_float().partial_cmp(&other.to_float()),
        }
    }
}

/// What a term stands for in a comparison.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Value {
    /// An IRI or a blank node.
    Resource,
    String,
    LangString,
    Boolean(bool),
    Number(Number),
    DateTime(DateTime),
    Date(Date),
    /// A time of day, a duration or a part of a date: left to `spareval`.
    Rare,
    /// A datatype that is not known, or text that is no value of its datatype.
    Unknown,
}

impl Value {
    #[inline]
    pub(crate) fn of(term: Term<'_>) -> Self {
        match term.kind {
            Kind::Iri | Kind::Blank => Some(Self::Resource),
            Kind::String => Some(Self::String),
            Kind::Lang => Some(Self::LangString),
            Kind::Integer => term.text.parse().ok().map(|n| Self::Number(Number::Integer(n))),
            Kind::Decimal => term.text.parse().ok().map(|n| Self::Number(Number::Decimal(n))),
            Kind::Double => term.text.parse().ok().map(|n| Self::Number(Number::Double(n))),
            Kind::Boolean => term.text.parse::<Boolean>().ok().map(|truth| Self::Boolean(truth.into())),
            Kind::DateTime => term.text.parse().ok().map(Self::DateTime),
            Kind::Date => term.text.parse().ok().map(Self::Date),
            Kind::Typed => Self::of_other_datatype(term),
        }
        .unwrap_or(Self::Unknown)
    }

    fn of_other_datatype(term: Term<'_>) -> Option<Self> {
        let (lexical, datatype) = term.parts();
        match datatype.strip_prefix(xsd::NAMESPACE)? {
            "float" => lexical.parse().ok().map(|n| Self::Number(Number::Float(n))),
            "dateTimeStamp" => lexical.parse().ok().map(Self::DateTime),
            name if INTEGER_TYPES.contains(&name) => Some(Self::of(Term::new(Kind::Integer, lexical))),
            name => RARE_TYPES.contains(&name).then_some(Self::Rare),
        }
    }
}

/// One of SPARQL's comparisons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Operator {
    pub(crate) const ALL: [Self; 6] =
        [Self::Equal, Self::NotEqual, Self::Less, Self::LessOrEqual, Self::Greater, Self::GreaterOrEqual];

    /// The comparison that is true where this one is false. Both are errors on the same operands.
    pub(crate) fn negated(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
        }
    }

    /// The same comparison, for operands that changed sides.
    pub(crate) fn mirrored(self) -> Self {
        match self {
            Self::Equal | Self::NotEqual => self,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }
}

/// A term with its value.
#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub(crate) term: Term<'a>,
    pub(crate) value: Value,
}

/// Whether the comparison is true, as opposed to false or an error. None if only `spareval` can tell.
/// `same` says whether the two are one term, which the text of a blank node does not.
#[inline]
pub(crate) fn compare(a: &Operand<'_>, operator: Operator, b: &Operand<'_>, same: bool) -> Option<bool> {
    use Value as V;
    let order = match (a.value, b.value) {
        (V::Number(a), V::Number(b)) => match a.compare(b) {
            None if is_equality(operator) => return Some(operator == Operator::NotEqual),
            None => return None,
            order => order,
        },
        (V::Rare, _) | (_, V::Rare) => return None,
        _ if same => Some(Ordering::Equal),
        (V::DateTime(a), V::DateTime(b)) => a.partial_cmp(&b),
        (V::Date(a), V::Date(b)) => a.partial_cmp(&b),
        (V::Boolean(a), V::Boolean(b)) => (a == b).then_some(Ordering::Equal),
        (V::String, V::String) => Some(a.term.text.cmp(b.term.text)),
        (V::LangString, V::LangString) => {
            let ((a, a_language), (b, b_language)) = (a.term.parts(), b.term.parts());
            (a_language == b_language).then(|| a.cmp(b))
        }
        (V::Resource | V::LangString, _) | (_, V::Resource | V::LangString) => None,
        (V::Unknown, _) | (_, V::Unknown) => return Some(false),
        _ => None,
    };
    Some(match operator {
        Operator::Equal => order == Some(Ordering::Equal),
        Operator::NotEqual => order != Some(Ordering::Equal),
        Operator::Less => order.is_some_and(Ordering::is_lt),
        Operator::LessOrEqual => order.is_some_and(Ordering::is_le),
        Operator::Greater => order.is_some_and(Ordering::is_gt),
        Operator::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
    })
}

fn is_equality(operator: Operator) -> bool {
    matches!(operator, Operator::Equal | Operator::NotEqual)
}
