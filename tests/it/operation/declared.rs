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
fn a_subscription_goes_to_its_owner() {
    let broker = start(&(subscription("s", "/t") + "owner = 'ops'\n" + &subscription("s", "/u")));
    assert_eq!(broker.publish("/t", 1)["matched"], 1);
    broker.publish("/u", 2);
    assert_eq!(numbers(&broker.pull("s")), [2]);
}
