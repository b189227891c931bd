//! Keeps the matcher and the log in step.
//!
//! A publish holds the gate from its first match until its write is queued, and a change of
//! subscriptions holds it alone while it alters the matcher and queues its own write. So every event
//! is matched against exactly the revisions that are in force at its position.
//!
//! Other brokers' changes do not wait for it. So in a cluster, what is written under it names the index that it met.

use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::cluster::{Assumed, Cluster};

/// A waiting change blocks the publishes that come after it. With two lanes it waits for the long
/// ones first, and so short publishes never wait for long ones.
pub(super) struct Gate {
    long: RwLock<()>,
    short: RwLock<()>,
    cluster: Option<Arc<Cluster>>,
}

impl Gate {
    pub(super) fn new(cluster: Option<Arc<Cluster>>) -> Self {
        Self { long: RwLock::default(), short: RwLock::default(), cluster }
    }

    pub(super) fn publish(&self, is_long: bool) -> (RwLockReadGuard<'_, ()>, Option<Assumed>) {
        (if is_long { self.long.read() } else { self.short.read() }, self.assume())
    }

    pub(super) fn change(&self) -> ([RwLockWriteGuard<'_, ()>; 2], Option<Assumed>) {
        ([self.long.write(), self.short.write()], self.assume())
    }

    fn assume(&self) -> Option<Assumed> {
        self.cluster.as_deref().map(Cluster::assume_all)
    }
}
