//! Backing up a running broker, and restoring it.

use std::fs;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::crashes::seeded;
use super::damage::misspell;
use super::ledger::{Fate, Ledger, journal};
use super::load::Load;
use super::site::Site;
use crate::program::Run;
use crate::service::harness::{JSON, PROGRAM, number, numbers, text};

fn back_up(to: &Path, source: [&str; 2]) -> Run {
    Command::new(PROGRAM).arg("backup").arg(to).args(source).output().unwrap().into()
}

#[test]
fn a_backup_under_load_holds_one_moment_of_the_log() {
    let (mut site, random) = (Site::new(), &mut seeded(10));
    let broker = site.start();
    let ledger = Ledger::open(&broker);
    for source in [["--url", &broker.address], ["--data", site.data.path().to_str().unwrap()]] {
        let backup = TempDir::new().unwrap();
        let (answered, run) = Load::during(&ledger, &broker, random, |load| {
            load.await_acknowledged(30);
            let answered = ledger.entries().publishes.len();
            let run = back_up(backup.path(), source);
            load.await_acknowledged(10);
            (answered, run)
        });
        assert_eq!(run.status, 0, "{}", run.diagnostics);
        assert_eq!(fs::read_dir(backup.path()).unwrap().count(), 1);

        let mut restored = Site::copy_of(backup.path());
        assert_eq!(restored.check().output, run.output);
        let [copied, original] = [&restored.start(), &broker]
            .map(|broker| journal(broker, "all").iter().map(number).collect::<Vec<_>>());
        assert!(original.starts_with(&copied) && original.len() > copied.len());
        for (at, publish) in ledger.entries().publishes.iter().enumerate() {
            let has = |n| copied.contains(&n);
            let is_due = at < answered && publish.fate == Fate::Acknowledged;
            assert!(publish.numbers.clone().all(has) || !(is_due || publish.numbers.clone().any(has)));
        }
        assert_eq!(ledger.audit(&broker), Ok(0));
    }
    assert!(!site.file("drafts").exists());
}

#[test]
fn after_a_restore_a_later_cursor_gives_a_gap_and_skips_nothing() {
    let (mut site, backup) = (Site::new(), TempDir::new().unwrap());
    let broker = site.start();
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    broker.publish("/t", 1);
    broker.acknowledge("s", &broker.pull("s")["cursor"]);
    broker.publish("/t", 2);
    assert_eq!(back_up(backup.path(), ["--url", &broker.address]).status, 0);
    broker.publish("/t", 3);
    let mut cursor = broker.pull("s")["cursor"].take();

    // The second round has a cursor of the first restore.
    for _ in 0..2 {
        let mut restored = Site::copy_of(backup.path());
        let broker = restored.start();
        // These take the position of the cursor, and pass it.
        for n in [4, 5] {
            broker.publish("/t", n);
        }
        let page = broker.get(&format!("/v1/subscriptions/s/events?after={}", text(&cursor)));
        assert_eq!((numbers(&page), &page["gap"]["reason"]), (vec![2, 4, 5], &json!("foreign_cursor")));
        let mut stream = broker.stream("/v1/subscriptions/s/events", &[("Last-Event-ID", text(&cursor))]);
        let mut kinds = std::iter::repeat_with(|| stream.frame().remove("event"));
        assert!(kinds.by_ref().take(2).any(|kind| kind.as_deref() == Some("gap")));
        broker.acknowledge("s", &cursor).problem(409, "cursor");

        cursor = page["cursor"].clone();
        drop(broker);
        let page = restored.start().get(&format!("/v1/subscriptions/s/events?after={}", text(&cursor)));
        assert_eq!((numbers(&page), &page["gap"]), (vec![], &Value::Null));
    }
}

#[test]
fn a_backup_that_is_put_beside_another_store_s_log_is_refused() {
    let (mut site, backup) = (Site::new(), TempDir::new().unwrap());
    let broker = site.start();
    assert_eq!(back_up(backup.path(), ["--url", &broker.address]).status, 0);
    broker.publish("/t", 1);
    drop(broker);
    fs::copy(backup.path().join("triplewire.db"), site.file("triplewire.db")).unwrap();
    assert_eq!(site.try_start().err(), Some(Some(1)));
    assert!(site.log().contains("into an empty folder"), "{}", site.log());
}

#[test]
fn a_backup_that_fails_says_why_and_leaves_nothing() {
    let (mut site, parent) = (Site::new(), TempDir::new().unwrap());
    let mut broker = site.start();
    let body = json!({"words": "event 1;".repeat(1000)});
    broker.send("POST /v1/topics/t", &[JSON], body.to_string()).json(200);
    broker.process.terminate();
    misspell(&site.file("triplewire.db"), "event 1;");
    let broker = site.start();

    let (new, data) = (parent.path().join("new"), site.data.path());
    for (to, source, cause) in [
        (&*new, ["--data", data.to_str().unwrap()], "fails its checksum"),
        (&new, ["--url", &broker.address], "fails its checksum"),
        (&new, ["--data", parent.path().to_str().unwrap()], "not a Triplewire store"),
        (data, ["--url", &broker.address], "new or empty folder"),
    ] {
        let run = back_up(to, source);
        assert!(run.status == 1 && run.diagnostics.contains(cause), "{}", run.diagnostics);
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
    }
}

#[test]
fn only_an_administrator_of_the_whole_broker_gets_a_backup() {
    let (mut site, backup) = (Site::new(), TempDir::new().unwrap());
    let broker = site.start();
    let password = "a long enough password";
    let root = format!("Basic {}", BASE64_STANDARD.encode(format!("root:{password}")));
    for (name, filter, headers) in
        [("root", "/#", &[JSON][..]), ("ann", "/a/#", &[JSON, ("Authorization", &root)])]
    {
        let user = json!({"name": name, "password": password, "permissions": {"administer": [filter]}});
        broker.send("POST /v1/users", headers, user.to_string()).json(201);
    }
    assert_eq!(broker.send("GET /v1/backup", &[], "").status, 401);
    for (name, is_allowed) in [("ann", false), ("root", true)] {
        let mut command = Command::new(PROGRAM);
        command.arg("backup").arg(backup.path()).args(["--url", &broker.address, "--user", name]);
        let run = Run::from(command.env("TRIPLEWIRE_PASSWORD", password).output().unwrap());
        assert_eq!(run.diagnostics.contains("permission"), !is_allowed, "{}", run.diagnostics);
        assert_eq!(backup.path().join("triplewire.db").exists(), is_allowed);
    }
    assert_eq!(Site::copy_of(backup.path()).start().send("GET /v1/subscriptions", &[], "").status, 401);
}
