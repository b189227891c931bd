//! Publishing to a subject.

use std::collections::HashMap;
use std::sync::Arc;

use async_nats::{HeaderMap, Message, StatusCode};
use serde::Deserialize;

use super::coverage::Coverage;
use super::link::Link;
use super::message::{self, CONTENT_TYPE, MESSAGE_ID};
use super::streams::{ApiError, OR_CORE};
use super::{checked, subject};
use crate::broker::Broker;
use crate::broker::gateways::{Outgoing, REPLY_TO, Unsent};
use crate::broker::peers::Refusal;
use crate::broker::requests::Reply;
use crate::gateway::address::{Address, Server};
use crate::gateway::blanks::Blanks;
use crate::gateway::outlets::{Context, Target};
use crate::rules::CORRELATION_ID;

/// What is encoded in a placeholder's value: wildcards, the start of the server's own subjects, and white space.
const SPECIAL: &str = "*>$ \u{a0}\u{1680}\u{2000}\u{2001}\u{2002}\u{2003}\u{2004}\u{2005}\u{2006}\u{2007}\u{2008}\
    \u{2009}\u{200a}\u{2028}\u{2029}\u{202f}\u{205f}\u{3000}";
/// The message, or its headers, are over the stream's limit.
const TOO_LARGE: [u64; 2] = [10054, 10097];

pub(super) struct Sender {
    server: Server,
    subject: Blanks,
    /// With none, the server is asked.
    jetstream: Option<bool>,
    coverage: Coverage,
}

/// JetStream's answer to a message.
#[derive(Deserialize)]
struct Ack {
    stream: Option<String>,
    seq: Option<u64>,
    error: Option<ApiError>,
}

impl Ack {
    /// A core subscriber sees the reply subject too, and may send anything there.
    fn of(answer: &Message) -> Option<Self> {
        let ack: Self = serde_json::from_slice(&answer.payload).ok()?;
        let is_stored = ack.stream.is_some() && ack.seq.is_some();
        (is_stored || ack.error.as_ref().is_some_and(|error| error.err_code != 0)).then_some(ack)
    }
}

impl Sender {
    pub(super) fn new(Address { server, path, mut options }: Address) -> Result<Self, String> {
        let (server, subject, jetstream) =
            (checked(server)?, Blanks::parse(&path)?, options.flag("jetstream")?);
        options.finish()?;
        subject::check(&subject.sample("x"))?;
        let filter = match path.split_once("{{") {
            Some((start, _)) => format!("{}>", &start[..start.rfind('.').map_or(0, |dot| dot + 1)]),
            None => path.clone(),
        };
        Ok(Self { coverage: Coverage::new(&server, filter), server, subject, jetstream })
    }

    /// An error is the message's own.
    fn subject_of(&self, message: &Outgoing) -> Result<String, String> {
        let subject = self.subject.name(message, '.', SPECIAL)?;
        subject::check(&subject).map(|()| subject)
    }

    async fn are_stored(
        &self,
        subjects: &[&str],
        link: &Link,
        context: Context<'_>,
    ) -> Result<Vec<bool>, String> {
        match self.jetstream {
            Some(forced) => Ok(vec![forced; subjects.len()]),
            None => self.coverage.of(subjects, link, context.broker).await,
        }
    }
}

/// `reply_to` is an address that cannot be the reply subject. An error is the message's own.
fn headers(
    message: &Outgoing,
    id: Option<String>,
    reply_to: Option<&str>,
    link: &Link,
) -> Result<HeaderMap, String> {
    let own = [
        (CONTENT_TYPE, Some(message.content_type.as_str())),
        (CORRELATION_ID, message.correlation_id.as_deref()),
        (REPLY_TO, reply_to),
    ];
    let mut headers = message::outgoing(&message.headers, &own);
    if let Some(id) = id {
        headers.insert(MESSAGE_ID, id);
    }
    message::check_size(&headers, &message.body, link.client.max_payload()).map(|()| headers)
}

impl Target for Sender {
    type Connection = Link;
    const SYSTEM: &'static str = "nats";

    fn server(&self) -> &Server {
        &self.server
    }

    async fn connect(&self, broker: &Arc<Broker>) -> Result<Link, String> {
        Link::open(broker, &self.server).await
    }

    async fn send(
        &self,
        link: &mut Link,
        messages: &[Outgoing],
        context: Context<'_>,
    ) -> Result<Vec<Refusal>, Unsent> {
        let (link, mut refused, mut named) = (&*link, Vec::new(), Vec::new());
        link.relay.allow(0);
        for (index, message) in messages.iter().enumerate() {
            match self.subject_of(message) {
                Ok(subject) => named.push((index, subject)),
                Err(detail) => refused.push(Refusal { index, detail }),
            }
        }
        let subjects: Vec<_> = named.iter().map(|(_, subject)| subject.as_str()).collect();
        let (stored, inbox) = (self.are_stored(&subjects, link, context).await?, link.client.new_inbox());
        let acks =
            if stored.contains(&true) { Some(link.subscribe(format!("{inbox}.*")).await?) } else { None };

        let mut awaited = HashMap::new();
        for ((index, subject), &is_stored) in named.iter().zip(&stored) {
            let (index, message) = (*index, &messages[*index]);
            let own_reply =
                message.reply_to.clone().filter(|to| !is_stored && subject::can_be_named_for_replies(to));
            // An event that goes to two subjects of one stream is two messages.
            let id = is_stored
                .then(|| format!("{}-{}", message.uid, &blake3::hash(subject.as_bytes()).to_hex()[..16]));
            match headers(message, id, message.reply_to.as_deref().filter(|_| own_reply.is_none()), link) {
                Ok(headers) => {
                    let ack = is_stored.then(|| format!("{inbox}.{index}"));
                    awaited.extend(ack.clone().map(|ack| (ack, (index, subject))));
                    link.publish(subject.clone(), ack.or(own_reply), headers, message.body.clone()).await?;
                }
                Err(detail) => refused.push(Refusal { index, detail }),
            }
        }
        if stored.contains(&false) {
            link.round_trip().await?;
        }
        if let Some(mut acks) = acks {
            while !awaited.is_empty() {
                let answer = link.next(&mut acks).await?;
                let Some(&(index, subject)) = awaited.get(answer.subject.as_str()) else { continue };
                if answer.status == Some(StatusCode::NO_RESPONDERS) {
                    return Err(format!("no stream takes `{subject}` now; {OR_CORE}").into());
                }
                let Some(ack) = Ack::of(&answer) else { continue };
                awaited.remove(answer.subject.as_str());
                match ack.error {
                    Some(error) if TOO_LARGE.contains(&error.err_code) => {
                        refused.push(Refusal { index, detail: error.into() });
                    }
                    Some(error) => return Err(Unsent::Retry(error.into())),
                    None => {}
                }
            }
        }
        refused.sort_by_key(|refusal| refusal.index);
        Ok(refused)
    }

    async fn ask(&self, link: &mut Link, message: &Outgoing, context: Context<'_>) -> Result<Reply, Unsent> {
        let link = &*link;
        link.relay.allow(context.broker.mappings().limits().body_bytes);
        let subject = self.subject_of(message).map_err(Unsent::Refused)?;
        let headers = headers(message, None, None, link).map_err(Unsent::Refused)?;
        let (is_stored, inbox) =
            (self.are_stored(&[subject.as_str()], link, context).await?[0], link.client.new_inbox());
        let mut replies = link.subscribe(inbox.clone()).await?;
        link.publish(subject.clone(), Some(inbox), headers, message.body.clone()).await?;
        loop {
            let reply = link.next(&mut replies).await?;
            if reply.status == Some(StatusCode::NO_RESPONDERS) {
                return Err(format!("nobody subscribes to `{subject}`").into());
            } else if !is_stored || Ack::of(&reply).is_none() {
                let mut headers = message::headers(&reply);
                let content_type = message::take(&mut headers, CONTENT_TYPE);
                return Ok(Reply { content_type, headers, body: reply.payload.into() });
            }
        }
    }
}
