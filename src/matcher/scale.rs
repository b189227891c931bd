//! Numbers and times as places on a line of `f64`, which is what ranges are indexed on.
//!
//! A place is an interval, not a point: it is wide enough to hold the value however SPARQL may round
//! it, and in whatever zone a time with none may lie. So where two intervals do not touch, the values
//! are in the same order. Where they do, the tree decides.

use std::sync::LazyLock;

use oxsdatatypes::{DateTime, Double};

use crate::graph::value::{Number, Value};

/// Values that compare with one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Scale {
    Number,
    DateTime,
    Date,
}

/// A closed interval, with no NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Interval {
    pub(super) low: f64,
    pub(super) high: f64,
}

impl Interval {
    pub(super) const ALL: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    #[inline]
    pub(super) fn touches(self, other: Self) -> bool {
        (self.low <= other.high) & (other.low <= self.high)
    }

    #[inline]
    pub(super) fn is_well_inside(self, other: Self) -> bool {
        (other.low < self.low) & (self.high < other.high)
    }

    pub(super) fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }
}

/// Far more than an integer or a decimal loses on its way to a double.
const DOUBLE_ERROR: f64 = 1e-14;
/// The same for the way to a float, which either takes to be compared with one.
const FLOAT_ERROR: f64 = 1e-6;
const WIDEST_ZONE_SECONDS: f64 = 14.0 * 3600.0;

/// Where a value lies.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) scale: Scale,
    pub(super) middle: f64,
    /// How far from there it may be taken to lie, beyond a double's rounding.
    pub(super) doubt: f64,
}

impl Position {
    #[inline]
    pub(super) fn of(value: Value) -> Option<Self> {
        match value {
            Value::Number(number) => {
                let middle = number.to_f64();
                let is_coarse = matches!(number, Number::Float(_)) && middle.is_finite();
                let doubt = if is_coarse { middle.abs() * FLOAT_ERROR } else { 0.0 };
                (!middle.is_nan()).then_some(Self { scale: Scale::Number, middle, doubt })
            }
            Value::DateTime(time) => Some(Self::of_time(Scale::DateTime, Some(time))),
            Value::Date(date) => Some(Self::of_time(Scale::Date, date.try_into().ok())),
            _ => None,
        }
    }

    fn of_time(scale: Scale, time: Option<DateTime>) -> Self {
        static EPOCHS: LazyLock<[DateTime; 2]> = LazyLock::new(|| {
            ["1970-01-01T00:00:00", "1970-01-01T00:00:00Z"].map(|text| text.parse().expect("a dateTime"))
        });
        let is_zoned = time.is_some_and(|time| time.timezone().is_some());
        match time.and_then(|time| time.checked_sub(EPOCHS[usize::from(is_zoned)])) {
            Some(since) => {
                let doubt = if is_zoned { 0.0 } else { WIDEST_ZONE_SECONDS };
                Self { scale, middle: Double::from(since.as_seconds()).into(), doubt }
            }
            None => Self { scale, middle: 0.0, doubt: f64::INFINITY },
        }
    }

    /// The place of an event's value, which allows for the rounding of the pattern's constant too.
    #[inline]
    pub(super) fn interval(self) -> Interval {
        let slack = self.doubt + (self.middle.abs() * DOUBLE_ERROR).min(f64::MAX);
        Interval { low: self.middle - slack, high: self.middle + slack }
    }
}
