//! Making the files as small as what a discard has left in them.
//!
//! SQLite shortens the database only at a checkpoint, and a quiet broker may not reach one for long.

use rusqlite::Connection;

use super::files::{DATABASE, LOG};
use super::folder::Folder;
use crate::store::StoreError;

/// A log of this size is in ordinary use.
const SLACK_BYTES: u64 = 6 << 20;

impl Folder {
    /// Folds the log if the files take over twice what the database needs.
    pub(super) fn trim(&self, writer: &Connection) -> Result<(), StoreError> {
        let number = |pragma| writer.pragma_query_value(None, pragma, |row| row.get::<_, u64>(0));
        let length = |name| std::fs::metadata(self.files.path(name)).map_or(0, |file| file.len());
        if length(DATABASE) + length(LOG) > 2 * number("page_count")? * number("page_size")? + SLACK_BYTES {
            self.fold_log(writer)?;
        }
        Ok(())
    }
}
