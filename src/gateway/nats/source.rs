//! A source: which way it follows its subject, and the way of core NATS.

use std::convert::Infallible;
use std::sync::atomic::Ordering;

use async_nats::Subscriber;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};

use super::consumer::Consumer;
use super::link::{Link, QUEUED_MESSAGES};
use super::message::{self, CONTENT_TYPE};
use super::relay::TOO_MUCH;
use super::streams::{self, OR_CORE};
use super::{checked, subject};
use crate::broker::BrokerError;
use crate::broker::requests::Reply;
use crate::gateway::Source;
use crate::gateway::address::{Address, Server};
use crate::gateway::dial::within;
use crate::gateway::inlet::{Answer, Inlet, has_room};
use crate::pattern::Login;
use crate::rules::CORRELATION_ID;

/// The source's note says how it last followed its subject.
const BY_CORE: &[u8] = b"core";
const BY_STREAM: &[u8] = b"stream";
/// Core NATS sends as fast as it can. With more waiting, the connection is ended.
const QUEUED_BYTES: usize = 256 << 20;

pub(super) struct Listener {
    server: Server,
    filter: String,
    /// With none, the server is asked.
    jetstream: Option<bool>,
    stream: Option<String>,
    group: Option<String>,
    followed: String,
}

impl Listener {
    pub(super) fn new(Address { server, path, mut options }: Address) -> Result<Self, String> {
        let (stream, group) = (options.text("stream")?, options.text("group")?);
        let jetstream = options.flag("jetstream")?.or(stream.is_some().then_some(true));
        options.finish()?;
        let filter = if path.is_empty() && stream.is_some() { ">".into() } else { path };
        subject::check_filter(&filter)?;
        if stream.as_ref().is_some_and(|name| name.contains(['.', '*', '>']) || subject::check(name).is_err())
        {
            return Err("`stream` must be a name with no white space, `.`, `*` or `>`".into());
        } else if group.as_ref().is_some_and(|name| subject::check(name).is_err()) {
            return Err("`group` must be a name with no white space".into());
        } else if stream.is_some() && jetstream == Some(false) {
            return Err("`stream` needs JetStream".into());
        } else if group.is_some() && jetstream == Some(true) {
            return Err("`group` is for core NATS".into());
        }
        let followed =
            stream.as_ref().map_or_else(|| filter.clone(), |name| format!("{filter}?stream={name}"));
        Ok(Self { server: checked(server)?, filter, jetstream, stream, group, followed })
    }

    async fn listen_for_ever(&self, inlet: &Inlet) -> Result<Infallible, String> {
        let (link, note) = (Link::open(&inlet.broker, &self.server).await?, inlet.note().await?);
        link.relay.allow(QUEUED_BYTES);
        let Some(stream) = within(&inlet.broker, self.find_stream(&link, note == BY_STREAM)).await? else {
            return self.subscribe(&link, inlet, note == BY_CORE).await;
        };
        if note != BY_STREAM {
            inlet.set_note(BY_STREAM.into()).await?;
        }
        // The operator chose this server, and the pulls bound what it sends.
        link.relay.allow(usize::MAX);
        Consumer { link: &link, inlet, stream: &stream, filter: &self.filter }.bring().await
    }

    /// None for core NATS.
    async fn find_stream(&self, link: &Link, had_one: bool) -> Result<Option<String>, String> {
        if self.stream.is_some() || self.jetstream == Some(false) {
            return Ok(self.stream.clone());
        }
        match &streams::overlapping(link, &self.filter).await?[..] {
            [] if had_one || self.jetstream.is_some() => {
                Err(format!("no stream takes the subject now; {OR_CORE}"))
            }
            [] => Ok(None),
            [first, ..] if self.group.is_some() => {
                Err(format!("the stream {} takes the subject, so `group` has no use; {OR_CORE}", first.name))
            }
            [only] if only.subjects.iter().any(|own| subject::covers(own, &self.filter)) => {
                Ok(Some(only.name.clone()))
            }
            [first, ..] => Err(format!(
                "the stream {} takes only some of these subjects; to follow just those, set `stream`; {OR_CORE}",
                first.name
            )),
        }
    }

    async fn subscribe(&self, link: &Link, inlet: &Inlet, is_back: bool) -> Result<Infallible, String> {
        let (client, filter) = (&link.client, self.filter.clone());
        let subscribed = match self.group.clone() {
            Some(group) => client.queue_subscribe(filter, group).await,
            None => client.subscribe(filter).await,
        };
        let messages = subscribed.map_err(|error| error.to_string())?;
        within(&inlet.broker, link.round_trip()).await?;
        // A caller chooses its reply subject, and must not end the subscription by that.
        link.relay.bears_refusals.store(true, Ordering::Relaxed);
        if is_back {
            inlet.report_gap("core NATS has not kept what was sent while the source was away".into()).await?;
        } else {
            inlet.set_note(BY_CORE.into()).await?;
        }
        inlet.connected();
        let tending = async {
            let Err(cause) = tokio::select! {
                fault = send_answers(link, inlet) => fault,
                fault = watch(link, inlet) => fault,
            };
            // What has come is still published.
            link.relay.fail(cause);
            std::future::pending::<Result<Infallible, String>>().await
        };
        let Err(cause) = tokio::select! {
            fault = self.bring(link, inlet, messages) => fault,
            fault = tending => fault,
        };
        Err(if cause == TOO_MUCH {
            format!("over {} MiB waited to be published", QUEUED_BYTES >> 20)
        } else {
            cause
        })
    }

    async fn bring(
        &self,
        link: &Link,
        inlet: &Inlet,
        mut messages: Subscriber,
    ) -> Result<Infallible, String> {
        loop {
            let (mut ready, mut batch, mut bytes) = (messages.next().now_or_never().flatten(), Vec::new(), 0);
            if ready.is_none() {
                // What was dropped on the way has not been released.
                link.relay.allow(QUEUED_BYTES);
                ready = Some(link.next(&mut messages).await?);
            }
            while let Some(next) = ready {
                link.relay.release(next.length);
                if !subject::is_overheard(&next.subject, &self.filter) {
                    let mut incoming = message::incoming(&next, &self.filter, inlet.most_bytes());
                    incoming.reply_to = next.reply.as_ref().map(ToString::to_string);
                    incoming.can_be_answered = next.reply.as_deref().is_some_and(subject::is_for_replies);
                    bytes += incoming.body.len();
                    batch.push(incoming);
                }
                if !has_room(batch.len(), bytes) {
                    break;
                }
                ready = messages.next().now_or_never().flatten();
            }
            inlet.publish(batch).await?;
            if link.overflow.notified().now_or_never().is_some() {
                inlet
                    .report_gap(format!(
                        "messages were dropped while {QUEUED_MESSAGES} waited to be published"
                    ))
                    .await?;
            }
        }
    }
}

/// Notices a server that has gone silent.
async fn watch(link: &Link, inlet: &Inlet) -> Result<Infallible, String> {
    loop {
        tokio::time::sleep(inlet.broker.delivery_timeout() / 2).await;
        within(&inlet.broker, link.round_trip()).await?;
    }
}

async fn send_answers(link: &Link, inlet: &Inlet) -> Result<Infallible, String> {
    loop {
        let Answer { to, correlation_id, reply } = inlet.answer().await;
        let packed = |reply: Reply| {
            let own =
                [(CONTENT_TYPE, reply.content_type.as_deref()), (CORRELATION_ID, correlation_id.as_deref())];
            let headers = message::outgoing(&reply.headers, &own);
            message::check_size(&headers, &reply.body, link.client.max_payload())
                .map(|()| (headers, reply.body))
        };
        let too_large =
            |cause: String| Reply::of_error(&BrokerError::TooLarge(format!("the reply: {cause}")));
        if let Ok((headers, body)) = packed(reply).or_else(|cause| packed(too_large(cause))) {
            link.publish(to, None, headers, body.into()).await?;
        }
    }
}

impl Source for Listener {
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
        Box::pin(self.listen_for_ever(inlet))
    }
}
