//! Arithmetic on decimals that do not fit a machine's words.

use std::fmt;

use num_bigint::{BigInt, Sign};

use crate::graph::digits::Digits;

/// The places and the significant digits that a quotient has at least. XML Schema asks for 18.
const QUOTIENT_DIGITS: i64 = 18;

/// `units` × 10<sup>−`places`</sup>.
pub(super) struct BigDecimal {
    units: BigInt,
    places: u32,
}

fn ten_to(power: u32) -> BigInt {
    BigInt::from(10).pow(power)
}

impl BigDecimal {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let Digits { is_negative, whole, fraction } = Digits::of(text)?;
        let units: BigInt = format!("0{whole}{fraction}").parse().ok()?;
        Some(Self {
            units: if is_negative { -units } else { units },
            places: fraction.len().try_into().ok()?,
        })
    }

    pub(super) fn add(self, other: Self) -> Self {
        let places = self.places.max(other.places);
        let scaled = |number: Self| number.units * ten_to(places - number.places);
        Self { units: scaled(self) + scaled(other), places }
    }

    pub(super) fn negated(self) -> Self {
        Self { units: -self.units, ..self }
    }

    pub(super) fn multiply(self, other: Self) -> Self {
        Self { units: self.units * other.units, places: self.places + other.places }
    }

    /// Rounded to the nearest. None if `other` is zero.
    pub(super) fn divide(self, other: Self) -> Option<Self> {
        let magnitude =
            |number: &Self| number.units.magnitude().to_string().len() as i64 - i64::from(number.places);
        let zeros = (magnitude(&other) - magnitude(&self)).max(0);
        let places = u32::try_from(QUOTIENT_DIGITS + zeros).ok()?.max(self.places);
        let dividend = self.units * ten_to(places - self.places + other.places);
        let doubled = (dividend * 2_u8).checked_div(&other.units)?;
        let away = if doubled.sign() == Sign::Minus { -1 } else { 1 };
        Some(Self { units: (doubled + away) / 2, places })
    }

    pub(super) fn floor(self) -> Self {
        let one = ten_to(self.places);
        let is_below = (&self.units % &one).sign() == Sign::Minus;
        Self { units: self.units / one - u8::from(is_below), places: 0 }
    }

    /// A half goes up.
    pub(super) fn rounded(self) -> Self {
        self.add(Self { units: 5.into(), places: 1 }).floor()
    }

    pub(super) fn abs(self) -> Self {
        if self.units.sign() == Sign::Minus { self.negated() } else { self }
    }
}

impl fmt::Display for BigDecimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = self.places as usize;
        let digits = format!("{:0width$}", self.units.magnitude(), width = places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        let sign = if self.units.sign() == Sign::Minus { "-" } else { "" };
        match fraction.trim_end_matches('0') {
            "" => write!(f, "{sign}{whole}"),
            fraction => write!(f, "{sign}{whole}.{fraction}"),
        }
    }
}
