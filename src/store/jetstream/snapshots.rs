//! The snapshot from which a new broker starts, and which lets the log be cut.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_nats::jetstream::object_store::{Config, InfoErrorKind, ObjectMetadata, ObjectStore};
use async_nats::jetstream::stream::Stream;
use futures_util::TryStreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::connection::patiently;
use super::log::Charter;
use super::{Bookmark, Log, Nats, Sequence, Settings, failed, foreign};
use crate::store::{Store, StoreError};

/// What a message costs a new broker beside its bytes, which has to fetch each.
const MESSAGE_WEIGHT: u64 = 1 << 10;
/// A download that stalls for so long is of a snapshot that was replaced meanwhile, or its server is gone.
const STALL: Duration = Duration::from_secs(10);

/// Marks the bucket as ours, since all but the latest snapshot is purged from it.
const DESCRIPTION: &str = "Snapshots of a Triplewire cluster";

#[derive(Clone)]
pub(crate) struct Snapshots {
    nats: Nats,
    objects: ObjectStore,
    /// The one that holds them.
    stream: Stream,
}

pub(super) struct Latest {
    /// It covers the log up to here, at least.
    sequence: Sequence,
    bytes: u64,
    age: Duration,
    /// Their subject, which is each upload's own, and their count.
    pub(super) chunks: (String, usize),
}

impl Snapshots {
    fn bucket(nats: &Nats) -> String {
        format!("{}-snapshots", nats.name)
    }

    pub(super) async fn open(nats: &Nats) -> Result<Self, StoreError> {
        let config = &Config {
            bucket: Self::bucket(nats),
            description: Some(DESCRIPTION.into()),
            num_replicas: nats.replicas,
            ..Config::default()
        };
        let open = || async move {
            match nats.context.get_object_store(&config.bucket).await {
                Ok(objects) => Ok(objects),
                Err(_) => Ok(nats.context.create_object_store(config.clone()).await?),
            }
        };
        let objects = patiently("open the bucket of snapshots", open).await?;
        let name = &format!("OBJ_{}", config.bucket);
        let look = || async move { Ok(nats.context.get_stream(name).await?) };
        let stream: Stream = patiently("open the bucket of snapshots", look).await?;
        if stream.cached_info().config.description != config.description {
            return Err(foreign(name));
        }
        Ok(Self { nats: nats.clone(), objects, stream })
    }

    fn chunks_of(&self, upload: &str) -> String {
        format!("$O.{}.C.{upload}", Self::bucket(&self.nats))
    }

    pub(super) async fn latest(&self, charter: &Charter) -> Result<Option<Latest>, StoreError> {
        let info = match self.objects.info(name_of(charter)).await {
            Err(error) if error.kind() == InfoErrorKind::NotFound => return Ok(None),
            info => info.map_err(failed)?,
        };
        let sequence = info.description.and_then(|text| text.parse().ok());
        Ok(Some(Latest {
            sequence: sequence.ok_or_else(|| failed("the snapshot does not say what it covers"))?,
            bytes: info.size as u64,
            age: info.modified.and_then(|time| SystemTime::from(time).elapsed().ok()).unwrap_or_default(),
            chunks: (self.chunks_of(&info.nuid), info.chunks),
        }))
    }

    /// Purges what is left of uploads that were cut off. Gives the snapshot, if all of it is there.
    async fn tidy(&self, charter: &Charter) -> Result<Option<Latest>, StoreError> {
        let uploads = self.stream.info_with_subjects(self.chunks_of("*")).await.map_err(failed)?;
        let uploads: Vec<_> = uploads.try_collect().await.map_err(failed)?;
        let latest = self.latest(charter).await?;
        for (subject, _) in &uploads {
            if latest.as_ref().is_none_or(|latest| latest.chunks.0 != *subject) {
                self.stream.purge().filter(subject).await.map_err(failed)?;
            }
        }
        Ok(latest.filter(|latest| uploads.contains(&latest.chunks)))
    }

    /// Replaces the snapshot, once all of the new one is stored.
    pub(super) async fn put(
        &self,
        charter: &Charter,
        sequence: Sequence,
        copy: File,
    ) -> Result<(), StoreError> {
        let object = ObjectMetadata {
            name: name_of(charter),
            description: Some(sequence.to_string()),
            chunk_size: Some(self.nats.part_bytes()),
            ..ObjectMetadata::default()
        };
        let stored = self.objects.put(object, &mut tokio::fs::File::from_std(copy)).await;
        stored.map(drop).map_err(|error| failed(format_args!("cannot store a snapshot: {error}")))
    }

    /// The client checks the object's digest at its end.
    pub(super) async fn download(&self, charter: &Charter, path: &Path) -> Result<(), async_nats::Error> {
        let (mut object, mut buffer) = (self.objects.get(name_of(charter)).await?, vec![0; 1 << 20]);
        let mut file = tokio::fs::OpenOptions::new();
        #[cfg(unix)]
        file.mode(0o600);
        let mut file = file.write(true).create(true).truncate(true).open(path).await?;
        while let length @ 1.. = timeout(STALL, object.read(&mut buffer)).await?? {
            file.write_all(&buffer[..length]).await?;
        }
        file.flush().await?;
        Ok(file.sync_all().await?)
    }

    /// Takes one step towards a short log: a snapshot, or a cut up to one that is old enough. A snapshot is taken only
    /// once the log weighs as much as the last, so they cost a bounded share of all writing; or if no new broker could start.
    pub(crate) async fn compact(
        &self,
        (log, view): (&Log, Arc<dyn Store>),
        settings: &Settings,
        stopping: CancellationToken,
    ) -> Result<(), StoreError> {
        let extent = log.extent().await?;
        if extent.is_replaced {
            return Ok(());
        }
        let latest = self.tidy(&log.charter).await?.filter(|latest| latest.sequence.max(1) >= extent.first);
        if let Some(Latest { sequence, age, .. }) = latest
            && sequence > extent.first
        {
            return match age.as_secs() >= settings.log_retention {
                true => log.drop_before(sequence).await,
                false => Ok(()),
            };
        }
        let is_missing = latest.is_none() && (extent.first > 1 || log.charter.is_seeded);
        let weight = extent.bytes + MESSAGE_WEIGHT * extent.last.saturating_sub(extent.first);
        let is_heavy = weight >= latest.map_or(0, |it| it.bytes).max(settings.snapshot_bytes);
        let sequence = Bookmark::read(&*view)?.sequence;
        if !(is_missing && sequence >= extent.first || is_heavy && sequence > extent.first) {
            return Ok(());
        }
        let stored = self.put(&log.charter, sequence, copy_of(view, stopping).await?).await;
        if stored.is_err() {
            // If it did not fit, it has taken the room that the log needs.
            let _ = self.tidy(&log.charter).await;
        }
        stored
    }
}

fn name_of(charter: &Charter) -> String {
    format!("{:016x}", charter.nonce)
}

pub(super) async fn copy_of(store: Arc<dyn Store>, stopping: CancellationToken) -> Result<File, StoreError> {
    let copy = tokio::task::spawn_blocking(move || store.backup(&|| !stopping.is_cancelled()));
    copy.await.map_err(failed)??.ok_or_else(|| failed("the snapshot was given up"))
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;
    use crate::store::{Entry, Record, Space, SqliteStore};

    /// A user may ask for a backup while a snapshot is taken.
    #[tokio::test]
    async fn copies_that_are_asked_for_at_once_are_all_whole() {
        let folder = tempfile::tempdir().unwrap();
        let store: Arc<dyn Store> = Arc::new(SqliteStore::open(folder.path()).unwrap());
        let entries = vec![Entry::set(Space::Broker, "large", vec![1; 4 << 20])];
        store.append(&[Record { entries, ..Record::default() }]).unwrap();
        for copy in join_all((0..6).map(|_| copy_of(store.clone(), CancellationToken::new()))).await {
            assert!(copy.unwrap().metadata().unwrap().len() > 4 << 20);
        }
    }
}
