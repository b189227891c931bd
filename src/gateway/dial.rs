//! Reaching a server: its addresses, as far as the guard passes them, and TLS.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::address::Server;
use crate::broker::Broker;
use crate::pattern::Login;
use crate::support::tls::provider;

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

pub(super) trait Socket: AsyncRead + AsyncWrite + std::fmt::Debug + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + std::fmt::Debug + Send + Sync + Unpin> Socket for T {}

pub(super) type Stream = Box<dyn Socket>;

/// Whoever dials by other means must dial these, so that a name cannot change after the check.
pub(super) async fn addresses(broker: &Broker, server: &Server) -> Result<Vec<SocketAddr>, String> {
    let found = within(broker, broker.addresses_of(&server.host, server.is_guarded)).await?;
    Ok(found.into_iter().map(|address| SocketAddr::new(address, server.port)).collect())
}

pub(super) async fn tcp(broker: &Broker, server: &Server) -> Result<TcpStream, String> {
    let (all, mut cause) = (addresses(broker, server).await?, "its name has no address".to_owned());
    // One that never answers must leave the others time.
    let patience = broker.delivery_timeout() / all.len().clamp(1, 8) as u32;
    for address in all {
        match tokio::time::timeout(patience, TcpStream::connect(address)).await {
            Ok(Ok(socket)) => {
                return socket.set_nodelay(true).map(|()| socket).map_err(|error| error.to_string());
            }
            Ok(Err(error)) => cause = error.to_string(),
            Err(_) => cause = format!("no connection within {} s", patience.as_secs_f64()),
        }
    }
    Err(cause)
}

/// With TLS from the start, if the server's scheme asks for it.
pub(super) async fn open(broker: &Broker, server: &Server) -> Result<Stream, String> {
    let socket = Box::new(tcp(broker, server).await?);
    if server.is_tls { secure(broker, server, socket).await } else { Ok(socket) }
}

pub(super) async fn secure(broker: &Broker, server: &Server, socket: Stream) -> Result<Stream, String> {
    let name = ServerName::try_from(server.host.clone()).map_err(|error| error.to_string())?;
    let connector = TlsConnector::from(Arc::new(tls(broker, server).await?));
    let handshake = async { connector.connect(name, socket).await.map_err(|error| format!("TLS: {error}")) };
    Ok(Box::new(within(broker, handshake).await?))
}

/// It trusts the login's own authorities if there are any, else the system's and `delivery.authorities`.
pub(super) async fn roots(broker: &Broker, server: &Server) -> Result<RootCertStore, String> {
    if let Some(own) = &server.login.authorities {
        return trusting(RootCertStore::empty(), own);
    }
    let file = broker.settings.delivery.authorities.clone();
    let read =
        |file: &Path| std::fs::read_to_string(file).map_err(|error| format!("delivery.authorities: {error}"));
    let load = move || match file {
        Some(file) => trusting(SYSTEM_ROOTS.clone(), &read(&file)?),
        None => Ok(SYSTEM_ROOTS.clone()),
    };
    tokio::task::spawn_blocking(load).await.map_err(|error| error.to_string())?
}

pub(super) async fn tls(broker: &Broker, server: &Server) -> Result<ClientConfig, String> {
    config(roots(broker, server).await?, &server.login)
}

/// Refuses PEM that could not be used.
pub(super) fn check(login: &Login) -> Result<(), String> {
    login.authorities.iter().try_for_each(|pem| trusting(RootCertStore::empty(), pem).map(drop))?;
    login.certificate.iter().try_for_each(|_| config(RootCertStore::empty(), login).map(drop))
}

fn config(roots: RootCertStore, login: &Login) -> Result<ClientConfig, String> {
    let builder = ClientConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
    let builder = builder.with_root_certificates(roots);
    match identity(login)? {
        Some((chain, key)) => builder
            .with_client_auth_cert(chain, key)
            .map_err(|error| format!("`certificate` and `key`: {error}")),
        None => Ok(builder.with_no_client_auth()),
    }
}

pub(super) fn identity(
    login: &Login,
) -> Result<Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>, String> {
    let Some((certificate, key)) = login.certificate.as_ref().zip(login.key.as_ref()) else {
        return Ok(None);
    };
    let key =
        PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| "`key` holds no private key in PEM")?;
    Ok(Some((certificates(certificate).ok_or("`certificate` holds no certificate in PEM")?, key)))
}

fn trusting(mut roots: RootCertStore, pem: &str) -> Result<RootCertStore, String> {
    for certificate in certificates(pem).ok_or("`authorities` holds no certificate in PEM")? {
        roots.add(certificate).map_err(|error| format!("`authorities`: {error}"))?;
    }
    Ok(roots)
}

fn certificates(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().ok()?;
    (!all.is_empty()).then_some(all)
}

/// Holds one exchange with a server to `delivery.timeout`.
pub(super) async fn within<T, E: From<String>>(
    broker: &Broker,
    exchange: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let limit = broker.delivery_timeout();
    let ended = tokio::time::timeout(limit, exchange).await;
    ended
        .unwrap_or_else(|_| Err(format!("no answer within the time-out of {} s", limit.as_secs_f64()).into()))
}
