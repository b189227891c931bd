//! Request and reply.
//!
//! A request is an event whose match set keeps one handler and loses the others (`choice`), so it travels
//! as any event does. What is added is the [`Table`] of the requests that wait, and the ways to end one
//! (`settling`). A request that has a reply address or a key is in the store too, until it is ended.
//! In a cluster each request is, and the log keeps all brokers' tables alike (`shared`).
//! In a mesh, one that has no handler here may go to another broker (`abroad`).

#[cfg(feature = "mesh")]
mod abroad;
mod asking;
mod choice;
mod couriers;
mod handlers;
mod handling;
mod presence;
mod request;
mod seats;
mod settling;
mod shared;
mod table;

use std::sync::Arc;

#[cfg(feature = "mesh")]
pub(crate) use abroad::Departure;
pub(crate) use asking::{Asked, Asking, Response};
pub(super) use choice::Choice;
pub(super) use handlers::{Handlers, Part};
pub(super) use handling::Duty;
use parking_lot::RwLock;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
pub(super) use request::correlation_of;
pub(crate) use request::{Address, Fault, FaultKind, Reply};
pub(super) use seats::{SEAT, Seat};
pub(super) use settling::Settlement;
pub(crate) use settling::{run, write_last_faults};
pub(super) use shared::{News, REQUEST};
pub(crate) use table::Ticket;

use self::request::{Handler, Request};
use self::seats::Seats;
use self::table::Table;
use super::cluster::Cluster;
use super::metrics::Metrics;
use super::{BrokerError, clock};
use crate::store::{Space, Store};

pub(super) struct Requests {
    table: Arc<Table>,
    seats: Seats,
    /// Read from when a courier is found until its reply is synced, and written to delete couriers.
    couriers: RwLock<()>,
    outcomes: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Requests {
    pub(super) fn load(
        store: &dyn Store,
        cluster: Option<Arc<Cluster>>,
        metrics: &Metrics,
    ) -> Result<Self, BrokerError> {
        let (waiting, outcomes) = (Gauge::default(), Family::default());
        metrics.register("requests_waiting", "Requests that wait for their reply", &waiting);
        metrics.register("request_outcomes", "Requests by how they ended", &outcomes);
        // A cluster's are loaded after its seats.
        let stored = if cluster.is_some() {
            Vec::new()
        } else {
            store.entries(Space::Requests, &[], usize::MAX, clock::now())?
        };
        let table = Arc::new(Table::new(waiting, cluster));
        for entry in stored {
            let request = Request::read(&entry.value)?;
            let departed = (request.handler == Handler::Mesh).then_some(request.uid);
            table.enter(request, None);
            // Its reply has no way back, and to send it again might reach a second handler.
            if let Some(uid) = departed {
                let detail = "the broker was restarted while the request was out in the mesh, where it may have been handled";
                table.fail(uid, Fault::failed(detail.into()));
            }
        }
        let requests = Self { table, seats: Seats::default(), couriers: RwLock::default(), outcomes };
        for outcome in std::iter::once(ANSWERED).chain(FaultKind::ALL.map(FaultKind::name)) {
            drop(requests.outcomes.get_or_create(&[("outcome", outcome)]));
        }
        Ok(requests)
    }

    fn count(&self, fault: Option<FaultKind>) {
        self.outcomes.get_or_create(&[("outcome", fault.map_or(ANSWERED, FaultKind::name))]).inc();
    }
}

const ANSWERED: &str = "answered";
