//! Copying a store as it was at one moment, and checking all of one.
//!
//! A backup is the database alone, in SQLite's rollback mode. With no mark, it takes a new identity
//! each time that it is restored.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags};

use super::SqliteStore;
use super::files::{DATABASE, Files, Found, finish_file, size_of_database, sync_folder};
use super::folder::{LOCK, create_durably, private_folder};
use super::reserve::has_room;
use crate::store::StoreError;

/// How many pages are copied between two looks at whether to go on.
const PAGES_IN_A_STEP: i32 = 1024;
/// What a copy beside a running store must leave free, for the write-ahead log that grows meanwhile.
const HEADROOM: u64 = 64 << 20;

impl SqliteStore {
    pub(super) fn copy_aside(&self, go_on: &dyn Fn() -> bool) -> Result<Option<File>, StoreError> {
        let (folder, files) = (&self.folder, &self.folder.files);
        let copy = || {
            let (source, draft) = (folder.open_reader()?, folder.draft(DATABASE)?);
            if !has_room(&files.folder, size_of_database(&source)? + HEADROOM) {
                return Err(StoreError::Full(files.folder.clone()));
            }
            if !copy(&source, draft.parent().unwrap_or(&draft), go_on)? {
                return Ok(None);
            }
            File::open(draft).map(Some).map_err(|cause| files.failed(cause))
        };
        let copied = copy().map_err(|error| files.diagnose(error));
        // The open file outlives its name.
        folder.clear_drafts();
        copied
    }
}

/// Returns false if `go_on` said no. One read transaction spans the copy, and holds up no write.
fn copy(source: &Connection, folder: &Path, go_on: &dyn Fn() -> bool) -> Result<bool, StoreError> {
    let files = Files::new(folder)?;
    let write = || {
        let snapshot = source.unchecked_transaction()?;
        snapshot.query_row("SELECT 1 FROM store", [], |_| Ok(()))?;
        let mut target = files.guard.create(&files.path(DATABASE))?;
        let backup = Backup::new(&snapshot, &mut target)?;
        while backup.step(PAGES_IN_A_STEP)? != StepResult::Done {
            if !go_on() {
                return Ok(false);
            }
        }
        drop(backup);
        drop(target);
        let target = files.guard.open(&files.path(DATABASE), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        target.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = DELETE")?;
        Ok(true)
    };
    write().map_err(|error: rusqlite::Error| match error.sqlite_error_code() {
        Some(rusqlite::ErrorCode::DiskFull) => StoreError::Full(files.folder.clone()),
        _ => files.check().err().unwrap_or(error.into()),
    })
}

/// Copies the files of a store on which no broker runs into a new folder. Tells whether they have a mark, without which
/// the copy takes a new identity.
#[cfg(feature = "cli")]
pub(crate) fn copy_stopped(from: &Path, to: &Path) -> Result<bool, StoreError> {
    use super::files::{LOG, MARK};

    let files = Files::new(from)?;
    let lock = File::open(files.path(LOCK)).ok();
    if let Some(Err(TryLockError::WouldBlock)) = lock.as_ref().map(File::try_lock_shared) {
        return Err(StoreError::InUse(from.to_owned()));
    }
    let is_marked = matches!(files.examine()?, Found::Marked(_));
    let copy = || {
        private_folder().create(to)?;
        for name in [DATABASE, LOG, MARK].into_iter().filter(|name| files.path(name).exists()) {
            // `fs::copy` would keep the mode, and the original may be read-only.
            io::copy(&mut File::open(files.path(name))?, &mut File::create_new(to.join(name))?)?;
        }
        Ok(is_marked)
    };
    copy().map_err(|cause| StoreError::Folder { path: to.to_owned(), cause })
}

/// A store opened for reading, whether or not a broker runs on it.
pub(crate) struct Inspection {
    connection: Connection,
    files: Files,
    /// Keeps a broker from starting on files that have been examined.
    _lock: Option<File>,
}

/// What a sound store holds.
#[derive(serde::Serialize)]
pub(crate) struct Contents {
    events: u64,
    subscriptions: u64,
    bytes: u64,
}

impl Inspection {
    pub(crate) fn open(folder: &Path) -> Result<Self, StoreError> {
        let files = Files::new(folder)?;
        let lock = File::open(files.path(LOCK)).ok();
        let is_running =
            matches!(lock.as_ref().map(File::try_lock_shared), Some(Err(TryLockError::WouldBlock)));
        // A running broker examined its files when it started, and now they change.
        let mark = match (!is_running).then(|| files.examine()).transpose()? {
            Some(Found::Nothing) => return Err(StoreError::NotAStore(files.folder.clone())),
            Some(Found::Marked(mark)) => Some(mark),
            _ => None,
        };
        let open = || {
            let connection = files.open(OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            mark.map_or(Ok(()), |mark| files.check_against(&connection, &mark))?;
            Ok(connection)
        };
        Ok(Self { connection: open().map_err(|error| files.diagnose(error))?, files, _lock: lock })
    }

    /// Reads every page that is in use, and checks the structure of each table and index.
    pub(crate) fn check(&self) -> Result<Contents, StoreError> {
        let check = || {
            let verdict: String = self.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if verdict != "ok" {
                self.files.note_malformed(verdict.replace('\n', " "));
            }
            self.files.check()?;
            let (events, subscriptions, bytes) = self.connection.query_row(
                "SELECT (SELECT coalesce(sum(count), 0) FROM events), (SELECT count(*) FROM subscriptions), page_count * page_size
                 FROM pragma_page_count, pragma_page_size",
                [],
                |row| row.try_into(),
            )?;
            Ok(Contents { events, subscriptions, bytes })
        };
        check().map_err(|error| self.files.diagnose(error))
    }

    /// Returns false if `go_on` said no.
    pub(crate) fn copy_to(&self, backup: &NewBackup, go_on: &dyn Fn() -> bool) -> Result<bool, StoreError> {
        copy(&self.connection, &backup.draft, go_on).map_err(|error| self.files.diagnose(error))
    }
}

/// A backup's folder, which gets its name only when it is checked and synced. Dropping it removes the draft.
pub(crate) struct NewBackup {
    draft: PathBuf,
    target: PathBuf,
}

impl NewBackup {
    pub(crate) fn begin(target: &Path) -> Result<Self, StoreError> {
        let begin = || {
            let target: PathBuf = std::path::absolute(target)?.components().collect();
            let is_free = match fs::read_dir(&target) {
                Ok(mut entries) => entries.next().is_none(),
                Err(error) => error.kind() == io::ErrorKind::NotFound,
            };
            let (true, Some(parent), Some(name)) = (is_free, target.parent(), target.file_name()) else {
                return Err(io::Error::other("it exists already; a backup goes into a new or empty folder"));
            };
            create_durably(parent)?;
            let unique = getrandom::u32().map_err(|error| io::Error::other(error.to_string()))?;
            let draft = parent.join(format!(".{}.{unique:08x}.partial", name.display()));
            private_folder().recursive(false).create(&draft)?;
            Ok(Self { draft, target })
        };
        begin().map_err(|cause| StoreError::Folder { path: target.to_owned(), cause })
    }

    /// Where the bytes of a backup that came from elsewhere go.
    pub(crate) fn database(&self) -> PathBuf {
        self.draft.join(DATABASE)
    }

    pub(crate) fn finish(self) -> Result<Contents, StoreError> {
        let contents = Inspection::open(&self.draft)?.check()?;
        let install = || {
            finish_file(&self.database())?;
            sync_folder(&self.draft)?;
            // This fails if the target has gained a file meanwhile.
            fs::rename(&self.draft, &self.target)?;
            self.target.parent().map_or(Ok(()), sync_folder)
        };
        install().map_err(|cause| StoreError::Folder { path: self.target.clone(), cause })?;
        Ok(contents)
    }
}

impl Drop for NewBackup {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.draft);
    }
}
