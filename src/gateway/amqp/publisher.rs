//! A connection on which the server confirms each message.

use futures_util::future::BoxFuture;
use lapin::protocol::AMQPSoftError;
use lapin::protocol::constants::REPLY_SUCCESS;
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel, Confirmation, Error, PublisherConfirm};

use super::link::{Link, is};
use crate::broker::Broker;
use crate::broker::gateways::Unsent;
use crate::gateway::address::Server;
use crate::gateway::pool::Connection;

pub(super) struct Publisher {
    pub(super) channel: Channel,
    pub(super) link: Link,
}

impl Publisher {
    pub(super) async fn open(broker: &Broker, server: &Server, vhost: &str) -> Result<Self, String> {
        let link = Link::open(broker, server, vhost).await?;
        let channel = link.connection.create_channel().await.map_err(|error| link.cause(&error))?;
        channel.confirm_select(Default::default()).await.map_err(|error| link.cause(&error))?;
        Ok(Self { channel, link })
    }

    pub(super) fn unsent(&self, error: Error) -> Unsent {
        // The server says this of a message that is too large.
        let kind =
            if is(&error, AMQPSoftError::PRECONDITIONFAILED) { Unsent::Refused } else { Unsent::Retry };
        kind(self.link.cause(&error))
    }

    /// Gives a message that has come back, which may be another than the one confirmed.
    pub(super) async fn confirmed(
        &self,
        confirm: PublisherConfirm,
    ) -> Result<Option<(ShortString, BasicProperties)>, Unsent> {
        match confirm.await.map_err(|error| self.unsent(error))? {
            Confirmation::Ack(back) => Ok(back.map(|it| (it.delivery.routing_key, it.delivery.properties))),
            _ => {
                Err(Unsent::Retry("it has not taken a message (basic.nack), as when a queue is full".into()))
            }
        }
    }
}

impl Connection for Publisher {
    fn is_open(&mut self) -> bool {
        self.link.connection.status().connected() && self.channel.status().connected()
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move { drop(self.link.connection.close(REPLY_SUCCESS, "idle".into()).await) })
    }
}
