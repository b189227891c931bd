//! A plot's axis, which is logarithmic where its values call for that.

use std::ops::Range;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};

/// Values that differ by more than this factor are drawn by their logarithms.
const WIDE: f64 = 25.0;

#[derive(Clone)]
pub(super) struct Scale {
    ends: Range<f64>,
    is_logarithmic: bool,
    ticks: Vec<f64>,
}

/// `digit` times ten to the `power`, as the nearest float, which multiplying would not always give.
fn decimal(digit: i32, power: i32) -> f64 {
    format!("{digit}e{power}").parse().unwrap_or_default()
}

impl Scale {
    /// From a round number at or below the values, which are not negative, to one at or above them.
    pub(super) fn over(values: &[f64]) -> Self {
        let low = values.iter().copied().fold(f64::INFINITY, f64::min);
        let high = values.iter().copied().reduce(f64::max).filter(|&high| high > 0.0).unwrap_or(1.0);
        let is_logarithmic = low > 0.0 && high / low > WIDE;
        let power_of = |value: f64| value.log10().floor() as i32;
        let mut ticks: Vec<_> = if is_logarithmic {
            let digits: &[_] = if high / low > 500.0 { &[1] } else { &[1, 2, 5] };
            let powers = power_of(low) - 1..=power_of(high) + 1;
            powers.flat_map(|power| digits.iter().map(move |&digit| decimal(digit, power))).collect()
        } else {
            let are_whole = values.iter().all(|value| value.fract() == 0.0);
            let power = if are_whole { (power_of(high) - 1).max(0) } else { power_of(high) - 1 };
            let step = [1, 2, 5, 10].into_iter().find(|&step| decimal(step * 7, power) >= high).unwrap_or(20);
            (0..=7).map(|count| decimal(count * step, power)).collect()
        };
        ticks.truncate(ticks.partition_point(|&tick| tick < high) + 1);
        if is_logarithmic {
            ticks.drain(..ticks.partition_point(|&tick| tick <= low).saturating_sub(1));
        }
        Self { ends: ticks[0]..ticks[ticks.len() - 1], is_logarithmic, ticks }
    }

    pub(super) fn describe(&self, title: &str) -> String {
        if self.is_logarithmic { format!("{title}, log scale") } else { title.into() }
    }
}

impl Ranged for Scale {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        let [low, value, high] =
            [self.ends.start, *value, self.ends.end].map(|it| if self.is_logarithmic { it.ln() } else { it });
        start + ((value - low) / (high - low) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.clone()
    }

    fn range(&self) -> Range<f64> {
        self.ends.clone()
    }
}

#[test]
fn ticks_are_round_and_enclose_the_values() {
    let ticks = |values: &[f64]| Scale::over(values).ticks;
    assert_eq!(ticks(&[500.0, 10_000.0]), [0.0, 2000.0, 4000.0, 6000.0, 8000.0, 10_000.0]);
    assert_eq!(ticks(&[1e3, 1e6]), [1e3, 1e4, 1e5, 1e6]);
    assert_eq!(ticks(&[0.3, 12.0]), [0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0]);
    assert_eq!(ticks(&[0.0, 0.3]), [0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3]);
    assert_eq!(ticks(&[1.0, 2.0]), [0.0, 1.0, 2.0]);
    assert_eq!(ticks(&[0.0]), [0.0, 1.0]);
}
