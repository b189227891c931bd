//! One broker's fold of the log. It is kept over a restart if the log still goes on from it, and else made anew.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::connection::patiently;
use super::log::Charter;
use super::tail::Standing;
use super::{Log, Sequence, Snapshots, failed};
use crate::store::sqlite::{DATABASE, private_folder};
use crate::store::{Entry, Record, Space, SqliteStore, Store, StoreError};

const BOOKMARK: &[u8] = b"bookmark";
const VIEWS: &str = "views";

/// Where they are, if a cluster's broker has run on this data folder.
pub(crate) fn views_in(data: &Path) -> Option<PathBuf> {
    Some(data.join(VIEWS)).filter(|views| views.join("1.lock").exists())
}

/// How far a view has got in which log.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    nonce: u64,
    pub(crate) sequence: Sequence,
    /// Of that message. A log that has lost its end gives the same numbers to others.
    checksum: u32,
}

impl Bookmark {
    pub(crate) fn read(view: &dyn Store) -> Result<Self, StoreError> {
        let stored = view.entry(Space::Cluster, BOOKMARK, 0)?;
        let read = stored.map_or(Ok(Self::default()), |stored| postcard::from_bytes(&stored));
        read.map_err(|error| StoreError::Damaged(format!("the view's bookmark: {error}")))
    }

    pub(super) fn at(self, sequence: Sequence, message: &[u8]) -> Self {
        Self { sequence, checksum: crc32fast::hash(message), ..self }
    }

    /// To be written with what its message comes to.
    pub(crate) fn entry(self) -> Entry {
        Entry::set(Space::Cluster, BOOKMARK, postcard::to_stdvec(&self).expect("it is three numbers"))
    }
}

pub(crate) struct View {
    pub(crate) store: Arc<dyn Store>,
    slot: Slot,
}

impl View {
    pub(super) async fn open(
        data: &Path,
        log: &Log,
        snapshots: &Snapshots,
        transient_bytes: usize,
    ) -> Result<Self, StoreError> {
        let slot =
            Slot::take(&data.join(VIEWS)).map_err(|cause| StoreError::Folder { path: data.into(), cause })?;
        let store = match resume(&slot.folder, log).await? {
            Some(store) => store,
            None => rebuild(&slot.folder, log, snapshots).await?,
        };
        Ok(Self { store: Arc::new(store.transient_bytes(transient_bytes)), slot })
    }

    /// Notes whose view it is now. Gives the broker that had it before, which must have ended, since it held the lock.
    pub(crate) fn succeed(&mut self, broker: u64) -> Option<u64> {
        let (lock, mut before) = (&mut self.slot.lock, [0; 8]);
        let found = lock.read_exact(&mut before);
        // Without the note, the next start waits for this broker's presence to expire.
        let _ = lock.rewind().and_then(|()| lock.write_all(&broker.to_be_bytes()));
        found.ok().map(|()| u64::from_be_bytes(before))
    }
}

/// Brokers may share a data folder, so each takes the first view that no other has.
struct Slot {
    folder: PathBuf,
    lock: File,
}

impl Slot {
    fn take(views: &Path) -> io::Result<Self> {
        private_folder().create(views)?;
        let mut number = 0;
        loop {
            number += 1;
            let mut lock = File::options();
            let lock = lock
                .create(true)
                .truncate(false)
                .read(true)
                .write(true)
                .open(views.join(format!("{number}.lock")))?;
            match lock.try_lock() {
                Ok(()) => return Ok(Self { folder: views.join(number.to_string()), lock }),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(cause)) => return Err(cause),
            }
        }
    }
}

async fn open_store(
    folder: &Path,
    Charter { identity, .. }: Charter,
) -> Result<(SqliteStore, Bookmark), StoreError> {
    let folder = folder.to_owned();
    let open = move || {
        let store = SqliteStore::open(&folder)?.into_view(identity);
        Bookmark::read(&store).map(|bookmark| (store, bookmark))
    };
    spawn_blocking(open).await.map_err(failed)?
}

async fn standing(log: &Log, bookmark: Bookmark) -> Result<Standing, StoreError> {
    patiently("read the cluster's log", || async move { Ok(log.standing(bookmark).await?) }).await
}

async fn resume(folder: &Path, log: &Log) -> Result<Option<SqliteStore>, StoreError> {
    if !folder.join(DATABASE).exists() {
        return Ok(None);
    }
    let cause = match open_store(folder, log.charter).await {
        Ok((_, bookmark)) if bookmark.nonce != log.charter.nonce => "it is another cluster's".to_owned(),
        Ok((store, bookmark)) => match standing(log, bookmark).await? {
            Standing::Continues(_) => return Ok(Some(store)),
            Standing::Doubtful(cause) | Standing::Broken(cause) => cause.to_owned(),
        },
        Err(error) => error.to_string(),
    };
    tracing::warn!("the view in {} is made anew: {cause}", folder.display());
    Ok(None)
}

async fn rebuild(folder: &Path, log: &Log, snapshots: &Snapshots) -> Result<SqliteStore, StoreError> {
    let (charter, database) = (&log.charter, &folder.join(DATABASE));
    let emptied = if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) };
    (emptied.and_then(|()| private_folder().create(folder)))
        .map_err(|cause| StoreError::Folder { path: folder.into(), cause })?;
    let fetch = || async move {
        while let Some(latest) = snapshots.latest(charter).await? {
            let outcome = snapshots.download(charter, database).await;
            // One that was replaced meanwhile is no fault, however long that took.
            if outcome.is_ok()
                || snapshots.latest(charter).await?.is_some_and(|now| now.chunks == latest.chunks)
            {
                return outcome;
            }
        }
        if charter.is_seeded {
            Err("the one that the cluster was founded on is missing".into())
        } else {
            Ok(())
        }
    };
    patiently("fetch the snapshot", fetch).await?;
    let (store, mut bookmark) = open_store(folder, *charter).await?;
    if bookmark.nonce != charter.nonce {
        bookmark = Bookmark { nonce: charter.nonce, ..Bookmark::default() };
        forget_other_cluster(&store, bookmark)?;
    }
    match standing(log, bookmark).await? {
        Standing::Continues(_) => Ok(store),
        _ => Err(failed(
            "the log does not go on from the snapshot; either fetching that took longer than cluster.log_retention, \
             or NATS has lost part of one of them",
        )),
    }
}

/// The store that a cluster is founded on may be the backup of another's view.
fn forget_other_cluster(store: &SqliteStore, start: Bookmark) -> Result<(), StoreError> {
    let mut entries = Vec::new();
    for space in [Space::Cluster, Space::Members] {
        entries.extend(
            store.entries(space, &[], usize::MAX, 0)?.into_iter().map(|it| Entry::remove(space, it.key)),
        );
    }
    entries.push(start.entry());
    store.append(&[Record { entries, ..Record::default() }])
}
