//! The values of literals, and SPARQL's `=` and `<` on them.
//!
//! Both engines compare with these.

use std::cmp::Ordering;

use oxsdatatypes::{Boolean, Date, DateTime, Decimal, Double, Float, Integer};

use super::digits::Digits;
use super::term::{Kind, Term};
use super::vocab::xsd;

/// A number, in the order in which SPARQL promotes their types.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Integer(Integer),
    Decimal(Decimal),
    /// An integer or a decimal that is too long for those, as the nearest double. Its text has the rest.
    Long(f64),
    Float(Float),
    Double(Double),
}

impl Number {
    /// For a decimal, this can be a few units in the last place from the nearest double.
    #[inline]
    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Integer(n) => Double::from(n),
            Self::Decimal(n) => n.into(),
            Self::Long(n) => n.into(),
            Self::Float(n) => n.into(),
            Self::Double(n) => n,
        }
        .into()
    }

    /// The nearest double, given the term that the number is the value of.
    pub(crate) fn nearest_f64(self, term: Term<'_>) -> f64 {
        match self {
            Self::Decimal(_) => term.parts().0.parse().unwrap_or_else(|_| self.to_f64()),
            _ => self.to_f64(),
        }
    }

    pub(crate) fn is_exact(self) -> bool {
        !matches!(self, Self::Float(_) | Self::Double(_))
    }
}

/// None if either is NaN.
#[inline]
fn compare_numbers(a: Number, a_term: Term<'_>, b: Number, b_term: Term<'_>) -> Option<Ordering> {
    use Number as N;
    match (a, b) {
        (N::Integer(a), N::Integer(b)) => a.partial_cmp(&b),
        (N::Decimal(a), N::Decimal(b)) => a.partial_cmp(&b),
        (N::Integer(a), N::Decimal(b)) => Decimal::from(a).partial_cmp(&b),
        (N::Decimal(a), N::Integer(b)) => a.partial_cmp(&b.into()),
        (N::Double(_), N::Double(_) | N::Integer(_)) | (N::Integer(_), N::Double(_)) => {
            a.to_f64().partial_cmp(&b.to_f64())
        }
        _ => compare_mixed(a, a_term, b, b_term),
    }
}

fn compare_mixed(a: Number, a_term: Term<'_>, b: Number, b_term: Term<'_>) -> Option<Ordering> {
    if a.is_exact() && b.is_exact() {
        return Some(Digits::of(a_term.parts().0)?.compare(Digits::of(b_term.parts().0)?));
    }
    let has_double = matches!((a, b), (Number::Double(_), _) | (_, Number::Double(_)));
    let promoted = |number: Number, term| {
        let double = number.nearest_f64(term);
        // A number beyond a float's range is not taken for zero or infinity.
        if has_double || !(double as f32).is_normal() { double } else { f64::from(double as f32) }
    };
    promoted(a, a_term).partial_cmp(&promoted(b, b_term))
}

/// The least and the greatest value of a datatype that is derived from `xsd:integer`.
pub(crate) fn integer_range(name: &str) -> Option<(i128, i128)> {
    Some(match name {
        "byte" => (i8::MIN.into(), i8::MAX.into()),
        "short" => (i16::MIN.into(), i16::MAX.into()),
        "int" => (i32::MIN.into(), i32::MAX.into()),
        "long" => (i64::MIN.into(), i64::MAX.into()),
        "unsignedByte" => (0, u8::MAX.into()),
        "unsignedShort" => (0, u16::MAX.into()),
        "unsignedInt" => (0, u32::MAX.into()),
        "unsignedLong" => (0, u64::MAX.into()),
        "positiveInteger" => (1, i128::MAX),
        "negativeInteger" => (i128::MIN, -1),
        "nonPositiveInteger" => (i128::MIN, 0),
        "nonNegativeInteger" => (0, i128::MAX),
        _ => return None,
    })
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
    /// A time of day, a duration or a part of a date, which is parsed again to be compared.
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
            Kind::Integer => term
                .text
                .parse()
                .map_or_else(|_| Self::of_long(term), |n| Some(Self::Number(Number::Integer(n)))),
            Kind::Decimal => term
                .text
                .parse()
                .map_or_else(|_| Self::of_long(term), |n| Some(Self::Number(Number::Decimal(n)))),
            Kind::Double => term
                .text
                .parse()
                .ok()
                .filter(|_| is_xsd_float(term.text))
                .map(|n| Self::Number(Number::Double(n))),
            Kind::Boolean => term.text.parse::<Boolean>().ok().map(|truth| Self::Boolean(truth.into())),
            Kind::DateTime => term.text.parse().ok().map(Self::DateTime),
            Kind::Date => term.text.parse().ok().map(Self::Date),
            Kind::Typed => Self::of_other_datatype(term),
        }
        .unwrap_or(Self::Unknown)
    }

    #[cold]
    fn of_long(term: Term<'_>) -> Option<Self> {
        Digits::of(term.text).filter(|_| term.kind == Kind::Decimal || !term.text.contains('.'))?;
        term.text.parse().ok().map(|n| Self::Number(Number::Long(n)))
    }

    fn rare<T: std::str::FromStr>(lexical: &str) -> Option<Self> {
        lexical.parse::<T>().ok().map(|_| Self::Rare)
    }

    fn of_other_datatype(term: Term<'_>) -> Option<Self> {
        let (lexical, datatype) = term.parts();
        match datatype.strip_prefix(xsd::NAMESPACE)? {
            "float" => {
                lexical.parse().ok().filter(|_| is_xsd_float(lexical)).map(|n| Self::Number(Number::Float(n)))
            }
            "dateTimeStamp" => {
                lexical.parse().ok().filter(|time: &DateTime| time.timezone().is_some()).map(Self::DateTime)
            }
            "time" => Self::rare::<oxsdatatypes::Time>(lexical),
            "gYearMonth" => Self::rare::<oxsdatatypes::GYearMonth>(lexical),
            "gYear" => Self::rare::<oxsdatatypes::GYear>(lexical),
            "gMonthDay" => Self::rare::<oxsdatatypes::GMonthDay>(lexical),
            "gDay" => Self::rare::<oxsdatatypes::GDay>(lexical),
            "gMonth" => Self::rare::<oxsdatatypes::GMonth>(lexical),
            "duration" => Self::rare::<oxsdatatypes::Duration>(lexical),
            "yearMonthDuration" => Self::rare::<oxsdatatypes::YearMonthDuration>(lexical),
            "dayTimeDuration" => Self::rare::<oxsdatatypes::DayTimeDuration>(lexical),
            name => {
                let (least, greatest) = integer_range(name)?;
                let beyond = if lexical.starts_with('-') { i128::MIN } else { i128::MAX };
                let is_in_range = (least..=greatest).contains(&lexical.parse().unwrap_or(beyond));
                is_in_range.then(|| Self::of(Term::new(Kind::Integer, lexical)))
            }
        }
    }
}

/// Of the texts that Rust reads as a float, whether XML Schema does: it has no `nan` or `infinity`.
#[inline]
fn is_xsd_float(text: &str) -> bool {
    text.as_bytes().last().is_some_and(|last| *last <= b'9')
        || matches!(text, "NaN" | "INF" | "+INF" | "-INF")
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

    /// The comparison that is true where this one is false, unless an operand is NaN, which has no order.
    /// Both are errors on the same operands.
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

impl<'a> Operand<'a> {
    pub(crate) fn of(term: Term<'a>) -> Self {
        Self { term, value: Value::of(term) }
    }
}

/// How two terms stand to one another.
#[derive(Clone, Copy)]
pub(crate) enum Relation {
    Ordered(Ordering),
    /// Numbers of which one is NaN.
    Unordered,
    /// Equal or not, and of types that have no order between them.
    Equal(bool),
    /// It is not even known whether they are equal.
    Unknown,
}

impl Relation {
    /// None if only `spareval` can tell. `same` says whether the two are one term, which the text of a
    /// blank node does not.
    #[inline]
    pub(crate) fn of(a: &Operand<'_>, b: &Operand<'_>, same: bool) -> Option<Self> {
        use Value as V;
        Some(match (a.value, b.value) {
            (V::Number(x), V::Number(y)) => {
                compare_numbers(x, a.term, y, b.term).map_or(Self::Unordered, Self::Ordered)
            }
            (V::DateTime(a), V::DateTime(b)) => a.partial_cmp(&b).map_or(Self::Unknown, Self::Ordered),
            (V::Date(a), V::Date(b)) => a.partial_cmp(&b).map_or(Self::Unknown, Self::Ordered),
            (V::Boolean(a), V::Boolean(b)) => Self::Ordered(a.cmp(&b)),
            (V::String, V::String) => Self::Ordered(a.term.text.cmp(b.term.text)),
            (V::LangString, V::LangString) => {
                let ((a, a_language), (b, b_language)) = (a.term.parts(), b.term.parts());
                if a_language == b_language { Self::Ordered(a.cmp(b)) } else { Self::Equal(false) }
            }
            (V::Resource | V::LangString, _) | (_, V::Resource | V::LangString) => Self::Equal(same),
            (V::Unknown, _) | (_, V::Unknown) if !same => Self::Unknown,
            (V::Rare, V::Rare) => return None,
            _ => Self::Equal(same),
        })
    }

    /// The comparison's value. None is an error.
    #[inline]
    pub(crate) fn holds(self, operator: Operator) -> Option<bool> {
        Some(match (self, operator) {
            (Self::Ordered(order), Operator::Equal) => order.is_eq(),
            (Self::Ordered(order), Operator::NotEqual) => order.is_ne(),
            (Self::Ordered(order), Operator::Less) => order.is_lt(),
            (Self::Ordered(order), Operator::LessOrEqual) => order.is_le(),
            (Self::Ordered(order), Operator::Greater) => order.is_gt(),
            (Self::Ordered(order), Operator::GreaterOrEqual) => order.is_ge(),
            (Self::Unordered, _) => operator == Operator::NotEqual,
            (Self::Equal(equal), Operator::Equal) => equal,
            (Self::Equal(equal), Operator::NotEqual) => !equal,
            (Self::Equal(_) | Self::Unknown, _) => return None,
        })
    }
}

/// Whether the comparison is true, as opposed to false or an error. None as for [`Relation::of`].
#[inline]
pub(crate) fn compare(a: &Operand<'_>, operator: Operator, b: &Operand<'_>, same: bool) -> Option<bool> {
    Some(Relation::of(a, b, same)?.holds(operator) == Some(true))
}
