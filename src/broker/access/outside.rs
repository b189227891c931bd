//! Asking the outside authority, remembering its answers, and keeping them fresh.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::http_check::HttpCheck;
use super::secrets::fingerprint;
use super::session::Vouched;
use super::user::check_name;
use super::{Authority, AuthorityError, Credentials, Identity, Proof, Session, Settings};
use crate::broker::{Broker, BrokerError};

const CHECKS_AT_ONCE: usize = 64;
const REFRESHES_AT_ONCE: usize = 8;
const MAX_REMEMBERED: usize = 100_000;
/// However short the cache time, an open stream asks no more often.
const SHORTEST_RECHECK: Duration = Duration::from_secs(1);

type Answer = Result<Option<Identity>, AuthorityError>;

/// [`Authority`], as an object.
trait Asked: Send + Sync {
    fn check<'a>(&'a self, credentials: &'a Credentials) -> BoxFuture<'a, Answer>;
    fn refresh<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Answer>;
}

impl<A: Authority> Asked for A {
    fn check<'a>(&'a self, credentials: &'a Credentials) -> BoxFuture<'a, Answer> {
        Box::pin(Authority::check(self, credentials))
    }

    fn refresh<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Answer> {
        Box::pin(Authority::refresh(self, name))
    }
}

/// An embedding program's authority.
#[derive(Clone)]
pub(crate) struct Embedded(Arc<dyn Asked>);

impl Embedded {
    pub(crate) fn new(authority: impl Authority) -> Self {
        Self(Arc::new(authority))
    }
}

impl fmt::Debug for Embedded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Authority")
    }
}

/// One question, which all who bring the same credentials meanwhile share.
struct Question {
    asked: Instant,
    session: OnceCell<Option<Session>>,
}

pub(super) struct Outside {
    authority: Arc<dyn Asked>,
    cache_time: Duration,
    timeout: Duration,
    turns: Semaphore,
    questions: Mutex<HashMap<blake3::Hash, Arc<Question>>>,
}

impl Outside {
    pub(super) fn new(settings: &Settings) -> Result<Option<Self>, String> {
        let authority = match (&settings.authority, &settings.authority_url) {
            (Some(Embedded(authority)), _) => authority.clone(),
            (None, Some(url)) => Arc::new(HttpCheck::new(url)?),
            (None, None) => return Ok(None),
        };
        Ok(Some(Self {
            authority,
            cache_time: Duration::from_secs(settings.authority_cache),
            timeout: Duration::from_secs(settings.authority_timeout.get()),
            turns: Semaphore::new(CHECKS_AT_ONCE),
            questions: Mutex::default(),
        }))
    }

    fn question(&self, key: blake3::Hash) -> Arc<Question> {
        let is_fresh = |question: &Question| match question.session.get() {
            None => question.asked.elapsed() < self.timeout,
            Some(Some(session)) => question.asked.elapsed() < self.cache_time && !session.has_ended(),
            Some(None) => false,
        };
        let mut questions = self.questions.lock();
        if let Some(question) = questions.get(&key).filter(|question| is_fresh(question)) {
            return question.clone();
        }
        // Sweeping only when the table would grow keeps the cost of one insertion constant.
        if questions.len() == questions.capacity() {
            questions.retain(|_, question| is_fresh(question));
            if questions.len() > MAX_REMEMBERED {
                questions.clear();
            }
            let kept = questions.len();
            questions.reserve(kept);
        }
        let question = Arc::new(Question { asked: Instant::now(), session: OnceCell::new() });
        questions.insert(key, question.clone());
        question
    }

    async fn in_time<T>(
        &self,
        answer: impl Future<Output = Result<T, AuthorityError>>,
    ) -> Result<T, AuthorityError> {
        let late = |_| format!("it gave no answer in {} s", self.timeout.as_secs());
        timeout(self.timeout, answer).await.map_err(late)?
    }
}

fn checked(identity: Identity) -> Result<Identity, String> {
    check_name("user", &identity.name)?;
    Ok(Identity { permissions: identity.permissions.normalized()?, ..identity })
}

impl Broker {
    pub(super) async fn ask_authority(
        self: &Arc<Self>,
        credentials: &Credentials,
    ) -> Result<Session, BrokerError> {
        let refused = || BrokerError::Unauthenticated("the credentials are wrong".into());
        let outside = self.access.outside.as_ref().ok_or_else(refused)?;
        let (proof, parts): (_, [&[u8]; 2]) = match credentials {
            Credentials::Password { name, password } => {
                (Proof::Password, [name.as_bytes(), password.as_bytes()])
            }
            Credentials::Token { token } => (Proof::Token, [token.as_bytes(), b""]),
            Credentials::Certificate { der, .. } => (Proof::Certificate, [der, b""]),
        };
        let question = outside.question(fingerprint(&[&[proof as u8], parts[0], parts[1]]));
        let ask = || async {
            let _turn = outside.turns.acquire().await?;
            let Some(identity) = outside.authority.check(credentials).await? else { return Ok(None) };
            let (identity, broker) = (checked(identity)?, self.clone());
            Ok::<_, AuthorityError>(Some(
                spawn_blocking(move || broker.users().admit(identity, proof)).await??,
            ))
        };
        let session = outside.in_time(question.session.get_or_try_init(ask)).await.map_err(|cause| {
            self.access.authority_failures.inc();
            tracing::warn!("the authority could not check credentials: {cause}");
            BrokerError::Unavailable(
                "the credentials cannot be checked now; the broker's log says why".into(),
            )
        })?;
        let session = session.clone().ok_or_else(refused)?;
        let vouched = Vouched {
            broker: Arc::downgrade(self),
            credentials: credentials.clone(),
            user: session.user.clone(),
            every: outside.cache_time.max(SHORTEST_RECHECK),
        };
        Ok(Session { vouched: Some(Arc::new(vouched)), ..session })
    }

    /// Keeps asking about the outside users who have subscriptions or streams.
    pub(super) async fn refresh_outsiders(self: &Arc<Self>) {
        let pause = Duration::from_secs(self.settings.access.authority_refresh);
        let Some(outside) = self.access.outside.as_ref().filter(|_| !pause.is_zero()) else { return };
        loop {
            let mut names = self.access.outsiders();
            names.retain(|name| self.roster.count(name) > 0);
            let outcomes = stream::iter(names).map(|name| self.refresh(outside, name));
            let outcomes: Vec<_> = outcomes.buffer_unordered(REFRESHES_AT_ONCE).collect().await;
            let failures: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
            if let Some(cause) = failures.first() {
                self.access.authority_failures.inc_by(failures.len() as u64);
                tracing::warn!(
                    users = failures.len(),
                    "the authority could not refresh permissions: {cause}"
                );
            }
            sleep(pause).await;
        }
    }

    async fn refresh(self: &Arc<Self>, outside: &Outside, name: String) -> Result<(), AuthorityError> {
        let identity = outside.in_time(outside.authority.refresh(&name)).await?.map(checked).transpose()?;
        if let Some(other) = identity.as_ref().filter(|identity| identity.name != name) {
            return Err(format!("it answered about {:?} when asked about {name:?}", other.name).into());
        }
        let broker = self.clone();
        Ok(spawn_blocking(move || broker.users().refresh(&name, identity)).await??)
    }
}
