//! The broker's log, on standard error.

use std::io::{self, IsTerminal};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt, registry};

use super::Failure;
use crate::config::{Log, LogFormat};

pub(super) fn start(settings: &Log) -> Result<(), Failure> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Failure::usage(format!("`log.filter` (TRIPLEWIRE_LOG) cannot be read: {cause}"))
    };
    let wanted = settings.filter.as_deref().unwrap_or("info");
    let filter = EnvFilter::try_new(wanted).map_err(|error| refuse(&error))?;
    // Any other bare word is taken for a module's name, and would silence the log.
    let is_bare = !wanted.contains(['=', ',', '[']) && !wanted.starts_with("triplewire");
    if is_bare && wanted.parse::<tracing::level_filters::LevelFilter>().is_err() {
        return Err(refuse(&"the levels are off, error, warn, info, debug and trace"));
    }
    // Below warnings, other crates log URLs, headers and frames.
    let discreet = Targets::new().with_default(Level::WARN).with_target("triplewire", Level::TRACE);
    // It warns of being alone, and of what the mesh tells of better.
    let discreet = discreet.with_target("libp2p", Level::ERROR);
    // It repeats on each try what a gateway's state tells once.
    let discreet = discreet.with_target("lapin", tracing::level_filters::LevelFilter::OFF);
    let (log, lines) = (registry().with(filter).with(discreet), fmt::layer().log_internal_errors(false));
    let lines = lines.with_writer(io::stderr);
    match settings.format {
        LogFormat::Text => log.with(lines.with_target(false).with_ansi(io::stderr().is_terminal())).init(),
        LogFormat::Json => log.with(lines.json().flatten_event(true).with_span_list(false)).init(),
    }
    if let LogFormat::Json = settings.format {
        // Every line must be JSON, most of all this one.
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    }
    Ok(())
}
