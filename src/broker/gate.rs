//! Keeps the matcher and the log in step.
//!
//! A publish holds the gate from its first match until its write is queued, and a change of
//! subscriptions holds it alone while it alters the matcher and queues its own write. So every event
//! is matched against exactly the revisions that are in force at its position.

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

/// A waiting change blocks the publishes that come after it. With two lanes it waits for the long
/// ones first, and so short publishes never wait for long ones.
#[derive(Default)]
pub(super) struct Gate {
    long: RwLock<()>,
    short: RwLock<()>,
}

impl Gate {
    pub(super) fn publish(&self, is_long: bool) -> RwLockReadGuard<'_, ()> {
        if is_long { self.long.read() } else { self.short.read() }
    }

    pub(super) fn change(&self) -> [RwLockWriteGuard<'_, ()>; 2] {
        [self.long.write(), self.short.write()]
    }
}
