//! Guesses at the share of events that have each key, and the next wider value of each.
//!
//! No event is at hand, so events are taken to have the values that the entries ask for, about as often.
//! The guesses use only arithmetic that is the same on every machine.

use super::table::Key;
use super::topics;
use super::value::{Sort, Value, shared};
use crate::matcher::leaf::{Case, Place};
use crate::matcher::scale::Interval;

/// No key is taken to be commoner, though all entries may ask for it: some events are of another kind.
const COMMONEST: f64 = 0.5;
/// So many bytes are kept of a text after those that it shares with a neighbour.
const MARGIN: usize = 4;
/// The index finds a word by no more bytes than this.
const ENOUGH_OF_A_WORD: usize = 8;
/// How much commoner a text is taken to be for one letter less, and a filter for one segment less.
const FAN_OUT: f64 = 8.0;
/// The same for a widening that should let hardly anything more through.
pub(super) const SLIGHT: f64 = 1.1;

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
    let texts = Texts::new(keys, uses);
    guesses.extend(
        keys.iter().zip(&texts.of_keys).map(|(key, &(at, asked))| texts.guess(&key.value, at, asked)),
    );
}

/// The distinct texts of a site's atoms, in order.
struct Texts<'a> {
    texts: Vec<&'a [u8]>,
    /// How many entries ask for the texts before each, and then for them all.
    before: Vec<f64>,
    /// How many bytes each has in common with the one before, and then 0.
    shared: Vec<usize>,
    all: f64,
    /// For each key: the place of one of its texts, and the counts of them all, each less its [`Texts::doubt`].
    of_keys: Vec<(usize, f64)>,
}

impl<'a> Texts<'a> {
    fn new(keys: &'a [Key], uses: &[u32]) -> Self {
        let mut atoms = Vec::with_capacity(keys.len());
        for (at, key) in keys.iter().enumerate() {
            atoms.extend(key.value.atoms().map(|atom| (atom.get(1..).unwrap_or_default(), at)));
        }
        atoms.sort_by_key(|&(text, _)| text);
        let runs = Vec::from_iter(atoms.chunk_by(|a, b| a.0 == b.0));
        let counts = runs.iter().map(|run| run.iter().map(|&(_, key)| f64::from(uses[key])).sum::<f64>());
        let counts = Vec::from_iter(counts);
        let (doubt, mut of_keys) = (Self::doubt(&counts), vec![(0, 0.0); keys.len()]);
        for (at, run) in runs.iter().enumerate() {
            run.iter().for_each(|&(_, key)| of_keys[key] = (at, of_keys[key].1 + counts[at] - doubt));
        }
        let texts = Vec::from_iter(runs.iter().map(|run| run[0].0));
        let between = texts.windows(2).map(|pair| shared(pair[0], pair[1]));
        let shared = [0].into_iter().chain(between).chain([0]).collect();
        let mut before = vec![0.0];
        counts.iter().enumerate().for_each(|(at, count)| before.push(before[at] + count));
        Self { all: before[texts.len()], texts, before, shared, of_keys }
    }

    /// Where few texts are asked for twice, there are many more than have been asked for (Good and Turing).
    fn doubt(counts: &[f64]) -> f64 {
        let seen = |times| counts.iter().filter(|&&count| count == times).count() as f64;
        1.0 - ((2.0 * seen(2.0) + 1.0) / (seen(1.0) + 1.0)).clamp(1.0 / 32.0, 1.0)
    }

    /// The most bytes that a text has in common with another.
    fn alike(&self, at: usize) -> usize {
        self.shared[at].max(self.shared[at + 1])
    }

    /// The share of events whose text starts with so many bytes of this one.
    fn starting(&self, at: usize, len: usize) -> f64 {
        let known = len.min(self.alike(at));
        let (start, mut first, mut end) = (&self.texts[at][..known], at, at + 1);
        if self.shared[first] >= known {
            first = self.texts[..at].partition_point(|text| *text < start);
        }
        if self.shared[end] >= known {
            end += self.texts[end..].partition_point(|text| text.starts_with(start));
        }
        let own = self.before[at + 1] - self.before[at];
        let others = self.before[end] - self.before[first] - own;
        (own - 1.0 + others.max(1.0) * rarity(len - known)) / self.all
    }

    fn guess(&self, value: &Value, at: usize, asked: f64) -> Guess {
        let own = asked / self.all;
        let cut = |case, place, text: &str, enough: usize| match text.len() {
            0 => Value::default(),
            len => Value::of_needle(case, place, text, enough.min(len - 1)),
        };
        let enough = self.alike(at) + MARGIN;
        let (odds, wider) = match value.sort() {
            Sort::Terms if value.has_one_atom() => {
                let text = value.terms().next().map_or("", |term| term.parts().0);
                (own, cut(Case::AsWritten, Place::Start, text, enough))
            }
            Sort::Terms => (own, Value::of_common_start(value.terms())),
            Sort::Needle(case, Place::Whole) => (own, cut(case, Place::Whole, value.text(), enough)),
            Sort::Needle(case, Place::Start) => {
                (self.starting(at, value.text().len()), cut(case, Place::Start, value.text(), enough))
            }
            // Its neighbours say little of where such a needle differs.
            Sort::Needle(case, place) => {
                let len = value.text().len();
                (own.max(rarity(len - 1)), cut(case, place, value.text(), (len / 2).max(ENOUGH_OF_A_WORD)))
            }
            Sort::Filters if value.has_one_atom() => {
                (own, Value::of_filters(vec![topics::wider(value.text())]))
            }
            Sort::Filters => {
                let joined = value.texts().map(str::to_owned).reduce(|a, b| topics::join(&a, &b));
                (own, Value::of_filters(Vec::from_iter(joined)))
            }
            Sort::Exists | Sort::Ranges => (COMMONEST, Value::default()),
        };
        let (odds, kept) = (odds.min(COMMONEST), wider.bytes().len().saturating_sub(1));
        let wider_odds = match wider.sort() {
            Sort::Needle(_, Place::Start) => self.starting(at, kept),
            Sort::Needle(..) => rarity(kept - 1),
            Sort::Filters => self.starting(at, kept - 1).max(odds * FAN_OUT),
            _ => 1.0,
        };
        // A few texts say little of what others there are.
        let least = SLIGHT + FAN_OUT / self.all;
        Guess { odds, wider, growth: (wider_odds / odds).max(least).min(1.0 / odds) }
    }
}

/// The share of texts that go on with so many given bytes.
fn rarity(bytes: usize) -> f64 {
    (0..bytes.min(ENOUGH_OF_A_WORD)).fold(1.0, |share, _| share / FAN_OUT)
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
        let mut rounded = std::iter::successors(Some(first), |step| Some(step * 2.0)).take(64).map(|step| {
            range.hull(Interval {
                low: (range.low / step).floor() * step,
                high: (range.high / step).ceil() * step,
            })
        });
        rounded.find(|&wider| wider != range).unwrap_or(Interval::ALL)
    }
}
