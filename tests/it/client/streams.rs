use std::net::TcpListener;

use super::*;

#[test]
fn a_notification_has_all_that_was_published() {
    run(async {
        let broker = Broker::start(&[]);
        let client = connect(&broker.address, |it| it);
        let query = Subscription::sparql("SELECT ?n ?none { tw:this f:n ?n }").with_id("a/ü");
        let mut rows = client.subscribe(&query).await.unwrap();
        let mut bytes = client.subscribe(&Subscription::topic("/bytes")).await.unwrap();
        let message = numbered("/a b", 7).with_id("k").with_header("Site", "Köln");
        let published = client.publish(message.clone()).await.unwrap();
        assert!(client.publish(message).await.unwrap().receipts()[0].is_duplicate());
        let got = event(&mut rows).await;
        assert_eq!((got.id(), got.topic(), got.header("Site")), ("k", "/a b", Some("Köln")));
        assert_eq!(
            (got.uid(), got.bindings().unwrap().value(0, "n")),
            (published.receipts()[0].uid(), Some("7"))
        );
        let pulled = broker.send("GET /v1/subscriptions/a%2F%C3%BC/events", &[], "").text();
        assert!(pulled.contains(got.as_json()), "{pulled} lacks {}", got.as_json());

        client.publish(Message::new("/bytes", [0xff, 0]).with_content_type("image/png")).await.unwrap();
        let got = event(&mut bytes).await;
        assert_eq!((got.body(), got.content_type()), (&[0xff, 0][..], "image/png"));
        let error = client.subscribe(&Subscription::sparql("ASK {")).await.unwrap_err();
        assert!(error.status() == Some(400) && error.to_string().contains("line 1"), "{error}");
        client.delete_subscription("a/ü").await.unwrap();
        assert_eq!(rows.next().await.unwrap_err().status(), Some(404));
    });
}

#[test]
fn an_ack_covers_what_was_taken_and_unsubscribing_keeps_the_rest() {
    run(async {
        let broker = Broker::start(&[]);
        let client = connect(&broker.address, |it| it);
        let mut stream = client.subscribe(&durable("s", "/t")).await.unwrap();
        client.publish(Message::new("/t", lines(0..5)).with_content_type(LINES.1)).await.unwrap();
        expect(&mut stream, 0..2).await;
        stream.ack().await.unwrap();
        expect(&mut stream, [2]).await;
        stream.unsubscribe().await;
        expect(&mut client.resume("s").await.unwrap(), 2..5).await;

        client.subscribe(&Subscription::topic("/live")).await.unwrap().unsubscribe().await;
        eventually("the live stream is gone", || broker.publish("/live", 0)["matched"] == 0);
    });
}

#[test]
fn a_stream_that_is_not_read_holds_little_and_holds_up_no_other() {
    run(async {
        let broker = Broker::start(&[]);
        let client = connect(&broker.address, |it| it.stream_bytes(40_000));
        let mut kept = client.subscribe(&durable("kept", "/t")).await.unwrap();
        let mut live = client.subscribe(&Subscription::topic("/t")).await.unwrap();
        let mut read = client.subscribe(&durable("read", "/t")).await.unwrap();
        broker.send("POST /v1/topics/t", &[LINES], lines(0..300)).json(200);
        expect(&mut read, 0..300).await;
        eventually("both are closed at the broker", || broker.publish("/t", 300)["matched"] == 2);

        let mut held = 0;
        let gap = loop {
            match live.next().await.unwrap() {
                Item::Event(event) => assert_eq!(number_in(event.body()), held),
                other => break other,
            }
            held += 1;
        };
        assert!((1..100).contains(&held), "it held {held}");
        assert!(matches!(gap, Item::Gap(gap) if gap.reason == "not_kept"));
        expect(&mut kept, 0..=300).await;
    });
}

#[test]
fn a_live_stream_that_is_alone_loses_nothing_by_being_full() {
    run(async {
        let broker = Broker::start(&[]);
        let client = connect(&broker.address, |it| it.stream_bytes(0));
        let mut live = client.subscribe(&Subscription::topic("/t")).await.unwrap();
        broker.send("POST /v1/topics/t", &[LINES], lines(0..300)).json(200);
        expect(&mut live, 0..300).await;
    });
}

#[test]
fn streams_with_the_least_room_still_get_every_event() {
    run(async {
        let broker = Broker::start(&[]);
        let client = connect(&broker.address, |it| it.stream_bytes(0));
        let mut first = client.subscribe(&durable("first", "/t")).await.unwrap();
        let mut second = client.subscribe(&durable("second", "/t")).await.unwrap();
        broker.send("POST /v1/topics/t", &[LINES], lines(0..20)).json(200);
        expect(&mut first, 0..20).await;
        expect(&mut second, 0..20).await;
    });
}

#[test]
fn the_options_of_a_message_reach_the_broker() {
    run(async {
        let broker = Broker::start(&[]);
        let (client, hour) = (connect(&broker.address, |it| it), Duration::from_secs(3600));
        let mut stream = client.subscribe(&durable("s", "/t")).await.unwrap();
        let delayed = client.publish(numbered("/t", 0).with_delay(hour)).await.unwrap();
        assert_eq!(delayed.receipts()[0].matched(), None);
        for _ in 0..2 {
            let keyed = numbered("/t", 1).with_idempotency_key("k").with_lifetime(hour);
            assert_eq!(client.publish(keyed).await.unwrap().receipts()[0].matched(), Some(1));
        }
        let error = client.publish(numbered("/t", 2).with_mapping("unheard-of")).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Refused && error.to_string().contains("unheard-of"), "{error}");
        client.publish(numbered("/t", 3)).await.unwrap();
        expect(&mut stream, [1, 3]).await;
    });
}

#[test]
fn a_repeat_is_dropped_and_a_failure_is_told() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let server = std::thread::spawn(move || {
        let mut socket = tungstenite::accept(listener.accept().unwrap().0).unwrap();
        socket.read().unwrap();
        let event = |uid: &str, n: u64| {
            json!({
                "type": "event", "cursor": n.to_string(), "id": uid, "uid": uid, "topic": "/t", "headers": {},
                "time": "2040-01-31T12:00:00Z", "content_type": JSON.1, "body": json!({"n": n}).to_string(),
            })
        };
        for mut frame in [
            json!({"type": "ok"}),
            json!({"type": "cursor", "cursor": "0"}),
            event("a", 1),
            event("a", 2),
            json!({"type": "of a later version"}),
            event("b", 3),
            json!({"type": "failure", "uid": "c", "detail": "over budget"}),
            json!({"type": "event"}),
        ] {
            frame["stream"] = 1.into();
            socket.send(frame.to_string().into()).unwrap();
        }
        socket
    });
    run(async {
        let mut stream = connect(&address, |it| it).resume("s").await.unwrap();
        expect(&mut stream, [1, 3]).await;
        assert!(matches!(stream.next().await, Ok(Item::Failure(failure)) if failure.uid == "c"));
        assert_eq!(stream.next().await.unwrap_err().kind(), ErrorKind::Protocol);
    });
    server.join().unwrap();
}
