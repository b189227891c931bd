//! Bounds on the requests under way, which one server cannot use up.
//!
//! Subscriptions whose last try failed have a pool apart, and a server gets a quarter of a pool at most.
//! So a server that hangs holds up the others neither before its first time-out nor after it.
//! A server's subscriptions also take turns at reading and packing, so that however many they are,
//! another's waits behind only a few.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Each pool's memory for events that are larger than a share.
const POOL_BYTES: usize = 128 << 20;
/// The memory that comes with a connection.
const SHARE_BYTES: usize = 64 << 10;
const SERVERS_TO_FILL_A_POOL: usize = 4;
/// How many of one server's subscriptions may have a thread, or be in the queue for one.
const TURNS: usize = 2;

pub(super) struct Slots {
    /// For first tries, and for the others.
    pools: [Pool; 2],
    turns: Mutex<Servers<Arc<Semaphore>>>,
}

struct Pool {
    all: Budget,
    servers: Mutex<Servers<Budget>>,
    server_connections: usize,
}

/// Something for each server, which is forgotten some time after its last use.
struct Servers<T> {
    known: HashMap<String, T>,
    prune_at: usize,
}

impl<T> Default for Servers<T> {
    fn default() -> Self {
        Self { known: HashMap::default(), prune_at: 0 }
    }
}

impl<T: Clone> Servers<T> {
    fn get(&mut self, server: &str, is_used: fn(&T) -> bool, new: impl FnOnce() -> T) -> T {
        if self.known.len() >= self.prune_at {
            self.known.retain(|_, one| is_used(one));
            self.prune_at = 2 * self.known.len() + 64;
        }
        self.known.entry(server.to_owned()).or_insert_with(new).clone()
    }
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
        Self { pools: std::array::from_fn(pool), turns: Mutex::default() }
    }

    pub(super) fn turns(&self, server: &str) -> Arc<Semaphore> {
        self.turns.lock().get(
            server,
            |turns| Arc::strong_count(turns) > 1,
            || Arc::new(Semaphore::new(TURNS)),
        )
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
        let is_used = |budget: &Budget| Arc::strong_count(&budget.connections) > 1;
        let new = || Budget::new(pool.server_connections, POOL_BYTES / SERVERS_TO_FILL_A_POOL);
        let (own, all) = (pool.servers.lock().get(&need.server, is_used, new), pool.all.clone());
        let claims =
            [(own.bytes, need.bytes), (own.connections, 1), (all.bytes, need.bytes), (all.connections, 1)];
        claims.into_iter().filter(|(_, count)| *count > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_has_the_same_turns_while_others_come_and_go() {
        let slots = Slots::new(64);
        let held = slots.turns("a");
        assert!((0..1000).all(|n| !Arc::ptr_eq(&slots.turns(&n.to_string()), &held)));
        assert!(Arc::ptr_eq(&slots.turns("a"), &held) && slots.turns.lock().known.len() < 100);
    }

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
