//! The connections that no try is using. A courier lives only while it has work, and these outlast it.

use std::any::Any;
use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::address::Server;

/// One is closed after between once and twice this long, so none needs heartbeats that come once a minute.
const IDLE: Duration = Duration::from_secs(15);
const MOST_ALIKE: usize = 16;
const MOST: usize = 256;

/// It is dropped after a fault, and must then close its socket.
pub(super) trait Connection: Any + Send {
    /// As far as can be told with no wait.
    fn is_open(&mut self) -> bool {
        true
    }

    /// Says goodbye.
    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }
}

/// A server with its login, and what else a connection was opened for.
pub(super) type Key = (Server, String);

type Idle = (Instant, Box<dyn Connection>);

#[derive(Default)]
pub(super) struct Pool(Arc<Mutex<Kept>>);

#[derive(Default)]
struct Kept {
    idle: HashMap<Key, Vec<Idle>>,
    count: usize,
    is_swept: bool,
}

impl Pool {
    pub(super) fn take<C: Connection>(&self, key: &Key) -> Option<Box<C>> {
        let Kept { idle, count, .. } = &mut *self.0.lock();
        while let Some((_, mut connection)) = idle.get_mut(key)?.pop() {
            *count -= 1;
            if connection.is_open() {
                return (connection as Box<dyn Any>).downcast().ok();
            }
        }
        None
    }

    pub(super) fn put(&self, key: &Key, connection: Box<dyn Connection>) {
        let Kept { idle, count, is_swept } = &mut *self.0.lock();
        if *count >= MOST || idle.get(key).is_some_and(|alike| alike.len() >= MOST_ALIKE) {
            return close(connection);
        }
        idle.entry(key.clone()).or_default().push((Instant::now(), connection));
        *count += 1;
        if !std::mem::replace(is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(&self.0)));
        }
    }
}

fn close(connection: Box<dyn Connection>) {
    tokio::spawn(timeout(IDLE, connection.close()));
}

async fn sweep(kept: Weak<Mutex<Kept>>) {
    loop {
        sleep(IDLE).await;
        let Some(kept) = kept.upgrade() else { return };
        let Kept { idle, count, is_swept } = &mut *kept.lock();
        idle.retain(|_, alike| {
            alike.extract_if(.., |(since, _)| since.elapsed() >= IDLE).for_each(|(_, old)| close(old));
            !alike.is_empty()
        });
        *count = idle.values().map(Vec::len).sum();
        *is_swept = *count > 0;
        if !*is_swept {
            return;
        }
    }
}
