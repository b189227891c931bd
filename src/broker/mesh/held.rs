//! The journals of parcels that wait for a range of absent brokers. A parcel is kept as it was signed, and is not read.

use std::sync::Arc;

use super::OWNER;
use crate::broker::writer::{Derived, Write};
use crate::broker::{Broker, BrokerError, Publication, clock};
use crate::lift::Event;
use crate::store::{Envelope, Matched, NewEvent, Packer, RevisionId, StoredSubscription, Uid};

/// Where they are kept. No subscription but their own is given them.
const TOPIC: &str = "/mesh";
const MEDIA_TYPE: &str = "application/vnd.triplewire.parcel";
/// What a journal's id has before its range.
const HELD: &str = "mesh-held-";
const MOST_JOURNALS: usize = 1 << 20;
/// A batch or two.
const NEARLY_DONE: u64 = 512;

/// A range, and the places of the parcels that it is owed.
pub(crate) struct Holding {
    pub(crate) range: String,
    pub(crate) parcels: Vec<usize>,
}

impl Broker {
    /// It waits for the sync. A parcel is stored once, however many ranges are owed it. `parcel` gives its id and bytes.
    pub(crate) fn hold_for_ranges(
        self: &Arc<Self>,
        holdings: &[Holding],
        parcel: impl Fn(usize) -> (Option<String>, Vec<u8>),
    ) -> Result<(), BrokerError> {
        self.writer.check_room()?;
        let _holding = self.mesh.holding.read();
        let mut owed = std::collections::BTreeMap::<usize, Vec<RevisionId>>::new();
        for Holding { range, parcels } in holdings {
            let journal = self.mesh_journal(&format!("{HELD}{range}"), range)?;
            parcels.iter().for_each(|at| owed.entry(*at).or_default().push(journal));
        }
        let (time, graph) = (clock::now(), self.graph_of_nothing()?);
        let envelope = Arc::new(Envelope {
            topic: TOPIC.into(),
            time,
            publisher: Some(OWNER.into()),
            content_type: MEDIA_TYPE.into(),
            ontology: self.knowledge.index().ontology,
            ..Envelope::default()
        });
        let mut packer = Packer::new(owed.len());
        for (count, (at, mut journals)) in owed.into_iter().enumerate() {
            journals.sort_unstable();
            journals.dedup();
            let (uid, matches) = (Uid::generate_for(time, count), Matched::of(&mut journals));
            let (id, body) = &parcel(at);
            packer.push(
                &envelope,
                NewEvent { uid, id: id.as_deref(), graph: &graph, body, fingerprint: [0; 32], matches },
            );
        }
        let bytes = packer.size();
        let derived = packer.finish().into_iter().map(|pack| Derived { pack, follows: None }).collect();
        self.writer.write(Write { derived, bytes, ..Write::default() }).wait()
    }

    fn graph_of_nothing(&self) -> Result<Vec<u8>, BrokerError> {
        let verbatim = Publication { topic: TOPIC.into(), is_verbatim: true, ..Publication::default() };
        let (mappings, mut event, mut graph) = (self.knowledge.mappings(), Event::default(), Vec::new());
        let read = mappings.read(&verbatim.document(b"", 0)).and_then(|batch| batch.lift(0, &mut event));
        read.map_err(|error| BrokerError::Lift { place: String::new(), error })?;
        event.freeze(&mut graph);
        Ok(graph)
    }

    fn range_journals(&self) -> Result<Vec<(String, StoredSubscription)>, BrokerError> {
        let journals = match self.roster.count(OWNER) {
            // That of what leaves.
            1 => Vec::new(),
            _ => self.subscriptions(OWNER, HELD, MOST_JOURNALS)?,
        };
        let with_range =
            |journal: StoredSubscription| Some((journal.name.id.strip_prefix(HELD)?.to_owned(), journal));
        Ok(journals.into_iter().filter_map(with_range).collect())
    }

    /// Each range that has a journal, with the number of parcels in it.
    pub(crate) fn held_for_ranges(&self) -> Result<Vec<(String, u64)>, BrokerError> {
        self.range_journals()?
            .into_iter()
            .map(|(range, journal)| Ok((range, self.backlog(&journal)?)))
            .collect()
    }

    /// Each range that has parcels waiting, and whether the last of them are being taken.
    pub(crate) fn range_queues(&self) -> Result<Vec<(String, bool)>, BrokerError> {
        let mut queues = Vec::new();
        for (range, journal) in self.range_journals()? {
            if self.delivery.is_retrying(journal.journal) {
                queues.push((range, false));
            } else if let backlog @ 1.. = self.backlog(&journal)? {
                queues.push((range, backlog <= NEARLY_DONE));
            }
        }
        Ok(queues)
    }

    /// Deletes the journals that are done, and gives the number of parcels in the others.
    pub(crate) fn sweep_held(&self) -> Result<u64, BrokerError> {
        let (waiting, done) = self.survey_held()?;
        if !done.is_empty() {
            let _alone = self.mesh.holding.write();
            self.unsubscribe(OWNER, &self.survey_held()?.1)?;
        }
        Ok(waiting)
    }

    /// One that has given a parcel up is not done while that could be sent again.
    fn survey_held(&self) -> Result<(u64, Vec<String>), BrokerError> {
        let (mut waiting, mut done) = (0, Vec::new());
        let since = clock::now().saturating_sub(clock::millis(self.settings.journal_limit));
        for (_, journal) in self.range_journals()? {
            let (backlog, is_recent) =
                (self.backlog(&journal)?, journal.last_error.as_ref().is_some_and(|it| it.time > since));
            waiting += backlog;
            if backlog == 0 && !(is_recent && self.has_given_up(journal.journal)?) {
                done.push(journal.name.id);
            }
        }
        Ok((waiting, done))
    }
}
