//! `triplewire serve`: the broker.

use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use tracing_subscriber::EnvFilter;

use super::Failure;
use super::knowledge::KnowledgeArgs;
use super::runtime::{block_on, interruption};
use crate::broker::Settings;
use crate::http::{Server, may_listen};

#[derive(clap::Args)]
pub(super) struct ServeArgs {
    /// The address and port to listen on; port 0 takes any free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7420", value_parser = parse_address)]
    listen: SocketAddr,
    /// The folder for events and subscriptions, made if it is missing
    #[arg(long, value_name = "DIR", default_value = "triplewire-data")]
    data: PathBuf,
    /// Allow an address other than loopback, where anyone can publish, read and delete
    #[arg(long)]
    allow_anonymous: bool,
    /// How long every event is kept
    #[arg(long, value_name = "SECONDS", default_value_t = Settings::default().retention.as_secs())]
    retention: u64,
    /// How long an event is kept while a subscription has not acknowledged it
    #[arg(long, value_name = "SECONDS", default_value_t = Settings::default().journal_limit.as_secs())]
    journal_limit: u64,
    /// The size limit of one request's body
    #[arg(long, value_name = "BYTES", default_value_t = Settings::default().request_bytes)]
    request_bytes: usize,
    #[command(flatten)]
    knowledge: KnowledgeArgs,
}

/// `localhost` is the one name that is taken, as no look-up decides what it means.
pub(super) fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let literal =
        text.strip_prefix("localhost:").map_or_else(|| text.to_owned(), |port| format!("127.0.0.1:{port}"));
    literal.parse().map_err(|_| "write an IP address and a port, such as 127.0.0.1:7420 or [::1]:7420")
}

pub(super) fn run(args: ServeArgs) -> Result<ExitCode, Failure> {
    if !may_listen(args.listen, args.allow_anonymous) {
        return Err(Failure::usage(format!(
            "{} is not a loopback address, and whoever can reach it could publish, read and delete; \
             add --allow-anonymous if that is meant",
            args.listen
        )));
    }
    let filter = EnvFilter::try_from_env("TRIPLEWIRE_LOG").unwrap_or_else(|_| EnvFilter::new("info"));
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).with_target(false);
    log.with_ansi(io::stderr().is_terminal()).log_internal_errors(false).init();

    let (ontology, mappings) = args.knowledge.load()?;
    let builder = Server::builder(args.data)
        .listen(args.listen)
        .allow_anonymous(args.allow_anonymous)
        .retention(Duration::from_secs(args.retention))
        .journal_limit(Duration::from_secs(args.journal_limit))
        .request_bytes(args.request_bytes)
        .ontology(ontology)
        .mappings(mappings);
    block_on(async {
        let server = builder.bind().await.map_err(Failure::runtime)?;
        let interrupted = interruption()?;
        // A broker whose output is closed still serves.
        let _ = writeln!(io::stdout(), "listening on http://{}", server.address());
        server.run(interrupted).await.map_err(Failure::runtime)
    })?;
    Ok(ExitCode::SUCCESS)
}
