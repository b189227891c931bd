use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::store::jetstream::testing::Logged;
use crate::store::{
    Cause, Change, Discard, Envelope, MatchSet, Matched, NewEvent, NewRevision, Packer, ReportSubject,
    TopicMark, Version, Via,
};

enum BackEnd {
    Embedded(Option<Box<SqliteStore>>, tempfile::TempDir),
    JetStream(Box<Logged>),
}

impl BackEnd {
    fn embedded() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::Embedded(Some(SqliteStore::open(folder.path()).unwrap().into()), folder)
    }

    fn write(&mut self, record: Record) {
        match self {
            Self::Embedded(..) => self.append(&[record]).unwrap(),
            Self::JetStream(logged) => logged.append(&record),
        }
    }

    fn reopen(&mut self) {
        match self {
            Self::Embedded(store, folder) => {
                *store = None;
                *store = Some(SqliteStore::open(folder.path()).unwrap().into());
            }
            Self::JetStream(logged) => logged.reopen(),
        }
    }

    /// For a look at its tables.
    fn sqlite(&self) -> Option<&SqliteStore> {
        if let Self::Embedded(store, _) = self { store.as_deref() } else { None }
    }
}

impl std::ops::Deref for BackEnd {
    type Target = dyn Store;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Embedded(store, _) => store.as_deref().unwrap(),
            Self::JetStream(logged) => logged.view(),
        }
    }
}

/// The tests that are not listed here are about SQLite's own files and transactions.
macro_rules! on_both_back_ends {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            use super::{BackEnd, Logged};

            #[test]
            fn embedded() {
                super::$case(BackEnd::embedded);
            }

            #[test]
            fn jetstream() {
                super::$case(|| BackEnd::JetStream(Logged::new().into()));
            }
        }
    )+};
}

on_both_back_ends! {
    journals_agree_with_a_scan_of_the_log_across_restarts_and_rebuilds,
    every_field_of_an_event_and_a_sighting_comes_back,
    a_deleted_subscription_s_number_is_not_given_out_again,
    a_journal_names_a_discarded_event_even_after_a_restart,
    uids_agree_with_a_scan_of_the_log_and_go_once_nothing_needs_them,
    packs_agree_with_a_list_of_events_as_some_are_discarded,
    shared_contents_stay_until_the_last_copy_goes_and_visits_outlast_them,
}

/// An event with what else a store is told of it.
#[derive(Clone)]
struct Written {
    event: StoredEvent,
    matches: MatchSet,
}

fn envelope() -> Envelope {
    Envelope { topic: "/t".into(), time: 1, content_type: "text/plain".into(), ..Envelope::default() }
}

fn event(position: Position, matches: MatchSet) -> Written {
    let (uid, id, envelope) = (Uid::generate(1), position.to_string(), Arc::new(envelope()));
    Written {
        event: StoredEvent { position, uid, id, envelope, body: "".into(), graph: "g".into() },
        matches,
    }
}

/// The events are neighbours. One whose id is its uid gets its position as its fingerprint.
fn record(events: impl IntoIterator<Item = Written>) -> Record {
    let (mut packer, mut last, mut first) = (Packer::new(9), None::<Arc<Envelope>>, None);
    for Written { event, matches } in events {
        let envelope = last.take().filter(|last| *last == event.envelope).unwrap_or(event.envelope.clone());
        let (id, fingerprint) =
            (Some(&*event.id).filter(|id| *id != event.uid.to_string()), [event.position as u8; 32]);
        packer.push(
            last.insert(envelope),
            NewEvent { id, fingerprint, ..NewEvent::again(&event, matches.into()) },
        );
        first.get_or_insert(event.position);
    }
    let mut next = first.unwrap();
    let place = |mut pack: crate::store::Pack| {
        (pack.first, next) = (next, next + pack.members().len() as u64);
        Arc::new(pack)
    };
    Record { events: packer.finish().into_iter().map(place).collect(), ..Record::default() }
}

/// Revisions at the edges of slots, of blocks and of the bitmaps' 32-bit halves.
const REVISIONS: [RevisionId; 9] = [1, 2, 15, 16, 1023, 1024, 70_000, (1 << 32) - 1, 1 << 32];

fn random_matches(random: &mut StdRng) -> MatchSet {
    let mut matches: MatchSet = (REVISIONS.iter().zip(1..))
        .filter(|(_, rarity)| random.random_ratio(1, rarity * rarity))
        .map(|(r, _)| *r)
        .collect();
    if random.random_ratio(1, 1500) {
        matches.insert_range(1000..100_000);
    }
    matches
}

fn assert_journals_agree(store: &BackEnd, log: &[Written], random: &mut StdRng) {
    let (mut spans, mut lens) = (Vec::new(), Vec::new());
    for revision in REVISIONS {
        let bound = store.head() + 3;
        let range = match random.random_range(0..3) {
            0 => 0..Position::MAX,
            _ => random.random_range(0..bound)..random.random_range(0..bound),
        };
        let limit = [1, 7, 5000, usize::MAX][random.random_range(0..4)];
        let scanned: Vec<Position> = (log.iter())
            .filter(|it| range.contains(&it.event.position) && it.matches.contains(revision))
            .map(|it| it.event.position)
            .collect();
        assert_eq!(store.journal_len(revision, range.clone()).unwrap(), scanned.len() as u64);
        let found = store.journal(revision, range.clone(), limit).unwrap();
        assert_eq!(found, scanned[..limit.min(scanned.len())], "revision {revision} in {range:?}");
        spans.push((revision, range));
        lens.push(scanned.len() as u64);
    }
    assert_eq!(store.journal_lens(&spans).unwrap(), lens, "{spans:?}");
}

fn journals_agree_with_a_scan_of_the_log_across_restarts_and_rebuilds(open: fn() -> BackEnd) {
    for seed in 0..2 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut store = open();
        let mut log: Vec<Written> = Vec::new();
        for step in 0..24 {
            let count = if step == 10 { 9000 } else { [1, 30, 900][random.random_range(0..3)] };
            let events: Vec<_> =
                (1..=count).map(|n| event(store.head() + n, random_matches(random))).collect();
            log.extend(events.clone());
            store.write(record(events));
            assert_journals_agree(&store, &log, random);

            if let Some(store) = store.sqlite().filter(|_| step % 12 == 11) {
                store
                    .writer
                    .lock()
                    .connection
                    .execute_batch("DELETE FROM journals; UPDATE store SET indexed = 0")
                    .unwrap();
            }
            if step % 4 == 3 {
                store.reopen();
                assert_journals_agree(&store, &log, random);
            }
        }
        if let Some(store) = store.sqlite() {
            let indexed: Position =
                store.read_one("SELECT indexed FROM store", [], |row| row.get(0)).unwrap().unwrap();
            assert!(store.head() - indexed <= 4096, "the tail stays within one segment");
        }
    }
}

fn every_field_of_an_event_and_a_sighting_comes_back(open: fn() -> BackEnd) {
    let mut store = open();
    let envelope = Arc::new(Envelope {
        expires: Some(9),
        publisher: Some("ops".into()),
        origin: Some("peer".into()),
        hops: 3,
        via: Some(Box::new(Via { revision: 5, id: "r".into(), from: "/s".into(), label: None })),
        cause: Some(Box::new(Cause {
            position: 7,
            report: Some(ReportSubject { owner: "ops".into(), topic: "/u".into() }),
            ..Cause::outside(Uid::generate(0), 2)
        })),
        headers: vec![("a".into(), "\"é\n".into()), ("a".into(), String::new())],
        mapping: Some("cap".into()),
        ontology: -5,
        ..envelope()
    });
    let Written { event, matches } = event(1, [4, 1 << 40].into_iter().collect());
    let full = StoredEvent { envelope, body: vec![0, 255].into(), graph: vec![1, 2].into(), ..event };
    let versions = [1, 2].map(|n| Version { fingerprint: [n; 32], uid: Uid::generate(n.into()) }).to_vec();
    let sighting = Sighting { topic: "/t".into(), id: "1".into(), time: 8, versions };
    let written =
        Record { sightings: vec![sighting.clone()], ..record([Written { event: full.clone(), matches }]) };
    store.write(written);

    store.reopen();
    assert_eq!(store.event(1).unwrap().as_deref(), Some(&full));
    assert_eq!(store.event_by_uid(full.uid, &|_| true).unwrap().as_deref(), Some(&full));
    assert_eq!(store.sightings(&[("/t", "1"), ("/u", "1")]).unwrap(), [Some(sighting), None]);
}

#[test]
fn a_failed_append_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(folder.path()).unwrap();
    let twice = [1, 1].map(|position| record([event(position, [7].into_iter().collect())]));
    assert!(store.append(&twice).is_err());
    assert_eq!((store.head(), store.event(1).unwrap()), (0, None));
    assert_eq!(store.journal_len(7, 0..9).unwrap(), 0);
}

fn a_deleted_subscription_s_number_is_not_given_out_again(open: fn() -> BackEnd) {
    let mut store = open();
    let name = Name { owner: "ops".into(), id: "a".into() };
    let revision = |id| NewRevision { id, definition: "{}".into(), has_candidates: false };
    let changes = vec![
        Change::Create { name, revision: revision(4), since: None },
        Change::Replace { journal: 4, revision: revision(9) },
        Change::Delete { journal: 4 },
    ];
    store.write(Record { changes, ..Record::default() });

    store.reopen();
    assert_eq!(store.last_revision().unwrap(), 9);
    store.revisions_in_force(&mut |revision, _, _| panic!("revision {revision} is still in force")).unwrap();
}

#[test]
fn commits_are_synced() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(folder.path()).unwrap();
    let level: u8 =
        store.writer.lock().connection.pragma_query_value(None, "synchronous", |row| row.get(0)).unwrap();
    assert_eq!(level, 2, "FULL");
}

fn a_journal_names_a_discarded_event_even_after_a_restart(open: fn() -> BackEnd) {
    let mut store = open();
    store.write(record((1..=3).map(|position| event(position, [7].into_iter().collect()))));
    let discard = Discard { events: vec![2], ..Discard::default() };
    store.write(Record { discard: Some(discard), ..Record::default() });
    store.reopen();
    assert_eq!(store.event(2).unwrap(), None);
    assert_eq!(store.journal(7, 0..9, 9).unwrap(), [1, 2, 3]);
    assert_eq!(store.last_revision().unwrap(), 7);
}

#[test]
fn discarding_shrinks_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let size = || std::fs::metadata(folder.path().join("triplewire.db")).unwrap().len();
    let large = |position| {
        let mut written = event(position, MatchSet::new());
        written.event.body = vec![7; 100_000].into();
        written
    };
    SqliteStore::open(folder.path()).unwrap().append(&[record((1..=40).map(large))]).unwrap();
    let full = size();
    let discard = Discard { events: (1..=40).collect(), floor: 40, ..Discard::default() };
    let record = Record { discard: Some(discard), ..Record::default() };
    SqliteStore::open(folder.path()).unwrap().append(&[record]).unwrap();
    assert!(size() < full / 3, "{} of {full} bytes are left", size());
}

#[test]
fn what_a_crash_left_in_the_write_ahead_log_is_written_again_at_start_up() {
    let [running, crashed, reopened] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let copy = |from: &tempfile::TempDir, to: &tempfile::TempDir, file| {
        std::fs::copy(from.path().join(file), to.path().join(file)).unwrap();
    };
    let store = SqliteStore::open(running.path()).unwrap();
    store.append(&[record([event(1, MatchSet::new())])]).unwrap();
    copy(&running, &crashed, "triplewire.db");
    copy(&running, &crashed, "triplewire.db-wal");
    copy(&running, &crashed, "triplewire.db-mark");

    let _recovered = SqliteStore::open(crashed.path()).unwrap();
    copy(&crashed, &reopened, "triplewire.db");
    assert_eq!(SqliteStore::open(reopened.path()).unwrap().head(), 1);
}

fn uids_agree_with_a_scan_of_the_log_and_go_once_nothing_needs_them(open: fn() -> BackEnd) {
    let random = &mut StdRng::seed_from_u64(1);
    let mut store = open();
    let mut log = Vec::new();
    for count in [1, 700, 3, 40] {
        let event = |index| {
            let mut written = event(store.head() + 1 + index as u64, MatchSet::new());
            written.event.uid = Uid::generate_for(random.random_range(1..4), index);
            if index % 2 == 0 {
                written.event.id = written.event.uid.to_string();
            }
            written
        };
        let events: Vec<_> = (0..count).map(event).collect();
        log.extend(events.iter().map(|it| it.event.clone()).zip([true, false].into_iter().cycle()));
        store.write(record(events));
    }
    for (event, is_generated) in &log {
        assert_eq!(store.event_by_uid(event.uid, &|_| true).unwrap().as_deref(), Some(event));
        let version = Version { fingerprint: [event.position as u8; 32], uid: event.uid };
        let id = event.uid.to_string();
        let seen = store.sightings(&[("/t", &id), ("/u", &id)]).unwrap();
        let is_repeat = seen.iter().map(|seen| seen.as_ref().is_some_and(|seen| seen.versions == [version]));
        assert_eq!(is_repeat.collect::<Vec<_>>(), [*is_generated, false]);
    }
    assert_eq!(store.event_by_uid(Uid::generate(2), &|_| true).unwrap(), None);

    for (events, now, is_kept) in [((2..=store.head()).collect(), 20, true), (vec![1], 40, false)] {
        assert!(store.has_stale(now - 10, now).unwrap());
        let discard = Discard { events, sightings_before: now - 10, now, ..Discard::default() };
        store.write(Record { discard: Some(discard), ..Record::default() });
        assert!(!store.has_stale(now - 10, now).unwrap());
        assert_eq!(store.event_by_uid(log[0].0.uid, &|_| true).unwrap().is_some(), is_kept);
    }
    assert!(!store.has_stale(Timestamp::MAX, 0).unwrap());
}

fn packs_agree_with_a_list_of_events_as_some_are_discarded(open: fn() -> BackEnd) {
    let random = &mut StdRng::seed_from_u64(1);
    let mut store = open();
    let mut kept: Vec<Written> = Vec::new();
    for step in 0..30 {
        let (head, count) = (store.head(), [1, 5, 300][random.random_range(0..3)]);
        let events = (1..=count).map(|n| {
            let mut written = event(head + n, (0..random.random_range(0..3)).collect());
            let size = if random.random_ratio(1, 90) { 20_000 } else { random.random_range(0..200) };
            written.event.body = vec![n as u8; size].into();
            Arc::make_mut(&mut written.event.envelope).hops = random.random_ratio(1, 60).into();
            written
        });
        let events: Vec<_> = events.collect();
        kept.extend(events.clone());
        store.write(record(events));

        // Some of these are gone already.
        let (start, share) = (random.random_range(0..store.head()), [0.1, 0.9, 1.0][step % 3]);
        let events: Vec<_> =
            (start..store.head().min(start + 200)).filter(|_| random.random_bool(share)).collect();
        kept.retain(|it| !events.contains(&it.event.position));
        store.write(Record { discard: Some(Discard { events, ..Discard::default() }), ..Record::default() });
        if step % 10 == 4 {
            store.reopen();
        }

        let stored = (0..store.head() + 2).filter_map(|position| store.event(position).unwrap());
        assert!(stored.map(Arc::unwrap_or_clone).eq(kept.iter().map(|it| it.event.clone())), "step {step}");
        let (bound, limit) = (random.random_range(0..store.head() + 2), random.random_range(1..200));
        let read = |it: &Summary| (it.position, it.bytes, it.matches.len());
        let listed =
            kept.iter().map(|it| (it.event.position, it.event.body.len() as u64 + 1, it.matches.len()));
        let (after, before) =
            (store.summaries(bound, limit).unwrap(), store.summaries_before(bound, limit).unwrap());
        assert!(after.iter().map(read).eq(listed.clone().filter(|it| it.0 > bound).take(limit)));
        assert!(before.iter().map(read).eq(listed.rev().filter(|it| it.0 < bound).take(limit)));
    }
}

fn shared_contents_stay_until_the_last_copy_goes_and_visits_outlast_them(open: fn() -> BackEnd) {
    let mut store = open();
    let Written { event, matches } = event(1, MatchSet::new());
    let event = StoredEvent { body: vec![7; 5000].into(), ..event };
    let mut written = record([Written { event: event.clone(), matches }]);
    let (original, mut packer, topics) = (written.events[0].clone(), Packer::new(2), ["/t", "/u", "/v"]);
    for topic in &topics[1..] {
        let via = Some(Box::new(Via { revision: 1, id: "r".into(), from: "/t".into(), label: None }));
        let envelope = Arc::new(Envelope { topic: (*topic).into(), via, ..envelope() });
        packer.copy(&envelope, &original, &original.members()[0], Matched::default());
    }
    for (mut copy, first) in packer.finish().into_iter().zip(2..) {
        copy.first = first;
        written.events.push(Arc::new(copy));
    }
    store.write(written);

    let assert_shared = |store: &BackEnd, count: u32| {
        if let Some(store) = store.sqlite() {
            assert_eq!(
                store.read_one("SELECT count(*) FROM shared", [], |row| row.get(0)).unwrap(),
                Some(count)
            );
        }
    };
    for position in 1..=3 {
        assert_shared(&store, 1);
        assert_eq!(store.event(3).unwrap().unwrap().body, event.body);
        let discard = Some(Discard { events: vec![position], ..Discard::default() });
        store.write(Record { discard, ..Record::default() });
    }
    assert_shared(&store, 0);
    let visited = Vec::from_iter(store.visits(event.uid).unwrap().iter().map(|visit| visit.topic));
    assert_eq!(visited, topics.map(TopicMark::of));
}
