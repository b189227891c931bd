//! Running all paths of an NFA abreast, in the order of their priority (Pike's method).
//!
//! A thread keeps the bounds of one group alone, so memory does not grow with the number of groups.

use std::ops::Range;

use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::prefilter::Prefilter;
use regex_automata::util::primitives::StateID;

const VISITS_FOR_A_STEP: u64 = 8;

#[derive(Clone, Copy)]
pub(super) enum Goal {
    /// Whichever match ends first.
    Any,
    /// The leftmost match from this offset on.
    First(usize),
    /// A group of the match that has these bounds.
    Group { number: usize, start: usize, end: usize },
}

/// A state, and where the wanted group started and ended on the way there.
type Thread = (StateID, [Option<usize>; 2]);

#[derive(Debug, Default)]
pub(super) struct Threads {
    now: Vec<Thread>,
    next: Vec<Thread>,
    pending: Vec<Thread>,
    /// For each state, the last round that reached it. A round is one offset of one search.
    reached: Vec<u64>,
    round: u64,
    unpaid_visits: u64,
}

impl Threads {
    pub(super) fn run(
        &mut self,
        nfa: &NFA,
        prefilter: Option<&Prefilter>,
        text: &str,
        goal: Goal,
        spend: &impl Fn(u64),
    ) -> Option<Range<usize>> {
        let bytes = text.as_bytes();
        let (group, mut at, end, last_start) = match goal {
            Goal::Any => (0, 0, bytes.len(), bytes.len()),
            Goal::First(from) => (0, from, bytes.len(), bytes.len()),
            Goal::Group { number, start, end } => (number, start, end, start),
        };
        let last_start = if nfa.is_always_start_anchored() { 0 } else { last_start };
        self.reached.resize(nfa.states().len(), 0);
        self.next.clear();
        let mut found = None;
        while at <= end {
            let may_start = found.is_none() && at <= last_start;
            if self.next.is_empty() {
                if !may_start {
                    break;
                }
                if let Some(prefilter) = prefilter {
                    at = prefilter.find(bytes, (at..end).into())?.start;
                }
                self.round += 1;
            }
            if may_start && text.is_char_boundary(at) {
                self.follow(nfa, (nfa.start_anchored(), [None; 2]), group, bytes, at);
            }
            std::mem::swap(&mut self.now, &mut self.next);
            self.next.clear();
            self.round += 1;
            let byte = bytes.get(at).copied().filter(|_| at < end);
            for number in 0..self.now.len() {
                let (state, bounds) = self.now[number];
                let onward = match (nfa.state(state), byte) {
                    // The threads after this one are less wanted than its match.
                    (State::Match { .. }, _) => {
                        found = Some(bounds);
                        break;
                    }
                    (State::ByteRange { trans }, Some(byte)) => {
                        trans.matches_byte(byte).then_some(trans.next)
                    }
                    (State::Sparse(ranges), Some(byte)) => ranges.matches_byte(byte),
                    (State::Dense(table), Some(byte)) => table.matches_byte(byte),
                    _ => None,
                };
                if let Some(state) = onward {
                    self.follow(nfa, (state, bounds), group, bytes, at + 1);
                }
            }
            let visits = self.unpaid_visits;
            self.unpaid_visits %= VISITS_FOR_A_STEP;
            spend(visits / VISITS_FOR_A_STEP);
            if found.is_some() && matches!(goal, Goal::Any) {
                break;
            }
            at += 1;
        }
        let [start, end] = found?;
        Some(start?..end?)
    }

    /// Adds to `next` the threads that this one becomes without reading a byte.
    fn follow(&mut self, nfa: &NFA, thread: Thread, group: usize, bytes: &[u8], at: usize) {
        self.pending.push(thread);
        while let Some((state, mut bounds)) = self.pending.pop() {
            self.unpaid_visits += 1;
            if std::mem::replace(&mut self.reached[state.as_usize()], self.round) == self.round {
                continue;
            }
            match nfa.state(state) {
                State::Look { look, next } => {
                    self.pending
                        .extend(nfa.look_matcher().matches(*look, bytes, at).then_some((*next, bounds)));
                }
                State::Union { alternates } => {
                    self.pending.extend(alternates.iter().rev().map(|&next| (next, bounds)));
                }
                State::BinaryUnion { alt1, alt2 } => self.pending.extend([(*alt2, bounds), (*alt1, bounds)]),
                State::Capture { next, group_index, slot, .. } => {
                    if group_index.as_usize() == group {
                        bounds[slot.as_usize() % 2] = Some(at);
                    }
                    self.pending.push((*next, bounds));
                }
                _ => self.next.push((state, bounds)),
            }
        }
    }
}
