use serde_json::json;

use super::harness::*;

const KEY: (&str, &str) = ("Idempotency-Key", "k-1");
const BATCH: &str = "{\"n\": 1}\n{\"n\": 2}\n";

#[test]
fn a_key_publishes_once_and_answers_the_same_even_after_a_kill() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "s", "topic": "/#"}));
    let first = broker.send("POST /v1/topics/t", &[LINES, KEY], BATCH);
    assert_eq!(first.header("idempotent-replayed"), "");

    let broker = broker.restart(&[]);
    let again = broker.send("POST /v1/topics/t", &[LINES, KEY], BATCH);
    assert_eq!((again.json(200), again.header("idempotent-replayed")), (first.json(200), "true"));
    broker.send("POST /v1/topics/t", &[LINES, KEY], "{\"n\": 3}").problem(422, "a different request");
    assert_eq!(numbers(&broker.pull("s")), [1, 2]);

    broker.send("POST /v1/topics/other", &[LINES, KEY], BATCH).json(200);
    assert_eq!(numbers(&broker.pull("s")), [1, 2, 1, 2], "a key is its topic's own");
}

#[test]
fn tries_that_race_publish_once() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    for n in 0..10 {
        let (key, body) = (format!("k-{n}"), json!({"n": n}).to_string());
        let begin = |_| broker.begin("POST /v1/topics/t", &[JSON, (KEY.0, &key)], body.as_bytes()).unwrap();
        let tries: Vec<_> = (0..8).map(begin).collect();
        let answers: Vec<_> = tries.into_iter().map(|it| it.response().unwrap().json(200)).collect();
        assert!(answers.iter().all(|answer| *answer == answers[0]), "{answers:?}");
    }
    assert_eq!(numbers(&broker.pull("s")), Vec::from_iter(0..10));
}

#[test]
fn a_refused_publish_leaves_its_key_free() {
    let broker = Broker::start(&[]);
    assert_eq!(broker.send("POST /v1/topics/t", &[JSON, KEY], "{").status, 400);
    assert_eq!(broker.send("POST /v1/topics/t", &[JSON, KEY], "{}").status, 200);
}
