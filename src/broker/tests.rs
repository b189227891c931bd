use std::path::Path;
use std::sync::atomic::AtomicBool;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::publish::Published;
use super::*;
use crate::pattern::Subscription;
use crate::store::{Name, SqliteStore, Timestamp};

pub(super) const HOUR: Timestamp = 3600 * 1000;

pub(super) fn open(folder: &Path) -> Arc<Broker> {
    let store = Arc::new(SqliteStore::open(folder).unwrap());
    Arc::new(Broker::open(store, None, Arc::default(), Mappings::default(), Settings::default()).unwrap())
}

pub(super) fn name(id: &str) -> Name {
    Name { owner: String::new(), id: id.into() }
}

pub(super) fn subscribe(broker: &Arc<Broker>, owner: &str, subscription: Subscription) {
    broker.subscribe(owner, vec![broker.prepare(owner, subscription).unwrap()], IfExists::Replace).unwrap();
}

pub(super) fn publish_as(broker: &Broker, publication: Publication, body: Value) -> Published {
    let publication = Publication { content_type: Some("application/json".into()), ..publication };
    let pending = broker.publish(&publication, body.to_string().as_bytes()).unwrap();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(pending.synced()).unwrap()
}

pub(super) fn to(topic: &str) -> Publication {
    Publication { topic: topic.into(), ..Publication::default() }
}

/// Returns the event's uid.
pub(super) fn publish(broker: &Broker, topic: &str, n: u64) -> String {
    publish_as(broker, to(topic), json!({ "n": n })).events[0].uid.to_string()
}

pub(super) fn read(broker: &Arc<Broker>, name: Name, after: Option<&str>, limit: usize) -> Page {
    Reader::subscription(broker.clone(), name, after).unwrap().next_page(limit).unwrap()
}

pub(super) fn acknowledge(broker: &Broker, id: &str, cursor: Cursor) {
    if let Some(commit) = broker.acknowledge(&name(id), &cursor.to_string()).unwrap() {
        commit.wait().unwrap();
    }
}

pub(super) fn numbers(page: &Page) -> Vec<u64> {
    let number = |notification| {
        let body: Value = serde_json::from_str(json!(notification)["body"].as_str().unwrap()).unwrap();
        body["n"].as_u64().unwrap()
    };
    page.events.iter().map(number).collect()
}

pub(super) fn gap(page: &Page) -> Option<&str> {
    page.gap.map(|gap| gap.reason)
}

pub(super) fn sweep(broker: &Broker, hours_later: i64) {
    broker.sweep(clock::now() + hours_later * HOUR, || true).unwrap();
}

#[test]
fn journals_agree_with_a_model_under_changes_acknowledgements_sweeps_and_restarts() {
    for seed in 0..3 {
        let random = &mut StdRng::seed_from_u64(seed);
        let folder = tempfile::tempdir().unwrap();
        let mut broker = open(folder.path());
        // For each id: its topic, and the numbers that it owes.
        let mut model = std::collections::BTreeMap::<&str, (&str, Vec<u64>)>::new();
        for step in 0..300 {
            let (id, topic) =
                (["a", "b", "c"][random.random_range(0..3)], ["/x", "/y"][random.random_range(0..2)]);
            match random.random_range(0..20) {
                0..3 => {
                    subscribe(&broker, "", Subscription::topic(topic).with_id(id));
                    model.entry(id).or_default().0 = topic;
                }
                3 => assert_eq!(broker.unsubscribe("", &[id.into()]).is_ok(), model.remove(id).is_some()),
                4 => {
                    drop(broker);
                    broker = open(folder.path());
                }
                5 => sweep(&broker, 2),
                6..10 if model.contains_key(id) => {
                    let owed = &mut model.get_mut(id).unwrap().1;
                    assert_eq!(
                        broker.backlog(&broker.subscription(&name(id)).unwrap()).unwrap(),
                        owed.len() as u64
                    );
                    let limit = random.random_range(1..5);
                    let page = read(&broker, name(id), None, limit);
                    assert_eq!(gap(&page), None);
                    assert_eq!(numbers(&page), owed.drain(..limit.min(owed.len())).collect::<Vec<_>>());
                    acknowledge(&broker, id, page.cursor);
                }
                _ => {
                    publish(&broker, topic, step);
                    model
                        .values_mut()
                        .filter(|(wanted, _)| *wanted == topic)
                        .for_each(|(_, owed)| owed.push(step));
                }
            }
        }
    }
}

#[test]
fn no_event_is_lost_or_repeated_while_its_subscription_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let broker = open(folder.path());
    subscribe(&broker, "", Subscription::topic("/t").with_id("s"));
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for filter in ["/#", "/+", "/t"].iter().cycle().take_while(|_| !is_done.load(Ordering::Relaxed)) {
                subscribe(&broker, "", Subscription::topic(*filter).with_id("s"));
            }
        });
        let broker = &broker;
        let publishers = [0, 100, 200]
            .map(|base| scope.spawn(move || (base..base + 100).for_each(|n| drop(publish(broker, "/t", n)))));
        let outcomes = publishers.map(|publisher| publisher.join());
        is_done.store(true, Ordering::Relaxed);
        assert!(outcomes.iter().all(Result::is_ok));
    });
    let mut got = numbers(&read(&broker, name("s"), None, 1000));
    got.sort_unstable();
    assert_eq!(got, (0..300).collect::<Vec<_>>());
}

#[test]
fn an_event_outlives_retention_while_it_is_owed_and_then_leaves_a_gap() {
    let folder = tempfile::tempdir().unwrap();
    let broker = open(folder.path());
    subscribe(&broker, "", Subscription::topic("/owed").with_id("s"));
    subscribe(&broker, "", Subscription::topic("/quiet").with_id("quiet"));
    let uids = [publish(&broker, "/other", 0), publish(&broker, "/owed", 1), publish(&broker, "/other", 2)];
    let kept = || uids.each_ref().map(|uid| broker.event("", uid).is_ok());
    sweep(&broker, 0);
    assert_eq!(kept(), [true; 3]);
    sweep(&broker, 2);
    assert_eq!(kept(), [false, true, false]);
    let page = read(&broker, name("s"), None, 9);
    assert_eq!((numbers(&page), gap(&page)), (vec![1], None));

    sweep(&broker, 7 * 24 + 1);
    assert_eq!(kept(), [false; 3]);
    drop(broker);
    let broker = open(folder.path());
    publish(&broker, "/owed", 3);
    let page = read(&broker, name("s"), None, 9);
    assert_eq!((numbers(&page), gap(&page)), (vec![3], Some("gone")));
    assert_eq!(gap(&read(&broker, name("s"), Some(&page.cursor.to_string()), 9)), None);
    assert_eq!(broker.subscription(&name("s")).unwrap().lost.count, 1);
    assert_eq!(gap(&read(&broker, name("quiet"), None, 9)), None, "it missed nothing");
}

#[test]
fn an_expired_event_is_a_gap_in_its_own_page_and_acknowledged_ones_for_an_old_cursor() {
    let folder = tempfile::tempdir().unwrap();
    let broker = open(folder.path());
    subscribe(&broker, "", Subscription::topic("/t").with_id("s"));
    let start = read(&broker, name("s"), None, 1).cursor.to_string();
    publish(&broker, "/t", 1);
    publish_as(&broker, Publication { expires: Some(clock::now() + HOUR), ..to("/t") }, json!({"n": 2}));
    publish(&broker, "/t", 3);
    sweep(&broker, 2);

    let mut reader = Reader::subscription(broker.clone(), name("s"), None).unwrap();
    let pages = [(); 3].map(|()| reader.next_page(1).unwrap());
    let seen = pages.each_ref().map(|page| (numbers(page), gap(page)));
    assert_eq!(seen, [(vec![1], None), (vec![], Some("gone")), (vec![3], None)]);

    acknowledge(&broker, "s", reader.cursor());
    sweep(&broker, 2);
    assert_eq!(gap(&read(&broker, name("s"), None, 9)), None);
    assert_eq!(gap(&read(&broker, name("s"), Some(&start), 9)), Some("gone"));
}

#[test]
fn a_sweep_goes_on_past_a_page_of_owed_events() {
    let folder = tempfile::tempdir().unwrap();
    let broker = open(folder.path());
    subscribe(&broker, "", Subscription::topic("/owed").with_id("s"));
    for topic in ["/other", "/owed", "/other"] {
        let lines = Publication { content_type: Some("application/x-ndjson".into()), ..to(topic) };
        drop(broker.publish(&lines, "{}\n".repeat(1500).as_bytes()).unwrap());
    }
    publish(&broker, "/other", 0);
    sweep(&broker, 2);
    assert_eq!((broker.store.floor().unwrap(), broker.store.summaries(0, 9999).unwrap().len()), (1500, 1500));
}

#[test]
fn an_id_is_remembered_for_seven_days_whatever_the_retention() {
    let folder = tempfile::tempdir().unwrap();
    let broker = open(folder.path());
    let is_duplicate = || {
        publish_as(&broker, Publication { id: Some("k".into()), ..to("/t") }, json!({})).events[0].duplicate
    };
    assert!(!is_duplicate());
    sweep(&broker, 6 * 24);
    assert!(is_duplicate());
    sweep(&broker, 8 * 24);
    assert!(!is_duplicate());
}

#[test]
fn a_live_reader_that_comes_back_during_a_publish_has_a_gap() {
    let folder = tempfile::tempdir().unwrap();
    let broker = open(folder.path());
    let live = |after| Reader::live(broker.clone(), "", &Subscription::topic("/t"), after).unwrap();
    let cursor = live(None).cursor().to_string();
    assert_eq!(gap(&live(Some(&cursor)).next_page(9).unwrap()), None);
    std::thread::scope(|scope| {
        // Together these stand for one publish that began before the reader and ends after it.
        let under_way = broker.gate.publish(true);
        let back = scope.spawn(|| live(Some(&cursor)));
        while broker.listeners.lock().is_empty() && !back.is_finished() {
            std::thread::yield_now();
        }
        publish(&broker, "/other", 1);
        drop(under_way);
        assert_eq!(gap(&back.join().unwrap().next_page(9).unwrap()), Some("not_kept"));
    });
}

#[test]
fn a_live_reader_leaves_nothing_in_the_matcher() {
    let folder = tempfile::tempdir().unwrap();
    let broker = open(folder.path());
    let mut reader = Reader::live(broker.clone(), "", &Subscription::topic("/t"), None).unwrap();
    publish(&broker, "/t", 1);
    assert_eq!(numbers(&reader.next_page(9).unwrap()), [1]);
    drop(reader);
    assert!(broker.knowledge.index().matcher.is_empty());
}

#[test]
fn headers_and_bindings_count_towards_a_page_s_size() {
    let folder = tempfile::tempdir().unwrap();
    let broker = open(folder.path());
    let rows = json!({"id": "rows", "sparql": "SELECT * { tw:this f:text ?text ; f:v ?v }"}).to_string();
    subscribe(&broker, "", Subscription::from_json(rows.as_bytes()).unwrap());
    subscribe(&broker, "", Subscription::topic("/headers").with_id("headers"));
    for _ in 0..4 {
        publish_as(&broker, to("/rows"), json!({"text": "x".repeat(100_000), "v": Vec::from_iter(0..25)}));
        let headers = vec![("note".into(), "x".repeat(2_500_000))];
        publish_as(&broker, Publication { headers, ..to("/headers") }, json!({}));
    }
    assert_eq!(["rows", "headers"].map(|id| read(&broker, name(id), None, 9).events.len()), [2, 2]);
}
