//! Consuming a queue.

use std::convert::Infallible;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use lapin::options::{BasicAckOptions, BasicConsumeOptions, QueueDeclareOptions};
use lapin::protocol::AMQPSoftError;
use lapin::types::{FieldTable, ShortString};
use lapin::{Channel, Consumer};

use super::link::{Link, is};
use super::publisher::Publisher;
use super::{Place, message, short};
use crate::gateway::Source;
use crate::gateway::address::{Address, Server, conceal};
use crate::gateway::blanks::unescaped;
use crate::gateway::dial::within;
use crate::gateway::inlet::{Answer, BATCH_MESSAGES, Inlet, has_room};
use crate::gateway::pool::Connection;
use crate::pattern::Login;

const ANY_KEY: &str = "#";

pub(super) struct Queue {
    server: Server,
    vhost: String,
    /// With none, the queue is this source's alone.
    name: Option<ShortString>,
    exchange: Option<ShortString>,
    routing_key: ShortString,
    followed: String,
}

impl Queue {
    pub(super) fn new(address: Address) -> Result<Self, String> {
        let Place { server, vhost, queue, exchange, routing_key } = Place::new(address)?;
        let name = queue.map(|name| short("`queue`", &name)).transpose()?;
        let routing_key = short("`routing_key`", routing_key.as_deref().unwrap_or(ANY_KEY))?;
        let binding =
            exchange.iter().map(|exchange| format!("exchange={exchange}&routing_key={routing_key}"));
        let query: Vec<_> = name.iter().map(|name| format!("queue={name}")).chain(binding).collect();
        let followed = format!("{}?{}", if vhost == "/" { "" } else { &vhost }, query.join("&"));
        Ok(Self { server, vhost, name, exchange, routing_key, followed })
    }

    async fn consume_for_ever(&self, inlet: &Inlet) -> Result<Infallible, String> {
        let link = Link::open(&inlet.broker, &self.server, &self.vhost).await?;
        // The operator chose this server, and the prefetch bounds what it sends.
        link.allow(usize::MAX);
        let name = self.name.clone().map_or_else(|| short("the queue's name", &inlet.upstream_name()), Ok)?;
        let subscribing = async { self.subscribe(&link, name).await.map_err(|error| link.cause(&error)) };
        let (channel, mut consumer) = within(&inlet.broker, subscribing).await?;
        inlet.connected();
        tokio::select! {
            fault = self.bring(inlet, &link, &channel, &mut consumer) => fault,
            fault = self.send_answers(inlet) => fault,
        }
    }

    async fn subscribe(&self, link: &Link, name: ShortString) -> lapin::Result<(Channel, Consumer)> {
        let (mut channel, none) = (link.connection.create_channel().await?, FieldTable::default);
        // One that exists may be of any type, which a declaration would have to repeat.
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        match channel.queue_declare(name.clone(), passive, none()).await {
            Err(error) if is(&error, AMQPSoftError::NOTFOUND) => {
                channel = link.connection.create_channel().await?;
                let durable = QueueDeclareOptions { durable: true, ..Default::default() };
                channel.queue_declare(name.clone(), durable, none()).await?
            }
            found => found?,
        };
        if let Some(exchange) = &self.exchange {
            // A direct exchange has no wildcards, and gives at least what is sent with no key.
            let empty = (self.routing_key.as_str() == ANY_KEY).then(ShortString::default);
            for key in [Some(self.routing_key.clone()), empty].into_iter().flatten() {
                channel.queue_bind(name.clone(), exchange.clone(), key, Default::default(), none()).await?;
            }
        }
        channel.basic_qos(BATCH_MESSAGES as u16, Default::default()).await?;
        // For order: an earlier connection's messages are back in the queue before this one gets any.
        let options = BasicConsumeOptions { exclusive: self.name.is_none(), ..Default::default() };
        let consumer = channel.basic_consume(name, "triplewire".into(), options, none()).await?;
        Ok((channel, consumer))
    }

    async fn bring(
        &self,
        inlet: &Inlet,
        link: &Link,
        channel: &Channel,
        consumer: &mut Consumer,
    ) -> Result<Infallible, String> {
        let fixed =
            self.routing_key.as_str().split('.').take_while(|level| !["*", "#"].contains(level)).count();
        loop {
            let (mut batch, mut bytes, mut last) = (Vec::new(), 0, 0);
            let mut ready = Some(consumer.next().await);
            while let Some(next) = ready {
                let delivery =
                    next.ok_or("it has cancelled the consumer, as it does when a queue is deleted")?;
                let delivery = delivery.map_err(|error| link.cause(&error))?;
                (bytes, last) = (bytes + delivery.data.len(), delivery.delivery_tag);
                let key = delivery.routing_key.as_str();
                let levels = key.split('.').skip(fixed).filter(|it| !it.is_empty()).map(unescaped).collect();
                let mut message = message::incoming(delivery, inlet.most_bytes());
                message.levels = levels;
                batch.push(message);
                ready = if has_room(batch.len(), bytes) { consumer.next().now_or_never() } else { None };
            }
            inlet.publish(batch).await?;
            let acknowledging = channel.basic_ack(last, BasicAckOptions { multiple: true });
            within(&inlet.broker, async { acknowledging.await.map_err(|error| link.cause(&error)) }).await?;
        }
    }

    /// On a connection of their own: RabbitMQ ends one over a bad reply address, which a caller chooses, and stops reading
    /// from one that publishes while it is short of memory.
    async fn send_answers(&self, inlet: &Inlet) -> Result<Infallible, String> {
        let mut kept = None;
        loop {
            let answer = inlet.answer().await;
            match within(&inlet.broker, self.send_answer(inlet, kept.take(), answer)).await {
                Ok(publisher) => kept = Some(publisher),
                Err(cause) => {
                    let cause = conceal(&cause, self.login());
                    tracing::warn!(source = inlet.id(), "a reply is lost: {cause}");
                }
            }
        }
    }

    async fn send_answer(
        &self,
        inlet: &Inlet,
        mut kept: Option<Publisher>,
        Answer { to, correlation_id, reply }: Answer,
    ) -> Result<Publisher, String> {
        let publisher = match kept.take_if(|publisher| publisher.is_open()) {
            Some(publisher) => publisher,
            None => Publisher::open(&inlet.broker, &self.server, &self.vhost).await?,
        };
        let (Publisher { channel, link }, to) = (&publisher, short("a reply address", &to)?);
        link.allow(usize::MAX);
        let content_type = reply.content_type.as_deref();
        let mut properties =
            message::properties(content_type, &reply.headers, correlation_id.as_deref(), None);
        if message::frame_bytes(&properties) > link.connection.configuration().frame_max() as usize {
            properties = properties.with_headers(FieldTable::default());
        }
        let sent = channel.basic_publish("".into(), to, Default::default(), &reply.body, properties).await;
        // The next reply must not be behind one that ends the connection.
        sent.map_err(|error| link.cause(&error))?.await.map_err(|error| link.cause(&error))?;
        Ok(publisher)
    }
}

impl Source for Queue {
    fn address(&self) -> (&str, &str) {
        (&self.server.name, &self.followed)
    }

    fn login(&self) -> Option<&Login> {
        Some(&self.server.login)
    }

    fn heeds(&self, _: &str) -> bool {
        true
    }

    fn follow<'a>(&'a self, inlet: &'a Inlet) -> BoxFuture<'a, Result<Infallible, String>> {
        Box::pin(self.consume_for_ever(inlet))
    }
}
