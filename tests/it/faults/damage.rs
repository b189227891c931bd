//! Files that do not hold what was written to them.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rand::Rng;
use serde_json::{Value, json};

use super::crashes::seeded;
use super::site::{Running, Site, stored_files};
use crate::service::harness::{JSON, numbers, text};

const DATABASE: &str = "triplewire.db";
const LOG: &str = "triplewire.db-wal";
const MARK: &str = "triplewire.db-mark";
const EVENTS: u64 = 12;
const PAGE: usize = 4096;

/// A broker with some answered publishes in its log, and their page.
fn filled() -> (Site, Running, Value) {
    let mut site = Site::new();
    let broker = site.start();
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    for n in 0..EVENTS {
        let body = json!({"n": n, "words": format!("event {n};").repeat(200)});
        broker.send("POST /v1/topics/t", &[JSON], body.to_string()).json(200);
    }
    let page = broker.pull("s");
    (site, broker, page)
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Changes a letter of the last copy of `words`, in place.
pub fn misspell(path: &Path, words: &str) {
    let at = memchr::memmem::rfind(&fs::read(path).unwrap(), words.as_bytes()).unwrap();
    File::options().write(true).open(path).unwrap().write_all_at(b"E", at as u64).unwrap();
}

#[track_caller]
fn assert_refused(site: &mut Site, file: &str) {
    let cause = format!("{file} is damaged");
    assert_eq!(site.try_start().err(), Some(Some(1)), "{}", site.log());
    assert!(site.log().contains(&cause), "{}", site.log());
    let check = site.check();
    assert!(check.status == 1 && check.diagnostics.contains(&cause), "{}", check.diagnostics);
}

#[test]
fn a_changed_letter_in_an_event_is_reported_and_stops_the_writing() {
    let (mut site, mut broker, _) = filled();
    broker.process.terminate();
    let mut broker = site.start();
    misspell(&site.file(DATABASE), "event 5;");
    for _ in 0..2 {
        broker.send("GET /v1/subscriptions/s/events", &[], "").problem(500, "fails its checksum");
    }
    for request in ["GET /healthz", "GET /readyz", "POST /v1/topics/t"] {
        broker.send(request, &[JSON], "{}").problem(503, "triplewire.db is damaged");
    }
    assert_eq!(broker.process.terminate().code(), Some(1));
}

#[test]
fn damage_to_any_page_is_found_by_a_check_and_never_changes_an_answer() {
    let (sound, mut broker, page) = filled();
    broker.process.terminate();
    let contents: Value = serde_json::from_str(&sound.check().output).unwrap();
    assert_eq!((&contents["events"], &contents["subscriptions"]), (&json!(EVENTS), &json!(1)));
    let random = &mut seeded(8);
    for start in (0..contents["bytes"].as_u64().unwrap() as usize).step_by(PAGE) {
        let mut site = Site::copy_of(sound.data.path());
        edit(&site.file(DATABASE), |bytes| match random.random_range(0..5) {
            0 => bytes[start..start + PAGE].fill(0),
            1 if start > 0 => bytes.copy_within(start - PAGE..start, start),
            2 => bytes.truncate(start + 200),
            // A page's last 8 bytes hold nothing, and the first 100 of the file say what it is.
            _ => bytes[start + random.random_range(100..PAGE - 8)] ^= 1 << random.random_range(0..8),
        });
        let check = site.check();
        assert!(check.status == 1 && check.diagnostics.contains("damaged"), "{start}: {}", check.diagnostics);
        match site.try_start().map(|broker| broker.send("GET /v1/subscriptions/s/events", &[], "")) {
            Err(status) => assert!(status == Some(1) && site.log().contains("damaged"), "{}", site.log()),
            Ok(response) if response.status == 200 => assert_eq!(response.json(200), page),
            Ok(response) => drop(response.problem(500, "damaged")),
        }
    }
}

#[test]
fn a_log_that_has_lost_answered_writes_is_refused_and_left_alone() {
    let (crashed, mut broker, page) = filled();
    broker.process.kill();
    let random = &mut seeded(9);
    for round in 0..12 {
        let mut site = Site::copy_of(crashed.data.path());
        edit(&site.file(LOG), |bytes| {
            let (length, at) = (bytes.len(), random.random_range(0..bytes.len()));
            match round {
                0 => bytes.clear(),
                1 => bytes.truncate(length - 1),
                2 => bytes.truncate(at),
                3 => bytes[at % 32] ^= 1,
                4 => bytes[length - 1] ^= 1,
                _ => bytes[at] ^= 1,
            }
        });
        let before = stored_files(site.data.path());
        assert_refused(&mut site, LOG);
        assert!(stored_files(site.data.path()) == before);
    }
    // What comes after the last sync is a torn write, not damage.
    let mut site = Site::copy_of(crashed.data.path());
    edit(&site.file(LOG), |bytes| bytes.extend([7; 5000]));
    assert_eq!(site.start().pull("s"), page);
}

#[test]
fn damage_to_the_log_of_a_running_broker_never_reaches_the_database() {
    let (mut site, mut broker, _) = filled();
    misspell(&site.file(LOG), "event 5;");
    broker.process.terminate();
    assert!(site.log().contains("triplewire.db-wal is damaged"), "{}", site.log());
    assert_refused(&mut site, LOG);
}

#[test]
fn a_missing_file_or_an_older_one_is_refused() {
    let (mut crashed, mut broker, _) = filled();
    broker.process.kill();
    for name in [DATABASE, LOG] {
        let mut site = Site::copy_of(crashed.data.path());
        fs::remove_file(site.file(name)).unwrap();
        assert_refused(&mut site, name);
    }
    let mut site = Site::copy_of(crashed.data.path());
    edit(&site.file(MARK), |bytes| bytes[9] ^= 1);
    assert_refused(&mut site, MARK);

    let older = fs::read(crashed.file(DATABASE)).unwrap();
    crashed.start().process.terminate();
    fs::write(crashed.file(DATABASE), older).unwrap();
    assert_refused(&mut crashed, DATABASE);
}

#[test]
fn deleting_the_mark_accepts_a_loss_and_gives_readers_a_gap() {
    let (mut site, mut broker, page) = filled();
    broker.process.kill();
    edit(&site.file(LOG), |bytes| bytes.truncate(bytes.len() - 1));
    fs::remove_file(site.file(MARK)).unwrap();
    let broker = site.start();
    broker.publish("/t", 100);
    let again = broker.get(&format!("/v1/subscriptions/s/events?after={}", text(&page["cursor"])));
    assert_eq!(again["gap"]["reason"], "foreign_cursor");
    assert_eq!(numbers(&again), (0..EVENTS - 1).chain([100]).collect::<Vec<_>>());
    assert!(site.log().contains("triplewire.db-mark is missing"));
}
