//! Carrying out a connection's requests, in the order in which they came.
//!
//! Each is taken as far as the writer's queue before the next is read. Its sync is awaited apart from
//! that, so a client that sends ahead gets many writes into one commit.

use std::sync::Arc;

use axum::http::StatusCode;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::message::{self, Ack, Publish, Renew, Request, Subscribe};
use super::streams::Streams;
use crate::broker::access::Session;
use crate::broker::requests::Response;
use crate::broker::{Broker, Feed, IfExists};
use crate::http::journal::{Acknowledgement, Reading, Renewal};
use crate::http::reply::{Asker, Offered};
use crate::http::{App, Caller, Lane, Problem, topics};
use crate::pattern::Subscription;
use crate::store::Name;

/// How many publishes of one connection may wait for a `result`.
pub(super) const MOST_ASKING: usize = 256;

/// A request that is under way.
pub(super) struct Begun {
    /// The keys of its answer.
    pub(super) outcome: BoxFuture<'static, Result<Value, Problem>>,
    /// Holds back the stream that it opened, which must not overtake its answer.
    pub(super) stream: Option<oneshot::Sender<()>>,
    /// Its place among those that ask for a `result`, which hold up no later answer.
    pub(super) asking: Option<OwnedSemaphorePermit>,
}

impl Begun {
    fn waiting(outcome: impl Future<Output = Result<Value, Problem>> + Send + 'static) -> Self {
        Self { outcome: outcome.boxed(), stream: None, asking: None }
    }

    pub(super) fn ended(outcome: Result<Value, Problem>) -> Self {
        Self::waiting(ready(outcome))
    }
}

pub(super) struct Requests {
    pub(super) app: Arc<App>,
    pub(super) caller: Caller,
    /// Only in a cluster.
    pub(super) session: Option<Arc<Session>>,
    /// Whether the broker has caught up with its cluster since the request came.
    pub(super) is_caught_up: bool,
    /// The one in the URL.
    pub(super) subscription: Option<String>,
    pub(super) streams: Streams,
    pub(super) asking: Arc<Semaphore>,
}

impl Requests {
    /// `bytes` is the length of its message.
    pub(super) async fn begin(&mut self, request: Request, bytes: usize) -> Result<Begun, Problem> {
        match &request {
            Request::Unsubscribe(_) => {}
            // The log checks an event and its session.
            Request::Publish(publish) if !publish.is_delayed() => {}
            _ => self.catch_up().await?,
        }
        match request {
            Request::Publish(publish) => self.publish(publish, bytes).await,
            Request::Reply(answer) => {
                let user = self.caller.0.clone();
                let settle = move |broker: &Arc<Broker>| {
                    let (uid, answer) = answer.into_parts()?;
                    broker.answer(&user, &uid, answer)?;
                    Ok(json!({}))
                };
                Ok(Begun::ended(self.app.run(Lane::Publish, settle).await))
            }
            Request::Subscribe(subscribe) => self.subscribe(subscribe).await,
            Request::Unsubscribe(unsubscribe) => {
                self.streams.end(unsubscribe.stream).await?;
                Ok(Begun::ended(Ok(json!({}))))
            }
            Request::Ack(Ack { subscription, cursor, leases, .. }) => {
                let (name, acknowledgement) = (self.name(subscription)?, Acknowledgement { cursor, leases });
                // Another broker may keep the leases, and no later request is to get there first.
                let holds_up = acknowledgement.leases.is_some() && self.app.broker.is_clustered();
                let mut commit =
                    self.app.run(Lane::Read, move |broker| acknowledgement.submit(broker, &name)).await?;
                if let Some(commit) = commit.take_if(|_| holds_up) {
                    commit.synced().await?;
                }
                Ok(Begun::waiting(async {
                    if let Some(commit) = commit {
                        commit.synced().await?;
                    }
                    Ok(json!({}))
                }))
            }
            Request::Renew(Renew { subscription, leases, seconds, .. }) => {
                let (name, renewal) = (self.name(subscription)?, Renewal { leases, seconds });
                let renewed = self.app.run(Lane::Read, move |broker| renewal.begin(broker, &name)).await?;
                Ok(Begun::ended(renewed.await))
            }
        }
    }

    /// Waits until the broker has all that its cluster had answered when the request came.
    async fn catch_up(&mut self) -> Result<(), Problem> {
        if !self.is_caught_up
            && let Some(commit) = self.app.broker.catch_up()
        {
            commit.synced().await?;
            self.is_caught_up = true;
        }
        Ok(self.session.as_deref().map_or(Ok(()), Session::check)?)
    }

    fn name(&self, id: Option<String>) -> Result<Name, Problem> {
        let id = id.or_else(|| self.subscription.clone());
        let id = id.ok_or_else(|| Problem::invalid("the message needs `subscription`, an id"))?;
        Ok(Name { owner: self.caller.0.clone(), id })
    }

    async fn publish(&self, mut publish: Box<Publish>, bytes: usize) -> Result<Begun, Problem> {
        let response = publish.take_response(&self.app.broker.settings)?;
        // It counts against the memory of request bodies until it is written. To wait is safe here,
        // since nothing that holds memory waits for this.
        let memory = self.app.memory.clone().acquire_many_owned(bytes as u32).await;
        let memory = memory.map_err(|error| Problem::new(StatusCode::SERVICE_UNAVAILABLE, error))?;
        if response.asking().is_some() {
            return self.ask(publish, response, memory).await;
        }
        let (caller, session) = (self.caller.clone(), self.session.clone());
        let queue = move |broker: &Arc<Broker>| {
            let (mut publication, body) = publish.into_parts(&caller, response)?;
            publication.session = session;
            Ok(broker.publish(&publication, &body)?)
        };
        let pending = self.app.run(Lane::Publish, queue).await?;
        // A task of its own frees the memory even while the client takes no answers.
        let written = tokio::spawn(async move {
            let _memory = memory;
            pending.synced().await
        });
        Ok(Begun::waiting(async { Ok(json!(written.await.map_err(Problem::internal)??)) }))
    }

    async fn ask(
        &self,
        publish: Box<Publish>,
        response: Response,
        memory: OwnedSemaphorePermit,
    ) -> Result<Begun, Problem> {
        // To wait for a place would hold up the `reply` that makes one.
        let place = self.asking.clone().try_acquire_owned().map_err(|_| {
            let detail =
                format!("the connection has reached the limit of {MOST_ASKING} that wait for a `result`");
            Problem::new(StatusCode::TOO_MANY_REQUESTS, detail)
        })?;
        let (app, writing, caller) = (self.app.clone(), self.app.clone(), self.caller.clone());
        let session = self.session.clone();
        let queue = move |broker: &Arc<Broker>| {
            let (mut publication, body) = publish.into_parts(&caller, response)?;
            publication.session = session;
            Ok((Asker::of(&publication), Offered::to(broker, publication, body)))
        };
        // A task of its own sees the write through, even if the connection ends.
        let (queued, is_queued) = oneshot::channel::<()>();
        let written = tokio::spawn(async move {
            let (_memory, (asker, offered)) = (memory, writing.run(Lane::Publish, queue).await?);
            drop(queued);
            Ok::<_, Problem>((asker, offered.asked(&writing).await?))
        });
        let _ = is_queued.await;
        let outcome = async move {
            let (asker, asked) = written.await.map_err(Problem::internal)??;
            asker.hear(&app, asked).await.map(message::fields_of)
        };
        Ok(Begun { asking: Some(place), ..Begun::waiting(outcome) })
    }

    async fn subscribe(&mut self, request: Subscribe) -> Result<Begun, Problem> {
        let Subscribe { subscription, after, lease, limit, .. } = request;
        let (reading, owner) = (Reading { after, limit, lease, is_stream: true }, self.caller.0.clone());
        reading.check()?;
        self.streams.check_room()?;
        let (feed, mut answer) = if let Ok(id) = serde_json::from_str::<String>(subscription.get()) {
            let open = move |broker: &Arc<Broker>| reading.open(broker, Name { owner, id });
            (self.app.run(Lane::Read, open).await?, json!({}))
        } else {
            let parse = move |_: &Arc<Broker>| {
                Subscription::from_json(subscription.get().as_bytes()).map_err(Problem::invalid)
            };
            let subscription = self.app.run(Lane::Read, parse).await?;
            if subscription.id().is_some() {
                self.app.run(Lane::Change, move |broker| save(broker, owner, subscription, reading)).await?
            } else if reading.lease.is_some() {
                return Err(Problem::invalid("a live stream has no leases; give the subscription an `id`"));
            } else {
                (topics::open_live(&self.app, owner, subscription, reading.after).await?, json!({}))
            }
        };
        let (stream, hold) = self.streams.start(feed);
        answer["stream"] = stream.into();
        Ok(Begun { stream: Some(hold), ..Begun::ended(Ok(answer)) })
    }
}

/// Creates or replaces a subscription, and opens its journal.
fn save(
    broker: &Arc<Broker>,
    owner: String,
    subscription: Subscription,
    reading: Reading,
) -> Result<(Feed, Value), Problem> {
    if json!(subscription).get("to").is_some() {
        return Err(Problem::invalid(
            "a subscription that is read here takes no `to`; save one that has at /v1/subscriptions",
        ));
    }
    let saved =
        broker.subscribe(&owner, vec![broker.prepare(&owner, subscription)?], IfExists::Replace)?.remove(0);
    let answer = json!({"created": saved.created, "warnings": saved.warnings});
    Ok((reading.open(broker, Name { owner, id: saved.id })?, answer))
}
