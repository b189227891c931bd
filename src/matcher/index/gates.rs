//! Which paths are worth walking from a root, going by its classes.
//!
//! An entry that asks a class of its root has that class as its *gate*, and marks its paths with the
//! gate's bit. From a root, only the paths that have a bit of one of its classes are walked. Gates
//! may share a bit, and a mark may outlast its entry: either costs steps, never a match.

use hashbrown::HashMap;

use super::symbols::Symbol;

pub(super) type Mask = u32;

/// The bit of the entries that have no gate. Every root has it.
pub(super) const UNGATED: Mask = 1;

#[derive(Default)]
pub(super) struct Gates {
    bits: HashMap<Symbol, Mask>,
    given: u32,
}

impl Gates {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.bits.is_empty()
    }

    #[inline]
    pub(super) fn bit(&self, class: Symbol) -> Mask {
        self.bits.get(&class).copied().unwrap_or(0)
    }

    /// Makes the class a gate if it is none, and gives its bit.
    pub(super) fn add(&mut self, class: Symbol) -> Mask {
        *self.bits.entry(class).or_insert_with(|| {
            self.given = self.given % (Mask::BITS - 1) + 1;
            1 << self.given
        })
    }

    pub(super) fn remove(&mut self, class: Symbol) {
        self.bits.remove(&class);
    }
}
