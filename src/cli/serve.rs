//! `triplewire serve`: the broker.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use ipnet::IpNet;

use super::knowledge::KnowledgeArgs;
use super::runtime::{block_on, interruption, raise_descriptor_limit};
use super::{Failure, logging};
use crate::config::mesh::MeshSettings;
use crate::config::{Config, parse_address};
use crate::server::Server;

pub(super) const DEFAULT_DATA: &str = "triplewire-data";

#[derive(clap::Args)]
pub(super) struct ServeArgs {
    /// A TOML file of settings; TRIPLEWIRE_* variables override it, and flags override both
    #[arg(long, value_name = "FILE", env = "TRIPLEWIRE_CONFIG")]
    config: Option<PathBuf>,
    /// The address and port to listen on; port 0 takes any free one [default: 127.0.0.1:7420]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// The folder for events and subscriptions, made if it is missing [default: triplewire-data]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Join the cluster of brokers in this NATS, such as nats://host:4222; may be repeated, or a list with commas
    #[arg(long, value_name = "URL")]
    nats: Vec<String>,
    /// Let in callers with no credentials: with no users on any address, and with users as the guest
    #[arg(long)]
    allow_anonymous: bool,
    /// A private, loopback or link-local network or address that subscriptions may send to; may be repeated
    #[arg(long, value_name = "CIDR", value_parser = parse_network)]
    allow_outbound: Vec<IpNet>,
    /// Serve HTTPS with this chain of certificates, in PEM
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// The authorities whose client certificates name users, in PEM
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// How long every event is kept [default: 3600]
    #[arg(long, value_name = "SECONDS")]
    retention: Option<u64>,
    /// How long an event is kept while a subscription has not acknowledged it [default: 604800]
    #[arg(long, value_name = "SECONDS")]
    journal_limit: Option<u64>,
    /// The size limit of one request's body [default: 268435456]
    #[arg(long, value_name = "BYTES")]
    request_bytes: Option<usize>,
    #[command(flatten)]
    knowledge: KnowledgeArgs,
    #[command(flatten)]
    mesh: MeshArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Mesh")]
struct MeshArgs {
    /// Where other brokers of a mesh call this one, such as /ip4/0.0.0.0/tcp/7421 [default: a free loopback port]
    #[arg(long, value_name = "MULTIADDR")]
    mesh_listen: Option<String>,
    /// Any broker of the mesh, such as /dns/broker.example.org/tcp/7421; may be repeated
    #[arg(long, value_name = "MULTIADDR")]
    mesh_join: Vec<String>,
    /// An address to give other brokers in place of the listener's, as for a forwarded port; may be repeated
    #[arg(long, value_name = "MULTIADDR")]
    mesh_advertise: Vec<String>,
    /// Admit the brokers that have the same text in this file
    #[arg(long, value_name = "FILE")]
    mesh_key: Option<PathBuf>,
    /// This broker's chain of certificates for the mesh, in PEM; its O= is the organisation
    #[arg(long, value_name = "FILE")]
    mesh_certificate: Option<PathBuf>,
    /// That certificate's private key, in PEM
    #[arg(long, value_name = "FILE")]
    mesh_private_key: Option<PathBuf>,
    /// Admit the brokers that have certificates from these authorities, in PEM; may be repeated
    #[arg(long, value_name = "FILE")]
    mesh_authority: Vec<PathBuf>,
    /// Topics whose events leave for the mesh and enter from it, such as /hazards/#; may be repeated [default: none]
    #[arg(long, value_name = "FILTER")]
    mesh_share: Vec<String>,
}

impl MeshArgs {
    fn over(self, settings: MeshSettings) -> MeshSettings {
        fn or<T>(flags: Vec<T>, settings: Vec<T>) -> Vec<T> {
            if flags.is_empty() { settings } else { flags }
        }
        MeshSettings {
            listen: self.mesh_listen.or(settings.listen),
            join: or(self.mesh_join, settings.join),
            advertise: or(self.mesh_advertise, settings.advertise),
            key: self.mesh_key.or(settings.key),
            certificate: self.mesh_certificate.or(settings.certificate),
            private_key: self.mesh_private_key.or(settings.private_key),
            authorities: or(self.mesh_authority, settings.authorities),
            share: or(self.mesh_share, settings.share),
        }
    }
}

fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "write a network or an IP address, such as 10.0.0.0/8 or 127.0.0.1")
}

impl ServeArgs {
    fn into_config(self) -> Result<Config, Failure> {
        let mut config = Config::read(self.config.as_deref(), std::env::vars_os()).map_err(Failure::usage)?;
        config.listen = self.listen.or(config.listen);
        config.data = self.data.or(config.data);
        config.retention = self.retention.map_or(config.retention, Duration::from_secs);
        config.journal_limit = self.journal_limit.map_or(config.journal_limit, Duration::from_secs);
        config.limits.request_bytes = self.request_bytes.unwrap_or(config.limits.request_bytes);
        if !self.nats.is_empty() {
            config.cluster.nats = Some(self.nats.join(","));
        }
        let access = &mut config.access;
        access.allow_anonymous |= self.allow_anonymous;
        access.tls_certificate = self.tls_cert.or(access.tls_certificate.take());
        access.tls_key = self.tls_key.or(access.tls_key.take());
        access.client_authorities = self.client_ca.or(access.client_authorities.take());
        if !self.allow_outbound.is_empty() {
            config.delivery.allow_outbound = self.allow_outbound;
        }
        config.mesh = self.mesh.over(config.mesh);
        self.knowledge.apply(&mut config);
        Ok(config)
    }
}

pub(super) fn run(args: ServeArgs) -> Result<ExitCode, Failure> {
    let config = args.into_config()?;
    logging::start(&config.log)?;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    if config.data.is_none() && std::env::var_os("TRIPLEWIRE_DATA").is_some() {
        tracing::warn!("the data folder is {DEFAULT_DATA}: TRIPLEWIRE_DATA_DIR sets it, not TRIPLEWIRE_DATA");
    }
    raise_descriptor_limit();

    let scheme = if config.access.tls_certificate.is_some() { "https" } else { "http" };
    let data = config.data.as_deref().unwrap_or(DEFAULT_DATA.as_ref()).display().to_string();
    let builder = Server::builder(DEFAULT_DATA).with_config(config);
    block_on(async {
        let server = builder.bind().await.map_err(|error| match error.is_in_settings() {
            true => Failure::usage(error),
            false => Failure::runtime(error),
        })?;
        let interrupted = interruption()?;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), address = %server.address(), data, "started");
        // A broker whose output is closed still serves.
        let _ = writeln!(io::stdout(), "listening on {scheme}://{}", server.address());
        server.run(interrupted).await.map_err(Failure::runtime)
    })?;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}
