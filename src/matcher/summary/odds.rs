//! Guesses at the share of events that have each key, and the next wider value of each.
//!
//! No event is at hand, so events are taken to have the values that the entries ask for, about as often.
//! The guesses use only arithmetic that is the same on every machine.

use hashbrown::HashMap;

use super::table::Key;
use super::topics;
use super::value::{Sort, Value, shared};
use crate::matcher::leaf::{Case, Place};
use crate::matcher::scale::Interval;

/// No key is taken to be commoner, though all entries may ask for it: some events are of another kind.
const COMMONEST: f64 = 0.5;
/// So many bytes are kept of a text after those that tell it from its neighbours.
const MARGIN: usize = 3;
/// How much commoner a text is taken to be for one letter less, and a filter for one segment less.
const FAN_OUT: f64 = 8.0;
/// The same for a widening that should let hardly anything more through.
const SLIGHT: f64 = 1.1;

pub(super) struct Guess {
    pub(super) odds: f64,
    /// Where it is [`Sort::Exists`] and so was the key, the path must be cut.
    pub(super) wider: Value,
    /// How many times commoner that is.
    pub(super) growth: f64,
}

/// Adds a guess for each key of one site. `uses` says how many entries have each.
pub(super) fn guess(keys: &[Key], uses: &[u32], guesses: &mut Vec<Guess>) {
    if keys[0].value.sort() == Sort::Ranges {
        let axes = Vec::from_iter((0..keys[0].value.ranges().count()).map(|axis| Axis::new(keys, axis)));
        return guesses.extend(keys.iter().map(|key| of_ranges(&key.value, &axes)));
    }
    let mut counts = HashMap::<&[u8], u32>::with_capacity(keys.len());
    for (key, &uses) in keys.iter().zip(uses) {
        key.value.atoms().for_each(|atom| *counts.entry(atom).or_default() += uses);
    }
    let all = counts.values().map(|&count| u64::from(count)).sum::<u64>() as f64;
    // Where few values are asked for twice, there are many more than have been asked for.
    let seen = |times| counts.values().filter(|&&count| count == times).count() as f64;
    let first = ((2.0 * seen(2) + 1.0) / (seen(1) + 1.0)).clamp(1.0 / 16.0, 1.0);
    for (at, Key { value, .. }) in keys.iter().enumerate() {
        let first = if value.sort() == Sort::Terms { first } else { 1.0 };
        let odds = match value.sort() {
            Sort::Exists => COMMONEST,
            _ => value.atoms().map(|atom| f64::from(counts[atom] - 1) + first).sum::<f64>() / all,
        };
        let neighbours = [at.wrapping_sub(1), at + 1].into_iter().filter_map(|at| keys.get(at));
        let alike = neighbours.map(|other| shared(other.value.bytes(), value.bytes())).max().unwrap_or(0);
        let (odds, (wider, growth)) = (odds.min(COMMONEST), wider_text(value, alike + MARGIN));
        let growth = if wider.sort() == Sort::Exists { f64::INFINITY } else { growth };
        guesses.push(Guess { odds, wider, growth: growth.min(1.0 / odds) });
    }
}

/// `enough` bytes of the text tell it from others.
fn wider_text(value: &Value, enough: usize) -> (Value, f64) {
    let shorter = |case, place, text: &str, enough: usize| match text.len() {
        0 => (Value::default(), f64::INFINITY),
        len if len > enough => (Value::of_needle(case, place, text, enough), SLIGHT),
        len => (Value::of_needle(case, place, text, len - 1), FAN_OUT),
    };
    match value.sort() {
        Sort::Terms if value.has_one_atom() => {
            let text = value.terms().next().map_or("", |term| term.parts().0);
            shorter(Case::AsWritten, Place::Start, text, enough)
        }
        Sort::Terms => (Value::of_common_start(value.terms()), f64::INFINITY),
        Sort::Needle(case, place @ (Place::Whole | Place::Start)) => {
            shorter(case, place, value.text(), enough)
        }
        // Their neighbours say little of where these differ.
        Sort::Needle(case, place) => shorter(case, place, value.text(), (value.text().len() / 2).max(8)),
        Sort::Filters if value.has_one_atom() => {
            (Value::of_filters(vec![topics::wider(value.text())]), FAN_OUT)
        }
        Sort::Filters => {
            let joined = value.texts().map(str::to_owned).reduce(|a, b| topics::join(&a, &b));
            (Value::of_filters(Vec::from_iter(joined)), FAN_OUT)
        }
        Sort::Exists | Sort::Ranges => (Value::default(), f64::INFINITY),
    }
}

fn of_ranges(value: &Value, axes: &[Axis]) -> Guess {
    let odds =
        |value: &Value| value.ranges().zip(axes).map(|(range, axis)| axis.share(range)).product::<f64>();
    let wider = Value::of_ranges(value.ranges().zip(axes).map(|(range, axis)| axis.wider(range)));
    let own = odds(value).min(1.0 / SLIGHT);
    let is_unbounded = wider.ranges().all(|range| range == Interval::ALL);
    match is_unbounded {
        true => Guess { odds: own, wider: Value::default(), growth: 1.0 / own },
        false => Guess { odds: own, growth: (odds(&wider) / own).max(SLIGHT), wider },
    }
}

/// The finite ends of a site's intervals on one scale, in order.
struct Axis(Vec<f64>);

impl Axis {
    /// A sample of this many ranges tells how they lie.
    const SAMPLE: usize = 128;

    fn new(keys: &[Key], axis: usize) -> Self {
        let sample = keys.iter().step_by(keys.len().div_ceil(Self::SAMPLE));
        let ranges = sample.filter_map(|key| key.value.ranges().nth(axis));
        let mut ends = Vec::from_iter(ranges.flat_map(|it| [it.low, it.high]).filter(|end| end.is_finite()));
        ends.sort_unstable_by(f64::total_cmp);
        Self(ends)
    }

    /// Where the number lies among the ends, from 0 to 1.
    fn place(&self, number: f64) -> f64 {
        let above = self.0.partition_point(|&end| end < number);
        let within = match (self.0.get(above.wrapping_sub(1)), self.0.get(above)) {
            (Some(low), Some(high)) => ((number / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0)).min(1.0),
            _ => f64::from(u8::from(number > f64::NEG_INFINITY && (above == 0 || number == f64::INFINITY))),
        };
        (above as f64 + within) / (self.0.len() + 1) as f64
    }

    fn share(&self, range: Interval) -> f64 {
        let least = 1.0 / (self.0.len() * self.0.len() + 2) as f64;
        (self.place(range.high) - self.place(range.low)).max(least)
    }

    /// Moves the ends out to multiples of a power of two, so that ranges which are alike become the same.
    fn wider(&self, range: Interval) -> Interval {
        let (len, width) = (self.0.len(), range.high - range.low);
        let spread = if len == 0 { 0.0 } else { self.0[len * 3 / 4] - self.0[len / 4] };
        let size = if width.is_finite() { (width / 4.0).max(spread / 16384.0) } else { spread / 16.0 };
        const EXPONENT: u64 = 0x7FF << 52;
        let first = f64::from_bits(if size.is_normal() { size } else { 1.0 }.to_bits() & EXPONENT);
        let rounded = std::iter::successors(Some(first), |step| Some(step * 2.0)).take(64).map(|step| {
            range.hull(Interval {
                low: (range.low / step).floor() * step,
                high: (range.high / step).ceil() * step,
            })
        });
        { rounded }.find(|&wider| wider != range).unwrap_or(Interval::ALL)
    }
}
