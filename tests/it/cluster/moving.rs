//! Moving a store into a cluster, and a cluster's data out of it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::nats::Nats;
use crate::program::{Run, folder};
use crate::service::harness::*;

fn run(words: &[&str], path: &Path) -> Run {
    Command::new(PROGRAM).args(words).arg(path).stdin(Stdio::null()).output().unwrap().into()
}

fn migrate(nats: &Nats, data: &Path) -> Run {
    run(&["migrate", "--nats", &nats.urls(), "--data"], data)
}

#[track_caller]
fn assert_ends(run: Run, status: i32, cause: &str) {
    assert!(run.status == status && run.diagnostics.contains(cause), "{}: {}", run.status, run.diagnostics);
}

fn alone(data: TempDir) -> Broker {
    Broker::launch(quiet(serve_as_given(data.path(), &[])), data)
}

fn files(folder: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file());
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
}

/// Gives its log, and its folder back.
fn start_and_stop(data: TempDir, flags: &[&str]) -> (String, TempDir) {
    let mut command = quiet(serve_as_given(data.path(), flags));
    command.stderr(Stdio::piped());
    let mut broker = Broker::launch(command, data);
    assert!(broker.process.terminate().success());
    (std::io::read_to_string(broker.process.0.stderr.take().unwrap()).unwrap(), broker.data)
}

#[test]
fn a_folder_of_format_1_gives_its_answers_in_a_cluster() {
    let (nats, fixture) = (Nats::start(), in_repository("tests/fixtures/format-1"));
    let before = files(&fixture);
    let moved = migrate(&nats, &fixture);
    assert_eq!((moved.status, &*moved.diagnostics), (0, ""));
    assert_eq!(serde_json::from_str::<Value>(&moved.output).unwrap()["subscriptions"], 3);
    assert!(files(&fixture) == before);

    let broker = nats.broker_with(&["--retention", "9000000000"], &[]);
    let expected: Value = serde_json::from_slice(&before[&OsString::from("answers.json")]).unwrap();
    for (path, answer) in expected.as_object().unwrap() {
        assert_eq!(&broker.get(path), answer, "{path}");
    }
    assert_eq!(broker.publish("/plant/a", 9)["matched"], 2);
}

fn mapping() -> Vec<u8> {
    let stylesheet = "<xsl:stylesheet version='1.0' xmlns:xsl='http://www.w3.org/1999/XSL/Transform' \
        xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#'><xsl:template match='/'><rdf:RDF>\
        <rdf:Description rdf:about=''><rdf:type rdf:resource='urn:Cat'/></rdf:Description>\
        </rdf:RDF></xsl:template></xsl:stylesheet>";
    let mut archive = tar::Builder::new(Vec::new());
    for (path, text) in
        [("mapping.toml", "[when]\nroot = 'cat'\n[xml]\nstylesheet = 'lift.xsl'\n"), ("lift.xsl", stylesheet)]
    {
        let mut header = tar::Header::new_ustar();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, path, text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

#[test]
fn all_that_a_killed_broker_knew_carries_over() {
    let (nats, old) = (Nats::start(), alone(folder(&[])));
    let root = json!({"name": "root", "password": "correct horse", "permissions": {"administer": ["/#"]}});
    old.send("POST /v1/users", &[], root.to_string()).json(201);
    let password = [("Authorization", "Basic cm9vdDpjb3JyZWN0IGhvcnNl")];
    let token = old.send("POST /v1/users/root/tokens", &password, r#"{"name": "laptop"}"#).json(201);
    let bearer = format!("Bearer {}", text(&token["token"]));
    let call = |broker: &Client, request: &str, headers: Headers, body: &[u8]| {
        let response = broker.send(request, &[&[("Authorization", &*bearer)], headers].concat(), body);
        assert!(response.status < 300, "{request}: {}", response.text());
        serde_json::from_slice::<Value>(&response.body).unwrap_or_default()
    };
    let get = |broker: &Client, path: &str| call(broker, &format!("GET /v1/{path}"), &[], b"");
    let is_duplicate = |broker: &Client, n: u64, key: u64| {
        let (headers, body) = ([JSON, ("Event-Id", &n.to_string())], json!({"n": n, "k": key}).to_string());
        call(broker, "POST /v1/topics/t", &headers, body.as_bytes())["events"][0]["duplicate"] == true
    };

    let (key, count) =
        ("SELECT ?k { tw:this f:k ?k }", "SELECT (COUNT(*) AS ?c) { GRAPH tw:slice { ?e f:n ?n } }");
    for subscription in [
        json!({"id": "all", "topic": "/t"}),
        json!({"id": "once", "topic": "/t", "once": {"key": key}}),
        json!({"id": "sliced", "topic": "/t", "sparql": count, "slice": {"key": key}}),
        json!({"id": "animals", "sparql": "ASK { tw:this a <urn:Animal> }"}),
    ] {
        call(&old, "POST /v1/subscriptions", &[JSON], subscription.to_string().as_bytes());
    }
    let ontology = b"<urn:Cat> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <urn:Animal> .";
    call(&old, "PUT /v1/ontologies/zoo", &[], ontology);
    call(&old, "PUT /v1/mappings/cats", &[], &mapping());
    let cursors = [1, 2, 3].map(|n| {
        assert!(!is_duplicate(&old, n, 7));
        get(&old, "subscriptions/all/events")["cursor"].take()
    });
    call(&old, "POST /v1/subscriptions/all/ack", &[], json!({"cursor": cursors[0]}).to_string().as_bytes());
    let timer = call(&old, "POST /v1/topics/later", &[JSON, ("Event-Delay", "3600")], b"{}");
    let journals = ["all", "once", "sliced"].map(|id| format!("subscriptions/{id}/events"));
    let answers = |broker: &Client| {
        let paths = ["subscriptions", "timers", "ontologies", "mappings", "users"].into_iter();
        Vec::from_iter(paths.chain(journals.iter().map(String::as_str)).map(|path| get(broker, path)))
    };
    let before = answers(&old);
    assert!(before[1].to_string().contains(text(&timer["events"][0]["uid"])));

    assert_ends(migrate(&nats, old.data.path()), 1, "another broker is using");
    drop(old.process);
    let left = files(old.data.path());
    assert_ends(migrate(&nats, old.data.path()), 0, "");
    assert!(files(old.data.path()) == left);

    let [one, other] = nats.brokers();
    assert_eq!([answers(&one), answers(&other)], [before.clone(), before]);
    assert_eq!([&[][..], &password].map(|headers| one.send("GET /v1/me", headers, "").status), [401, 200]);
    assert_eq!([(3, 7), (4, 7), (5, 8)].map(|(n, key)| is_duplicate(&one, n, key)), [true, false, false]);
    let [all, once, sliced] = journals.each_ref().map(|path| get(&other, path));
    assert_eq!([numbers(&all), numbers(&once)], [vec![2, 3, 4, 5], vec![1, 5]]);
    let counts = sliced["events"].as_array().unwrap().iter().map(|it| text(&it["bindings"][0]["c"]["value"]));
    assert_eq!(Vec::from_iter(counts), ["1", "2", "3", "4", "1"]);
    let page = get(&other, &format!("subscriptions/all/events?after={}", text(&cursors[1])));
    assert_eq!((numbers(&page), &page["gap"]), (vec![3, 4, 5], &Value::Null));
    let cat = call(&other, "POST /v1/topics/zoo", &[("Content-Type", "application/xml")], b"<cat/>");
    assert_eq!(cat["events"][0]["matched"], 1);
}

#[test]
fn a_backup_of_a_cluster_opens_on_its_own_and_starts_another_cluster() {
    let (nats, backup) = (Nats::start(), folder(&[]));
    let broker = nats.broker();
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    let mut live = broker.stream("/v1/topics/t", &[]);
    live.frame();
    broker.publish("/t", 1);
    let after = format!("/v1/subscriptions/s/events?after={}", text(&broker.pull("s")["cursor"]));
    assert_ends(run(&["backup", "--url", &broker.address], backup.path()), 0, "");

    let settings =
        format!("data = {:?}\n[cluster]\nnats = {:?}\nname = 'second'", backup.path(), nats.urls());
    let config = folder(&[("settings.toml", &settings)]);
    assert_ends(run(&["migrate", "--config"], &config.path().join("settings.toml")), 0, "will give a gap");
    let second = nats.broker_with(&[], &[("TRIPLEWIRE_CLUSTER_NAME", "second")]);
    assert_eq!(super::metric(&second, "cluster_brokers"), 1.0);
    for restored in [second, alone(backup)] {
        assert_eq!(restored.publish("/t", 2)["matched"], 1, "the live stream stayed behind");
        let page = restored.get(&after);
        assert_eq!((numbers(&page), &page["gap"]["reason"]), (vec![1, 2], &json!("foreign_cursor")));
    }
    assert_eq!(numbers(&broker.pull("s")), [1]);
}

#[test]
fn what_cannot_be_moved_is_refused_with_its_cause() {
    let (nats, fixture) = (Nats::start(), in_repository("tests/fixtures/format-1"));
    assert_ends(run(&["migrate", "--data"], &fixture), 2, "--nats");
    let (empty, foreign) = (folder(&[]), folder(&[("triplewire.db", "notes")]));
    assert_ends(migrate(&nats, empty.path()), 2, "there is no store");
    assert!(files(empty.path()).is_empty());
    assert_ends(migrate(&nats, foreign.path()), 1, "is not a Triplewire store");
    let mut damaged = fs::read(fixture.join("triplewire.db")).unwrap();
    damaged.iter_mut().skip(5000).step_by(4096).for_each(|byte| *byte ^= 1);
    fs::write(foreign.path().join("triplewire.db"), damaged).unwrap();
    assert_ends(migrate(&nats, foreign.path()), 1, "fails its checksum");

    let broker = nats.broker();
    assert_eq!(
        broker.get("/v1/subscriptions")["subscriptions"],
        json!([]),
        "no refusal has founded a cluster"
    );
    assert_ends(migrate(&nats, &fixture), 1, "there is a cluster named \"triplewire\" already");
    let target = empty.path().to_str().unwrap();
    for command in [
        &["migrate", "--nats", &nats.urls()][..],
        &["check"],
        &["backup", target],
        &["user", "list"],
        &["token", "add", "root", "laptop"],
        &["ontology", "list"],
    ] {
        assert_ends(run(&[command, &["--data"]].concat(), broker.data.path()), 2, "a cluster's broker");
    }
    assert!(files(broker.data.path()).is_empty());
}

#[test]
fn a_store_that_a_cluster_s_broker_leaves_aside_is_named_and_kept() {
    let (nats, mut broker) = (Nats::start(), alone(folder(&[])));
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    broker.process.terminate();
    let before = files(broker.data.path());
    let (log, data) = start_and_stop(broker.data, &["--nats", &nats.urls()]);
    assert!(log.contains("nothing in it is lost") && log.contains("triplewire migrate --data"), "{log}");
    assert!(files(data.path()) == before);
    assert_ends(run(&["user", "list", "--data"], data.path()), 2, "that is there from before");

    let other = Nats::start();
    assert_ends(migrate(&other, data.path()), 0, "");
    assert_eq!(other.broker().publish("/t", 1)["matched"], 1);
    let (log, data) = start_and_stop(data, &["--nats", &other.urls()]);
    assert!(log.contains("it can be deleted"), "{log}");
    let (log, _) = start_and_stop(data, &[]);
    assert!(log.contains("without --nats this one is on its own"), "{log}");
}
