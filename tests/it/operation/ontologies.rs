use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use serde_json::{Value, json};

use super::*;

const SUBCLASS: &str = "http://www.w3.org/2000/01/rdf-schema#subClassOf";
const KINDS: &str = "SELECT ?kind { tw:this a ?kind FILTER(?kind != <urn:Cat>) }";

fn cats_are(kind: impl std::fmt::Display) -> String {
    format!("<urn:Cat> <{SUBCLASS}> <urn:{kind}> .")
}

fn put(broker: &Client, name: &str, body: impl AsRef<[u8]>) -> Response {
    broker.send(&format!("PUT /v1/ontologies/{name}"), &[], body)
}

fn publish_cat(broker: &Client, id: u64) -> Value {
    let headers = [("Content-Type", "text/turtle"), ("Event-Id", &id.to_string())];
    broker.send("POST /v1/topics/t", &headers, "<> a <urn:Cat> .").json(200)["events"][0]["matched"].take()
}

fn kinds(notification: &Value) -> String {
    let rows = notification["bindings"].as_array().unwrap().iter();
    rows.map(|row| &text(&row["kind"]["value"])[4..]).collect::<Vec<_>>().join(" ")
}

fn all_kinds(broker: &Client) -> Vec<String> {
    broker.pull("s")["events"].as_array().unwrap().iter().map(kinds).collect()
}

#[test]
fn a_change_binds_the_next_publish_and_old_events_keep_their_bindings() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("o.ttl"), format!("<urn:Pet> <{SUBCLASS}> <urn:Animal> .")).unwrap();
    let broker = start_in(folder, "ontologies = ['o.ttl']");
    broker.subscribe(json!({"id": "s", "sparql": KINDS}));
    assert_eq!(publish_cat(&broker, 1), 0);
    put(&broker, "cats", cats_are("Pet")).json(201);
    publish_cat(&broker, 2);
    put(&broker, "cats", cats_are("Hunter")).json(200);
    publish_cat(&broker, 3);

    let broker = start_in(stop(broker), "");
    publish_cat(&broker, 4);
    assert_eq!(broker.send("GET /v1/ontologies/cats", &[], "").text(), cats_are("Hunter"));
    assert_eq!(broker.send("DELETE /v1/ontologies/cats", &[], "").status, 204);
    assert_eq!(publish_cat(&broker, 5), 0);
    assert_eq!(all_kinds(&broker), ["Animal Pet", "Hunter", "Hunter"]);

    let broker = start_in(stop(broker), "");
    assert_eq!(broker.get("/v1/ontologies"), json!({"ontologies": []}));
    broker.send("DELETE /v1/ontologies/cats", &[], "").problem(404, "cats");
}

#[test]
fn each_syntax_is_read_and_the_built_in_ontologies_stay() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "s", "sparql": KINDS}));
    broker.subscribe(json!({"sparql": "ASK { GRAPH tw:ontology { hz:Earthquake rdfs:subClassOf ?any } }"}));
    let xml = "<?xml version='1.0' encoding='ISO-8859-1'?>\n\
        <rdf:RDF xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#' xmlns:s='http://www.w3.org/2000/01/rdf-schema#'>\
        <rdf:Description rdf:about='urn:Cat'><s:subClassOf rdf:resource='urn:B\u{e9}'/></rdf:Description></rdf:RDF>";
    let latin: Vec<u8> = xml.chars().map(|letter| letter as u8).collect();
    put(&broker, "a", format!("\u{feff}{}\r\n", cats_are("A"))).json(201);
    assert_eq!(put(&broker, "b", &latin).json(201)["content_type"], "application/rdf+xml");
    put(&broker, "c", json!({"@id": "urn:Cat", SUBCLASS: {"@id": "urn:C"}}).to_string()).json(201);
    let quad = format!("<urn:Cat> <{SUBCLASS}> <urn:D> <urn:g> .");
    broker.send("PUT /v1/ontologies/d", &[("Content-Type", "application/n-quads")], quad).json(201);
    assert_eq!(publish_cat(&broker, 1), 2);
    assert_eq!(all_kinds(&broker), ["A B\u{e9} C D"]);
    assert_eq!(broker.send("GET /v1/ontologies/b", &[], "").body, latin);
}

#[test]
fn a_bad_ontology_is_refused_and_the_old_one_stays() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "s", "sparql": KINDS}));
    put(&broker, "cats", cats_are("Pet")).json(201);
    let deep = format!("{}1{}", r#"{"urn:p":"#.repeat(50_000), "}".repeat(50_000));
    let cut = "<rdf:RDF xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#'><rdf:Description>";
    for (body, status, cause) in [
        (&b"<urn:a> <urn:b> <urn:c> .\n<urn:a> <urn:b> ."[..], 400, "line 2"),
        (b"", 400, "no triples"),
        (b"# all on one line <urn:a> <urn:b> <urn:c> .", 400, "--data-binary"),
        (b"\x1f\x8b\x08\x00", 400, "gzip"),
        (cut.as_bytes(), 400, "ontology cats"),
        (deep.as_bytes(), 422, "nested deeper"),
    ] {
        put(&broker, "cats", body).problem(status, cause);
    }
    put(&broker, "a%2Fb", cats_are("A")).problem(400, "name must be");
    publish_cat(&broker, 1);
    let broker = broker.restart(&[]);
    publish_cat(&broker, 2);
    assert_eq!(all_kinds(&broker), ["Pet", "Pet"]);
}

#[test]
fn changes_at_once_all_take_effect() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "s", "sparql": KINDS}));
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d", "e", "f"] {
            let client = &broker.client;
            scope.spawn(move || put(client, name, cats_are(name)).json(201));
        }
    });
    publish_cat(&broker, 1);
    assert_eq!(all_kinds(&broker), ["a b c d e f"]);
}

#[test]
fn publishes_streams_and_subscribers_go_on_through_changes() {
    const VERSIONS: u64 = 12;
    let broker = Broker::start(&[]);
    let client = &broker.client;
    let idle = (0..300).map(|n| json!({"sparql": format!("ASK {{ tw:this f:n {n} }}")}).to_string() + "\n");
    assert_eq!(broker.send("POST /v1/subscriptions", &[LINES], idle.collect::<String>()).status / 100, 2);
    broker.subscribe(json!({"id": "s", "sparql": KINDS}));
    put(client, "cats", cats_are(0)).json(201);
    let listen = || client.stream(&format!("/v1/topics/t?sparql={}", escape(KINDS)), &[]);
    let next = |stream: &mut Connection| {
        let frame = std::iter::repeat_with(|| stream.frame())
            .find(|frame| !frame.contains_key("event") && frame.contains_key("data") || frame.is_empty());
        serde_json::from_str::<Value>(&frame.unwrap()["data"]).unwrap()
    };
    let mut stream = listen();

    // An event's id holds the last version that was answered before it was sent.
    let (answered, sent, is_done) = (AtomicU64::new(0), AtomicU64::new(0), AtomicBool::new(false));
    let publish = || publish_cat(client, sent.fetch_add(1, SeqCst) * 100 + answered.load(SeqCst));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(SeqCst) && sent.load(SeqCst) < 9000 {
                publish();
            }
        });
        scope.spawn(|| {
            while !is_done.load(SeqCst) {
                let mut late = listen();
                let id = sent.load(SeqCst).to_string();
                client.subscribe(json!({"id": id, "sparql": KINDS}));
                publish();
                next(&mut late);
                assert_ne!(client.pull(&id)["events"], json!([]));
                assert_eq!(client.send(&format!("DELETE /v1/subscriptions/{id}"), &[], "").status, 204);
            }
        });
        let statuses = (1..=VERSIONS).map(|version| {
            let status = put(client, "cats", cats_are(version)).status;
            answered.store(version, SeqCst);
            publish();
            status
        });
        let statuses: Vec<_> = statuses.collect();
        is_done.store(true, SeqCst);
        assert_eq!(statuses, [200; VERSIONS as usize]);
    });

    let (mut count, mut last) = (0, 0);
    while count < sent.load(SeqCst) {
        let page = broker.pull("s");
        assert_ne!(page["events"], json!([]), "events were lost after {count}");
        for event in page["events"].as_array().unwrap() {
            let (version, id): (u64, u64) =
                (kinds(event).parse().unwrap(), text(&event["id"]).parse().unwrap());
            assert!(version >= last && version >= id % 100, "{event} after version {last}");
            let streamed = next(&mut stream);
            assert_eq!((&streamed["uid"], &streamed["bindings"]), (&event["uid"], &event["bindings"]));
            (count, last) = (count + 1, version);
        }
        broker.acknowledge("s", &page["cursor"]);
    }
    assert_eq!(last, VERSIONS);
    // That of the start, the one in force, and the four that were last read for the backlog.
    assert!(metric(client, "triplewire_ontologies_in_memory") <= 6.0);
    eventually("the closed streams left the index", || publish() == 2);
}

#[test]
fn the_commands_put_get_list_and_delete() {
    let broker = Broker::start(&[]);
    let file = broker.data.path().join("o.ttl");
    std::fs::write(&file, cats_are("Pet")).unwrap();
    let stdout = |arguments: &[&str]| String::from_utf8(run(&broker, arguments).stdout).unwrap();
    assert_eq!(stdout(&["ontology", "put", "cats", file.to_str().unwrap()]), "added the ontology cats\n");
    assert_eq!(stdout(&["ontology", "get", "cats"]), cats_are("Pet"));
    assert_eq!(serde_json::from_str::<Value>(&stdout(&["ontology", "list"])).unwrap()["name"], "cats");
    assert_eq!(stdout(&["ontology", "delete", "cats"]), "deleted the ontology cats\n");
    for arguments in [&["ontology", "get", "cats"][..], &["ontology", "put", "cats", "absent.ttl"]] {
        assert_eq!(run(&broker, arguments).status.code(), Some(2));
    }
}
