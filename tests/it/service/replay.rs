use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use serde_json::json;

use super::harness::*;

const ODD: &str = "ASK { tw:this f:n ?n FILTER(?n IN (1, 3, 5, 7, 9)) }";

fn broker_with_six(flags: &[&str]) -> Broker {
    let broker = Broker::start(flags);
    for n in 1..=6 {
        broker.publish("/t", n);
        broker.publish("/other", 9);
    }
    broker
}

#[test]
fn the_last_matches_come_first_and_stay_owed() {
    let broker = broker_with_six(&[]);
    for (id, replay) in
        [("two", json!({"last": 2})), ("none", json!({"last": 0})), ("hour", json!({"max_age": 3600}))]
    {
        broker.subscribe(json!({"id": id, "topic": "/t", "sparql": ODD, "replay": replay}));
    }
    broker.publish("/t", 7);
    let broker = broker.restart(&[]);
    assert_eq!(
        ["two", "none", "hour"].map(|id| numbers(&broker.pull(id))),
        [&[3, 5, 7][..], &[7], &[1, 3, 5, 7]]
    );
    assert_eq!(broker.get("/v1/subscriptions/two")["backlog"], 3);

    let unowed = broker.publish("/other", 0);
    let broker = broker.restart(&["--retention", "0"]);
    let is_gone = || broker.send(&format!("GET /v1/events/{}", text(&unowed["uid"])), &[], "").status == 404;
    eventually("retention had its turn", is_gone);
    let page = broker.pull("hour");
    assert_eq!((numbers(&page), page.get("gap")), (vec![1, 3, 5, 7], None));

    broker.subscribe(json!({"id": "late", "topic": "/t", "replay": {}}));
    assert_eq!(numbers(&broker.pull("late")), [0; 0], "what is kept only for others is not retained");
}

#[test]
fn replacing_a_subscription_replays_nothing_again() {
    let broker = broker_with_six(&[]);
    broker.subscribe(json!({"id": "s", "topic": "/t", "replay": {"last": 1}}));
    let wider = json!({"topic": "/#", "replay": {"last": 5}}).to_string();
    broker.send("PUT /v1/subscriptions/s", &[JSON], wider).json(200);
    assert_eq!(broker.publish("/other", 7)["matched"], 1);
    assert_eq!(numbers(&broker.pull("s")), [6, 7]);
}

#[test]
fn nothing_is_lost_or_repeated_at_the_change_to_live_events() {
    let broker = Broker::start(&[]);
    let (published, is_done) = (AtomicU64::new(0), AtomicBool::new(false));
    let mut streams = std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    broker.publish("/t", published.fetch_add(1, Ordering::Relaxed));
                }
            });
        }
        let join = |id: usize| {
            broker.subscribe(json!({"id": id.to_string(), "sparql": "ASK { tw:this f:n ?n }", "replay": {}}));
            broker.stream(&format!("/v1/topics/t?replay={}", escape("{}")), &[])
        };
        let streams = scope.spawn(move || (0..8).map(join).collect::<Vec<_>>()).join();
        is_done.store(true, Ordering::Relaxed);
        streams.unwrap()
    });
    let all = numbers(&broker.pull("0"));
    let mut sorted = all.clone();
    sorted.sort_unstable();
    assert_eq!(sorted, Vec::from_iter(0..published.into_inner()));
    for (id, stream) in streams.iter_mut().enumerate() {
        assert_eq!(numbers(&broker.pull(&id.to_string())), all);
        stream.frame();
        assert_eq!(all.iter().map(|_| number(&stream.event(None))).collect::<Vec<_>>(), all);
    }
}

#[test]
fn a_misshapen_replay_is_refused() {
    let broker = Broker::start(&[]);
    for replay in [json!(10), json!({"last": -1}), json!({"first": 1}), json!([1, 2])] {
        let subscription = json!({"topic": "/t", "replay": replay}).to_string();
        broker.send("POST /v1/subscriptions", &[JSON], subscription).problem(400, r#"{"last": 10}"#);
    }
}
