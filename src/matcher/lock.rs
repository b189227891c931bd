//! A readers-writer lock whose waiters spin for a while before they sleep.
//!
//! It is held for microseconds, and waking a thread takes tens of them. A writer that slept with its
//! claim on the lock would keep every reader out for that long.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{PoisonError, TryLockError, TryLockResult};
use std::time::{Duration, Instant};

use crossbeam_utils::sync::{ShardedLock, ShardedLockReadGuard, ShardedLockWriteGuard};

const PATIENCE: Duration = Duration::from_micros(200);

#[derive(Default)]
pub(super) struct Lock<T> {
    /// Each thread reads through a shard of its own, so that readers write to no common cache line.
    lock: ShardedLock<T>,
    /// Readers let these go first. It orders nothing: `lock` does.
    spinning_writers: AtomicU32,
}

impl<T> Lock<T> {
    #[inline]
    pub(super) fn read(&self) -> ShardedLockReadGuard<'_, T> {
        let attempt =
            || (self.spinning_writers.load(Ordering::Relaxed) == 0).then(|| taken(self.lock.try_read()))?;
        attempt()
            .or_else(|| spin(attempt))
            .unwrap_or_else(|| self.lock.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn write(&self) -> ShardedLockWriteGuard<'_, T> {
        let attempt = || taken(self.lock.try_write());
        attempt().unwrap_or_else(|| {
            self.spinning_writers.fetch_add(1, Ordering::Relaxed);
            let guard = spin(attempt);
            self.spinning_writers.fetch_sub(1, Ordering::Relaxed);
            guard.unwrap_or_else(|| self.lock.write().unwrap_or_else(PoisonError::into_inner))
        })
    }
}

/// One thread's panic does not shut out the others.
#[inline]
fn taken<G>(attempt: TryLockResult<G>) -> Option<G> {
    match attempt {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

#[cold]
fn spin<G>(attempt: impl Fn() -> Option<G>) -> Option<G> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(guard) = attempt() {
            return Some(guard);
        }
        (0..4).for_each(|_| std::hint::spin_loop());
    }
    None
}
