//! What a poller keeps in its note.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fetch::Validators;
use crate::gateway::inlet::Inlet;
use crate::store::Timestamp;

/// The broker forgets an id seven days after it last saw it, so an unchanged document is shown to it this often.
const REFRESH: Timestamp = 24 * 60 * 60 * 1000;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Memory {
    /// A digest of what is read, and how. The next four hold only while that stays the same.
    reading: u64,
    pub(super) validators: Validators,
    /// The last that was published or reported.
    pub(super) version: Option<u64>,
    /// When it last was.
    pub(super) read_at: Timestamp,
    /// From `Retry-After`.
    pub(super) not_before: Option<Timestamp>,
    /// The entries of an index that have been dealt with, the last seen last.
    pub(super) seen: Vec<u64>,
    pub(super) waiting: Vec<Link>,
}

/// One that is yet to be fetched.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) url: String,
    pub(super) tries: u32,
    pub(super) due: Timestamp,
}

impl Memory {
    /// Whether the document is to be asked for and published, changed or not.
    pub(super) fn needs_whole(&self, now: Timestamp) -> bool {
        self.version.is_none() || !(0..REFRESH).contains(&(now - self.read_at))
    }

    pub(super) fn pause(&self, now: Timestamp) -> Duration {
        Duration::from_millis(self.not_before.map_or(0, |time| (time - now).clamp(0, REFRESH).unsigned_abs()))
    }
}

pub(super) struct Kept<'a> {
    pub(super) memory: Memory,
    saved: Memory,
    inlet: &'a Inlet,
}

impl<'a> Kept<'a> {
    pub(super) async fn load(inlet: &'a Inlet, reading: u64) -> Result<Self, String> {
        // A source of another kind may have had this id.
        let saved: Memory = serde_json::from_slice(&inlet.note().await?).unwrap_or_default();
        let memory = match saved.clone() {
            same if same.reading == reading => same,
            Memory { seen, waiting, .. } => Memory { reading, seen, waiting, ..Memory::default() },
        };
        Ok(Self { memory, saved, inlet })
    }

    /// A poll that finds nothing new writes nothing.
    pub(super) async fn save(&mut self) -> Result<(), String> {
        if self.memory != self.saved {
            self.inlet.set_note(serde_json::to_vec(&self.memory).expect("all keys are strings")).await?;
            self.saved.clone_from(&self.memory);
        }
        Ok(())
    }
}

pub(super) fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> u64 {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(part.as_ref()).update(&[0]);
    }
    u64::from_le_bytes(*hasher.finalize().as_bytes().first_chunk().expect("it has 32 bytes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_note_is_still_read() {
        let stored = serde_json::json!({
            "reading": 1, "validators": {"etag": "e", "last_modified": "m"}, "version": 2, "read_at": 3, "not_before": 4,
            "seen": [7], "waiting": [{"url": "http://a.example/", "tries": 5, "due": 6}],
        });
        assert_eq!(serde_json::json!(Memory::deserialize(&stored).unwrap()), stored);
    }

    #[test]
    fn a_document_is_read_whole_at_first_each_day_and_when_the_clock_goes_back() {
        assert!(Memory::default().needs_whole(1));
        let memory = Memory { version: Some(1), read_at: 1000, ..Memory::default() };
        let needs = [999, 1000, 999 + REFRESH, 1000 + REFRESH].map(|now| memory.needs_whole(now));
        assert_eq!(needs, [true, false, false, true]);
    }
}
