//! A file that holds disk space back. Deleting events takes room before it gives any, so without this
//! a full disk would stay full.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

/// Room to fold a usual write-ahead log, and for thousands of acknowledgements and discards.
const LARGEST: u64 = 64 << 20;
/// It takes no more than one part in so many of a small disk.
const SHARE: u64 = 8;

pub(super) struct Reserve {
    folder: PathBuf,
    is_spent: AtomicBool,
}

impl Reserve {
    /// It starts spent, so that recovery has its room.
    pub(super) fn new(folder: &Path) -> Self {
        let reserve = Self { folder: folder.to_owned(), is_spent: AtomicBool::new(false) };
        reserve.spend();
        reserve
    }

    pub(super) fn is_spent(&self) -> bool {
        self.is_spent.load(Ordering::Relaxed)
    }

    /// Gives the space to the file system.
    pub(super) fn spend(&self) {
        self.is_spent.store(true, Ordering::Relaxed);
        let _ = fs::remove_file(self.path());
    }

    /// Takes the space back if a quarter more is free, so that the store does not flap at the edge.
    pub(super) fn refill(&self) {
        let size = disk(&self.folder).map_or(LARGEST, |disk| LARGEST.min(disk.size / SHARE));
        let size = size.min(largest_file() / 2);
        match self.take(size + size / 4, size) {
            Ok(()) => {}
            Err(error) if is_lack_of_room(&error) => return,
            Err(error) => tracing::warn!("cannot hold back space in {}: {error}", self.path().display()),
        }
        self.is_spent.store(false, Ordering::Relaxed);
    }

    /// Whether so much is free. Only while the reserve is spent.
    pub(super) fn is_free(&self, bytes: u64) -> bool {
        let bytes = bytes.min(largest_file());
        let is_free = bytes == 0 || !self.take(bytes, bytes).is_err_and(|error| is_lack_of_room(&error));
        self.spend();
        is_free
    }

    /// Only taking the space shows that a quota allows it.
    fn take(&self, bytes: u64, kept: u64) -> io::Result<()> {
        if !has_room(&self.folder, bytes) {
            return Err(ErrorKind::StorageFull.into());
        }
        let taken = File::create(self.path()).and_then(|file| allocate(&file, bytes).and(file.set_len(kept)));
        taken.inspect_err(|_| self.spend())
    }

    fn path(&self) -> PathBuf {
        self.folder.join("reserve")
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        self.spend();
    }
}

pub(super) fn is_lack_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// True also if the file system does not say.
pub(super) fn has_room(folder: &Path, bytes: u64) -> bool {
    disk(folder).is_none_or(|disk| disk.free >= bytes)
}

struct Disk {
    size: u64,
    free: u64,
}

#[cfg(unix)]
fn disk(folder: &Path) -> Option<Disk> {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0)?;
    let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
    Some(Disk { size: bytes(disk.f_blocks), free: bytes(disk.f_bavail) })
}

#[cfg(not(unix))]
fn disk(_: &Path) -> Option<Disk> {
    None
}

/// To pass it would end the process by a signal.
fn largest_file() -> u64 {
    #[cfg(unix)]
    if let Some(limit) = rustix::process::getrlimit(rustix::process::Resource::Fsize).current {
        return limit;
    }
    u64::MAX
}

/// Writes the blocks where the file system cannot just set them aside.
fn allocate(mut file: &File, bytes: u64) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes) {
        Err(rustix::io::Errno::OPNOTSUPP) => {}
        outcome => return Ok(outcome?),
    }
    io::copy(&mut io::Read::take(io::repeat(0), bytes), &mut file).map(drop)
}
