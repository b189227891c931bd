//! One connection, which ends at its first fault.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use async_nats::{Client, ConnectOptions, Event, HeaderMap, Subscriber};
use bytes::Bytes;
use serde_json::{Map, Value};
use tokio::io::BufReader;
use tokio::net::TcpListener;
use tokio::sync::Notify;

use super::relay::{self, Relay};
use crate::broker::Broker;
use crate::gateway::address::Server;
use crate::gateway::dial::{self, Stream};
use crate::gateway::inlet::here;
use crate::gateway::pool::Connection;
use crate::pattern::Login;
use crate::store::jetstream::with_credentials;

/// With more waiting, a subscription drops messages.
pub(super) const QUEUED_MESSAGES: usize = 16_384;
/// The client's own pings are not needed, since each wait for the server has a time-out.
const NEVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub(super) struct Link {
    pub(super) client: Client,
    pub(super) relay: Held,
    /// Told when a subscription has dropped a message.
    pub(super) overflow: Arc<Notify>,
}

/// The relay ends with it.
pub(super) struct Held(Arc<Relay>);

impl std::ops::Deref for Held {
    type Target = Relay;

    fn deref(&self) -> &Relay {
        &self.0
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.fail(String::new());
    }
}

pub(super) fn signing_in(login: &Login) -> Result<ConnectOptions, String> {
    let options = ConnectOptions::new();
    match login.clone() {
        Login { user: Some(user), password: Some(password), .. } => {
            Ok(options.user_and_password(user, password))
        }
        Login { token: Some(token), .. } => Ok(options.token(token)),
        Login { credentials: Some(text), .. } => with_credentials(options, &text)
            .map_err(|_| "`credentials` holds neither a .creds file nor an NKey's seed".into()),
        _ => Ok(options),
    }
}

impl Link {
    pub(super) async fn open(broker: &Broker, server: &Server) -> Result<Self, String> {
        let (stream, greeting) = greet(broker, server).await?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(here)?;
        let address = listener.local_addr().map_err(here)?.to_string();
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(here)?;
        let relay = Held(Arc::new(Relay::new(format!("triplewire-{}", hex::encode(secret)))));
        tokio::spawn(relay.0.clone().run(listener, stream, greeting));

        let overflow = Arc::new(Notify::new());
        let told = (relay.0.clone(), overflow.clone());
        let options = signing_in(&server.login)?
            .name(&relay.secret)
            .ignore_discovered_servers()
            // None would be no limit, and the relay takes no second connection.
            .max_reconnects(1)
            .ping_interval(NEVER)
            .connection_timeout(broker.delivery_timeout())
            .request_timeout(None)
            .subscription_capacity(QUEUED_MESSAGES)
            .event_callback(move |event| {
                match event {
                    Event::Disconnected => told.0.fail("it has sent what cannot be read".into()),
                    Event::SlowConsumer(_) => told.1.notify_one(),
                    _ => {}
                }
                std::future::ready(())
            });
        let client = tokio::select! {
            biased;
            cause = relay.failure() => return Err(cause),
            client = Box::pin(options.connect(address)) => client.map_err(|error| error.to_string())?,
        };
        Ok(Self { client, relay, overflow })
    }

    /// The client is not told of a fault, so each wait for the server goes through this.
    pub(super) async fn unless_failed<T>(&self, wait: impl Future<Output = T>) -> Result<T, String> {
        tokio::select! {
            biased;
            done = wait => Ok(done),
            cause = self.relay.failure() => Err(cause),
        }
    }

    pub(super) async fn next(&self, subscriber: &mut Subscriber) -> Result<async_nats::Message, String> {
        let next = self.unless_failed(futures_util::StreamExt::next(subscriber)).await?;
        next.ok_or_else(|| "the subscription has ended".into())
    }

    /// Succeeds once the server has dealt with all that was sent before, and has refused none of it.
    pub(super) async fn round_trip(&self) -> Result<(), String> {
        let mut count = self.relay.round_trips.subscribe();
        self.publish(self.relay.secret.clone(), None, HeaderMap::new(), Bytes::new()).await?;
        self.unless_failed(count.changed()).await?.map_err(|error| error.to_string())
    }

    pub(super) async fn subscribe(&self, subject: String) -> Result<Subscriber, String> {
        self.unless_failed(self.client.subscribe(subject)).await?.map_err(|error| error.to_string())
    }

    pub(super) async fn publish(
        &self,
        subject: String,
        reply: Option<String>,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<(), String> {
        let queueing = async {
            match reply {
                Some(reply) => {
                    self.client.publish_with_reply_and_headers(subject, reply, headers, body).await
                }
                None if headers.is_empty() => self.client.publish(subject, body).await,
                None => self.client.publish_with_headers(subject, headers, body).await,
            }
        };
        self.unless_failed(queueing).await?.map_err(|error| error.to_string())
    }
}

impl Connection for Link {
    fn is_open(&mut self) -> bool {
        self.relay.fault.borrow().is_none()
    }
}

/// The server speaks first, and TLS starts after that. Gives its greeting as the client is to see it.
async fn greet(broker: &Broker, server: &Server) -> Result<(Stream, String), String> {
    let mut socket = BufReader::new(dial::tcp(broker, server).await?);
    let reading = async { relay::read_line(&mut socket).await.map_err(|error| relay::cause(&error)) };
    let line = dial::within(broker, reading).await?;
    let info = line.strip_prefix("INFO ").and_then(|json| serde_json::from_str(json).ok());
    let mut info: Map<String, Value> = info.ok_or("it does not speak NATS")?;
    let [needs_tls, has_tls] =
        ["tls_required", "tls_available"].map(|key| info.remove(key) == Some(true.into()));
    let socket: Stream = Box::new(socket.into_inner());
    let stream = match server.is_tls {
        true if needs_tls || has_tls => dial::secure(broker, server, socket).await?,
        true => return Err("it does not offer TLS".into()),
        false if needs_tls => return Err("it needs TLS; use nats+tls://".into()),
        false => socket,
    };
    Ok((stream, format!("INFO {}\r\n", Value::Object(info))))
}
