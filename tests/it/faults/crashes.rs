//! Ends that the broker does not choose: `kill -9`, a loss of power, and SIGTERM.

use std::os::unix::process::ExitStatusExt;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::disk::{ANY_FILE, DATABASE, LOG, Order};
use super::ledger::Ledger;
use super::load::Load;
use super::site::{Running, Site};
use crate::service::harness::{JSON, eventually, numbers};

const SIGKILL: i32 = 9;

/// `TRIPLEWIRE_TEST_SEED` tries other points.
pub fn seeded(test: u64) -> StdRng {
    let seed = std::env::var("TRIPLEWIRE_TEST_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap());
    StdRng::seed_from_u64(seed << 8 | test)
}

/// Kills the broker under load, at a random call on the disk.
fn crash(site: &Site, mut broker: Running, ledger: &Ledger, round: usize, random: &mut StdRng) {
    // Only a checkpoint writes to the database.
    let (target, most) = [(LOG, 300), (ANY_FILE, 300), (DATABASE, 30)][round % 3];
    site.disk.order(Order::Target, target);
    site.disk.order(Order::KillIn, random.random_range(1..most));
    let status = Load::during(ledger, &broker.client, random, |_| broker.process.wait());
    assert_eq!(status.signal(), Some(SIGKILL), "{}", site.log());
    site.disk.mend();
}

/// Recovery is killed too, unless it is done before the call comes.
fn crash_while_starting(site: &mut Site, call: u64) -> bool {
    site.disk.order(Order::KillIn, call);
    let ending = site.try_start().err();
    site.disk.mend();
    assert!(ending.flatten().is_none(), "{}", site.log());
    ending.is_some()
}

#[test]
fn kills_at_random_points_keep_every_promise() {
    let (mut site, random) = (Site::new(), &mut seeded(1));
    let mut broker = site.start();
    let ledger = Ledger::open(&broker);
    for round in 0..6 {
        if round < 4 {
            crash(&site, broker, &ledger, round, random);
        } else {
            let publishes = random.random_range(1..50);
            Load::during(&ledger, &broker.client, random, |load| {
                load.await_acknowledged(publishes);
                broker.process.kill();
            });
        }
        crash_while_starting(&mut site, random.random_range(1..60));
        broker = site.start();
        ledger.audit(&broker).unwrap();
    }
    assert_eq!(site.check().status, 0);
}

#[test]
fn losing_all_or_some_of_what_was_not_synced_keeps_every_promise() {
    let (mut site, random) = (Site::new(), &mut seeded(2));
    let mut broker = site.start();
    let ledger = Ledger::open(&broker);
    for (round, chance) in [0.0, 0.0, 0.0, 0.5, 0.98, 0.5].into_iter().enumerate() {
        crash(&site, broker, &ledger, round, random);
        site.disk.cut_power(chance, random);
        crash_while_starting(&mut site, random.random_range(1..60));
        site.disk.cut_power(chance, random);
        broker = site.start();
        ledger.audit(&broker).unwrap();
    }
    assert_eq!(site.check().status, 0);
}

/// The control for the test above.
#[test]
fn without_its_syncs_the_broker_fails_the_audit() {
    let (mut site, random) = (Site::new(), &mut seeded(3));
    let mut broker = site.start();
    let ledger = Ledger::open(&broker);
    site.disk.order(Order::SkipsSyncs, 1);
    Load::during(&ledger, &broker.client, random, |load| {
        load.await_acknowledged(10);
        broker.process.kill();
    });
    site.disk.cut_power(0.0, random);
    let breach = ledger.audit(&site.start()).unwrap_err();
    assert!(breach.ends_with("was acknowledged, and is lost"), "{breach}");
}

#[test]
fn a_first_start_that_loses_power_leaves_a_folder_that_works() {
    let random = &mut seeded(4);
    for call in (random.random_range(1..6)..).step_by(5) {
        let mut site = Site::new();
        let was_killed = crash_while_starting(&mut site, call);
        site.disk.cut_power(0.5, random);
        assert_eq!(site.start().publish("/t", 1)["duplicate"], false);
        if !was_killed {
            assert!(call > 20);
            break;
        }
    }
}

#[test]
fn sigterm_under_load_answers_all_that_it_writes() {
    let (mut site, random) = (Site::new(), &mut seeded(5));
    let mut broker = site.start();
    let ledger = Ledger::open(&broker);
    for _ in 0..2 {
        let status = Load::during(&ledger, &broker.client, random, |load| {
            load.await_acknowledged(20);
            broker.process.terminate()
        });
        assert!(status.success() && !site.file("triplewire.db-wal").exists(), "{}", site.log());
        site.disk.cut_power(0.0, random);
        broker = site.start();
        assert_eq!(ledger.audit(&broker), Ok(0));
    }
}

#[test]
fn sigterm_waits_for_a_publish_whose_sync_is_under_way() {
    let mut site = Site::new();
    let Running { mut process, client } = site.start();
    client.subscribe(serde_json::json!({"id": "s", "topic": "/t"}));
    site.disk.order(Order::HoldsSyncs, 1);
    let publish = client.begin("POST /v1/topics/t", &[JSON], br#"{"n": 1}"#).unwrap();
    eventually("the sync began", || site.disk.read(Order::Held) == 1);
    std::thread::scope(|scope| {
        let ending = scope.spawn(|| process.terminate());
        eventually("the broker stopped listening", || client.connect().is_err());
        site.disk.mend();
        publish.response().unwrap().json(200);
        assert!(ending.join().unwrap().success());
    });
    assert_eq!(numbers(&site.start().pull("s")), [1]);
}
