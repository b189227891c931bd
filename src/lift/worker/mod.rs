//! libxml2 and libxslt in processes of their own, so that a crash or a runaway costs one event.
//!
//! A worker is this same program, started again. It holds one set of mappings, runs the ordinary
//! lifting on what it is sent, and answers with frozen events. `client` is the parent's half of each
//! exchange, and `serve` the worker's.

mod client;
#[cfg(target_os = "linux")]
mod confine;
pub(super) mod frames;
pub(super) mod messages;
mod pool;
mod process;
mod serve;

pub(super) use client::{Isolation, Items, Parser};
#[cfg(not(feature = "server"))]
pub(super) use pool::Workers;
#[cfg(feature = "server")]
pub(crate) use pool::{Change, Settings, Workers};
#[cfg(feature = "server")]
pub(crate) use process::Loss;
#[cfg(feature = "server")]
pub use serve::enable_workers;
