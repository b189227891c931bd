//! Running a whole query on one event with `spareval`: for the remainder, for bindings, and as the
//! reference that the index is tested against.

use hashbrown::HashMap;
use oxrdf::{BlankNode, NamedOrBlankNode, Term, Triple};
use spareval::{QueryEvaluationError, QueryResults};
use spargebra::algebra::GraphPattern;

use super::answer::{Answer, Bindings};
use super::budget::{self, Stop, steps_for};
use super::callbacks;
use super::dataset::{self, Dataset};
use crate::graph::{self, Graph, GraphName, TermId, vocab};
use crate::ontology::Ontology;
use crate::pattern::{Lowered, Query};

/// A pattern that could not be decided on an event. It neither matched nor missed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EvaluationError(String);

impl EvaluationError {
    pub(super) fn stopped(why: Stop, steps: u64) -> Self {
        const HINT: &str = "look for triple patterns that share no variable, a very long join, a regular \
                            expression that can match in very many ways, or a very large result";
        Self(match why {
            Stop::OutOfSteps => {
                format!(
                    "the pattern went over its budget of {steps} steps on this event (`limits.steps`); {HINT}"
                )
            }
            Stop::OutOfMemory => format!("the pattern went over its budget of memory on this event; {HINT}"),
            Stop::Panicked => "the SPARQL evaluator failed on this pattern and event".into(),
        })
    }

    pub(super) fn from_cause(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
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
            let algebra = lowered.as_ask.as_ref().unwrap_or(&lowered.algebra);
            self.run(lowered, algebra, &mut 0, |results| match results {
                QueryResults::Boolean(holds) => Ok(holds),
                QueryResults::Solutions(mut rows) => Ok(rows.next().transpose()?.is_some()),
                QueryResults::Graph(mut triples) => Ok(triples.next().transpose()?.is_some()),
            })
        })
    }

    pub(super) fn answer(&self) -> Result<Answer, EvaluationError> {
        self.counted_answer().0
    }

    /// The answer, and the steps that it took.
    pub(super) fn counted_answer(&self) -> (Result<Answer, EvaluationError>, u64) {
        let (query, mut spent) = (self.query, 0);
        (query.with_stack(|| self.answer_of(query.lowered(), is_ordered(query.pattern()), &mut spent)), spent)
    }

    fn steps(&self, ontology: Option<&Graph>) -> u64 {
        steps_for(self.event, self.budget) + ontology.map_or(0, |graph| steps_for(graph, 0))
    }

    fn answer_of(
        &self,
        lowered: &Lowered,
        keep_order: bool,
        spent: &mut u64,
    ) -> Result<Answer, EvaluationError> {
        self.run(lowered, &lowered.algebra, spent, |results| match results {
            QueryResults::Boolean(holds) => Ok(Answer::Boolean(holds)),
            QueryResults::Solutions(solutions) => {
                let variables = solutions.variables().to_vec();
                // A row takes room even where it binds nothing.
                let rows = solutions
                    .inspect(|_| budget::spend(2 + 2 * variables.len() as u64))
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
        spent: &mut u64,
        read: impl FnOnce(QueryResults<'_>) -> Result<T, QueryEvaluationError>,
    ) -> Result<T, EvaluationError> {
        let ontology = self.query.reads_ontology.then(|| self.ontology.closed()).transpose();
        let dataset = Dataset {
            event: self.event,
            needs: self.query.needs,
            ontology: ontology.map_err(EvaluationError::from_cause)?,
        };
        let steps = self.steps(dataset.ontology);
        let evaluator = callbacks::evaluator(&lowered.expressions, self.event_time());
        let mut left = steps;
        budget::expect_rows(lowered.width);
        let outcome = budget::within(&mut left, || {
            budget::spend(lowered.steps_to_plan);
            read(evaluator.prepare(algebra).execute(dataset)?)
        });
        *spent = steps - left;
        outcome.map_err(|why| EvaluationError::stopped(why, steps))?.map_err(EvaluationError::from_cause)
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
