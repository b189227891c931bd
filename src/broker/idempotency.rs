//! Answering a publish that is sent again under one `Idempotency-Key` as it was answered before.

use foldhash::HashMap;

use super::publish::Published;
use super::{Broker, BrokerError, Publication, clock};
use crate::store::{Entry, Space, Store, StoreError, Timestamp, Uid};

/// A key, which is its publisher's own within a topic, and the request that came with it.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(super) struct Claim {
    key: [u8; 32],
    request: [u8; 32],
    expires: Timestamp,
}

impl Broker {
    pub(super) fn claim(&self, publication: &Publication, body: &[u8], now: Timestamp) -> Option<Claim> {
        let Publication { topic, content_type, id, mapping, headers, publisher, idempotency_key, .. } =
            publication;
        let mut headers: Vec<_> = headers.iter().collect();
        headers.sort_by_key(|(name, _)| name);
        // The expiry is left out: one that is given in seconds differs with each try.
        Some(Claim {
            key: digest(&(publisher, topic, idempotency_key.as_ref()?), &[]),
            request: digest(&(content_type, id, mapping, headers), body),
            expires: now.saturating_add(clock::millis(self.settings.idempotency_window)),
        })
    }
}

fn digest(fields: &impl serde::Serialize, rest: &[u8]) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    serde_json::to_writer(&mut hasher, fields).expect("hashing cannot fail");
    hasher.update(rest).finalize().into()
}

impl Claim {
    /// What was stored for an earlier publish with the key.
    pub(super) fn earlier(&self, store: &dyn Store, now: Timestamp) -> Result<Option<Vec<u8>>, StoreError> {
        store.entry(Space::Answers, &self.key, now)
    }

    pub(super) fn answer_from(&self, earlier: &[u8]) -> Result<Published, BrokerError> {
        let answer = earlier.strip_prefix(&self.request).ok_or_else(|| {
            BrokerError::Unprocessable(
                "the Idempotency-Key was used for a different request to this topic".into(),
            )
        })?;
        let published = serde_json::from_slice(answer)
            .map_err(|error| BrokerError::damaged("the answer for an Idempotency-Key", error))?;
        Ok(Published { is_replayed: true, ..published })
    }
}

/// The keys of one group of writes. The writer decides, so of two tries that race only one is published.
#[derive(Default)]
pub(super) struct Claims(HashMap<[u8; 32], Vec<u8>>);

impl Claims {
    pub(super) fn earlier(
        &self,
        store: &dyn Store,
        claim: &Claim,
        now: Timestamp,
    ) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.get(&claim.key).map_or_else(|| claim.earlier(store, now), |earlier| Ok(Some(earlier.clone())))
    }

    pub(super) fn grant(&mut self, claim: &Claim, published: &Published, repeats: &[(usize, Uid)]) -> Entry {
        let mut value = claim.request.to_vec();
        serde_json::to_writer(&mut value, &published.clone().settled(repeats)).expect("all keys are strings");
        self.0.insert(claim.key, value.clone());
        Entry::set(Space::Answers, claim.key, value).until(claim.expires)
    }
}
