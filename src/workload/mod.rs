//! Seeded workloads of four kinds, for `triplewire bench` and the benchmarks.
//!
//! Each event and each subscription is a function of the seed, the parameters and its own number.
//! So a million subscriptions need no memory, and a smaller set is the start of a larger one.
//!
//! ```
//! use triplewire::workload::{Kind, Parameter, Workload};
//!
//! let workload = Workload::new(Kind::Flat, 1, &[(Parameter::Events, 10.0)])?;
//! assert_eq!(workload.events().len(), 10);
//! assert!(workload.query(999_999).contains("ASK"));
//! # Ok::<(), triplewire::workload::ParameterError>(())
//! ```

mod draws;
mod graphs;
mod orders;
mod parameters;
pub(crate) mod random;
mod taxonomy;
mod telemetry;
#[cfg(test)]
mod tests;
mod text;

#[doc(hidden)]
pub use crate::lift::{Libxml2Alone, libxslt_alone};
use draws::Draws;
use graphs::Graphs;
use orders::Orders;
use parameters::Values;
pub use parameters::{Kind, Parameter, ParameterError};
use telemetry::Telemetry;
pub use telemetry::{Condition, Test};

/// An ontology, some events, and as many subscriptions as are asked for.
pub struct Workload {
    values: Values,
    draws: Draws,
    generator: Generator,
}

enum Generator {
    Telemetry(Telemetry),
    Orders(Orders),
    Graphs(Graphs),
}

impl Workload {
    /// Parameters that are not given have the kind's defaults.
    pub fn new(kind: Kind, seed: u64, parameters: &[(Parameter, f64)]) -> Result<Self, ParameterError> {
        let values = Values::new(kind, parameters)?;
        let draws = Draws::new(seed, &values);
        let generator = match kind {
            Kind::Exact | Kind::Flat => Generator::Telemetry(Telemetry::new(kind == Kind::Flat, &values)),
            Kind::Orders => Generator::Orders(Orders::new(&values)),
            Kind::Graphs => Generator::Graphs(Graphs::new(&values, &draws)),
        };
        Ok(Self { values, draws, generator })
    }

    /// Every parameter that its kind has, given or not.
    pub fn parameters(&self) -> impl Iterator<Item = (Parameter, f64)> {
        self.values.0.iter().map(|(&parameter, &value)| (parameter, value))
    }

    /// In Turtle.
    pub fn ontology(&self) -> String {
        match &self.generator {
            Generator::Telemetry(_) => String::new(),
            Generator::Orders(orders) => orders.ontology(),
            Generator::Graphs(graphs) => graphs.ontology(),
        }
    }

    /// That of each event: `application/json` or `application/n-quads`.
    pub fn media_type(&self) -> &'static str {
        match self.generator {
            Generator::Telemetry(_) => "application/json",
            Generator::Orders(_) | Generator::Graphs(_) => "application/n-quads",
        }
    }

    /// The events, each a document of its own.
    pub fn events(&self) -> impl ExactSizeIterator<Item = String> {
        (0..self.draws.events()).map(|number| match &self.generator {
            Generator::Telemetry(telemetry) => telemetry.event(&self.draws, number),
            Generator::Orders(orders) => orders.event(&self.draws, number),
            Generator::Graphs(graphs) => graphs.event(&self.draws, number),
        })
    }

    /// The SPARQL `ASK` of a subscription.
    pub fn query(&self, number: u64) -> String {
        match &self.generator {
            Generator::Telemetry(telemetry) => telemetry.query(&self.draws, number),
            Generator::Orders(orders) => orders.query(&self.draws, number),
            Generator::Graphs(graphs) => graphs.query(&self.draws, number),
        }
    }

    /// The same subscription as conditions on different fields, which must all hold. Only `exact`
    /// and `flat` have this form.
    pub fn conditions(&self, number: u64) -> Option<Vec<Condition>> {
        match &self.generator {
            Generator::Telemetry(telemetry) => Some(telemetry.conditions(&self.draws, number)),
            Generator::Orders(_) | Generator::Graphs(_) => None,
        }
    }
}
