//! Running a whole query on one event with `spareval`: for the remainder, for bindings, and as the
//! reference that the index is tested against.

use std::panic::{AssertUnwindSafe, catch_unwind};

use hashbrown::HashMap;
use oxrdf::{BlankNode, NamedOrBlankNode, Term, Triple};
use spareval::{QueryEvaluationError, QueryResults};
use spargebra::algebra::GraphPattern;

use super::answer::{Answer, Bindings};
use super::callbacks;
use super::dataset::{self, Dataset, OutOfSteps};
use crate::graph::{self, Graph, GraphName, TermId, vocab};
use crate::ontology::Ontology;
use crate::pattern::{Lowered, Query};

/// The steps that one pattern may take on one event, unless the matcher is given another number.
pub(crate) const DEFAULT_STEP_BUDGET: u64 = 20_000_000;
/// Steps that are added to the budget for each triple, so that a large event alone never exhausts it.
const STEPS_FOR_A_TRIPLE: u64 = 200;
/// The same for each byte of its terms, so that a long text can be delivered a few times.
const STEPS_FOR_A_BYTE: u64 = 2;

/// A pattern that could not be decided on an event. It neither matched nor missed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EvaluationError(String);

impl EvaluationError {
    pub(super) fn over_budget(steps: u64) -> Self {
        Self(format!(
            "the pattern went over its budget of {steps} steps on this event (`limits.steps`); \
             look for triple patterns that share no variable, a very long join, or a very large result"
        ))
    }

    pub(super) fn from_cause(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// The steps that one pattern may take on this event.
pub(super) fn steps_for(graph: &Graph, budget: u64) -> u64 {
    let triples: usize = GraphName::ALL.iter().map(|&name| graph.arcs(name).pushed().len()).sum();
    budget.saturating_add(
        triples as u64 * STEPS_FOR_A_TRIPLE + graph.terms.text_len() as u64 * STEPS_FOR_A_BYTE,
    )
}

/// A query, ready to run on an event whose graphs were prepared for it.
pub(super) struct Evaluation<'a> {
    pub(super) query: &'a Query,
    pub(super) event: &'a Graph,
    pub(super) ontology: &'a Ontology,
    pub(super) budget: u64,
}

impl Evaluation<'_> {
    /// Whether the query has a solution. A `CONSTRUCT` may have one and still build no triple.
    pub(super) fn holds(&self) -> Result<bool, EvaluationError> {
        self.query.with_stack(|| {
            let lowered = self.query.lowered();
            self.run(lowered, lowered.as_ask.as_ref().unwrap_or(&lowered.algebra), |results| match results {
                QueryResults::Boolean(holds) => Ok(holds),
                QueryResults::Solutions(mut rows) => Ok(rows.next().transpose()?.is_some()),
                QueryResults::Graph(mut triples) => Ok(triples.next().transpose()?.is_some()),
            })
        })
    }

    pub(super) fn answer(&self) -> Result<Answer, EvaluationError> {
        self.query.with_stack(|| self.answer_of(self.query.lowered(), is_ordered(self.query.pattern())))
    }

    /// The answer, and the steps that it took.
    pub(super) fn counted_answer(&self) -> (Result<Answer, EvaluationError>, u64) {
        let steps = self.steps(self.query.reads_ontology.then(|| self.ontology.closed().ok()).flatten());
        dataset::set_steps(steps);
        let answer = self.answer();
        (answer, steps - dataset::steps_left())
    }

    fn steps(&self, ontology: Option<&Graph>) -> u64 {
        steps_for(self.event, self.budget) + ontology.map_or(0, |graph| steps_for(graph, 0))
    }

    fn answer_of(&self, lowered: &Lowered, keep_order: bool) -> Result<Answer, EvaluationError> {
        self.run(lowered, &lowered.algebra, |results| match results {
            QueryResults::Boolean(holds) => Ok(Answer::Boolean(holds)),
            QueryResults::Solutions(solutions) => {
                let variables = solutions.variables().to_vec();
                let rows = solutions
                    .map(|row| Ok(row?.values().to_vec()))
                    .collect::<Result<_, QueryEvaluationError>>()?;
                let mut bindings = Bindings { variables, rows };
                if !keep_order {
                    bindings.sort();
                }
                Ok(Answer::Rows(bindings))
            }
            QueryResults::Graph(triples) => {
                // A template repeats its constants and variables without asking the dataset.
                let pay = |triple: &Triple| {
                    let Triple { subject, predicate, object } = triple;
                    [subject.as_ref().into(), predicate.as_ref().into(), object.as_ref()]
                        .into_iter()
                        .for_each(dataset::pay_to_deliver)
                };
                let triples = triples.map(|triple| triple.inspect(pay));
                Ok(Answer::Graph(n_triples(triples.collect::<Result<_, _>>()?)))
            }
        })
    }

    fn run<T>(
        &self,
        lowered: &Lowered,
        algebra: &spargebra::Query,
        read: impl FnOnce(QueryResults<'_>) -> Result<T, QueryEvaluationError>,
    ) -> Result<T, EvaluationError> {
        let ontology = self.query.reads_ontology.then(|| self.ontology.closed()).transpose();
        let dataset = Dataset { event: self.event, ontology: ontology.map_err(EvaluationError::from_cause)? };
        let steps = self.steps(dataset.ontology);
        let evaluator = callbacks::evaluator(&lowered.expressions, self.event_time());
        dataset::set_steps(steps);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            dataset::spend(lowered.steps_to_plan);
            read(evaluator.prepare(algebra).execute(dataset)?)
        }));
        match outcome {
            Ok(result) => result.map_err(EvaluationError::from_cause),
            Err(payload) if payload.is::<OutOfSteps>() => Err(EvaluationError::over_budget(steps)),
            Err(_) => {
                Err(EvaluationError::from_cause("the SPARQL evaluator failed on this pattern and event"))
            }
        }
    }

    fn event_time(&self) -> Option<Term> {
        let time = self.event.terms.find(graph::Term::iri(vocab::tw::TIME))?;
        let mut envelope = self.event.arcs(GraphName::Envelope).pushed().iter();
        envelope.find(|arc| (arc.s, arc.p) == (TermId::THIS, time)).map(|arc| self.event.terms.to_rdf(arc.o))
    }
}

fn is_ordered(pattern: &GraphPattern) -> bool {
    match pattern {
        GraphPattern::OrderBy { .. } => true,
        GraphPattern::Slice { inner, .. }
        | GraphPattern::Distinct { inner }
        | GraphPattern::Reduced { inner } => is_ordered(inner),
        GraphPattern::Project { inner, .. } => matches!(**inner, GraphPattern::OrderBy { .. }),
        _ => false,
    }
}

/// Sorted lines, with blank nodes numbered as they come, since the evaluator labels new ones at random.
fn n_triples(triples: Vec<Triple>) -> String {
    let mut labels: HashMap<BlankNode, usize> = HashMap::new();
    let mut relabel = |node: &mut BlankNode| {
        let next = labels.len();
        *node = BlankNode::new_unchecked(format!("n{}", labels.entry(node.clone()).or_insert(next)));
    };
    let mut lines = Vec::with_capacity(triples.len());
    for mut triple in triples {
        if let NamedOrBlankNode::BlankNode(node) = &mut triple.subject {
            relabel(node);
        }
        if let Term::BlankNode(node) = &mut triple.object {
            relabel(node);
        }
        lines.push(format!("{triple} .\n"));
    }
    lines.sort_unstable();
    lines.dedup();
    lines.concat()
}
