//! With `TRIPLEWIRE_TEST_STORE=nats`, each data folder's broker is a cluster of one, on a NATS of its own.
//! A store that a test has put in the folder is migrated first.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, Weak};

use super::harness::PROGRAM;
use crate::cluster::nats::Nats;

/// For each data folder, its NATS and how often a broker has started on it.
static FOLDERS: Mutex<BTreeMap<PathBuf, (Weak<Nats>, usize)>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// A test has a thread of its own, so these end with it.
    static SERVERS: RefCell<Vec<Arc<Nats>>> = RefCell::default();
}

/// The URL for a broker that is about to start on this folder, or none if it is to be on its own.
pub fn nats_for(data: &Path) -> Option<String> {
    match std::env::var("TRIPLEWIRE_TEST_STORE").unwrap_or_default().as_str() {
        "" | "sqlite" => return None,
        "nats" => {}
        other => panic!("TRIPLEWIRE_TEST_STORE is {other:?}, and neither sqlite nor nats"),
    }
    let known = FOLDERS.lock().unwrap().get(data).and_then(|(nats, starts)| Some((nats.upgrade()?, *starts)));
    let (nats, starts) = known.unwrap_or_else(|| (Arc::new(Nats::start()), 0));
    if starts == 0 && data.join("triplewire.db").exists() {
        let migrate =
            Command::new(PROGRAM).args(["migrate", "--nats", &nats.urls(), "--data"]).arg(data).output();
        assert!(migrate.as_ref().unwrap().status.success(), "{migrate:?}");
    }
    FOLDERS.lock().unwrap().insert(data.into(), (Arc::downgrade(&nats), starts + 1));
    SERVERS.with_borrow_mut(|servers| servers.push(nats.clone()));
    // So the first restart, and every second one after it, has nothing but what JetStream kept.
    if starts % 2 == 1 {
        drop_view(data);
    }
    Some(nats.urls())
}

/// Its lock stays, by which the next broker knows that the last has ended.
fn drop_view(data: &Path) {
    let view = data.join("views/1");
    if view.exists() && File::open(view.with_extension("lock")).unwrap().try_lock().is_ok() {
        fs::remove_dir_all(view).unwrap();
    }
}
