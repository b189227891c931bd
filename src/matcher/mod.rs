//! Matching events against many patterns at once. No I/O, and no async.

mod answer;
mod budget;
mod callbacks;
mod compile;
mod dataset;
mod evaluate;
#[cfg(feature = "server")]
mod explain;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod index;
mod indexed;
mod key;
mod leaf;
mod lock;
mod reference;
mod remainder;
mod scale;
#[cfg(feature = "server")]
mod summary;
mod term_set;
mod tree;
#[cfg(feature = "server")]
mod walk;

use std::fmt;
use std::sync::Arc;

pub use answer::{Answer, Bindings};
pub(crate) use budget::DEFAULT_STEP_BUDGET;
#[cfg(feature = "server")]
pub(crate) use budget::within_steps;
use evaluate::Evaluation;
pub use evaluate::EvaluationError;
#[cfg(feature = "server")]
pub(crate) use explain::{Explainer, Explanation, Outline, is_unprintable};
use indexed::Indexed;
use reference::Reference;
#[cfg(feature = "server")]
pub(crate) use summary::{Summarizer, Summary};
#[cfg(feature = "mesh")]
pub(crate) use summary::{SummaryDigest, SummaryIndex, Wanted};
#[cfg(feature = "server")]
pub(crate) use walk::rows_by_walking;

use crate::graph::Needs;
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
    outcome: index::Outcome,
    scratch: index::Scratch,
    /// The graphs that the last event needed.
    needs: Needs,
}

impl Matches {
    /// The numbers of the patterns that matched, each once, in no order.
    pub fn ids(&self) -> &[u64] {
        &self.outcome.ids
    }

    /// The patterns that could not be decided on this event.
    pub fn failures(&self) -> &[(u64, EvaluationError)] {
        &self.outcome.failures
    }

    /// The time that each pattern took outside the index. One that the index decided is not listed.
    #[cfg(feature = "server")]
    pub(crate) fn spent(&self) -> &[(u64, std::time::Duration)] {
        &self.outcome.spent
    }

    /// How many candidates the index offered. The reference engine has none.
    pub(crate) fn candidates(&self) -> usize {
        self.outcome.candidates
    }
}

impl fmt::Debug for Matches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Matches")
            .field("ids", &self.ids())
            .field("failures", &self.failures())
            .field("candidates", &self.candidates())
            .finish()
    }
}

/// A pattern that is ready for [`Matcher::insert_compiled`].
pub(crate) struct Compiled {
    pattern: Pattern,
    /// Absent if it was made for the reference engine.
    plan: Option<compile::Plan>,
}

enum Backend {
    Index(Box<Indexed>),
    Reference(Reference),
}

/// A set of patterns, each under a number of the caller's choice.
///
/// It keeps no history, so a pattern's slices are empty and its `once` holds nothing back.
///
/// Any number of threads may match, insert and remove at once. A change that has returned applies
/// to every match that starts later.
pub struct Matcher {
    ontology: Arc<Ontology>,
    budget: u64,
    sets: compile::Sets,
    backend: Backend,
}

impl Matcher {
    /// An empty matcher on the index.
    pub fn new(ontology: impl Into<Arc<Ontology>>) -> Self {
        Self::with_engine(ontology, Engine::Index)
    }

    /// An empty matcher on the given engine.
    pub fn with_engine(ontology: impl Into<Arc<Ontology>>, engine: Engine) -> Self {
        let backend = match engine {
            Engine::Index => Backend::Index(Box::default()),
            Engine::Reference => Backend::Reference(Reference::default()),
        };
        Self { ontology: ontology.into(), budget: DEFAULT_STEP_BUDGET, sets: Default::default(), backend }
    }

    /// Sets the steps that one pattern may take on one event, beside 200 for each of its triples.
    /// A pattern that needs more is among the [failures](Matches::failures). The default is 20 million.
    #[must_use]
    pub fn step_budget(self, steps: u64) -> Self {
        Self { budget: steps, ..self }
    }

    /// The ontology that events are entailed with.
    pub fn ontology(&self) -> &Arc<Ontology> {
        &self.ontology
    }

    /// The number of patterns.
    pub fn len(&self) -> usize {
        match &self.backend {
            Backend::Index(index) => index.len(),
            Backend::Reference(reference) => reference.len(),
        }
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
        let plan = matches!(self.backend, Backend::Index(_)).then(|| self.plan(pattern));
        Compiled { pattern: pattern.clone(), plan }
    }

    fn plan(&self, pattern: &Pattern) -> compile::Plan {
        let Self { ontology, sets, budget, .. } = self;
        compile::compile(pattern, &compile::Background { ontology, sets, budget: *budget })
    }

    pub(crate) fn insert_compiled(&self, number: u64, compiled: Compiled) {
        let Compiled { pattern, plan } = compiled;
        match &self.backend {
            Backend::Index(index) => {
                index.insert(number, &plan.unwrap_or_else(|| self.plan(&pattern)), &self.ontology)
            }
            Backend::Reference(reference) => reference.insert(number, pattern),
        }
    }

    /// Removes a pattern, and says whether it was there.
    pub fn remove(&self, number: u64) -> bool {
        match &self.backend {
            Backend::Index(index) => index.remove(number),
            Backend::Reference(reference) => reference.remove(number),
        }
    }

    /// Fills in `matches` with the patterns that the event matches.
    ///
    /// It fails only if the event's entailments or its `tw:source` graph go past a limit.
    pub fn matches(&self, event: &mut Event, matches: &mut Matches) -> Result<(), LiftError> {
        matches.outcome.ids.clear();
        matches.outcome.failures.clear();
        matches.outcome.spent.clear();
        matches.outcome.candidates = 0;
        match &self.backend {
            Backend::Index(index) => index.matches(&self.ontology, self.budget, event, matches),
            Backend::Reference(reference) => reference.matches(&self.ontology, self.budget, event, matches),
        }
    }

    /// What a pattern gives on an event: its rows, its graph, or whether it holds. Only its `sparql` is tested.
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
pub(crate) fn answer_within(
    pattern: &Pattern,
    event: &mut Event,
    ontology: &Ontology,
    budget: u64,
) -> Result<Answer, EvaluationError> {
    let Some(query) = pattern.query() else { return Ok(Answer::Boolean(true)) };
    event.prepare(ontology, query.needs).map_err(EvaluationError::from_cause)?;
    Evaluation { query, event: event.graph(), ontology, budget }.answer()
}

/// The same, unless the query has no solution.
pub(crate) fn answer_if_holds(
    pattern: &Pattern,
    event: &mut Event,
    ontology: &Ontology,
    budget: u64,
) -> Result<Option<Answer>, EvaluationError> {
    let answer = answer_within(pattern, event, ontology, budget)?;
    let holds = match (&answer, pattern.query()) {
        (Answer::Boolean(holds), _) => *holds,
        (Answer::Rows(rows), _) => !rows.is_empty(),
        (Answer::Graph(graph), Some(query)) if graph.is_empty() => {
            Evaluation { query, event: event.graph(), ontology, budget }.holds()?
        }
        (Answer::Graph(_), _) => true,
    };
    Ok(holds.then_some(answer))
}
