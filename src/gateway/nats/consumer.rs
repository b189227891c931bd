//! Following a stream by a durable pull consumer.
//!
//! JetStream sends new messages ahead of those that a lost connection left unacknowledged. So after any break in the
//! deliveries, messages are held until every unacknowledged one is among them, and are then published in order.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use async_nats::{HeaderMap, Message, StatusCode};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use serde::Deserialize;
use serde_json::json;

use super::link::Link;
use super::message::incoming;
use super::streams::call;
use crate::gateway::dial::within;
use crate::gateway::inlet::{BATCH_BYTES, BATCH_MESSAGES, Inlet};

/// How long a break holds messages up. One that comes again while it is being published is only acknowledged.
const ACK_WAIT: Duration = Duration::from_secs(1);
const CONSUMER_NOT_FOUND: u64 = 10014;

pub(super) struct Consumer<'a> {
    pub(super) link: &'a Link,
    pub(super) inlet: &'a Inlet,
    pub(super) stream: &'a str,
    pub(super) filter: &'a str,
}

#[derive(Deserialize)]
struct Info {
    config: Config,
    delivered: Delivered,
    num_ack_pending: usize,
}

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    filter_subject: String,
}

#[derive(Deserialize)]
struct Delivered {
    consumer_seq: u64,
}

/// What the subject for a message's acknowledgement says of it.
struct Stamp {
    sequence: u64,
    /// It counts repeats too.
    delivery: u64,
    time: u64,
}

impl Stamp {
    fn of(message: &Message) -> Option<Self> {
        let levels: Vec<_> = message.reply.as_ref()?.strip_prefix("$JS.ACK.")?.split('.').collect();
        // The longer form starts with a domain and an account.
        let numbers = levels.get(if levels.len() == 7 { 3 } else { 5 }..)?;
        let number = |at: usize| numbers.get(at)?.parse::<u64>().ok();
        Some(Self { sequence: number(0)?, delivery: number(1)?, time: number(2)? })
    }
}

impl Consumer<'_> {
    /// The stream's name and the consumer's, as they end a subject of the API.
    fn path(&self) -> String {
        format!("{}.{}", self.stream, self.name())
    }

    fn name(&self) -> String {
        self.inlet.upstream_name().replace('.', "~")
    }

    /// None if there is no such consumer.
    async fn info(&self) -> Result<Option<Info>, String> {
        let action = format!("CONSUMER.INFO.{}", self.path());
        match within(&self.inlet.broker, call(self.link, &action, None)).await? {
            Err(error) if error.err_code == CONSUMER_NOT_FOUND => Ok(None),
            info => Ok(Some(info?)),
        }
    }

    async fn declare(&self) -> Result<Info, String> {
        let filter = if self.filter == ">" { "" } else { self.filter };
        if let Some(info) = self.info().await?.filter(|info| info.config.filter_subject == filter) {
            return Ok(info);
        }
        let config = json!({
            "durable_name": self.name(), "filter_subject": filter, "deliver_policy": "all", "ack_policy": "explicit",
            "ack_wait": ACK_WAIT.as_nanos() as u64, "max_ack_pending": BATCH_MESSAGES,
        });
        let action = format!("CONSUMER.DURABLE.CREATE.{}", self.path());
        let request = json!({"stream_name": self.stream, "config": config});
        Ok(within(&self.inlet.broker, call(self.link, &action, Some(request))).await??)
    }

    /// The server answers it within half the time-out, if only to say that nothing has come.
    async fn pull(&self, inbox: &str) -> Result<(), String> {
        let expires = (self.inlet.broker.delivery_timeout() / 2).as_nanos() as u64;
        let request = json!({"batch": BATCH_MESSAGES, "expires": expires}).to_string();
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}", self.path());
        self.link.publish(subject, Some(inbox.into()), HeaderMap::new(), request.into()).await
    }

    async fn acknowledge(&self, message: &Message) -> Result<(), String> {
        let subject = message.reply.as_deref().unwrap_or_default().to_owned();
        self.link.publish(subject, None, HeaderMap::new(), Bytes::new()).await
    }

    pub(super) async fn bring(&self) -> Result<Infallible, String> {
        let (link, inlet, inbox) = (self.link, self.inlet, self.link.client.new_inbox());
        let (info, mut messages) = (self.declare().await?, link.subscribe(inbox.clone()).await?);
        inlet.connected();
        let (mut delivery, mut is_whole) = (info.delivered.consumer_seq, info.num_ack_pending == 0);
        let (mut held, mut published, mut asked) = (BTreeMap::new(), BTreeSet::<u64>::new(), 0);
        loop {
            if asked == 0 {
                self.pull(&inbox).await?;
                asked = BATCH_MESSAGES;
            }
            let (mut ready, mut bytes) = (Some(within(&inlet.broker, link.next(&mut messages)).await?), 0);
            while let Some(message) = ready {
                bytes += message.payload.len();
                match Stamp::of(&message) {
                    Some(stamp) => {
                        is_whole &= stamp.delivery == delivery + 1;
                        (delivery, asked) = (stamp.delivery, asked.saturating_sub(1));
                        if published.contains(&stamp.sequence) {
                            self.acknowledge(&message).await?;
                        } else {
                            held.insert(stamp.sequence, (stamp, message));
                        }
                    }
                    None if message.status == Some(StatusCode::TIMEOUT) => asked = 0,
                    None => {
                        let said = message.description.as_deref().unwrap_or("it is away");
                        return Err(format!("the consumer in the stream {}: {said}", self.stream));
                    }
                }
                ready = if bytes < BATCH_BYTES { messages.next().now_or_never().flatten() } else { None };
            }
            if !is_whole {
                is_whole =
                    self.info().await?.ok_or("the consumer was deleted")?.num_ack_pending <= held.len();
            }
            if is_whole && !held.is_empty() {
                // A repeat of one that is forgotten is dropped by its id.
                while published.len() > BATCH_MESSAGES {
                    published.pop_first();
                }
                published.extend(held.keys());
                self.publish(std::mem::take(&mut held)).await?;
            }
        }
    }

    async fn publish(&self, held: BTreeMap<u64, (Stamp, Message)>) -> Result<(), String> {
        let batch = held.values().map(|(Stamp { sequence, time, .. }, message)| {
            let mut incoming = incoming(message, self.filter, self.inlet.most_bytes());
            // A stream that is made anew counts from 1 again.
            incoming.id.get_or_insert_with(|| format!("{}-{sequence}-{time}", self.stream));
            incoming
        });
        let batch = batch.collect();
        self.inlet.publish(batch).await?;
        for (_, message) in held.values() {
            self.acknowledge(message).await?;
        }
        Ok(())
    }
}
