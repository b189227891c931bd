//! How the dispatcher tells a courier of new events, and of changes to its subscription.
//!
//! The two are apart, so that a courier that waits out a fault is not woken by each event.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use tokio::sync::Notify;

#[derive(Default)]
pub(super) struct Bell {
    is_rung: AtomicBool,
    rung: Notify,
    changes: AtomicU64,
    changed: Notify,
}

impl Bell {
    pub(super) fn ring(&self) {
        if !self.is_rung.swap(true, Ordering::SeqCst) {
            self.rung.notify_one();
        }
    }

    pub(super) fn ring_for_change(&self) {
        self.changes.fetch_add(1, Ordering::SeqCst);
        self.changed.notify_waiters();
        self.ring();
    }

    /// Silences it, and gives the count of changes.
    pub(super) fn answer(&self) -> u64 {
        self.is_rung.store(false, Ordering::SeqCst);
        self.changes.load(Ordering::SeqCst)
    }

    pub(super) fn is_rung(&self) -> bool {
        self.is_rung.load(Ordering::SeqCst)
    }

    pub(super) async fn rung(&self) {
        while !self.is_rung() {
            self.rung.notified().await;
        }
    }

    pub(super) async fn changed_since(&self, changes: u64) {
        loop {
            let changed = self.changed.notified();
            if self.changes.load(Ordering::SeqCst) != changes {
                return;
            }
            changed.await;
        }
    }
}
