//! The functions and aggregates that a lowered query calls back.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, LazyLock};

use oxrdf::{Literal, NamedNode, Term};
use oxsdatatypes::DateTime;
use spareval::{AggregateFunctionAccumulator, QueryEvaluator};

use super::budget::{held, spend};
use super::dataset::{bytes, seal, unseal};
use crate::pattern::expression::{Accumulator, Aggregate, BYTES_FOR_A_STEP, Context, Expr, Item, sort_key};
use crate::pattern::function;

// `spareval` passes nothing to a function but its arguments.
thread_local! {
    static EXPRESSIONS: RefCell<Arc<[(Expr, u64)]>> = RefCell::default();
    static NOW: RefCell<Option<Term>> = const { RefCell::new(None) };
    static NUMBERS: Cell<u64> = const { Cell::new(0) };
}

/// The evaluator, with this thread set to run the query that has these expressions.
pub(super) fn evaluator(
    expressions: &Arc<[(Expr, u64)]>,
    event_time: Option<Term>,
) -> &'static QueryEvaluator {
    static EVALUATOR: LazyLock<QueryEvaluator> = LazyLock::new(build);
    EXPRESSIONS.set(Arc::clone(expressions));
    NOW.set(event_time);
    NUMBERS.set(0);
    &EVALUATOR
}

fn build() -> QueryEvaluator {
    type Finish = fn(Item<'_>) -> Option<Term>;
    let functions: [(_, Finish); 3] = [
        (function::VALUE, |item| Some(seal(item.term().to_rdf()))),
        (function::TRUTH, |item| Some(Literal::from(item.truth()?).into())),
        (function::SORT_KEY, |item| Some(Literal::from(sort_key(&item)).into())),
    ];
    let aggregates = [
        (function::SUM, Aggregate::Sum),
        (function::AVERAGE, Aggregate::Average),
        (function::MIN, Aggregate::Min),
        (function::MAX, Aggregate::Max),
    ];
    let mut evaluator = QueryEvaluator::new();
    for (name, finish) in functions {
        evaluator = evaluator.with_custom_function(NamedNode::new_unchecked(name), move |arguments| {
            let [Term::Literal(number), inputs @ ..] = arguments else { return None };
            let row = Row(inputs.iter().map(item).collect());
            EXPRESSIONS.with_borrow(|all| {
                let (expression, steps) = all.get(number.value().parse::<usize>().ok()?)?;
                spend(*steps);
                let value = expression.value(&row)?;
                spend(value.term().text.len() as u64 / 256);
                finish(value)
            })
        });
    }
    let pass = |steps| {
        spend(steps);
        Some(Literal::from(true).into())
    };
    evaluator = evaluator
        .with_custom_function(NamedNode::new_unchecked(function::PASS), move |_| pass(1))
        .with_custom_function(NamedNode::new_unchecked(function::SCAN), move |_| pass(1 + held() / 8))
        .with_custom_function(NamedNode::new_unchecked(function::KEEP), |arguments| {
            let [kept, Term::Literal(more)] = arguments else { return None };
            spend(8 + (bytes(kept.as_ref()) + more.value().parse::<u64>().ok()?) / BYTES_FOR_A_STEP);
            Some(kept.clone())
        });
    for (name, aggregate) in aggregates {
        evaluator = evaluator.with_custom_aggregate_function(NamedNode::new_unchecked(name), move || {
            Box::new(Group(Accumulator::new(aggregate)))
        });
    }
    evaluator
}

/// None for what stands in for an unbound variable.
fn item(sealed: &Term) -> Option<Item<'static>> {
    let is_unbound =
        matches!(sealed, Term::Literal(literal) if literal.datatype().as_str() == function::UNBOUND);
    (!is_unbound).then(|| unseal(sealed.as_ref()).into())
}

struct Row(Vec<Option<Item<'static>>>);

impl Context for Row {
    fn input(&self, number: usize) -> Option<Item<'_>> {
        let term = self.0.get(number)?.as_ref()?.term();
        spend(1 + term.text.len() as u64 / 256);
        Some(term.into())
    }

    fn spend(&self, steps: u64) {
        spend(steps);
    }

    /// The event's time, so that bindings come out the same whenever they are read.
    fn now(&self) -> Option<Item<'static>> {
        NOW.with_borrow_mut(|now| {
            Some(Term::as_ref(now.get_or_insert_with(|| Literal::from(DateTime::now()).into())).into())
        })
    }

    fn fresh_number(&self) -> u64 {
        NUMBERS.replace(NUMBERS.get() + 1)
    }
}

struct Group(Accumulator);

impl AggregateFunctionAccumulator for Group {
    fn accumulate(&mut self, element: Term) {
        if let Some(item) = item(&element) {
            spend(4 + self.0.cost(&item));
            self.0.add(item);
        }
    }

    fn finish(&mut self) -> Option<Term> {
        Some(seal(self.0.finish()?.term().to_rdf()))
    }
}
