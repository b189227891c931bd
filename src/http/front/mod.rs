//! What a request passes on its way to a route: the connection, TLS, and the checks of who sends it.

mod connections;
pub(super) mod credentials;
mod guard;
mod revocation;
mod sites;
mod socket;
mod tls;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::sites::Sites;
use self::tls::{ClientCertificate, Tls};
use crate::broker::access::{self, Settings};
use crate::broker::{Broker, knownow};

pub(crate) struct Front {
    tls: Option<Tls>,
    sites: Sites,
    write_timeout: Duration,
}

/// The far end of a request's connection.
struct Peer {
    address: IpAddr,
    /// The address that it called.
    called: SocketAddr,
    certificate: Option<ClientCertificate>,
}

/// On a request to `/kn`: where it came in.
#[derive(Clone, Copy)]
pub(super) struct Door {
    pub(super) scheme: &'static str,
    pub(super) address: SocketAddr,
}

fn is_knownow(path: &str) -> bool {
    path.strip_prefix("/kn").is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Front {
    /// Reads the files that the settings name.
    pub(crate) fn new(settings: &Settings) -> Result<Self, String> {
        Ok(Self {
            tls: Tls::new(settings)?,
            sites: Sites::new(settings)?,
            write_timeout: Duration::from_secs(settings.write_timeout.get()),
        })
    }

    /// Returns once `stopping` is cancelled and every connection is closed.
    pub(crate) async fn serve(
        self,
        listener: TcpListener,
        router: Router,
        broker: &Arc<Broker>,
        stopping: &CancellationToken,
    ) {
        access::start(broker);
        let front = Arc::new(self);
        let router = guard::protect(router, broker, &front);
        let renewals = async {
            if let Some(tls) = &front.tls {
                stopping.run_until_cancelled(tls.follow_files()).await;
            }
        };
        let own_root = listener.local_addr().map(|address| format!("{}://{address}/kn", front.sites.scheme));
        let root = broker.settings.knownow.url.clone().or(own_root.ok()).unwrap_or_default();
        tokio::join!(
            connections::serve(listener, router, &front, broker.settings.shutdown_grace, stopping),
            renewals,
            knownow::run(broker, root.trim_end_matches('/').to_owned(), stopping)
        );
    }
}
