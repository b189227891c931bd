//! What the broker that keeps a journal's leases does for the cluster's consumers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::allotment::{Outlook, Remainder};
use super::table::Holder;
use super::{Pool, Terms};
use crate::broker::cluster::{Cluster, MemberId, decode, encode};
use crate::broker::writer::Commit;
use crate::broker::{Broker, BrokerError, Reader};
use crate::store::{Name, RevisionId};

/// A wait is answered after this long at most, so that a lost answer stalls no consumer for good.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A consumer that has no lease and has not called for so long has gone without a word.
const SILENCE: Duration = Duration::from_mins(1);

/// A consumer's broker, and its number there.
pub(super) type TenantId = (MemberId, u64);

/// A subscription, with its journal.
pub(super) type Subject = (Name, RevisionId);

/// The order of the variants is part of what brokers say to each other.
#[derive(Serialize, Deserialize)]
pub(super) enum Plea {
    /// It is answered with an allotment, and how far in the log the keeper was.
    Lease(TenantId, Terms),
    Wait(TenantId, Terms, Outlook),
    GiveBack(Remainder),
    Leave(TenantId),
    Acknowledge(Vec<String>),
    /// It is answered with those that are lost.
    Renew(Vec<String>, Duration),
}

/// The streams and the waiting pulls that use a pool. Its lock comes before the pool's others.
#[derive(Default)]
pub(super) struct Tenants(Mutex<HashMap<TenantId, Tenant>>);

struct Tenant {
    holder: Arc<Holder>,
    heard: Instant,
    /// Ends its last wait.
    _waiting: DropGuard,
}

impl Tenants {
    /// Gives the tenant's holder, and what is cancelled once it calls again or leaves.
    fn hear(&self, id: TenantId) -> (Arc<Holder>, CancellationToken) {
        let (mut tenants, superseded) = (self.0.lock(), CancellationToken::new());
        let holder = tenants.remove(&id).map(|tenant| tenant.holder).unwrap_or_default();
        let _waiting = superseded.clone().drop_guard();
        tenants.insert(id, Tenant { holder: holder.clone(), heard: Instant::now(), _waiting });
        (holder, superseded)
    }

    pub(super) fn forget_silent(&self) {
        self.0.lock().retain(|_, tenant| tenant.holder.running() > 0 || tenant.heard.elapsed() < SILENCE);
    }
}

impl Pool {
    pub(super) fn evict(&self, is_gone: impl Fn(TenantId) -> bool) {
        let mut tenants = self.tenants.0.lock();
        tenants.extract_if(|id, _| is_gone(*id)).for_each(|(_, tenant)| self.release_all(&tenant.holder));
    }

    fn dismiss(&self, id: TenantId) {
        let tenant = self.tenants.0.lock().remove(&id);
        tenant.iter().for_each(|tenant| self.release_all(&tenant.holder));
    }
}

/// What is left of a plea once its blocking work is done.
enum Rest {
    Answer(Vec<u8>),
    Sync(Commit),
    Wait(Arc<Pool>, TenantId, Terms, Outlook),
}

impl Broker {
    /// For a call of any broker's, this one's too. `Overtaken` means that another keeps the journal.
    pub(in crate::broker) async fn answer_leases(
        self: Arc<Self>,
        question: &[u8],
    ) -> Result<Vec<u8>, BrokerError> {
        let (subject, plea): (Subject, Plea) = decode(question)?;
        let rest = spawn_blocking(move || self.hear_plea(subject, plea)).await;
        match rest.map_err(|panic| BrokerError::Unavailable(panic.to_string()))?? {
            Rest::Answer(answer) => return Ok(answer),
            Rest::Sync(commit) => commit.synced().await?,
            Rest::Wait(pool, tenant, terms, outlook) => {
                let (holder, superseded) = pool.tenants.hear(tenant);
                let change = superseded.run_until_cancelled(pool.await_change(&holder, terms.limit, outlook));
                let _ = timeout(LONGEST_WAIT, change).await;
            }
        }
        Ok(Vec::new())
    }

    fn hear_plea(self: &Arc<Self>, (name, journal): Subject, plea: Plea) -> Result<Rest, BrokerError> {
        if !self.has_lease() {
            return Err(BrokerError::Unavailable("the broker that keeps the leases has lost NATS".into()));
        }
        let subscription = self.subscription(&name)?;
        if subscription.journal != journal {
            return Err(BrokerError::no_subscription(&name.id));
        }
        let pool = self.pool(&subscription)?;
        Ok(match plea {
            Plea::Lease(tenant, terms) => {
                // A pull ends with its first leases, and they outlast it.
                let holder = if terms.is_stream { pool.tenants.hear(tenant).0 } else { Arc::default() };
                let mut reader = Reader::subscription(self.clone(), name.clone(), None)?;
                if reader.cursor().journal != journal {
                    return Err(BrokerError::no_subscription(&name.id));
                }
                let allotment = self.allot(&pool, (&name, &mut reader), &holder, terms)?;
                Rest::Answer(encode(&(allotment, self.cluster.as_deref().map_or(0, Cluster::following))))
            }
            Plea::Wait(tenant, terms, outlook) => Rest::Wait(pool, tenant, terms, outlook),
            Plea::GiveBack(remainder) => {
                self.take_back(&pool, (&name, journal), remainder)?;
                Rest::Answer(Vec::new())
            }
            Plea::Leave(tenant) => {
                pool.dismiss(tenant);
                Rest::Answer(Vec::new())
            }
            Plea::Acknowledge(leases) => Rest::Sync(self.acknowledge_leases(&name, &leases)?),
            Plea::Renew(leases, time) => Rest::Answer(encode(&self.renew_leases(&name, leases, time)?)),
        })
    }
}
