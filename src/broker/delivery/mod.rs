//! The one delivery loop.
//!
//! A subscription has a task, its courier, only while it has work. The writer marks the subscriptions
//! that a commit concerns, and the dispatcher starts or wakes their couriers. A courier decides its
//! subscription's candidates, and sends its journal to its destination one request at a time.

mod backoff;
mod bell;
mod control;
mod courier;
mod decide;
mod desk;
mod destination;
mod dispatch;
mod forward;
mod gateway;
mod guard;
mod knownow;
mod ledger;
mod loops;
mod mesh;
mod outbound;
mod outputs;
mod peer;
mod request;
mod resend;
mod retrying;
mod rewriter;
pub(super) mod signature;
mod slots;
mod unsent;
mod webhook;

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

pub(crate) use dispatch::run;
pub(crate) use outbound::{describe, quotable};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
pub(super) use retrying::RETRY;
pub(crate) use webhook::retry_after;

use self::destination::Destination;
use self::outbound::Outbound;
use super::metrics::Metrics;
use super::{Broker, BrokerError};
use crate::pattern::Subscription;
use crate::store::RevisionId;

const LONGEST_SETTING: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// The private, loopback and link-local addresses that subscribers may send to.
    pub(crate) allow_outbound: Vec<ipnet::IpNet>,
    /// A PEM file of authorities that HTTPS destinations may have, beside the system's.
    pub(crate) authorities: Option<PathBuf>,
    /// How long one try may take, in seconds.
    pub(crate) timeout: f64,
    /// The first wait after a failed try, in seconds. It doubles up to `max_backoff`.
    pub(crate) min_backoff: f64,
    pub(crate) max_backoff: f64,
    /// How many requests may be under way.
    pub(crate) connections: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            allow_outbound: Vec::new(),
            authorities: None,
            timeout: 30.0,
            min_backoff: 1.0,
            max_backoff: 30.0,
            connections: 1024,
        }
    }
}

/// What the loop shares with the rest of the broker.
pub(super) struct Delivery {
    outbound: Outbound,
    backoff: backoff::Policy,
    slots: slots::Slots,
    retrying: retrying::Retrying,
    loops: loops::Loops,
    members: decide::Members,
    meters: Meters,
}

struct Meters {
    delivered: Counter,
    retries: Counter,
    failed: Counter,
    suppressed: Counter,
    active: Gauge,
    retrying: Gauge,
    seconds: Histogram,
}

impl Delivery {
    pub(super) fn new(settings: &Settings, metrics: &Metrics) -> Result<Self, BrokerError> {
        let time = |key: &str, seconds: f64| {
            let time = Duration::try_from_secs_f64(seconds).ok();
            time.filter(|time| (Duration::from_millis(1)..=LONGEST_SETTING).contains(time)).ok_or_else(|| {
                BrokerError::Invalid(format!(
                    "the setting delivery.{key} must be from 0.001 to 86400 seconds"
                ))
            })
        };
        let min = time("min_backoff", settings.min_backoff)?;
        let max = time("max_backoff", settings.max_backoff)?.max(min);
        Ok(Self {
            outbound: Outbound::new(settings, time("timeout", settings.timeout)?)
                .map_err(BrokerError::Invalid)?,
            backoff: backoff::Policy { min, max },
            slots: slots::Slots::new(settings.connections),
            retrying: retrying::Retrying::default(),
            loops: loops::Loops::default(),
            members: decide::Members::default(),
            meters: Meters::register(metrics),
        })
    }

    pub(super) fn is_retrying(&self, journal: RevisionId) -> bool {
        self.retrying.get(journal).is_some()
    }
}

impl Broker {
    /// Refuses a destination that could not be sent to, and warns of one that cannot be reached now.
    pub(super) fn check_destination(
        &self,
        subscription: &Subscription,
    ) -> Result<Option<String>, BrokerError> {
        let check = |destination: Result<Option<Destination>, String>| {
            let checked =
                destination.and_then(|it| it.map_or(Ok(None), |it| it.check(&self.delivery.outbound)));
            checked.map_err(BrokerError::Invalid)
        };
        check(Destination::rewriter_of(subscription))?;
        check(Destination::of(subscription, self))
    }

    /// The addresses to dial for a host, with no port. If it `is_guarded`, they are those that the guard passes.
    pub(crate) async fn addresses_of(&self, host: &str, is_guarded: bool) -> Result<Vec<IpAddr>, String> {
        self.delivery.outbound.addresses_of(host, is_guarded).await
    }

    /// For the addresses that the operator gives, which the guard does not bind. It reads files.
    pub(crate) fn trusted_client(&self) -> Result<reqwest::Client, String> {
        let allow_outbound = ["0.0.0.0/0", "::/0"].map(|all| all.parse().expect("it is a network")).into();
        let settings = Settings { allow_outbound, ..self.settings.delivery.clone() };
        Outbound::new(&settings, self.delivery_timeout())?.client().cloned()
    }

    /// For one request to a host that somebody other than the operator gave.
    pub(crate) fn guarded_client(&self, host: &str) -> Result<&reqwest::Client, String> {
        self.delivery.outbound.check_literal(host)?;
        self.delivery.outbound.client()
    }

    pub(crate) fn delivery_timeout(&self) -> Duration {
        self.delivery.outbound.timeout()
    }

    /// How long to wait after so many failures in a row, of which there is at least one.
    pub(crate) fn backoff(&self, failures: u32) -> Duration {
        self.delivery.backoff.wait(failures, None, backoff::chance())
    }
}

impl Meters {
    fn register(metrics: &Metrics) -> Self {
        let meters = Self {
            delivered: Counter::default(),
            retries: Counter::default(),
            failed: Counter::default(),
            suppressed: Counter::default(),
            active: Gauge::default(),
            retrying: Gauge::default(),
            seconds: Histogram::new(exponential_buckets(0.001, 4.0, 9)),
        };
        metrics.register("deliveries", "Events that a destination took", &meters.delivered);
        metrics.register("delivery_retries", "Failed tries that are to be repeated", &meters.retries);
        metrics.register("delivery_failures", "Events that were not delivered, for good", &meters.failed);
        metrics.register("once_suppressed", "Matches that `once` held back", &meters.suppressed);
        metrics.register("delivery_active", "Subscriptions that the delivery loop works on", &meters.active);
        metrics.register("delivery_retrying", "Subscriptions whose last try failed", &meters.retrying);
        metrics.register("delivery_seconds", "Time of one try", &meters.seconds);
        meters
    }
}
