//! A source that listens for SMTP. Mail ends here: nothing is passed on to another server.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use super::conversation::converse;
use super::{credentials, most_bytes};
use crate::gateway::address::{Address, Server};
use crate::gateway::inlet::Inlet;
use crate::gateway::{Source, dial};
use crate::pattern::Login;
use crate::support::tls::provider;

const MOST_SESSIONS: usize = 128;
/// From one address that is not this machine's.
const MOST_ALIKE: usize = 32;
/// All sessions together may hold as much as so many mails of the largest size.
const MAILS_IN_MEMORY: usize = 4;
/// After a failure to accept, as when no file can be opened.
const PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Listener {
    pub(super) server: Server,
    pub(super) address: SocketAddr,
    pub(super) tls: Option<TlsAcceptor>,
    pub(super) credentials: Option<(String, String)>,
    /// Addresses and domains. With none, any recipient is taken.
    recipients: Vec<String>,
}

impl Listener {
    pub(super) fn new(Address { server, path, mut options }: Address) -> Result<Self, String> {
        let ip =
            if server.host == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { server.host.parse() };
        let ip: IpAddr =
            ip.map_err(|_| "in `from`: a listener needs an IP address of this machine, or 0.0.0.0")?;
        let (credentials, recipients) = (credentials(&server)?, options.list("recipients")?);
        options.finish()?;
        let tls = acceptor(&server.login)?;
        let is_odd = |given: &String| {
            given.split('@').any(str::is_empty)
                || given.contains(|it: char| it.is_whitespace() || "<>*".contains(it))
        };
        let fault = if !path.is_empty() || server.port == 0 {
            "in `from`: a listener has a port other than 0, and no path"
        } else if recipients.iter().any(is_odd) {
            "each of `recipients` must be an address or a domain"
        } else if server.login.authorities.is_some() {
            "a listener asks for no certificate, so it has no use for `authorities`"
        } else if server.is_tls && tls.is_none() {
            "smtps:// needs `certificate` and `key`"
        } else if !ip.is_loopback() && credentials.is_none() && recipients.is_empty() {
            "a listener on an address other than loopback needs `user` and `password`, or `recipients`"
        } else if !ip.is_loopback() && credentials.is_some() && tls.is_none() {
            "a login on an address other than loopback needs `certificate` and `key`"
        } else {
            return Ok(Self {
                address: SocketAddr::new(ip, server.port),
                server,
                tls,
                credentials,
                recipients,
            });
        };
        Err(fault.into())
    }

    pub(super) fn takes(&self, recipient: &str) -> bool {
        let domain = recipient.rsplit_once('@').map_or("", |(_, domain)| domain);
        let covers =
            |given: &String| given.eq_ignore_ascii_case(if given.contains('@') { recipient } else { domain });
        self.recipients.is_empty() || self.recipients.iter().any(covers)
    }

    async fn listen(&self, inlet: &Inlet) -> Result<Infallible, String> {
        let socket =
            TcpListener::bind(self.address).await.map_err(|error| format!("cannot listen: {error}"))?;
        inlet.connected();
        let memory = &Semaphore::new(MAILS_IN_MEMORY * most_bytes(inlet));
        let (mut sessions, mut counts) = (FuturesUnordered::new(), HashMap::<IpAddr, usize>::new());
        loop {
            let accepted = tokio::select! {
                accepted = socket.accept() => accepted,
                Some(peer) = sessions.next() => {
                    counts.entry(peer).and_modify(|count| *count -= 1);
                    counts.retain(|_, count| *count > 0);
                    continue;
                }
            };
            let Ok((stream, peer)) = accepted else {
                tokio::time::sleep(PAUSE).await;
                continue;
            };
            let peer = peer.ip().to_canonical();
            let is_greedy =
                !peer.is_loopback() && counts.get(&peer).is_some_and(|count| *count >= MOST_ALIKE);
            if is_greedy || sessions.len() >= MOST_SESSIONS {
                // The socket does not block.
                drop(
                    stream
                        .into_std()
                        .and_then(|mut it| it.write(b"421 4.3.2 Too many sessions; try later\r\n")),
                );
                continue;
            }
            *counts.entry(peer).or_default() += 1;
            sessions.push(async move {
                if let Err(error) = converse(self, inlet, memory, stream).await {
                    tracing::debug!(source = inlet.id(), %peer, "an SMTP session has ended: {error}");
                }
                peer
            });
        }
    }
}

fn acceptor(login: &Login) -> Result<Option<TlsAcceptor>, String> {
    let Some((chain, key)) = dial::identity(login)? else { return Ok(None) };
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    Ok(Some(Arc::new(config.map_err(|error| format!("`certificate` and `key`: {error}"))?).into()))
}

impl Source for Listener {
    fn address(&self) -> (&str, &str) {
        (&self.server.name, "")
    }

    fn login(&self) -> Option<&Login> {
        Some(&self.server.login)
    }

    fn heeds(&self, key: &str) -> bool {
        key == "mapping"
    }

    fn follow<'a>(&'a self, inlet: &'a Inlet) -> BoxFuture<'a, Result<Infallible, String>> {
        Box::pin(self.listen(inlet))
    }
}
