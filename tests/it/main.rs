//! All integration tests, in one binary so that they link once.

#[cfg(feature = "cli")]
mod access;
#[cfg(feature = "cli")]
mod bench;
#[cfg(feature = "cli")]
mod client;
#[cfg(feature = "cli")]
mod cluster;
#[cfg(all(feature = "cli", unix))]
mod completions;
#[cfg(feature = "cli")]
mod delivery;
mod dialects;
#[cfg(feature = "cli")]
mod drafting;
mod engines;
#[cfg(feature = "cli")]
mod explain;
mod families;
#[cfg(all(feature = "cli", target_os = "linux", target_pointer_width = "64"))]
mod faults;
#[cfg(feature = "cli")]
mod files;
mod formats;
#[cfg(all(feature = "cli", unix))]
mod gateways;
#[cfg(feature = "cli")]
mod knownow;
mod lifting;
#[cfg(all(feature = "cli", unix))]
mod mesh;
#[cfg(feature = "cli")]
mod operation;
#[cfg(all(feature = "cli", unix))]
mod patterns;
#[cfg(feature = "cli")]
mod program;
#[cfg(feature = "cli")]
mod readers;
mod regions;
#[cfg(feature = "cli")]
mod requests;
#[cfg(feature = "cli")]
mod routes;
#[cfg(feature = "cli")]
mod rules;
#[cfg(feature = "cli")]
mod service;
mod sparql;
mod w3c;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod workers;
mod xml;
mod xpath;
