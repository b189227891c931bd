use super::*;

/// `root:correct horse`
const ROOT: (&str, &str) = ("Authorization", "Basic cm9vdDpjb3JyZWN0IGhvcnNl");
/// `ann:correct horse`
const ANN: (&str, &str) = ("Authorization", "Basic YW5uOmNvcnJlY3QgaG9yc2U=");

fn broker_with_ann() -> Broker {
    let broker = Broker::start(&[]);
    let root = json!({"name": "root", "password": "correct horse", "permissions": {"administer": ["/#"]}});
    broker.send("POST /v1/users", &[], root.to_string()).json(201);
    let permissions = json!({"publish": ["/a"], "create": ["/a"], "subscribe": ["/a", "/b"]});
    let ann = json!({
        "name": "ann", "password": "correct horse", "permissions": permissions, "quotas": {"subscriptions": 2}
    });
    broker.send("POST /v1/users", &[ROOT], ann.to_string()).json(201);
    broker
}

#[test]
fn a_socket_has_its_caller_s_permissions_and_quotas() {
    let broker = broker_with_ann();
    assert_eq!(Socket::try_open(&broker, "/v1/ws", &[]).err(), Some(401));
    broker.send("PUT /v1/subscriptions/roots", &[ROOT], r#"{"topic": "/#"}"#).json(201);
    let mut socket = Socket::try_open(&broker, "/v1/ws", &[ANN]).unwrap();
    socket.call(json!({"type": "publish", "topic": "/a", "body": {}}));
    socket.refused(json!({"type": "publish", "topic": "/b", "body": {}}), 403, "/b");
    socket.refused(json!({"type": "subscribe", "subscription": {"topic": "/c"}}), 403, "/c");
    socket.refused(json!({"type": "subscribe", "subscription": "roots"}), 404, "roots");
    socket.refused(json!({"type": "ack", "subscription": "roots", "leases": []}), 404, "roots");

    socket.subscribe(json!({"subscription": {"topic": "/a"}}));
    socket.subscribe(json!({"subscription": {"id": "s", "topic": "/a"}}));
    socket.refused(json!({"type": "subscribe", "subscription": {"topic": "/a"}}), 403, "2");
    broker.send("PUT /v1/topics/a", &[ANN], "{}").problem(403, "administer");
}

#[test]
fn what_was_revoked_after_it_matched_is_a_gap_however_it_is_read() {
    let broker = broker_with_ann();
    broker.send("PUT /v1/subscriptions/s", &[ANN], r#"{"topic": "/#"}"#).json(201);
    for (topic, n) in [("/b", 1), ("/a", 2)] {
        broker.send(&format!("POST /v1/topics{topic}"), &[ROOT, JSON], json!({"n": n}).to_string()).json(200);
    }
    broker
        .send("PATCH /v1/users/ann", &[ROOT], json!({"revoke": {"subscribe": ["/b"]}}).to_string())
        .json(200);
    for query in ["", "?lease=600"] {
        let mut socket =
            Socket::try_open(&broker, &format!("/v1/subscriptions/s/events{query}"), &[ANN]).unwrap();
        assert_eq!(socket.expect("gap")["reason"], "forbidden");
        socket.expect("cursor");
        assert_eq!(number(&socket.expect("event")), 2);
    }
}

#[test]
fn another_site_s_page_cannot_open_a_socket() {
    let broker = Broker::start(&[]);
    assert_eq!(Socket::try_open(&broker, "/v1/ws", &[("Origin", "https://example.org")]).err(), Some(403));
}
