//! One measurement, and the figures that are reported of it.

use super::measure::Repeat;
use super::{Axis, EngineName, Measurement, Point};

pub(crate) struct Row {
    pub(crate) point: Point,
    pub(crate) engine: EngineName,
    pub(crate) measurement: Measurement,
}

/// A figure, with the least and the greatest that the repeats gave.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Figure {
    pub(super) median: f64,
    pub(super) low: f64,
    pub(super) high: f64,
}

impl Figure {
    fn of(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        let (&low, &high) = values.first().zip(values.last())?;
        Some(Self { median: values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]), low, high })
    }

    fn once(value: f64) -> Option<Self> {
        Some(Self { median: value, low: value, high: value }).filter(|_| value.is_finite())
    }
}

pub(super) struct Measure {
    /// In CSV and JSON, and in the names of plots.
    pub(super) key: &'static str,
    /// In the table. It leaves out those that have none.
    pub(super) heading: Option<&'static str>,
    /// Beside a plot's axis. Those that have none are not drawn.
    pub(super) title: Option<&'static str>,
    pub(super) of: fn(&Row) -> Option<Figure>,
}

const fn measure(
    key: &'static str,
    heading: &'static str,
    title: &'static str,
    of: fn(&Row) -> Option<Figure>,
) -> Measure {
    const fn given(text: &'static str) -> Option<&'static str> {
        if text.is_empty() { None } else { Some(text) }
    }
    Measure { key, heading: given(heading), title: given(title), of }
}

#[rustfmt::skip]
pub(super) const MEASURES: [Measure; 18] = [
    measure("events_per_s", "events/s", "events a second", |row| row.repeated(|r| Some(r.events_per_s))),
    measure("spread_percent", "spread %", "", Row::spread),
    measure("p50_us", "p50 µs", "median time of an event (µs)", |row| row.repeated(|r| Some(r.p50_us))),
    measure("p99_us", "p99 µs", "99th percentile of an event (µs)", |row| row.repeated(|r| Some(r.p99_us))),
    measure("parse_us", "parse µs", "time to parse (µs)", |row| row.repeated(|r| r.parse_us)),
    measure("entail_us", "entail µs", "time to entail (µs)", |row| row.repeated(|r| r.entail_us)),
    measure("match_us", "match µs", "time to match (µs)", |row| row.repeated(|r| r.match_us)),
    measure("load_s", "load s", "time to load (s)", |row| Figure::once(row.measurement.load.as_secs_f64())),
    measure("memory_mb", "MB", "memory (MB)", |row| Figure::once(row.measurement.memory?.resident as f64 / 1e6)),
    measure("peak_memory_mb", "", "", |row| Figure::once(row.measurement.memory?.peak as f64 / 1e6)),
    measure("bytes_per_subscription", "", "", Row::bytes_per_subscription),
    measure("matches_per_event", "matches", "matches an event", |row| row.per_event(row.measurement.counts.matches)),
    measure("candidates_per_event", "", "", |row| row.per_event(row.measurement.counts.candidates?)),
    measure("candidates_per_match", "cand/match", "candidates for each match", Row::candidates_per_match),
    measure("events_measured", "events", "", |row| Figure::once(row.measurement.counts.events as f64)),
    measure("undecided", "", "", |row| Figure::once(row.measurement.counts.undecided as f64)),
    measure("delegated", "", "", |row| Figure::once(row.measurement.delegated as f64)),
    measure("differences", "wrong", "", |row| Figure::once(row.measurement.verdict.as_ref()?.differences as f64)),
];

impl Row {
    fn repeated(&self, value: fn(&Repeat) -> Option<f64>) -> Option<Figure> {
        Figure::of(self.measurement.repeats.iter().map(value).collect::<Option<_>>()?)
    }

    fn spread(&self) -> Option<Figure> {
        let Figure { median, low, high } = self.repeated(|repeat| Some(repeat.events_per_s))?;
        Figure::once(100.0 * (high - low) / median).filter(|_| self.measurement.repeats.len() > 1)
    }

    fn per_event(&self, total: usize) -> Option<Figure> {
        Figure::once(total as f64 / self.measurement.counts.events as f64)
    }

    fn bytes_per_subscription(&self) -> Option<Figure> {
        Figure::once(self.measurement.memory?.resident as f64 / self.point.value(Axis::Subscriptions)?)
    }

    fn candidates_per_match(&self) -> Option<Figure> {
        let counts = &self.measurement.counts;
        Figure::once(counts.candidates? as f64 / counts.matches as f64)
    }

    /// How its answers differ from the index's.
    pub(crate) fn disagreement(&self) -> Option<String> {
        let verdict = self.measurement.verdict.as_ref()?;
        let (count, first) = (verdict.differences, verdict.first.as_ref()?);
        Some(format!("its answers differ from the index's in {count} places; first, {first}"))
    }

    /// What a reader of its figures should know.
    pub(crate) fn caveats(&self) -> impl Iterator<Item = String> {
        let (undecided, delegated) = (self.measurement.counts.undecided, self.measurement.delegated);
        let caveats = [
            (undecided, "times a subscription could not be decided; those are not compared"),
            (delegated, "subscriptions have a form that it lacks, and ran on the reference engine"),
        ];
        caveats.into_iter().filter(|&(count, _)| count > 0).map(|(count, text)| format!("{count} {text}"))
    }
}

#[test]
fn a_figure_is_the_median_of_the_repeats() {
    assert_eq!(Figure::of(vec![9.0, 1.0, 2.0]), Some(Figure { median: 2.0, low: 1.0, high: 9.0 }));
    assert_eq!(Figure::of(vec![4.0, 1.0, 2.0, 9.0]).map(|figure| figure.median), Some(3.0));
    assert_eq!(Figure::of(Vec::new()), None);
}
