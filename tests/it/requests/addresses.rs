//! Requests whose replies go to a topic or a URL.

use super::*;

/// Gives the request's uid.
#[track_caller]
fn send(client: &Client, address: &str, timeout: f64, n: u64) -> Value {
    heard(ask_with(client, &format!("&reply_to={}&timeout={timeout}", escape(address)), &[], n)).json(202)["events"][0]["uid"].take()
}

#[test]
fn replies_and_faults_reach_a_topic_once_across_restarts() {
    let broker = start(&[]);
    broker.subscribe(json!({"id": "s", "topic": "/q"}));
    broker.subscribe(json!({"id": "inbox", "topic": "/inbox"}));
    assert_fault(ask_with(&broker, "&reply_to=/inbox", &[], 0), 503, NO_HANDLER, "/q");
    let mut listener = listen(&broker, "/v1/subscriptions/s/events");
    let uids = [
        send(&broker, "/inbox", 600.0, 1),
        send(&broker, "/inbox", 600.0, 2),
        send(&broker, "/inbox", 0.3, 3),
    ];
    let first = next(&mut listener);
    answer_with(&broker, &first, &[JSON], "{broken").problem(400, "/inbox cannot take it");
    answer(&broker, &first, r#"{"n": 10}"#);

    let broker = restart(broker);
    events(&broker, "inbox", 2);
    let second = next(&mut listen(&broker, "/v1/subscriptions/s/events"));
    assert_eq!(second["uid"], uids[1]);
    answer(&broker, &second, r#"{"n": 20}"#);

    let broker = restart(broker);
    await_waiting(&broker, 0);
    answer_with(&broker, &second, &[JSON], "{}").problem(409, "has been answered");
    let inbox = events(&broker, "inbox", 3);
    let [one, two, three] = uids.map(|uid| {
        inbox.iter().find(|it| it["headers"]["correlation-id"] == uid && it["cause"] == uid).unwrap()
    });
    assert_eq!([number(one), number(two)], [10, 20]);
    assert_eq!(three["headers"]["reply_error"], "timeout");
    assert!(text(&three["body"]).contains(TIMEOUT));
}

#[test]
fn a_url_gets_its_replies_by_the_delivery_loop_and_within_the_guard() {
    let (broker, service, caller) = (start(&[]), Endpoint::start(), Endpoint::start());
    broker.subscribe(json!({"id": "hook", "topic": "/q", "to": service.url}));
    broker.subscribe(json!({"id": "all", "topic": "/#"}));
    // Two that are under way at once may arrive in either order.
    let (first, call) = (send(&broker, &caller.url, 600.0, 1), service.next());
    let uids = [first, send(&broker, &caller.url, 600.0, 2)];
    call.respond(&[("Content-Type", "text/x-answer")], "one");
    caller.next().answer(503);
    let (unanswered, untaken) = (service.next(), caller.next());

    let broker = restart(broker);
    drop((unanswered, untaken));
    let reply = caller.take();
    assert_eq!((reply.header("content-type"), &reply.body[..]), ("text/x-answer", &b"one"[..]));
    assert_eq!(reply.header("event-header-correlation-id"), uids[0]);
    assert_eq!(service.next().answer(500).number(), 2);
    let fault = caller.take();
    assert_eq!(
        (&fault.json()["type"], fault.header("event-header-correlation-id")),
        (&json!(FAILED), text(&uids[1]))
    );
    assert_eq!(broker.get("/v1/subscriptions")["subscriptions"].as_array().unwrap().len(), 2);
    assert_eq!(numbers(&broker.pull("all")), [1, 2]);

    let guarded = Broker::start(&[]);
    configure(&guarded, "/q", json!({"kind": "request"}));
    heard(ask_with(&guarded, &format!("&reply_to={}", caller.url), &[], 1)).problem(400, "in `reply_to`");
}

#[test]
fn a_url_is_forgotten_once_it_has_its_replies() {
    let (broker, served, away) = (start(&[]), Endpoint::start(), Endpoint::start());
    broker.subscribe(json!({"topic": "/q", "to": "reply"}));
    let urls = |broker: &Broker| {
        let routes = broker.get("/v1/topics/replies")["routes"].take();
        Vec::from_iter(routes.as_array().unwrap().iter().map(|route| text(&route["to"]).to_owned()))
    };
    send(&broker, &served.url, 600.0, 1);
    served.take();
    send(&broker, &away.url, 600.0, 2);
    away.next().answer(503);
    let unanswered = away.next();

    // A start is followed by a sweep, and a stop by SIGTERM writes all progress.
    let Broker { mut process, data, .. } = broker;
    assert!(process.terminate().success());
    drop(unanswered);
    let broker = launch(data, &[]);
    eventually("the idle one is gone", || urls(&broker) == [away.url.clone()]);
    assert_eq!(away.take().body, br#"{"n":2}"#);
    send(&broker, &served.url, 600.0, 3);
    assert_eq!(served.take().body, br#"{"n":3}"#);
}

#[test]
fn a_flow_that_is_killed_under_load_replies_to_each_request_once() {
    const COUNT: u64 = 60;
    let broker = start(&[]);
    broker.subscribe(
        json!({"topic": "/q", "sparql": SELECT_N, "transform": template(r#"{"n": {{n}}}"#), "to": "/step"}),
    );
    broker.subscribe(json!({"id": "end", "topic": "/step", "to": "reply"}));
    broker.subscribe(json!({"id": "inbox", "topic": "/inbox"}));
    assert_eq!(broker.send("POST /v1/subscriptions/end/pause", &[], "").status, 204);
    let uids = Vec::from_iter((0..COUNT).map(|n| send(&broker, "/inbox", 600.0, n)));
    assert_eq!(broker.send("POST /v1/subscriptions/end/resume", &[], "").status, 204);
    broker.get("/v1/subscriptions/inbox/events?wait=50");

    let broker = restart(broker);
    await_waiting(&broker, 0);
    let replies = events(&broker, "inbox", COUNT as usize);
    let found = replies.iter().map(|reply| (number(reply), &reply["headers"]["correlation-id"]));
    assert_eq!(Vec::from_iter(found), Vec::from_iter((0..COUNT).zip(&uids)));
}
