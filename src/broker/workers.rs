//! The broker's worker processes for XML, with their metrics and their lines in the log.

use std::sync::Arc;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

use super::Broker;
use crate::lift::{Loss, WorkerChange, WorkerSettings, Workers};

pub(crate) struct WorkerPool {
    /// Absent in a program that has not enabled workers.
    pub(crate) workers: Option<Arc<Workers>>,
    started: Counter,
    ended: Family<[(&'static str, &'static str); 1], Counter>,
}

impl WorkerPool {
    pub(crate) fn new(settings: &WorkerSettings) -> Self {
        let mut pool = Self { workers: None, started: Counter::default(), ended: Family::default() };
        let (started, ended) = (pool.started.clone(), pool.ended.clone());
        pool.workers = Workers::new(settings, move |change| {
            let cause = match change {
                WorkerChange::Started => {
                    started.inc();
                    return;
                }
                WorkerChange::Retired => "retired",
                WorkerChange::Lost(loss) => {
                    let (cause, printed) = match loss {
                        Loss::Late(_) => ("time", None),
                        Loss::OutOfMemory(_) => ("memory", None),
                        Loss::Crashed(_, printed) => ("crash", Some(printed.as_str())),
                    };
                    tracing::warn!(printed, "XML processing stopped: {loss}");
                    cause
                }
            };
            ended.get_or_create(&[("cause", cause)]).inc();
        });
        pool
    }

    pub(crate) fn register(&self, broker: &Broker) {
        broker.metrics.register(
            "workers_started",
            "Worker processes for XML that were started",
            &self.started,
        );
        broker.metrics.register(
            "workers_ended",
            "Worker processes for XML that ended, by cause",
            &self.ended,
        );
    }
}
