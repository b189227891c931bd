//! What all requests share: the broker, and bounds on the threads and memory that they take.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::Problem;
use super::lane::Threads;
use crate::broker::Broker;
use crate::gateway::Gateways;

/// Kinds of blocking work. Each has threads of its own, so that none can starve another.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    Publish,
    Change,
    Read,
    /// Lifting, explaining and tracing, which change nothing.
    Inspect,
}

const THREADS: [usize; 4] = [32, 8, 32, 4];

pub(crate) struct App {
    pub(super) broker: Arc<Broker>,
    pub(super) gateways: Arc<Gateways>,
    #[cfg(feature = "mesh")]
    pub(super) mesh: Option<Arc<crate::mesh::Node>>,
    pub(super) stopping: CancellationToken,
    /// One permit for each byte of the request bodies in memory.
    pub(super) memory: Arc<Semaphore>,
    lanes: [Arc<Threads>; 4],
}

impl App {
    pub(crate) fn new(broker: Arc<Broker>, gateways: Arc<Gateways>, stopping: CancellationToken) -> Self {
        let memory = broker.settings.request_bytes.saturating_mul(2).clamp(64 << 20, Semaphore::MAX_PERMITS);
        let mut lanes = THREADS.map(Threads::new);
        if broker.is_partitioned() {
            lanes[Lane::Publish as usize] = Threads::for_waiting(THREADS[Lane::Publish as usize]);
        }
        Self {
            broker,
            gateways,
            #[cfg(feature = "mesh")]
            mesh: None,
            stopping,
            memory: Arc::new(Semaphore::new(memory)),
            lanes,
        }
    }

    #[cfg(feature = "mesh")]
    pub(crate) fn in_mesh(self, mesh: Option<Arc<crate::mesh::Node>>) -> Self {
        Self { mesh, ..self }
    }

    /// Runs `work` to its end, even if the client leaves.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        lane: Lane,
        work: impl FnOnce(&Arc<Broker>) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let broker = self.broker.clone();
        let outcome = self.lanes[lane as usize].run(move || work(&broker)).await;
        outcome.ok_or_else(|| Problem::internal("the request's work panicked"))?
    }
}
