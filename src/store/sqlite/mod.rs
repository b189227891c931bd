//! The store in one SQLite database: one synced transaction for each append, and readers beside
//! it on connections of their own.

mod folder;
mod journals;
mod rows;
#[cfg(test)]
mod tests;
mod write;

use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};
use rusqlite::{Connection, OptionalExtension, Params, Row, TransactionBehavior, params};

use self::folder::Folder;
use self::journals::{Entry, Tail};
use self::rows::{SELECT_SUBSCRIPTIONS, sql_bound};
use super::{
    Name, OntologyRevision, Position, Record, Revision, RevisionId, Sighting, Store, StoreError, StoredEvent,
    StoredSubscription, Summary, Timestamp, Uid,
};

/// How many match sets start-up reads at a time.
const RECOVERY_PAGE: usize = 8192;
/// Each holds a page cache and a file descriptor.
const IDLE_READERS: usize = 32;

/// Lock order: `writer`, then `tail`. Fields drop in order: the writer closes after the readers,
/// which lets it fold the write-ahead log into the database, and the folder is unlocked last.
pub(crate) struct SqliteStore {
    identity: u64,
    head: AtomicU64,
    tail: RwLock<Tail>,
    idle_readers: Mutex<Vec<Connection>>,
    writer: Mutex<Connection>,
    folder: Folder,
}

impl SqliteStore {
    pub(crate) fn open(path: &Path) -> Result<Self, StoreError> {
        let folder = Folder::lock(path)?;
        let mut writer = folder.open_writer()?;
        let (identity, head, indexed): (i64, Position, Position) =
            writer.query_row("SELECT identity, head, indexed FROM store", [], |row| row.try_into())?;
        Ok(Self {
            identity: identity.cast_unsigned(),
            head: AtomicU64::new(head),
            tail: RwLock::new(recover_tail(&mut writer, indexed)?),
            idle_readers: Mutex::default(),
            writer: Mutex::new(writer),
            folder,
        })
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let idle = self.idle_readers.lock().pop();
        let Ok(connection) = idle.map_or_else(|| self.folder.open_reader(), Ok) else {
            // Clients may have taken every file descriptor, and those that are connected must go on.
            return query(&self.writer.lock());
        };
        let result = query(&connection)?;
        let mut idle = self.idle_readers.lock();
        if idle.len() < IDLE_READERS {
            idle.push(connection);
        }
        Ok(result)
    }

    fn read_one<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        convert: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>, StoreError> {
        self.read(|connection| {
            Ok(connection.prepare_cached(sql)?.query_row(parameters, convert).optional()?)
        })
    }

    fn read_all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        convert: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, StoreError> {
        self.read(|connection| {
            Ok(connection.prepare_cached(sql)?.query_map(parameters, convert)?.collect::<Result<_, _>>()?)
        })
    }
}

/// Reads the match sets after the stored index, indexing whole segments on the way. With an empty
/// index, that rebuilds every journal from the log.
fn recover_tail(connection: &mut Connection, indexed: Position) -> Result<Tail, StoreError> {
    let mut tail = Tail::new(indexed);
    let mut after = indexed;
    loop {
        let transaction = connection.transaction()?;
        let page: Vec<Entry> = transaction
            .prepare_cached(
                "SELECT position, matches FROM events WHERE position > ? ORDER BY position LIMIT ?",
            )?
            .query_map(params![after, RECOVERY_PAGE], |row| Ok((row.get(0)?, rows::match_set(row, 1)?)))?
            .collect::<Result<_, _>>()?;
        let Some(&(last, _)) = page.last() else { return Ok(tail) };
        let indexed = tail.store_segments(&transaction, &page, 0)?;
        transaction.commit()?;
        tail.advance(page, indexed);
        after = last;
    }
}

impl Store for SqliteStore {
    fn identity(&self) -> u64 {
        self.identity
    }

    fn head(&self) -> Position {
        self.head.load(Ordering::Acquire)
    }

    fn floor(&self) -> Result<Position, StoreError> {
        Ok(self.read_one("SELECT floor FROM store", [], |row| row.get(0))?.unwrap_or(0))
    }

    fn append(&self, records: &[Record]) -> Result<(), StoreError> {
        let events = records.iter().flat_map(|record| &record.events);
        let added: Vec<Entry> = events.map(|event| (event.position, event.matches.clone())).collect();
        let discarded = records.iter().filter_map(|record| record.discard.as_ref()?.events.last()).max();

        let mut writer = self.writer.lock();
        let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let head = write::apply(&transaction, records, self.head())?;
        let indexed =
            self.tail.read().store_segments(&transaction, &added, discarded.copied().unwrap_or(0))?;
        transaction.commit()?;

        self.tail.write().advance(added, indexed);
        self.head.store(head, Ordering::Release);
        Ok(())
    }

    fn event(&self, position: Position) -> Result<Option<StoredEvent>, StoreError> {
        self.read_one("SELECT * FROM events WHERE position = ?", [position], rows::event)
    }

    fn event_by_uid(&self, uid: Uid) -> Result<Option<StoredEvent>, StoreError> {
        self.read_one("SELECT * FROM events WHERE uid = ? ORDER BY position", [uid], rows::event)
    }

    fn summaries(&self, after: Position, limit: usize) -> Result<Vec<Summary>, StoreError> {
        self.read_all(
            "SELECT position, time, expires, matches FROM events WHERE position > ? ORDER BY position LIMIT ?",
            params![after, sql_bound(limit)],
            |row| {
                let matches = rows::match_set(row, 3)?;
                Ok(Summary { position: row.get(0)?, time: row.get(1)?, expires: row.get(2)?, matches })
            },
        )
    }

    fn has_sightings_before(&self, time: Timestamp) -> Result<bool, StoreError> {
        Ok(self.read_one("SELECT 1 FROM sightings WHERE time < ?", [time], |_| Ok(()))?.is_some())
    }

    fn journal(
        &self,
        revision: RevisionId,
        range: Range<Position>,
        limit: usize,
    ) -> Result<Vec<Position>, StoreError> {
        let (stored, recent) = self.tail.read().query(revision, range, limit);
        let mut positions = Vec::new();
        if !stored.is_empty() {
            self.read(|connection| {
                journals::scan_stored(connection, revision, stored, |position| {
                    positions.push(position);
                    if positions.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                })
            })?;
        }
        positions.extend(recent);
        positions.truncate(limit);
        Ok(positions)
    }

    fn journal_len(&self, revision: RevisionId, range: Range<Position>) -> Result<u64, StoreError> {
        let (stored, recent) = self.tail.read().query(revision, range, usize::MAX);
        let mut count = recent.len() as u64;
        if !stored.is_empty() {
            self.read(|connection| {
                journals::scan_stored(connection, revision, stored, |_| {
                    count += 1;
                    ControlFlow::Continue(())
                })
            })?;
        }
        Ok(count)
    }

    fn sightings(&self, keys: &[(&str, &str)]) -> Result<Vec<Option<Sighting>>, StoreError> {
        // Each commit empties the readers' page caches; the writer's stays warm.
        let mut writer = self.writer.lock();
        let snapshot = writer.transaction()?;
        let mut select =
            snapshot.prepare_cached("SELECT time, versions FROM sightings WHERE id = ? AND topic = ?")?;
        let find = |&(topic, id): &(&str, &str)| {
            let sighting = |row: &Row| {
                let (time, versions) = (row.get(0)?, rows::versions(row, 1)?);
                Ok(Sighting { topic: topic.to_owned(), id: id.to_owned(), time, versions })
            };
            select.query_row([id, topic], sighting).optional()
        };
        Ok(keys.iter().map(find).collect::<Result<_, _>>()?)
    }

    fn subscriptions(&self, names: &[&Name]) -> Result<Vec<Option<StoredSubscription>>, StoreError> {
        self.read(|connection| {
            let snapshot = connection.unchecked_transaction()?;
            let mut select =
                snapshot.prepare_cached(&format!("{SELECT_SUBSCRIPTIONS} WHERE owner = ? AND id = ?"))?;
            let find =
                |name: &&Name| select.query_row([&name.owner, &name.id], rows::subscription).optional();
            Ok(names.iter().map(find).collect::<Result<_, _>>()?)
        })
    }

    fn list_subscriptions(
        &self,
        owner: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<StoredSubscription>, StoreError> {
        let sql = format!("{SELECT_SUBSCRIPTIONS} WHERE owner = ? AND id > ? ORDER BY id LIMIT ?");
        self.read_all(&sql, params![owner, after, sql_bound(limit)], rows::subscription)
    }

    fn revisions_in_force(&self, visit: &mut dyn FnMut(RevisionId, &str)) -> Result<(), StoreError> {
        self.read(|connection| {
            let mut select =
                connection.prepare("SELECT revision, definition FROM revisions WHERE until IS NULL")?;
            let mut rows = select.query([])?;
            while let Some(row) = rows.next()? {
                visit(row.get(0)?, row.get_ref(1)?.as_str().map_err(rusqlite::Error::from)?);
            }
            Ok(())
        })
    }

    fn last_revision(&self) -> Result<RevisionId, StoreError> {
        self.read(|connection| {
            Ok(connection.query_row("SELECT last_revision FROM store", [], |row| row.get(0))?)
        })
    }

    fn replaced_revisions(&self, journal: RevisionId, after: Position) -> Result<Vec<Revision>, StoreError> {
        self.read_all(
            "SELECT revision, since, until, definition FROM revisions
             WHERE journal = ? AND until IS NOT NULL AND until > ? AND since < until ORDER BY until",
            [journal, after + 1],
            rows::revision,
        )
    }

    fn journal_of(&self, revision: RevisionId) -> Result<Option<(RevisionId, Position)>, StoreError> {
        self.read_one(
            "SELECT journal, acknowledged FROM subscriptions
             WHERE journal = (SELECT journal FROM revisions WHERE revision = ?)",
            [revision],
            |row| row.try_into(),
        )
    }

    fn ontology(&self, revision: OntologyRevision) -> Result<Option<String>, StoreError> {
        self.read_one("SELECT snapshot FROM ontologies WHERE revision = ?", [revision], |row| row.get(0))
    }

    fn has_topic(&self, topic: &str) -> Result<bool, StoreError> {
        let Some(parent) = rows::parent_of(topic) else { return Ok(true) };
        Ok(self
            .read_one("SELECT 1 FROM topics WHERE parent = ? AND path = ?", [parent, topic], |_| Ok(()))?
            .is_some())
    }

    fn subtopics(&self, topic: &str, after: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        self.read_all(
            "SELECT path FROM topics WHERE parent = ? AND path > ? ORDER BY path LIMIT ?",
            params![topic, after, sql_bound(limit)],
            |row| row.get(0),
        )
    }
}
