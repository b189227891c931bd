//! Admission by X.509 certificates.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use rustls::SignatureScheme;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    CertificateDer, PrivateKeyDer, SignatureVerificationAlgorithm, TrustAnchor, UnixTime,
};
use serde::{Deserialize, Serialize};
use webpki::{EndEntityCert, Error, ExtendedKeyUsageValidator, KeyPurposeIdIter};
use x509_parser::certificate::X509Certificate;

use super::card::Keys;
use super::date;

const DOMAIN: &[u8] = b"triplewire mesh 1 certified keys\0";
const KINDS_OF_KEY: &str = "RSA of 2,048 to 4,096 bits, ECDSA on P-256 or P-384, or Ed25519";
/// One for each kind of key.
const SCHEMES: [(SignatureScheme, &dyn SignatureVerificationAlgorithm); 4] = [
    (SignatureScheme::ED25519, webpki::ring::ED25519),
    (SignatureScheme::ECDSA_NISTP256_SHA256, webpki::ring::ECDSA_P256_SHA256),
    (SignatureScheme::ECDSA_NISTP384_SHA384, webpki::ring::ECDSA_P384_SHA384),
    (SignatureScheme::RSA_PSS_SHA256, webpki::ring::RSA_PSS_2048_8192_SHA256_LEGACY_KEY),
];

/// A chain, and the signature of a broker's keys by the key of its first certificate.
#[derive(Serialize, Deserialize)]
pub(super) struct Certified {
    pub(super) chain: Vec<Bytes>,
    signature: Bytes,
}

pub(super) struct Subject {
    pub(super) organisation: Option<String>,
    /// The last second at which the whole chain holds.
    pub(super) expires: u64,
}

pub(super) struct Authorities(pub(super) Vec<TrustAnchor<'static>>);

impl Certified {
    pub(super) fn make(chain: &Path, private_key: &Path, keys: &Keys) -> Result<Self, String> {
        let certificates: Vec<CertificateDer> = read_pem(chain, "certificate")?;
        let key: PrivateKeyDer = read_pem(private_key, "unencrypted private key")?.swap_remove(0);
        let signature = rustls::crypto::ring::sign::any_supported_type(&key)
            .ok()
            .and_then(|key| key.choose_scheme(&SCHEMES.map(|(scheme, _)| scheme)))
            .and_then(|signer| signer.sign(&keys.message(DOMAIN)).ok())
            .ok_or_else(|| format!("the key in {} must be {KINDS_OF_KEY}", private_key.display()))?;
        let chain = certificates.iter().map(|der| Bytes::copy_from_slice(der)).collect();
        Ok(Self { chain, signature: signature.into() })
    }
}

impl Authorities {
    pub(super) fn read(files: &[PathBuf]) -> Result<Option<Self>, String> {
        let mut anchors = Vec::new();
        for path in files {
            for der in read_pem::<CertificateDer>(path, "certificate")? {
                let anchor = webpki::anchor_from_trusted_cert(&der)
                    .map_err(|error| format!("{} has a bad certificate: {error}", path.display()))?;
                anchors.push(anchor.to_owned());
            }
        }
        Ok((!anchors.is_empty()).then_some(Self(anchors)))
    }

    /// A chain that has run out is judged as of its last second. The caller decides whether that will do.
    pub(super) fn check(&self, certified: &Certified, keys: &Keys, now: u64) -> Result<Subject, String> {
        let chain: Vec<_> = certified.chain.iter().map(|der| CertificateDer::from(&der[..])).collect();
        let (first, others) = chain.split_first().ok_or("the card's chain of certificates is empty")?;
        let certificate = EndEntityCert::try_from(first).map_err(explain)?;
        let mut time = now;
        let path = loop {
            let at = UnixTime::since_unix_epoch(Duration::from_secs(time));
            let algorithms = webpki::ALL_VERIFICATION_ALGS;
            match certificate.verify_for_usage(algorithms, &self.0, others, at, ClientOrServer, None, None) {
                Err(Error::CertExpired { not_after, .. }) if not_after.as_secs() < time => {
                    time = not_after.as_secs();
                }
                Err(Error::CertNotValidYet { .. }) if time < now => {
                    return Err(format!("a certificate of the chain expired at {}", date(time)));
                }
                result => break result.map_err(explain)?,
            }
        };
        let message = keys.message(DOMAIN);
        let holds =
            |algorithm| certificate.verify_signature(algorithm, &message, &certified.signature).is_ok();
        if !SCHEMES.into_iter().any(|(_, algorithm)| holds(algorithm)) {
            return Err("the private key (--mesh-private-key) is not that of the first certificate".into());
        }
        let end =
            |parsed: &X509Certificate| u64::try_from(parsed.validity().not_after.timestamp()).unwrap_or(0);
        let parsed = parse(first)?;
        let mut expires = end(&parsed);
        for issuer in path.intermediate_certificates() {
            expires = expires.min(end(&parse(&issuer.der())?));
        }
        Ok(Subject { organisation: organisation(&parsed)?, expires })
    }
}

/// A broker both calls and answers, so either of TLS's extended key usages will do, as will none at all.
struct ClientOrServer;

impl ExtendedKeyUsageValidator for ClientOrServer {
    fn validate(&self, purposes: KeyPurposeIdIter<'_, '_>) -> Result<(), Error> {
        let purposes = purposes.map(|id| id.map(|id| id.to_decoded_oid())).collect::<Result<Vec<_>, _>>()?;
        let fits = |oid: &Vec<usize>| matches!(oid[..], [1, 3, 6, 1, 5, 5, 7, 3, 1 | 2] | [2, 5, 29, 37, 0]);
        #[allow(deprecated, reason = "its successor cannot be made outside its crate")]
        (purposes.is_empty() || purposes.iter().any(fits)).then_some(()).ok_or(Error::RequiredEkuNotFound)
    }
}

fn parse(der: &[u8]) -> Result<X509Certificate<'_>, String> {
    let parsed = x509_parser::parse_x509_certificate(der).map(|(_, parsed)| parsed);
    parsed.map_err(|error| format!("the certificate cannot be read: {error}"))
}

fn organisation(certificate: &X509Certificate) -> Result<Option<String>, String> {
    match certificate.subject().iter_organization().collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [name] => match name.as_str() {
            Ok(name) if !name.is_empty() && !name.contains(char::is_control) => Ok(Some(name.into())),
            _ => Err("the certificate's organisation (O=) must be one line of text, in UTF-8".into()),
        },
        _ => Err("the certificate names several organisations (O=), and a broker can have only one".into()),
    }
}

#[allow(deprecated, reason = "`ClientOrServer` gives the old error")]
fn explain(error: Error) -> String {
    match error {
        Error::UnsupportedCertVersion => {
            "a certificate of the chain is of X.509 version 1, which `openssl x509 -req` makes when it is given no \
             extension; issue it again with basicConstraints=CA:FALSE, or CA:TRUE for an intermediate one"
                .into()
        }
        // The second comes of an authority that has only the name of ours.
        Error::UnknownIssuer | Error::InvalidSignatureForPublicKey => {
            "the certificate is from none of the authorities (--mesh-authority), or its file lacks an \
             intermediate one"
                .into()
        }
        Error::CaUsedAsEndEntity => {
            "the certificate is an authority's (CA:TRUE), and a broker needs one that an authority has issued, \
             first in its file"
                .into()
        }
        Error::EndEntityUsedAsCa => "an intermediate certificate lacks basicConstraints=CA:TRUE".into(),
        Error::CertNotValidYet { not_before, .. } => {
            format!(
                "the certificate is not valid until {}; are the clocks right?",
                date(not_before.as_secs())
            )
        }
        Error::RequiredEkuNotFound => {
            "the certificate's extended key usage has neither clientAuth nor serverAuth".into()
        }
        Error::UnsupportedSignatureAlgorithmContext(_)
        | Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => format!(
            "the certificate is from none of the authorities (--mesh-authority), or is not signed with SHA-2 \
             (SHA-512 only with RSA) and {KINDS_OF_KEY}"
        ),
        error => format!("the certificate is not valid: {error}"),
    }
}

/// Gives one at least. The parser's own errors quote the file, which may hold a key, so they are left out.
fn read_pem<T: PemObject>(path: &Path, what: &str) -> Result<Vec<T>, String> {
    let name = path.display();
    let bytes = fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
    let text = super::shared_key::plain_text(&bytes);
    let found: Result<Vec<_>, _> = T::pem_slice_iter(&text).collect();
    let found = found.map_err(|_| format!("{name} is not valid PEM"))?;
    if found.is_empty() { Err(format!("{name} holds no {what} in PEM")) } else { Ok(found) }
}
