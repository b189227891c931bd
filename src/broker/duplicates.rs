//! Telling a repeat of an event from a new version of it.

use foldhash::HashMap;

use super::writer::Draft;
use crate::store::{Sighting, Store, StoreError, Timestamp, Uid, Version};

/// How long after its last sighting an id is remembered: seven days.
pub(super) const WINDOW: Timestamp = 7 * 24 * 3600 * 1000;

/// What is known of the ids in one group of publishes, as the publishes before have left it.
pub(super) struct Sightings<'a>(HashMap<(&'a str, &'a str), Sighting>);

impl<'a> Sightings<'a> {
    pub(super) fn load(
        store: &dyn Store,
        drafts: impl Iterator<Item = &'a Draft>,
    ) -> Result<Self, StoreError> {
        let keys: Vec<_> = drafts.filter(|draft| draft.has_own_id).map(key).collect();
        let found = if keys.is_empty() { Vec::new() } else { store.sightings(&keys)? };
        Ok(Self(keys.into_iter().zip(found).filter_map(|(key, found)| Some((key, found?))).collect()))
    }

    /// Judges one publish: for each draft, the uid of the version that it repeats, if it does.
    pub(super) fn judge(&mut self, drafts: &'a [Draft]) -> (Vec<Option<Uid>>, Vec<Sighting>) {
        let mut order: Vec<usize> = (0..drafts.len()).filter(|&at| drafts[at].has_own_id).collect();
        order.sort_by_key(|&at| key(&drafts[at]));
        let mut repeats = vec![None; drafts.len()];
        let mut sightings = Vec::new();
        for same_id in order.chunk_by(|&a, &b| key(&drafts[a]) == key(&drafts[b])) {
            let first = &drafts[same_id[0]];
            let time = first.event.time;
            let known = self.0.remove(&key(first)).filter(|known| time - known.time < WINDOW);
            let given = same_id
                .iter()
                .map(|&at| Version { fingerprint: drafts[at].fingerprint, uid: drafts[at].event.uid });
            let (uids, versions) =
                settle(&known.map_or_else(Vec::new, |known| known.versions), given.collect());
            for (&at, uid) in same_id.iter().zip(uids) {
                repeats[at] = (uid != drafts[at].event.uid).then_some(uid);
            }
            let sighting =
                Sighting { topic: first.event.topic.clone(), id: first.event.id.clone(), time, versions };
            self.0.insert(key(first), sighting.clone());
            sightings.push(sighting);
        }
        (repeats, sightings)
    }
}

fn key(draft: &Draft) -> (&str, &str) {
    (&draft.event.topic, &draft.event.id)
}

/// Gives the uid that stands for each of one id's `given` versions, and the versions to remember.
///
/// A version repeats the one before it, or is new: going back to an older body is a change. But a
/// feed may hold an id twice with different content, and posting it again must not flip between
/// them, so a publish whose versions are the known ones' ending is a repeat as a whole.
fn settle(known: &[Version], given: Vec<Version>) -> (Vec<Uid>, Vec<Version>) {
    let same = |a: &Version, b: &Version| a.fingerprint == b.fingerprint;
    let runs: Vec<&[Version]> = given.chunk_by(same).collect();
    let mut versions: Vec<Version> = runs.iter().map(|run| run[0]).collect();
    let ending = &known[known.len().saturating_sub(versions.len())..];
    let is_repeat = ending.len() == versions.len() && ending.iter().zip(&versions).all(|(a, b)| same(a, b));
    if is_repeat {
        versions.copy_from_slice(ending);
    } else if let Some(current) = known.last().filter(|current| same(current, &versions[0])) {
        versions[0] = *current;
    }
    let uids =
        runs.iter().zip(&versions).flat_map(|(run, version)| run.iter().map(|_| version.uid)).collect();
    (uids, if is_repeat { known.to_vec() } else { versions })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Publishes each word, a letter being a body, and gives the words with new versions in capitals.
    fn publish(words: &str) -> String {
        let mut known = Vec::new();
        let judged = words.split(' ').map(|word| {
            let given: Vec<_> =
                word.bytes().map(|body| Version { fingerprint: [body; 32], uid: Uid::generate(0) }).collect();
            let uids;
            (uids, known) = settle(&known, given.clone());
            let is_new = given.iter().zip(uids).map(|(version, uid)| version.uid == uid);
            word.chars().zip(is_new).map(|(c, new)| if new { c.to_ascii_uppercase() } else { c }).collect()
        });
        judged.collect::<Vec<String>>().join(" ")
    }

    #[test]
    fn repeats_are_told_from_changes() {
        for expected in ["A a B A", "Aa aa", "AB ab b ab", "AB AC ac", "A aB ab", "AB A", "ABbA abba"] {
            assert_eq!(publish(&expected.to_lowercase()), expected);
        }
    }
}
