//! XPath's operators, functions and casts on numbers.

use oxsdatatypes::Decimal;

use super::decimal::BigDecimal;
use super::item::Item;
use crate::graph::Kind;
use crate::graph::digits::Digits;
use crate::graph::value::{Number, Value};

/// An operand with more digits is taken as a double. Each product could else double the work.
pub(super) const MAX_DIGITS: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Unary {
    Plus,
    Minus,
    Abs,
    Ceil,
    Floor,
    Round,
}

/// The numeric types, in the order in which they are promoted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Type {
    Integer,
    Decimal,
    Float,
    Double,
}

impl Type {
    /// A result, given as a double, or as the numeral of an integer or a decimal.
    fn item(
        self,
        double: impl FnOnce() -> f64,
        exact: impl FnOnce() -> Option<String>,
    ) -> Option<Item<'static>> {
        Some(match self {
            Self::Integer => Item::new(Kind::Integer, exact()?),
            Self::Decimal => Item::new(Kind::Decimal, exact()?),
            Self::Float => Item::float(double() as f32),
            Self::Double => Item::double(double()),
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Numeric<'a> {
    item: &'a Item<'a>,
    number: Number,
}

impl<'a> Numeric<'a> {
    pub(super) fn of(item: &'a Item<'a>) -> Option<Self> {
        let Value::Number(number) = Value::of(item.term()) else { return None };
        Some(Self { item, number })
    }

    fn kind(self) -> Type {
        let is_too_long = |digits: Digits<'_>| digits.whole.len() + digits.fraction.len() > MAX_DIGITS;
        match self.number {
            Number::Long(_) if Digits::of(self.item.lexical()).is_some_and(is_too_long) => Type::Double,
            Number::Float(_) => Type::Float,
            Number::Double(_) => Type::Double,
            _ if self.item.is_integer() => Type::Integer,
            _ => Type::Decimal,
        }
    }

    fn double(self) -> f64 {
        self.number.nearest_f64(self.item.term())
    }

    fn small(self) -> Option<Decimal> {
        match self.number {
            Number::Integer(n) => Some(n.into()),
            Number::Decimal(n) => Some(n),
            _ => None,
        }
    }

    /// Its value as a decimal numeral. For a float or a double with a fraction, the shortest that reads
    /// back as it.
    fn numeral(self) -> String {
        match self.number {
            Number::Float(_) | Number::Double(_) if self.double().fract() == 0.0 => {
                format!("{:.0}", self.double())
            }
            Number::Float(n) => f32::from(n).to_string(),
            Number::Double(n) => f64::from(n).to_string(),
            _ => self.item.lexical().to_owned(),
        }
    }

    /// A numeral whose order agrees with `<`, which widens a float to compare it with a double.
    pub(super) fn ordered_numeral(self) -> String {
        match self.number {
            Number::Float(_) if self.double().fract() != 0.0 => self.double().to_string(),
            _ => self.numeral(),
        }
    }

    /// As XPath [casts it to a string](https://www.w3.org/TR/xpath-functions/#casting-to-string).
    pub(super) fn canonical(self) -> Option<String> {
        let (plain, scientific) = match self.number {
            Number::Float(n) => (n.to_string(), format!("{:E}", f32::from(n))),
            Number::Double(n) => (n.to_string(), format!("{:E}", f64::from(n))),
            _ => return Some(cast(self.item, Type::Decimal)?.lexical().to_owned()),
        };
        // Zero has the power 0, and NaN and the infinities have none.
        Some(match scientific.split_once('E') {
            Some((digits, power)) if !(-6..6).contains(&power.parse::<i32>().ok()?) => {
                format!("{digits}{}E{power}", if digits.contains('.') { "" } else { ".0" })
            }
            _ => plain,
        })
    }

    fn big(self) -> Option<BigDecimal> {
        BigDecimal::parse(&self.numeral())
    }

    pub(super) fn binary(self, operator: Binary, other: Self) -> Option<Item<'static>> {
        let least = if operator == Binary::Divide { Type::Decimal } else { Type::Integer };
        let kind = self.kind().max(other.kind()).max(least);
        let double = || {
            let [a, b] = [self, other]
                .map(Self::double)
                .map(|n| if kind == Type::Float { f64::from(n as f32) } else { n });
            match operator {
                Binary::Add => a + b,
                Binary::Subtract => a - b,
                Binary::Multiply => a * b,
                Binary::Divide => a / b,
            }
        };
        let small = || match operator {
            Binary::Add => self.small()?.checked_add(other.small()?),
            Binary::Subtract => self.small()?.checked_sub(other.small()?),
            Binary::Multiply => self.small()?.checked_mul(other.small()?),
            // It cuts digits off where it should round.
            Binary::Divide => None,
        };
        let big = || match operator {
            Binary::Add => Some(self.big()?.add(other.big()?)),
            Binary::Subtract => Some(self.big()?.add(other.big()?.negated())),
            Binary::Multiply => Some(self.big()?.multiply(other.big()?)),
            Binary::Divide => self.big()?.divide(other.big()?),
        };
        kind.item(double, || small().map(|n| n.to_string()).or_else(|| Some(big()?.to_string())))
    }

    pub(super) fn unary(self, operator: Unary) -> Option<Item<'static>> {
        let double = || match (operator, self.double()) {
            (Unary::Plus, n) => n,
            (Unary::Minus, n) => -n,
            (Unary::Abs, n) => n.abs(),
            (Unary::Ceil, n) => n.ceil(),
            (Unary::Floor, n) => n.floor(),
            (Unary::Round, n) if n.fract() == -0.5 => n.ceil(),
            (Unary::Round, n) => n.round(),
        };
        let exact = |n: BigDecimal| match operator {
            Unary::Plus => n,
            Unary::Minus => n.negated(),
            Unary::Abs => n.abs(),
            Unary::Ceil => n.negated().floor().negated(),
            Unary::Floor => n.floor(),
            Unary::Round => n.rounded(),
        };
        self.kind().item(double, || Some(exact(self.big()?).to_string()))
    }
}

/// `xsd:integer(…)` and its like.
pub(super) fn cast(item: &Item<'_>, to: Type) -> Option<Item<'static>> {
    let read = match Value::of(item.term()) {
        Value::Boolean(truth) => Item::new(Kind::Integer, if truth { "1" } else { "0" }),
        Value::String => {
            let kind = match to {
                Type::Integer => Kind::Integer,
                Type::Decimal => Kind::Decimal,
                Type::Float | Type::Double => Kind::Double,
            };
            Item::new(kind, item.lexical().trim_ascii())
        }
        _ => item.term().into(),
    };
    let number = Numeric::of(&read)?;
    let exact = || {
        let numeral = number.numeral();
        let Digits { is_negative, whole, fraction } = Digits::of(&numeral)?;
        let fraction = if to == Type::Integer { "" } else { fraction };
        let sign = if is_negative && !(whole.is_empty() && fraction.is_empty()) { "-" } else { "" };
        let (zero, point) =
            (if whole.is_empty() { "0" } else { "" }, if fraction.is_empty() { "" } else { "." });
        Some([sign, zero, whole, point, fraction].concat())
    };
    to.item(|| number.double(), exact)
}
