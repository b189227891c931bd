//! What the mesh counts.

use std::sync::Arc;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;

use super::Node;
use super::network::Network;
use super::routing::{Range, State};
use crate::broker::{Broker, clock};

#[derive(Default)]
pub(super) struct Meters {
    pub(super) sent: Counter,
    pub(super) forwarded: Counter,
    pub(super) entered: Counter,
    pub(super) refused: Counter,
    current: Gauge,
    peers: Gauge,
    ranges_away: Gauge,
    table_bytes: Gauge,
    waiting: Gauge,
    held: Gauge,
}

impl Meters {
    pub(super) fn register(broker: &Broker, network: &Network) -> Self {
        let (meters, metrics) = (Self::default(), &broker.metrics);
        metrics.register("mesh_sent", "This broker's events that it signed and sent off", &meters.sent);
        metrics.register("mesh_forwarded", "Events that another broker took for a range", &meters.forwarded);
        metrics.register("mesh_entered", "Events of the mesh that were published here", &meters.entered);
        metrics.register("mesh_refused", "Events that were altered, forged or too old", &meters.refused);
        metrics.register("mesh_strangers", "Connections that were not admitted", network.refused());
        metrics.register("mesh_current", "1 while the broker knows enough to route", &meters.current);
        metrics.register("mesh_peers", "Brokers that it is connected to", &meters.peers);
        metrics.register("mesh_ranges_away", "Its ranges in which no broker answers", &meters.ranges_away);
        metrics.register("mesh_table_bytes", "The size of its summaries and contacts", &meters.table_bytes);
        metrics.register("mesh_waiting", "Its events that have yet to leave", &meters.waiting);
        metrics.register("mesh_held", "Events that it holds for absent brokers", &meters.held);
        meters
    }
}

impl Node {
    /// It also deletes the journals that are done.
    pub(super) async fn measure(self: &Arc<Self>) {
        let measured = self.blocking(|node| {
            let (meters, table, now) = (&node.meters, node.table.blocking_lock(), clock::now());
            let away = table.legs(Range::ALL, now).iter().filter(|leg| leg.state == State::Away).count();
            meters.current.set(table.plan(Range::ALL, now).is_some().into());
            meters.ranges_away.set(away as i64);
            meters.table_bytes.set(table.bytes() as i64);
            drop(table);
            meters.peers.set(node.network.connected().len() as i64);
            meters.waiting.set(node.broker.mesh_backlog()? as i64);
            meters.held.set(node.broker.sweep_held()? as i64);
            Ok(())
        });
        if let Err(error) = measured.await {
            tracing::debug!("cannot look at the mesh's journals: {error}");
        }
    }
}
