//! The kinds of workload, and the numbers that shape them.

use std::collections::BTreeMap;
use std::fmt;

/// A family of workloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Flat JSON, and tests of equality.
    Exact,
    /// The same, with ranges.
    Flat,
    /// Nested RDF with a taxonomy, and joins, unions, negation and text.
    Orders,
    /// Structure alone.
    Graphs,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Exact, Self::Flat, Self::Orders, Self::Graphs];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Flat => "flat",
            Self::Orders => "orders",
            Self::Graphs => "graphs",
        }
    }

    /// The parameters that it has, with their defaults.
    fn defaults(self) -> BTreeMap<Parameter, f64> {
        use Parameter::*;
        let own: &[_] = match self {
            Self::Exact | Self::Flat => &[(EventArcs, 13.0)],
            Self::Orders => &[(Classes, 4681.0), (Depth, 4.0)],
            Self::Graphs => &[
                (EventVertices, 50.0),
                (EventArcs, 55.0),
                (PatternVertices, 10.0),
                (PatternArcs, 11.0),
                (Classes, 10.0),
                (Properties, 10.0),
                (Depth, 2.0),
                (MatchRate, 0.00001),
                (Skew, 0.0),
            ],
        };
        let common = [(Events, 1000.0), (MatchRate, 0.0), (Overlap, 0.0), (Skew, 0.7)];
        common.iter().chain(own).copied().collect()
    }
}

/// A number that shapes a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Parameter {
    /// How many events there are.
    Events,
    /// The vertices of an event.
    EventVertices,
    /// The arcs of an event, apart from those to classes. In JSON, its fields.
    EventArcs,
    /// The vertices of a pattern.
    PatternVertices,
    /// The arcs of a pattern, apart from those to classes.
    PatternArcs,
    /// The classes in the hierarchy.
    Classes,
    /// The properties that arcs have.
    Properties,
    /// The steps from the lowest class to the highest.
    Depth,
    /// The share of the subscriptions that each event is made to match. Others match by chance.
    MatchRate,
    /// The share of the subscriptions whose first half is one of a few common stems.
    Overlap,
    /// The exponent of Zipf's law for popular values. At 0 all are equally likely.
    Skew,
}

impl Parameter {
    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Events => "events",
            Self::EventVertices => "event-vertices",
            Self::EventArcs => "event-arcs",
            Self::PatternVertices => "pattern-vertices",
            Self::PatternArcs => "pattern-arcs",
            Self::Classes => "classes",
            Self::Properties => "properties",
            Self::Depth => "depth",
            Self::MatchRate => "match-rate",
            Self::Overlap => "overlap",
            Self::Skew => "skew",
        }
    }

    fn check(self, value: f64) -> Result<(), ParameterError> {
        let (low, high) = match self {
            Self::Events | Self::Classes | Self::Properties => (1.0, 1e7),
            Self::EventVertices => (2.0, 1e5),
            Self::EventArcs => (1.0, 2e5),
            // With its classes, a pattern stays within the 1,000 triple patterns that a query may have.
            Self::PatternVertices => (2.0, 300.0),
            Self::PatternArcs => (1.0, 600.0),
            Self::Depth => (0.0, 1000.0),
            Self::MatchRate | Self::Overlap => (0.0, 1.0),
            Self::Skew => (0.0, 10.0),
        };
        let is_count = !matches!(self, Self::MatchRate | Self::Overlap | Self::Skew);
        if (low..=high).contains(&value) && !(is_count && value.fract() != 0.0) {
            return Ok(());
        }
        let number = if is_count { "a whole number" } else { "a number" };
        Err(ParameterError(format!("{self} must be {number} from {low} to {high}, not {value}")))
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A parameter that a workload lacks, or a value that it cannot have.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ParameterError(String);

/// A value for each parameter of one kind, and for no other.
pub(super) struct Values(pub(super) BTreeMap<Parameter, f64>);

impl Values {
    pub(super) fn new(kind: Kind, given: &[(Parameter, f64)]) -> Result<Self, ParameterError> {
        use Parameter::*;
        let mut values = Self(kind.defaults());
        for &(parameter, value) in given {
            if !values.0.contains_key(&parameter) {
                let names: Vec<_> = values.0.keys().map(|parameter| parameter.name()).collect();
                let (kind, names) = (kind.name(), names.join(", "));
                return Err(ParameterError(format!(
                    "the workload {kind} has no parameter {parameter}; it has {names}"
                )));
            }
            parameter.check(value)?;
            values.0.insert(parameter, value);
        }
        let is_given = |wanted| given.iter().any(|&(parameter, _)| parameter == wanted);
        if kind == Kind::Graphs {
            for (vertices, arcs) in [(EventVertices, EventArcs), (PatternVertices, PatternArcs)] {
                let count = values.count(vertices);
                if !is_given(arcs) {
                    values.0.insert(arcs, (count + count / 10) as f64);
                }
                values.require(arcs, count - 1, format_args!("to connect {count} {vertices}"))?;
            }
        }
        if matches!(kind, Kind::Exact | Kind::Flat) {
            values.require(EventArcs, 13, format_args!("for the fields of a reading"))?;
        } else {
            if !is_given(Depth) {
                values.0.insert(Depth, values.get(Depth).min(values.get(Classes) - 1.0));
            }
            let depth = values.count(Depth);
            values.require(Classes, depth + 1, format_args!("for a depth of {depth}"))?;
        }
        Ok(values)
    }

    fn require(&self, parameter: Parameter, least: usize, why: fmt::Arguments) -> Result<(), ParameterError> {
        match self.count(parameter) {
            count if count >= least => Ok(()),
            count => Err(ParameterError(format!("{parameter} must be at least {least} {why}, not {count}"))),
        }
    }

    pub(super) fn get(&self, parameter: Parameter) -> f64 {
        self.0[&parameter]
    }

    pub(super) fn count(&self, parameter: Parameter) -> usize {
        self.get(parameter) as usize
    }
}
