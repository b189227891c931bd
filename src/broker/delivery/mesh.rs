//! The destination of the mesh's own journals.

use std::sync::Arc;

use super::destination::{Answer, Outcome};
use crate::broker::Broker;
use crate::broker::mesh::{Carrier, Load};
use crate::broker::notification::Notification;

pub(super) struct Consignment {
    carrier: Option<Arc<dyn Carrier>>,
    load: Load,
}

/// With no `range`, they are this broker's own events.
pub(super) fn pack<'a>(
    range: &str,
    notifications: impl Iterator<Item = &'a Notification>,
    broker: &Broker,
) -> Consignment {
    let events = notifications.map(|notification| notification.event.clone());
    let load = match range {
        "" => Load::Published(events.collect()),
        _ => Load::Held { range: range.into(), parcels: events.map(|event| event.body.clone()).collect() },
    };
    Consignment { carrier: broker.mesh.carrier(), load }
}

pub(super) async fn send(Consignment { carrier, load }: Consignment) -> Answer {
    let carried = match carrier {
        Some(carrier) => carrier.carry(load).await,
        None => Err("the broker was started with no mesh".into()),
    };
    match carried {
        Ok(refused) => Answer { outcome: Outcome::Delivered, refused },
        Err(cause) => Outcome::Retry { cause, wait: None }.into(),
    }
}
