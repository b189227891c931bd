//! A connection, and the task that drives it.

use std::error::Error as _;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt, Join, ReadBuf, Take};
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

/// The crate keeps whatever a server sends, so a subscriber's server may send only this much for one statement.
const MOST_BYTES_HEARD: u64 = 8 << 20;

type Socket = Join<Rationed, OwnedWriteHalf>;

/// It ends once it has given its ration.
struct Rationed {
    half: Take<OwnedReadHalf>,
    /// Unless it is zero, it takes the place of what is left.
    fresh_ration: Arc<AtomicU64>,
}

pub(super) struct Session {
    pub(super) client: Client,
    /// Told of a `NOTIFY`, and of the connection's end.
    pub(super) news: Arc<Notify>,
    fresh_ration: Arc<AtomicU64>,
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
        let heard = Rationed { half: heard.take(most), fresh_ration: Arc::default() };
        let socket = tokio::io::join(heard, said);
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
        let fresh_ration = socket.reader().fresh_ration.clone();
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
        Ok(Self { client, news, fresh_ration, driver: AbortOnDropHandle::new(driver) })
    }

    /// For the answer to the next statement. An error may quote the longest of its values whole.
    pub(super) fn renew_ration(&self, longest_value: usize) {
        self.fresh_ration.store(MOST_BYTES_HEARD + 2 * longest_value as u64, Ordering::Release);
    }
}

impl AsyncRead for Rationed {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let fresh = self.fresh_ration.swap(0, Ordering::Acquire);
        if fresh > 0 {
            self.half.set_limit(fresh);
        }
        Pin::new(&mut self.half).poll_read(context, into)
    }
}

impl Connection for Session {
    fn is_open(&mut self) -> bool {
        !self.client.is_closed()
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
