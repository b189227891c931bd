//! The store in one SQLite database: one synced transaction for each append, and readers beside
//! it on connections of their own.

mod additions;
mod append;
mod backup;
mod files;
mod folder;
mod guard;
mod journals;
mod mark;
mod packs;
mod reread;
mod reserve;
mod rows;
mod scans;
mod shelf;
#[cfg(test)]
mod tests;
mod trim;
mod uids;
mod write;

use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};
use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use self::additions::Additions;
use self::append::Writer;
#[cfg(feature = "cli")]
pub(crate) use self::backup::{Contents, Inspection, NewBackup, copy_stopped};
pub(super) use self::files::DATABASE;
pub(crate) use self::files::has_store;
use self::folder::Folder;
pub(super) use self::folder::private_folder;
use self::journals::{Entry, Tail};
use self::packs::Direction;
use self::reread::Reread;
use self::rows::{SELECT_SUBSCRIPTIONS, sql_bound};
use self::scans::{Scans, Visit};
use self::shelf::Shelf;
use super::{
    CANDIDATE, Name, OntologyRevision, Position, Record, Revision, RevisionId, Sighting, Space, Store,
    StoreError, StoredEntry, StoredEvent, StoredSubscription, Summary, Timestamp, Uid, revision_of,
};

/// How many match sets start-up reads at a time.
const RECOVERY_PAGE: usize = 8192;
/// Each holds a page cache and a file descriptor.
const IDLE_READERS: usize = 32;
/// Readers that keep up get their events from memory, and share them.
const RECENT_BYTES: usize = 4 << 20;
const TRANSIENT_BYTES: usize = 256 << 20;

/// Lock order: `writer`, then the other fields in their order. Fields drop in order: the writer closes after the readers,
/// which lets it fold the write-ahead log into the database, and the folder is unlocked last.
pub(crate) struct SqliteStore {
    identity: u64,
    head: AtomicU64,
    floor: RwLock<Position>,
    additions: RwLock<Additions>,
    recent: RwLock<Shelf>,
    transient: RwLock<Shelf>,
    reread: Reread,
    tail: RwLock<Tail>,
    scans: Scans,
    /// Held while a backup is made, since all have one draft. It comes before `writer`.
    copying: Mutex<()>,
    idle_readers: Mutex<Vec<Connection>>,
    writer: Mutex<Writer>,
    folder: Arc<Folder>,
}

impl SqliteStore {
    pub(crate) fn open(path: &Path) -> Result<Self, StoreError> {
        let folder = Folder::lock(path)?;
        Self::load(folder.clone()).map_err(|error| folder.files.diagnose(error))
    }

    fn load(folder: Arc<Folder>) -> Result<Self, StoreError> {
        let mut writer = folder.open_writer()?;
        let (identity, head, floor, indexed): (i64, Position, Position, Position) = writer.query_row(
            "SELECT identity, max(head, reserved), floor, indexed FROM store",
            [],
            |row| row.try_into(),
        )?;
        Ok(Self {
            identity: identity.cast_unsigned(),
            head: AtomicU64::new(head),
            floor: RwLock::new(floor),
            additions: RwLock::new(Additions::load(&writer)?),
            recent: RwLock::new(Shelf::new(RECENT_BYTES)),
            transient: RwLock::new(Shelf::new(TRANSIENT_BYTES)),
            reread: Reread::default(),
            tail: RwLock::new(recover_tail(&mut writer, indexed)?),
            scans: Scans::default(),
            copying: Mutex::default(),
            idle_readers: Mutex::default(),
            writer: Mutex::new(Writer::new(writer)),
            folder,
        })
    }

    /// Bounds the memory of transient events. Past it the oldest are lost.
    pub(crate) fn transient_bytes(self, bytes: usize) -> Self {
        *self.transient.write() = Shelf::new(bytes);
        self
    }

    /// For a fold of a cluster's log, which has the cluster's identity. Its commits are not synced, and it skips no
    /// positions at a restart, since every view must give out the same.
    pub(super) fn into_view(mut self, identity: u64) -> Self {
        (self.identity, self.writer.get_mut().is_view) = (identity, true);
        self
    }

    /// In log order, whatever the direction.
    fn read_summaries(
        &self,
        direction: Direction,
        bound: Position,
        limit: usize,
    ) -> Result<Vec<Summary>, StoreError> {
        self.read(|connection| {
            let mut summaries = packs::summaries(connection, direction, bound, limit)?;
            summaries.sort_by_key(|summary| summary.position);
            additions::merge(connection, &mut summaries)?;
            Ok(summaries)
        })
    }

    fn scan_stored(
        &self,
        revision: RevisionId,
        range: Range<Position>,
        visit: Visit<'_>,
    ) -> Result<(), StoreError> {
        self.scans.scan(revision, range, visit, |unknown, visit| {
            self.read(|connection| journals::scan_stored(connection, revision, unknown, visit))
        })
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let idle = self.idle_readers.lock().pop();
        let Ok(connection) = idle.map_or_else(|| self.folder.open_reader(), Ok) else {
            // Clients may have taken every file descriptor, and those that are connected must go on.
            return query(&self.writer.lock().connection).map_err(|error| self.folder.files.diagnose(error));
        };
        let result = query(&connection).map_err(|error| self.folder.files.diagnose(error))?;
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
        let page = packs::summaries(&transaction, Direction::After, after, RECOVERY_PAGE)?;
        let page: Vec<Entry> = page.into_iter().map(|event| (event.position, event.matches)).collect();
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

    fn bytes(&self) -> Option<u64> {
        self.folder.bytes()
    }

    fn floor(&self) -> Result<Position, StoreError> {
        Ok(*self.floor.read())
    }

    fn append(&self, records: &[Record]) -> Result<(), StoreError> {
        self.commit(records)
    }

    fn check(&self) -> Result<(), StoreError> {
        self.folder.files.check()
    }

    fn is_full(&self) -> bool {
        self.folder.reserve.is_spent()
    }

    fn make_room(&self) -> Result<(), StoreError> {
        self.reclaim()
    }

    fn backup(&self, go_on: &dyn Fn() -> bool) -> Result<Option<std::fs::File>, StoreError> {
        let _alone = self.copying.lock();
        self.copy_aside(go_on)
    }

    fn event(&self, position: Position) -> Result<Option<Arc<StoredEvent>>, StoreError> {
        if let Some(event) =
            [&self.recent, &self.transient].into_iter().find_map(|shelf| shelf.read().get(position))
        {
            return Ok(Some(Arc::new(event)));
        }
        let read = || self.read(|connection| Ok(packs::find(connection, position)?));
        Ok(self.reread.event(position, read)?.map(Arc::new))
    }

    fn visits(&self, uid: Uid) -> Result<Vec<super::Visit>, StoreError> {
        self.read(|connection| Ok(uids::visits(connection, uid)?))
    }

    fn effects(&self, cause: Uid, after: Position, limit: usize) -> Result<Vec<Position>, StoreError> {
        self.read(|connection| Ok(packs::effects(connection, cause, after, limit)?))
    }

    fn summaries(&self, after: Position, limit: usize) -> Result<Vec<Summary>, StoreError> {
        self.read_summaries(Direction::After, after, limit)
    }

    fn summaries_before(&self, before: Position, limit: usize) -> Result<Vec<Summary>, StoreError> {
        let mut summaries = self.read_summaries(Direction::Before, before, limit)?;
        summaries.reverse();
        Ok(summaries)
    }

    fn has_stale(&self, sightings_before: Timestamp, now: Timestamp) -> Result<bool, StoreError> {
        let sql = "SELECT 1 FROM sightings WHERE time < ?1 UNION ALL SELECT 1 FROM uids WHERE seen < ?1
                   UNION ALL SELECT 1 FROM entries WHERE expires <= ?2";
        Ok(self.read_one(sql, [sightings_before, now], |_| Ok(()))?.is_some()
            || self.read(|connection| Ok(write::spare_pages(connection)?))? > 0)
    }

    fn entry(&self, space: Space, key: &[u8], now: Timestamp) -> Result<Option<Vec<u8>>, StoreError> {
        self.read_one(
            "SELECT value FROM entries WHERE space = ? AND key = ? AND coalesce(expires > ?, 1)",
            params![space, key, now],
            |row| row.get(0),
        )
    }

    fn entries(
        &self,
        space: Space,
        from: &[u8],
        limit: usize,
        now: Timestamp,
    ) -> Result<Vec<StoredEntry>, StoreError> {
        self.read_all(
            "SELECT key, value, expires FROM entries
             WHERE space = ? AND key >= ? AND coalesce(expires > ?, 1) ORDER BY key LIMIT ?",
            params![space, from, now, sql_bound(limit)],
            |row| Ok(StoredEntry { key: row.get(0)?, value: row.get(1)?, expires: row.get(2)? }),
        )
    }

    fn keys(&self, space: Space, range: Range<&[u8]>, limit: usize) -> Result<Vec<Vec<u8>>, StoreError> {
        self.read(|connection| {
            // This reads the index alone. With a bound LIMIT, SQLite would plan it anew each time.
            let mut select = connection.prepare_cached(
                "SELECT key FROM entries WHERE space = ? AND key >= ? AND key < ? ORDER BY key",
            )?;
            let keys = select.query_map(params![space, range.start, range.end], |row| row.get(0))?;
            Ok(keys.take(limit).collect::<Result<_, _>>()?)
        })
    }

    fn journal(
        &self,
        revision: RevisionId,
        range: Range<Position>,
        limit: usize,
    ) -> Result<Vec<Position>, StoreError> {
        let added = self.additions.read().query(revision, &range, limit);
        let (stored, recent) = self.tail.read().query(revision, range, limit);
        let mut positions = Vec::new();
        self.scan_stored(revision, stored, &mut |position| {
            positions.push(position);
            if positions.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        positions.extend(recent);
        positions.extend(added);
        positions.sort_unstable();
        positions.truncate(limit);
        Ok(positions)
    }

    fn journal_len(&self, revision: RevisionId, range: Range<Position>) -> Result<u64, StoreError> {
        let added = self.additions.read().query(revision, &range, usize::MAX);
        let (stored, recent) = self.tail.read().query(revision, range, usize::MAX);
        let mut count = (added.len() + recent.len()) as u64;
        self.scan_stored(revision, stored, &mut |_| {
            count += 1;
            ControlFlow::Continue(())
        })?;
        Ok(count)
    }

    fn journal_lens(&self, spans: &[(RevisionId, Range<Position>)]) -> Result<Vec<u64>, StoreError> {
        let added = |(revision, range): &(RevisionId, Range<Position>)| {
            self.additions.read().query(*revision, range, usize::MAX).len() as u64
        };
        // A copy, so that the writer does not wait for the count.
        let tail = self.tail.read().clone();
        let counts = self.read(|connection| tail.count_all(connection, spans))?;
        Ok(spans.iter().map(added).zip(counts).map(|(added, count)| added + count).collect())
    }

    fn sightings(&self, keys: &[(&str, &str)]) -> Result<Vec<Option<Sighting>>, StoreError> {
        // Each commit empties the readers' page caches; the writer's stays warm.
        let mut writer = self.writer.lock();
        let snapshot = writer.connection.transaction()?;
        let mut select =
            snapshot.prepare_cached("SELECT time, versions FROM sightings WHERE id = ? AND topic = ?")?;
        let find = |&(topic, id): &(&str, &str)| {
            let sighting = |row: &Row| {
                let (time, versions) = (row.get(0)?, rows::versions(row, 1)?);
                Ok(Sighting { topic: topic.to_owned(), id: id.to_owned(), time, versions })
            };
            match select.query_row([id, topic], sighting).optional()? {
                None => uids::sighting(&snapshot, topic, id),
                found => Ok(found),
            }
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

    fn subscription_of(&self, revision: RevisionId) -> Result<Option<StoredSubscription>, StoreError> {
        // A journal's first revision is forgotten once it is replaced and its events are gone.
        let sql = format!(
            "{SELECT_SUBSCRIPTIONS} WHERE subscriptions.journal =
             coalesce((SELECT journal FROM revisions WHERE revision = ?1), ?1)"
        );
        self.read_one(&sql, [revision_of(revision)], rows::subscription)
    }

    fn revisions_in_force(&self, visit: &mut dyn FnMut(RevisionId, &str, &str)) -> Result<(), StoreError> {
        self.read(|connection| {
            let mut select = connection.prepare(
                "SELECT revision + candidates * ?, owner, definition FROM subscriptions JOIN revisions USING (revision)",
            )?;
            let mut rows = select.query([CANDIDATE])?;
            while let Some(row) = rows.next()? {
                let text = |column| Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_str()?);
                visit(row.get(0)?, text(1)?, text(2)?);
            }
            Ok(())
        })
    }

    fn undecided_journals(&self) -> Result<Vec<RevisionId>, StoreError> {
        self.read_all(
            "SELECT DISTINCT journal FROM revisions INDEXED BY replaced_revisions JOIN subscriptions USING (journal)
             WHERE until IS NOT NULL AND candidates AND decided + 1 < until",
            [],
            |row| row.get(0),
        )
    }

    fn last_revision(&self) -> Result<RevisionId, StoreError> {
        self.read(|connection| {
            Ok(connection.query_row("SELECT last_revision FROM store", [], |row| row.get(0))?)
        })
    }

    fn replaced_revisions(&self, journal: RevisionId, after: Position) -> Result<Vec<Revision>, StoreError> {
        self.read_all(
            "SELECT revision, since, until, definition, candidates FROM revisions
             WHERE journal = ? AND until IS NOT NULL AND until > ? AND since < until ORDER BY until",
            [journal, after + 1],
            rows::revision,
        )
    }

    fn journal_of(&self, number: RevisionId) -> Result<Option<(RevisionId, Position)>, StoreError> {
        self.read_one(
            "SELECT journal, iif(?, decided, acknowledged) FROM subscriptions
             WHERE journal = (SELECT journal FROM revisions WHERE revision = ?)",
            [number & CANDIDATE, revision_of(number)],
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
