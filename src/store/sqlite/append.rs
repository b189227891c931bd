//! One commit, and the order in which readers come to see it.

use std::sync::atomic::Ordering;

use rusqlite::{Connection, TransactionBehavior};

use super::additions::Additions;
use super::journals::Entry;
use super::{SqliteStore, write};
use crate::store::{Position, Record, StoreError};

/// How many positions transient events may take between two syncs. A restart skips what is left of them.
const RESERVED_POSITIONS: Position = 1 << 16;
/// Bounds how long a look for room holds up the writes behind it.
const PAGES_IN_A_RECLAIM: u32 = 2048;

pub(super) struct Writer {
    pub(super) connection: Connection,
    reserved: Position,
    is_syncing: bool,
    pub(super) is_view: bool,
}

impl Writer {
    pub(super) fn new(connection: Connection) -> Self {
        Self { connection, reserved: 0, is_syncing: true, is_view: false }
    }

    fn set_syncing(&mut self, is_syncing: bool) -> rusqlite::Result<()> {
        if is_syncing != self.is_syncing {
            // NORMAL still syncs around a checkpoint, so a crash loses commits but damages nothing.
            self.connection.pragma_update(None, "synchronous", if is_syncing { "FULL" } else { "NORMAL" })?;
            self.is_syncing = is_syncing;
        }
        Ok(())
    }
}

impl SqliteStore {
    /// A commit that finds no room has a second try with the reserve's, unless it would only use that up.
    pub(super) fn commit(&self, records: &[Record]) -> Result<(), StoreError> {
        let files = &self.folder.files;
        files.check()?;
        let mut writer = self.writer.lock();
        let mut outcome = self.try_commit(&mut writer, records).map_err(|error| files.diagnose(error));
        if let Err(StoreError::Full(_)) = outcome {
            self.folder.reserve.spend();
            self.fold_if_room(&writer)?;
            if records.iter().any(|record| record.events.is_empty()) {
                outcome = self.try_commit(&mut writer, records).map_err(|error| files.diagnose(error));
            }
        }
        if outcome.is_err() && records.iter().any(|record| !record.additions.is_empty()) {
            *self.additions.write() = Additions::load(&writer.connection)?;
        }
        if outcome.is_ok() && records.iter().any(|record| record.discard.is_some()) {
            self.unless_full(self.folder.trim(&writer.connection))?;
        }
        outcome
    }

    /// Gives the file system what the log and the free pages take, and tries to refill the reserve.
    pub(super) fn reclaim(&self) -> Result<(), StoreError> {
        let mut writer = self.writer.lock();
        writer.set_syncing(true)?;
        let mut has_room = self.fold_if_room(&writer)?;
        if writer.connection.pragma_query_value(None, "freelist_count", |row| row.get::<_, u64>(0))? > 0 {
            let vacuum = writer.connection.pragma(None, "incremental_vacuum", PAGES_IN_A_RECLAIM, |_| Ok(()));
            self.unless_full(vacuum.map_err(StoreError::from))?;
            self.folder.mark_commit(self.head.load(Ordering::Relaxed))?;
            has_room = self.fold_if_room(&writer)?;
        }
        if has_room {
            self.folder.reserve.refill();
        }
        Ok(())
    }

    fn fold_if_room(&self, writer: &Writer) -> Result<bool, StoreError> {
        let has_room = self.folder.allow_folding(&writer.connection)?;
        if has_room {
            self.unless_full(self.folder.fold_log(&writer.connection).map(drop))?;
        }
        Ok(has_room)
    }

    fn unless_full(&self, outcome: Result<(), StoreError>) -> Result<(), StoreError> {
        match outcome.map_err(|error| self.folder.files.diagnose(error)) {
            Err(StoreError::Full(_)) => Ok(()),
            other => other,
        }
    }

    fn try_commit(&self, writer: &mut Writer, records: &[Record]) -> Result<(), StoreError> {
        let packs = || records.iter().flat_map(|record| &record.events);
        let discards = || records.iter().filter_map(|record| record.discard.as_ref());
        let mut added: Vec<Entry> = Vec::with_capacity(packs().map(|pack| pack.members().len()).sum());
        for pack in packs() {
            added.extend(pack.members().iter().map(|member| (pack.position(member), member.matches.clone())));
        }
        let discarded = discards().filter_map(|discard| discard.events.last().copied()).max();

        let last = added.last().map_or(0, |(position, _)| *position);
        let is_transient = !writer.is_view && records.iter().all(Record::is_transient);
        let reserved = (is_transient && last > writer.reserved).then_some(last + RESERVED_POSITIONS);
        writer.set_syncing(!writer.is_view && (!is_transient || reserved.is_some()))?;

        let transaction = writer.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let head = write::apply(&transaction, records, self.head.load(Ordering::Relaxed))?;
        let indexed = self.tail.read().store_segments(&transaction, &added, discarded.unwrap_or(0))?;
        if let Some(reserved) = reserved {
            transaction.execute("UPDATE store SET reserved = ?", [reserved])?;
        }
        // Readers look for additions only up to what the tables say is decided, so these come first.
        for &(revision, position) in records.iter().flat_map(|record| &record.additions) {
            self.additions.write().add(revision, position);
        }
        // Nobody may see the new floor with the old tables, or the old floor with the new.
        let floor = discards().map(|discard| discard.floor).max().map(|floor| (floor, self.floor.write()));
        transaction.commit()?;
        if let Some((floor, mut published)) = floor {
            *published = floor.max(*published);
            self.additions.write().forget_through(floor);
        }
        writer.reserved = reserved.unwrap_or(writer.reserved);

        let (mut recent, mut transient) = (self.recent.write(), self.transient.write());
        for pack in packs() {
            if pack.envelope.is_transient {
                transient.put(pack);
            } else if pack.members().iter().any(|member| !member.matches.is_empty()) {
                recent.put(pack);
            }
        }
        for &position in discards().flat_map(|discard| &discard.events) {
            recent.remove(position);
            transient.remove(position);
        }
        drop((recent, transient));
        if discarded.is_some() {
            self.reread.forget();
        }
        self.tail.write().advance(added, indexed);
        self.head.store(head, Ordering::Release);
        self.folder.mark_commit(head)
    }
}

impl Drop for SqliteStore {
    fn drop(&mut self) {
        self.idle_readers.get_mut().clear();
        if let Err(error) = self.folder.close(&self.writer.get_mut().connection) {
            tracing::error!(
                "the write-ahead log stays for the next start: {}",
                self.folder.files.diagnose(error)
            );
        }
    }
}
