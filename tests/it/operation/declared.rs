use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use serde_json::json;

use super::*;

const TOPIC: &str = "[[topic]]\npath = '/t'\nretention = 5\n";

fn subscription(id: &str, topic: &str) -> String {
    format!("[[subscription]]\nid = '{id}'\ntopic = '{topic}'\n")
}

#[test]
fn the_broker_follows_its_file_and_keeps_backlogs() {
    let first = [TOPIC, &subscription("edited", "/t"), &subscription("removed", "/t")].concat();
    let broker = start(&first);
    broker.subscribe(json!({"id": "own", "topic": "/t"}));
    assert_eq!(broker.get("/v1/topics/t")["settings"]["retention"], 5);
    assert_eq!(broker.publish("/t", 1)["matched"], 3);

    let before = broker.get("/v1/subscriptions");
    let broker = start_in(stop(broker), &first);
    assert_eq!(broker.get("/v1/subscriptions"), before);
    assert_eq!(numbers(&broker.pull("removed")), [1]);

    let broker = start_in(stop(broker), &subscription("edited", "/u"));
    assert_eq!(broker.publish("/t", 2)["matched"], 1);
    broker.publish("/u", 3);
    assert_eq!(numbers(&broker.pull("edited")), [1, 3]);
    assert_eq!(numbers(&broker.pull("own")), [1, 2]);
    broker.send("GET /v1/subscriptions/removed", &[], "").problem(404, "removed");
    assert_eq!(broker.get("/v1/topics/t")["settings"]["retention"], 3600);

    // The name is free again, and no later start takes it for the file's.
    broker.subscribe(json!({"id": "removed", "topic": "/t"}));
    start_in(stop(broker), "").get("/v1/subscriptions/removed");
}

#[test]
fn a_start_with_no_file_deletes_nothing() {
    let broker = start(&subscription("s", "/t"));
    broker.publish("/t", 1);
    let folder = stop(broker);
    let broker = Broker::launch(serve(&folder.path().join("data"), &[]), folder);
    assert_eq!(numbers(&broker.pull("s")), [1]);
}

#[test]
fn a_bad_declaration_stops_the_start_and_deletes_nothing() {
    let good = subscription("s", "/t");
    let broker = start(&good);
    broker.publish("/t", 1);
    let folder = stop(broker);
    for (text, cause) in [
        ("\n[[subscription]]\nid = 'b'\nsparql = 'ASK { ex:a ?p ?o }'", "t.toml:2: in `sparql` at line 1"),
        ("\n\n[[topic]]\npath = '/m'\nmapping = 'absent'", "t.toml:3: "),
        ("[[topic]]\npath = '/a/../b'", "t.toml:1: "),
    ] {
        assert_refused(configured(folder.path(), text), cause);
    }
    assert_eq!(numbers(&start_in(folder, &good).pull("s")), [1]);
}

#[test]
fn a_subscription_goes_to_its_owner_and_with_them() {
    let file = subscription("s", "/t") + "owner = 'ops'\n" + &subscription("s", "/u");
    let folder = tempfile::tempdir().unwrap();
    let admin = add_user(folder.path(), "admin", "--administer");
    assert_refused(configured(folder.path(), &file), "t.toml:1: ");
    let ops = add_user(folder.path(), "ops", "--subscribe");
    let (admin, ops) = (("Authorization", admin.as_str()), ("Authorization", ops.as_str()));
    let publish = |broker: &Client, topic: &str, n: u64| {
        let answer = broker.send(&format!("POST /v1/topics{topic}"), &[admin], json!({"n": n}).to_string());
        answer.json(200)["events"][0]["matched"].take()
    };

    let broker = start_in(folder, &file);
    publish(&broker, "/t", 1);
    publish(&broker, "/u", 2);
    let pull = |headers| numbers(&broker.send("GET /v1/subscriptions/s/events", headers, "").json(200));
    let (own, operators) = ([ops], [admin, ("Act-As", "@anonymous")]);
    assert_eq!((pull(&own), pull(&operators)), (vec![1], vec![2]));

    assert_eq!(broker.send("DELETE /v1/users/ops", &[admin], "").status, 204);
    let broker = start_in(stop(broker), &file);
    assert_eq!([publish(&broker, "/t", 3), publish(&broker, "/u", 4)], [0, 1]);
}

#[test]
fn what_an_owner_does_to_a_subscription_does_not_stop_the_next_start() {
    let file = |topic| subscription("s", topic) + "owner = 'ops'\n[access]\nsubscriptions = 1\n";
    let folder = tempfile::tempdir().unwrap();
    let (admin, ops) =
        (add_user(folder.path(), "admin", "--administer"), add_user(folder.path(), "ops", "--subscribe"));
    let (admin, ops) = ([("Authorization", admin.as_str())], [("Authorization", ops.as_str())]);
    let save = |broker: &Client, id: &str| {
        broker.send(&format!("PUT /v1/subscriptions/{id}"), &ops, r#"{"topic": "/own"}"#).status
    };
    let show = |broker: &Client| broker.send("GET /v1/subscriptions/s", &ops, "");

    // Another takes its place in the quota.
    let broker = start_in(folder, &file("/t"));
    assert_eq!(broker.send("DELETE /v1/subscriptions/s", &ops, "").status, 204);
    assert_eq!(save(&broker, "other"), 201);
    let broker = start_in(stop(broker), &file("/t"));
    assert_eq!(show(&broker).status, 404);
    assert_eq!(broker.send("DELETE /v1/subscriptions/other", &ops, "").status, 204);
    let broker = start_in(stop(broker), &file("/t"));
    assert_eq!(show(&broker).json(200)["topic"], "/t");

    // It is changed, and then the declared topic is forbidden.
    assert_eq!(save(&broker, "s"), 200);
    broker.send("PATCH /v1/users/ops", &admin, r#"{"permissions": {"subscribe": ["/own"]}}"#).json(200);
    let broker = start_in(stop(broker), &file("/t"));
    assert_eq!(show(&broker).json(200)["topic"], "/own");
    let folder = stop(broker);
    assert_refused(configured(folder.path(), &file("/u")), "`subscribe` on /u");
}

/// The head of the next request, which gets no answer.
fn next_head(endpoint: &TcpListener) -> String {
    let mut accepted = None;
    endpoint.set_nonblocking(true).unwrap();
    eventually("the webhook was called", || {
        accepted = endpoint.accept().ok();
        accepted.is_some()
    });
    let (socket, _) = accepted.unwrap();
    socket.set_nonblocking(false).unwrap();
    let lines = BufReader::new(socket).lines().map(Result::unwrap);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_webhook_takes_its_backlog_to_its_new_address() {
    const ALLOWED: &str = "[delivery]\nallow_outbound = '127.0.0.1'\n";
    let [old, new] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let webhook = |endpoint: &TcpListener| {
        let keys = format!("to = 'http://{}/hook'\nheaders.x-key = 'k'\n", endpoint.local_addr().unwrap());
        subscription("s", "/t") + &keys
    };
    let folder = tempfile::tempdir().unwrap();
    assert_refused(configured(folder.path(), &webhook(&old)), "--allow-outbound");

    let broker = start_in(folder, &(webhook(&old) + ALLOWED));
    let id = format!("webhook-id: {}", text(&broker.publish("/t", 1)["uid"]));
    assert!(next_head(&old).contains(&id));
    let _broker = start_in(stop(broker), &(webhook(&new) + ALLOWED));
    let head = next_head(&new);
    for part in ["POST /hook ", &id, "x-key: k", "webhook-signature: v1,"] {
        assert!(head.contains(part), "{part} is not in {head}");
    }
}
