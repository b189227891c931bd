//! Writes that the disk does not take: it is full, or a write or a sync fails.

use rand::Rng;
use serde_json::json;

use super::crashes::seeded;
use super::disk::{DATABASE, LOG, Order};
use super::ledger::{Ledger, journal};
use super::load::Load;
use super::site::Site;
use crate::service::harness::{Client, JSON, eventually};

#[test]
fn a_failed_write_or_sync_stops_all_writing_and_loses_nothing() {
    let (mut site, random) = (Site::new(), &mut seeded(6));
    let mut broker = site.start();
    let ledger = Ledger::open(&broker);
    // SQLite itself says nothing of a failure in the database, where only its checkpoints write.
    for (target, order, most, cause) in [
        (LOG, Order::FailSyncIn, 30, "cannot sync"),
        (DATABASE, Order::FailSyncIn, 1, "cannot sync"),
        (LOG, Order::FailWriteIn, 200, "cannot write"),
        (DATABASE, Order::FailWriteIn, 20, "cannot write"),
    ] {
        site.disk.order(Order::Target, target);
        site.disk.order(order, random.random_range(1..=most));
        Load::during(&ledger, &broker, random, |_| {
            eventually("readiness failed", || broker.probes() == [503, 503]);
        });
        // The disk works again, but nobody knows what it holds.
        for request in ["POST /v1/topics/t", "PUT /v1/subscriptions/new", "GET /readyz"] {
            let problem = broker.send(request, &[JSON], r#"{"topic": "/t"}"#).problem(503, cause);
            assert!(problem["detail"].to_string().contains("Input/output error"), "{problem}");
        }
        journal(&broker, "all");
        assert_eq!(broker.process.terminate().code(), Some(1));
        assert!(site.log().contains(cause));

        // What the restart finds may be only in the system's cache. It must outlast the power too.
        broker = site.start();
        assert_eq!(broker.probes(), [200, 200]);
        ledger.audit(&broker).unwrap();
        Load::during(&ledger, &broker.client, random, |load| {
            load.await_acknowledged(5);
            broker.process.kill();
        });
        site.disk.cut_power(0.0, random);
        broker = site.start();
        ledger.audit(&broker).unwrap();
    }
}

#[test]
fn a_full_disk_refuses_publishes_until_there_is_room() {
    let (mut site, random) = (Site::new(), &mut seeded(7));
    let mut broker = site.start();
    let ledger = Ledger::open(&broker);
    for restarts in [false, true] {
        site.disk.leave_room(random.random_range(0..500_000));
        Load::during(&ledger, &broker, random, |load| load.await_refused(20));
        if restarts {
            broker.process.kill();
            broker = site.start();
        }
        assert_eq!(broker.probes(), [200, 503]);
        broker.send("GET /readyz", &[], "").problem(503, "is full");
        for request in ["POST /v1/topics/t", "PUT /v1/subscriptions/new"] {
            broker.send(request, &[JSON], r#"{"topic": "/t"}"#).problem(507, "nothing was written");
        }
        site.disk.mend();
        eventually("readiness came back", || broker.probes() == [200, 200]);
        Load::during(&ledger, &broker, random, |load| load.await_acknowledged(10));
        assert_eq!(ledger.audit(&broker), Ok(0));
    }
    drop(broker);
    site.disk.cut_power(0.0, random);
    assert_eq!(ledger.audit(&site.start()), Ok(0));
}

#[test]
fn acknowledging_and_deleting_free_a_full_disk() {
    let mut site = Site::new();
    site.flags.extend(["--retention", "1"]);
    let broker = site.start();
    for id in ["reader", "forgotten"] {
        broker.subscribe(json!({"id": id, "topic": "/t"}));
    }
    broker.publish("/t", 0);
    let first = broker.pull("reader");
    // Trailing blanks are cheap to parse.
    let large = format!("{{}}{}", " ".repeat(1 << 20));
    let publish = || broker.send("POST /v1/topics/t", &[JSON], &large);
    site.disk.leave_room(24 << 20);
    let taken = std::iter::repeat_with(publish).take_while(|response| response.status == 200).count();
    assert!((10..24).contains(&taken), "{taken}");
    publish().problem(507, "is full");
    assert_eq!(broker.probes(), [200, 503]);

    assert!(broker.acknowledge("reader", &first["cursor"]).status < 300);
    let backlog = journal(&broker, "reader");
    assert_eq!(backlog.len(), taken);
    assert!(broker.acknowledge("reader", &backlog[taken - 1]["cursor"]).status < 300);
    assert_eq!(broker.probes(), [200, 503]);
    assert_eq!(broker.send("DELETE /v1/subscriptions/forgotten", &[], "").status, 204);
    eventually("retention made room", || broker.probes() == [200, 200]);
    publish().json(200);
    assert_eq!(journal(&broker, "reader").len(), 1);
    assert_eq!(site.check().status, 0);
}

#[test]
fn a_log_that_the_database_has_no_room_for_does_not_take_the_reserve() {
    let (mut site, random) = (Site::new(), &mut seeded(11));
    site.flags.extend(["--retention", "1"]);
    site.largest_file = Some(16 << 20);
    let broker = site.start();
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    let publish = |broker: &Client, bytes| {
        broker.send("POST /v1/topics/t", &[JSON], format!("{{}}{}", " ".repeat(bytes)))
    };
    site.disk.leave_room(12 << 20);
    publish(&broker, 11 << 20).json(200);
    publish(&broker, 1).problem(507, "is full");
    assert_eq!(broker.send("PUT /v1/topics/t", &[JSON], r#"{"retention": 0}"#).status, 200);

    drop(broker);
    let capacity = site.disk.read(Order::Capacity);
    site.disk.cut_power(0.0, random);
    site.disk.order(Order::Capacity, capacity);
    let broker = site.start();
    assert_eq!(broker.probes(), [200, 503]);
    let page = broker.pull("s");
    assert_eq!(page["events"].as_array().unwrap().len(), 1);
    assert!(broker.acknowledge("s", &page["cursor"]).status < 300);
    eventually("retention made room", || broker.probes() == [200, 200]);
    publish(&broker, 1).json(200);
}
