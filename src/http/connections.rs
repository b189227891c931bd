//! Accepting connections, and letting them finish at shutdown.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::socket::Socket;
use crate::broker::Settings;

/// How long a connection may be idle, or take over a request's headers. It is longer than the 60
/// seconds for which proxies keep theirs, so that they close first.
const IDLE: Duration = Duration::from_secs(75);
/// How long a client may go on sending after its last answer, and how long it may pause in that.
const LINGER: Duration = Duration::from_secs(30);
const LINGER_PAUSE: Duration = Duration::from_secs(2);
/// Accepting fails at once, again and again, while the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Returns once `stopping` is cancelled and every connection is closed.
pub(super) async fn serve(
    listener: TcpListener,
    router: Router,
    settings: &Settings,
    stopping: CancellationToken,
) {
    let write_timeout = Duration::from_secs(settings.access.write_timeout.get());
    let mut connections = JoinSet::new();
    while let Some(accepted) = stopping.run_until_cancelled(listener.accept()).await {
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok((socket, _)) => {
                drop(connections.spawn(converse(socket, router.clone(), write_timeout, stopping.clone())))
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    let _ =
        timeout(settings.shutdown_grace, async { while connections.join_next().await.is_some() {} }).await;
    connections.shutdown().await;
}

async fn converse(socket: TcpStream, router: Router, write_timeout: Duration, stopping: CancellationToken) {
    // Without it, a small notification can wait 40 ms for the peer's delayed acknowledgement.
    let _ = socket.set_nodelay(true);
    let (socket, returned) = Socket::lend(socket, write_timeout);
    if let Err(error) = answer(socket, router, &stopping).await {
        tracing::debug!("a connection ended: {error}");
        return;
    }
    if let Ok(socket) = returned.await {
        let _ = stopping.run_until_cancelled(timeout(LINGER, linger(socket))).await;
    }
}

async fn answer(socket: Socket, router: Router, stopping: &CancellationToken) -> hyper::Result<()> {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE);
    let mut connection = pin!(
        builder.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router)).with_upgrades()
    );
    match stopping.run_until_cancelled(connection.as_mut()).await {
        Some(outcome) => outcome,
        None => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    }
}

/// Discards the rest of a body that was refused. Closing with bytes unread resets the connection, and
/// a client that reads only once it has sent everything would never see why (RFC 9112, section 9.6).
async fn linger(mut socket: TcpStream) {
    let _ = socket.shutdown().await;
    let mut discarded = vec![0; 16 << 10];
    while let Ok(Ok(1..)) = timeout(LINGER_PAUSE, socket.read(&mut discarded)).await {}
}
