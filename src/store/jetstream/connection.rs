//! The one connection to NATS.

use std::error::Error;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::context::{AccountErrorKind, CreateStreamError, CreateStreamErrorKind};
use async_nats::jetstream::{Context, ErrorCode};
use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event, ServerAddr};
use percent_encoding::percent_decode_str;
use tokio::time::{Instant, timeout};

use super::{Settings, failed};
use crate::store::StoreError;

/// A server that answers no three pings is left for another.
const PING: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a start waits for JetStream to elect its leaders.
const START_PATIENCE: Duration = Duration::from_secs(30);
/// With more waiting, a subscription drops messages. The log's are then fetched.
const QUEUED_MESSAGES: usize = 1024;
const LARGEST_PART: usize = 512 << 10;

#[derive(Clone)]
pub(crate) struct Nats {
    pub(super) client: Client,
    pub(super) context: Context,
    pub(super) name: String,
    pub(super) replicas: usize,
}

impl Nats {
    pub(super) async fn connect(settings: &Settings) -> Result<Self, StoreError> {
        let servers = settings.servers().map_err(failed)?;
        let shown: Vec<_> = servers.iter().map(|it| format!("{}:{}", it.host(), it.port())).collect();
        let client = options(settings, &servers)?.connect(servers).await.map_err(|error| {
            let advice = match error.kind() {
                ConnectErrorKind::AuthorizationViolation => {
                    "; check the user and password or the token in the URL, or cluster.credentials"
                }
                ConnectErrorKind::Authentication => "; the seed in cluster.credentials is not valid",
                _ if error.to_string().to_lowercase().contains("certificate") => {
                    "; check cluster.authorities, cluster.certificate and cluster.key"
                }
                _ => "",
            };
            failed(format_args!("cannot connect to {}: {error}{advice}", shown.join(", ")))
        })?;
        let info = client.server_info();
        if !info.jetstream {
            return Err(failed("the server has JetStream turned off; start it with --jetstream"));
        }
        let mut context = async_nats::jetstream::new(client.clone());
        context.set_timeout(REQUEST_TIMEOUT);
        let replicas = settings.replicas.unwrap_or(if info.cluster.is_some() { 3 } else { 1 });
        // Any other answer may come of an election, which the next steps wait for.
        if let Ok(Err(error)) = timeout(PING, context.query_account()).await
            && matches!(error.kind(), AccountErrorKind::JetStream(cause)
                if cause.error_code() == ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT)
        {
            return Err(failed("JetStream is not enabled for this user's account"));
        }
        Ok(Self { client, context, name: settings.name.clone(), replicas })
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// The most to put in one message. Fetched from the log, it comes back in base64.
    pub(crate) fn part_bytes(&self) -> usize {
        (self.client.max_payload() / 2).clamp(1, LARGEST_PART)
    }

    pub(super) fn connections_made(&self) -> u64 {
        self.client.statistics().connects.load(Ordering::Relaxed)
    }

    pub(super) fn subject(&self, rest: &str) -> String {
        format!("{}.{rest}", self.name)
    }
}

fn options(settings: &Settings, servers: &[ServerAddr]) -> Result<ConnectOptions, StoreError> {
    let mut options = ConnectOptions::new()
        .name("triplewire")
        .ping_interval(PING)
        .connection_timeout(CONNECT_TIMEOUT)
        .request_timeout(Some(REQUEST_TIMEOUT))
        .subscription_capacity(QUEUED_MESSAGES)
        .reconnect_delay_callback(|tries| RECONNECT_PAUSE * tries.saturating_sub(1).min(5) as u32)
        .event_callback(async |event| match event {
            Event::Disconnected => tracing::warn!("the connection to NATS is lost"),
            Event::ServerError(error) => tracing::warn!("NATS says: {error}"),
            event => tracing::debug!("NATS: {event}"),
        });
    if let Some(server) = servers.iter().find(|server| server.has_user_pass()) {
        let text = |part: Option<&str>| Some(percent_decode_str(part?).decode_utf8_lossy().into_owned());
        options = match (text(server.username()).unwrap_or_default(), text(server.password())) {
            (user, Some(password)) => options.user_and_password(user, password),
            (token, None) => options.token(token),
        };
    }
    if let Some(file) = &settings.credentials {
        let unread =
            |error| failed(format_args!("cannot read the credentials in {}: {error}", file.display()));
        let text = std::fs::read_to_string(file).map_err(unread)?;
        options = with_credentials(options, &text).map_err(unread)?;
    }
    // The client would not say which.
    for (name, file) in [
        ("authorities", &settings.authorities),
        ("certificate", &settings.certificate),
        ("key", &settings.key),
    ] {
        if let Some(file) = file
            && let Err(error) = std::fs::File::open(file)
        {
            return Err(failed(format_args!("cannot read cluster.{name}, {}: {error}", file.display())));
        }
    }
    if let Some(authorities) = &settings.authorities {
        options = options.add_root_certificates(authorities.clone()).require_tls(true);
    }
    if let (Some(certificate), Some(key)) = (&settings.certificate, &settings.key) {
        options = options.add_client_certificate(certificate.clone(), key.clone()).require_tls(true);
    }
    Ok(options)
}

/// `text` is that of a `.creds` file, or an NKey's seed.
pub(crate) fn with_credentials(options: ConnectOptions, text: &str) -> std::io::Result<ConnectOptions> {
    match text.trim_start_matches('\u{feff}').trim() {
        seed if seed.starts_with("SU") => Ok(options.nkey(seed.to_owned())),
        text => options.credentials(&format!("{text}\n")),
    }
}

/// Whether waiting cannot help.
fn is_final(error: &(dyn Error + Send + Sync + 'static)) -> bool {
    let codes = [ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED, ErrorCode::STREAM_SUBJECT_OVERLAP];
    matches!(error.downcast_ref::<CreateStreamError>().map(CreateStreamError::kind),
        Some(CreateStreamErrorKind::JetStream(cause)) if codes.contains(&cause.error_code()))
}

/// For a step of starting up, which fails while JetStream has no leader. `what` follows "cannot".
pub(super) async fn patiently<T, F>(what: &str, mut step: impl FnMut() -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, Box<dyn Error + Send + Sync>>>,
{
    let (start, mut is_told) = (Instant::now(), false);
    loop {
        match step().await {
            Ok(done) => return Ok(done),
            Err(error) if start.elapsed() > START_PATIENCE || is_final(&*error) => {
                return Err(failed(format_args!("cannot {what}: {error}")));
            }
            Err(error) if start.elapsed() > REQUEST_TIMEOUT && !std::mem::replace(&mut is_told, true) => {
                tracing::warn!("cannot {what} yet: {error}");
            }
            Err(_) => {}
        }
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
}
