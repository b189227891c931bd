//! Subscriptions that are divided among the brokers' indexes.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::nats::Nats;
use super::{Variables, is_ready, metric};
use crate::service::harness::{Broker, JSON, LINES, eventually, numbers};

const HALVES: Variables = &[("TRIPLEWIRE_CLUSTER_PARTITIONS", "2")];
const THIRDS: Variables = &[("TRIPLEWIRE_CLUSTER_PARTITIONS", "3")];

fn lines(values: impl IntoIterator<Item = Value>) -> String {
    values.into_iter().map(|value| format!("{value}\n")).collect()
}

fn one_for_each_number(count: u64) -> String {
    lines((0..count).map(|n| json!({"id": format!("s{n}"), "topic": "/t", "selector": format!("n = {n}")})))
}

#[test]
fn partitioned_brokers_match_as_one_broker_does() {
    let (nats, random) = (Nats::with("max_payload: 16KB"), &mut StdRng::seed_from_u64(1));
    let (alone, brokers) = (Broker::start(&[]), [0; 3].map(|_| nats.broker_with(&[], THIRDS)));
    let topics = ["/a", "/b", "/c"];
    let mut subscriptions = vec![
        json!({"topic": "/a", "selector": "k < 5", "to": "/b"}),
        json!({"topic": "/b", "selector": "k > 2", "to": "/c"}),
        json!({"topic": "/c", "otherwise": true, "to": "/rest"}),
        json!({"topic": "/rest"}),
    ];
    for at in 0..60 {
        let (topic, k) = (["/a", "/b", "/c", "/+"][random.random_range(0..4)], random.random_range(0..10));
        subscriptions.push(match at % 4 {
            0 => json!({"topic": topic, "selector": format!("k >= {k}")}),
            1 => json!({"topic": topic, "pattern": {"k": [k]}}),
            2 => json!({"topic": topic, "regex": format!("\"k\":{k}")}),
            _ => json!({"sparql": format!("ASK {{ tw:this f:k {k} GRAPH tw:envelope {{ tw:this tw:topic '{topic}' }} }}")}),
        });
    }
    // They forestall the `otherwise`, and as rules each is in one index only.
    subscriptions.extend((0..6).map(|k| {
        json!({"topic": "/c", "selector": format!("k = {k}"), "to": "/made/by/rule", "transform": {"template": "{}", "content_type": "application/json"}})
    }));
    subscriptions.iter_mut().enumerate().for_each(|(at, it)| it["id"] = format!("s{at}").into());
    for broker in [&alone, &brokers[0]] {
        broker.send("POST /v1/subscriptions", &[LINES], lines(subscriptions.clone())).json(201);
    }
    let mut numbered = 0..;
    for round in 0..12 {
        let (count, topic) = ([1, 3, 200][round % 3], topics[random.random_range(0..3)]);
        let batch =
            lines((&mut numbered).take(count).map(|n| json!({"n": n, "k": random.random_range(0..10)})));
        let matched = |broker: &Broker| {
            let answer = broker.send(&format!("POST /v1/topics{topic}"), &[LINES], &batch).json(200);
            Vec::from_iter(
                answer["events"].as_array().unwrap().iter().map(|it| it["matched"].as_u64().unwrap()),
            )
        };
        assert_eq!(matched(&brokers[random.random_range(0..3)]), matched(&alone));
    }
    // The `otherwise` and its copies go through the delivery loop.
    eventually("the rest has come", || {
        let [own, theirs] = [&alone, &brokers[1]].map(|broker| broker.get("/v1/subscriptions/s2"));
        own["backlog"] == 0 && theirs["backlog"] == 0
    });
    let journal = |broker: &Broker, at: usize| {
        let mut numbers = numbers(&broker.pull(&format!("s{at}")));
        numbers.sort_unstable();
        numbers
    };
    assert!(!journal(&alone, 3).is_empty());
    for at in 3..64 {
        assert_eq!(journal(&brokers[at % 3], at), journal(&alone, at), "{}", subscriptions[at]);
    }
}

#[test]
fn each_broker_indexes_its_part_and_a_spare_takes_a_part_that_is_left() {
    let nats = Nats::start();
    let first = nats.broker_with(&[], HALVES);
    first.send("POST /v1/subscriptions", &[LINES], one_for_each_number(400)).json(201);
    assert!(!is_ready(&first));
    first.send("POST /v1/topics/t", &[JSON], r#"{"n": 0}"#).problem(503, "needs at least 2 brokers");

    let mut second = nats.broker_with(&[], HALVES);
    let [own, other] = [&first, &second].map(|broker| metric(broker, "indexed_patterns"));
    assert!(own + other == 400.0 && (160.0..240.0).contains(&own), "{own} and {other}");
    assert_eq!(metric(&second, "subscriptions"), 400.0);
    let all_match_once = |broker: &Broker| {
        let answer =
            broker.send("POST /v1/topics/t", &[LINES], lines((0..400).map(|n| json!({"n": n})))).json(200);
        assert!(answer["events"].as_array().unwrap().iter().all(|receipt| receipt["matched"] == 1));
    };
    all_match_once(&first);

    let spare = nats.broker_with(&[], HALVES);
    assert_eq!(metric(&spare, "indexed_patterns"), own);
    assert!(second.process.terminate().success());
    eventually("the spare has moved", || metric(&spare, "indexed_patterns") == other);
    [&first, &spare].into_iter().for_each(all_match_once);

    let again = nats.restart(first, &[], HALVES);
    assert_eq!(metric(&again, "indexed_patterns"), own);
    [&again, &spare].into_iter().for_each(all_match_once);
}

#[test]
fn a_replay_a_new_ontology_and_a_failure_work_in_every_partition() {
    let nats = Nats::start();
    let variables = [HALVES, &[("TRIPLEWIRE_LIMITS_STEPS", "2000")]].concat();
    let [a, b] = [0; 2].map(|_| nats.broker_with(&[], &variables));
    a.publish("/t", 0);
    for at in 0..8 {
        let sparql = "ASK { tw:this <urn:x:count> ?n }";
        a.subscribe(json!({"id": format!("r{at}"), "topic": "/t", "replay": {"last": 5}}));
        a.subscribe(json!({"id": format!("o{at}"), "topic": "/t", "sparql": sparql}));
    }
    assert_eq!(metric(&a, "indexed_patterns") + metric(&b, "indexed_patterns"), 16.0);
    let ontology =
        "<urn:triplewire:field:n> <http://www.w3.org/2000/01/rdf-schema#subPropertyOf> <urn:x:count> .";
    assert!(b.send("PUT /v1/ontologies/o", &[("Content-Type", "text/turtle")], ontology).status < 300);
    assert_eq!([&a.publish("/t", 1)["matched"], &b.publish("/t", 2)["matched"]], [16, 16]);
    for at in 0..8 {
        assert_eq!(numbers(&b.pull(&format!("r{at}"))), [0, 1, 2]);
        assert_eq!(numbers(&b.pull(&format!("o{at}"))), [1, 2]);
    }

    a.subscribe(json!({"id": "reports", "topic": "/errors"}));
    let sparql = "ASK { tw:this f:k ?a, ?b, ?c, ?d FILTER(?a + ?b + ?c + ?d < 0) }";
    (0..8).for_each(|at| a.subscribe(json!({"id": format!("f{at}"), "topic": "/f", "sparql": sparql})));
    a.send("POST /v1/topics/f", &[JSON], json!({"k": Vec::from_iter(0..100)}).to_string()).json(200);
    assert_eq!(b.pull("reports")["events"].as_array().unwrap().len(), 8);
}
