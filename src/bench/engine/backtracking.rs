//! The plain way: for each subscription in turn, a depth-first search for its arcs in the event.
//! Nothing is shared between subscriptions, and nothing is remembered.

use super::goals::{self, Goal, Goals, Place, Test};
use crate::graph::topic::topic_matches;
use crate::graph::value::{Operand, Value, compare};
use crate::graph::{Graph, GraphName, Kind, Term, TermId, Triple};
use crate::lift::Event;
use crate::pattern::Pattern;

/// The arcs that one subscription may try on one event.
const STEP_BUDGET: u64 = 20_000_000;

#[derive(Default)]
pub(super) struct Backtracking {
    subscriptions: Vec<Entry>,
}

struct Entry {
    number: u64,
    topic: Option<Box<str>>,
    goals: Option<Goals>,
}

impl Backtracking {
    /// False if the query has a form that this engine does not take.
    pub(super) fn insert(&mut self, number: u64, pattern: &Pattern) -> bool {
        if pattern.conditions().iter().any(|condition| !condition.is_sparql()) {
            return false;
        }
        let goals = match pattern.query().map(|query| query.with_stack(|| goals::compile(query.pattern()))) {
            Some(None) => return false,
            goals => goals.flatten(),
        };
        self.subscriptions.push(Entry { number, topic: pattern.topic().map(Box::from), goals });
        true
    }

    /// Adds to `ids`, and returns the subscriptions that only the reference engine can decide on this event.
    pub(super) fn matches(&self, event: &Event, ids: &mut Vec<u64>) -> Vec<u64> {
        let mut search = Search { graph: event.graph(), bound: Vec::new(), steps_left: 0 };
        let covers = |filter| event.topic().is_some_and(|topic| topic_matches(filter, topic));
        let mut undecided = Vec::new();
        for entry in self.subscriptions.iter().filter(|entry| entry.topic.as_deref().is_none_or(covers)) {
            match entry.goals.as_ref().map_or(Some(true), |goals| search.holds(goals)) {
                Some(true) => ids.push(entry.number),
                Some(false) => {}
                None => undecided.push(entry.number),
            }
        }
        undecided
    }
}

/// Its methods give `None` when they give up: on a rare datatype, or past the budget.
struct Search<'a> {
    graph: &'a Graph,
    bound: Vec<Option<TermId>>,
    steps_left: u64,
}

impl<'a> Search<'a> {
    fn holds(&mut self, goals: &Goals) -> Option<bool> {
        self.bound.clear();
        self.bound.resize(goals.variables, None);
        self.steps_left = STEP_BUDGET;
        any(&goals.alternatives, |goals| self.solve(goals))
    }

    /// Leaves the variables as it found them.
    fn solve(&mut self, goals: &[Goal]) -> Option<bool> {
        match goals.split_first() {
            None => Some(true),
            Some((Goal::Test(test), rest)) => Some(self.passes(test)? && self.solve(rest)?),
            Some((Goal::Arc(places), rest)) => self.try_arcs(places, rest),
        }
    }

    fn try_arcs(&mut self, places: &[Place; 3], rest: &[Goal]) -> Option<bool> {
        let mut known = [None; 3];
        for (known, place) in known.iter_mut().zip(places) {
            *known = self.id(place);
            if known.is_none() && matches!(place, Place::Constant(_)) {
                return Some(false);
            }
        }
        let arcs = self.graph.arcs(GraphName::Default);
        let (run, is_backward) = match known {
            [Some(s), Some(p), _] => (arcs.forward().along(s, p), false),
            [Some(s), None, _] => (arcs.forward().from(s), false),
            [None, Some(p), Some(o)] => (arcs.backward().along(o, p), true),
            _ => (arcs.forward().all(), false),
        };
        any(run, |&triple| {
            self.steps_left = self.steps_left.checked_sub(1)?;
            let Triple { s, p, o } = if is_backward { triple.reversed() } else { triple };
            let fits = places.iter().zip(known).zip([s, p, o]).all(|((place, known), id)| match place {
                Place::Variable(variable) => *self.bound[*variable].get_or_insert(id) == id,
                Place::Constant(_) => known == Some(id),
            });
            let found = fits && self.solve(rest)?;
            for (place, known) in places.iter().zip(known) {
                if let Place::Variable(variable) = place {
                    self.bound[*variable] = known;
                }
            }
            Some(found)
        })
    }

    fn passes(&mut self, test: &Test) -> Option<bool> {
        match test {
            Test::Compare(a, operator, b) => {
                let (left, right) = (self.operand(a)?, self.operand(b)?);
                let is_same = match left.term.kind {
                    Kind::Blank => self.id(a) == self.id(b),
                    kind => kind == right.term.kind && left.term.text == right.term.text,
                };
                compare(&left, *operator, &right, is_same)
            }
            Test::Text(text, holds, part) => match (self.operand(text)?.term, self.operand(part)?.term) {
                (_, part) if part.kind != Kind::String => None,
                (text, part) => {
                    Some(matches!(text.kind, Kind::String | Kind::Lang) && holds(lexical(text), part.text))
                }
            },
            Test::All(tests) => Some(!any(tests, |test| Some(!self.passes(test)?))?),
            Test::Any(tests) => any(tests, |test| self.passes(test)),
            Test::Exists { wanted, alternatives } => {
                Some(any(alternatives, |goals| self.solve(goals))? == *wanted)
            }
        }
    }

    fn id(&self, place: &Place) -> Option<TermId> {
        match place {
            Place::Variable(variable) => self.bound[*variable],
            Place::Constant(constant) => self.graph.terms.find_hashed(constant.term.as_term(), constant.hash),
        }
    }

    fn operand<'p>(&self, place: &'p Place) -> Option<Operand<'p>>
    where
        'a: 'p,
    {
        Some(match place {
            Place::Variable(variable) => {
                let term = self.graph.terms.get(self.bound[*variable]?);
                Operand { term, value: Value::of(term) }
            }
            Place::Constant(constant) => Operand { term: constant.term.as_term(), value: constant.value },
        })
    }
}

fn lexical(term: Term<'_>) -> &str {
    if term.kind == Kind::Lang { term.parts().0 } else { term.text }
}

fn any<T>(items: &[T], mut holds: impl FnMut(&T) -> Option<bool>) -> Option<bool> {
    for item in items {
        if holds(item)? {
            return Some(true);
        }
    }
    Some(false)
}
