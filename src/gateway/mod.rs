//! Sources: ways in that the broker dials itself.
//!
//! A kind of source reads its own keys, and follows its server over one connection, through an [`Inlet`].
//! Starting again after a fault, reports and metrics are the same for all.

mod inlet;
mod peer;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use self::inlet::{Inlet, Meters};
use self::peer::Peer;
use crate::broker::Broker;
use crate::broker::cluster::Duty;
use crate::broker::gateways::DeclaredSource;

const MAX_ID_BYTES: usize = 100;

pub(crate) struct Sources {
    all: Vec<Arc<Source>>,
    meters: OnceLock<Meters>,
}

struct Source {
    id: String,
    topic: String,
    errors: String,
    kind: Kind,
}

enum Kind {
    Peer(Peer),
}

impl Kind {
    fn of(declared: &DeclaredSource) -> Result<Self, String> {
        match declared.from.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase()).as_deref() {
            Some("http" | "https") => Peer::new(&declared.from, &declared.keys).map(Self::Peer),
            _ => Err("`from` must be a URL that starts with http:// or https://".into()),
        }
    }

    /// The server, and what is followed there. Neither holds a credential.
    fn address(&self) -> (&str, &str) {
        match self {
            Self::Peer(peer) => peer.address(),
        }
    }

    /// Brings events until something fails. It may be dropped at any point. The cause holds no credential.
    async fn follow(&self, inlet: &Inlet) -> Result<Infallible, String> {
        match self {
            Self::Peer(peer) => peer.follow(inlet).await,
        }
    }
}

impl Sources {
    /// Checks what can be told without dialling.
    pub(crate) fn new(declared: &[DeclaredSource]) -> Result<Self, String> {
        let (mut sources, mut places) = (Vec::new(), HashMap::new());
        for one in declared {
            let place = &one.place;
            let source = Source::new(one).map_err(|cause| format!("{place}: {cause}"))?;
            if let Some(first) = places.insert(source.id.clone(), place) {
                return Err(format!(
                    "{place}: this source is also declared at {first}; give each its own `id`"
                ));
            }
            sources.push(Arc::new(source));
        }
        Ok(Self { all: sources, meters: OnceLock::new() })
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|source| source.id.as_str())
    }

    pub(crate) async fn run(&self, broker: &Arc<Broker>, stopping: &CancellationToken) {
        let (meters, mut tasks) =
            (self.meters.get_or_init(|| Meters::register(broker)), tokio::task::JoinSet::new());
        for source in self.all.iter().filter(|source| broker.is_mine(Duty::Source(&source.id))) {
            let Source { id, topic, errors, .. } = &**source;
            let inlet = Inlet::new(broker.clone(), id.clone(), (topic.clone(), errors.clone()), meters);
            let (source, stopping) = (source.clone(), stopping.clone());
            tasks.spawn(
                async move { stopping.run_until_cancelled(keep_following(&source.kind, &inlet)).await },
            );
        }
        tasks.join_all().await;
    }
}

impl Source {
    fn new(declared: &DeclaredSource) -> Result<Self, String> {
        let (DeclaredSource { id, topic, errors, .. }, kind) = (declared, Kind::of(declared)?);
        // It is a label of metrics.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let id = match id {
            Some(id) if (1..=MAX_ID_BYTES).contains(&id.len()) && id.chars().all(is_plain) => id.clone(),
            Some(_) => {
                return Err(format!("`id` must be 1 to {MAX_ID_BYTES} letters, digits, `-`, `_` or `.`"));
            }
            None => {
                let (server, followed) = kind.address();
                let digest = blake3::hash([server, followed, topic.as_str()].join("\n").as_bytes());
                digest.to_hex()[..12].to_owned()
            }
        };
        Ok(Self { id, topic: topic.clone(), errors: errors.clone(), kind })
    }
}

async fn keep_following(kind: &Kind, inlet: &Inlet) {
    let (server, followed) = kind.address();
    tracing::info!(source = inlet.id, server, followed, topic = inlet.topic, "following a source");
    loop {
        let Err(cause) = kind.follow(inlet).await;
        tokio::time::sleep(inlet.failed(format!("{server}: {cause}"))).await;
    }
}
