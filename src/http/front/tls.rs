//! HTTPS, and the client certificates that name users.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::socket::Socket;
use crate::broker::access::{Credentials, Settings};
use crate::store::Timestamp;
use crate::support::tls::provider;

const FILE_CHECK: Duration = Duration::from_secs(2);

pub(super) struct Tls {
    files: Files,
    config: Mutex<Arc<ServerConfig>>,
    /// Of the files as they were at the start.
    first_digest: blake3::Hash,
    pub(super) handshake_timeout: Duration,
}

#[derive(Clone)]
struct Files {
    certificate: PathBuf,
    key: PathBuf,
    client_authorities: Option<PathBuf>,
    client_revocations: Option<PathBuf>,
}

/// One that a client authority has signed.
pub(super) struct ClientCertificate {
    /// None unless its subject has exactly one common name.
    pub(super) credentials: Option<Credentials>,
    pub(super) expires: Option<Timestamp>,
}

impl Tls {
    pub(super) fn new(settings: &Settings) -> Result<Option<Self>, String> {
        let Settings { tls_certificate, tls_key, client_authorities, client_revocations, .. } =
            settings.clone();
        if client_revocations.is_some() && client_authorities.is_none() {
            return Err("access.client_revocations needs client authorities (--client-ca)".into());
        }
        let files = match (tls_certificate, tls_key) {
            (Some(certificate), Some(key)) => {
                Files { certificate, key, client_authorities, client_revocations }
            }
            (None, None) if client_authorities.is_none() => return Ok(None),
            _ => return Err("HTTPS needs both a certificate (--tls-cert) and its key (--tls-key)".into()),
        };
        let handshake_timeout = Duration::from_secs(settings.handshake_timeout.get());
        Ok(Some(Self {
            first_digest: files.digest(),
            config: Mutex::new(files.load()?),
            files,
            handshake_timeout,
        }))
    }

    pub(super) async fn accept(
        &self,
        socket: Socket,
    ) -> io::Result<(TlsStream<Socket>, Option<ClientCertificate>)> {
        let acceptor = TlsAcceptor::from(self.config.lock().clone());
        let stream = timeout(self.handshake_timeout, acceptor.accept(socket)).await??;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).map(describe);
        Ok((stream, certificate))
    }

    /// Gives new connections what the files hold now, so that a renewal needs no restart.
    pub(super) async fn follow_files(&self) {
        let mut known = self.first_digest;
        loop {
            sleep(FILE_CHECK).await;
            let files = self.files.clone();
            let look = move || {
                Some(files.digest()).filter(|digest| *digest != known).map(|digest| (digest, files.load()))
            };
            let Ok(Some((digest, loaded))) = spawn_blocking(look).await else { continue };
            known = digest;
            match loaded {
                Ok(config) => {
                    *self.config.lock() = config;
                    tracing::info!("the TLS files have changed, and are now in use");
                }
                Err(cause) => {
                    tracing::warn!("the TLS files have changed, and the old ones stay in use: {cause}")
                }
            }
        }
    }
}

impl Files {
    fn digest(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        let optional = self.client_authorities.iter().chain(&self.client_revocations);
        for path in [&self.certificate, &self.key].into_iter().chain(optional) {
            // A pipe can be read only once.
            if path.is_file() {
                hasher.update(&fs::read(path).unwrap_or_default());
            }
        }
        hasher.finalize()
    }

    fn load(&self) -> Result<Arc<ServerConfig>, String> {
        let chain = read_pem(&self.certificate, "certificate")?;
        let key: PrivateKeyDer = read_pem(&self.key, "unencrypted private key")?.swap_remove(0);
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_client_cert_verifier(self.verifier()?)
            .with_single_cert(chain, key)
            .map_err(|error| {
                let (key, certificate) = (self.key.display(), self.certificate.display());
                match error {
                    rustls::Error::InconsistentKeys(_) => {
                        format!("{key} is not the key of the first certificate in {certificate}")
                    }
                    _ => format!("cannot use the certificate {certificate} with the key {key}: {error}"),
                }
            })?;
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        Ok(config.into())
    }

    fn verifier(&self) -> Result<Arc<dyn ClientCertVerifier>, String> {
        let Some(path) = &self.client_authorities else { return Ok(WebPkiClientVerifier::no_client_auth()) };
        let mut roots = RootCertStore::empty();
        for authority in read_pem(path, "certificate")? {
            roots
                .add(authority)
                .map_err(|error| format!("{} has a bad certificate: {error}", path.display()))?;
        }
        let lists =
            self.client_revocations.as_ref().map(|path| read_pem(path, "revocation list")).transpose()?;
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider())
            .with_crls(lists.unwrap_or_default())
            .allow_unknown_revocation_status()
            .allow_unauthenticated()
            .build()
            .map_err(|error| {
                format!("cannot use {}: {error}", self.client_revocations.as_ref().unwrap_or(path).display())
            })
    }
}

/// Gives one at least.
fn read_pem<T: PemObject>(path: &Path, what: &str) -> Result<Vec<T>, String> {
    let name = path.display();
    let text = fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
    let found: Result<Vec<_>, _> = T::pem_slice_iter(&text).collect();
    let found = found.map_err(|error| format!("{name} is not valid PEM: {error}"))?;
    if found.is_empty() { Err(format!("{name} holds no {what} in PEM")) } else { Ok(found) }
}

fn describe(der: &CertificateDer<'_>) -> ClientCertificate {
    let Ok((_, certificate)) = x509_parser::parse_x509_certificate(der) else {
        return ClientCertificate { credentials: None, expires: None };
    };
    let credentials = match certificate.subject().iter_common_name().collect::<Vec<_>>()[..] {
        [name] => {
            name.as_str().ok().map(|name| Credentials::Certificate { name: name.into(), der: der.to_vec() })
        }
        _ => None,
    };
    ClientCertificate {
        credentials,
        expires: Some(certificate.validity().not_after.timestamp().saturating_mul(1000)),
    }
}
