//! Matching events against many patterns at once. No I/O, and no async.

mod answer;
mod dataset;
mod evaluate;
mod reference;

use std::fmt;
use std::sync::Arc;

pub use answer::{Answer, Bindings};
pub use evaluate::EvaluationError;
use evaluate::{DEFAULT_STEP_BUDGET, Evaluation};
use reference::Reference;

use crate::lift::{Event, LiftError};
use crate::ontology::Ontology;
use crate::pattern::Pattern;

/// How a [`Matcher`] finds its answers. The answers are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Engine {
    /// The shared arc index, with AND-OR trees.
    #[default]
    Index,
    /// Each query in turn on a general SPARQL evaluator: slow, and simple enough to trust.
    Reference,
}

/// The outcome of matching one event. It keeps its memory, so keep one for each thread.
#[derive(Default)]
pub struct Matches {
    ids: Vec<u64>,
    failures: Vec<(u64, EvaluationError)>,
}

impl Matches {
    /// The numbers of the patterns that matched, each once, in no order.
    pub fn ids(&self) -> &[u64] {
        &self.ids
    }

    /// The patterns that could not be decided on this event.
    pub fn failures(&self) -> &[(u64, EvaluationError)] {
        &self.failures
    }
}

impl fmt::Debug for Matches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Matches").field("ids", &self.ids).field("failures", &self.failures).finish()
    }
}

/// A pattern that is ready for [`Matcher::insert_compiled`].
pub(crate) struct Compiled(Pattern);

/// A set of patterns, each under a number of the caller's choice.
///
/// Any number of threads may match, insert and remove at once. A change that has returned applies
/// to every match that starts later.
pub struct Matcher {
    ontology: Arc<Ontology>,
    budget: u64,
    reference: Reference,
}

impl Matcher {
    /// An empty matcher on the index.
    pub fn new(ontology: impl Into<Arc<Ontology>>) -> Self {
        Self::with_engine(ontology, Engine::Index)
    }

    /// An empty matcher on the given engine.
    pub fn with_engine(ontology: impl Into<Arc<Ontology>>, _engine: Engine) -> Self {
        Self { ontology: ontology.into(), budget: DEFAULT_STEP_BUDGET, reference: Reference::default() }
    }

    /// The ontology that events are entailed with.
    pub fn ontology(&self) -> &Arc<Ontology> {
        &self.ontology
    }

    /// The number of patterns.
    pub fn len(&self) -> usize {
        self.reference.len()
    }

    /// Whether there is no pattern.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds a pattern, in place of any that had its number.
    pub fn insert(&self, number: u64, pattern: &Pattern) {
        self.insert_compiled(number, self.compile(pattern));
    }

    /// The costly half of [`Matcher::insert`], which takes no lock.
    pub(crate) fn compile(&self, pattern: &Pattern) -> Compiled {
        Compiled(pattern.clone())
    }

    pub(crate) fn insert_compiled(&self, number: u64, compiled: Compiled) {
        self.reference.insert(number, compiled.0);
    }

    /// Removes a pattern, and says whether it was there.
    pub fn remove(&self, number: u64) -> bool {
        self.reference.remove(number)
    }

    /// Fills in `matches` with the patterns that the event matches.
    ///
    /// It fails only if the event's entailments or its `tw:source` graph go past a limit.
    pub fn matches(&self, event: &mut Event, matches: &mut Matches) -> Result<(), LiftError> {
        matches.ids.clear();
        matches.failures.clear();
        self.reference.matches(&self.ontology, self.budget, event, matches)
    }

    /// What a pattern gives on an event: its rows, its graph, or whether it holds. Its topic is not tested.
    pub fn answer(&self, pattern: &Pattern, event: &mut Event) -> Result<Answer, EvaluationError> {
        answer_within(pattern, event, &self.ontology, self.budget)
    }
}

impl fmt::Debug for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Matcher").field("patterns", &self.len()).finish_non_exhaustive()
    }
}

/// [`Matcher::answer`] under any ontology, such as that of a stored event's time.
#[cfg(feature = "server")]
pub(crate) fn answer(
    pattern: &Pattern,
    event: &mut Event,
    ontology: &Ontology,
) -> Result<Answer, EvaluationError> {
    answer_within(pattern, event, ontology, DEFAULT_STEP_BUDGET)
}

fn answer_within(
    pattern: &Pattern,
    event: &mut Event,
    ontology: &Ontology,
    budget: u64,
) -> Result<Answer, EvaluationError> {
    let Some(query) = pattern.query() else { return Ok(Answer::Boolean(true)) };
    event.prepare(ontology, query.graphs).map_err(EvaluationError::from_cause)?;
    Evaluation { query, event: event.graph(), ontology, budget }.answer()
}
