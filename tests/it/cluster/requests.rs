//! Requests and deliveries whose parties are at different brokers.

use serde_json::{Value, json};

use super::nats::Nats;
use super::{Variables, is_ready};
use crate::delivery::endpoint::Endpoint;
use crate::requests::websocket::Socket;
use crate::requests::{
    FAILED, NO_HANDLER, SELECT_N, TIMEOUT, answer, answer_with, ask, ask_with, assert_fault, assert_reply,
    await_waiting, configure, events, heard, listen, next, template,
};
use crate::service::harness::*;

const FLAGS: &[&str] = &["--allow-outbound", "127.0.0.1"];
const PARTITIONED: Variables = &[("TRIPLEWIRE_CLUSTER_PARTITIONS", "2")];

/// With the request topic `/q`.
fn start(nats: &Nats, variables: Variables) -> [Broker; 3] {
    let brokers = [(); 3].map(|()| nats.broker_with(FLAGS, variables));
    brokers.iter().for_each(|broker| eventually("it is ready", || is_ready(broker)));
    configure(&brokers[0], "/q", json!({"kind": "request"}));
    brokers
}

fn await_no_handler(broker: &Client) {
    eventually("there is no handler", || heard(ask_with(broker, "&timeout=0.05", &[], 0)).status == 503);
}

/// Gives the request's uid.
#[track_caller]
fn send(broker: &Client, address: &str, timeout: f64, n: u64) -> Value {
    let more = format!("&reply_to={}&timeout={timeout}", escape(address));
    heard(ask_with(broker, &more, &[], n)).json(202)["events"][0]["uid"].take()
}

fn rule(id: &str, topic: &str, to: &str) -> Value {
    json!({"id": id, "topic": topic, "sparql": SELECT_N, "transform": template(r#"{"n": {{n}}}"#), "to": to})
}

fn each_sort_of_handler_answers(variables: Variables) {
    let (nats, endpoint) = (Nats::start(), Endpoint::start());
    let brokers @ [a, b, c] = &start(&nats, variables);
    assert_fault(ask(a, 0), 503, NO_HANDLER, "/q");

    let mut stream = listen(b, "/v1/topics/q");
    let (asking, request) = (ask(a, 1), next(&mut stream));
    assert_eq!(answer_with(c, &request, &[("Event-Header-a", "b")], "one").status, 204);
    assert_eq!(assert_reply(asking, "one").header("event-header-a"), "b");
    brokers.iter().for_each(|it| drop(answer_with(it, &request, &[], "").problem(409, "has been answered")));
    let (asking, request) = (ask(c, 2), next(&mut stream));
    let refusal = format!("POST /v1/events/{}/reply?error=no+stock", text(&request["uid"]));
    assert_eq!(a.send(&refusal, &[], "").status, 204);
    assert_fault(asking, 502, FAILED, "no stock");
    assert_fault(ask_with(a, "&timeout=0.1", &[], 3), 504, TIMEOUT, "listener");
    drop(stream);
    await_no_handler(a);

    let mut socket = Socket::open(c);
    let (asking, request) = (ask(b, 4), socket.next("event"));
    socket.send(json!({"type": "reply", "uid": request["uid"], "body": [4]}));
    assert_reply(asking, "[4]");
    drop(socket);
    await_no_handler(b);

    a.subscribe(rule("first", "/q", "/step"));
    b.subscribe(rule("second", "/step", "/q/last"));
    c.subscribe(rule("last", "/q/last", "reply"));
    for (n, broker) in (5..).zip(brokers) {
        assert_reply(ask(broker, n), &format!(r#"{{"n": {n}}}"#));
    }

    // Its courier is at one of them, so two ask from afar.
    a.subscribe(json!({"id": "hook", "topic": "/q", "to": endpoint.url}));
    for (n, broker) in (8..).zip(brokers) {
        let asking = ask(broker, n);
        assert_eq!(endpoint.next().reply("hooked").number(), n);
        assert_reply(asking, "hooked");
        let asking = ask(broker, n);
        endpoint.next().answer(500);
        assert_fault(asking, 502, FAILED, "500");
    }
    brokers.iter().for_each(|broker| await_waiting(broker, 0));
}

#[test]
fn each_sort_of_handler_answers_a_caller_at_another_broker() {
    each_sort_of_handler_answers(&[]);
}

#[test]
fn each_sort_of_handler_answers_where_subscriptions_are_partitioned() {
    each_sort_of_handler_answers(PARTITIONED);
}

#[test]
fn listeners_at_several_brokers_take_turns_and_one_of_two_replies_counts() {
    let nats = Nats::start();
    let brokers @ [a, b, c] = &start(&nats, &[]);
    a.subscribe(json!({"id": "s", "topic": "/q"}));
    let whole = "/v1/subscriptions/s/events";
    let mut streams = [listen(a, whole), listen(b, whole), listen(c, "/v1/topics/q")];
    let askings = Vec::from_iter((0..6).map(|n| {
        let asking = ask(&brokers[n % 2], n as u64);
        await_waiting(&brokers[n % 2], n + 1);
        asking
    }));
    let mut requests = Vec::from_iter(streams.iter_mut().flat_map(|stream| [next(stream), next(stream)]));
    requests.sort_by_key(number);
    assert_eq!(Vec::from_iter(requests.iter().map(number)), [0, 1, 2, 3, 4, 5]);
    for (asking, request) in askings.into_iter().zip(&requests) {
        let path = format!("POST /v1/events/{}/reply", text(&request["uid"]));
        let replies = [(b, "b"), (c, "c")].map(|(at, body)| at.begin(&path, &[], body.as_bytes()).unwrap());
        let statuses = replies.map(|reply| heard(reply).status);
        assert!(statuses == [204, 409] || statuses == [409, 204], "{statuses:?}");
        assert_reply(asking, if statuses[0] == 204 { "b" } else { "c" });
    }
}

#[test]
fn a_request_whose_lease_ends_goes_to_a_consumer_at_another_broker() {
    let nats = Nats::start();
    let [a, b, c] = &start(&nats, &[]);
    a.subscribe(json!({"id": "s", "topic": "/q"}));
    let path = "/v1/subscriptions/s/events?lease=600";
    let mut first = b.stream(path, &[]);
    let (asking, request) = (ask(a, 1), next(&mut first));
    let mut second = c.stream(path, &[]);
    drop(first);
    assert_eq!(next(&mut second)["uid"], request["uid"]);
    answer(b, &request, "1");
    assert_reply(asking, "1");
}

#[test]
fn a_request_whose_stream_has_ended_goes_to_one_of_the_next() {
    let nats = Nats::start();
    let [a, b, c] = &start(&nats, &[]);
    a.subscribe(json!({"id": "s", "topic": "/q"}));
    let path = "/v1/subscriptions/s/events";
    let mut first = listen(a, path);
    let asking = ask(b, 1);
    next(&mut first);
    drop(first);
    await_no_handler(b);

    // Whichever does not get it is then the less busy.
    let streams = [b, c].map(|broker| broker.stream(path, &[]));
    let (found, all) = std::sync::mpsc::channel();
    for (at, mut stream) in streams.into_iter().enumerate() {
        let found = found.clone();
        std::thread::spawn(move || found.send((at, next(&mut stream))));
    }
    let (holder, request) = all.recv().unwrap();
    let _second = ask(a, 2);
    let (other, second) = all.recv().unwrap();
    assert_eq!((number(&request), number(&second), holder + other), (1, 2, 1));
    answer(a, &request, "1");
    assert_reply(asking, "1");
}

#[test]
fn a_request_fails_at_once_if_its_stream_at_another_broker_ends_before_reading_it() {
    let nats = Nats::start();
    let (a, mut b) = (nats.broker(), nats.broker_with(&[], &[("TRIPLEWIRE_SHUTDOWN_GRACE", "0")]));
    configure(&a, "/q", json!({"kind": "request"}));
    // A broker stops reading for a stream whose client has left more than the socket's buffers unread.
    let [closed, _stopped] =
        [1, 2].map(|n| listen(&b, &format!("/v1/topics/q?selector={}", escape(&format!("n = {n}")))));
    let askings = [1, 2].map(|n| {
        let body = json!({"n": n, "padding": "x".repeat(2 << 20)}).to_string();
        (0..8)
            .for_each(|_| assert_eq!(b.send("POST /v1/topics/q?response=none", &[JSON], &body).status, 202));
        ask(&a, n)
    });
    await_waiting(&b, 2);
    let [first, second] = askings;
    drop(closed);
    assert_fault(first, 502, FAILED, "safe to send again");
    assert!(b.process.terminate().success());
    assert_fault(second, 502, FAILED, "safe to send again");
}

#[test]
fn a_program_may_pull_and_answer_at_any_broker() {
    let nats = Nats::start();
    let [a, b, c] = nats.brokers();
    a.subscribe(json!({"id": "s", "topic": "/q"}));
    let begin_pull = |at: &Client| at.begin("GET /v1/subscriptions/s/events?wait=50", &[], b"").unwrap();
    let pulling = begin_pull(&b);
    configure(&a, "/q", json!({"kind": "request"}));
    eventually("the pull waits", || heard(ask_with(&a, "&reply_to=/inbox", &[], 1)).status == 202);
    let first = heard(pulling).json(200)["events"][0].take();
    assert_eq!(c.acknowledge("s", &first["cursor"]).status, 204);

    let asking = ask(&c, 2);
    let second = heard(begin_pull(&a)).json(200)["events"][0].take();
    assert_eq!([number(&first), number(&second)], [1, 2]);
    answer(&c, &first, "{}");
    answer(&b, &second, "2");
    assert_reply(asking, "2");
    await_no_handler(&c);
}

#[test]
fn what_outlasts_its_broker_has_one_outcome_and_the_rest_ends_with_it() {
    let (nats, caller) = (Nats::start(), Endpoint::start());
    let [a, b, c] = start(&nats, &[]);
    a.subscribe(json!({"id": "inbox", "topic": "/inbox"}));
    let (mut stream, key) = (listen(&b, "/v1/topics/q"), [("Event-Id", "k")]);
    let uids = [send(&a, "/inbox", 600.0, 1), send(&a, &caller.url, 600.0, 2)];
    let [to_topic, to_url] = [(); 2].map(|()| next(&mut stream));
    let (_keyed, keyed) = (ask_with(&a, "&timeout=600", &key, 3), next(&mut stream));
    let (_plain, plain) = (ask_with(&a, "&timeout=600", &[], 4), next(&mut stream));
    let (left, abandoned) = (ask_with(&c, "&timeout=600", &[], 5), next(&mut stream));
    drop(left);
    await_waiting(&b, 4);
    let late = send(&a, "/inbox", 0.5, 6);

    // Its successor knows the requests and the listener from its view.
    let a = nats.restart(a, FLAGS, &[]);
    for request in [plain, abandoned] {
        answer_with(&c, &request, &[], "").problem(409, "nobody waits");
    }
    assert_eq!(
        events(&c, "inbox", 1)[0]["headers"],
        json!({"correlation-id": late, "reply_error": "timeout"})
    );
    let again = ask_with(&c, "", &key, 3);
    answer(&a, &keyed, "3");
    assert_eq!(assert_reply(again, "3").header("idempotent-replayed"), "true");
    assert_reply(ask_with(&b, "", &key, 3), "3");
    answer(&a, &to_topic, r#"{"n": 10}"#);
    answer(&c, &to_url, "20");
    assert_eq!(caller.take().header("event-header-correlation-id"), uids[1]);
    [&a, &b, &c].into_iter().for_each(|broker| await_waiting(broker, 0));
    assert_eq!(events(&b, "inbox", 2)[1]["cause"], uids[0]);
    assert!(caller.waiting().is_none());

    let mut b = b;
    send(&a, "/inbox", 600.0, 7);
    assert!(b.process.terminate().success());
    await_no_handler(&c);
}

#[test]
fn a_flow_replies_once_to_each_request_while_subscriptions_and_brokers_change() {
    const COUNT: u64 = 30;
    let nats = Nats::start();
    let [a, b, mut c] = start(&nats, &[]);
    a.subscribe(rule("first", "/q", "/step"));
    a.subscribe(rule("last", "/step", "reply"));
    a.subscribe(json!({"id": "inbox", "topic": "/inbox"}));
    let uids = std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..10).for_each(|n| b.subscribe(json!({"topic": format!("/other/{n}")})));
            assert!(c.process.terminate().success());
            (10..20).for_each(|n| b.subscribe(json!({"topic": format!("/other/{n}")})));
        });
        Vec::from_iter((0..COUNT).map(|n| send(&a, "/inbox", 600.0, n)))
    });
    await_waiting(&a, 0);
    let replies = events(&b, "inbox", COUNT as usize);
    let found = replies.iter().map(|reply| (number(reply), &reply["headers"]["correlation-id"]));
    assert_eq!(Vec::from_iter(found), Vec::from_iter((0..COUNT).zip(&uids)));
}

#[test]
fn a_webhook_is_in_the_same_state_at_every_broker() {
    let (nats, endpoint) = (Nats::start(), Endpoint::start());
    let brokers @ [a, b, c] = &start(&nats, &[]);
    a.subscribe(json!({"id": "hook", "topic": "/q", "to": endpoint.url}));
    let await_state = |state: &str| {
        for broker in brokers {
            eventually(state, || broker.get("/v1/subscriptions/hook")["delivery"]["state"] == state);
        }
    };
    assert_eq!(b.send("POST /v1/topics/q?response=none", &[JSON], r#"{"n": 1}"#).status, 202);
    endpoint.next().answer_with(503, ("Retry-After", "3600"));
    await_state("retrying");
    let delivery = a.get("/v1/subscriptions/hook")["delivery"].take();
    assert_eq!(delivery["tries"], 1);
    for broker in brokers {
        assert_eq!(broker.get("/v1/subscriptions/hook")["delivery"], delivery);
        eventually("it has the error", || broker.get("/v1/subscriptions/hook")["last_error"].is_object());
        assert_fault(ask(broker, 0), 503, NO_HANDLER, "/q");
    }

    assert_eq!(b.send("POST /v1/subscriptions/hook/pause", &[], "").status, 204);
    await_state("paused");
    assert_eq!(c.send("POST /v1/subscriptions/hook/resume", &[], "").status, 204);
    a.subscribe(json!({"id": "errors", "topic": "/errors"}));
    assert_eq!(endpoint.next().answer(400).number(), 1);
    let report = events(b, "errors", 1).remove(0);
    assert!(c.send(&format!("POST /v1/events/{}/retry", text(&report["uid"])), &[], "").status < 300);
    assert_eq!(endpoint.take().number(), 1);
    await_state("active");
    for broker in brokers {
        eventually("it has the count", || broker.get("/v1/subscriptions/hook")["counts"]["delivered"] == 1);
    }
}

#[test]
fn a_loop_that_branches_between_brokers_ends() {
    let nats = Nats::start();
    let [a, b, _c] = start(&nats, &[("TRIPLEWIRE_LIMITS_REENTRIES", "5")]);
    // Its two ways round are of unequal length, so no rule gets two events with one cause.
    let rules = [("a", "/in", "/out"), ("b", "/out", "/in"), ("c", "/out", "/far"), ("d", "/far", "/in")];
    rules.iter().for_each(|(id, topic, to)| a.subscribe(rule(id, topic, to)));
    a.subscribe(json!({"id": "errors", "topic": "/errors"}));
    b.publish("/in", 0);
    let report = b.get("/v1/subscriptions/errors/events?wait=50")["events"][0]["body"].take();
    assert_eq!(serde_json::from_str::<Value>(text(&report)).unwrap()["stage"], "loop");
    let states = || rules.map(|(id, ..)| a.get(&format!("/v1/subscriptions/{id}")));
    let mut before = states();
    eventually("the rules are at rest", || {
        let is_same = std::mem::replace(&mut before, states()) == before;
        is_same && before.iter().all(|state| state["backlog"] == 0)
    });
    let made: u64 = before.iter().map(|state| state["counts"]["delivered"].as_u64().unwrap()).sum();
    assert!(made < 5000, "{made}");
}

#[test]
fn a_wait_between_tries_outlasts_its_courier_until_the_owner_ends_it() {
    let (nats, endpoint) = (Nats::start(), Endpoint::start());
    let mut a = nats.broker_with(FLAGS, &[]);
    let hook = json!({"id": "hook", "topic": "/t", "to": endpoint.url});
    a.subscribe(hook.clone());
    let refuse = |n| assert_eq!(endpoint.next().answer_with(503, ("Retry-After", "3600")).number(), n);
    let await_wait = |broker: &Client| {
        let state = || broker.get("/v1/subscriptions/hook")["delivery"]["state"].take();
        eventually("it waits", || state() == "retrying");
        assert!(endpoint.waiting().is_none());
    };
    a.publish("/t", 1);
    let second = a.publish("/t", 2);
    refuse(1);
    await_wait(&a);

    let b = nats.broker_with(FLAGS, &[]);
    await_wait(&b);
    assert!(a.process.terminate().success());
    await_wait(&b);
    assert_eq!(b.send("POST /v1/subscriptions/hook/resume", &[], "").status, 204);
    assert_eq!(endpoint.take().number(), 1);
    assert_eq!(endpoint.next().answer_with(503, ("Retry-After", "3600")).header("webhook-id"), second["uid"]);
    await_wait(&b);

    // The change comes while the couriers start anew.
    let c = nats.broker_with(FLAGS, &[]);
    let mut changed = hook;
    changed["format"] = "raw".into();
    c.send("PUT /v1/subscriptions/hook", &[JSON], changed.to_string()).json(200);
    assert_eq!(endpoint.take().header("webhook-id"), second["uid"]);
}

#[test]
fn a_url_is_forgotten_by_one_broker_once_it_has_its_replies_from_others() {
    let (nats, served, away) = (Nats::start(), Endpoint::start(), Endpoint::start());
    let [a, b] = [(); 2].map(|()| nats.broker_with(FLAGS, &[]));
    configure(&a, "/q", json!({"kind": "request"}));
    a.subscribe(json!({"topic": "/q", "to": "reply"}));
    let urls = || {
        let routes = b.get("/v1/topics/replies")["routes"].take();
        Vec::from_iter(routes.as_array().unwrap().iter().map(|route| text(&route["to"]).to_owned()))
    };
    send(&a, &served.url, 600.0, 1);
    served.take();
    send(&b, &away.url, 600.0, 2);
    away.next().answer_with(503, ("Retry-After", "3600"));

    // A start is followed by a sweep, which may come before the progress is written.
    eventually("the idle one is gone", || {
        let mut later = nats.broker_with(FLAGS, &[]);
        assert!(is_ready(&later) && later.process.terminate().success());
        urls() == [away.url.clone()]
    });
    send(&b, &served.url, 600.0, 3);
    assert_eq!(served.take().body, br#"{"n":3}"#);
}

#[test]
fn a_named_event_goes_to_the_topic_that_another_broker_has_just_configured() {
    let nats = Nats::start();
    let [a, b, c] = &start(&nats, &[]);
    let post = |attributes: &str| {
        let event = format!("<event xmlns='urn:triplewire:events' name='q.eu.new' {attributes}/>");
        b.begin("POST /v1/events", &[("Content-Type", "text/xml")], event.as_bytes()).unwrap()
    };
    let mut stream = listen(c, "/v1/topics/q");
    let (asking, request) = (post("response='result'"), next(&mut stream));
    assert_eq!((&request["topic"], &request["headers"]["event_name"]), (&json!("/q"), &json!("q.eu.new")));
    answer(a, &request, "1");
    assert_reply(asking, "1");

    c.subscribe(json!({"id": "eu", "topic": "/q/eu"}));
    configure(a, "/q/eu", json!({"kind": "broadcast"}));
    heard(post("")).json(200);
    assert_eq!(events(c, "eu", 1)[0]["topic"], "/q/eu");
}

/// There are four of each kind, so that their couriers are all at one broker only by a rare chance.
#[test]
fn once_and_otherwise_decide_alike_wherever_their_couriers_are() {
    let nats = Nats::start();
    let [a, b, mut c] = nats.brokers();
    let every_third = "ASK { { SELECT (COUNT(*) AS ?c) { GRAPH tw:slice { ?e f:n ?n } } } FILTER(?c = 3) }";
    for at in 0..4 {
        let id = |kind: &str| format!("{kind}{at}");
        a.subscribe(json!({"id": id("rest"), "topic": "/t", "otherwise": true}));
        b.subscribe(json!({"topic": "/t", "sparql": every_third, "slice": {"close": true}, "to": "/out"}));
        c.subscribe(
            json!({"id": id("once"), "topic": "/t", "once": {"key": "SELECT ?k { tw:this f:k ?k }"}}),
        );
    }
    let publish = |at: &Client, n: u64| {
        at.send("POST /v1/topics/t", &[JSON], json!({"n": n, "k": n % 5}).to_string()).json(200);
    };
    (1..=15).for_each(|n| publish([&a, &b, &c][n as usize % 3], n));
    assert!(c.process.terminate().success());
    (16..=31).for_each(|n| publish([&a, &b][n as usize % 2], n));
    for at in 0..4 {
        let rest = Vec::from_iter(events(&a, &format!("rest{at}"), 21).iter().map(number));
        assert_eq!(rest, Vec::from_iter((1..=31).filter(|n| n % 3 != 0)));
        let suppressed = || b.get(&format!("/v1/subscriptions/once{at}"))["counts"]["suppressed"].take();
        eventually("all are decided", || suppressed() == 26);
        assert_eq!(numbers(&b.pull(&format!("once{at}"))), [1, 2, 3, 4, 5]);
    }
}
