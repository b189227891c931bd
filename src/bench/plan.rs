//! From the flags' values to the points that are measured: every combination of them.

use super::sweep::{MOST_POINTS, Sweep};
use crate::workload::{Kind, Parameter, Workload};

const DEFAULT_SUBSCRIPTIONS: u64 = 10_000;

/// Something that can be swept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Axis {
    Seed,
    Workload(Parameter),
    Subscriptions,
    Threads,
}

impl Axis {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Seed => "seed",
            Self::Workload(parameter) => parameter.name(),
            Self::Subscriptions => "subscriptions",
            Self::Threads => "threads",
        }
    }
}

/// Where events and subscriptions come from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Generated(Kind),
    /// The user's files, with how many of each they hold.
    Files {
        subscriptions: usize,
        events: usize,
    },
}

/// One workload, with one value on each of its axes.
#[derive(Clone)]
pub(crate) struct Point {
    pub(crate) origin: Origin,
    /// Defaults included, in the order of the axes.
    pub(super) values: Vec<(Axis, f64)>,
    /// Those of the values that differ between the points.
    pub(super) swept: Vec<(Axis, f64)>,
}

/// Every point is checked here, so that a long run cannot end on a bad flag.
pub(crate) fn points(origins: &[Origin], sweeps: &[(Axis, Sweep)]) -> Result<Vec<Point>, String> {
    let count = sweeps.iter().fold(origins.len(), |count, (_, sweep)| count.saturating_mul(sweep.0.len()));
    if count > MOST_POINTS {
        return Err(format!("the sweeps have more than {MOST_POINTS} combinations"));
    }
    let mut combinations = vec![Vec::new()];
    for (axis, Sweep(values)) in sweeps {
        let extended =
            |start: Vec<_>| values.iter().map(move |&value| [&start[..], &[(*axis, value)]].concat());
        combinations = combinations.into_iter().flat_map(extended).collect();
    }
    let point = |origin, given: &Vec<_>| {
        let swept = given.iter().zip(sweeps).filter(|(_, (_, sweep))| sweep.0.len() > 1);
        Ok(Point {
            origin,
            values: complete(origin, given)?,
            swept: swept.map(|(&value, _)| value).collect(),
        })
    };
    origins.iter().flat_map(|&origin| combinations.iter().map(move |given| point(origin, given))).collect()
}

fn complete(origin: Origin, given: &[(Axis, f64)]) -> Result<Vec<(Axis, f64)>, String> {
    const EVENTS: Axis = Axis::Workload(Parameter::Events);
    let whole = |axis: Axis, default: u64, low: u64, high: u64| {
        let value = value_of(given, axis).unwrap_or(default as f64);
        match value.fract() == 0.0 && (low as f64..=high as f64).contains(&value) {
            true => Ok((axis, value)),
            false => Err(format!("{} must be a whole number from {low} to {high}, not {value}", axis.name())),
        }
    };
    let mut values = vec![whole(Axis::Threads, 1, 1, 1024)?];
    match origin {
        Origin::Generated(kind) => {
            let workload = Workload::new(kind, 0, &parameters(given)).map_err(|error| error.to_string())?;
            values.extend(workload.parameters().map(|(parameter, value)| (Axis::Workload(parameter), value)));
            values.push(whole(Axis::Seed, 1, 0, u32::MAX.into())?);
            values.push(whole(Axis::Subscriptions, DEFAULT_SUBSCRIPTIONS, 1, 1_000_000_000)?);
        }
        Origin::Files { subscriptions, events } => {
            let allowed = [Axis::Subscriptions, EVENTS, Axis::Threads];
            if let Some((axis, _)) = given.iter().find(|(axis, _)| !allowed.contains(axis)) {
                let name = axis.name();
                return Err(format!(
                    "files have no parameter {name}; they have subscriptions, events, threads"
                ));
            }
            for (axis, all) in [(Axis::Subscriptions, subscriptions as u64), (EVENTS, events as u64)] {
                values.push(whole(axis, all, 1, all).map_err(|cause| format!("with these files, {cause}"))?);
            }
        }
    }
    values.sort_by_key(|&(axis, _)| axis);
    Ok(values)
}

fn value_of(values: &[(Axis, f64)], wanted: Axis) -> Option<f64> {
    values.iter().find(|(axis, _)| *axis == wanted).map(|&(_, value)| value)
}

fn parameters(values: &[(Axis, f64)]) -> Vec<(Parameter, f64)> {
    let parameter = |&(axis, value)| match axis {
        Axis::Workload(parameter) => Some((parameter, value)),
        _ => None,
    };
    values.iter().filter_map(parameter).collect()
}

impl Point {
    pub(crate) fn workload_name(&self) -> &'static str {
        match self.origin {
            Origin::Generated(kind) => kind.name(),
            Origin::Files { .. } => "files",
        }
    }

    /// Tells it from the other points, as `graphs classes=10` does.
    pub(crate) fn label(&self) -> String {
        let swept = self.swept.iter().map(|(axis, value)| format!(" {}={value}", axis.name()));
        swept.fold(self.workload_name().to_owned(), |label, part| label + &part)
    }

    pub(super) fn value(&self, axis: Axis) -> Option<f64> {
        value_of(&self.values, axis)
    }

    pub(crate) fn count(&self, axis: Axis) -> usize {
        self.value(axis).unwrap_or_default() as usize
    }

    pub(super) fn parameters(&self) -> Vec<(Parameter, f64)> {
        parameters(&self.values)
    }
}
