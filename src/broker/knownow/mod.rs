//! What the KnowNow protocol needs of the broker.
//!
//! A route and a journal are each a subscription with the key `knownow`, so the store has all that outlasts
//! a restart. The roster knows which journals are alive, when routes expire, and who reads metadata topics.

mod audience;
mod claims;
mod event;
mod journals;
mod life;
mod metadata;
mod routes;
mod terms;
mod tunnel;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(super) use audience::Audience;
pub(crate) use event::{CONTROLS, Event, Hop, LOCATION, url_of};
pub(super) use journals::{Journals, TUNNEL};
pub(super) use life::has_lapsed;
pub(super) use metadata::{Ending, News};
use parking_lot::Mutex;
use reqwest::Url;
pub(crate) use routes::{NewRoute, Routed};
pub(super) use terms::Terms;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;
pub(crate) use tunnel::{Resume, Tunnel};

use self::claims::Claims;
use super::cluster::Duty;
use super::roster::Roster;
use super::{Broker, BrokerError, clock};
use crate::graph::topic::{has_wildcard, is_mailbox, is_metadata};
use crate::pattern::Pattern;
use crate::store::{Name, RevisionId, Timestamp};

/// How late a route may expire, or a subtopic that `/v1` made be announced.
const TICK: Duration = Duration::from_millis(200);
/// In a cluster one broker sees to all that. Another does only what has waited so many ticks: it may alone know of it.
const SPARE_TICKS: u32 = 10;

/// Those of a replay: a count, and an age in seconds.
pub(crate) type ReplayLimits = (Option<usize>, Option<u64>);

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// The URL of `/kn` as its clients know it.
    pub(crate) url: Option<String>,
    /// How long a journal lives after its last tunnel, in seconds.
    journal_linger: f64,
    /// The longest silence in a tunnel, in seconds.
    heartbeat: f64,
    /// The folder of the browser library.
    pub(crate) library: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { url: None, journal_linger: 100.0, heartbeat: 15.0, library: None }
    }
}

pub(super) struct Router {
    linger: Timestamp,
    heartbeat: Duration,
    /// The URL of `/kn`, for where no request tells it.
    root: OnceLock<String>,
    /// Stands for the time of what was made at no known time.
    started: Timestamp,
    /// Held while a journal is made, or ended for want of a tunnel. It comes between the turn and the broker's locks.
    opening: Mutex<()>,
    /// The routes that are being made. A claim comes before the broker's locks.
    making: Claims,
}

impl Router {
    pub(super) fn new(settings: &Settings) -> Result<Self, BrokerError> {
        let refuse = |key: &str, wanted: &str| {
            BrokerError::Invalid(format!("the setting knownow.{key} must be {wanted}"))
        };
        let time = |key: &str, seconds: f64, most: f64| match (0.001..=most).contains(&seconds) {
            true => Ok(Duration::from_secs_f64(seconds)),
            false => Err(refuse(key, &format!("from 0.001 to {most} seconds"))),
        };
        let is_root = |url: Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.query().or(url.fragment()).is_none()
        };
        if settings.url.as_ref().is_some_and(|url| !Url::parse(url).is_ok_and(is_root)) {
            return Err(refuse("url", "a URL such as \"https://example.org/kn\""));
        }
        Ok(Self {
            linger: clock::millis(time("journal_linger", settings.journal_linger, 86_400.0)?),
            heartbeat: time("heartbeat", settings.heartbeat, 30.0)?,
            root: OnceLock::new(),
            started: clock::now(),
            opening: Mutex::default(),
            making: Claims::default(),
        })
    }

    fn root(&self) -> &str {
        self.root.get().map_or("/kn", String::as_str)
    }
}

/// What a pattern is to this protocol. Most are nothing.
pub(super) struct Part {
    topic: Arc<str>,
    kind: Kind,
    /// Whether it leads to a topic by way of its courier, as with a transform.
    is_indirect: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Journal,
    /// With its expiry.
    Route(Timestamp),
    /// It only reads a metadata topic or a mailbox.
    Reader,
}

impl Part {
    pub(super) fn of(pattern: &Pattern) -> Option<Self> {
        let topic = pattern.topic()?;
        let kind = match pattern.knownow_until() {
            Some(expires) if pattern.is_sent() => Kind::Route(expires),
            Some(_) => Kind::Journal,
            None => {
                ((is_metadata(topic) || is_mailbox(topic)) && !has_wildcard(topic)).then_some(Kind::Reader)?
            }
        };
        Some(Self { topic: topic.into(), kind, is_indirect: pattern.is_local() && pattern.route().is_none() })
    }

    pub(super) fn enrol(&self, roster: &Roster, number: RevisionId, owner: &str) {
        match self.kind {
            Kind::Journal => roster.journals.enrol(number, &self.topic, owner),
            Kind::Route(expires) => {
                roster.terms.enrol(number, expires, self.is_indirect.then_some(&self.topic))
            }
            Kind::Reader if is_mailbox(&self.topic) => {
                roster.journals.enrol_reader(number, &self.topic, owner)
            }
            Kind::Reader => {}
        }
        if is_metadata(&self.topic) {
            roster.audience.enrol(number, &self.topic);
        }
    }
}

/// Route ids are for each topic and may hold anything, which a subscription's may not.
fn name_of(owner: &str, topic: &str, id: &str) -> Name {
    let digest = blake3::Hasher::new().update(topic.as_bytes()).update(&[0]).update(id.as_bytes()).finalize();
    Name { owner: owner.to_owned(), id: format!("kn-{}", &digest.to_hex()[..32]) }
}

impl Broker {
    /// Whether [`Broker::settle_knownow`] has anything to do. This does not block.
    pub(crate) fn is_unsettled(&self) -> bool {
        self.roster.terms.has_due(clock::now()) || self.roster.audience.has_fresh()
    }

    /// Ends the routes that have expired or met a dead end, and announces new subtopics.
    pub(crate) fn settle_knownow(&self) -> Result<(), BrokerError> {
        self.end_due_routes()?;
        self.announce_subtopics();
        Ok(())
    }
}

/// Ends routes and journals on time, until `stopping` is cancelled. `root` is the URL of `/kn`.
pub(crate) async fn run(broker: &Arc<Broker>, root: String, stopping: &CancellationToken) {
    broker.knownow.root.get_or_init(|| root);
    broker.metrics.register(
        "knownow_tunnels",
        "KnowNow tunnels that are open",
        &broker.roster.journals.tunnels,
    );
    // Loading may have taken long.
    broker.roster.journals.start_lingering();
    let (duty, mut waited) = (Duty::Chore("knownow"), 0);
    while stopping.run_until_cancelled(tokio::time::sleep(TICK)).await.is_some() {
        let dead = broker.roster.journals.dead(broker.knownow.linger);
        if dead.is_empty() && !broker.is_unsettled() {
            waited = 0;
            continue;
        }
        let is_anothers = broker.cluster.as_ref().is_some_and(|it| it.owner_of(duty) != Some(it.me));
        if is_anothers && waited < SPARE_TICKS {
            waited += 1;
            continue;
        }
        waited = 0;
        let (broker, stopping) = (broker.clone(), stopping.clone());
        let pass = move || {
            let mut dead = dead.into_iter().take_while(|_| !stopping.is_cancelled());
            broker.settle_knownow().and_then(|()| dead.try_for_each(|number| broker.end_if_dead(number)))
        };
        // Of any other error, the writer has told.
        if let Ok(Err(error @ BrokerError::Store(_))) = spawn_blocking(pass).await {
            tracing::error!("cannot end KnowNow routes and journals: {error}");
        }
    }
}
