//! Subscriptions, and the one pattern form that they compile to.

mod algebra;
pub(crate) mod expression;
mod joins;
mod limits;
mod lower;
mod mend;
mod paths;
pub(crate) mod regex;
mod replay;
mod scan;
mod sparql;
mod subscription;
mod survey;

use std::sync::Arc;

#[cfg(feature = "server")]
pub(crate) use algebra::{Part, operands};
pub(crate) use limits::PatternLimits;
pub(crate) use lower::{Lowered, function};
pub(crate) use paths::can_be_empty;
pub(crate) use replay::Replay;
pub(crate) use sparql::Query;
pub use subscription::{Subscription, SubscriptionError};

/// What a [`Subscription`] asks of an event, checked and parsed.
#[derive(Clone, Debug)]
pub struct Pattern {
    topic: Option<String>,
    query: Option<Arc<Query>>,
    warnings: Vec<String>,
}

impl Pattern {
    /// What is legal in the pattern but unlikely to be meant.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether a match has more to tell: the rows of a `SELECT`, or the graph of a `CONSTRUCT`.
    pub fn has_answer(&self) -> bool {
        self.query.as_ref().is_some_and(|query| !query.is_ask())
    }

    /// A `SELECT` that is made from part of this pattern's query, and has its base IRI.
    pub(crate) fn part(&self, pattern: spargebra::algebra::GraphPattern) -> Result<Self, String> {
        let base_iri = self.query.as_ref().and_then(|query| query.algebra.base_iri().cloned());
        let query =
            Query::new("", spargebra::Query::Select { dataset: None, pattern, base_iri }, &mut Vec::new())?;
        Ok(Self { topic: None, query: Some(Arc::new(query)), warnings: Vec::new() })
    }

    pub(crate) fn topic(&self) -> Option<&str> {
        self.topic.as_deref()
    }

    pub(crate) fn query(&self) -> Option<&Arc<Query>> {
        self.query.as_ref()
    }
}
