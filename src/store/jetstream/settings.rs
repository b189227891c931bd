//! The section `[cluster]`.

use std::path::PathBuf;

use async_nats::ServerAddr;

const MOST_REPLICAS: usize = 5;
const MOST_PARTITIONS: u16 = 256;
const SEED_LETTERS: usize = 58;
const LONGEST_NAME: usize = 32;

/// Outside tests it has no `Debug`, since a URL may hold a password.
#[derive(Clone, serde::Deserialize)]
#[cfg_attr(test, derive(Debug))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// The URLs of NATS servers, with commas between them. With none, the broker is on its own.
    pub(crate) nats: Option<String>,
    /// Starts the names of streams and subjects, so that clusters can share an account.
    pub(crate) name: String,
    /// Of each stream. By default 3 where NATS is clustered, else 1.
    pub(crate) replicas: Option<usize>,
    /// Into how many parts the subscriptions are divided. A broker indexes one of them.
    pub(crate) partitions: u16,
    /// A `.creds` file, or one that holds an NKey's seed.
    pub(crate) credentials: Option<PathBuf>,
    /// In PEM, as are the next two.
    pub(crate) authorities: Option<PathBuf>,
    pub(crate) certificate: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
    /// For how many seconds the log keeps what a snapshot covers.
    pub(crate) log_retention: u64,
    /// A smaller log is not worth a snapshot.
    pub(crate) snapshot_bytes: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            nats: None,
            name: "triplewire".into(),
            replicas: None,
            partitions: 1,
            credentials: None,
            authorities: None,
            certificate: None,
            key: None,
            log_retention: 600,
            snapshot_bytes: 32 << 20,
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), String> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_');
        if !(1..=LONGEST_NAME).contains(&self.name.len()) || !self.name.chars().all(is_plain) {
            return Err(format!(
                "the setting cluster.name must be 1 to {LONGEST_NAME} letters, digits, `-` or `_`"
            ));
        }
        if self.replicas.is_some_and(|replicas| !(1..=MOST_REPLICAS).contains(&replicas)) {
            return Err(format!("the setting cluster.replicas must be from 1 to {MOST_REPLICAS}"));
        }
        if !(1..=MOST_PARTITIONS).contains(&self.partitions) {
            return Err(format!("the setting cluster.partitions must be from 1 to {MOST_PARTITIONS}"));
        }
        if self.certificate.is_some() != self.key.is_some() {
            return Err("the settings cluster.certificate and cluster.key go together".into());
        }
        // A file's name is shown in errors.
        let is_secret = |file: &PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            file.to_string_lossy().contains("-----BEGIN")
                || (name.starts_with("SU") && name.trim().len() == SEED_LETTERS)
        };
        if self.credentials.iter().chain(&self.key).any(is_secret) {
            return Err("each of cluster.credentials and cluster.key names a file, and does not hold the secret itself".into());
        }
        self.servers().map(drop)
    }

    pub(super) fn servers(&self) -> Result<Vec<ServerAddr>, String> {
        let parse = |(at, url): (usize, &str)| {
            // Else a password that has one of these would be taken for a host, and shown as one.
            let is_bare = !url
                .split_once("://")
                .map_or(url, |(_, rest)| rest)
                .trim()
                .trim_end_matches('/')
                .contains(['/', '?', '#']);
            let server = url.trim().parse().ok().filter(|server: &ServerAddr| !server.is_websocket());
            server.filter(|_| is_bare && !url.trim().is_empty()).ok_or_else(|| {
                format!(
                    "NATS URL {} is not of the form nats://host:4222 or tls://host:4222; in a password or a token, \
                     write `,`, `/`, `?` and `#` as %2C, %2F, %3F and %23",
                    at + 1
                )
            })
        };
        self.nats.iter().flat_map(|urls| urls.split(',')).enumerate().map(parse).collect()
    }
}
