//! A whole broker, for a program to run: the one place that puts the broker and its ways in and out together.

mod builder;
mod doors;
mod error;
mod opening;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

pub use builder::ServerBuilder;
pub use error::ServerError;
use futures_util::future::OptionFuture;
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::broker::cluster::{Membership, on_duty};
use crate::broker::{Broker, access, delivery, requests, retention, timers};
use crate::gateway::Gateways;
use crate::http::{App, Front, routes};
#[cfg(feature = "mesh")]
use crate::mesh::Mesh;

/// A broker that has its data folder and its address, and is ready to [run](Server::run).
///
/// ```no_run
/// # async fn example() -> Result<(), triplewire::ServerError> {
/// let server = triplewire::Server::builder("data").bind().await?;
/// println!("listening on {}", server.address());
/// server.run(std::future::pending()).await
/// # }
/// ```
pub struct Server {
    broker: Arc<Broker>,
    listener: TcpListener,
    front: Front,
    gateways: Arc<Gateways>,
    membership: Option<Membership>,
    #[cfg(feature = "mesh")]
    mesh: Option<Mesh>,
    address: SocketAddr,
}

impl Server {
    /// The address that it listens on, with the port that the system chose if that was 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `shutdown` completes. Then it ends the streams, gives requests under way their
    /// grace (five seconds by default), and closes the store. In a cluster it also ends, with an error, if it can
    /// follow the log no more.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), ServerError> {
        let Self { broker, listener, front, gateways, membership, .. } = self;
        let stopping = CancellationToken::new();
        // If this future is dropped, a sweep that is under way ends too.
        let guard = stopping.clone().drop_guard();
        let app = App::new(broker.clone(), gateways.clone(), stopping.clone());
        #[cfg(feature = "mesh")]
        let app = app.in_mesh(self.mesh.as_ref().map(Mesh::node));
        let signal = async {
            tokio::select! {
                () = shutdown => {}
                Some(()) = OptionFuture::from(membership.as_ref().map(Membership::failure)) => {}
            }
            tracing::info!("shutting down");
            broker.announce_shutdown();
            tokio::time::sleep(broker.settings.shutdown_delay).await;
            drop(guard);
        };
        let (on, gateways, member) = (&broker, &gateways, membership.as_ref());
        let duties = |term| async move {
            tokio::join!(
                retention::run(on, &term),
                timers::run(on, &term),
                access::run(on, &term),
                gateways.run(on, &term),
                delivery::run(on, &term),
                OptionFuture::from(member.map(|member| member.compact(on, &term)))
            );
        };
        let work = async {
            tokio::join!(
                signal,
                front.serve(listener, routes().with_state(Arc::new(app)), &broker, &stopping),
                requests::run(&broker, &stopping),
                on_duty(&broker, &stopping, duties)
            );
        };
        // Unoptimised, each future around this one would have copies of it on the stack.
        let work = Box::pin(work);
        #[cfg(feature = "mesh")]
        let work = Mesh::run_during(self.mesh, work);
        work.await;
        requests::write_last_faults(&broker).await;
        OptionFuture::from(membership.map(Membership::leave)).await;
        blocking(move || broker.check_alive().map_err(ServerError::new)).await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ServerError> + Send + 'static,
) -> Result<T, ServerError> {
    spawn_blocking(work).await.map_err(ServerError::new)?
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}
