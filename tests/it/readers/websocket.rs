use tungstenite::protocol::frame::coding::CloseCode;

use super::*;

fn publish(topic: &str, n: u64) -> Value {
    json!({"type": "publish", "topic": topic, "body": {"n": n}})
}

#[test]
fn one_connection_subscribes_publishes_receives_and_acknowledges() {
    let broker = Broker::start(&[]);
    let mut socket = Socket::open(&broker, "/v1/ws");
    let query = "SELECT ?n { tw:this f:n ?n FILTER(?n > 1) }";
    let stream = socket.subscribe(json!({"subscription": {"id": "s", "topic": "/t", "sparql": query}}));
    (1..=3).for_each(|n| socket.send(publish("/t", n)));
    let (mut first, second) = (socket.expect("event"), socket.expect("event"));
    assert_eq!((number(&second), &second["stream"]), (3, &stream));
    first.as_object_mut().unwrap().retain(|key, _| key != "type" && key != "stream");
    assert_eq!(first, broker.pull("s")["events"][0], "it is the notification that a pull gives");
    socket.call(json!({"type": "ack", "subscription": "s", "cursor": first["cursor"]}));

    let broker = broker.restart(&[]);
    let mut socket = Socket::open(&broker, "/v1/ws");
    socket.subscribe(json!({"subscription": "s"}));
    assert_eq!(socket.expect("event")["uid"], second["uid"]);
}

#[test]
fn a_publish_takes_what_a_post_does() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    let mut socket = Socket::open(&broker, "/v1/ws");
    let request = json!({
        "type": "publish", "topic": "/t", "id": "k", "expires": 600, "headers": {"Source": "é"},
        "content_type": "text/plain; charset=latin1", "body_base64": "6Q=="
    });
    let receipts = [(); 2].map(|()| socket.call(request.clone())["events"][0].take());
    assert_eq!((&receipts[0]["matched"], &receipts[1]["duplicate"]), (&json!(1), &json!(true)));
    let event = broker.pull("s")["events"][0].take();
    assert_eq!((&event["id"], &event["headers"]), (&json!("k"), &json!({"Source": "é"})));
    assert_eq!(event["body_base64"], "6Q==");

    let lines = json!({
        "type": "publish", "topic": "/t", "idempotency_key": "a", "content_type": LINES.1, "body": "{}\n{}\n"
    });
    assert_eq!(socket.call(lines.clone()), socket.call(lines));
    assert_eq!(broker.get("/v1/subscriptions/s")["backlog"], 3);
}

#[test]
fn requests_that_are_sent_ahead_keep_their_order() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    let mut socket = Socket::open(&broker, "/v1/ws");
    for n in 0..500 {
        let mut request = publish(if n == 77 { "/t/#" } else { "/t" }, n);
        request["ref"] = n.into();
        socket.send(request);
    }
    (0..500).for_each(|n| assert_eq!(socket.expect(if n == 77 { "error" } else { "ok" })["ref"], n));
    assert_eq!(numbers(&broker.pull("s")), Vec::from_iter((0..500).filter(|n| *n != 77)));
}

#[test]
fn live_streams_replay_share_a_connection_and_end_one_by_one() {
    let broker = Broker::start(&[]);
    (1..=3).for_each(|n| drop(broker.publish("/a", n)));
    let mut socket = Socket::open(&broker, "/v1/ws");
    let a = socket.subscribe(json!({"subscription": {"topic": "/a", "replay": {"last": 1}}}));
    assert_eq!(number(&socket.expect("event")), 3);
    let b = socket.subscribe(json!({"subscription": {"topic": "/b"}}));
    for (topic, stream) in [("/a", &a), ("/b", &b)] {
        broker.publish(topic, 4);
        assert_eq!(&socket.expect("event")["stream"], stream);
    }

    socket.call(json!({"type": "unsubscribe", "stream": a}));
    eventually("the first pattern was dropped", || broker.publish("/a", 5)["matched"] == 0);
    broker.publish("/b", 6);
    assert_eq!(number(&socket.expect("event")), 6);
    drop(socket);
    eventually("the second pattern was dropped", || broker.publish("/b", 7)["matched"] == 0);
    assert_eq!(broker.get("/v1/subscriptions")["subscriptions"], json!([]));
}

#[test]
fn the_routes_of_streams_upgrade() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    let mut journal = Socket::open(&broker, "/v1/subscriptions/s/events?after=stale");
    assert_eq!(journal.expect("gap")["reason"], "foreign_cursor");
    let query = escape("ASK { tw:this f:n 2 }");
    let mut live = Socket::open(&broker, &format!("/v1/topics/%23?sparql={query}"));
    for socket in [&mut journal, &mut live] {
        assert_eq!(socket.expect("cursor")["stream"], 1);
    }
    (1..=2).for_each(|n| live.send(publish("/t", n)));
    assert_eq!(number(&live.expect("event")), 2);
    let events = [(); 2].map(|()| journal.expect("event"));
    journal.call(json!({"type": "ack", "cursor": events[0]["cursor"]}));
    assert_eq!(numbers(&broker.pull("s")), [2]);

    assert_eq!(Socket::try_open(&broker, "/v1/subscriptions/absent/events", &[]).err(), Some(404));
    assert_eq!(Socket::try_open(&broker, "/v1/topics/t?sparql=ASK", &[]).err(), Some(400));
    broker.send("GET /v1/ws", &[], "").problem(426, "WebSocket");
}

#[test]
fn a_bad_message_is_refused_and_the_connection_goes_on() {
    let broker = Broker::start(&[]);
    let mut socket = Socket::open(&broker, "/v1/ws");
    let to_t = |mut keys: Value| {
        (keys["type"], keys["topic"]) = ("publish".into(), "/t".into());
        keys
    };
    for (request, status, cause) in [
        (json!(["publish", 1]), 400, "JSON object"),
        (json!({"type": "shout"}), 400, "`publish`"),
        (json!({"type": "ack", "ref": "x".repeat(300)}), 400, "`ref`"),
        (json!({"type": "publish", "topic": "/a/../b", "body": {}}), 400, "\"..\""),
        (to_t(json!({})), 400, "`body`"),
        (to_t(json!({"bodyy": 1})), 400, "`bodyy`"),
        (to_t(json!({"body_base64": "!"})), 400, "`body_base64`"),
        (to_t(json!({"body": "{", "content_type": JSON.1})), 400, "line 1"),
        (to_t(json!({"body": {}, "expires": "soon"})), 400, "soon"),
        (to_t(json!({"body": {}, "headers": {"a b": "c"}})), 400, "\"a b\""),
        (to_t(json!({"body": {}, "headers": {"a": "b\r\nc: d"}})), 400, "control character"),
        (json!({"type": "subscribe", "subscription": "absent"}), 404, "absent"),
        (json!({"type": "subscribe", "subscription": {"topik": "/t"}}), 400, "`topic`"),
        (json!({"type": "subscribe", "subscription": {"topic": "/t"}, "lease": 5}), 400, "`id`"),
        (
            json!({"type": "subscribe", "subscription": {"id": "s", "topic": "/t"}, "lease": -1}),
            400,
            "`lease`",
        ),
        (json!({"type": "ack", "cursor": "c"}), 400, "`subscription`"),
        (json!({"type": "unsubscribe", "stream": 9}), 404, "stream 9"),
    ] {
        socket.refused(request, status, cause);
    }
    socket.0.send(Message::binary(vec![1])).unwrap();
    socket.expect("error");
    socket.call(publish("/t", 1));
    assert_eq!(broker.get("/v1/subscriptions")["subscriptions"], json!([]));
}

fn close_code(socket: &mut Socket) -> CloseCode {
    match socket.0.read().unwrap() {
        Message::Close(frame) => frame.unwrap().code,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_message_past_the_limit_closes_the_connection_with_the_cause() {
    let broker = Broker::start(&["--request-bytes", "1000"]);
    let mut socket = Socket::open(&broker, "/v1/ws");
    socket.refused(json!({"type": "publish", "topic": "/t", "body": "x".repeat(2000)}), 400, "1000");
    assert_eq!(close_code(&mut socket), CloseCode::Protocol);
}

#[test]
fn both_sides_can_close_cleanly() {
    let mut broker = Broker::start(&[]);
    let [mut leaving, mut staying] = [(); 2].map(|()| Socket::open(&broker, "/v1/ws"));
    leaving.0.close(None).unwrap();
    assert!(leaving.0.read().unwrap().is_close());

    staying.subscribe(json!({"subscription": {"topic": "/t"}}));
    assert!(broker.process.terminate().success());
    assert_eq!(close_code(&mut staying), CloseCode::Away);
}

#[test]
fn a_close_is_answered_while_events_are_flowing() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    broker.send("POST /v1/topics/t", &[LINES], "{}\n".repeat(1000)).json(200);
    for _ in 0..5 {
        let mut socket = Socket::open(&broker, "/v1/subscriptions/s/events");
        socket.expect("cursor");
        socket.send(json!({"type": "publish", "topic": "/other", "body": {}, "ref": 1}));
        socket.0.close(None).unwrap();
        while !socket.0.read().unwrap().is_close() {}
    }
}

#[test]
fn requests_that_are_sent_ahead_are_answered_in_order_whatever_their_sizes() {
    let broker = Broker::start(&[]);
    let mut socket = Socket::open(&broker, "/v1/ws");
    for (at, size) in [3 << 20, 1, 5 << 20, 1].into_iter().enumerate() {
        socket.send(json!({"type": "publish", "topic": "/t", "body": {"a": "x".repeat(size)}, "ref": at}));
    }
    (0..4).for_each(|at| assert_eq!(socket.expect("ok")["ref"], at));
}

#[test]
fn a_stalled_connection_holds_up_nobody_and_loses_nothing() {
    let broker = Broker::start(&[]);
    let [mut stalled, mut reading] = [(); 2].map(|()| Socket::open(&broker, "/v1/topics/t"));
    let line = |n| format!("{}\n", json!({"n": n, "padding": "x".repeat(20_000)}));
    broker.send("POST /v1/topics/t", &[LINES], (0..600).map(line).collect::<String>()).json(200);
    for socket in [&mut reading, &mut stalled] {
        socket.expect("cursor");
        (0..600).for_each(|n| assert_eq!(number(&socket.expect("event")), n));
    }
}

#[test]
fn cloudevents_are_published_in_each_mode() {
    let broker = Broker::start(&[]);
    let mut socket = Socket::open(&broker, "/v1/ws");
    let event = json!({"specversion": "1.0", "id": "7", "source": "/shop", "type": "t", "data": {"n": 1}});
    let headers = json!({"ce-specversion": "1.0", "ce-id": "7", "ce-source": "/shop", "ce-type": "t"});
    let duplicates = [
        ("headers", headers, &event["data"]),
        ("content_type", json!("application/cloudevents+json"), &event),
        ("content_type", json!("application/cloudevents-batch+json"), &json!([event])),
    ]
    .map(|(key, value, body)| {
        socket.call(json!({"type": "publish", "topic": "/t", key: value, "body": body}))["events"][0]["duplicate"].take()
    });
    assert_eq!(duplicates, [false, true, true]);
}
