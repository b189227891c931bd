//! Bounds on the requests under way, which one server cannot use up.
//!
//! Subscriptions whose last try failed have a pool apart, and a server gets a quarter of a pool at most.
//! So a server that hangs holds up the others neither before its first time-out nor after it.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Each pool's memory for events that are larger than a share.
const POOL_BYTES: usize = 128 << 20;
/// The memory that comes with a connection.
const SHARE_BYTES: usize = 64 << 10;
const SERVERS_TO_FILL_A_POOL: usize = 4;

pub(super) struct Slots {
    /// For first tries, and for the others.
    pools: [Pool; 2],
}

struct Pool {
    all: Budget,
    servers: Mutex<Servers>,
    server_connections: usize,
}

#[derive(Default)]
struct Servers {
    budgets: HashMap<String, Budget>,
    prune_at: usize,
}

#[derive(Clone)]
struct Budget {
    connections: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
}

impl Budget {
    fn new(connections: usize, bytes: usize) -> Self {
        Self { connections: Arc::new(Semaphore::new(connections)), bytes: Arc::new(Semaphore::new(bytes)) }
    }
}

/// What one try takes.
#[derive(Clone, PartialEq)]
pub(super) struct Need {
    server: String,
    is_retry: bool,
    bytes: u32,
}

impl Need {
    pub(super) fn new(server: &str, is_retry: bool, size: usize) -> Self {
        let bytes = (size / SHARE_BYTES * SHARE_BYTES).min(POOL_BYTES / SERVERS_TO_FILL_A_POOL) as u32;
        Self { server: server.to_owned(), is_retry, bytes }
    }
}

/// Dropping it makes room.
pub(super) struct Slot {
    need: Need,
    _permits: Vec<OwnedSemaphorePermit>,
}

impl Slot {
    pub(super) fn covers(&self, need: &Need) -> bool {
        self.need.server == need.server && self.need.bytes >= need.bytes
    }
}

impl Slots {
    pub(super) fn new(connections: usize) -> Self {
        let connections = (connections / 2).clamp(SERVERS_TO_FILL_A_POOL, 1 << 20);
        let pool = |_| Pool {
            all: Budget::new(connections, POOL_BYTES),
            servers: Mutex::default(),
            server_connections: connections / SERVERS_TO_FILL_A_POOL,
        };
        Self { pools: std::array::from_fn(pool) }
    }

    pub(super) fn try_take(&self, need: &Need) -> Option<Slot> {
        let permits = self.claims(need).map(|(of, count)| of.try_acquire_many_owned(count).ok());
        Some(Slot { _permits: permits.collect::<Option<_>>()?, need: need.clone() })
    }

    pub(super) async fn take(&self, need: Need) -> Slot {
        let mut permits = Vec::new();
        for (of, count) in self.claims(&need) {
            permits.push(of.acquire_many_owned(count).await.expect("no semaphore is closed"));
        }
        Slot { need, _permits: permits }
    }

    /// The server's own come first, so that whoever waits for those holds nothing of the others'.
    fn claims(&self, need: &Need) -> impl Iterator<Item = (Arc<Semaphore>, u32)> + use<> {
        let pool = &self.pools[usize::from(need.is_retry)];
        let Servers { budgets, prune_at } = &mut *pool.servers.lock();
        if budgets.len() >= *prune_at {
            budgets.retain(|_, budget| Arc::strong_count(&budget.connections) > 1);
            *prune_at = 2 * budgets.len() + 64;
        }
        let new = || Budget::new(pool.server_connections, POOL_BYTES / SERVERS_TO_FILL_A_POOL);
        let (own, all) = (budgets.entry(need.server.clone()).or_insert_with(new).clone(), pool.all.clone());
        let claims =
            [(own.bytes, need.bytes), (own.connections, 1), (all.bytes, need.bytes), (all.connections, 1)];
        claims.into_iter().filter(|(_, count)| *count > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_server_leaves_room_for_the_others() {
        let slots = Slots::new(64);
        let fill = |server, is_retry, size| {
            Vec::from_iter(std::iter::from_fn(|| slots.try_take(&Need::new(server, is_retry, size))))
        };
        let retries = ["a", "b", "c", "d", "e"].map(|server| fill(server, true, 100));
        assert_eq!(retries.each_ref().map(Vec::len), [8, 8, 8, 8, 0]);
        let (large, small) = (fill("a", false, 16 << 20), fill("a", false, 100));
        assert_eq!((large.len(), small.len(), fill("b", false, usize::MAX).len()), (2, 6, 1));
        drop(retries);
        assert_eq!(fill("e", true, 100).len(), 8);
    }
}
