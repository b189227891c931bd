//! Which subscriptions' last try failed. In a cluster a courier's broker tells the others, with an entry of its own.

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::backoff::Backoff;
use crate::broker::cluster::{MemberId, member_key, split_member_key};
use crate::broker::{Broker, BrokerError, clock};
use crate::store::{Entry, Record, RevisionId, Space, Timestamp};

/// The kind of such an entry.
pub(in crate::broker) const RETRY: u8 = b'R';

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Retry {
    pub(super) tries: u32,
    pub(super) next_try: Timestamp,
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
        let retry = backoff.map(|Backoff { tries, next_try }| Retry {
            tries,
            next_try: clock::now() + clock::millis(next_try.saturating_duration_since(Instant::now())),
        });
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
