//! The snapshot from which a new broker starts, and which lets the log be cut.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_nats::jetstream::object_store::{Config, InfoErrorKind, ObjectMetadata, ObjectStore};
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

/// Marks the bucket as ours, since each snapshot purges all else from it.
const DESCRIPTION: &str = "Snapshots of a Triplewire cluster";

#[derive(Clone)]
pub(crate) struct Snapshots {
    nats: Nats,
    objects: ObjectStore,
}

pub(super) struct Latest {
    /// It covers the log up to here, at least.
    sequence: Sequence,
    bytes: u64,
    age: Duration,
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
        if patiently("open the bucket of snapshots", look).await?.cached_info().config.description
            != config.description
        {
            return Err(foreign(name));
        }
        Ok(Self { nats: nats.clone(), objects })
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
        }))
    }

    /// Replaces the snapshot, once all of the new one is stored.
    pub(super) async fn put(
        &self,
        charter: &Charter,
        sequence: Sequence,
        copy: File,
    ) -> Result<(), StoreError> {
        let stream = self
            .nats
            .context
            .get_stream(format!("OBJ_{}", Self::bucket(&self.nats)))
            .await
            .map_err(failed)?;
        let object = ObjectMetadata {
            name: name_of(charter),
            description: Some(sequence.to_string()),
            chunk_size: Some(self.nats.part_bytes()),
            ..ObjectMetadata::default()
        };
        let stored = self.objects.put(object, &mut tokio::fs::File::from_std(copy)).await;
        stored.map_err(|error| failed(format_args!("cannot store a snapshot: {error}")))?;
        // Uploads that were cut off have left chunks.
        let earlier = &stream.cached_info().state;
        if sequence > 0 && earlier.messages > 0 {
            stream.purge().sequence(earlier.last_sequence + 1).await.map_err(failed)?;
        }
        Ok(())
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
    /// once the log weighs as much as the last, so they cost a bounded share of all writing.
    pub(crate) async fn compact(
        &self,
        (log, view): (&Log, Arc<dyn Store>),
        settings: &Settings,
        stopping: CancellationToken,
    ) -> Result<(), StoreError> {
        let (extent, latest) = (log.extent().await?, self.latest(&log.charter).await?);
        let weight = extent.bytes + MESSAGE_WEIGHT * extent.last.saturating_sub(extent.first);
        match latest {
            _ if extent.is_replaced => Ok(()),
            Some(Latest { sequence, age, .. }) if sequence > extent.first => {
                match age.as_secs() >= settings.log_retention {
                    true => log.drop_before(sequence).await,
                    false => Ok(()),
                }
            }
            latest if weight >= latest.as_ref().map_or(0, |it| it.bytes).max(settings.snapshot_bytes) => {
                let sequence = Bookmark::read(&*view)?.sequence;
                if sequence <= extent.first {
                    return Ok(());
                }
                self.put(&log.charter, sequence, copy_of(view, stopping).await?).await
            }
            _ => Ok(()),
        }
    }
}

fn name_of(charter: &Charter) -> String {
    format!("{:016x}", charter.nonce)
}

pub(super) async fn copy_of(store: Arc<dyn Store>, stopping: CancellationToken) -> Result<File, StoreError> {
    let copy = tokio::task::spawn_blocking(move || store.backup(&|| !stopping.is_cancelled()));
    copy.await.map_err(failed)??.ok_or_else(|| failed("the snapshot was given up"))
}
