//! Messages in: one batch is committed while the next is read, and each is acknowledged after its commit.

use std::convert::Infallible;

use futures_util::future::{BoxFuture, Fuse, FusedFuture, FutureExt};
use rumqttc::v5::mqttbytes::QoS;
use tokio::time::{Instant, sleep_until};

use super::link::Link;
use super::packets::{Packet, Version};
use super::session::{self, Changes};
use super::{Client, SCHEMES, message, topics};
use crate::broker::BrokerError;
use crate::broker::gateways::Incoming;
use crate::broker::requests::Reply;
use crate::gateway::Source;
use crate::gateway::address::{Address, conceal};
use crate::gateway::inlet::{Answer, Inlet, has_room};
use crate::gateway::options::Options;
use crate::pattern::Login;

pub(super) struct Subscriber {
    client: Client,
    filter: String,
}

/// What acknowledges each message of a batch.
type Receipts = Vec<(QoS, u16)>;

#[derive(Default)]
struct Batch {
    messages: Vec<Incoming>,
    receipts: Receipts,
    bytes: usize,
}

struct Reading<'a> {
    source: &'a Subscriber,
    inlet: &'a Inlet,
    link: Link,
    changes: Option<Changes>,
    gathered: Batch,
    commit: Fuse<BoxFuture<'a, Result<Receipts, String>>>,
}

impl Subscriber {
    pub(super) fn new(from: &str, options: Options) -> Result<Self, String> {
        let Address { server, path: filter, options } = Address::of_source(from, options, SCHEMES)?;
        if !topics::is_filter(&filter) {
            return Err(
                "`from` must end in a topic filter, as in mqtt://host/sensors/+, with `+` and `#` only as \
                whole levels, and `#` last"
                    .into(),
            );
        }
        Ok(Self { client: Client::new(server, options)?, filter })
    }

    async fn read_for_ever(&self, inlet: &Inlet) -> Result<Infallible, String> {
        let (mut link, changes) = session::resume(&self.client, &self.filter, inlet).await?;
        link.accept_up_to(inlet.most_bytes());
        let (changes, gathered, commit) = (Some(changes), Batch::default(), Fuse::terminated());
        let mut reading = Reading { source: self, inlet, link, changes, gathered, commit };
        let Err(cause) = reading.run().await;
        // The server may never send these again.
        while reading.keep_committing() {
            let receipts = (&mut reading.commit).await;
            reading.acknowledge(receipts)?;
        }
        reading.link.close().await;
        Err(cause)
    }
}

impl Source for Subscriber {
    fn address(&self) -> (&str, &str) {
        (&self.client.server.name, &self.filter)
    }

    fn login(&self) -> Option<&Login> {
        Some(&self.client.server.login)
    }

    fn sees_marks(&self) -> bool {
        self.client.version != Some(Version::Three)
    }

    fn heeds(&self, _: &str) -> bool {
        true
    }

    fn follow<'a>(&'a self, inlet: &'a Inlet) -> BoxFuture<'a, Result<Infallible, String>> {
        Box::pin(self.read_for_ever(inlet))
    }
}

impl Batch {
    fn has_room(&self) -> bool {
        has_room(self.messages.len(), self.bytes)
    }
}

impl Reading<'_> {
    async fn run(&mut self) -> Result<Infallible, String> {
        let inlet = self.inlet;
        let deadline = Instant::now() + inlet.broker.delivery_timeout();
        loop {
            // A commit that begins leaves room for more of what was read already.
            self.gather()?;
            let is_committing = self.keep_committing();
            self.gather()?;
            if let Some(changes) = self.changes.take_if(|changes| changes.are_made()) {
                changes.settle(inlet).await?;
                inlet.connected();
            }
            let (wants_more, can_answer) = (self.gathered.has_room(), self.link.has_room());
            tokio::select! {
                receipts = &mut self.commit, if is_committing => self.acknowledge(receipts)?,
                answer = inlet.answer(), if can_answer => self.send(answer)?,
                turn = self.link.turn(wants_more) => turn?,
                () = sleep_until(deadline), if self.changes.is_some() && !is_committing => {
                    return Err("it has not confirmed the subscription within the time-out".into());
                }
            }
        }
    }

    fn gather(&mut self) -> Result<(), String> {
        while self.gathered.has_room()
            && let Some(packet) = self.link.packet()?
        {
            match packet {
                Packet::Message { message, fault } => {
                    self.gathered.receipts.push((message.qos, message.pkid));
                    self.gathered.bytes += message.size();
                    self.gathered.messages.push(message::incoming(message, fault, &self.source.filter));
                }
                Packet::Subscribed { id, reason } => {
                    self.changes.iter_mut().try_for_each(|changes| changes.answered(id, &reason))?;
                }
                Packet::Published { reason, .. } if reason.is_failure() => {
                    let cause = conceal(&reason.to_string(), self.source.login());
                    tracing::warn!(source = self.inlet.id(), "a server has refused a reply: {cause}");
                }
                Packet::Goodbye(reason) => return Err(format!("it closed the connection: {reason}")),
                _ => {}
            }
        }
        Ok(())
    }

    /// Begins the next commit, if none is under way and there is something to commit. Says whether one is under way.
    fn keep_committing(&mut self) -> bool {
        if self.commit.is_terminated() && !self.gathered.messages.is_empty() {
            let (Batch { messages, receipts, .. }, inlet) = (std::mem::take(&mut self.gathered), self.inlet);
            self.commit = async move { inlet.publish(messages).await.map(|()| receipts) }.boxed().fuse();
        }
        !self.commit.is_terminated()
    }

    fn acknowledge(&mut self, receipts: Result<Receipts, String>) -> Result<(), String> {
        // Later messages must not overtake those that failed.
        let receipts = receipts.inspect_err(|_| self.gathered = Batch::default())?;
        receipts.into_iter().for_each(|(qos, id)| self.link.acknowledge(qos, id));
        Ok(())
    }

    /// A reply that is too large for the server is replaced by the news of that.
    fn send(&mut self, answer: Answer) -> Result<(), String> {
        let (to, correlation_id, qos) =
            (answer.to.clone(), answer.correlation_id.clone(), self.source.client.qos);
        let fitted = self.link.fit(message::answer(answer, qos)).or_else(|cause| {
            let reply = Reply::of_error(&BrokerError::TooLarge(cause));
            self.link.fit(message::answer(Answer { to, correlation_id, reply }, qos))
        });
        match fitted {
            Ok(reply) => _ = self.link.publish(reply)?,
            Err(cause) => tracing::warn!(source = self.inlet.id(), "a reply cannot be sent: {cause}"),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_source_is_refused_with_the_cause() {
        for (from, cause) in [
            ("mqtt://h", "must end in a topic filter"),
            ("mqtt://h/a/#/b", "must end in a topic filter"),
            ("mqtt://h/a?qos=2", "`qos` must be one of 0, 1"),
            ("mqtt://h/a?version=3", "`version` must be one of 5, 3.1.1"),
            ("mqtt://h/a?client_id=", "`client_id` must be"),
            ("mqtt://h/a?retain=true", "`retain`"),
        ] {
            let refusal = Subscriber::new(from, Options::default()).err().expect(from);
            assert!(refusal.contains(cause), "{from}: {refusal}");
        }
    }
}
