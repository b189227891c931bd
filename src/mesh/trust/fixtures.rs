//! Keys and certificates for tests.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
    SignatureAlgorithm,
};
use tempfile::TempDir;

use super::Trust;
use crate::config::mesh::MeshSettings;

pub(in crate::mesh) const KEY: &str = "a key that the brokers of a test share";

pub(in crate::mesh) type Issuer = CertifiedIssuer<'static, KeyPair>;

pub(in crate::mesh) struct Files(TempDir, AtomicU32);

impl Files {
    pub(in crate::mesh) fn new() -> Self {
        Self(tempfile::tempdir().unwrap(), AtomicU32::default())
    }

    pub(in crate::mesh) fn write(&self, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(self.1.fetch_add(1, Ordering::Relaxed).to_string());
        std::fs::write(&path, bytes).unwrap();
        path
    }

    pub(in crate::mesh) fn keyed(&self, key: impl AsRef<[u8]>) -> MeshSettings {
        MeshSettings { key: Some(self.write(key)), ..MeshSettings::default() }
    }

    pub(in crate::mesh) fn certified(&self, by: &Issuer, subject: CertificateParams) -> MeshSettings {
        self.certified_with(by, subject, &rcgen::PKCS_ECDSA_P256_SHA256)
    }

    pub(in crate::mesh) fn certified_with(
        &self,
        by: &Issuer,
        subject: CertificateParams,
        algorithm: &'static SignatureAlgorithm,
    ) -> MeshSettings {
        let key = KeyPair::generate_for(algorithm).unwrap();
        MeshSettings {
            certificate: Some(self.write(subject.signed_by(&key, by).unwrap().pem() + &by.pem())),
            private_key: Some(self.write(key.serialize_pem())),
            authorities: vec![self.write(by.pem())],
            ..MeshSettings::default()
        }
    }
}

pub(in crate::mesh) fn subject(organisation: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, organisation);
    params
}

pub(in crate::mesh) fn issuing(name: &str) -> CertificateParams {
    let mut params = subject(name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

pub(in crate::mesh) fn authority(name: &str) -> Issuer {
    Issuer::self_signed(issuing(name), KeyPair::generate().unwrap()).unwrap()
}

pub(in crate::mesh) fn trust(settings: &MeshSettings, seed: u8) -> Arc<Trust> {
    Arc::new(Trust::new(settings, [seed; 32]).unwrap())
}
