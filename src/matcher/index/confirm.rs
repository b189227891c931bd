//! Deciding an AND-OR tree on an event.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::forest::{Forest, Node, NodeId};
use super::occurrences::{Occurrences, Texts};
use super::shapes::Shapes;
use super::symbols::{Known, Symbol, Symbols};
use super::witness::{Ordered, TRIES_FOR_A_WITNESS};
use super::words::Words;
use crate::graph::value::{self, Operand, Operator, Value};
use crate::graph::{Graph, Term, TermId, Triple};
use crate::matcher::budget::{self, Stop};
use crate::matcher::leaf::{self, Place, Search, Test};
use crate::matcher::scale::{Interval, Position};
use crate::matcher::tree::Slot;

/// Work up to this many steps is done again sooner than remembered.
const WORTH_REMEMBERING: u64 = 24;
/// Above this, the table of answers is freed: clearing it would cost every later event its capacity.
const MAX_KEPT_ANSWERS: usize = 1 << 14;
/// Among more arcs than this, a constant is found by a search instead of a scan.
const MAX_SCANNED: usize = 12;
/// Among more arcs than this, a tree is worked back from its constants before each is tried.
const MAX_TRIED: usize = 24;
/// Comparing or hashing this much of a text takes a step.
const BYTES_FOR_A_STEP: usize = 256;
const STEPS_FOR_A_RARE_COMPARISON: usize = 32;
/// Searches of a text with more bytes than this share their work.
const MAX_SHORT_TEXT: usize = 256;

type Decision = Result<bool, Stop>;

/// What is worked out once for an event, for all trees.
#[derive(Default)]
pub(super) struct Memory {
    /// Counts events, so that what is left from an earlier one needs no clearing.
    round: u64,
    /// For each step, the round in which its property was looked for among the event's terms.
    properties: Vec<(u64, Option<TermId>)>,
    values: Vec<Option<Value>>,
    answers: HashMap<(NodeId, TermId), bool>,
    slots: Vec<TermId>,
    pub(super) ordered: Vec<Ordered>,
    occurrences: Occurrences,
}

impl Memory {
    pub(super) fn reset(&mut self, forest: &Forest) {
        self.round += 1;
        if self.properties.len() < forest.steps.bound() {
            self.properties.resize(forest.steps.bound(), (0, None));
        }
        self.values.clear();
        self.ordered.clear();
        self.occurrences.clear();
        if self.answers.capacity() > MAX_KEPT_ANSWERS {
            self.answers = HashMap::new();
        }
        self.answers.clear();
    }
}

pub(super) struct Confirm<'a> {
    pub(super) forest: &'a Forest,
    pub(super) symbols: &'a Symbols,
    pub(super) words: &'a Words,
    pub(super) graph: &'a Graph,
    pub(super) known: &'a mut Known,
    pub(super) shapes: &'a mut Shapes,
    pub(super) memory: &'a mut Memory,
    pub(super) steps_left: u64,
}

impl<'a> Confirm<'a> {
    pub(super) fn tree(&mut self, tree: NodeId, vertex: TermId) -> Decision {
        self.memory.slots.clear();
        self.holds(tree, vertex)
    }

    #[inline]
    fn spend(&mut self, steps: u64) -> Result<(), Stop> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(Stop::OutOfSteps)?;
        Ok(())
    }

    /// As `spend`, but it is the next step that fails.
    #[inline]
    fn owe(&mut self, steps: usize) {
        self.steps_left = self.steps_left.saturating_sub(steps as u64);
    }

    fn holds(&mut self, id: NodeId, vertex: TermId) -> Decision {
        self.spend(1)?;
        match self.forest.node(id) {
            Node::OneOf(symbols) => Ok(self.is_one_of(vertex, symbols)),
            Node::Same(slot) => Ok(self.slot(slot) == vertex),
            Node::Compare(operator, symbol, point) => {
                let term = self.graph.terms.get(vertex);
                self.owe(term.text.len() / BYTES_FOR_A_STEP);
                let position = point.and_then(|(scale, _)| Position::on(scale, term));
                let apart = position.zip(point).and_then(|(at, (_, place))| {
                    at.interval().compare(operator, Interval { low: place, high: place })
                });
                Ok(apart.unwrap_or_else(|| self.compare_with(vertex, operator, self.symbols.term(symbol))))
            }
            Node::CompareSlot(operator, slot) => Ok(self.compare(vertex, operator, self.slot(slot))),
            Node::Arc { step, inner } => self.arc(id, step, inner, vertex),
            Node::Test(test, slots) => self.remembered(id, vertex, |this| {
                let (test, terms) = (&this.forest.tests[test], &this.graph.terms);
                if let Test::Region(region) = &**test {
                    let Some(shape) = this.shapes.of(terms, vertex) else { return Ok(false) };
                    return budget::within(&mut this.steps_left, || region.holds(shape, &budget::spend));
                }
                let others = slots.iter().map(|&slot| this.slot(slot));
                let vertices: SmallVec<[TermId; 4]> = std::iter::once(vertex).chain(others).collect();
                let bytes: usize = vertices.iter().map(|&vertex| terms.get(vertex).text.len()).sum();
                this.spend(test.cost() + bytes as u64 / 64)?;
                let mut steps_left = this.steps_left;
                let holds = budget::within(&mut steps_left, || match &**test {
                    Test::Text { view, search, outcome } if bytes > MAX_SHORT_TEXT => {
                        let in_text = || match search {
                            Search::Needle(Place::Within, needle) => {
                                Some(this.texts().contains(vertex, view.case, needle))
                            }
                            _ => search.in_text(this.texts().in_case(vertex, view.case)),
                        };
                        search.in_term(*view, terms.get(vertex), in_text) == Some(*outcome)
                    }
                    _ => test.holds(terms, &vertices),
                });
                this.steps_left = steps_left;
                holds
            }),
            Node::Not(inner) => Ok(!self.holds(inner, vertex)?),
            Node::All(parts) => {
                parts.iter().for_each(|&part| self.forest.prefetch_top(part));
                for &part in parts {
                    if !self.holds(part, vertex)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            Node::Any(parts) => self.some(parts.iter().map(|&part| (part, vertex))),
            Node::Bind(inner) => self.remembered(id, vertex, |this| {
                this.memory.slots.push(vertex);
                let holds = this.holds(inner, vertex)?;
                this.memory.slots.pop();
                Ok(holds)
            }),
            Node::Back(slot, inner) => self.holds(inner, self.slot(slot)),
            Node::At(symbol, inner) => {
                self.find(symbol).map_or(Ok(false), |vertex| self.holds(inner, vertex))
            }
            // The answer is the same from every vertex, so it is remembered under one.
            Node::Anywhere(inner) => self.remembered(id, TermId::THIS, |this| {
                let terms = &this.graph.terms;
                this.spend(terms.len() as u64 / 8)?;
                this.some(
                    terms.ids().filter(|&id| terms.kind(id).is_resource()).map(|vertex| (inner, vertex)),
                )
            }),
        }
    }

    #[inline]
    fn some(&mut self, tries: impl Iterator<Item = (NodeId, TermId)>) -> Decision {
        for (id, vertex) in tries {
            if self.holds(id, vertex)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn remembered(
        &mut self,
        id: NodeId,
        vertex: TermId,
        decide: impl FnOnce(&mut Self) -> Decision,
    ) -> Decision {
        if !self.forest.is_closed(id) {
            return decide(self);
        }
        if let Some(&answer) = self.memory.answers.get(&(id, vertex)) {
            return Ok(answer);
        }
        let steps_before = self.steps_left;
        let answer = decide(self)?;
        if steps_before - self.steps_left > WORTH_REMEMBERING {
            self.memory.answers.insert((id, vertex), answer);
        }
        Ok(answer)
    }

    fn arc(&mut self, id: NodeId, step: u32, inner: NodeId, vertex: TermId) -> Decision {
        self.forest.prefetch_top(inner);
        let arcs = self.arcs(step, vertex, false);
        let has = |object: TermId| arcs.binary_search_by_key(&object, |arc| arc.o).is_ok();
        match self.forest.node(inner) {
            _ if arcs.is_empty() => Ok(false),
            Node::Same(slot) => Ok(has(self.slot(slot))),
            Node::OneOf(symbols) if arcs.len() <= MAX_SCANNED => {
                Ok(arcs.iter().any(|arc| self.is_one_of(arc.o, symbols)))
            }
            Node::OneOf(symbols) if symbols.len() < arcs.len() => {
                self.spend(symbols.len() as u64)?;
                Ok(symbols.iter().filter_map(|&symbol| self.find(symbol)).any(has))
            }
            _ if arcs.len() > MAX_TRIED => self.remembered(id, vertex, |this| {
                match this.witnesses(inner, arcs.len() / TRIES_FOR_A_WITNESS) {
                    Some(few) => {
                        this.some(few.into_iter().filter(|&object| has(object)).map(|object| (inner, object)))
                    }
                    None => this.some(arcs.iter().map(|arc| (inner, arc.o))),
                }
            }),
            _ => self.remembered(id, vertex, |this| this.some(arcs.iter().map(|arc| (inner, arc.o)))),
        }
    }

    #[inline]
    pub(super) fn arcs(&mut self, step_id: u32, vertex: TermId, is_reversed: bool) -> &'a [Triple] {
        let step = self.forest.steps[step_id];
        if self.memory.properties[step_id as usize].0 != self.memory.round {
            self.memory.properties[step_id as usize] = (self.memory.round, self.find(step.property));
        }
        let Some(property) = self.memory.properties[step_id as usize].1 else { return &[] };
        let arcs = self.graph.arcs(step.graph);
        if step.is_backward != is_reversed { arcs.backward() } else { arcs.forward() }.along(vertex, property)
    }

    #[inline]
    fn slot(&self, slot: Slot) -> TermId {
        self.memory.slots[self.memory.slots.len() - 1 - slot as usize]
    }

    pub(super) fn texts(&mut self) -> Texts<'_> {
        Texts { terms: &self.graph.terms, words: self.words, known: &mut self.memory.occurrences }
    }

    pub(super) fn find(&mut self, symbol: Symbol) -> Option<TermId> {
        let term = self.symbols.term(symbol);
        self.owe(term.text.len() / BYTES_FOR_A_STEP);
        self.graph.terms.find(term)
    }

    #[inline]
    fn is_one_of(&mut self, vertex: TermId, symbols: &[Symbol]) -> bool {
        symbols.binary_search(&self.known.symbol(self.symbols, &self.graph.terms, vertex)).is_ok()
    }

    fn operand(&mut self, vertex: TermId) -> Operand<'a> {
        let term = self.graph.terms.get(vertex);
        if self.memory.values.is_empty() {
            self.memory.values.resize(self.graph.terms.len(), None);
        }
        Operand { term, value: *self.memory.values[vertex.index()].get_or_insert_with(|| Value::of(term)) }
    }

    fn compare_with(&mut self, vertex: TermId, operator: Operator, constant: Term<'_>) -> bool {
        self.owe(constant.text.len() / BYTES_FOR_A_STEP);
        let (a, b) = (self.operand(vertex), Operand { term: constant, value: Value::of(constant) });
        value::compare(&a, operator, &b, a.term == constant).unwrap_or_else(|| {
            self.owe(STEPS_FOR_A_RARE_COMPARISON);
            leaf::compare_rare(self.graph.terms.to_rdf(vertex), operator, constant.to_rdf())
        })
    }

    fn compare(&mut self, a: TermId, operator: Operator, b: TermId) -> bool {
        let terms = &self.graph.terms;
        self.owe((terms.get(a).text.len() + terms.get(b).text.len()) / BYTES_FOR_A_STEP);
        if let [Some(a), Some(b)] = [a, b].map(|id| Position::of(terms.get(id)))
            && a.scale == b.scale
            && let Some(holds) = a.interval().compare(operator, b.interval())
        {
            return holds;
        }
        value::compare(&self.operand(a), operator, &self.operand(b), a == b).unwrap_or_else(|| {
            self.owe(STEPS_FOR_A_RARE_COMPARISON);
            leaf::compare_rare(terms.to_rdf(a), operator, terms.to_rdf(b))
        })
    }
}
