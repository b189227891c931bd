//! A place in a journal, as readers hold it.

use std::fmt;

use crate::store::{Position, RevisionId};

/// The journal number in the cursors of live streams. No subscription has it.
pub(super) const LIVE: RevisionId = 0;

/// It knows its store and its journal, so one that is used elsewhere cannot skip events there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cursor {
    pub(super) store: u64,
    pub(super) journal: RevisionId,
    pub(super) position: Position,
}

impl Cursor {
    /// The position in `text`, if that is a cursor of the same journal and not beyond this one.
    pub(super) fn resolve(self, text: &str) -> Option<Position> {
        let position = Position::from_str_radix(text.rsplit_once('-')?.1, 16).ok()?;
        (position <= self.position && Self { position, ..self }.to_string() == text).then_some(position)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{:x}-{:x}", self.store, self.journal, self.position)
    }
}

impl serde::Serialize for Cursor {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_journal_s_own_cursors_resolve() {
        let end = Cursor { store: 9, journal: 4, position: 300 };
        let resolve = |cursor: Cursor| end.resolve(&cursor.to_string());
        assert_eq!(resolve(end), Some(300));
        assert_eq!(resolve(Cursor { position: 0, ..end }), Some(0));
        assert_eq!(resolve(Cursor { position: 301, ..end }), None);
        assert_eq!(resolve(Cursor { store: 8, ..end }), None);
        assert_eq!(resolve(Cursor { journal: 5, ..end }), None);
        assert_eq!(end.resolve("12"), None);
    }
}
