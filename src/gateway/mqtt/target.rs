//! Messages out, over connections that keep no session: the journal has all that is unconfirmed.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Publish;

use super::link::Link;
use super::packets::{Hello, MOST_TEXT_BYTES, Packet, Reason, Version};
use super::{Client, SCHEMES, SYSTEM, message, topics};
use crate::broker::Broker;
use crate::broker::gateways::{Outgoing, Unsent};
use crate::broker::peers::Refusal;
use crate::broker::requests::Reply;
use crate::gateway::address::{Address, Server};
use crate::gateway::blanks::Blanks;
use crate::gateway::dial;
use crate::gateway::outlets::{Context, Target};
use crate::gateway::pool::Connection;
use crate::pattern::Subscription;

/// Sources' client ids start so. To connect with one would end that source's session.
const RESERVED: &str = "triplewire-";
const REPLIES: &str = "triplewire/replies";
const NO_REQUESTS: &str = "a request needs MQTT 5, since 3.1.1 has no reply address";

pub(super) struct Publisher {
    client: Client,
    topic: Blanks,
    /// Whether `to` itself names one of the server's own topics, which no event may choose.
    is_special: bool,
    is_retained: bool,
}

pub(super) struct Line {
    link: Link,
    /// Random, and its own.
    name: String,
    /// Each has a reply topic of its own, so that a late reply answers no other.
    requests: u64,
}

impl Connection for Line {
    fn is_open(&mut self) -> bool {
        self.link.is_open()
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(self.link.close())
    }
}

impl Publisher {
    pub(super) fn new(subscription: &Subscription) -> Result<Self, String> {
        let Address { server, path, mut options } = Address::of_destination(subscription, SCHEMES)?;
        let is_retained = options.flag("retain")?.unwrap_or(false);
        let (client, topic) = (Client::new(server, options)?, Blanks::parse(&path)?);
        if !topics::is_name(&topic.sample("a")) {
            return Err("it must end in a topic with no `+` or `#`, as in mqtt://host/alarms".into());
        } else if client.id.as_ref().is_some_and(|id| id.starts_with(RESERVED)) {
            return Err(format!("a `client_id` that starts with `{RESERVED}` is for sources"));
        } else if client.version == Some(Version::Three) && subscription.reply_to().is_some() {
            return Err(NO_REQUESTS.into());
        }
        Ok(Self { client, topic, is_special: path.starts_with('$'), is_retained })
    }

    fn message(&self, message: &Outgoing) -> Result<Publish, String> {
        let mut topic = self.topic.name(message, '/', "+#")?;
        if topic.starts_with('$') && !self.is_special {
            topic.replace_range(..1, "%24");
        }
        let topic = topics::as_text(&topic).filter(|topic| !topic.is_empty());
        let topic =
            topic.ok_or_else(|| format!("the topic that `to` gives must be 1 to {MOST_TEXT_BYTES} bytes"))?;
        Ok(message::outgoing(message, topic, self.client.qos))
    }
}

impl Target for Publisher {
    type Connection = Line;
    const SYSTEM: &'static str = SYSTEM.name;

    fn server(&self) -> &Server {
        &self.client.server
    }

    fn session(&self) -> String {
        format!("{:?} {:?}", self.client.version, self.client.id)
    }

    async fn connect(&self, broker: &Arc<Broker>) -> Result<Line, String> {
        let random =
            getrandom::u64().map_err(|error| format!("the system gives no random numbers: {error}"))?;
        // Every server takes 23 letters and digits.
        let (name, server) = (format!("triplewire{:013x}", random >> 12), &self.client.server);
        let hello = Hello {
            client_id: self.client.id.as_ref().unwrap_or(&name),
            login: &server.login,
            session_expiry: None,
        };
        let link = Link::open(broker, &self.client, dial::open(broker, server).await?, &hello).await?;
        Ok(Line { link, name, requests: 0 })
    }

    async fn send(
        &self,
        line: &mut Line,
        messages: &[Outgoing],
        context: Context<'_>,
    ) -> Result<Vec<Refusal>, Unsent> {
        let (link, mut refused, mut fitting) = (&mut line.link, Vec::new(), Vec::new());
        if self.is_retained && !link.can_retain() {
            return Err(Unsent::Retry("it retains no messages, which `retain` asks for".into()));
        }
        for (index, message) in messages.iter().enumerate() {
            match self.message(message).and_then(|it| link.fit(Publish { retain: self.is_retained, ..it })) {
                Ok(message) => fitting.push((index, message)),
                Err(detail) => refused.push(Refusal { index, detail }),
            }
        }
        let sent = fitting.iter().map(|(index, message)| (message, &messages[*index]));
        context.expect_echoes(&echoes(link, sent, context)).await?;
        refused.extend(publish_all(link, fitting).await?);
        refused.sort_by_key(|refusal| refusal.index);
        link.shrink();
        Ok(refused)
    }

    async fn ask(&self, line: &mut Line, message: &Outgoing, context: Context<'_>) -> Result<Reply, Unsent> {
        let Line { link, name, requests } = line;
        if link.version == Version::Three {
            // A server that has only 3.1.1 may yet get 5.
            let unsent = if self.client.version.is_some() { Unsent::Refused } else { Unsent::Retry };
            return Err(unsent(NO_REQUESTS.into()));
        } else if *requests == 0 {
            link.accept_up_to(context.broker.mappings().limits().body_bytes + MOST_TEXT_BYTES);
            subscribe(link, &format!("{REPLIES}/{name}/+")).await?;
        }
        *requests += 1;
        let address = format!("{REPLIES}/{name}/{requests}");
        let mut request = self.message(message).map_err(Unsent::Refused)?;
        let properties = request.properties.get_or_insert_default();
        properties.response_topic = Some(address.clone());
        properties.correlation_data.get_or_insert_with(|| message.uid.to_string().into());
        let request = link.fit(request).map_err(Unsent::Refused)?;
        context.expect_echoes(&echoes(link, [(&request, message)].into_iter(), context)).await?;
        link.publish(request)?;

        // The reply may come before the acknowledgement, which is then waited for so that nothing is left unread.
        let mut reply = None;
        loop {
            match link.next().await? {
                Packet::Message { message, fault } if message.topic == address && reply.is_none() => {
                    if let Some(fault) = fault {
                        return Err(Unsent::Refused(format!("the reply cannot be taken: {fault}")));
                    }
                    reply = Some(message::reply(message));
                }
                Packet::Published { reason, .. } if reason.code == Reason::NO_SUBSCRIBERS => {
                    return Err(Unsent::Retry("nobody subscribes to the request's topic".into()));
                }
                Packet::Published { reason, .. } if reason.is_failure() => {
                    return Err(unsent("it refused a message", &reason));
                }
                Packet::Goodbye(reason) => return Err(unsent("it closed the connection", &reason)),
                _ => {}
            }
            if let Some(reply) = reply.take_if(|_| link.is_answered()) {
                link.shrink();
                return Ok(reply);
            }
        }
    }
}

fn unsent(what: &str, reason: &Reason) -> Unsent {
    let cause = format!("{what}: {reason}");
    if reason.is_the_message_s() { Unsent::Refused(cause) } else { Unsent::Retry(cause) }
}

/// Those of the messages that a source of this broker will hear with no mark.
fn echoes<'a>(
    link: &Link,
    sent: impl Iterator<Item = (&'a Publish, &'a Outgoing)>,
    context: Context<'a>,
) -> Vec<(&'a str, Vec<u8>, &'a Outgoing)> {
    let mut echoes = Vec::new();
    for (Publish { topic, payload, .. }, outgoing) in sent {
        for source in
            context.sources.iter().filter(|source| link.version == Version::Three || !source.sees_marks)
        {
            if topics::covers(&source.followed, &String::from_utf8_lossy(topic)) {
                echoes.push((source.id.as_str(), message::likeness(topic, payload), outgoing));
            }
        }
    }
    echoes
}

/// With as many in flight as the server takes. Each comes with its place in the batch.
async fn publish_all(link: &mut Link, messages: Vec<(usize, Publish)>) -> Result<Vec<Refusal>, Unsent> {
    let (mut waiting, mut sent, mut refused) = (messages.into_iter(), Vec::new(), Vec::new());
    loop {
        while link.has_room()
            && let Some((index, message)) = waiting.next()
        {
            match link.publish(message)? {
                Some(id) => sent.push((id, index)),
                // At QoS 0, the answer to a ping at least shows that the server has read them.
                None if waiting.len() == 0 => link.ping(),
                None => {}
            }
        }
        if waiting.len() == 0 && link.is_answered() {
            return Ok(refused);
        }
        match link.packet()? {
            None => link.turn(true).await?,
            Some(Packet::Published { id, reason }) => {
                let index = sent.iter().position(|(sent, _)| *sent == id).map(|place| sent.remove(place).1);
                if let Some(index) = index.filter(|_| reason.is_failure()) {
                    match unsent("it refused a message", &reason) {
                        Unsent::Refused(detail) => refused.push(Refusal { index, detail }),
                        retry => return Err(retry),
                    }
                }
            }
            Some(Packet::Goodbye(reason)) => return Err(unsent("it closed the connection", &reason)),
            Some(_) => {}
        }
    }
}

async fn subscribe(link: &mut Link, filter: &str) -> Result<(), String> {
    link.subscribe(filter, QoS::AtMostOnce)?;
    loop {
        match link.next().await? {
            Packet::Subscribed { reason, .. } if !reason.is_failure() => return Ok(()),
            Packet::Subscribed { reason, .. } | Packet::Goodbye(reason) => {
                return Err(format!("it refused to subscribe to {filter}: {reason}"));
            }
            _ => {}
        }
    }
}
