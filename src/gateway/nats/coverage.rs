//! Which of a destination's subjects are a stream's. The store remembers them, so that a stream that is away is waited
//! for, even after a restart.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::link::Link;
use super::{streams, subject};
use crate::broker::Broker;
use crate::gateway::address::Server;
use crate::gateway::inlet::here;

/// A new stream is noticed this late. Until then it stores the messages without acknowledging them.
const FRESH: Duration = Duration::from_secs(5);
const MOST_NOTE_BYTES: usize = 64 << 10;

pub(super) struct Coverage {
    /// It takes every subject of the destination.
    filter: String,
    /// The id of its note, which no source can have.
    note: String,
    /// The streams' own filters, and when the server was last asked.
    known: Mutex<Option<(Instant, BTreeSet<String>)>>,
}

impl Coverage {
    pub(super) fn new(server: &Server, filter: String) -> Self {
        let login = &server.login;
        let account = [&login.user, &login.token, &login.credentials, &login.certificate];
        let digest = blake3::hash(format!("{:?}", (&server.name, account, &filter)).as_bytes());
        Self { filter, note: format!("to nats {}", &digest.to_hex()[..32]), known: Mutex::default() }
    }

    /// For each subject, whether a stream takes it or once did.
    pub(super) async fn of(
        &self,
        subjects: &[&str],
        link: &Link,
        broker: &Arc<Broker>,
    ) -> Result<Vec<bool>, String> {
        let test = |filters: &BTreeSet<String>| -> Vec<bool> {
            subjects.iter().map(|it| filters.iter().any(|filter| subject::covers(filter, it))).collect()
        };
        let known = self.known.lock().as_ref().map(|(since, filters)| (since.elapsed(), test(filters)));
        if let Some((age, covered)) = known
            && (age < FRESH || !covered.contains(&false))
        {
            return Ok(covered);
        }
        let filters = self.learn(link, broker).await?;
        let covered = test(&filters);
        *self.known.lock() = Some((Instant::now(), filters));
        Ok(covered)
    }

    async fn learn(&self, link: &Link, broker: &Arc<Broker>) -> Result<BTreeSet<String>, String> {
        let found = streams::overlapping(link, &self.filter).await?;
        let (broker, id) = (broker.clone(), self.note.clone());
        let remember = move || {
            let before = broker.source_note(&id).map_err(here)?.unwrap_or_default();
            let mut filters: BTreeSet<_> =
                String::from_utf8_lossy(&before).lines().map(str::to_owned).collect();
            filters.extend(
                found.into_iter().flat_map(|it| it.subjects).filter(|it| subject::check_filter(it).is_ok()),
            );
            let note: String = filters.iter().flat_map(|filter| [filter.as_str(), "\n"]).collect();
            if note.len() > MOST_NOTE_BYTES {
                return Err("its streams have too many subjects to keep track of; set `jetstream`".to_owned());
            }
            Ok((filters, (note.as_bytes() != before).then(|| broker.set_source_note(&id, note.into()))))
        };
        let (filters, commit) =
            tokio::task::spawn_blocking(remember).await.map_err(|error| error.to_string())??;
        if let Some(commit) = commit {
            commit.synced().await.map_err(here)?;
        }
        Ok(filters)
    }
}
