//! The durable log, behind one trait.
//!
//! A store has one kind of write, the atomic [`Record`]. Everything that it answers (subscriptions,
//! sightings, journals, topics, entries) is a fold over the records so far, so a back end needs nothing but
//! an ordered, durable append.

mod entry;
mod event;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
pub(crate) mod jetstream;
mod matched;
mod members;
mod pack;
mod record;
mod sqlite;
mod uid;
pub(crate) mod wire;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use entry::{Entry, Space, StoredEntry};
pub(crate) use event::{Cause, Envelope, ReportSubject, StoredEvent, Summary, TopicMark, Trail, Via, Visit};
pub(crate) use matched::Matched;
pub(crate) use pack::{NewEvent, Pack, Packer};
pub(crate) use record::{
    CANDIDATE, Change, Discard, Failure, LANES, LAST_MATCH, MatchSet, Name, NewRevision, OntologyRevision,
    Position, Progress, Record, Revision, RevisionId, Sighting, StoredSubscription, Timestamp, Version,
    member_lane, revision_of, withheld_lane,
};
#[cfg(feature = "cli")]
pub(crate) use sqlite::{Contents, Inspection, NewBackup, copy_stopped};
pub(crate) use sqlite::{SqliteStore, has_store};
pub(crate) use uid::Uid;

/// Every method may block. There is one writer at a time, and any number of readers, who see a
/// record only once it is durable.
pub(crate) trait Store: Send + Sync {
    /// A random number, fixed when the store was made, by which cursors know it.
    fn identity(&self) -> u64;

    /// The position of the last event, or 0.
    fn head(&self) -> Position;

    /// The room that it takes on disk, if that can be told.
    fn bytes(&self) -> Option<u64>;

    /// The position up to which journals may have forgotten their entries. No event is left there, unless a slice holds it.
    fn floor(&self) -> Result<Position, StoreError>;

    /// Makes the records durable, in order; their events' positions follow [`Store::head`].
    /// [Transient](Record::is_transient) ones may be lost in a crash, but no position is given out twice.
    ///
    /// After [`StoreError::Full`] none was written. After any other error nobody knows which of them survive
    /// a restart (though each is whole or absent), so the caller must not append again.
    fn append(&self, records: &[Record]) -> Result<(), StoreError>;

    /// Fails for good once the store has met damage, or a failure that no append reported. It never blocks.
    fn check(&self) -> Result<(), StoreError>;

    /// Whether what room is left should go to writes that let events be discarded. It never blocks.
    fn is_full(&self) -> bool;

    /// For the writer: a short try at ceasing to be full.
    fn make_room(&self) -> Result<(), StoreError>;

    /// A consistent copy in a file with no name, or none if `go_on` said no. It waits for any that is being made.
    fn backup(&self, go_on: &dyn Fn() -> bool) -> Result<Option<std::fs::File>, StoreError>;

    /// The event at a position, unless it is gone.
    fn event(&self, position: Position) -> Result<Option<Arc<StoredEvent>>, StoreError>;

    /// In log order. The copies that routes put in [mailboxes](crate::graph::topic::is_mailbox) are not among them.
    fn visits(&self, uid: Uid) -> Result<Vec<Visit>, StoreError>;

    /// The first copy of an event that is kept, and that `is_wanted`.
    fn event_by_uid(
        &self,
        uid: Uid,
        is_wanted: &dyn Fn(&StoredEvent) -> bool,
    ) -> Result<Option<Arc<StoredEvent>>, StoreError> {
        for visit in self.visits(uid)? {
            if let Some(event) = self.event(visit.position)?.filter(|event| is_wanted(event)) {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// The first `limit` events after a position that were made of an event, less the copies that routes made of them.
    fn effects(&self, cause: Uid, after: Position, limit: usize) -> Result<Vec<Position>, StoreError>;

    /// The first `limit` events after a position, without their bodies.
    fn summaries(&self, after: Position, limit: usize) -> Result<Vec<Summary>, StoreError>;

    /// The last `limit` events before a position, latest first.
    fn summaries_before(&self, before: Position, limit: usize) -> Result<Vec<Summary>, StoreError>;

    /// Whether a discard with these times would forget any sighting or entry, or give back space.
    fn has_stale(&self, sightings_before: Timestamp, now: Timestamp) -> Result<bool, StoreError>;

    fn entry(&self, space: Space, key: &[u8], now: Timestamp) -> Result<Option<Vec<u8>>, StoreError>;

    /// The first `limit` entries whose keys are `from` or later, in the order of their bytes.
    fn entries(
        &self,
        space: Space,
        from: &[u8],
        limit: usize,
        now: Timestamp,
    ) -> Result<Vec<StoredEntry>, StoreError>;

    /// The first `limit` keys in a range, in order. Those of expired entries may be among them.
    fn keys(&self, space: Space, range: Range<&[u8]>, limit: usize) -> Result<Vec<Vec<u8>>, StoreError>;

    /// The first `limit` positions in `range` whose match sets name the revision, in log order.
    fn journal(
        &self,
        revision: RevisionId,
        range: Range<Position>,
        limit: usize,
    ) -> Result<Vec<Position>, StoreError>;

    /// How many positions [`Store::journal`] would give with no limit.
    fn journal_len(&self, revision: RevisionId, range: Range<Position>) -> Result<u64, StoreError>;

    /// [`Store::journal_len`] for many revisions, each named once, in one pass over the journals.
    fn journal_lens(&self, spans: &[(RevisionId, Range<Position>)]) -> Result<Vec<u64>, StoreError>;

    /// The last sighting of each (topic, id). For the writer: it waits for an append in progress.
    fn sightings(&self, keys: &[(&str, &str)]) -> Result<Vec<Option<Sighting>>, StoreError>;

    /// The subscription that each name stands for now.
    fn subscriptions(&self, names: &[&Name]) -> Result<Vec<Option<StoredSubscription>>, StoreError>;

    /// An owner's subscriptions whose ids come after `after`, in the order of their ids' bytes.
    fn list_subscriptions(
        &self,
        owner: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<StoredSubscription>, StoreError>;

    /// The subscription that a revision belongs to, as it is now.
    fn subscription_of(&self, revision: RevisionId) -> Result<Option<StoredSubscription>, StoreError>;

    /// Shows `visit` the [number](Revision::number), owner and definition of each revision in force.
    fn revisions_in_force(&self, visit: &mut dyn FnMut(RevisionId, &str, &str)) -> Result<(), StoreError>;

    /// The highest revision number that any record has named, or 0.
    fn last_revision(&self) -> Result<RevisionId, StoreError>;

    /// The replaced revisions of a journal that were in force at some position after `after`,
    /// oldest first.
    fn replaced_revisions(&self, journal: RevisionId, after: Position) -> Result<Vec<Revision>, StoreError>;

    /// The journals that have a replaced revision with candidates after the decided position.
    fn undecided_journals(&self) -> Result<Vec<RevisionId>, StoreError>;

    /// The journal that a number in a match set belongs to, if any, and the position up to which it is
    /// acknowledged or, for candidates, decided.
    fn journal_of(&self, number: RevisionId) -> Result<Option<(RevisionId, Position)>, StoreError>;

    fn ontology(&self, revision: OntologyRevision) -> Result<Option<String>, StoreError>;

    /// Whether anything was published to the topic or below it.
    fn has_topic(&self, topic: &str) -> Result<bool, StoreError>;

    /// The topics one level below `topic` that come after `after`, in the order of their bytes.
    fn subtopics(&self, topic: &str, after: &str, limit: usize) -> Result<Vec<String>, StoreError>;
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("cannot keep data in {}: {cause}", path.display())]
    Folder { path: PathBuf, cause: std::io::Error },
    #[error("another broker is using the data folder {}", .0.display())]
    InUse(PathBuf),
    #[error(
        "the data folder {} has format {found}, and this version of Triplewire reads formats up to {known}",
        path.display()
    )]
    NewerFormat { path: PathBuf, found: u32, known: u32 },
    #[error("{} is not a Triplewire store", .0.display())]
    NotAStore(PathBuf),
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error("{} is damaged: {fault}. {remedy}", path.display())]
    DamagedFile { path: PathBuf, fault: String, remedy: &'static str },
    #[error("cannot {action} the store in {}: {cause}", path.display())]
    Disk { action: &'static str, path: PathBuf, cause: std::io::Error },
    #[error("the disk of {} is full", .0.display())]
    Full(PathBuf),
    #[error("NATS: {0}")]
    Nats(String),
    #[error("this broker cannot follow its cluster's log: {0}")]
    Unfollowed(String),
    #[error("SQLite: {0}")]
    Sqlite(#[from] rusqlite::Error),
}
