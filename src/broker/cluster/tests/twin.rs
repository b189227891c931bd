//! A view against the store of a broker on its own, given the same writes.

use std::path::Path;
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::broker::cluster::Membership;
use crate::broker::drafts::{Drafts, Undecided};
use crate::broker::writer::{Derived, Write};
use crate::broker::{Broker, Settings, tests};
use crate::lift::Mappings;
use crate::store::jetstream::testing::TestNats;
use crate::store::{
    Change, Discard, Entry, Envelope, Matched, NewEvent, NewRevision, Pack, Packer, Position, Progress,
    Record, RevisionId, Space, Store, Uid,
};

const TOPICS: [&str; 3] = ["/a", "/a/b", "/c"];
const IDS: [&str; 4] = ["w", "x", "y", "z"];
const STEPS: RevisionId = 60;

fn join(nats: &TestNats, data: &Path) -> (Arc<Broker>, Membership) {
    let shared = nats.open(data);
    nats.runtime.block_on(async {
        let mut membership = Membership::new(shared, nats.settings.clone()).unwrap();
        let (view, cluster) = membership.parts();
        let broker =
            Broker::open(view, Some(cluster), Arc::default(), Mappings::default(), Settings::default());
        let broker = Arc::new(broker.unwrap());
        membership.join(&broker, std::iter::empty()).await.unwrap();
        (broker, membership)
    })
}

fn packs(random: &mut StdRng, step: RevisionId) -> Vec<Pack> {
    let topic = (*TOPICS.choose(random).unwrap()).to_owned();
    let expires = random.random_bool(0.2).then_some(i64::MAX);
    let envelope = Arc::new(Envelope {
        topic,
        time: step as i64,
        expires,
        hops: random.random(),
        ..Envelope::default()
    });
    let mut packer = Packer::new(1);
    for _ in 0..*[1, 3, 150].choose(random).unwrap() {
        // The largest take several messages.
        let size = if random.random_ratio(1, 900) { 700_000 } else { random.random_range(0..40) };
        let (body, id) =
            (vec![random.random(); size], IDS.choose(random).copied().filter(|_| random.random_bool(0.3)));
        let matches = Matched::of(&mut Vec::from_iter((1..step).filter(|_| random.random_bool(0.2))));
        let (mut uid, fingerprint) = (Uid(random.random()), [random.random_range(0..2); 32]);
        uid.0[..8].copy_from_slice(&(step << 16).to_be_bytes());
        packer.push(&envelope, NewEvent { uid, id, graph: b"g", body: &body, fingerprint, matches });
    }
    packer.finish()
}

/// It depends only on `step`, which is also the number of any revision that it makes, and on what the store has.
fn write(seed: u64, step: RevisionId, store: &dyn Store) -> Write {
    let random = &mut StdRng::seed_from_u64(seed << 32 | step);
    let (head, mut record) = (store.head(), Record::default());
    let name = tests::name(IDS.choose(random).unwrap());
    let definition = format!(r#"{{"id":"{}","topic":"{}"}}"#, name.id, TOPICS.choose(random).unwrap());
    let revision = NewRevision { id: step, definition, has_candidates: false };
    let position = |random: &mut StdRng| random.random_range(1..=head.max(1));
    let journal = store.subscriptions(&[&name]).unwrap().remove(0).map(|it| it.journal);
    match (journal, random.random_range(0..8)) {
        (None, _) => {
            let since = random.random_bool(0.3).then(|| position(random));
            record.changes.push(Change::Create { name, revision, since });
        }
        (Some(journal), 0) => record.changes.push(Change::Delete { journal }),
        (Some(journal), 1) => record.changes.push(Change::Replace { journal, revision }),
        (Some(journal), 2) => {
            record.progress.push((journal, Progress { position: position(random), count: step }))
        }
        (Some(journal), 3) => record.additions.push((journal, position(random))),
        (Some(journal), 4) => record.decided.push((journal, position(random))),
        (Some(journal), 5) => {
            let events = Vec::from_iter((1..=head).filter(|_| random.random_bool(0.1)));
            let losses = vec![(journal, Progress { position: head, count: 1 })];
            record.discard =
                Some(Discard { events, losses, sightings_before: step as i64 - 9, ..Discard::default() });
        }
        _ => record.topics.push(format!("/made/{step}")),
    }
    let (space, key) = (
        journal.filter(|_| random.random()).map_or(Space::Broker, Space::Journal),
        [random.random_range(0..4)],
    );
    let entry = Entry::set(space, key, step.to_string());
    let entries = [entry.clone(), entry.until(i64::MAX), Entry::remove(space, key)];
    record.entries.push(entries.choose(random).unwrap().clone());
    let mut write = Write { record, ..Write::default() };
    if random.random_bool(0.7) {
        let packs = packs(random, step);
        let envelope = packs[0].envelope.clone();
        let failure = |number| Undecided { draft: 0, envelope, number, detail: step.to_string() };
        write.drafts = Drafts { packs, undecided: Vec::from_iter(journal.map(failure)), ..Drafts::default() };
        let derived = self::packs(random, step).into_iter().take(random.random_range(0..2));
        write.derived.extend(derived.map(|pack| Derived { pack, follows: Some(0) }));
    }
    write
}

/// All that can be read of it.
fn contents(store: &dyn Store) -> Vec<String> {
    let mut all =
        vec![format!("{:?}", (store.head(), store.floor().unwrap(), store.last_revision().unwrap()))];
    for summary in store.summaries(0, usize::MAX >> 1).unwrap() {
        let event = store.event(summary.position).unwrap().unwrap();
        let (matches, visits) = (Vec::from_iter(summary.matches.iter()), store.visits(event.uid).unwrap());
        let parts = (event.uid, &event.id, &event.envelope, blake3::hash(&event.body), &event.graph);
        all.push(format!("{} {parts:?} {matches:?} {visits:?}", event.position));
    }
    for number in 1..=STEPS {
        let journal = store.journal(number, 0..Position::MAX, usize::MAX).unwrap();
        let revisions =
            (store.subscription_of(number).unwrap(), store.replaced_revisions(number, 0).unwrap());
        let entries = store.entries(Space::Journal(number), &[], 99, 0).unwrap();
        all.push(format!("{number} {journal:?} {revisions:?} {entries:?}"));
    }
    let keys = Vec::from_iter(TOPICS.iter().flat_map(|topic| IDS.map(|id| (*topic, id))));
    all.push(format!("{:?}", store.sightings(&keys).unwrap()));
    all.push(format!("{:?}", store.entries(Space::Broker, &[], 99, 0).unwrap()));
    all.push(format!("{:?}", ["/", "/a", "/made"].map(|topic| store.subtopics(topic, "", 99).unwrap())));
    all
}

#[test]
fn a_view_equals_a_store_given_the_same_writes_however_it_was_made() {
    for seed in 0..2 {
        let (nats, folders) = (TestNats::start(), [(); 4].map(|()| tempfile::tempdir().unwrap()));
        let alone = tests::open(folders[0].path());
        let mut members = vec![join(&nats, folders[1].path())];
        for step in 1..=STEPS {
            let (sender, _) = &members[step as usize % members.len()];
            let writes = [(); 2].map(|()| write(seed, step, &*alone.store));
            let outcomes = [&alone, sender].into_iter().zip(writes).map(|(broker, write)| {
                let outcome = broker.writer.write(write).outcome().unwrap();
                (outcome.head, outcome.repeats)
            });
            let outcomes = Vec::from_iter(outcomes);
            assert_eq!(outcomes[0], outcomes[1], "seed {seed}, step {step}");

            // The second comes of the log alone, and the third of a snapshot.
            if step == STEPS * 2 / 3 {
                members.iter().for_each(|(broker, _)| broker.catch_up().unwrap().wait().unwrap());
                nats.compact(&nats.open(folders[0].path()), members[1].0.store.clone());
            }
            if [STEPS / 3, STEPS * 2 / 3].contains(&step) {
                members.push(join(&nats, folders[members.len() + 1].path()));
            }
        }
        let expected = contents(&*alone.store);
        assert!(alone.store.head() > 500);
        for (broker, membership) in members {
            broker.catch_up().unwrap().wait().unwrap();
            let found = contents(&*broker.store);
            assert_eq!(
                found.iter().zip(&expected).find(|(found, expected)| found != expected),
                None,
                "seed {seed}"
            );
            assert_eq!(found.len(), expected.len());
            nats.runtime.block_on(membership.leave());
        }
    }
}

#[test]
fn a_write_that_no_view_would_take_stays_out_of_the_log() {
    let (nats, folder) = (TestNats::start(), tempfile::tempdir().unwrap());
    let (broker, membership) = join(&nats, folder.path());
    let discard = Some(Discard { events: vec![0], ..Discard::default() });
    let refusal = broker.writer.submit(Record { discard, ..Record::default() }).wait().unwrap_err();
    assert!(refusal.to_string().contains("position 0"), "{refusal}");
    broker.catch_up().unwrap().wait().unwrap();
    nats.runtime.block_on(membership.leave());
}
