//! All integration tests, in one binary so that they link once.

mod engines;
mod families;
#[cfg(feature = "cli")]
mod files;
#[cfg(feature = "cli")]
mod service;
mod xml;
mod formats;
