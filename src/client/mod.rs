//! A client of a broker, for Tokio. It needs the feature `client`.
//!
//! It outlives the broker's restarts: publishes wait in a queue and are each sent once, in order, and
//! streams go on from where they were.
//!
//! ```
//! use triplewire::Subscription;
//! use triplewire::client::{Client, Error, Item, Message};
//!
//! async fn first_large_total(url: &str) -> Result<Option<String>, Error> {
//!     let client = Client::builder(url).build()?;
//!     let large = Subscription::sparql("SELECT ?total { tw:this f:total ?total FILTER(?total > 100) }");
//!     let mut stream = client.subscribe(&large.with_topic("/orders").with_id("large")).await?;
//!     client.publish(Message::new("/orders", r#"{"total": 250}"#)).await?;
//!     loop {
//!         match stream.next().await? {
//!             Item::Event(event) => {
//!                 let total = event.bindings().and_then(|rows| rows.value(0, "total")).map(String::from);
//!                 stream.ack().await?;
//!                 return Ok(total);
//!             }
//!             other => eprintln!("{other:?}"),
//!         }
//!     }
//! }
//! ```

mod builder;
mod connection;
mod error;
mod frame;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod message;
mod notification;
mod queue;
mod retry;
mod stream;
mod table;
mod transport;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use reqwest::{Method, RequestBuilder};

pub use builder::ClientBuilder;
pub use error::{Error, ErrorKind};
pub use message::{Message, Published, Receipt, Reply};
pub use notification::{Failure, Gap, Item, Notification, Signer};
pub use queue::Pending;
pub use stream::Stream;
#[cfg(feature = "cli")]
pub(crate) use transport::{Transport, json, send};

use crate::pattern::Subscription;
use connection::Connection;
use queue::Queue;
use retry::Patience;

/// A broker's own default.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// A broker passes on no more of why a request failed.
const MAX_CAUSE_CHARS: usize = 1000;

/// A client of one broker. Its clones share one queue of publishes, and one connection for all streams.
#[derive(Clone)]
pub struct Client(Arc<Parts>);

struct Parts {
    transport: transport::Transport,
    queue: Queue,
    connection: Connection,
    patience: Duration,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("broker", &self.0.transport.origin()).finish_non_exhaustive()
    }
}

impl Client {
    /// Begins a client of the broker at a URL such as `http://127.0.0.1:7420`.
    pub fn builder(url: impl Into<String>) -> ClientBuilder {
        ClientBuilder::new(url.into())
    }

    /// Publishes after all that is queued, and returns once the broker has synced it.
    ///
    /// To drop the future does not recall a message that has entered the queue.
    pub async fn publish(&self, message: Message) -> Result<Published, Error> {
        self.enqueue(message).await.await
    }

    /// Puts a message at the end of the queue, waiting only for room there.
    pub async fn enqueue(&self, message: Message) -> Pending {
        self.0.queue.push(message).await
    }

    /// Waits for all that is queued. It gives the first error since the last flush whose [`Pending`] was dropped.
    pub async fn flush(&self) -> Result<(), Error> {
        self.0.queue.flush().await
    }

    /// Makes a request of a topic's handler, and gives the reply. It does not wait for the queue.
    pub async fn request(&self, message: Message) -> Result<Reply, Error> {
        if message.has_reply_address() {
            return Err(Error::invalid("a message with a reply address gets no reply here; publish it"));
        }
        let Parts { transport, patience, .. } = &*self.0;
        let patience = Patience::from_now(message.timeout().unwrap_or(REQUEST_TIMEOUT).min(*patience));
        let message = message.with_parameter("response", "result").keyed_for(patience)?;
        let (headers, body) = transport.call(patience, || message.to_request(transport)).await?;
        Ok(Reply::of_response(&headers, body))
    }

    /// Answers a request that came on a stream.
    pub async fn reply(&self, request: &Notification, reply: Reply) -> Result<(), Error> {
        self.answer(request, |call| reply.fill(call)).await
    }

    /// Fails a request that came on a stream, and tells its caller why.
    pub async fn fail(&self, request: &Notification, cause: &str) -> Result<(), Error> {
        // A broker takes an empty `error` for none, and so for an empty reply.
        let cause = if cause.is_empty() { "no cause was given" } else { cause };
        let cause: String = cause.chars().take(MAX_CAUSE_CHARS).collect();
        self.answer(request, |call| call.query(&[("error", &cause)])).await
    }

    async fn answer(
        &self,
        request: &Notification,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<(), Error> {
        let Parts { transport, patience, .. } = &*self.0;
        let due = request.reply_by().ok_or_else(|| Error::invalid("the event asked for no reply"))?;
        let left = due.duration_since(SystemTime::now()).unwrap_or_default();
        let call = || transport.request(Method::POST, ["events", request.uid(), "reply"]).map(&fill);
        transport.call(Patience::from_now(left.min(*patience)), call).await.map(drop)
    }

    /// Opens a stream. A subscription with an id is created or replaced, and keeps its events until they are
    /// acknowledged. One with none is a live stream, which gets only what is published while it is connected.
    pub async fn subscribe(&self, subscription: &Subscription) -> Result<Stream, Error> {
        Stream::open(self.clone(), subscription.id(), subscription.to_json()).await
    }

    /// Opens a stream on a subscription that exists, after its last acknowledged event.
    pub async fn resume(&self, id: &str) -> Result<Stream, Error> {
        Stream::open(self.clone(), Some(id), serde_json::Value::from(id).to_string()).await
    }

    /// Deletes a subscription with its backlog, if it exists.
    pub async fn delete_subscription(&self, id: &str) -> Result<(), Error> {
        let Parts { transport, patience, .. } = &*self.0;
        let call = || transport.request(Method::DELETE, ["subscriptions", id]);
        match transport.call(Patience::from_now(*patience), call).await {
            Err(error) if error.status() != Some(404) => Err(error),
            _ => Ok(()),
        }
    }
}
