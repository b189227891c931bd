//! Telling a repeat of an event from a new version of it.

use foldhash::HashMap;

use super::drafts::{Drafts, Members};
use crate::graph::topic::{is_mailbox, is_metadata};
use crate::store::{Pack, Sighting, Store, StoreError, Timestamp, Uid, Version};

/// How long after its last sighting an id is remembered: seven days.
pub(super) const WINDOW: Timestamp = 7 * 24 * 3600 * 1000;

/// A topic and an id.
type Key<'a> = (&'a str, &'a str);

/// What is known of the ids in one group of publishes, as the publishes before have left it.
pub(super) struct Sightings<'a> {
    known: HashMap<Key<'a>, Sighting>,
    /// [`Drafts::lapsed_before`] of the publish that is being judged.
    pub(super) lapsed_before: Option<Timestamp>,
}

/// What one publish was found to be.
#[derive(Default)]
pub(super) struct Judged {
    /// The drafts that are repeats, in order, each with the uid of the version that it repeats.
    pub(super) repeats: Vec<(usize, Uid)>,
    pub(super) seen: Vec<Sighting>,
}

impl<'a> Sightings<'a> {
    pub(super) fn load(store: &dyn Store, all: impl Iterator<Item = &'a Drafts>) -> Result<Self, StoreError> {
        let mut keys = Vec::new();
        for Drafts { packs, fans, .. } in all {
            keys.extend(named(packs).map(|draft| draft.key));
            let mut members = Members::default();
            for fan in fans {
                let (pack, member) = members.find(packs, fan.draft);
                let Some(id) = packs[pack].own_id(&packs[pack].members()[member]) else { continue };
                keys.extend(fan.topics().filter(|topic| !is_mailbox(topic)).map(|topic| (topic, id)));
            }
        }
        let found = if keys.is_empty() { Vec::new() } else { store.sightings(&keys)? };
        let known = keys.into_iter().zip(found).filter_map(|(key, found)| Some((key, found?))).collect();
        Ok(Self { known, lapsed_before: None })
    }

    /// Judges the events of one document.
    pub(super) fn judge(&mut self, packs: &'a [Pack]) -> Judged {
        let mut drafts: Vec<_> = named(packs).collect();
        drafts.sort_by_key(|draft| draft.key);
        let mut judged = Judged::default();
        for same_id in drafts.chunk_by(|a, b| a.key == b.key) {
            let given = same_id.iter().map(|draft| draft.version).collect();
            let uids = self.sight(same_id[0].key, same_id[0].time, given, &mut judged.seen);
            let settled = same_id.iter().zip(uids).filter(|(draft, uid)| draft.version.uid != *uid);
            judged.repeats.extend(settled.map(|(draft, uid)| (draft.place, uid)));
        }
        judged.repeats.sort_unstable_by_key(|(place, _)| *place);
        judged
    }

    pub(super) fn latest(&self, key: Key<'a>) -> Option<Version> {
        self.known.get(&key)?.versions.last().copied()
    }

    /// The id's next version is new, whatever it holds.
    pub(super) fn forget(&mut self, key: Key<'a>) {
        self.known.remove(&key);
    }

    /// The uid of the version that an event repeats, if it does.
    pub(super) fn judge_one(
        &mut self,
        key: Key<'a>,
        time: Timestamp,
        version: Version,
        seen: &mut Vec<Sighting>,
    ) -> Option<Uid> {
        self.sight(key, time, vec![version], seen).pop().filter(|uid| *uid != version.uid)
    }

    fn sight(
        &mut self,
        key: Key<'a>,
        time: Timestamp,
        given: Vec<Version>,
        seen: &mut Vec<Sighting>,
    ) -> Vec<Uid> {
        let has_lapsed =
            |version: &Version| self.lapsed_before.is_some_and(|limit| version.uid.time() < limit);
        let is_live = |known: &Sighting| {
            time.saturating_sub(known.time) < WINDOW && !known.versions.last().is_some_and(has_lapsed)
        };
        let known = self.known.remove(&key).filter(is_live);
        let (uids, versions) = settle(&known.map_or_else(Vec::new, |known| known.versions), given);
        let sighting = Sighting { topic: key.0.to_owned(), id: key.1.to_owned(), time, versions };
        self.known.insert(key, sighting.clone());
        seen.push(sighting);
        uids
    }
}

/// A draft whose id is its publisher's. A generated one cannot have been seen before, and a mailbox keeps repeats.
struct Named<'a> {
    place: usize,
    key: Key<'a>,
    time: Timestamp,
    version: Version,
}

fn named(packs: &[Pack]) -> impl Iterator<Item = Named<'_>> {
    let members = packs.iter().flat_map(|pack| pack.members().iter().map(move |member| (pack, member)));
    members.enumerate().filter_map(|(place, (pack, member))| {
        Some(Named {
            place,
            key: (
                &pack.envelope.topic,
                pack.own_id(member)
                    .filter(|_| !is_mailbox(&pack.envelope.topic) && !is_metadata(&pack.envelope.topic))?,
            ),
            time: pack.envelope.time,
            version: Version { fingerprint: member.fingerprint, uid: member.uid },
        })
    })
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
    fn a_version_that_has_lapsed_is_new_again_however_often_it_was_repeated() {
        let mut sightings = Sightings { known: HashMap::default(), lapsed_before: None };
        let are_new = [0, 20, 40, 60, 80].map(|time| {
            sightings.lapsed_before = Some(time - 50);
            let version = Version { fingerprint: [1; 32], uid: Uid::generate(time) };
            sightings.judge_one(("/t", "e"), time, version, &mut Vec::new()).is_none()
        });
        assert_eq!(are_new, [true, false, false, true, false]);
    }

    #[test]
    fn repeats_are_told_from_changes() {
        for expected in ["A a B A", "Aa aa", "AB ab b ab", "AB AC ac", "A aB ab", "AB A", "ABbA abba"] {
            assert_eq!(publish(&expected.to_lowercase()), expected);
        }
    }
}
