//! `once`: whether a match is news.

use super::keys::{Arrival, Digest, digests};
use super::memory::Memory;
use crate::matcher::Answer;
use crate::pattern::{Once, Pattern};
use crate::support::time::millis;

/// The first byte of a key's row.
const PREFIX: u8 = b'o';

/// A key's last notification.
#[derive(Clone, Copy, PartialEq)]
struct Notified {
    position: u64,
    time: i64,
    bindings: Digest,
}

impl Notified {
    fn to_bytes(self) -> Vec<u8> {
        [&self.position.to_be_bytes()[..], &self.time.to_be_bytes(), &self.bindings].concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (position, rest) = bytes.split_first_chunk()?;
        let (time, bindings) = rest.split_first_chunk()?;
        let (position, time) = (u64::from_be_bytes(*position), i64::from_be_bytes(*time));
        Some(Self { position, time, bindings: bindings.try_into().ok()? })
    }
}

/// What `once` makes of a match.
#[derive(Debug, Default)]
pub(super) struct Sighting {
    pub(super) is_news: bool,
    /// Rows to set, each with the time until which it silences its key.
    rows: Vec<(Vec<u8>, Vec<u8>, i64)>,
}

impl Sighting {
    pub(super) fn note(&self, memory: &mut impl Memory) {
        self.rows.iter().cloned().for_each(|(key, value, until)| memory.set(key, value, Some(until)));
    }
}

/// The inner error is why a query gave no answer. `answer` is the match's, if it is known.
pub(super) fn sight<M: Memory>(
    (once, pattern): (&Once, &Pattern),
    arrival: &mut Arrival<'_>,
    answer: Option<&Answer>,
    memory: &mut M,
) -> Result<Result<Sighting, String>, M::Error> {
    let asked = arrival.keys(&once.key).and_then(|keys| {
        let bindings = match answer {
            _ if !once.on_change => Vec::new(),
            Some(Answer::Rows(bindings)) => digests(&bindings.rows),
            _ => digests(&arrival.rows(pattern)?),
        };
        Ok((digests(&keys), blake3::hash(bindings.as_flattened()).into()))
    });
    match asked {
        Ok((keys, bindings)) => {
            let this = Notified { position: arrival.position, time: arrival.time, bindings };
            judge(once, &keys, this, memory).map(Ok)
        }
        Err(cause) => Ok(Err(cause)),
    }
}

/// A match with no key is always let in, and one that is about several things if any of them is news.
fn judge<M: Memory>(
    once: &Once,
    keys: &[Digest],
    this: Notified,
    memory: &mut M,
) -> Result<Sighting, M::Error> {
    let silent_until = |last: &Notified| last.time.saturating_add(millis(once.max_age));
    let is_repeated = |last: &Notified| {
        this.time < silent_until(last) && (!once.on_change || last.bindings == this.bindings)
    };
    let (mut is_news, mut rows) = (keys.is_empty(), Vec::new());
    for names in keys.chunks(if once.chain { usize::MAX } else { 1 }) {
        let known = names.iter().map(|name| last(name, memory)).collect::<Result<Vec<_>, _>>()?;
        let repeated = known.iter().flatten().copied().max_by_key(|last| last.position).filter(is_repeated);
        is_news |= repeated.is_none();
        // A repeat teaches its new names, so that the next link of a chain finds one.
        let last = repeated.unwrap_or(this);
        for (name, _) in names.iter().zip(known).filter(|(_, known)| *known != Some(last)) {
            rows.push((row_key(name), last.to_bytes(), silent_until(&last)));
        }
    }
    Ok(Sighting { is_news, rows })
}

fn last<M: Memory>(key: &Digest, memory: &mut M) -> Result<Option<Notified>, M::Error> {
    let stored = memory.get(&row_key(key))?;
    stored
        .map(|value| Notified::from_bytes(&value).ok_or_else(|| memory.damaged("a key of `once`")))
        .transpose()
}

fn row_key(key: &Digest) -> Vec<u8> {
    [&[PREFIX][..], key].concat()
}
