//! The data folder of a running broker: its lock, its mark and its reserve, and how it is opened and closed.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::files::{
    APPLICATION_ID, DATABASE, FORMAT, Files, Found, LOG, MARK, identity_and_head, size_of_database,
    sync_folder, write_at,
};
use super::guard::LogEnd;
use super::mark::Mark;
use super::reserve::{Reserve, is_lack_of_room};
use crate::store::{Position, StoreError};

pub(super) const LOCK: &str = "lock";
/// For files that are not complete. Start-up empties it.
const DRAFTS: &str = "drafts";
/// How many pages the write-ahead log takes before a commit moves them into the database.
const CHECKPOINT_PAGES: u32 = 1000;

/// A data folder that this process alone uses, until it is dropped or the process ends.
pub(super) struct Folder {
    pub(super) files: Files,
    pub(super) reserve: Reserve,
    /// None until the store has passed its checks.
    mark: Mutex<Option<(File, Mark)>>,
    _lock: File,
}

impl Folder {
    pub(super) fn bytes(&self) -> Option<u64> {
        let files = fs::read_dir(&self.files.folder).ok()?.filter_map(|entry| entry.ok()?.metadata().ok());
        Some(files.filter(|file| file.is_file()).map(|file| file.len()).sum())
    }

    pub(super) fn lock(path: &Path) -> Result<Arc<Self>, StoreError> {
        let failed = |cause| StoreError::Folder { path: path.to_owned(), cause };
        create_durably(path).map_err(failed)?;
        let lock = File::options().create(true).append(true).open(path.join(LOCK)).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(StoreError::InUse(path.to_owned())),
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
        }
        let files = Files::new(path)?;
        Ok(Arc::new(Self {
            reserve: Reserve::new(&files.folder),
            files,
            mark: Mutex::default(),
            _lock: lock,
        }))
    }

    /// Opens the database, making it if it is new. One that is damaged or not ours to read is left untouched.
    pub(super) fn open_writer(&self) -> Result<Connection, StoreError> {
        let found = self.files.examine()?;
        self.clear_drafts();
        if let Found::Nothing = found {
            self.create_database()?;
        }
        let connection = self.files.open(OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        // `fullfsync` is for macOS, whose plain fsync leaves data in the drive's cache.
        connection.execute_batch(
            "PRAGMA journal_mode = WAL;
             PRAGMA synchronous = FULL;
             PRAGMA fullfsync = ON;
             PRAGMA cache_size = -32768;
             PRAGMA temp_store = MEMORY;
             PRAGMA journal_size_limit = 67108864;",
        )?;
        connection.set_prepared_statement_cache_capacity(32);
        let mark = match found {
            Found::Marked(mark) => self.files.check_against(&connection, &mark).map(|()| mark)?,
            Found::Nothing | Found::Backup => self.adopt(&connection)?,
            Found::Unmarked => {
                tracing::warn!(
                    "{} is missing, so the store may be a copy or incomplete; every older cursor gets a gap",
                    self.files.path(MARK).display()
                );
                self.adopt(&connection)?
            }
        };
        let file = File::options().write(true).open(self.files.path(MARK));
        *self.mark.lock() = Some((file.map_err(|cause| self.files.failed(cause))?, mark));
        // After a kill or a failed sync, the write-ahead log may hold commits that are only in the
        // system's cache. Writing them again makes them durable before anything builds on them.
        if self.allow_folding(&connection)? {
            self.fold_log(&connection)?;
            self.reserve.refill();
        } else {
            rewrite(&self.files.path(LOG)).map_err(|cause| self.files.failed(cause))?;
        }
        // SQLite does this too, but ignores a failure.
        sync_folder(&self.files.folder).map_err(|cause| self.files.failed(cause))?;
        Ok(connection)
    }

    pub(super) fn open_reader(&self) -> Result<Connection, StoreError> {
        self.files.open(OpenFlags::SQLITE_OPEN_READ_ONLY)
    }

    /// Notes a commit, if it was synced.
    pub(super) fn mark_commit(&self, head: Position) -> Result<(), StoreError> {
        if let (Some(log), Some((file, mark))) = (self.files.guard.synced(), &mut *self.mark.lock())
            && log != mark.log
        {
            *mark = Mark { head, log, is_folded: false, ..*mark };
            // A mark that lags is still true.
            if let Some(cause) = mark.write(file).err().filter(|error| !is_lack_of_room(error)) {
                return Err(self.files.failed(cause));
            }
        }
        Ok(())
    }

    /// Tells whether the database has room for the write-ahead log, and stops checkpoints while it has not:
    /// one that fails takes all the space there is. Only while the reserve is spent.
    pub(super) fn allow_folding(&self, writer: &Connection) -> Result<bool, StoreError> {
        let written = fs::metadata(self.files.path(DATABASE)).map_err(|cause| self.files.failed(cause))?;
        let has_room = self.reserve.is_free(size_of_database(writer)?.saturating_sub(written.len()));
        writer.pragma_update(None, "wal_autocheckpoint", if has_room { CHECKPOINT_PAGES } else { 0 })?;
        Ok(has_room)
    }

    /// Moves the write-ahead log into the database and empties it. Returns false if a reader is in the way.
    pub(super) fn fold_log(&self, writer: &Connection) -> Result<bool, StoreError> {
        let checkpoint = |mode| {
            let is_done = |row: &rusqlite::Row| {
                Ok(row.get::<_, i64>(0)? == 0 && row.get::<_, i64>(1)? == row.get::<_, i64>(2)?)
            };
            writer.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], is_done)
        };
        if !checkpoint("PASSIVE")? {
            return Ok(false);
        }
        // The mark must stop asking for the log before the log goes.
        if let Some((file, mark)) = &mut *self.mark.lock() {
            mark.is_folded = true;
            mark.write(file).and_then(|()| file.sync_all()).map_err(|cause| self.files.failed(cause))?;
        }
        Ok(checkpoint("TRUNCATE")?)
    }

    /// Lets closing the writer delete the write-ahead log, if nothing in it is needed.
    pub(super) fn close(&self, writer: &Connection) -> Result<(), StoreError> {
        self.reserve.spend();
        self.clear_drafts();
        if self.files.check().is_ok() && self.allow_folding(writer)? && self.fold_log(writer)? {
            writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        }
        Ok(())
    }

    /// Where to write a file that is not complete yet.
    pub(super) fn draft(&self, name: &str) -> Result<std::path::PathBuf, StoreError> {
        let drafts = self.files.path(DRAFTS);
        private_folder().create(&drafts).map_err(|cause| self.files.failed(cause))?;
        Ok(drafts.join(name))
    }

    /// Only files of ours go: the folder may be one that holds other things.
    pub(super) fn clear_drafts(&self) {
        let drafts = self.files.path(DRAFTS);
        for file in fs::read_dir(&drafts).into_iter().flatten().flatten() {
            if file.file_name().as_encoded_bytes().starts_with(DATABASE.as_bytes()) {
                let _ = fs::remove_file(file.path());
            }
        }
        let _ = fs::remove_dir(drafts);
    }

    fn create_database(&self) -> Result<(), StoreError> {
        let draft = self.draft(DATABASE)?;
        let connection = self.files.guard.create(&draft)?;
        // This can only be chosen before the first page is written.
        connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
        let transaction = connection.unchecked_transaction()?;
        transaction.execute_batch(include_str!("schema.sql"))?;
        transaction.execute("INSERT INTO store VALUES (0, 0, 0, 0, 0, 0)", [])?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", FORMAT)?;
        transaction.commit()?;
        drop(connection);
        self.files.install(&draft, DATABASE)
    }

    /// Gives a store an identity of its own. Its original may have gone on to give out later positions,
    /// and a cursor with one of those must not skip events here.
    fn adopt(&self, connection: &Connection) -> Result<Mark, StoreError> {
        connection.execute("UPDATE store SET identity = random()", [])?;
        self.fold_log(connection)?;
        let (identity, head) = identity_and_head(connection)?;
        let mark = Mark { identity, head, log: LogEnd::default(), is_folded: true };
        let draft = self.draft(MARK)?;
        File::create(&draft).and_then(|file| mark.write(&file)).map_err(|cause| self.files.failed(cause))?;
        self.files.install(&draft, MARK)?;
        self.clear_drafts();
        Ok(mark)
    }
}

/// Writes a file over itself, and syncs it.
fn rewrite(path: &Path) -> io::Result<()> {
    let mut file = File::options().read(true).write(true).open(path)?;
    let (mut chunk, mut offset) = (vec![0; 1 << 20], 0);
    while let length @ 1.. = file.read(&mut chunk)? {
        write_at(&file, &chunk[..length], offset)?;
        offset += length as u64;
    }
    file.sync_all()
}

pub(in crate::store) fn private_folder() -> DirBuilder {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true);
    builder
}

/// SQLite syncs the folder that holds its files, but not that folder's own entry in its parent.
pub(super) fn create_durably(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    if path.is_file() {
        return Err(io::Error::new(io::ErrorKind::NotADirectory, "it is a file, not a folder"));
    }
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    private_folder().create(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}
