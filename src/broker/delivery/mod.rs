//! The one delivery loop.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Broker;

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// The private, loopback and link-local addresses that subscribers may send to.
    pub(crate) allow_outbound: Vec<ipnet::IpNet>,
}

/// Returns once `stopping` is cancelled and the deliveries under way have ended.
pub(crate) async fn run(_broker: &Arc<Broker>, stopping: &CancellationToken) {
    stopping.cancelled().await;
}
