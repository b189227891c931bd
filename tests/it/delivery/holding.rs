//! Events wait, in order, while their destination is away or their subscription is paused.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

fn publish_all(broker: &Client, numbers: std::ops::Range<u64>) {
    let lines: Vec<_> = numbers.map(|n| json!({"n": n}).to_string()).collect();
    broker.send("POST /v1/topics/t", &[LINES], lines.join("\n")).json(200);
}

#[test]
fn an_event_is_tried_until_it_is_taken_and_none_overtakes_it() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    broker.subscribe(hook(&endpoint));
    publish_all(&broker, 0..3);
    let uid = endpoint.next().request.json()["uid"].take();
    for status in [500, 401, 403, 404, 408, 429, 503] {
        assert_eq!(endpoint.next().answer(status).header("webhook-id"), uid);
    }
    let call = endpoint.next();
    let shown = shown_with(&broker, "hook", "/delivery/tries", 8);
    assert_eq!((&shown["delivery"]["state"], &shown["backlog"]), (&json!("retrying"), &json!(3)));
    assert_eq!(shown["last_error"]["uid"], uid);
    assert!(text(&shown["last_error"]["detail"]).contains("503"), "{shown}");

    assert_eq!(call.answer(204).number(), 0);
    assert_eq!(endpoint.take_numbers(2), [1, 2]);
    let shown = shown_with(&broker, "hook", "/counts/delivered", 3);
    assert_eq!((&shown["delivery"], &shown["backlog"]), (&json!({"state": "active"}), &json!(0)));
    assert_eq!(shown["counts"], json!({"acknowledged": 3, "delivered": 3, "failed": 0, "lost": 0}));
}

#[test]
fn kills_and_faults_lose_nothing_and_skip_nothing() {
    let (mut broker, endpoint, mut random) = (start(&[]), Endpoint::start(), StdRng::seed_from_u64(4));
    broker.subscribe(hook(&endpoint));
    let (mut published, mut taken) = (0, 0);
    for round in 0..4 {
        if round > 0 {
            broker = restart(broker, &[]);
        }
        publish_all(&broker, published..published + 40);
        published += 40;
        while taken < published - if round < 3 { 15 } else { 0 } {
            let call = endpoint.next();
            assert!(call.request.number() <= taken, "{} came before {taken}", call.request.number());
            match random.random_range(0..12) {
                0 => drop(call),
                1 => drop(call.answer(502)),
                _ => taken = taken.max(call.answer(200).number() + 1),
            }
        }
        // The killed broker's last request must not be counted as taken, so wait until it has come.
        if round < 3 {
            let _unanswered = endpoint.next();
            broker.process.kill();
        }
    }
    assert_eq!(shown_with(&broker, "hook", "/backlog", 0)["counts"]["delivered"], published);
}

#[test]
fn a_stop_repeats_nothing() {
    let (mut broker, endpoint) = (start(&[]), Endpoint::start());
    broker.subscribe(hook(&endpoint));
    publish_all(&broker, 0..3);
    assert_eq!(endpoint.take_numbers(2), [0, 1]);
    let _unanswered = endpoint.next();
    assert!(broker.process.terminate().success());
    let _broker = restart(broker, &[]);
    assert_eq!(endpoint.take().number(), 2);
}

#[test]
fn retry_after_is_obeyed_until_the_owner_resumes() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    broker.subscribe(hook(&endpoint));
    broker.publish("/t", 1);
    endpoint.next().answer_with(429, ("Retry-After", "7200"));
    let shown = shown_with(&broker, "hook", "/delivery/tries", 1);
    let next_try: jiff::Timestamp = text(&shown["delivery"]["next_try"]).parse().unwrap();
    assert!((7000..=7200).contains(&next_try.duration_since(jiff::Timestamp::now()).as_secs()), "{shown}");

    // Another subscription's back-offs are the clock: without the header, this one would be tried as often.
    let other = Endpoint::start();
    broker.subscribe(with(hook(&other), json!({"id": "other"})));
    broker.publish("/t", 2);
    (0..5).for_each(|_| drop(other.next()));
    assert!(endpoint.waiting().is_none());

    control(&broker, "hook", "resume");
    assert_eq!(endpoint.take_numbers(2), [1, 2]);
}

#[test]
fn a_pause_outlasts_a_restart_and_a_replacement() {
    let (broker, endpoint, witness) = (start(&[]), Endpoint::start(), Endpoint::start());
    broker.subscribe(hook(&endpoint));
    control(&broker, "hook", "pause");
    broker.publish("/t", 1);
    put(&broker, &with(hook(&endpoint), json!({"topic": "/t/#"}))).json(200);

    let broker = restart(broker, &[]);
    broker.subscribe(with(hook(&witness), json!({"id": "witness"})));
    broker.publish("/t", 2);
    witness.take();
    shown_with(&broker, "witness", "/backlog", 0);
    let shown = shown_with(&broker, "hook", "/backlog", 2);
    assert_eq!(shown["delivery"], json!({"state": "paused", "reason": "requested"}));
    assert!(endpoint.waiting().is_none());

    control(&broker, "hook", "resume");
    assert_eq!(endpoint.take_numbers(2), [1, 2]);
    broker.subscribe(json!({"id": "read", "topic": "/t"}));
    broker.send("POST /v1/subscriptions/read/pause", &[], "").problem(409, "no `to`");
    broker.send("POST /v1/subscriptions/none/resume", &[], "").problem(404, "none");
}

#[test]
fn gone_pauses_and_a_new_destination_gets_the_backlog() {
    let (broker, old, new) = (start(&[]), Endpoint::start(), Endpoint::start());
    broker.subscribe(hook(&old));
    publish_all(&broker, 0..2);
    old.next().answer(410);
    assert_eq!(shown_with(&broker, "hook", "/delivery/reason", "gone")["backlog"], 2);
    put(&broker, &hook(&new)).json(200);
    assert_eq!(new.take_numbers(2), [0, 1]);
    assert!(old.waiting().is_none());
}

#[test]
fn a_backlog_and_a_replay_are_sent_with_no_new_event() {
    let (broker, endpoint, late) = (start(&[]), Endpoint::start(), Endpoint::start());
    broker.subscribe(json!({"id": "hook", "topic": "/t"}));
    publish_all(&broker, 0..3);
    assert!(put(&broker, &hook(&endpoint)).json(200)["secret"].is_string());
    assert_eq!(endpoint.take_numbers(3), [0, 1, 2]);
    broker.subscribe(with(hook(&late), json!({"id": "late", "replay": {"last": 2}})));
    assert_eq!(late.take_numbers(2), [1, 2]);
}

#[test]
fn acknowledging_skips_an_event_that_is_stuck() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    broker.subscribe(hook(&endpoint));
    publish_all(&broker, 0..2);
    let call = endpoint.next();
    assert!(broker.acknowledge("hook", &call.request.json()["cursor"]).status < 300);
    call.answer(500);
    assert_eq!(endpoint.take().number(), 1);
}

#[test]
fn acknowledging_ends_a_wait_and_skips_events_that_are_not_stuck() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    broker.subscribe(hook(&endpoint));
    publish_all(&broker, 0..6);
    let events = broker.pull("hook")["events"].take();
    endpoint.next().answer_with(503, ("Retry-After", "7200"));
    failing_with(&broker, "hook", "503");
    assert_eq!(broker.acknowledge("hook", &events[1]["cursor"]).status, 204);
    let call = endpoint.next();
    assert_eq!(broker.acknowledge("hook", &events[4]["cursor"]).status, 204);
    assert_eq!([call.answer(200).number(), endpoint.take().number()], [2, 5]);
}

#[test]
fn a_server_that_hangs_delays_no_other() {
    let broker = start(&[("DELIVERY_CONNECTIONS", "16"), ("DELIVERY_TIMEOUT", "3600")]);
    let (hung, healthy) = (Endpoint::start(), Endpoint::start());
    let many: Vec<_> =
        (0..100).map(|n| with(hook(&hung), json!({"id": format!("h{n}")})).to_string()).collect();
    broker.send("POST /v1/subscriptions", &[LINES], many.join("\n")).json(201);
    broker.publish("/t", 0);
    let _share = [hung.next(), hung.next()];
    broker.subscribe(hook(&healthy));
    publish_all(&broker, 1..21);
    assert_eq!(healthy.take_numbers(20), Vec::from_iter(1..21));
    assert!(hung.waiting().is_none(), "one server gets a quarter of a pool");
}

#[test]
fn a_try_ends_at_the_time_out() {
    let (broker, endpoint) = (start(&[("DELIVERY_TIMEOUT", "0.2")]), Endpoint::start());
    broker.subscribe(hook(&endpoint));
    broker.publish("/t", 1);
    failing_with(&broker, "hook", "time-out of 0.2 s");
    assert_eq!([endpoint.next(), endpoint.next()].map(|call| call.request.number()), [1, 1]);
}

#[test]
fn only_a_subscription_with_work_has_a_task() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    let one =
        |n| with(hook(&endpoint), json!({"id": format!("h{n}"), "topic": format!("/t/{n}")})).to_string();
    broker.send("POST /v1/subscriptions", &[LINES], Vec::from_iter((0..500).map(one)).join("\n")).json(201);
    let broker = restart(broker, &[]);
    let measures = |lines: &[&str]| {
        eventually(&format!("the metrics have {lines:?}"), || {
            let metrics = broker.send("GET /metrics", &[], "").text();
            lines.iter().all(|line| metrics.contains(&format!("\ntriplewire_{line}\n")))
        });
    };
    broker.publish("/t/7", 1);
    endpoint.next().answer(500);
    let call = endpoint.next();
    measures(&["delivery_active 1", "delivery_retrying 1", "delivery_retries_total 1"]);
    call.answer(200);
    measures(&["delivery_active 0", "delivery_retrying 0", "deliveries_total 1"]);

    broker.publish("/t/8", 2);
    endpoint.next().answer_with(503, ("Retry-After", "3600"));
    measures(&["delivery_retrying 1"]);
    broker.send("DELETE /v1/subscriptions/h8", &[], "");
    measures(&["delivery_active 0", "delivery_retrying 0"]);
}

#[test]
fn a_declared_webhook_that_the_guard_now_refuses_does_not_stop_the_start() {
    let (endpoint, file) = (Endpoint::start(), tempfile::NamedTempFile::new().unwrap());
    let declared = format!("[[subscription]]\nid = 'hook'\ntopic = '/t'\nto = '{}'", endpoint.url);
    std::fs::write(&file, declared).unwrap();
    let config = [("CONFIG", file.path().to_str().unwrap())];
    let broker = start(&config);
    drop(broker.process);
    let broker = launch(broker.data, &[], &config);
    broker.publish("/t", 1);
    failing_with(&broker, "hook", "--allow-outbound");
    let _broker = restart(broker, &config);
    assert_eq!(endpoint.take().number(), 1);
}
