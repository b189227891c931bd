//! Unions of summaries, remembered, since most are asked for again unchanged.

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::matcher::{Summary, SummaryDigest};

/// By the digests of the parts, with whether it was used since the last sweep. Tables may share one.
#[derive(Default)]
pub(crate) struct Unions(Mutex<HashMap<Vec<SummaryDigest>, (Summary, bool)>>);

impl Unions {
    pub(super) fn of<'a>(&self, parts: impl Iterator<Item = &'a Summary>) -> Summary {
        let mut parts = Vec::from_iter(parts.filter(|part| !part.is_empty()));
        parts.sort_unstable_by_key(|part| part.digest());
        parts.dedup_by_key(|part| part.digest());
        if parts.len() < 2 {
            return parts.pop().cloned().unwrap_or_default();
        }
        let key = Vec::from_iter(parts.iter().map(|part| part.digest()));
        if let Some((union, is_used)) = self.0.lock().get_mut(&key) {
            *is_used = true;
            return union.clone();
        }
        let union = Summary::union(&Vec::from_iter(parts.into_iter().cloned()));
        self.0.lock().insert(key, (union.clone(), true));
        union
    }

    /// Forgets those that were not used since the last call.
    pub(crate) fn sweep(&self) {
        self.0.lock().retain(|_, (_, is_used)| std::mem::take(is_used));
    }
}
