//! The cryptography of every TLS connection.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// Named, since a program that embeds the broker may link a second one, and rustls then picks neither.
#[allow(deprecated, reason = "it lacks post-quantum key exchange, and is the one that reqwest links")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
