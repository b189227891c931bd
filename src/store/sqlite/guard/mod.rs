//! The layer between SQLite and its files, which checks every page and remembers the first fault.
//!
//! SQLite has no checksums in its database, and ignores a failed write or sync in a checkpoint that it
//! starts itself. Only a VFS sees either. Its `cksumvfs` extension does the first half alone, and is not
//! part of the bundled library.
#![allow(unsafe_code, reason = "a VFS has only a C interface")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::NonNull;

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, ffi};

type Checksum = unsafe extern "C" fn(*const u8, usize, u32) -> u32;

#[repr(C)]
struct RawFault {
    kind: u32,
    detail: u32,
}

/// A place in the write-ahead log.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct LogEnd {
    /// It differs each time that the log starts over.
    pub(super) salt: [u8; 8],
    /// The offset after a commit.
    pub(super) end: u64,
}

unsafe extern "C" {
    safe fn tw_guard_new(checksum: Checksum) -> Option<Vfs>;
    safe fn tw_guard_reset(vfs: Vfs);
    safe fn tw_guard_name(vfs: Vfs) -> *const c_char;
    safe fn tw_guard_fault(vfs: Vfs) -> RawFault;
    safe fn tw_guard_synced(vfs: Vfs) -> LogEnd;
    fn tw_reserve_trailer(database: *mut ffi::sqlite3) -> c_int;
}

/// It is never freed, so no connection can outlive it.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct Vfs(NonNull<c_void>);

// SAFETY: the fault is atomic, and the log's fields are used only by whoever holds the one connection that writes.
unsafe impl Send for Vfs {}
// SAFETY: as above.
unsafe impl Sync for Vfs {}

static UNUSED: Mutex<Vec<Vfs>> = Mutex::new(Vec::new());

/// After one of these the guard lets nothing more be written.
pub(super) enum Fault {
    DatabasePage(u32),
    LogPage(u32),
    Write(std::io::Error),
    Sync(std::io::Error),
}

/// For the connections to one database.
pub(super) struct Guard(Vfs);

impl Guard {
    pub(super) fn new() -> Self {
        let vfs = UNUSED.lock().pop().or_else(|| tw_guard_new(checksum)).expect("there is memory for a VFS");
        tw_guard_reset(vfs);
        Self(vfs)
    }

    pub(super) fn open(&self, path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
        // SAFETY: the name ends in a NUL, never changes and is never freed.
        let name = unsafe { CStr::from_ptr(tw_guard_name(self.0)) };
        Connection::open_with_flags_and_vfs(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX, name)
    }

    /// Makes a database whose pages have room for their checksums. It has no journal and is not
    /// synced, so it must get its true name only when it is complete.
    pub(super) fn create(&self, path: &Path) -> rusqlite::Result<Connection> {
        let connection =
            self.open(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
        // SAFETY: the handle is open, and this thread alone has it.
        match unsafe { tw_reserve_trailer(connection.handle()) } {
            ffi::SQLITE_OK => {
                connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?
            }
            code => return Err(rusqlite::Error::SqliteFailure(ffi::Error::new(code), None)),
        }
        Ok(connection)
    }

    pub(super) fn fault(&self) -> Option<Fault> {
        let RawFault { kind, detail } = tw_guard_fault(self.0);
        let cause = || std::io::Error::from_raw_os_error(detail.cast_signed());
        match kind {
            0 => None,
            1 => Some(Fault::DatabasePage(detail)),
            2 => Some(Fault::LogPage(detail)),
            3 => Some(Fault::Write(cause())),
            _ => Some(Fault::Sync(cause())),
        }
    }

    /// The end of the log, if all that was written to it is synced. Only for the thread that writes.
    pub(super) fn synced(&self) -> Option<LogEnd> {
        Some(tw_guard_synced(self.0)).filter(|log| log.end > 0)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        UNUSED.lock().push(self.0);
    }
}

/// CRC-32. The seed is the page's number, so that a page in the wrong place fails too.
unsafe extern "C" fn checksum(bytes: *const u8, size: usize, seed: u32) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(seed);
    // SAFETY: the shim passes a part of a page that it holds.
    hasher.update(unsafe { std::slice::from_raw_parts(bytes, size) });
    hasher.finalize()
}
