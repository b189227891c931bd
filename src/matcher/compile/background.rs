//! Working out conditions on `tw:ontology` when subscribing, since no event can change them.
//!
//! A block of triples, paths and filters in that graph becomes the set of its solutions, cut down to
//! the variables that the rest of the pattern has too.

use std::cell::Cell;
use std::sync::{Arc, Weak};

use hashbrown::HashMap;
use oxrdf::{BlankNode, NamedNode, Variable};
use parking_lot::Mutex;
use smallvec::smallvec;
use spargebra::algebra::GraphPattern;
use spargebra::term::TermPattern;

use super::formula::{Formula, Var, Vars};
use crate::graph::{Graph, GraphName, OwnedTerm, vocab};
use crate::matcher::answer::Answer;
use crate::matcher::budget::steps_for;
use crate::matcher::evaluate::Evaluation;
use crate::matcher::leaf::Test;
use crate::matcher::term_set::TermSet;
use crate::ontology::Ontology;
use crate::pattern::expression::{Expr, Input};
use crate::pattern::{Query, can_be_empty};

/// A block with more solutions than this is left to the remainder.
const MAX_ROWS: usize = 1_000_000;

/// A pattern in `tw:ontology` whose solutions bind all its variables, whatever is around it.
#[derive(Debug)]
pub(super) struct Block {
    /// Blank nodes are variables here, named by their order, so that equal blocks are equal.
    pattern: GraphPattern,
    variables: Vec<Variable>,
}

impl Block {
    /// The block, and what each of its variables is in the pattern. `in_exists` says that the
    /// variables may be replaced by terms that the ontology does not have.
    pub(super) fn of(pattern: &GraphPattern, in_exists: bool) -> Option<(Self, Vec<&TermPattern>)> {
        let mut ends = Vec::new();
        collect_ends(pattern, in_exists, &mut ends)?;
        let mut block = Self { pattern: pattern.clone(), variables: Vec::new() };
        let variable = |(at, end): (usize, &&TermPattern)| match end {
            TermPattern::Variable(variable) => variable.clone(),
            _ => Variable::new_unchecked(format!("blank#{at}")),
        };
        block.variables = ends.iter().enumerate().map(variable).collect();
        let place = |node: &BlankNode| {
            ends.iter().position(|end| matches!(end, TermPattern::BlankNode(it) if it == node))
        };
        name_blanks(&mut block.pattern, &|node| place(node).map(|at| block.variables[at].clone()));
        Some((block, ends))
    }
}

/// Lists the distinct variables and blank nodes. None if the pattern is no block.
fn collect_ends<'q>(
    pattern: &'q GraphPattern,
    in_exists: bool,
    ends: &mut Vec<&'q TermPattern>,
) -> Option<()> {
    let is_open = |end: &TermPattern| matches!(end, TermPattern::Variable(_) | TermPattern::BlankNode(_));
    let mut add = |end: &'q TermPattern| ends.extend((is_open(end) && !ends.contains(&end)).then_some(end));
    match pattern {
        GraphPattern::Bgp { patterns } => patterns.iter().try_for_each(|triple| {
            [&triple.subject, &triple.object].into_iter().for_each(&mut add);
            matches!(triple.predicate, spargebra::term::NamedNodePattern::NamedNode(_)).then_some(())
        }),
        GraphPattern::Path { subject, path, object } => {
            [subject, object].into_iter().for_each(add);
            (!(in_exists && can_be_empty(path) && is_open(subject) && is_open(object))).then_some(())
        }
        GraphPattern::Join { left, right } => {
            [left, right].into_iter().try_for_each(|side| collect_ends(side, in_exists, ends))
        }
        GraphPattern::Filter { expr, inner } => {
            let mut own = Vec::new();
            collect_ends(inner, in_exists, &mut own)?;
            own.iter().copied().for_each(add);
            let expression = Expr::new(expr, None, &mut |input| {
                let Input::Variable(variable) = input else { return None };
                own.iter().position(|end| matches!(end, TermPattern::Variable(it) if it == variable))
            });
            expression?.is_pure_and_small().then_some(())
        }
        _ => None,
    }
}

fn name_blanks(pattern: &mut GraphPattern, name: &impl Fn(&BlankNode) -> Option<Variable>) {
    let rename = |end: &mut TermPattern| {
        if let TermPattern::BlankNode(node) = end
            && let Some(variable) = name(node)
        {
            *end = variable.into();
        }
    };
    match pattern {
        GraphPattern::Bgp { patterns } => {
            patterns.iter_mut().flat_map(|it| [&mut it.subject, &mut it.object]).for_each(rename)
        }
        GraphPattern::Path { subject, object, .. } => [subject, object].into_iter().for_each(rename),
        GraphPattern::Join { left, right } => {
            [left, right].into_iter().for_each(|side| name_blanks(side, name))
        }
        GraphPattern::Filter { inner, .. } => name_blanks(inner, name),
        _ => {}
    }
}

/// The sets that live patterns hold, by their origins.
#[derive(Default)]
pub(in crate::matcher) struct Sets(Mutex<HashMap<[u8; 32], Weak<TermSet>>>);

pub(in crate::matcher) struct Background<'a> {
    pub(in crate::matcher) ontology: &'a Ontology,
    pub(in crate::matcher) sets: &'a Sets,
    pub(in crate::matcher) budget: u64,
}

impl Background<'_> {
    /// Replaces each block by tests of its sets. Once the blocks together have taken a budget, the rest
    /// are left to the remainder.
    pub(super) fn resolve(&self, formula: &mut Formula) {
        let steps = self.ontology.closed().map_or(0, |graph| steps_for(graph, self.budget));
        Resolver { background: self, steps_left: Cell::new(steps) }.resolve(formula);
    }
}

struct Resolver<'a> {
    background: &'a Background<'a>,
    steps_left: Cell<u64>,
}

impl Resolver<'_> {
    fn resolve(&self, formula: &mut Formula) {
        let mut mentions = Vec::new();
        formula.each_leaf(&mut |leaf| mentions.extend(leaf.vars()));
        mentions.sort_unstable();
        let is_shared =
            |var: Var| mentions.get(mentions.partition_point(|&other| other < var) + 1) == Some(&var);
        formula.each_leaf(&mut |leaf| {
            if let Formula::Background(vars, block) = leaf {
                let shared = vars.iter().copied().zip(&block.variables).filter(|&(var, _)| is_shared(var));
                let (vars, variables): (Vars, Vec<_>) =
                    shared.map(|(var, variable)| (var, variable.clone())).unzip();
                *leaf = self.tests(&block.pattern, &vars, &variables).unwrap_or(Formula::Unknown);
            }
        });
    }

    fn tests(&self, pattern: &GraphPattern, vars: &Vars, variables: &[Variable]) -> Option<Formula> {
        if vars.is_empty() {
            let has_solution = !self.rows(select(pattern, &[]))?.is_empty();
            return Some(if has_solution { Formula::TRUE } else { Formula::Or(Vec::new()) });
        }
        let test =
            |vars, variables| Some(Formula::Test(vars, Arc::new(Test::In(self.set(pattern, variables)?))));
        // Each variable's own set gives a key, which the set of all cannot.
        let mut tests: Vec<_> = vars
            .iter()
            .zip(variables.chunks(1))
            .map(|(&var, one)| test(smallvec![var], one))
            .collect::<Option<_>>()?;
        if vars.len() > 1 {
            tests.push(test(vars.clone(), variables)?);
        }
        Some(Formula::And(tests))
    }

    fn set(&self, pattern: &GraphPattern, variables: &[Variable]) -> Option<Arc<TermSet>> {
        let text = format!("{variables:?} {pattern:?}");
        self.steps_left.set(self.steps_left.get().checked_sub(text.len() as u64)?);
        let origin = blake3::hash(text.as_bytes()).into();
        if let Some(set) = self.background.sets.0.lock().get(&origin).and_then(Weak::upgrade) {
            return Some(set);
        }
        // No vertex of an event is one of the ontology's blank nodes.
        let is_named = |row: &Vec<Option<oxrdf::Term>>| {
            row.iter().all(|term| term.as_ref().is_some_and(|it| !it.is_blank_node()))
        };
        let terms = self.rows(select(pattern, variables))?.into_iter().filter(is_named).flatten().flatten();
        let set = Arc::new(TermSet::new(
            origin,
            variables.len(),
            terms.map(|term| OwnedTerm::from(term.as_ref())).collect(),
        ));
        let mut sets = self.background.sets.0.lock();
        if sets.len() == sets.capacity() {
            sets.retain(|_, set| set.strong_count() > 0);
            let live = sets.len();
            sets.reserve(live);
        }
        sets.insert(origin, Arc::downgrade(&set));
        Some(set)
    }

    fn rows(&self, select: GraphPattern) -> Option<Vec<Vec<Option<oxrdf::Term>>>> {
        let left = Some(self.steps_left.get()).filter(|&left| left > 0)?;
        let &Background { ontology, budget, .. } = self.background;
        let (query, mut event) = (Query::select(select).ok()?, Graph::default());
        GraphName::ALL.into_iter().for_each(|name| event.arcs_mut(name).seal());
        let (answer, spent) = Evaluation { query: &query, event: &event, ontology, budget }.counted_answer();
        self.steps_left.set(left.saturating_sub(spent));
        match answer {
            Ok(Answer::Rows(bindings)) if bindings.len() <= MAX_ROWS => Some(bindings.rows),
            _ => None,
        }
    }
}

fn select(pattern: &GraphPattern, variables: &[Variable]) -> GraphPattern {
    let name = NamedNode::new_unchecked(vocab::tw::ONTOLOGY).into();
    let inner = Box::new(GraphPattern::Graph { name, inner: Box::new(pattern.clone()) });
    let inner = Box::new(GraphPattern::Project { inner, variables: variables.to_vec() });
    let length = Some(if variables.is_empty() { 1 } else { MAX_ROWS + 1 });
    GraphPattern::Slice { inner: Box::new(GraphPattern::Distinct { inner }), start: 0, length }
}
