//! The files of a store, and what is checked of them before SQLite may recover or change any.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::guard::{Fault, Guard};
use super::mark::{Mark, big_endian};
use super::reserve::is_lack_of_room;
use crate::store::{Position, StoreError};

pub(super) const FORMAT: u32 = 1;
pub(super) const APPLICATION_ID: u32 = u32::from_be_bytes(*b"3wir");
pub(in crate::store) const DATABASE: &str = "triplewire.db";
pub(super) const LOG: &str = "triplewire.db-wal";
pub(super) const MARK: &str = "triplewire.db-mark";

const RESTORE: &str = "Restore a backup into an empty folder";
const RESTORE_OR_ACCEPT: &str = "Restore a backup into an empty folder; or, to go on with what is left, \
    copy this folder aside and delete triplewire.db-mark, which gives every reader a gap";

/// True also if that cannot be told, so that opening it says why.
pub(crate) fn has_store(folder: &Path) -> bool {
    folder.join(DATABASE).try_exists().unwrap_or(true)
}

/// What a folder was found to hold.
pub(super) enum Found {
    Nothing,
    /// A backup that no broker has opened.
    Backup,
    /// A store whose mark is gone, so that nobody knows whether it is whole or a copy.
    Unmarked,
    Marked(Mark),
}

pub(super) struct Files {
    pub(super) folder: PathBuf,
    pub(super) guard: Guard,
    /// What SQLite found wrong with pages that passed their checksums.
    malformed: OnceLock<String>,
}

impl Files {
    pub(super) fn new(folder: &Path) -> Result<Self, StoreError> {
        let folder = std::path::absolute(folder)
            .map_err(|cause| StoreError::Folder { path: folder.to_owned(), cause })?;
        Ok(Self { folder, guard: Guard::new(), malformed: OnceLock::new() })
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub(super) fn failed(&self, cause: io::Error) -> StoreError {
        let path = self.folder.clone();
        if is_lack_of_room(&cause) { StoreError::Full(path) } else { StoreError::Folder { path, cause } }
    }

    fn damaged(&self, name: &str, fault: impl ToString, remedy: &'static str) -> StoreError {
        StoreError::DamagedFile { path: self.path(name), fault: fault.to_string(), remedy }
    }

    /// Only while no connection of this process is open: closing a file drops the process's locks on it.
    pub(super) fn examine(&self) -> Result<Found, StoreError> {
        let mark = self.start_of(MARK)?;
        let is_used = mark.is_some() || self.start_of(LOG)?.is_some_and(|log| !log.is_empty());
        let Some(header) = self.start_of(DATABASE)? else {
            return if is_used {
                Err(self.damaged(DATABASE, "it is missing", RESTORE))
            } else {
                Ok(Found::Nothing)
            };
        };
        if header.len() < 100
            || !header.starts_with(b"SQLite format 3\0")
            || big_endian(&header[68..]) != APPLICATION_ID
        {
            return Err(match is_used {
                true => self.damaged(DATABASE, "its header is gone", RESTORE),
                false => StoreError::NotAStore(self.path(DATABASE)),
            });
        }
        self.check_format(big_endian(&header[60..]))?;
        // A broker keeps its database in WAL mode, which is 2 here.
        if header[18] != 2 {
            let fault = "it is a backup, but the log or the mark of a store that has run is beside it";
            return if is_used { Err(self.damaged(DATABASE, fault, RESTORE)) } else { Ok(Found::Backup) };
        }
        let Some(mark) = mark else { return Ok(Found::Unmarked) };
        let mark = Mark::decode(&mark)
            .ok_or_else(|| self.damaged(MARK, "it fails its checksum", RESTORE_OR_ACCEPT))?;
        match mark.fault_in_log(&self.path(LOG)).map_err(|cause| self.failed(cause))? {
            Some(fault) => Err(self.damaged(LOG, fault, RESTORE_OR_ACCEPT)),
            None => Ok(Found::Marked(mark)),
        }
    }

    fn start_of(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let mut bytes = Vec::new();
        match File::open(self.path(name)).and_then(|file| file.take(100).read_to_end(&mut bytes)) {
            Ok(_) => Ok(Some(bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(self.failed(cause)),
        }
    }

    fn check_format(&self, found: u32) -> Result<(), StoreError> {
        match found {
            FORMAT => Ok(()),
            0 => Err(StoreError::NotAStore(self.path(DATABASE))),
            _ => Err(StoreError::NewerFormat { path: self.folder.clone(), found, known: FORMAT }),
        }
    }

    /// Closing the connection leaves the write-ahead log as it is.
    pub(super) fn open(&self, flags: OpenFlags) -> Result<Connection, StoreError> {
        let connection = self.guard.open(&self.path(DATABASE), flags)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        // The write-ahead log is opened only by the first read, which may fail for that.
        self.check_format(connection.pragma_query_value(None, "user_version", |row| row.get(0))?)?;
        Ok(connection)
    }

    /// Refuses a database that is older than its mark, or another store's.
    pub(super) fn check_against(&self, connection: &Connection, mark: &Mark) -> Result<(), StoreError> {
        let fault = match identity_and_head(connection)? {
            (identity, _) if identity != mark.identity => {
                "it is not the one that its mark was written for".into()
            }
            (_, head) if head < mark.head => {
                format!("it ends at event {head}, and event {} was synced", mark.head)
            }
            _ => return Ok(()),
        };
        Err(self.damaged(DATABASE, fault, RESTORE_OR_ACCEPT))
    }

    /// Fails for good once damage was met, or a write or sync has failed.
    pub(super) fn check(&self) -> Result<(), StoreError> {
        let page =
            |name, number| self.damaged(name, format_args!("page {number} fails its checksum"), RESTORE);
        Err(match (self.guard.fault(), self.malformed.get()) {
            (None, None) => return Ok(()),
            (None, Some(fault)) => self.damaged(DATABASE, fault, RESTORE),
            (Some(Fault::DatabasePage(number)), _) => page(DATABASE, number),
            (Some(Fault::LogPage(number)), _) => page(LOG, number),
            (Some(Fault::Write(cause)), _) => {
                StoreError::Disk { action: "write to", path: self.folder.clone(), cause }
            }
            (Some(Fault::Sync(cause)), _) => {
                StoreError::Disk { action: "sync", path: self.folder.clone(), cause }
            }
        })
    }

    /// Puts the true cause in place of SQLite's "disk I/O error", and remembers damage.
    pub(super) fn diagnose(&self, error: StoreError) -> StoreError {
        let StoreError::Sqlite(cause) = &error else { return error };
        match cause.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => return StoreError::Full(self.folder.clone()),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                self.note_malformed(cause.to_string())
            }
            _ => {}
        }
        self.check().err().unwrap_or(error)
    }

    pub(super) fn note_malformed(&self, fault: String) {
        self.malformed.get_or_init(|| fault);
    }

    /// Gives a finished file its name, so that a crash leaves all of it or none.
    pub(super) fn install(&self, draft: &Path, name: &str) -> Result<(), StoreError> {
        let install = || {
            finish_file(draft)?;
            fs::rename(draft, self.path(name))?;
            sync_folder(&self.folder)
        };
        install().map_err(|cause| self.failed(cause))
    }
}

/// Syncs a file, and keeps it from other users: a store holds secrets. SQLite gives the log the database's mode.
pub(super) fn finish_file(path: &Path) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    // Some file systems have no modes.
    #[cfg(unix)]
    let _ = file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600));
    file.sync_all()
}

pub(super) fn identity_and_head(connection: &Connection) -> rusqlite::Result<(u64, Position)> {
    connection.query_row("SELECT identity, max(head, reserved) FROM store", [], |row| {
        Ok((row.get::<_, i64>(0)?.cast_unsigned(), row.get(1)?))
    })
}

/// In bytes, with what only the write-ahead log holds.
pub(super) fn size_of_database(connection: &Connection) -> rusqlite::Result<u64> {
    let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    connection.query_row(size, [], |row| row.get(0))
}

#[cfg(unix)]
pub(super) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(not(unix))]
pub(super) fn write_at(mut file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    io::Write::write_all(&mut file, bytes)
}

pub(super) fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}
