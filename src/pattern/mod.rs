//! Subscriptions, and the one pattern form that they compile to.

mod algebra;
mod diagnosis;
mod dialect;
pub(crate) mod expression;
pub(crate) mod filter;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod joins;
mod knownow;
mod limits;
mod login;
mod lower;
mod mend;
mod meter;
mod once;
mod paths;
mod place;
pub(crate) mod regex;
mod replay;
mod scan;
mod sending;
mod slice;
mod sparql;
mod subscription;
mod survey;
pub(crate) mod template;

use std::borrow::Cow;
use std::sync::Arc;

#[cfg(feature = "server")]
pub(crate) use algebra::{Part, operands};
pub(crate) use dialect::Condition;
use filter::Filters;
pub(crate) use knownow::{KnowNow, Label};
pub(crate) use limits::PatternLimits;
#[cfg(feature = "server")]
pub(crate) use login::Login;
pub(crate) use lower::{Lowered, function};
pub(crate) use once::Once;
pub(crate) use paths::can_be_empty;
pub(crate) use replay::Replay;
#[cfg(feature = "server")]
pub(crate) use sending::{Format, MESH_SCHEME};
pub(crate) use sending::{Onward, Route};
#[cfg(feature = "server")]
pub(crate) use slice::Signature;
pub(crate) use slice::Slicing;
pub(crate) use sparql::Query;
pub use subscription::{Subscription, SubscriptionError};
use template::Transformer;

/// What a [`Subscription`] asks of an event, checked and parsed.
#[derive(Clone, Debug)]
pub struct Pattern {
    topic: Option<String>,
    /// All must hold. That of `sparql` is the last.
    conditions: Vec<Condition>,
    warnings: Vec<String>,
    transform: Option<Arc<Transformer>>,
    filters: Option<Arc<Filters>>,
    once: Option<Arc<Once>>,
    slices: Option<Arc<[Slicing]>>,
    is_otherwise: bool,
    onward: Onward,
    is_sent: bool,
    is_local: bool,
    route: Option<Arc<Route>>,
    /// If its subscription has the key `knownow`: when that expires.
    knownow_until: Option<i64>,
}

impl Pattern {
    fn of(query: Query) -> Self {
        let conditions = vec![Condition::sparql(query)];
        Self {
            topic: None,
            conditions,
            warnings: Vec::new(),
            transform: None,
            filters: None,
            once: None,
            slices: None,
            is_otherwise: false,
            onward: Onward::Read,
            is_sent: false,
            is_local: false,
            route: None,
            knownow_until: None,
        }
    }

    /// What is legal in the pattern but unlikely to be meant.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether a match has more to tell: the rows of a `SELECT`, or the graph of a `CONSTRUCT`.
    pub(crate) fn has_answer(&self) -> bool {
        self.query().is_some_and(|query| !query.is_ask())
    }

    /// A `SELECT` that is made from part of this pattern's query, and has its base IRI.
    pub(crate) fn part(&self, pattern: spargebra::algebra::GraphPattern) -> Result<Self, String> {
        let base_iri = self.query().and_then(|query| query.algebra.base_iri().cloned());
        let mut query =
            Query::new("", spargebra::Query::Select { dataset: None, pattern, base_iri }, &mut Vec::new())?;
        query.declare(self.query().into_iter().flat_map(|whole| whole.slice_graphs()));
        Ok(Self::of(query))
    }

    pub(crate) fn topic(&self) -> Option<&str> {
        self.topic.as_deref()
    }

    pub(crate) fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    /// That of the key `sparql`, which alone has an answer.
    pub(crate) fn query(&self) -> Option<&Arc<Query>> {
        self.conditions.last().filter(|last| last.is_sparql()).map(|last| &last.query)
    }

    /// Why a new subscription may not have it, though a stored one may.
    fn flaw(&self) -> Option<&str> {
        let keys = self.slices().iter().flat_map(Slicing::queries).chain(self.once().map(|once| &once.key));
        keys.chain([self]).find_map(|pattern| pattern.query()?.flaw.as_deref())
    }

    pub(crate) fn transform(&self) -> Option<&Transformer> {
        self.transform.as_deref()
    }

    pub(crate) fn stylesheet(&self) -> Option<&str> {
        if let Some(Transformer::Xslt(text)) = self.transform() { Some(text) } else { None }
    }

    /// Whether a match gives a document in place of the event's.
    fn makes_a_document(&self) -> bool {
        self.transform.is_some() || self.query().is_some_and(|query| query.is_construct())
    }

    pub(crate) fn filters(&self) -> Option<&Arc<Filters>> {
        self.filters.as_ref()
    }

    pub(crate) fn once(&self) -> Option<&Once> {
        self.once.as_deref()
    }

    /// In the order of their names.
    pub(crate) fn slices(&self) -> &[Slicing] {
        self.slices.as_deref().unwrap_or_default()
    }

    /// Whether it takes only what no rule of its owner and topic takes.
    pub(crate) fn is_otherwise(&self) -> bool {
        self.is_otherwise
    }

    /// Whether a match is only a candidate, which is decided on what came before it.
    pub(crate) fn has_candidates(&self) -> bool {
        self.once.is_some() || self.slices.is_some() || self.is_otherwise
    }

    /// What a matcher is given to find the candidates: it holds wherever this could, whatever the slices hold.
    pub(crate) fn trigger(&self) -> Cow<'_, Self> {
        if self.slices.is_none() || self.query().is_none() {
            return Cow::Borrowed(self);
        }
        let mut trigger = self.clone();
        trigger.conditions.iter_mut().for_each(|condition| condition.is_loose = condition.is_sparql());
        Cow::Owned(trigger)
    }

    #[cfg(feature = "server")]
    pub(crate) fn onward(&self) -> &Onward {
        &self.onward
    }

    /// Whether its subscription has a `to`.
    pub(crate) fn is_sent(&self) -> bool {
        self.is_sent
    }

    /// Whether that is a topic.
    pub(crate) fn is_local(&self) -> bool {
        self.is_local
    }

    pub(crate) fn route(&self) -> Option<&Arc<Route>> {
        self.route.as_ref()
    }

    pub(crate) fn knownow_until(&self) -> Option<i64> {
        self.knownow_until
    }

    /// Whether a notification is more than the event as it was published.
    pub(crate) fn shapes_notifications(&self) -> bool {
        self.has_answer() || self.transform.is_some()
    }
}
