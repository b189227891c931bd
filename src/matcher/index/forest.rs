//! The trees of all patterns, with each distinct subtree stored once.
//!
//! Nodes lie end to end in one array of words: the number of holders, a header, then the operands.
//! A pattern's new nodes are made together, so confirming it reads few cache lines.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashTable};
use smallvec::{SmallVec, smallvec};

use super::arena::Arena;
use super::pages::{HugePages, WORDS_IN_A_LINE};
use super::slab::Shared;
use super::symbols::{Symbol, Symbols};
use crate::graph::GraphName;
use crate::graph::value::Operator;
use crate::matcher::leaf::Test;
use crate::matcher::scale::{Position, Scale};
use crate::matcher::tree::{Slot, Tree};

/// Where a node's words start.
pub(super) type NodeId = u32;

/// [`Step`](crate::matcher::tree::Step), with its property as a symbol.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Step {
    pub(super) graph: GraphName,
    pub(super) property: Symbol,
    pub(super) is_backward: bool,
}

/// A [`Tree`]'s top, as it is read from the words.
#[derive(Clone, Copy)]
pub(super) enum Node<'a> {
    /// Sorted by number.
    OneOf(&'a [Symbol]),
    Same(Slot),
    /// With the constant's place on its scale, if that is a point.
    Compare(Operator, Symbol, Option<(Scale, f64)>),
    CompareSlot(Operator, Slot),
    Arc {
        step: u32,
        inner: NodeId,
    },
    Test(u32, &'a [Slot]),
    Not(NodeId),
    All(&'a [NodeId]),
    Any(&'a [NodeId]),
    Bind(NodeId),
    Back(Slot, NodeId),
    At(Symbol, NodeId),
    Anywhere(NodeId),
}

/// The first word holds the variant in its low bits, then a flag, then the number of operands.
type Words = SmallVec<[u32; 12]>;
const VARIANT: u32 = 0xF;
const IS_CLOSED: u32 = 0x10;
const LENGTH_SHIFT: u32 = 5;

impl<'a> Node<'a> {
    fn encode(self, is_closed: bool) -> Words {
        let (variant, mut words): (u32, Words) = match self {
            Self::OneOf(symbols) => (0, symbols.into()),
            Self::Same(slot) => (1, smallvec![slot]),
            Self::Compare(operator, symbol, None) => (2, smallvec![operator as u32, symbol]),
            Self::Compare(operator, symbol, Some((scale, place))) => {
                let bits = place.to_bits();
                (
                    13,
                    smallvec![
                        operator as u32 | (scale as u32) << 8,
                        symbol,
                        bits as u32,
                        (bits >> 32) as u32
                    ],
                )
            }
            Self::CompareSlot(operator, slot) => (3, smallvec![operator as u32, slot]),
            Self::Arc { step, inner } => (4, smallvec![step, inner]),
            Self::Test(test, slots) => (5, [test].iter().chain(slots).copied().collect()),
            Self::Not(inner) => (6, smallvec![inner]),
            Self::All(parts) => (7, parts.into()),
            Self::Any(parts) => (8, parts.into()),
            Self::Bind(inner) => (9, smallvec![inner]),
            Self::Back(slot, inner) => (10, smallvec![slot, inner]),
            Self::At(symbol, inner) => (11, smallvec![symbol, inner]),
            Self::Anywhere(inner) => (12, smallvec![inner]),
        };
        words.insert(
            0,
            variant | if is_closed { IS_CLOSED } else { 0 } | (words.len() as u32) << LENGTH_SHIFT,
        );
        words
    }

    #[inline(always)]
    fn decode(words: &'a [u32]) -> Self {
        let operands = &words[1..];
        match words[0] & VARIANT {
            0 => Self::OneOf(operands),
            1 => Self::Same(operands[0]),
            2 => Self::Compare(Operator::ALL[operands[0] as usize], operands[1], None),
            3 => Self::CompareSlot(Operator::ALL[operands[0] as usize], operands[1]),
            4 => Self::Arc { step: operands[0], inner: operands[1] },
            5 => Self::Test(operands[0], &operands[1..]),
            6 => Self::Not(operands[0]),
            7 => Self::All(operands),
            8 => Self::Any(operands),
            9 => Self::Bind(operands[0]),
            10 => Self::Back(operands[0], operands[1]),
            11 => Self::At(operands[0], operands[1]),
            12 => Self::Anywhere(operands[0]),
            _ => {
                let [operator, scale, ..] = operands[0].to_le_bytes().map(usize::from);
                let place = f64::from_bits(u64::from(operands[3]) << 32 | u64::from(operands[2]));
                Self::Compare(Operator::ALL[operator], operands[1], Some((Scale::OF_CONSTANTS[scale], place)))
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Forest {
    words: Arena,
    ids: HashTable<NodeId, HugePages>,
    hasher: DefaultHashBuilder,
    pub(super) steps: Shared<Step>,
    pub(super) tests: Shared<Arc<Test>>,
}

#[inline(always)]
fn content(words: &Arena, id: NodeId) -> &[u32] {
    let words = words.starting(id + 1);
    &words[..=(words[0] >> LENGTH_SHIFT) as usize]
}

impl Forest {
    pub(super) fn is_empty(&self) -> bool {
        self.ids.is_empty() && self.steps.is_empty() && self.tests.is_empty()
    }

    #[inline(always)]
    pub(super) fn node(&self, id: NodeId) -> Node<'_> {
        Node::decode(content(&self.words, id))
    }

    /// Whether the node's answer depends on its vertex alone.
    #[inline]
    pub(super) fn is_closed(&self, id: NodeId) -> bool {
        self.words.starting(id)[1] & IS_CLOSED != 0
    }

    /// A tree's own nodes lie just before its top.
    #[inline]
    pub(super) fn prefetch(&self, id: NodeId) {
        (0..4).for_each(|line| self.words.prefetch((id + 8).saturating_sub(line * WORDS_IN_A_LINE as u32)));
    }

    #[inline(always)]
    pub(super) fn prefetch_top(&self, id: NodeId) {
        self.words.prefetch(id + 2);
    }

    pub(super) fn hold(&mut self, tree: &Tree, symbols: &mut Symbols) -> NodeId {
        self.hold_with_reach(tree, symbols).0
    }

    /// Also gives how many slots from outside the tree it reads.
    fn hold_with_reach(&mut self, tree: &Tree, symbols: &mut Symbols) -> (NodeId, u32) {
        let (mut operands, mut reach) = (Words::new(), 0);
        let mut is_new = false;
        for child in tree.children() {
            let (id, child_reach) = self.hold_with_reach(child, symbols);
            // Nothing else holds the child, so no node with it exists.
            is_new |= self.words.starting(id)[0] == 1;
            operands.push(id);
            reach = child_reach.max(reach);
        }
        let mut read = |slot: Slot| {
            reach = reach.max(slot + 1);
            slot
        };
        let node = match tree {
            Tree::OneOf(terms) => {
                operands.extend(terms.iter().map(|term| symbols.hold(term.as_term())));
                operands.sort_unstable();
                Node::OneOf(&operands)
            }
            Tree::Same(slot) => Node::Same(read(*slot)),
            Tree::Compare(operator, term) => {
                let point = Position::of(term.as_term()).filter(|position| position.doubt == 0.0);
                Node::Compare(
                    *operator,
                    symbols.hold(term.as_term()),
                    point.map(|point| (point.scale, point.middle)),
                )
            }
            Tree::CompareSlot(operator, slot) => Node::CompareSlot(*operator, read(*slot)),
            Tree::Arc(step, _) => {
                let property = symbols.hold(step.property.as_term());
                let (step, is_new) =
                    self.steps.hold(Step { graph: step.graph, property, is_backward: step.is_backward });
                if !is_new {
                    symbols.release(property);
                }
                Node::Arc { step, inner: operands[0] }
            }
            Tree::Test(test, slots) => {
                operands.extend(slots.iter().copied().map(read));
                Node::Test(self.tests.hold(Arc::clone(test)).0, &operands)
            }
            Tree::Not(_) => Node::Not(operands[0]),
            Tree::All(_) => Node::All(&operands),
            Tree::Any(_) => Node::Any(&operands),
            Tree::Bind(_) => {
                reach = reach.saturating_sub(1);
                Node::Bind(operands[0])
            }
            Tree::Back(slot, _) => Node::Back(read(*slot), operands[0]),
            Tree::At(term, _) => Node::At(symbols.hold(term.as_term()), operands[0]),
            Tree::Anywhere(_) => Node::Anywhere(operands[0]),
        };
        (self.store(&node.encode(reach == 0), is_new, symbols), reach)
    }

    /// Takes over the caller's holds on what the node names.
    fn store(&mut self, node: &[u32], is_new: bool, symbols: &mut Symbols) -> NodeId {
        let hash = self.hasher.hash_one(node);
        if !is_new && let Some(&id) = self.ids.find(hash, |&id| content(&self.words, id) == node) {
            self.words.starting_mut(id)[0] += 1;
            self.release_operands(Node::decode(node), symbols);
            return id;
        }
        let id = self.words.allocate(1 + node.len());
        let words = self.words.starting_mut(id);
        words[0] = 1;
        words[1..][..node.len()].copy_from_slice(node);
        self.ids.insert_unique(hash, id, |&id| self.hasher.hash_one(content(&self.words, id)));
        id
    }

    pub(super) fn release(&mut self, id: NodeId, symbols: &mut Symbols) {
        let holders = &mut self.words.starting_mut(id)[0];
        *holders -= 1;
        if *holders > 0 {
            return;
        }
        let node = Words::from(content(&self.words, id));
        if let Ok(entry) = self.ids.find_entry(self.hasher.hash_one(&node[..]), |&other| other == id) {
            entry.remove();
        }
        self.words.free(id, 1 + node.len());
        self.release_operands(Node::decode(&node), symbols);
    }

    fn release_operands(&mut self, node: Node<'_>, symbols: &mut Symbols) {
        match node {
            Node::Same(_) | Node::CompareSlot(..) => {}
            Node::OneOf(held) => held.iter().for_each(|&symbol| symbols.release(symbol)),
            Node::Compare(_, symbol, _) => symbols.release(symbol),
            Node::Test(test, _) => drop(self.tests.release(test)),
            Node::All(parts) | Node::Any(parts) => parts.iter().for_each(|&part| self.release(part, symbols)),
            Node::Not(inner) | Node::Bind(inner) | Node::Back(_, inner) | Node::Anywhere(inner) => {
                self.release(inner, symbols);
            }
            Node::At(symbol, inner) => {
                symbols.release(symbol);
                self.release(inner, symbols);
            }
            Node::Arc { step, inner } => {
                if let Some(step) = self.steps.release(step) {
                    symbols.release(step.property);
                }
                self.release(inner, symbols);
            }
        }
    }
}
