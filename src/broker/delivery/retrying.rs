//! Which subscriptions' last try failed. In a cluster a courier's broker tells the others, with an entry of its own.
//! Couriers start anew there whenever a broker comes or goes, so the wait is kept with the subscription too.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::backoff::Backoff;
use crate::broker::cluster::{MemberId, member_key, split_member_key};
use crate::broker::{Broker, BrokerError, clock};
use crate::store::{Entry, Position, Record, RevisionId, Space, StoredSubscription, Timestamp, Uid};

/// The kind of such an entry.
pub(in crate::broker) const RETRY: u8 = b'R';
/// In a subscription's own space.
const WAIT: &[u8] = b"dw";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Retry {
    pub(super) tries: u32,
    pub(super) next_try: Timestamp,
}

impl Retry {
    fn of(Backoff { tries, next_try }: Backoff) -> Self {
        let wait = next_try.saturating_duration_since(Instant::now());
        Self { tries, next_try: clock::now() + clock::millis(wait) }
    }

    fn to_backoff(self) -> Backoff {
        let wait = self.next_try.saturating_sub(clock::now()).try_into().unwrap_or(0);
        Backoff { tries: self.tries, next_try: Instant::now() + Duration::from_millis(wait) }
    }
}

/// An event's uid, and why its last try failed.
pub(super) type LastError = (Uid, String);

/// It holds until the subscription is replaced, or acknowledged past `settled`.
#[derive(Serialize, Deserialize)]
struct Wait {
    retry: Retry,
    revision: RevisionId,
    settled: Position,
    last_error: LastError,
}

pub(super) fn wait_removal(journal: RevisionId) -> Entry {
    Entry::remove(Space::Journal(journal), WAIT)
}

/// By journal.
#[derive(Default)]
pub(super) struct Retrying {
    own: Mutex<HashMap<RevisionId, Retry>>,
    elsewhere: Mutex<HashMap<RevisionId, (MemberId, Retry)>>,
}

impl Retrying {
    pub(super) fn get(&self, journal: RevisionId) -> Option<Retry> {
        let own = self.own.lock().get(&journal).copied();
        own.or_else(|| self.elsewhere.lock().get(&journal).map(|(_, retry)| *retry))
    }
}

impl Broker {
    /// This does not block.
    pub(super) fn set_retrying(&self, journal: RevisionId, backoff: Option<Backoff>) {
        let retry = backoff.map(Retry::of);
        let mut own = self.delivery.retrying.own.lock();
        match retry {
            Some(retry) => own.insert(journal, retry),
            None => own.remove(&journal),
        };
        self.delivery.meters.retrying.set(own.len() as i64);
        drop(own);
        if let Some(cluster) = &self.cluster {
            let key = member_key(cluster.me, RETRY, &journal.to_be_bytes());
            let value = retry.map(|retry| serde_json::json!(retry).to_string().into_bytes());
            let entries = vec![Entry { space: Space::Members, key, value, expires: None }];
            drop(self.writer.submit(Record { entries, ..Record::default() }));
        }
    }

    /// For the subscription's next courier in a cluster. This does not block.
    pub(super) fn keep_wait(
        &self,
        subscription: &StoredSubscription,
        settled: Position,
        backoff: Backoff,
        (uid, cause): (Uid, &str),
    ) {
        if self.is_clustered() {
            let (retry, revision) = (Retry::of(backoff), subscription.revision.id);
            let wait = serde_json::json!(Wait { retry, revision, settled, last_error: (uid, cause.into()) });
            let entry = Entry::set(Space::Journal(subscription.journal), WAIT, wait.to_string());
            drop(
                self.writer
                    .submit(Record { entries: vec![entry.until(retry.next_try)], ..Record::default() }),
            );
        }
    }

    /// This does not block.
    pub(super) fn forget_wait(&self, journal: RevisionId) {
        if self.is_clustered() {
            drop(self.writer.submit(Record { entries: vec![wait_removal(journal)], ..Record::default() }));
        }
    }

    /// What an earlier courier had not waited out.
    pub(super) fn kept_wait(
        &self,
        subscription: &StoredSubscription,
    ) -> Result<Option<(Backoff, LastError)>, BrokerError> {
        if !self.is_clustered() {
            return Ok(None);
        }
        let stored = self.store.entry(Space::Journal(subscription.journal), WAIT, clock::now())?;
        let wait = stored.map(|stored| serde_json::from_slice::<Wait>(&stored)).transpose();
        let holds = |wait: &Wait| {
            wait.revision == subscription.revision.id && subscription.acknowledged.position <= wait.settled
        };
        let wait = wait.map_err(|error| BrokerError::damaged("a subscription's wait", error))?;
        Ok(wait.filter(holds).map(|wait| (wait.retry.to_backoff(), wait.last_error)))
    }

    pub(in crate::broker) fn follow_retry(
        &self,
        member: MemberId,
        journal: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), BrokerError> {
        if self.cluster.as_ref().is_some_and(|cluster| cluster.me == member) {
            return Ok(());
        }
        let damaged = |cause: &dyn std::fmt::Display| BrokerError::damaged("a subscription's retries", cause);
        let journal = RevisionId::from_be_bytes(journal.try_into().map_err(|error| damaged(&error))?);
        let mut elsewhere = self.delivery.retrying.elsewhere.lock();
        match value.map(serde_json::from_slice).transpose().map_err(|error| damaged(&error))? {
            Some(retry) => elsewhere.insert(journal, (member, retry)),
            // Its next broker may have spoken first.
            None if elsewhere.get(&journal).is_some_and(|(by, _)| *by != member) => None,
            None => elsewhere.remove(&journal),
        };
        Ok(())
    }

    /// From a cluster's view.
    pub(in crate::broker) fn load_retries(&self) -> Result<(), BrokerError> {
        for entry in self.store.entries(Space::Members, &[], usize::MAX, 0)? {
            if let Some((member, RETRY, journal)) = split_member_key(&entry.key) {
                self.follow_retry(member, journal, Some(&entry.value))?;
            }
        }
        Ok(())
    }
}
