//! The ways out: each try gets a connection, a time-out, and a count.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::address::{Server, conceal, place_of};
use super::dial::within;
use super::inlet::here;
use super::pool::{Connection, Key, Pool};
use super::sources::Followed;
use super::state::Servers;
use super::systems::System;
use crate::broker::Broker;
use crate::broker::gateways::{self, Outgoing, Outlet, Unsent};
use crate::broker::peers::Refusal;
use crate::broker::requests::Reply;
use crate::config::Config;
use crate::pattern::Subscription;

/// Where a subscription sends, in one system's terms. A call is cut off at the time-out, and its connection is
/// dropped then and after any error.
pub(super) trait Target: Send + Sync + 'static {
    type Connection: Connection;
    /// Its system's name.
    const SYSTEM: &'static str;
    const TAKES_BATCHES: bool = true;

    fn server(&self) -> &Server;

    /// What a connection is opened for, beside the server and the login. Targets share those that agree in it.
    fn session(&self) -> String {
        String::new()
    }

    fn connect(&self, broker: &Arc<Broker>) -> impl Future<Output = Result<Self::Connection, String>> + Send;

    /// In order. It succeeds only once the server has answered for each message, and lists those that it never will take.
    fn send(
        &self,
        connection: &mut Self::Connection,
        messages: &[Outgoing],
        context: Context<'_>,
    ) -> impl Future<Output = Result<Vec<Refusal>, Unsent>> + Send;

    /// Sends it with a reply address of its own in place of the message's, and waits for the reply.
    fn ask(
        &self,
        _connection: &mut Self::Connection,
        _message: &Outgoing,
        _context: Context<'_>,
    ) -> impl Future<Output = Result<Reply, Unsent>> + Send {
        async { Err(Unsent::Refused("no reply can come from there".into())) }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) broker: &'a Arc<Broker>,
    /// The sources of this broker that follow the same server.
    pub(super) sources: &'a [Followed],
}

impl Context<'_> {
    /// For messages that one of `sources` will hear without their marks: its id, and the likeness that it will give.
    /// This comes before they can be heard.
    pub(super) async fn expect_echoes(&self, echoes: &[(&str, Vec<u8>, &Outgoing)]) -> Result<(), String> {
        if echoes.is_empty() {
            return Ok(());
        }
        let entries = gateways::echoes(
            echoes.iter().map(|(source, likeness, message)| (*source, &likeness[..], *message)),
        );
        let broker = self.broker.clone();
        let queued = tokio::task::spawn_blocking(move || broker.expect_echoes(entries)).await;
        queued.map_err(|error| error.to_string())?.synced().await.map_err(here)
    }
}

/// What all outlets share.
pub(super) struct Outlets {
    pool: Pool,
    pub(super) servers: Servers,
    sources: Vec<Followed>,
    #[cfg(feature = "mail")]
    pub(super) relay: Option<Arc<super::mail::Relay>>,
}

struct Pooled<T> {
    target: T,
    key: Key,
    sources: Vec<Followed>,
    outlets: Arc<Outlets>,
}

impl Outlets {
    pub(super) fn new(sources: Vec<Followed>, config: &Config) -> Result<Self, String> {
        if config.mail.is_on() && !cfg!(feature = "mail") {
            return Err(
                "there are settings for mail, and this program was built without the feature `mail`".into()
            );
        }
        Ok(Self {
            pool: Pool::default(),
            servers: Servers::default(),
            sources,
            #[cfg(feature = "mail")]
            relay: super::mail::Relay::new(&config.mail)?.map(Arc::new),
        })
    }

    pub(super) fn sources_at(&self, server: &Server) -> Vec<Followed> {
        let place = place_of(&server.name);
        self.sources.iter().filter(|source| source.place == place).cloned().collect()
    }

    pub(super) fn to(self: Arc<Self>, target: impl Target) -> Arc<dyn Outlet> {
        let sources = self.sources_at(target.server());
        Arc::new(Pooled { key: (target.server().clone(), target.session()), target, sources, outlets: self })
    }
}

impl fmt::Debug for Outlets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Outlets")
    }
}

impl gateways::Outlets for Outlets {
    fn outlet(self: Arc<Self>, subscription: &Subscription) -> Result<Arc<dyn Outlet>, String> {
        let (_, make) = System::of(subscription.gateway().unwrap_or_default(), |system| system.outlet)?;
        make(subscription, self)
    }
}

impl<T: Target> Pooled<T> {
    async fn deliver(&self, messages: &[Outgoing], broker: &Arc<Broker>) -> Result<Vec<Refusal>, Unsent> {
        let (context, pool) = (Context { broker, sources: &self.sources }, &self.outlets.pool);
        if let Some(mut kept) = pool.take(&self.key) {
            match self.target.send(&mut kept, messages, context).await {
                // The server may have closed it long ago.
                Err(Unsent::Retry(_)) => {}
                sent => return sent.inspect(|_| pool.put(&self.key, kept)),
            }
        }
        let mut connection = Box::new(self.target.connect(broker).await?);
        self.target
            .send(&mut connection, messages, context)
            .await
            .inspect(|_| pool.put(&self.key, connection))
    }

    /// A request is not sent twice.
    async fn inquire(&self, message: &Outgoing, broker: &Arc<Broker>) -> Result<Reply, Unsent> {
        let (context, pool) = (Context { broker, sources: &self.sources }, &self.outlets.pool);
        let mut connection = match pool.take(&self.key) {
            Some(kept) => kept,
            None => Box::new(self.target.connect(broker).await?),
        };
        self.target.ask(&mut connection, message, context).await.inspect(|_| pool.put(&self.key, connection))
    }

    fn shown(&self, cause: &str) -> String {
        format!("{}: {}", self.key.0.name, conceal(cause, Some(&self.key.0.login)))
    }

    /// Counts a try of so many messages that failed as a whole.
    fn failed(&self, unsent: Unsent, count: usize) -> Unsent {
        let (server, servers) = ((T::SYSTEM, self.server()), &self.outlets.servers);
        match unsent {
            Unsent::Retry(cause) => Unsent::Retry(servers.was_away(server, self.shown(&cause))),
            Unsent::Refused(cause) => {
                let cause = self.shown(&cause);
                // The messages of a batch are counted when they come singly.
                servers.answered(server, 0, (count == 1).then_some(&*cause).into_iter());
                Unsent::Refused(cause)
            }
        }
    }
}

impl<T: Target> Outlet for Pooled<T> {
    fn server(&self) -> &str {
        &self.key.0.name
    }

    fn guarded_host(&self) -> Option<&str> {
        self.key.0.is_guarded.then_some(&self.key.0.host)
    }

    fn takes_batches(&self) -> bool {
        T::TAKES_BATCHES
    }

    fn send(
        self: Arc<Self>,
        messages: Vec<Outgoing>,
        broker: Arc<Broker>,
    ) -> BoxFuture<'static, Result<Vec<Refusal>, Unsent>> {
        Box::pin(async move {
            let sent = within(&broker, Box::pin(self.deliver(&messages, &broker))).await;
            let mut refused = sent.map_err(|unsent| self.failed(unsent, messages.len()))?;
            refused.iter_mut().for_each(|refusal| refusal.detail = self.shown(&refusal.detail));
            let (taken, causes) =
                (messages.len().saturating_sub(refused.len()), refused.iter().map(|it| &*it.detail));
            self.outlets.servers.answered((T::SYSTEM, self.server()), taken, causes);
            Ok(refused)
        })
    }

    fn ask(
        self: Arc<Self>,
        message: Outgoing,
        broker: Arc<Broker>,
    ) -> BoxFuture<'static, Result<Reply, Unsent>> {
        Box::pin(async move {
            let asked = within(&broker, Box::pin(self.inquire(&message, &broker))).await;
            let mut reply = asked.map_err(|unsent| self.failed(unsent, 1))?;
            reply.headers.retain(|(name, _)| !gateways::is_about_the_passage(name));
            self.outlets.servers.answered((T::SYSTEM, self.server()), 1, std::iter::empty());
            Ok(reply)
        })
    }
}
