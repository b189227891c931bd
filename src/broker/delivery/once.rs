//! Deciding, in log order, which candidates of a subscription with `once` enter its journal.

use foldhash::HashMap;
use oxrdf::Term;

use super::control::suppressed_entry;
use crate::broker::reports::{Report, Stage};
use crate::broker::subscriptions::stored_pattern;
use crate::broker::{Broker, BrokerError, clock};
use crate::matcher::{self, Answer};
use crate::pattern::{Once, Pattern};
use crate::store::{
    Entry, Failure, MatchSet, Name, Position, Record, RevisionId, Space, StoredEvent, Timestamp,
};

/// How many candidates one write decides at most, and how many keys or bytes of failed events end it early.
const PAGE: usize = 256;
const PAGE_KEYS: usize = 16 << 10;
const PAGE_BYTES: usize = 4 << 20;
/// The first byte of a key's entry in its subscription's space.
const KEY_PREFIX: u8 = b'o';

type Digest = [u8; 32];
type Row = Vec<Option<Term>>;

/// A key's last notification.
#[derive(Clone, Copy, PartialEq)]
struct Notified {
    position: Position,
    time: Timestamp,
    bindings: Digest,
}

impl Notified {
    fn to_bytes(self) -> Vec<u8> {
        [&self.position.to_be_bytes()[..], &self.time.to_be_bytes(), &self.bindings].concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (position, rest) = bytes.split_first_chunk()?;
        let (time, bindings) = rest.split_first_chunk()?;
        let (position, time) = (Position::from_be_bytes(*position), Timestamp::from_be_bytes(*time));
        Some(Self { position, time, bindings: bindings.try_into().ok()? })
    }
}

/// The keys of one subscription, with the changes that are not written yet.
struct Memory<'a> {
    broker: &'a Broker,
    journal: RevisionId,
    changed: HashMap<Digest, (Notified, Timestamp)>,
}

impl Broker {
    /// The position that a read should find decided, unless no subscription has `once`. This does not block.
    pub(crate) fn decision_horizon(&self) -> Option<Position> {
        self.roster.due.has_candidates().then(|| self.store.head())
    }

    pub(crate) fn is_decided(&self, name: &Name, through: Position) -> Result<bool, BrokerError> {
        let subscription = self.subscription(name)?;
        let after = subscription.decided.max(self.store.floor()?);
        Ok(self.candidates(&self.revisions(&subscription, after)?, after, through, 1)?.is_empty())
    }

    /// Decides a page of candidates, and says whether there may be more.
    pub(super) fn decide(&self, journal: RevisionId) -> Result<bool, BrokerError> {
        // Retention must not see a candidate as decided, and miss that it was let in.
        let _keeping = self.keeping.read();
        let head = self.store.head();
        let Some(subscription) = &self.store.subscription_of(journal)? else { return Ok(false) };
        let after = subscription.decided.max(self.store.floor()?);
        let revisions = self.revisions(subscription, after)?;
        let candidates = self.candidates(&revisions, after, head, PAGE)?;
        if candidates.is_empty() {
            return Ok(false);
        }

        let mut memory = Memory { broker: self, journal, changed: HashMap::default() };
        let (mut record, mut failed, mut suppressed) = (Record::default(), Vec::new(), 0);
        let (mut decided, mut failed_bytes, now) = (after, 0, clock::now());
        'page: for run in candidates.chunk_by(|a, b| a.1 == b.1) {
            let revision = &revisions[run[0].1];
            let pattern = stored_pattern(revision.id, &revision.definition)?;
            for &(position, _) in run {
                if memory.changed.len() >= PAGE_KEYS || failed_bytes >= PAGE_BYTES {
                    break 'page;
                }
                decided = position;
                // One that is gone or forbidden silences no key. It is let in, so that its reader is told of the gap.
                if let Some(event) = self.store.event(position)?.filter(|event| !event.has_expired(now))
                    && self.access.may_see(&subscription.name.owner, &event)
                    && let Some(once) = pattern.once()
                {
                    match self.keys(once, &pattern, &event)? {
                        Ok((keys, this)) if !memory.admits(once, &keys, this)? => {
                            suppressed += 1;
                            continue;
                        }
                        Ok(_) => {}
                        Err(cause) => {
                            let detail = format!(
                                "`once` could not tell if this is a repeat, and let it through: {cause}"
                            );
                            record.failures.push((
                                revision.id,
                                Failure { uid: event.uid, time: now, detail: detail.clone() },
                            ));
                            failed_bytes += event.size();
                            failed.push((event, detail));
                        }
                    }
                }
                record.additions.push((revision.id, position));
            }
        }
        let has_more = candidates.len() == PAGE || candidates.last().is_some_and(|(last, _)| decided < *last);
        record.decided.push((journal, if has_more { decided } else { head }));
        record.entries = memory.entries();
        if suppressed > 0 {
            record.entries.push(suppressed_entry(journal, self.suppressed_count(journal)? + suppressed));
        }
        let reports: Vec<_> = failed
            .iter()
            .map(|(event, detail)| Report { subscription, event, stage: Stage::Once, detail })
            .collect();
        self.submit_with_reports(record, &reports)?.wait()?;
        self.delivery.meters.suppressed.inc_by(suppressed);

        // Readers stop at the first undecided candidate, and watch the revision that is current now.
        let current = self.store.subscription_of(journal)?.map(|current| current.revision.id);
        self.wakeups.wake([&MatchSet::from_iter(current)]);
        Ok(has_more)
    }

    /// An event's keys and what they would remember of it, or why a query gave no answer.
    fn keys(
        &self,
        once: &Once,
        pattern: &Pattern,
        stored: &StoredEvent,
    ) -> Result<Result<(Vec<Digest>, Notified), String>, BrokerError> {
        let (mut event, ontology) = self.thaw(stored)?;
        let budget = self.settings.step_budget;
        let mut rows = |pattern| match matcher::answer_within(pattern, &mut event, &ontology, budget) {
            Ok(Answer::Rows(bindings)) => Ok(bindings.rows),
            Ok(_) => Ok(Vec::new()),
            Err(cause) => Err(cause.to_string()),
        };
        Ok(rows(&once.key).and_then(|keys| {
            let bindings = if once.on_change { rows(pattern)? } else { Vec::new() };
            let keys = digests(keys.iter().filter(|row| is_key(row)));
            let bindings = blake3::hash(digests(bindings.iter()).as_flattened()).into();
            Ok((keys, Notified { position: stored.position, time: stored.time, bindings }))
        }))
    }
}

impl Memory<'_> {
    /// A match with no key is always let in, and one that is about several things if any of them is news.
    fn admits(&mut self, once: &Once, keys: &[Digest], this: Notified) -> Result<bool, BrokerError> {
        let max_age = clock::millis(once.max_age);
        // Age goes by the events' times, so a key must stay for as long as a candidate can wait to be decided.
        let life = max_age.saturating_add(clock::millis(self.broker.settings.journal_limit));
        let is_repeated = |last: &Notified| {
            this.time < last.time.saturating_add(max_age)
                && (!once.on_change || last.bindings == this.bindings)
        };
        let mut is_news = keys.is_empty();
        for names in keys.chunks(if once.chain { usize::MAX } else { 1 }) {
            let known = names.iter().map(|name| self.last(name, this.time)).collect::<Result<Vec<_>, _>>()?;
            let repeated =
                known.iter().flatten().copied().max_by_key(|last| last.position).filter(is_repeated);
            is_news |= repeated.is_none();
            // A repeat teaches its new names, so that the next link of a chain finds one.
            let last = repeated.unwrap_or(this);
            for (name, _) in names.iter().zip(known).filter(|(_, known)| *known != Some(last)) {
                self.changed.insert(*name, (last, last.time.saturating_add(life)));
            }
        }
        Ok(is_news)
    }

    fn last(&self, key: &Digest, time: Timestamp) -> Result<Option<Notified>, BrokerError> {
        if let Some((notified, _)) = self.changed.get(key) {
            return Ok(Some(*notified));
        }
        let Some(value) = self.broker.store.entry(Space::Journal(self.journal), &entry_key(key), time)?
        else {
            return Ok(None);
        };
        let read = Notified::from_bytes(&value);
        read.map(Some).ok_or_else(|| BrokerError::damaged("a key of `once`", "it has the wrong length"))
    }

    fn entries(self) -> Vec<Entry> {
        let entry = |(key, (notified, expires)): (Digest, (Notified, Timestamp))| {
            Entry::set(Space::Journal(self.journal), entry_key(&key), notified.to_bytes()).until(expires)
        };
        self.changed.into_iter().map(entry).collect()
    }
}

fn entry_key(key: &Digest) -> Vec<u8> {
    [&[KEY_PREFIX][..], key].concat()
}

/// A blank node's label means nothing outside its event.
fn is_key(row: &Row) -> bool {
    row.iter().any(Option::is_some) && !row.iter().flatten().any(Term::is_blank_node)
}

/// The set of rows, by their values' text alone: one format's number is another's string.
fn digests<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<Digest> {
    let digest = |row: &Row| {
        let mut hasher = blake3::Hasher::new();
        for term in row {
            let text = match term {
                Some(Term::NamedNode(iri)) => Some(iri.as_str()),
                Some(Term::Literal(literal)) => Some(literal.value()),
                Some(Term::BlankNode(_)) | None => None,
            };
            hasher.update(&text.map_or(u64::MAX, |text| text.len() as u64).to_be_bytes());
            hasher.update(text.unwrap_or_default().as_bytes());
        }
        Digest::from(hasher.finalize())
    };
    let mut digests: Vec<_> = rows.map(digest).collect();
    digests.sort_unstable();
    digests.dedup();
    digests
}
