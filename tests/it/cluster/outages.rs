//! NATS that goes away, a log that is cut, and brokers that come and go.

use serde_json::json;

use super::nats::Nats;
use super::{Variables, is_ready, metric};
use crate::service::harness::{Broker, JSON, LINES, eventually, number, numbers};

#[test]
fn while_nats_is_away_publishes_are_refused_and_then_all_goes_on() {
    let mut nats = Nats::start();
    let [a, b] = nats.brokers();
    a.subscribe(json!({"id": "s", "topic": "/out"}));
    a.subscribe(json!({"topic": "/t", "to": "/out", "delay": 0.01}));
    a.publish("/t", 1);
    eventually("the first has come", || numbers(&b.pull("s")) == [1]);

    nats.servers[0].process.kill();
    for broker in [&a, &b] {
        eventually("it is unready", || !is_ready(broker));
        broker.send("GET /readyz", &[], "").problem(503, "NATS");
        broker.send("POST /v1/topics/t", &[JSON], r#"{"n": 2}"#).problem(503, "nothing was written");
        assert_eq!((broker.send("GET /healthz", &[], "").status, metric(broker, "ready")), (200, 0.0));
    }
    nats.servers[0].restart();
    eventually("both are ready", || is_ready(&a) && is_ready(&b));
    b.publish("/t", 3);
    eventually("the next has come", || numbers(&a.pull("s")) == [1, 3]);
}

#[test]
fn all_is_in_jetstream_and_comes_from_a_snapshot_once_the_log_is_cut() {
    const SHORT: Variables =
        &[("TRIPLEWIRE_CLUSTER_SNAPSHOT_BYTES", "1"), ("TRIPLEWIRE_CLUSTER_LOG_RETENTION", "1")];
    let mut nats = Nats::start();
    let [a, mut away] = [0; 2].map(|_| nats.broker_with(&[], SHORT));
    a.subscribe(json!({"id": "s", "topic": "/t", "selector": "n >= 0"}));
    assert!(away.process.terminate().success());
    let left_at = nats.log()["state"]["last_seq"].as_u64().unwrap();
    let mut count = 0;
    eventually("the log was cut", || {
        let lines: String = (count..count + 3).map(|n| format!("{{\"n\": {n}}}\n")).collect();
        a.send("POST /v1/topics/t", &[LINES], lines).json(200);
        count += 3;
        nats.log()["state"]["first_seq"].as_u64().unwrap() > left_at + 1
    });
    let cursor = a.get("/v1/subscriptions/s/events?limit=2")["cursor"].take();
    assert!(a.acknowledge("s", &cursor).status < 300);
    let back = nats.restart(away, &[], SHORT);
    assert_eq!(numbers(&back.pull("s")), Vec::from_iter(2..count));

    drop((a, back));
    nats.servers[0].restart();
    let new = nats.broker();
    assert_eq!(new.publish("/t", count)["matched"], 1);
    assert_eq!(numbers(&new.pull("s")), Vec::from_iter(2..=count));
}

#[test]
fn a_source_is_followed_by_one_broker_and_moves_when_that_leaves() {
    let (nats, far, folder) = (Nats::start(), Broker::start(&[]), tempfile::tempdir().unwrap());
    let config = folder.path().join("triplewire.toml");
    let source =
        format!("[[source]]\nid = 'far'\nfrom = 'http://{}/v1/topics/t'\ntopic = '/in'", far.address);
    std::fs::write(&config, source).unwrap();
    let plain = nats.broker();
    let mut stream = plain.stream("/v1/topics/in", &[]);
    stream.frame();
    let mut brokers =
        Vec::from([0; 2].map(|_| nats.broker_with(&["--config", config.to_str().unwrap()], &[])));
    for n in 0..2 {
        let follows = |it: &Broker| {
            it.send("GET /metrics", &[], "").text().contains("source_connected{source=\"far\"} 1")
        };
        eventually("one follows", || brokers.iter().filter(|it| follows(it)).count() == 1);
        far.publish("/t", n);
        assert_eq!(number(&stream.event(None)), n);
        let at = brokers.iter().position(follows).unwrap();
        assert!(brokers.remove(at).process.terminate().success());
    }
}
