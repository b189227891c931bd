use std::sync::Mutex;

use super::*;

const EVENTS: &str = "/v1/subscriptions/s/events";

fn broker_with(published: u64) -> Broker {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    let lines: String = (1..=published).map(|n| format!("{}\n", json!({"n": n}))).collect();
    if published > 0 {
        broker.send("POST /v1/topics/t", &[LINES], lines).json(200);
    }
    broker
}

fn lease(client: &Client, query: &str) -> Value {
    client.get(&format!("{EVENTS}?{query}"))
}

fn post(client: &Client, route: &str, body: Value) -> Response {
    client.send(&format!("POST /v1/subscriptions/s/{route}"), &[JSON], body.to_string())
}

fn finish(client: &Client, event: &Value) {
    assert_eq!(post(client, "ack", json!({"leases": [event["lease"]]})).status, 204);
}

#[test]
fn consumers_get_different_events_and_a_restart_frees_only_the_unacknowledged() {
    let broker = broker_with(5);
    let (first, second) = (lease(&broker, "lease=600&limit=2"), lease(&broker, "lease=600&limit=2"));
    assert_eq!((numbers(&first), numbers(&second)), (vec![1, 2], vec![3, 4]));
    finish(&broker, &second["events"][0]);
    assert_eq!(broker.acknowledge("s", &second["cursor"]).status, 204, "it covers nobody's events");
    assert_eq!(broker.get("/v1/subscriptions/s")["backlog"], 4);

    let broker = broker.restart(&[]);
    finish(&broker, &first["events"][1]);
    let rest = lease(&broker, "lease=600");
    assert_eq!(numbers(&rest), [1, 4, 5]);
    rest["events"].as_array().unwrap().iter().for_each(|event| finish(&broker, event));
    let shown = broker.get("/v1/subscriptions/s");
    assert_eq!((&shown["backlog"], &shown["counts"]["acknowledged"]), (&json!(0), &json!(5)));
    assert_eq!(broker.pull("s")["events"], json!([]));
}

#[test]
fn a_lapsed_lease_goes_to_a_waiting_consumer_and_cannot_be_renewed_then() {
    let broker = broker_with(2);
    let page = lease(&broker, "lease=600");
    let (kept, lapsing) = (&page["events"][0]["lease"], &page["events"][1]["lease"]);
    let waiting = broker.begin(&format!("GET {EVENTS}?lease=600&wait=300"), &[], b"").unwrap();
    assert_eq!(
        post(&broker, "renew", json!({"leases": [lapsing], "seconds": 0.2})).json(200),
        json!({"lost": []})
    );
    let again = waiting.response().unwrap().json(200);
    assert_eq!((numbers(&again), &again["events"][0]["attempt"]), (vec![2], &json!(2)));
    let renewed = post(&broker, "renew", json!({"leases": [kept, lapsing], "seconds": 600})).json(200);
    assert_eq!(renewed, json!({"lost": [lapsing]}));

    finish(&broker, &page["events"][1]);
    assert_eq!(broker.get("/v1/subscriptions/s")["backlog"], 1, "a late acknowledgement counts");
}

#[test]
fn a_stream_holds_up_to_its_limit_and_frees_its_leases_when_it_ends() {
    let broker = broker_with(4);
    let mut stream = broker.stream(&format!("{EVENTS}?lease=600&limit=2"), &[]);
    stream.frame();
    let mut next = || serde_json::from_str::<Value>(&stream.frame()["data"]).unwrap();
    let held = [next(), next()];
    assert_eq!(numbers(&lease(&broker, "lease=600&limit=1")), [3]);
    finish(&broker, &held[0]);
    assert_eq!(number(&next()), 4);

    drop(stream);
    assert_eq!(numbers(&lease(&broker, "lease=600&wait=60")), [2, 4]);
}

#[test]
fn a_cursor_ends_the_leases_that_it_covers() {
    let broker = broker_with(3);
    let mut socket = Socket::open(&broker, &format!("{EVENTS}?lease=600&limit=2"));
    socket.expect("cursor");
    let held = [(); 2].map(|()| socket.expect("event"));
    broker.acknowledge("s", &held[1]["cursor"]);
    assert_eq!(number(&socket.expect("event")), 3);
}

#[test]
fn a_consumer_gets_only_what_once_lets_in() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "s", "topic": "/t", "once": {"key": "SELECT ?n { tw:this f:n ?n }"}}));
    let mut socket = Socket::open(&broker, &format!("{EVENTS}?lease=600"));
    socket.expect("cursor");
    [1, 1, 2, 1, 3].into_iter().for_each(|n| drop(broker.publish("/t", n)));
    let events = [(); 3].map(|()| socket.expect("event"));
    assert_eq!(events.each_ref().map(number), [1, 2, 3]);
    events.iter().rev().for_each(|event| finish(&broker, event));
    assert_eq!(broker.get("/v1/subscriptions/s")["counts"]["acknowledged"], 3);
}

#[test]
fn what_a_connected_consumer_sits_on_goes_to_another() {
    let broker = broker_with(1);
    let mut stuck = Socket::open(&broker, &format!("{EVENTS}?lease=600&limit=1"));
    stuck.expect("cursor");
    let held = stuck.expect("event");
    let mut other = Socket::open(&broker, "/v1/ws");
    other.subscribe(json!({"subscription": "s", "lease": 600}));
    stuck.call(json!({"type": "renew", "leases": [held["lease"]], "seconds": 0.05}));
    let taken = other.expect("event");
    assert_eq!((number(&taken), &taken["attempt"]), (1, &json!(2)));

    other.call(json!({"type": "unsubscribe", "stream": taken["stream"]}));
    assert_eq!(stuck.expect("event")["attempt"], 3);
    broker.send("DELETE /v1/subscriptions/s", &[], "");
    assert_eq!(stuck.expect("closed")["problem"]["status"], 404);
}

#[test]
fn workers_over_both_protocols_do_each_event_once() {
    const COUNT: u64 = 400;
    let broker = broker_with(COUNT);
    let done = Mutex::new(Vec::new());
    let mut sockets = [(); 2].map(|()| Socket::open(&broker, &format!("{EVENTS}?lease=600&limit=5")));
    std::thread::scope(|scope| {
        for socket in &mut sockets {
            socket.expect("cursor");
            scope.spawn(|| {
                while let event = socket.receive()
                    && event["type"] == "event"
                {
                    done.lock().unwrap().push(number(&event));
                    socket.send(json!({"type": "ack", "leases": [event["lease"]]}));
                }
            });
        }
        scope.spawn(|| {
            eventually("all was acknowledged", || {
                for event in lease(&broker, "lease=600&limit=7")["events"].as_array().unwrap() {
                    done.lock().unwrap().push(number(event));
                    finish(&broker, event);
                }
                broker.get("/v1/subscriptions/s")["counts"]["acknowledged"] == COUNT
            });
            broker.send("DELETE /v1/subscriptions/s", &[], "");
        });
    });
    let mut done = done.into_inner().unwrap();
    done.sort_unstable();
    assert_eq!(done, Vec::from_iter(1..=COUNT));
}

#[test]
fn what_does_not_fit_a_page_stays_free() {
    let broker = broker_with(0);
    for n in 1..=3 {
        broker
            .send("POST /v1/topics/t", &[JSON], json!({"n": n, "text": "x".repeat(3 << 20)}).to_string())
            .json(200);
    }
    let pages = [(); 2].map(|()| lease(&broker, "lease=600"));
    assert_eq!([numbers(&pages[0]), numbers(&pages[1])].concat(), [1, 2, 3]);
    assert_eq!(pages[1]["events"][0]["attempt"], 1);
}

#[test]
fn bad_terms_and_foreign_leases_are_refused() {
    let broker = broker_with(1);
    for (query, cause) in [("lease=0", "`lease`"), ("lease=1e9", "43200"), ("lease=1&after=x", "`after`")] {
        broker.send(&format!("GET {EVENTS}?{query}"), &[], "").problem(400, cause);
    }
    let event = lease(&broker, "lease=600")["events"][0].take();
    let foreign = lease(&broker_with(1), "lease=600")["events"][0]["lease"].take();
    for wrong in [&foreign, &event["cursor"]] {
        post(&broker, "ack", json!({"leases": [event["lease"], wrong]})).problem(409, "item 2");
    }
    post(&broker, "ack", json!({"leases": [], "cursor": event["cursor"]})).problem(400, "either");
    post(&broker, "renew", json!({"leases": [], "seconds": -1})).problem(400, "`seconds`");
    assert_eq!(broker.get("/v1/subscriptions/s")["backlog"], 1);
}
