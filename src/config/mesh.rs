//! The section `[mesh]`.

use std::path::PathBuf;

use serde::Deserialize;

use crate::graph::topic::normalize_filter;

/// It names the files that hold secrets, and holds none. Addresses are text, which the mesh reads.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MeshSettings {
    pub(crate) listen: Option<String>,
    pub(crate) join: Vec<String>,
    pub(crate) advertise: Vec<String>,
    pub(crate) key: Option<PathBuf>,
    pub(crate) certificate: Option<PathBuf>,
    pub(crate) private_key: Option<PathBuf>,
    pub(crate) authorities: Vec<PathBuf>,
    pub(crate) share: Vec<String>,
}

impl MeshSettings {
    /// Any setting asks for a mesh, so that half a set is refused and not passed over.
    pub(crate) fn is_on(&self) -> bool {
        *self != Self::default()
    }

    /// The filters of the topics that leave and enter, each once and in its one spelling.
    pub(crate) fn shares(&self) -> Result<Vec<String>, String> {
        let filters: Result<Vec<_>, _> = self.share.iter().map(|filter| normalize_filter(filter)).collect();
        let mut filters = filters.map_err(|cause| format!("--mesh-share (mesh.share): {cause}"))?;
        filters.sort();
        filters.dedup();
        Ok(filters)
    }

    /// Whether the settings that go together are all there.
    pub(crate) fn check_sets(&self) -> Result<(), String> {
        let set = [
            ("--mesh-certificate", self.certificate.is_some()),
            ("--mesh-private-key", self.private_key.is_some()),
            ("--mesh-authority", !self.authorities.is_empty()),
        ];
        let missing: Vec<_> = set.iter().filter(|(_, is_given)| !is_given).map(|(flag, _)| *flag).collect();
        match missing.len() {
            3 if self.key.is_none() => {
                Err("a mesh admits its brokers by a shared key or by certificates: give --mesh-key, or \
                     --mesh-certificate, --mesh-private-key and --mesh-authority"
                    .into())
            }
            0 | 3 => Ok(()),
            _ => Err(format!("a mesh with certificates also needs {}", missing.join(" and "))),
        }
    }
}

impl super::Config {
    /// Whether this broker can be in the mesh that it is given, if any.
    pub(crate) fn check_mesh(&self) -> Result<(), String> {
        if !self.mesh.is_on() {
            Ok(())
        } else if !cfg!(feature = "mesh") {
            Err("there are settings for a mesh, and this program was built without the feature `mesh`".into())
        } else if self.cluster.nats.is_some() {
            Err("a cluster's broker (--nats) cannot be in a mesh; link a broker of the mesh to the cluster \
                 as its peer"
                .into())
        } else {
            self.mesh.check_sets().and(self.mesh.shares().map(drop))
        }
    }
}
