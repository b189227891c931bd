//! The data folder: its lock, its format version and its database.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::store::StoreError;

const FORMAT: u32 = 1;
const APPLICATION_ID: u32 = u32::from_be_bytes(*b"3wir");
const DATABASE: &str = "triplewire.db";
const LOCK: &str = "lock";

/// A data folder that this process alone uses, until it is dropped or the process ends.
pub(super) struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub(super) fn bytes(&self) -> Option<u64> {
        let files = std::fs::read_dir(&self.path).ok()?.filter_map(|entry| entry.ok()?.metadata().ok());
        Some(files.filter(|file| file.is_file()).map(|file| file.len()).sum())
    }

    pub(super) fn lock(path: &Path) -> Result<Self, StoreError> {
        let failed = |cause| StoreError::Folder { path: path.to_owned(), cause };
        create_durably(path).map_err(failed)?;
        let lock = File::options().create(true).append(true).open(path.join(LOCK)).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: std::path::absolute(path).map_err(failed)?, _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(StoreError::InUse(path.to_owned())),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }

    /// Opens the database, making it if it is new. One that is not ours to read is left untouched.
    pub(super) fn open_writer(&self) -> Result<Connection, StoreError> {
        let mut connection = Connection::open(self.path.join(DATABASE))?;
        let is_new = self.check_format(&connection)?;
        if is_new {
            // This can only be chosen before the first page is written.
            connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
        }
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
        if is_new {
            create_schema(&mut connection)?;
        }
        // After a kill or a failed sync, the write-ahead log may hold commits that are only in the
        // system's cache. Writing them again makes them durable before anything builds on them.
        connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
        Ok(connection)
    }

    pub(super) fn open_reader(&self) -> Result<Connection, StoreError> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(self.path.join(DATABASE), flags)?;
        // The write-ahead log is opened only by the first read, which may fail for that.
        connection.pragma_query(None, "schema_version", |_| Ok(()))?;
        Ok(connection)
    }

    /// Returns whether the database is empty.
    fn check_format(&self, connection: &Connection) -> Result<bool, StoreError> {
        let header = connection.query_row(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
             FROM pragma_application_id, pragma_user_version",
            [],
            |row| Ok((row.get::<_, i64>(0)?, row.get::<_, u32>(1)?, row.get::<_, u32>(2)?)),
        );
        match header {
            Ok((0, 0, 0)) => Ok(true),
            Ok((id, FORMAT, _)) if id == i64::from(APPLICATION_ID) => Ok(false),
            Ok((id, found, _)) if id == i64::from(APPLICATION_ID) && found > FORMAT => {
                Err(StoreError::NewerFormat { path: self.path.clone(), found, known: FORMAT })
            }
            Err(error) if error.sqlite_error_code() != Some(ErrorCode::NotADatabase) => Err(error.into()),
            _ => Err(StoreError::NotAStore(self.path.join(DATABASE))),
        }
    }
}

fn create_schema(connection: &mut Connection) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    transaction.execute_batch(include_str!("schema.sql"))?;
    transaction.execute("INSERT INTO store VALUES (random(), 0, 0, 0, 0, 0)", [])?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", FORMAT)?;
    transaction.commit()
}

/// SQLite syncs the folder that holds its files, but not that folder's own entry in its parent.
fn create_durably(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    if path.is_file() {
        return Err(io::Error::new(io::ErrorKind::NotADirectory, "it is a file, not a folder"));
    }
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&path)?;
    if cfg!(unix) {
        for parent in path.ancestors().skip(1).take(missing) {
            File::open(parent)?.sync_all()?;
        }
    }
    Ok(())
}
