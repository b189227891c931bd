//! Matching events against the subscriptions that other brokers of a cluster index.
//!
//! Those brokers get the graph that is lifted already. Most of their matches change nothing but the match set, so a
//! whole document is sent at once when it is drafted.

use std::cell::Cell;
use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::cluster::{Partition, decode, encode};
use super::drafts::{Drafts, Members};
use super::knowledge::Index;
use super::{Broker, BrokerError};
use crate::lift::LiftErrorKind;
use crate::matcher::Matches;
use crate::store::jetstream::Sequence;
use crate::store::{CANDIDATE, Envelope, Matched, OntologyRevision, Pack, RevisionId};

/// A question takes no further pack once it has this many bytes.
const QUESTION_BYTES: usize = 4 << 20;
/// After a longer question, a thread keeps no memory.
const SHORT_BYTES: usize = 256 << 10;

thread_local! {
    static SCRATCH: Cell<Option<Box<Matches>>> = const { Cell::new(None) };
}

#[derive(Serialize, Deserialize)]
struct Question<Packs> {
    ontology: OntologyRevision,
    basis: Sequence,
    packs: Packs,
    /// An event's place among the packs' members, in rising order; and a topic, unless it is the event's own.
    tries: Vec<(usize, Option<String>)>,
}

/// What one try comes to, before anything is screened.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Found {
    pub(super) numbers: Matched,
    pub(super) failures: Vec<(RevisionId, String)>,
}

/// The tries that a document's drafts have had in this broker's index alone.
#[derive(Default)]
pub(super) struct Deferred {
    partition: Partition,
    /// Each draft, in rising order, with the envelope of each topic that it reaches.
    tries: Vec<(usize, Arc<Envelope>)>,
}

impl Deferred {
    pub(super) fn add(&mut self, index: &Index, draft: usize, envelope: &Arc<Envelope>) {
        self.partition = index.partition;
        self.tries.push((draft, envelope.clone()));
    }
}

impl Broker {
    /// What the other partitions find for the one event of a pack.
    pub(super) fn match_one_elsewhere(&self, index: &Index, pack: Pack) -> Result<Found, BrokerError> {
        Ok(self.match_elsewhere(index.partition, &[pack], vec![(0, None)])?.pop().unwrap_or_default())
    }

    /// Adds the other partitions' matches and failures to drafts. `spared` gets none.
    pub(super) fn complete(
        &self,
        drafts: &mut Drafts,
        Deferred { partition, tries }: Deferred,
        spared: Option<RevisionId>,
    ) -> Result<(), BrokerError> {
        if tries.is_empty() {
            return Ok(());
        }
        let mut failed = HashSet::from_iter(drafts.undecided.iter().map(|it| (it.draft, it.number)));
        let (mut start, mut first, mut tries, mut added) = (0, 0, &tries[..], 0);
        while !tries.is_empty() {
            let (group, count) = next_group(&drafts.packs[start..]);
            let (packs, own) =
                (&mut drafts.packs[start..start + group], tries.partition_point(|it| it.0 < first + count));
            let own = tries.split_off(..own).unwrap_or_default();
            let mut members = Members::default();
            let places = Vec::from_iter(own.iter().map(|(draft, _)| members.find(packs, draft - first)));
            let asked = own.iter().zip(&places).map(|((draft, envelope), (pack, _))| {
                (
                    draft - first,
                    (envelope.topic != packs[*pack].envelope.topic).then(|| envelope.topic.clone()),
                )
            });
            let all = self.match_elsewhere(partition, packs, asked.collect())?;
            for (((draft, envelope), (pack, member)), found) in own.iter().zip(places).zip(all) {
                let is_new = |number| failed.insert((*draft, number));
                drafts.undecided.extend(self.failures(found.failures, (*draft, envelope), is_new));
                let mut numbers =
                    Vec::from_iter(found.numbers.iter().filter(|it| Some(it & !CANDIDATE) != spared));
                self.roster.screen(&mut numbers, envelope, &self.access);
                if numbers.is_empty() {
                    continue;
                }
                added += found.numbers.size();
                let with_them = |known: &Matched| known.iter().chain(numbers.iter().copied()).collect();
                if Arc::ptr_eq(&packs[pack].envelope, envelope) {
                    let matches = with_them(&packs[pack].members()[member].matches);
                    packs[pack].set_matches(member, matches);
                }
                if let Ok(fan) = drafts.fans.binary_search_by_key(draft, |fan| fan.draft)
                    && let Some(matches) = drafts.fans[fan].matches_in(envelope)
                {
                    *matches = with_them(matches);
                }
            }
            if added > self.most_drafted_bytes() {
                return Err(BrokerError::TooLarge(
                    "the events have more matches than one publish may; publish fewer at a time".into(),
                ));
            }
            (start, first) = (start + group, first + count);
        }
        drafts.undecided.sort_by_key(|undecided| undecided.draft);
        Ok(())
    }

    /// Gives one for each try.
    fn match_elsewhere(
        &self,
        own: Partition,
        packs: &[Pack],
        tries: Vec<(usize, Option<String>)>,
    ) -> Result<Vec<Found>, BrokerError> {
        let Some(cluster) = self.cluster.as_ref().filter(|_| !tries.is_empty()) else {
            return Ok(Vec::new());
        };
        let (count, ontology) = (tries.len(), packs[0].envelope.ontology);
        let question = Question { ontology, basis: cluster.index_basis(), packs, tries };
        let mut answers: Vec<Vec<Found>> = cluster.ask_partitions(own, &encode(&question))?;
        if answers.iter().any(|answer| answer.len() != count) {
            return Err(BrokerError::Unavailable("another broker's matches are not those asked for".into()));
        }
        let merge = |at: usize| Found {
            numbers: answers.iter().flat_map(|answer| answer[at].numbers.iter()).collect(),
            failures: answers
                .iter_mut()
                .flat_map(|answer| std::mem::take(&mut answer[at].failures))
                .collect(),
        };
        Ok((0..count).map(merge).collect())
    }

    /// For another broker's call.
    pub(super) fn answer_match(&self, question: &[u8]) -> Result<Vec<Found>, BrokerError> {
        let (partition, Question { ontology, basis, packs, tries }): (Partition, Question<Vec<Pack>>) =
            decode(question)?;
        let (index, count) = (self.knowledge.index(), packs.iter().map(|pack| pack.members().len()).sum());
        if index.partition != partition {
            return Err(BrokerError::Unavailable("its broker has another partition by now".into()));
        }
        if index.ontology != ontology {
            return Err(
                match self.cluster.as_ref().is_some_and(|cluster| cluster.has_changed_since(basis)) {
                    true => BrokerError::Overtaken,
                    false => {
                        BrokerError::Unavailable("its broker was started with other ontology files".into())
                    }
                },
            );
        }
        if !tries.is_sorted_by_key(|(draft, _)| *draft)
            || tries.last().is_some_and(|(draft, _)| *draft >= count)
        {
            return Err(BrokerError::Unavailable("the question names events that it does not hold".into()));
        }
        let (mut members, mut matches) = (Members::default(), SCRATCH.take().unwrap_or_default());
        let (mut event, mut all) = (self.knowledge.mappings().new_event(), Vec::with_capacity(tries.len()));
        for tries in tries.chunk_by(|a, b| a.0 == b.0) {
            let (pack, member) = members.find(&packs, tries[0].0);
            let stored = packs[pack].event(&packs[pack].members()[member]);
            super::events::thaw_into(&stored, &mut event)?;
            for (_, topic) in tries {
                let topic = topic.as_ref().unwrap_or(&stored.topic);
                if event.topic() != Some(topic) {
                    event.set_topic(topic);
                }
                index.matcher.matches(&mut event, &mut matches).map_err(|error| match error.kind() {
                    LiftErrorKind::Unavailable => BrokerError::Unavailable(error.to_string()),
                    _ => BrokerError::Unprocessable(error.to_string()),
                })?;
                if !matches.spent().is_empty() {
                    let envelope = Envelope { topic: topic.clone(), ..Envelope::clone(&stored.envelope) };
                    self.charge_matching(matches.spent(), &envelope);
                }
                all.push(self.found_in(partition, &matches));
            }
        }
        if question.len() <= SHORT_BYTES {
            SCRATCH.set(Some(matches));
        }
        Ok(all)
    }

    /// The caller matches live streams itself, and may not know the latest, nor so who may see what.
    fn found_in(&self, partition: Partition, matches: &Matches) -> Found {
        let listeners = self.listeners.lock();
        let counts = |number: &RevisionId| partition.holds(*number) && !listeners.contains_key(number);
        let failures = matches.failures().iter().filter(|(number, _)| counts(number));
        Found {
            numbers: matches.ids().iter().copied().filter(counts).collect(),
            failures: failures.map(|(number, error)| (*number, error.to_string())).collect(),
        }
    }
}

/// How many of the packs go into one question, and how many events those have.
fn next_group(packs: &[Pack]) -> (usize, usize) {
    let mut bytes = 0;
    let has_room = |pack: &&Pack| {
        let before = bytes;
        bytes += pack.size();
        before < QUESTION_BYTES
    };
    packs
        .iter()
        .take_while(has_room)
        .fold((0, 0), |(group, count), pack| (group + 1, count + pack.members().len()))
}
