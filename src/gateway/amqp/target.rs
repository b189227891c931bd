//! Publishing to a queue or an exchange, with the server's confirmation.

use std::sync::Arc;

use futures_util::StreamExt;
use lapin::options::{BasicConsumeOptions, BasicPublishOptions};
use lapin::types::ShortString;
use lapin::{BasicProperties, PublisherConfirm};

use super::message::{self, DIRECT_REPLY_TO};
use super::publisher::Publisher;
use super::{Place, short};
use crate::broker::Broker;
use crate::broker::gateways::{MARK, Outgoing, Unsent};
use crate::broker::peers::Refusal;
use crate::broker::requests::Reply;
use crate::gateway::address::{Address, Server};
use crate::gateway::blanks::Blanks;
use crate::gateway::outlets::{Context, Target};

pub(super) struct Route {
    server: Server,
    vhost: String,
    /// Empty for a queue, whose name is then the key.
    exchange: ShortString,
    key: Blanks,
}

impl Route {
    pub(super) fn new(address: Address) -> Result<Self, String> {
        let Place { server, vhost, queue, exchange, routing_key } = Place::new(address)?;
        if queue.is_some() && exchange.is_some() {
            return Err("give `queue` or `exchange`, not both".into());
        }
        let exchange = exchange.unwrap_or_default();
        if vhost.contains("{{") || exchange.as_str().contains("{{") {
            return Err("only `queue` and `routing_key` can have a placeholder".into());
        }
        let key = Blanks::parse(&queue.or(routing_key).unwrap_or_default())?;
        short("`queue` or `routing_key`", &key.sample("x"))?;
        Ok(Self { server, vhost, exchange, key })
    }

    /// An error is the message's own.
    fn prepare(
        &self,
        publisher: &Publisher,
        message: &Outgoing,
    ) -> Result<(ShortString, BasicProperties), String> {
        let key = short("the routing key", &self.key.name(message, '.', "*#")?)?;
        let (properties, most) =
            (message::outgoing(message), publisher.link.connection.configuration().frame_max());
        if message::frame_bytes(&properties) > most as usize {
            return Err(format!("its headers do not fit the server's frames of {most} bytes"));
        }
        Ok((key, properties))
    }

    async fn publish(
        &self,
        publisher: &Publisher,
        (key, properties): (ShortString, BasicProperties),
        body: &[u8],
    ) -> lapin::Result<PublisherConfirm> {
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        publisher.channel.basic_publish(self.exchange.clone(), key, options, body, properties).await
    }

    fn unrouted(&self, key: &ShortString) -> String {
        match self.exchange.as_str() {
            "" => format!("there is no queue `{key}`"),
            exchange => format!("no queue is bound to `{exchange}` for the routing key `{key}`"),
        }
    }
}

impl Target for Route {
    type Connection = Publisher;
    const SYSTEM: &'static str = "amqp";

    fn server(&self) -> &Server {
        &self.server
    }

    fn session(&self) -> String {
        self.vhost.clone()
    }

    async fn connect(&self, broker: &Arc<Broker>) -> Result<Publisher, String> {
        Publisher::open(broker, &self.server, &self.vhost).await
    }

    async fn send(
        &self,
        publisher: &mut Publisher,
        messages: &[Outgoing],
        _: Context<'_>,
    ) -> Result<Vec<Refusal>, Unsent> {
        let (mut refused, mut prepared, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (index, message) in messages.iter().enumerate() {
            match self.prepare(publisher, message) {
                Ok(ready) => {
                    bytes += message::frame_bytes(&ready.1) + message.body.len();
                    prepared.push((ready, &message.body));
                }
                Err(detail) => refused.push(Refusal { index, detail }),
            }
        }
        // Each may come back, in frames.
        publisher.link.allow(2 * bytes);
        let (mut confirms, mut fault) = (Vec::new(), None);
        for (ready, body) in prepared {
            match self.publish(publisher, ready, body).await {
                Ok(confirm) => confirms.push(confirm),
                // Those before it are told why the channel was closed.
                Err(error) => {
                    fault = Some(error);
                    break;
                }
            }
        }
        for confirm in confirms {
            let Some((key, properties)) = publisher.confirmed(confirm).await? else { continue };
            let mark = message::headers(&properties).into_iter().find(|(name, _)| name == MARK);
            let index = mark.and_then(|mark| messages.iter().position(|it| it.headers.contains(&mark)));
            // A key that an event chose must not hold up the others for ever.
            let index = index.filter(|_| !self.key.is_fixed()).ok_or_else(|| self.unrouted(&key))?;
            refused.push(Refusal { index, detail: self.unrouted(&key) });
        }
        refused.sort_by_key(|refusal| refusal.index);
        refused.dedup_by_key(|refusal| refusal.index);
        fault.map_or(Ok(refused), |error| Err(publisher.unsent(error)))
    }

    async fn ask(
        &self,
        publisher: &mut Publisher,
        message: &Outgoing,
        context: Context<'_>,
    ) -> Result<Reply, Unsent> {
        let (publisher, most) = (&*publisher, context.broker.mappings().limits().body_bytes);
        let (key, mut properties) = self.prepare(publisher, message).map_err(Unsent::Refused)?;
        if properties.correlation_id().is_none() {
            properties = properties.with_correlation_id(ShortString::truncated(message.uid.to_string()));
        }
        publisher.link.allow(2 * message.body.len().max(most));
        let unsent = |error| publisher.unsent(error);
        // Each consumer has an address of its own, so a second reply cannot pass for the next request's.
        let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
        let consuming =
            publisher.channel.basic_consume(DIRECT_REPLY_TO.into(), "".into(), options, Default::default());
        let mut replies = consuming.await.map_err(unsent)?;
        let ready = (key, properties.with_reply_to(DIRECT_REPLY_TO.into()));
        let confirm = self.publish(publisher, ready, &message.body).await.map_err(unsent)?;
        if let Some((key, _)) = publisher.confirmed(confirm).await? {
            let kind = if self.key.is_fixed() { Unsent::Retry } else { Unsent::Refused };
            return Err(kind(self.unrouted(&key)));
        }
        let reply =
            replies.next().await.ok_or_else(|| "it has cancelled the wait for the reply".to_owned())?;
        let reply = reply.map_err(unsent)?;
        // A failure closes the channel, which is then not used again.
        drop(publisher.channel.basic_cancel(replies.tag(), Default::default()).await);
        if let Some(fault) = message::fault(&reply.properties) {
            return Err(Unsent::Refused(format!("the reply: {fault}")));
        }
        let content_type = reply.properties.content_type().as_ref().map(ShortString::to_string);
        Ok(Reply { content_type, headers: message::headers(&reply.properties), body: reply.data })
    }
}
