//! The disk under a broker: it fails to order, and knows what a loss of power would leave of each file.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rand::Rng;
use rand::rngs::StdRng;
use tempfile::TempDir;

use crate::service::harness::in_repository;

const SECTOR: usize = 512;

static SHIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let draft = tempfile::NamedTempFile::new_in(folder).unwrap().into_temp_path();
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o"]).arg(&draft).arg(in_repository("tests/it/faults/disk.c"));
    assert!(compiler.status().unwrap().success());
    draft.persist(folder.join("disk.so")).unwrap();
    folder.join("disk.so")
});

/// Each is off at 0.
#[derive(Clone, Copy)]
pub enum Order {
    /// The countdowns count only calls on [`LOG`] or on [`DATABASE`].
    Target,
    /// SIGKILL comes before this write, truncation, sync or removal, counted from 1.
    KillIn,
    FailSyncIn,
    FailWriteIn,
    /// How many bytes the folder's files may take.
    Capacity,
    /// Syncs succeed, and do nothing.
    SkipsSyncs,
    HoldsSyncs,
    /// The disk sets this when it holds one.
    Held,
}

pub const ANY_FILE: u64 = 0;
pub const LOG: u64 = 1;
pub const DATABASE: u64 = 2;

enum Change {
    Write(usize, Vec<u8>),
    Truncate(usize),
}

#[derive(Default)]
struct Content {
    synced: Vec<u8>,
    pending: Vec<Change>,
}

pub struct Disk {
    folder: PathBuf,
    control: TempDir,
    orders: File,
    contents: Vec<Content>,
    /// These two hold indexes into `contents`.
    inodes: HashMap<u64, usize>,
    synced_names: Vec<(String, usize)>,
}

impl Disk {
    /// What the folder holds now counts as synced.
    pub fn under(folder: &Path) -> Self {
        let control = TempDir::new().unwrap();
        let orders = File::create_new(control.path().join("orders")).unwrap();
        File::create(control.path().join("trace")).unwrap();
        let (contents, inodes, synced_names) = Default::default();
        let mut disk =
            Self { folder: folder.canonicalize().unwrap(), control, orders, contents, inodes, synced_names };
        disk.mend();
        for file in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let content = disk.content_of(file.metadata().unwrap().ino());
            disk.contents[content].synced = fs::read(file.path()).unwrap();
            disk.synced_names.push((file.file_name().into_string().unwrap(), content));
        }
        disk
    }

    pub fn attach(&mut self, command: &mut Command) {
        self.follow_trace();
        command.env("LD_PRELOAD", &*SHIM).env("DISK_FOLDER", &self.folder);
        command.env("DISK_ORDERS", self.control.path().join("orders"));
        command.env("DISK_TRACE", self.control.path().join("trace"));
    }

    pub fn order(&self, order: Order, value: u64) {
        self.orders.write_all_at(&value.to_ne_bytes(), 8 * order as u64).unwrap();
    }

    pub fn read(&self, order: Order) -> u64 {
        let mut bytes = [0; 8];
        self.orders.read_exact_at(&mut bytes, 8 * order as u64).unwrap();
        u64::from_ne_bytes(bytes)
    }

    /// Takes back every order.
    pub fn mend(&self) {
        self.orders.write_all_at(&[0; 8 * (Order::Held as usize + 1)], 0).unwrap();
    }

    pub fn leave_room(&self, bytes: u64) {
        let files = fs::read_dir(&self.folder).unwrap().filter_map(|file| file.ok()?.metadata().ok());
        self.order(Order::Capacity, files.map(|file| file.len()).sum::<u64>() + bytes);
    }

    /// Leaves what was synced, and each other sector that was written with this chance. No broker may be running.
    pub fn cut_power(&mut self, chance: f64, random: &mut StdRng) {
        self.follow_trace();
        fs::remove_dir_all(&self.folder).unwrap();
        fs::create_dir(&self.folder).unwrap();
        for (name, content) in &self.synced_names {
            let content = &mut self.contents[*content];
            content.settle(|| random.random_bool(chance));
            fs::write(self.folder.join(name), &content.synced).unwrap();
        }
        *self = Self::under(&self.folder);
    }

    fn content_of(&mut self, inode: u64) -> usize {
        *self.inodes.entry(inode).or_insert_with(|| {
            self.contents.push(Content::default());
            self.contents.len() - 1
        })
    }

    /// A kill may have cut the last record short.
    fn follow_trace(&mut self) {
        let path = self.control.path().join("trace");
        let trace = fs::read(&path).unwrap();
        File::create(path).unwrap();
        let mut rest = &trace[..];
        while let Some((head, tail)) = rest.split_first_chunk::<32>() {
            let [action, inode, offset, size] =
                std::array::from_fn(|word| u64::from_ne_bytes(head.as_chunks().0[word]));
            let Some((bytes, tail)) = tail.split_at_checked(size as usize) else { break };
            rest = tail;
            let content = self.content_of(inode);
            let content = &mut self.contents[content];
            match action {
                0 => content.pending.push(Change::Write(offset as usize, bytes.to_vec())),
                1 => content.pending.push(Change::Truncate(offset as usize)),
                2 => content.settle(|| true),
                // As Linux does: the pages can still be read, but no later sync writes them.
                3 => content.pending.clear(),
                4 => drop(self.inodes.remove(&inode)),
                _ => {
                    let lines = str::from_utf8(bytes).unwrap().lines();
                    self.synced_names = lines
                        .map(|line| line.split_once(' ').unwrap())
                        .map(|(inode, name)| (name.to_owned(), self.content_of(inode.parse().unwrap())))
                        .collect();
                }
            }
        }
    }
}

impl Content {
    fn settle(&mut self, mut survives: impl FnMut() -> bool) {
        for change in self.pending.drain(..) {
            match change {
                Change::Truncate(size) if survives() => resize(&mut self.synced, size),
                Change::Truncate(_) => {}
                Change::Write(offset, bytes) => {
                    let (first, others) = bytes.split_at(bytes.len().min(SECTOR - offset % SECTOR));
                    let mut end = offset;
                    for sector in [first].into_iter().chain(others.chunks(SECTOR)) {
                        end += sector.len();
                        if survives() {
                            let size = end.max(self.synced.len());
                            resize(&mut self.synced, size);
                            self.synced[end - sector.len()..end].copy_from_slice(sector);
                        }
                    }
                }
            }
        }
    }
}

/// Unoptimised, `Vec::resize` goes byte by byte.
fn resize(bytes: &mut Vec<u8>, size: usize) {
    bytes.truncate(size);
    bytes.extend_from_slice(&vec![0; size - bytes.len()]);
}
