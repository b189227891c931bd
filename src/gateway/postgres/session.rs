//! A connection, and the task that drives it.

use std::error::Error as _;
use std::future::poll_fn;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncReadExt, Join, Take};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::Notify;
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};
use tokio_postgres::{AsyncMessage, Client, Config, Error, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::Table;
use crate::broker::Broker;
use crate::gateway::dial;
use crate::gateway::pool::Connection;

/// The crate keeps whatever a server sends, so a subscriber's server may send only this much on one connection.
const MOST_BYTES_HEARD: u64 = 8 << 20;
/// A connection is retired long before honest answers add up to that.
const MOST_TRIES: u32 = 10_000;

type Socket = Join<Take<OwnedReadHalf>, OwnedWriteHalf>;

pub(super) struct Session {
    pub(super) client: Client,
    /// Told of a `NOTIFY`, and of the connection's end.
    pub(super) news: Arc<Notify>,
    pub(super) tries: u32,
    driver: AbortOnDropHandle<()>,
}

impl Session {
    pub(super) async fn open(broker: &Broker, table: &Table) -> Result<Self, String> {
        let (server, mut config) = (&table.server, Config::new());
        config.user(server.login.user.as_deref().unwrap_or_default()).dbname(&table.database);
        config.application_name("triplewire");
        if let Some(password) = &server.login.password {
            config.password(password);
        }
        let (heard, said) = dial::tcp(broker, server).await?.into_split();
        let most = if server.is_guarded { MOST_BYTES_HEARD } else { u64::MAX };
        let socket = tokio::io::join(heard.take(most), said);
        if !server.is_tls {
            return dial::within(broker, Self::start(config.ssl_mode(SslMode::Disable), socket, NoTls)).await;
        }
        let mut maker = MakeRustlsConnect::new(dial::tls(broker, server).await?);
        let tls = MakeTlsConnect::<Socket>::make_tls_connect(&mut maker, &server.host);
        let tls = tls.map_err(|error| error.to_string())?;
        dial::within(broker, Self::start(config.ssl_mode(SslMode::Require), socket, tls)).await
    }

    async fn start<T>(config: &Config, socket: Socket, tls: T) -> Result<Self, String>
    where
        T: TlsConnect<Socket>,
        T::Stream: Send + 'static,
    {
        let (client, mut connection) = config.connect_raw(socket, tls).await.map_err(describe)?;
        let news = Arc::new(Notify::new());
        let told = news.clone();
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                if matches!(message, AsyncMessage::Notification(_)) {
                    told.notify_one();
                }
            }
            drop(connection);
            told.notify_one();
        });
        Ok(Self { client, news, tries: 0, driver: AbortOnDropHandle::new(driver) })
    }
}

impl Connection for Session {
    fn is_open(&mut self) -> bool {
        !self.client.is_closed() && self.tries < MOST_TRIES
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        // With its client gone, the driver says goodbye.
        let Self { driver, .. } = *self;
        Box::pin(async { drop(driver.await) })
    }
}

/// Has the server give up when we do. Otherwise each try that waits for a lock would leave a process there.
pub(super) fn time_limit(broker: &Broker) -> String {
    format!("statement_timeout = {}", broker.delivery_timeout().as_millis().clamp(1, i32::MAX as u128))
}

pub(super) fn describe(error: Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(said), _) => format!("{} (SQLSTATE {})", said.message(), said.code().code()),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
