//! NATS that goes away, a log that is cut, and brokers that come and go.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use super::nats::Nats;
use super::{Variables, is_ready, metric, request};
use crate::service::harness::{Broker, JSON, LINES, Process, eventually, number, numbers, serve_as_given};

const SHORT: Variables =
    &[("TRIPLEWIRE_CLUSTER_SNAPSHOT_BYTES", "1"), ("TRIPLEWIRE_CLUSTER_LOG_RETENTION", "1")];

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
fn reads_alone_do_not_make_the_log_grow_and_a_damaged_snapshot_is_taken_again() {
    const BUCKET: &str = "OBJ_triplewire-snapshots";
    let nats = Nats::start();
    let a = nats.broker_with(&[], SHORT);
    a.subscribe(json!({"id": "s", "topic": "/t"}));
    a.publish("/t", 1);
    let state = |stream: &str, key: &str| nats.stream(stream)["state"][key].as_u64().unwrap();
    let written = state("triplewire-log", "last_seq");
    eventually("the log was cut among the reads", || {
        (0..10).for_each(|_| drop(a.pull("s")));
        state("triplewire-log", "first_seq") > written + 100
    });

    let chunks = json!({"filter": "$O.triplewire-snapshots.C.>"}).to_string();
    let cut_off = ("$O.triplewire-snapshots.C.cut-off".to_owned(), vec![0; 1000]);
    request(&nats, [(format!("$JS.API.STREAM.PURGE.{BUCKET}"), chunks.into_bytes()), cut_off]);
    let damaged = state(BUCKET, "last_seq");
    eventually("there is a new snapshot, and nothing else", || state(BUCKET, "first_seq") > damaged);
    assert_eq!(numbers(&nats.broker().pull("s")), [1]);
}

#[test]
fn a_broker_that_cannot_load_a_mapping_starts_again_once_that_is_deleted() {
    const SMALL_WORKERS: Variables = &[("TRIPLEWIRE_WORKERS_MEMORY_BYTES", "16777216")];
    let nats = Nats::start();
    let (able, mut unable) = (nats.broker(), nats.broker_with(&[], SMALL_WORKERS));
    let stylesheet = format!(
        "<xsl:stylesheet version='1.0' xmlns:xsl='http://www.w3.org/1999/XSL/Transform'>\
         <xsl:template name='x'>{}</xsl:template></xsl:stylesheet>",
        "<a b='c'/>".repeat(300_000)
    );
    let (mut archive, manifest) =
        (tar::Builder::new(Vec::new()), "[when]\nroot = 'note'\n[xml]\nstylesheet = 'lift.xsl'\n");
    for (path, contents) in [("mapping.toml", manifest), ("lift.xsl", &stylesheet)] {
        let mut header = tar::Header::new_ustar();
        header.set_size(contents.len() as u64);
        archive.append_data(&mut header, path, contents.as_bytes()).unwrap();
    }
    able.send("PUT /v1/mappings/notes", &[], archive.into_inner().unwrap()).json(201);
    assert_eq!(unable.process.wait().code(), Some(1));
    let mut again = nats.joining(serve_as_given(unable.data.path(), &[]), SMALL_WORKERS);
    let refusal = again.output().unwrap();
    let message = String::from_utf8_lossy(&refusal.stderr);
    assert!(refusal.status.code() == Some(1) && message.contains("no longer loads"), "{message}");
    assert_eq!(metric(&able, "cluster_brokers"), 1.0);

    assert_eq!(able.send("DELETE /v1/mappings/notes", &[], "").status, 204);
    // The one has it in its view, and the other meets it in the log.
    for broker in [nats.restart(unable, &[], SMALL_WORKERS), nats.broker_with(&[], SMALL_WORKERS)] {
        assert!(broker.send("POST /v1/topics/t", &[], "<note/>").json(200)["events"][0]["mapping"].is_null());
    }
}

#[test]
fn a_start_that_cannot_join_says_why() {
    let (nats, data) = (Nats::start(), tempfile::tempdir().unwrap());
    let full = json!({"name": "triplewire-brokers", "subjects": ["triplewire.alive.*"], "max_msgs": 1, "discard": "new"});
    let create = ("$JS.API.STREAM.CREATE.triplewire-brokers".to_owned(), full.to_string().into_bytes());
    request(&nats, [create, ("triplewire.alive.other".to_owned(), Vec::new())]);
    let mut command = nats.joining(serve_as_given(data.path(), &[]), &[]);
    let mut broker = Process(command.stderr(Stdio::piped()).spawn().unwrap());
    let said = BufReader::new(broker.0.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(said.contains("cannot join its cluster") && said.contains("maximum messages"), "{said}");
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
    let start = || nats.broker_with(&["--config", config.to_str().unwrap()], &[]);
    let follows =
        |it: &Broker| it.send("GET /metrics", &[], "").text().contains("source_connected{source=\"far\"} 1");
    let mut passes = |n: u64| {
        far.publish("/t", n);
        assert_eq!(number(&stream.event(None)), n);
    };
    let (mut follower, mut numbered) = (start(), 0..);
    // Each that does not take the source over gets it when the other leaves, and is then more easily outranked.
    let mut newcomer = loop {
        eventually("the only one follows", || follows(&follower));
        let newcomer = start();
        passes(numbered.next().unwrap());
        if follows(&newcomer) {
            break newcomer;
        }
        assert!(std::mem::replace(&mut follower, newcomer).process.terminate().success());
    };
    assert!(!follows(&follower));
    assert!(newcomer.process.terminate().success());
    passes(numbered.next().unwrap());
    eventually("the other follows again", || follows(&follower));
}
