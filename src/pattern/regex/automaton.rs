//! A regular expression whose searches pay for their work as they go.
//!
//! A search by the `regex` crate can take the product of the sizes of the automaton and the text, and
//! nothing stops it. So its parts are driven from here: the lazy DFA while that gets on, and else the NFA.

use std::ops::Range;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, NFA};
use regex_automata::util::pool::Pool;
use regex_automata::util::prefilter::Prefilter;
use regex_automata::{Input, MatchKind};
use regex_syntax::hir::Hir;

use super::threads::{Goal, Threads};

/// A search that has filled the DFA's cache this often goes on with the NFA.
const MAX_REFILLS: usize = 2;

#[derive(Debug)]
pub(crate) struct Automaton {
    nfa: NFA,
    dfa: Option<DFA>,
    /// Finds where a match may start.
    prefilter: Option<Prefilter>,
    scratch: Pool<Scratch>,
}

#[derive(Debug, Default)]
struct Scratch {
    cache: Option<Cache>,
    /// The bytes of the largest state that the DFA has had, which is the measure of making one.
    widest: usize,
    threads: Threads,
}

impl Automaton {
    /// None if it would take more than `most_bytes`.
    pub(super) fn new(tree: &Hir, most_bytes: usize) -> Option<Self> {
        let limit = thompson::Config::new().nfa_size_limit(Some(most_bytes));
        let nfa = thompson::Compiler::new().configure(limit).build_from_hir(tree).ok()?;
        let config = DFA::config()
            .unicode_word_boundary(true)
            .cache_capacity((64 * nfa.memory_usage()).clamp(128 << 10, 2 << 20))
            .skip_cache_capacity_check(true);
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa.clone()).ok();
        let prefilter = (!nfa.is_always_start_anchored())
            .then(|| Prefilter::from_hir_prefix(MatchKind::LeftmostFirst, tree))
            .flatten();
        Some(Self { nfa, dfa, prefilter, scratch: Pool::new(Scratch::default) })
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.nfa.memory_usage()
            + self.prefilter.as_ref().map_or(0, Prefilter::memory_usage)
    }

    /// It counts the whole match too.
    pub(crate) fn groups(&self) -> usize {
        self.nfa.group_info().all_group_len()
    }

    /// The caller pays for one pass over the text.
    pub(crate) fn is_match(&self, text: &str, spend: &impl Fn(u64)) -> bool {
        let mut scratch = self.scratch.get();
        self.by_dfa(&mut scratch, text, spend).unwrap_or_else(|| {
            scratch.threads.run(&self.nfa, self.prefilter.as_ref(), text, Goal::Any, spend).is_some()
        })
    }

    /// The first match that starts at `from` or later.
    pub(super) fn find(&self, text: &str, from: usize, spend: &impl Fn(u64)) -> Option<Range<usize>> {
        self.scratch.get().threads.run(&self.nfa, self.prefilter.as_ref(), text, Goal::First(from), spend)
    }

    /// What a group holds in a match that was found.
    pub(super) fn group(
        &self,
        text: &str,
        whole: &Range<usize>,
        number: usize,
        spend: &impl Fn(u64),
    ) -> Option<Range<usize>> {
        let goal = Goal::Group { number, start: whole.start, end: whole.end };
        self.scratch.get().threads.run(&self.nfa, None, text, goal, spend)
    }

    /// None if the DFA cannot tell, or not cheaply.
    fn by_dfa(&self, scratch: &mut Scratch, text: &str, spend: &impl Fn(u64)) -> Option<bool> {
        let (dfa, bytes) = (self.dfa.as_ref()?, text.as_bytes());
        let cache = scratch.cache.get_or_insert_with(|| dfa.create_cache());
        let (refills, prefilter) = (cache.clear_count(), self.prefilter.as_ref().filter(|it| it.is_fast()));
        let mut at = 0;
        'skip: loop {
            if let Some(prefilter) = prefilter {
                spend(1);
                let Some(found) = prefilter.find(bytes, (at..bytes.len()).into()) else { return Some(false) };
                at = found.start;
            }
            let mut state = dfa.start_state_forward(cache, &Input::new(text).range(at..)).ok()?;
            // Back in this state, nothing is under way.
            let mut idle = prefilter.map(|_| state);
            while !state.is_tagged() {
                let Some(&byte) = bytes.get(at) else {
                    return dfa.next_eoi_state(cache, state).ok().map(|last| last.is_match());
                };
                let known = dfa.next_state_untagged(cache, state, byte);
                state = if known.is_unknown() {
                    let before = cache.memory_usage();
                    let made = dfa.next_state(cache, state, byte).ok()?;
                    scratch.widest = scratch.widest.max(cache.memory_usage().saturating_sub(before));
                    spend(8 + (scratch.widest + 4 * self.groups()) as u64 / 8);
                    if cache.clear_count() > refills + MAX_REFILLS {
                        return None;
                    }
                    // A cache that was emptied numbers its states anew.
                    idle = idle.filter(|_| cache.clear_count() == refills);
                    made
                } else {
                    known
                };
                at += 1;
                if Some(state) == idle {
                    continue 'skip;
                }
            }
            // A match shows one byte late, and an empty one inside a character does not count.
            return match state.is_match() {
                true => text.is_char_boundary(at - 1).then_some(true),
                false => state.is_dead().then_some(false),
            };
        }
    }
}
