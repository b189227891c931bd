//! One event against the index: scan for keys, select candidates, confirm their trees.

use std::sync::Arc;

use hashbrown::HashMap;

use super::catalog::PathId;
use super::confirm::{Confirm, Memory, OverBudget};
use super::entry::Candidate;
use super::held::{Held, NumberSet};
use super::queries::QueryId;
use super::scan::Scan;
use super::symbols::Known;
use super::{Index, Outcome};
use crate::graph::{Graph, GraphName, TermId};
use crate::matcher::EvaluationError;
use crate::matcher::key::Anchor;

/// A try at one root that takes fewer steps than this is not counted against the query's budget.
const NEGLIGIBLE_STEPS: u64 = 128;

/// Memory that one thread reuses from event to event.
#[derive(Default)]
pub(in crate::matcher) struct Scratch {
    known: Known,
    held: Held,
    memory: Memory,
    subjects: Vec<TermId>,
    candidates: Vec<Candidate>,
    /// The queries that matched or failed.
    decided: NumberSet,
    /// The steps that queries have taken at earlier roots.
    spent: HashMap<QueryId, u64>,
}

pub(super) struct Search<'a> {
    pub(super) index: &'a Index,
    pub(super) graph: &'a Graph,
    pub(super) budget: u64,
    pub(super) scratch: &'a mut Scratch,
    pub(super) outcome: &'a mut Outcome,
}

impl Search<'_> {
    pub(super) fn run(&mut self) {
        let index = self.index;
        self.reset();
        let subjects = self.subjects();
        let mut scan = Scan::new(&index.catalog, &index.symbols, self.graph);
        self.scan(&mut scan, Anchor::Home, &[TermId::THIS]);
        self.scan(&mut scan, Anchor::Anywhere, &subjects);
        index.at_home.select(&self.scratch.held, &mut self.scratch.candidates);
        self.decide(&[TermId::THIS]);

        if !index.anywhere.is_empty() {
            let shared = self.scratch.held.mark();
            for at in 0..subjects.len() {
                self.scratch.held.forget_since(shared);
                let mut roots = &subjects[at..=at];
                self.scan(&mut scan, Anchor::Root, roots);
                // Walking from each root apart has proved too costly, so the rest pool their keys.
                if scan.skips_repeats() {
                    roots = &subjects[at..];
                    self.scan(&mut scan, Anchor::Root, &roots[1..]);
                }
                index.anywhere.select(&self.scratch.held, &mut self.scratch.candidates);
                self.decide(roots);
                if scan.skips_repeats() {
                    break;
                }
            }
        }
        self.scratch.subjects = subjects;
    }

    fn reset(&mut self) {
        let Scratch { known, held, memory, candidates, decided, spent, .. } = &mut *self.scratch;
        known.reset(&self.graph.terms);
        held.reset(self.index.catalog.key_bound());
        memory.reset(&self.index.forest);
        decided.reset(self.index.queries.bound());
        candidates.clear();
        spent.clear();
    }

    fn subjects(&mut self) -> Vec<TermId> {
        let mut subjects = std::mem::take(&mut self.scratch.subjects);
        subjects.clear();
        let is_read = self.index.graphs();
        for name in GraphName::ALL.into_iter().filter(|&name| is_read[name as usize]) {
            let arcs = self.graph.arcs(name).forward();
            let mut at = 0;
            while let Some(arc) = arcs.all().get(at) {
                subjects.push(arc.s);
                at += arcs.from(arc.s).len();
            }
        }
        if !subjects.is_sorted_by(|a, b| a < b) {
            subjects.sort_unstable();
            subjects.dedup();
        }
        subjects
    }

    fn scan(&mut self, scan: &mut Scan<'_>, anchor: Anchor, vertices: &[TermId]) {
        if !self.index.catalog.end(anchor as PathId).is_idle() {
            for &vertex in vertices {
                scan.start(anchor, vertex, &mut self.scratch.known, &mut self.scratch.held);
            }
        }
    }

    /// Decides the candidates that the keys of these roots gave.
    fn decide(&mut self, roots: &[TermId]) {
        let Scratch { known, memory, candidates, decided, spent, .. } = &mut *self.scratch;
        let Index { forest, symbols, queries, .. } = self.index;
        let mut confirm = Confirm { forest, symbols, graph: self.graph, known, memory, steps_left: 0 };
        self.outcome.candidates += candidates.len();
        for Candidate { query, is_proved } in candidates.drain(..) {
            if decided.contains(query) {
                continue;
            }
            let head = queries.head(query);
            if !(is_proved && roots.len() == 1) {
                let allowed = self.budget - spent.get(&query).unwrap_or(&0);
                confirm.steps_left = allowed;
                match roots
                    .iter()
                    .map(|&root| confirm.tree(head.tree, root))
                    .find(|holds| !matches!(holds, Ok(false)))
                {
                    Some(Ok(_)) => {}
                    Some(Err(OverBudget)) => {
                        decided.insert(query);
                        let error = EvaluationError::over_budget(self.budget);
                        self.outcome
                            .failures
                            .extend(queries.numbers(query).map(|number| (number, error.clone())));
                        continue;
                    }
                    None => {
                        if allowed - confirm.steps_left > NEGLIGIBLE_STEPS {
                            spent.insert(query, self.budget - confirm.steps_left);
                        }
                        continue;
                    }
                }
            }
            decided.insert(query);
            if head.is_plain {
                self.outcome.ids.push(head.first);
            } else if let Some(remainder) = queries.remainder(query) {
                self.outcome.undecided.push((Arc::clone(remainder), queries.numbers(query).collect()));
            } else {
                self.outcome.ids.extend(queries.numbers(query));
            }
        }
    }
}
