//! An authority, and what it has issued to a server on loopback and to a client.

use std::os::unix::fs::PermissionsExt;

use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair};
use tempfile::TempDir;

/// The files `authority.pem`, `server.pem`, `server.key`, `client.pem` and `client.key`, which any user can read.
pub struct Certificates(TempDir);

impl Certificates {
    /// The server's is good for these hosts.
    pub fn new(hosts: &[&str]) -> Self {
        let files = Self(tempfile::tempdir().unwrap());
        std::fs::set_permissions(files.0.path(), PermissionsExt::from_mode(0o755)).unwrap();
        let named = |name: &str| {
            let mut params =
                CertificateParams::new(Vec::from_iter(hosts.iter().map(|host| host.to_string()))).unwrap();
            params.distinguished_name = DistinguishedName::new();
            params.distinguished_name.push(DnType::CommonName, name);
            (params, KeyPair::generate().unwrap())
        };
        let write = |name: &str, pem: String| std::fs::write(files.path(name), pem).unwrap();
        let (mut params, key) = named("authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        write("authority.pem", params.self_signed(&key).unwrap().pem());
        let issuer = Issuer::new(params, key);
        for name in ["server", "client"] {
            let (params, key) = named(name);
            write(&format!("{name}.pem"), params.signed_by(&key, &issuer).unwrap().pem());
            write(&format!("{name}.key"), key.serialize_pem());
        }
        files
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn pem(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }
}
