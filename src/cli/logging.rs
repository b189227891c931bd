//! The broker's log, on standard error.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

use super::Failure;
use crate::config::{Log, LogFormat};

pub(super) fn start(settings: &Log) -> Result<(), Failure> {
    let filter = EnvFilter::try_new(settings.filter.as_deref().unwrap_or("info"))
        .map_err(|error| Failure::usage(format!("`log.filter` (TRIPLEWIRE_LOG) cannot be read: {error}")))?;
    let log =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).log_internal_errors(false);
    match settings.format {
        LogFormat::Text => log.with_target(false).with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
    Ok(())
}
