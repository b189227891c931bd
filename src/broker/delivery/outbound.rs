//! The way out: an HTTP client that dials only the addresses that the guard passes.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use ipnet::IpNet;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::HeaderMap;
use reqwest::{Certificate, Client, redirect};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

use super::{Settings, guard};
use crate::pattern::Format;

/// Each takes a thread, for as long as a name server likes.
const LOOKUPS: usize = 128;
/// How long subscribing waits for a name server.
const LOOKUP_PATIENCE: Duration = Duration::from_secs(2);
/// How long subscribing reuses a verdict, so that a bulk request looks each name up once.
const VERDICT_LIFE: Duration = Duration::from_secs(10);
const VERDICTS: usize = 1024;
const QUOTED_CHARS: usize = 500;

/// A refusal, or perhaps a warning.
type Verdict = Result<Option<String>, String>;
type Found = Result<Vec<SocketAddr>, String>;

pub(super) struct Outbound {
    resolver: Resolver,
    authorities: Vec<Certificate>,
    timeout: Duration,
    /// Made when first needed, since that reads all of the system's authorities.
    client: OnceLock<Result<Client, String>>,
    /// It writes `Content-Length` so, as old listeners need.
    titled_client: OnceLock<Result<Client, String>>,
    verdicts: Mutex<HashMap<String, (Instant, Verdict)>>,
}

impl Outbound {
    pub(super) fn new(settings: &Settings, timeout: Duration) -> Result<Self, String> {
        let mut outbound = Self {
            resolver: Resolver::new(&settings.allow_outbound, LOOKUPS),
            authorities: Vec::new(),
            timeout,
            client: OnceLock::new(),
            titled_client: OnceLock::new(),
            verdicts: Mutex::default(),
        };
        if let Some(path) = &settings.authorities {
            let refuse = |cause: String| format!("delivery.authorities: {}: {cause}", path.display());
            let pem = std::fs::read(path).map_err(|error| refuse(error.to_string()))?;
            outbound.authorities =
                Certificate::from_pem_bundle(&pem).map_err(|error| refuse(describe(error)))?;
            if outbound.authorities.is_empty() {
                return Err(refuse("it holds no PEM certificate".into()));
            }
            outbound.client().map_err(refuse)?;
        }
        Ok(outbound)
    }

    pub(super) fn timeout(&self) -> Duration {
        self.timeout
    }

    /// It does not guard a host that is an address: see [`Outbound::check_literal`].
    pub(super) fn client(&self) -> Result<&Client, String> {
        self.client_for(Format::Notification)
    }

    pub(super) fn client_for(&self, format: Format) -> Result<&Client, String> {
        let is_titled = format == Format::KnowNow;
        let build = || {
            let builder = Client::builder()
                .no_proxy()
                .redirect(redirect::Policy::none())
                .dns_resolver(Arc::new(self.resolver.clone()))
                .tls_built_in_webpki_certs(false)
                .timeout(self.timeout)
                .pool_idle_timeout(Duration::from_secs(4))
                .pool_max_idle_per_host(64)
                .user_agent(concat!("Triplewire/", env!("CARGO_PKG_VERSION")));
            let builder = if is_titled { builder.http1_title_case_headers() } else { builder };
            let trusted = self.authorities.iter().cloned();
            trusted.fold(builder, |builder, one| builder.add_root_certificate(one)).build().map_err(describe)
        };
        let client = if is_titled { &self.titled_client } else { &self.client };
        client.get_or_init(build).as_ref().map_err(String::clone)
    }

    /// Guards a host that is an address. A name is guarded when it is looked up.
    pub(super) fn check_literal(&self, host: &str) -> Result<(), String> {
        literal(host).map_or(Ok(()), |address| guard::check(address, &self.resolver.allowed))
    }

    pub(super) async fn addresses_of(&self, host: &str, is_guarded: bool) -> Result<Vec<IpAddr>, String> {
        let found = match literal(host) {
            Some(address) if is_guarded => return self.check_literal(host).map(|()| vec![address]),
            Some(address) => return Ok(vec![address]),
            None => self.resolver.found(host).await?,
        };
        let passed = if is_guarded { self.resolver.screen(host, found)? } else { found };
        Ok(passed.iter().map(SocketAddr::ip).collect())
    }

    /// For subscribing, which may block. A name that does not resolve now may do so later.
    pub(super) fn check_host(&self, host: &str) -> Verdict {
        if literal(host).is_some() {
            return self.check_literal(host).map(|()| None);
        }
        if let Some((_, verdict)) =
            self.verdicts.lock().get(host).filter(|(at, _)| at.elapsed() < VERDICT_LIFE)
        {
            return verdict.clone();
        }
        let (answer, answered) = mpsc::channel();
        if let Ok(permit) = self.resolver.lookups.clone().try_acquire_owned() {
            look_up(host.to_owned(), permit, move |found| drop(answer.send(found)));
        } else {
            drop(answer);
        }
        let verdict = match answered.recv_timeout(LOOKUP_PATIENCE) {
            Ok(Ok(found)) => self.resolver.screen(host, found).map(|_| None),
            _ => Ok(Some(format!("the name {host} does not resolve now; events wait until it does"))),
        };
        let mut verdicts = self.verdicts.lock();
        if verdicts.len() >= VERDICTS {
            verdicts.clear();
        }
        verdicts.insert(host.to_owned(), (Instant::now(), verdict.clone()));
        verdict
    }
}

fn literal(host: &str) -> Option<IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

/// The innermost cause. It never holds the URL, whose path may be a credential.
pub(crate) fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// What a server said, on one line, unless it echoes a credential among the request's headers.
pub(crate) fn quotable(said: &str, sent: &HeaderMap) -> String {
    let mut credentials = sent.values().filter_map(|value| value.to_str().ok()?.split_whitespace().last());
    if credentials.any(|credential| said.contains(credential)) {
        return "(its words are left out, since they repeat one of `headers`)".into();
    }
    said.chars().take(QUOTED_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// On a thread of its own, since the runtime would wait for one of its threads at shutdown.
fn look_up(
    host: String,
    permit: OwnedSemaphorePermit,
    answer: impl FnOnce(std::io::Result<Vec<SocketAddr>>) + Send + 'static,
) {
    // If there is no thread to be had, `answer` is dropped, which tells whoever waits.
    let _ = std::thread::Builder::new().name("lookup".into()).spawn(move || {
        answer((host.as_str(), 0).to_socket_addrs().map(Iterator::collect));
        drop(permit);
    });
}

/// The client dials what this gives it, so a name cannot change between the check and the dial.
#[derive(Clone)]
struct Resolver {
    allowed: Arc<[IpNet]>,
    lookups: Arc<Semaphore>,
    /// By name: the look-ups under way.
    pending: Arc<Mutex<HashMap<String, watch::Receiver<Option<Found>>>>>,
}

impl Resolver {
    fn new(allowed: &[IpNet], lookups: usize) -> Self {
        Self { allowed: allowed.into(), lookups: Arc::new(Semaphore::new(lookups)), pending: Arc::default() }
    }

    /// All who ask for a name meanwhile share one look-up, so a name server that hangs takes one thread.
    fn find(&self, host: &str) -> watch::Receiver<Option<Found>> {
        let mut pending = self.pending.lock();
        if let Some(found) = pending.get(host) {
            return found.clone();
        }
        let ((tell, found), resolver, host) = (watch::channel(None), self.clone(), host.to_owned());
        pending.insert(host.clone(), found.clone());
        drop(pending);
        tokio::spawn(async move {
            let (answer, answered) = oneshot::channel();
            let permit = resolver.lookups.clone().acquire_owned().await.expect("no semaphore is closed");
            look_up(host.clone(), permit, move |found| drop(answer.send(found)));
            let found = answered.await.unwrap_or_else(|_| Err(std::io::Error::other("no thread is free")));
            resolver.pending.lock().remove(&host);
            tell.send_replace(Some(found.map_err(|error| error.to_string())));
        });
        found
    }

    async fn found(&self, host: &str) -> Found {
        let mut found = self.find(host);
        let found = found.wait_for(Option::is_some).await.map_err(|error| error.to_string())?;
        found.clone().expect("it was waited for")
    }

    /// The addresses that pass, or why none does.
    fn screen(&self, host: &str, mut found: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, String> {
        let check = |address: &SocketAddr| guard::check(address.ip(), &self.allowed);
        let refusal = found.iter().find_map(|address| check(address).err());
        found.retain(|address| check(address).is_ok());
        match refusal {
            Some(refusal) if found.is_empty() => Err(format!("{host}: {refusal}")),
            _ => Ok(found),
        }
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let resolver = self.clone();
        Box::pin(async move {
            let found = resolver.found(name.as_str()).await?;
            Ok(Box::new(resolver.screen(name.as_str(), found)?.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_that_echo_a_credential_are_not_quoted() {
        let sent = HeaderMap::from_iter([(reqwest::header::AUTHORIZATION, "Bearer s3cret".parse().unwrap())]);
        assert_eq!(quotable("no such\nBearer", &sent), "no such Bearer");
        assert!(!quotable("the token s3cret is old", &sent).contains("s3cret"));
    }

    #[tokio::test]
    async fn tries_that_wait_for_one_name_share_a_look_up() {
        let resolver = Resolver::new(&[], 0);
        let [mut first, second, other] =
            ["127.0.0.1", "127.0.0.1", "127.0.0.2"].map(|host| resolver.find(host));
        assert!(first.same_channel(&second) && !first.same_channel(&other));
        resolver.lookups.add_permits(1);
        let found = first.wait_for(Option::is_some).await.unwrap().clone();
        assert_eq!(found, Some(Ok(vec![SocketAddr::from(([127, 0, 0, 1], 0))])));
        assert!(!resolver.find("127.0.0.1").same_channel(&first), "an answer is not kept");
    }
}
