//! A real NATS for the tests of this crate, and a store whose every record goes through its log.

#[path = "../../../tests/it/cluster/nats_program.rs"]
mod nats_program;

use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::sync::watch;

use self::nats_program::nats_server;
use super::{Bookmark, Sequence, Settings, Shared, Tail};
use crate::store::{Pack, Record, Store};

pub(crate) struct TestNats {
    process: Child,
    pub(crate) settings: Settings,
    pub(crate) runtime: Runtime,
    _folder: TempDir,
}

impl TestNats {
    pub(crate) fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let settings = "listen: \"127.0.0.1:-1\"\nports_file_dir: \".\"\nmax_payload: 8MB\njetstream { store_dir: store }";
        std::fs::write(folder.path().join("nats.conf"), settings).unwrap();
        let mut command = nats_server();
        command.args(["--config", "nats.conf"]).current_dir(&folder).stderr(Stdio::null());
        let process = command.spawn().expect("nats-server is installed, as scripts/test does it");
        let (ports, start) =
            (folder.path().join(format!("nats-server_{}.ports", process.id())), Instant::now());
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let mut nats = Self { process, settings: Settings::default(), runtime, _folder: folder };
        while nats.settings.nats.is_none() {
            assert!(start.elapsed() < Duration::from_secs(60), "NATS has not started");
            std::thread::sleep(Duration::from_millis(10));
            let ports =
                serde_json::from_slice::<serde_json::Value>(&std::fs::read(&ports).unwrap_or_default());
            nats.settings.nats = ports.ok().and_then(|ports| ports["nats"][0].as_str().map(str::to_owned));
        }
        nats
    }

    pub(crate) fn open(&self, data: &Path) -> Shared {
        self.runtime.block_on(Shared::open(&self.settings, data, 1 << 20)).unwrap()
    }

    /// Takes a snapshot of the view and cuts the log, so that a new view can only come of that snapshot.
    pub(crate) fn compact(&self, Shared { log, snapshots, .. }: &Shared, view: Arc<dyn Store>) {
        let sequence = Bookmark::read(&*view).unwrap().sequence;
        self.runtime.block_on(async {
            let copy = super::snapshots::copy_of(view, Default::default()).await.unwrap();
            snapshots.put(&log.charter, sequence, copy).await.unwrap();
            // NATS takes a cut before 1 for a cut of everything.
            if sequence > 1 {
                log.drop_before(sequence).await.unwrap();
            }
        });
    }
}

impl Drop for TestNats {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub(in crate::store) struct Logged {
    shared: Option<Shared>,
    data: TempDir,
    last: Sequence,
    openings: usize,
    nats: TestNats,
}

impl Logged {
    pub(in crate::store) fn new() -> Self {
        let (nats, data) = (TestNats::start(), tempfile::tempdir().unwrap());
        Self { shared: Some(nats.open(data.path())), data, last: 0, openings: 0, nats }
    }

    fn shared(&self) -> &Shared {
        self.shared.as_ref().unwrap()
    }

    pub(in crate::store) fn view(&self) -> &(dyn Store + 'static) {
        &*self.shared().view.store
    }

    pub(in crate::store) fn append(&mut self, record: &Record) {
        let message = postcard::to_stdvec(&(record, &record.events)).unwrap();
        self.last = self.nats.runtime.block_on(self.shared().log.append(message.into())).unwrap();
        self.follow();
    }

    /// In turn: from a snapshot, as it was left, and from what the log has after that snapshot.
    pub(in crate::store) fn reopen(&mut self) {
        if self.openings.is_multiple_of(3) {
            self.nats.compact(self.shared(), self.shared().view.store.clone());
        }
        self.shared = None;
        if self.openings % 3 != 1 {
            self.data = tempfile::tempdir().unwrap();
        }
        (self.shared, self.openings) = (Some(self.nats.open(self.data.path())), self.openings + 1);
        self.follow();
    }

    fn follow(&self) {
        let (view, (_stored, stored)) = (self.view(), watch::channel(self.last));
        let start = Bookmark::read(view).unwrap();
        self.nats.runtime.block_on(async {
            let mut tail = Tail::open(self.shared().log.clone(), start, stored).await.unwrap();
            for _ in start.sequence..self.last {
                let (bookmark, message) = tail.next().await.unwrap();
                let (mut record, packs): (Record, Vec<Pack>) = postcard::from_bytes(&message).unwrap();
                let mut next = view.head() + 1;
                for mut pack in packs {
                    (pack.first, next) = (next, next + pack.members().len() as u64);
                    record.events.push(Arc::new(pack));
                }
                record.entries.push(bookmark.entry());
                view.append(&[record]).unwrap();
            }
        });
    }
}

/// The client spawns tasks as its parts are dropped.
impl Drop for Logged {
    fn drop(&mut self) {
        let _runtime = self.nats.runtime.enter();
        self.shared = None;
    }
}
