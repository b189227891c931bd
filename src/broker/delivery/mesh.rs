//! The destination of the mesh's own journals.

use std::sync::Arc;

use super::destination::{Answer, Outcome};
use crate::broker::mesh::{Carrier, Load, Outgoing};
use crate::broker::notification::Notification;
use crate::broker::{Broker, BrokerError, clock};

pub(super) struct Consignment {
    carrier: Option<Arc<dyn Carrier>>,
    load: Load,
}

/// With no `range`, they are this broker's own events.
pub(super) fn pack<'a>(
    range: &str,
    notifications: impl Iterator<Item = &'a Notification>,
    broker: &Broker,
) -> Result<Consignment, BrokerError> {
    let outgoing = |notification: &Notification| {
        Ok(Outgoing {
            topic: notification.event.topic.clone(),
            until: notification.event.time.saturating_add(clock::millis(broker.settings.journal_limit)),
            event: broker.transit(notification)?,
        })
    };
    let load = match range {
        "" => Load::Published(notifications.map(outgoing).collect::<Result<_, BrokerError>>()?),
        _ => Load::Held {
            range: range.into(),
            parcels: notifications.map(|it| it.event.body.clone()).collect(),
        },
    };
    Ok(Consignment { carrier: broker.mesh.carrier(), load })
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
