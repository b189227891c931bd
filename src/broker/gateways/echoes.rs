//! The marks of messages that cannot carry them. They wait in the store, since in a cluster another broker may run the
//! source that hears the message.

use super::Outgoing;
use crate::broker::writer::Commit;
use crate::broker::{Broker, BrokerError, clock};
use crate::store::{Entry, Record, Space, StoredEntry, Timestamp};

/// An echo that never comes must not take the place of a like message for long.
const PATIENCE: Timestamp = 10 * 60 * 1000;

/// Each is a source's id, what that source will know the message by, and the message.
pub(crate) fn echoes<'a>(all: impl Iterator<Item = (&'a str, &'a [u8], &'a Outgoing)>) -> Vec<Entry> {
    let until = clock::now() + PATIENCE;
    let entries = all.map(|(source, likeness, message)| {
        let key = [&prefix(source, likeness)[..], &message.uid.0].concat();
        Entry::set(Space::Broker, key, message.mark.clone()).until(until)
    });
    entries.collect()
}

impl Broker {
    pub(crate) fn expect_echoes(&self, entries: Vec<Entry>) -> Commit {
        self.writer.submit(Record { entries, ..Record::default() })
    }

    /// The first that is expected, and is not among the keys of those `heard`. Its value is its mark.
    pub(super) fn echo(
        &self,
        source: &str,
        likeness: &[u8],
        heard: &[Vec<u8>],
    ) -> Result<Option<StoredEntry>, BrokerError> {
        let prefix = prefix(source, likeness);
        let latest = heard.iter().rfind(|key| key.starts_with(&prefix));
        let from = latest.map_or_else(|| prefix.clone(), |key| [key, &[0][..]].concat());
        let found = self.store.entries(Space::Broker, &from, 1, clock::now())?;
        Ok(found.into_iter().find(|entry| entry.key.starts_with(&prefix)))
    }

    pub(crate) fn forget_echoes(&self, heard: Vec<Vec<u8>>) -> Commit {
        let entries = heard.into_iter().map(|key| Entry::remove(Space::Broker, key)).collect();
        self.writer.submit(Record { entries, ..Record::default() })
    }
}

fn prefix(source: &str, likeness: &[u8]) -> Vec<u8> {
    [b"echo ", source.as_bytes(), b" ", &blake3::hash(likeness).as_bytes()[..16]].concat()
}
