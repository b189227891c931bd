//! Either way of reading, as pulls and streams use it.

use serde::Serialize;

use super::leases::{Consumer, Leased};
use super::peers::Transit;
use super::{Broker, BrokerError, Cursor, Notification, Page, Reader};
use crate::lift::cloudevents::CloudEvent;

pub(crate) enum Feed {
    /// Every entry, in pages of this many at most.
    Whole(Box<Reader>, usize),
    Shared(Box<Consumer>),
}

#[derive(Serialize)]
pub(crate) struct Item {
    #[serde(flatten)]
    notification: Notification,
    #[serde(flatten)]
    leased: Option<Leased>,
}

impl Item {
    pub(crate) fn notification(&self) -> &Notification {
        &self.notification
    }

    /// Where to resume after it. A consumer's entries are in no order, so they have no such place.
    pub(crate) fn resumption(&self) -> Option<Cursor> {
        self.leased.is_none().then_some(self.notification.cursor)
    }

    pub(crate) fn transit(&self, broker: &Broker) -> Result<Transit, BrokerError> {
        broker.transit(&self.notification)
    }

    pub(crate) fn cloud_event(&self) -> CloudEvent<'_> {
        let mut cloud = self.notification.cloud_event();
        if let Some(Leased { lease, attempt }) = &self.leased {
            cloud.set("lease", lease);
            cloud.set("attempt", attempt.to_string());
        }
        cloud
    }
}

impl Feed {
    pub(crate) fn cursor(&self) -> Cursor {
        match self {
            Self::Whole(reader, _) => reader.cursor(),
            Self::Shared(consumer) => consumer.cursor(),
        }
    }

    /// Comes before each page, and waits for what other brokers have to say of it.
    pub(crate) async fn prepare(&mut self) -> Result<(), BrokerError> {
        match self {
            Self::Whole(..) => Ok(()),
            Self::Shared(consumer) => consumer.prepare().await,
        }
    }

    pub(crate) fn next_page(&mut self) -> Result<Page<Item>, BrokerError> {
        Ok(match self {
            Self::Whole(reader, limit) => {
                reader.next_page(*limit)?.map(|notification| Item { notification, leased: None })
            }
            Self::Shared(consumer) => consumer
                .next_page()?
                .map(|(notification, leased)| Item { notification, leased: Some(leased) }),
        })
    }

    /// Returns when there may be something after the last page.
    pub(crate) async fn woken(&mut self) {
        match self {
            Self::Whole(reader, _) => reader.woken().await,
            Self::Shared(consumer) => consumer.woken().await,
        }
    }
}
