//! The shared sets that each constant is in.

use std::sync::Arc;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::slab::Shared;
use super::symbols::{Symbol, Symbols};
use crate::matcher::term_set::TermSet;

#[derive(Default)]
pub(super) struct Memberships {
    sets: Shared<Arc<TermSet>>,
    /// Holds each symbol once for each of its sets.
    by_member: HashMap<Symbol, SmallVec<[u32; 4]>>,
}

impl Memberships {
    pub(super) fn is_empty(&self) -> bool {
        self.sets.is_empty() && self.by_member.is_empty()
    }

    #[inline]
    pub(super) fn of(&self, member: Symbol) -> &[u32] {
        self.by_member.get(&member).map_or(&[], |sets| sets)
    }

    pub(super) fn hold(&mut self, set: &Arc<TermSet>, symbols: &mut Symbols) -> u32 {
        let (id, is_new) = self.sets.hold(Arc::clone(set));
        if is_new {
            set.iter().for_each(|term| self.by_member.entry(symbols.hold(term)).or_default().push(id));
        }
        id
    }

    pub(super) fn release(&mut self, id: u32, symbols: &mut Symbols) {
        for term in self.sets.release(id).iter().flat_map(|set| set.iter()) {
            let symbol = symbols.hold(term);
            if let Some(mut sets) = self.by_member.remove(&symbol) {
                sets.retain(|other| *other != id);
                self.by_member.extend((!sets.is_empty()).then_some((symbol, sets)));
            }
            // Once for this look-up, and once for the set.
            (0..2).for_each(|_| symbols.release(symbol));
        }
    }
}
