use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::json;

use super::harness::*;

fn refusal(mut command: Command) -> (Option<i32>, String) {
    let mut process = Process(command.stderr(Stdio::piped()).spawn().unwrap());
    (process.wait().code(), std::io::read_to_string(process.0.stderr.take().unwrap()).unwrap())
}

#[test]
fn one_subscription_hears_of_a_quake_in_three_formats_and_keeps_it_through_a_kill() {
    let broker = Broker::start(&[]);
    let query = "SELECT ?m { tw:this hz:about [ a hz:Earthquake ; hz:magnitude ?m ] FILTER(?m >= 6) }";
    broker.subscribe(json!({"id": "big", "topic": "/hazards/#", "sparql": query}));
    for file in ["quake.cap.xml", "flood.cap.xml", "quake.quakeml.xml", "quake.geojson"] {
        let body = std::fs::read(in_repository("examples/events").join(file)).unwrap();
        // This is the label that `curl --data-binary` gives.
        broker
            .send("POST /v1/topics/hazards", &[("Content-Type", "application/x-www-form-urlencoded")], body)
            .json(200);
    }
    let before = broker.pull("big");
    let magnitudes =
        before["events"].as_array().unwrap().iter().map(|event| text(&event["bindings"][0]["m"]["value"]));
    assert_eq!(magnitudes.collect::<Vec<_>>(), ["6.8"; 3]);
    // With neither the mappings nor the ontology at hand, the bindings still come out the same.
    assert_eq!(broker.restart(&["--no-builtin"]).pull("big"), before);
}

#[test]
fn kills_under_load_lose_nothing_that_was_answered_and_split_no_batch() {
    let mut broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "s", "sparql": "ASK { tw:this f:n ?n }"}));
    let (next, mut answered, mut earlier) = (AtomicU64::new(0), BTreeSet::new(), Vec::new());
    for publishes in [20, 130, 60] {
        let (client, kill_at) = (broker.client.clone(), next.load(Ordering::Relaxed) + 2 * publishes);
        let publish_pair = || {
            let n = next.fetch_add(2, Ordering::Relaxed);
            let pair = format!("{{\"n\": {n}}}\n{{\"n\": {}}}", n + 1);
            let response =
                client.begin("POST /v1/topics/t", &[LINES], pair.as_bytes()).ok()?.response().ok()?;
            (response.status == 200).then_some([n, n + 1])
        };
        std::thread::scope(|scope| {
            let publishers = [(); 8]
                .map(|()| scope.spawn(|| std::iter::from_fn(publish_pair).flatten().collect::<Vec<_>>()));
            eventually("enough was published", || next.load(Ordering::Relaxed) >= kill_at);
            broker.process.kill();
            answered.extend(publishers.into_iter().flat_map(|publisher| publisher.join().unwrap()));
        });
        broker = broker.restart(&[]);

        let mut journal = numbers(&broker.pull("s"));
        let kept: BTreeSet<_> = journal.iter().copied().collect();
        assert!(!answered.is_empty() && answered.is_subset(&kept));
        assert_eq!(kept.len(), journal.len(), "nothing is repeated");
        assert!(journal.chunks(2).all(|pair| pair == [pair[0], pair[0] + 1]));
        std::mem::swap(&mut journal, &mut earlier);
        assert!(earlier.starts_with(&journal), "the order stays");
    }
}

#[test]
fn after_a_failed_write_the_broker_takes_no_more_and_says_so() {
    let data = tempfile::tempdir().unwrap();
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 4096; exec "$0" "$@""#, PROGRAM]);
    limited.args(serve(data.path(), &[]).get_args()).env("TRIPLEWIRE_LOG", "off");
    let mut broker = Broker::launch(limited, data);
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    broker.publish("/t", 1);
    assert_eq!(["GET /healthz", "GET /readyz"].map(|probe| broker.send(probe, &[], "").status), [200; 2]);

    let large = json!({"n": 2, "padding": "x".repeat(5 << 20)}).to_string();
    broker.send("POST /v1/topics/t", &[JSON], large).problem(503, "File too large");
    for request in ["POST /v1/topics/t", "PUT /v1/subscriptions/new", "GET /readyz", "GET /healthz"] {
        broker.send(request, &[JSON], r#"{"topic": "/t"}"#).problem(503, "until it is restarted");
    }
    assert_eq!(numbers(&broker.pull("s")), [1]);
    assert_eq!(broker.process.terminate().code(), Some(1));

    let broker = broker.restart(&[]);
    broker.publish("/t", 3);
    assert_eq!(numbers(&broker.pull("s")), [1, 3]);
}

#[test]
fn clients_that_are_connected_go_on_when_file_descriptors_run_out() {
    let data = tempfile::tempdir().unwrap();
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 64; exec "$0" "$@""#, PROGRAM]);
    limited.args(serve(data.path(), &[]).get_args()).env("TRIPLEWIRE_LOG", "warn").stderr(Stdio::piped());
    let mut broker = Broker::launch(limited, data);
    let mut log = BufReader::new(broker.process.0.stderr.take().unwrap()).lines();
    let publisher = broker.connect().unwrap();
    let mut streams = [(); 24].map(|()| {
        let mut stream = broker.stream("/v1/topics/t", &[]);
        stream.frame();
        stream
    });
    let crowd = [(); 64].map(|()| broker.connect().unwrap());
    assert!(log.next().unwrap().unwrap().contains("cannot accept a connection"));

    // Long pages make the streams read at the same time, each on a connection to the store.
    let batch: String = (0..100).map(|n| format!("{{\"n\": {n}}}\n")).collect();
    let publish = publisher.request("POST /v1/topics/t", &[LINES], batch.as_bytes());
    publish.and_then(Connection::response).unwrap().json(200);
    for stream in &mut streams {
        (0..100).for_each(|n| assert_eq!(number(&stream.event(None)), n));
    }
    drop(crowd);
    assert_eq!(broker.send("GET /readyz", &[], "").status, 200);
}

#[test]
fn a_file_in_place_of_the_folder_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (status, message) = refusal(serve(file.path(), &[]));
    assert!(status == Some(1) && message.contains("not a folder"), "{message}");
}

#[test]
fn sigterm_ends_the_streams_and_closes_the_store() {
    let mut broker = Broker::start(&[]);
    let mut stream = broker.stream("/v1/topics/t", &[]);
    stream.frame();
    assert!(broker.process.terminate().success());
    assert!(stream.frame().is_empty());
    assert!(!broker.data.path().join("triplewire.db-wal").exists());
}

#[test]
fn a_second_broker_on_a_folder_is_refused() {
    let broker = Broker::start(&[]);
    let (status, message) = refusal(serve(broker.data.path(), &[]));
    assert!(status == Some(1) && message.contains("another broker"), "{message}");
    assert_eq!(broker.publish("/t", 1)["duplicate"], false);
}

#[test]
fn a_newer_format_or_a_foreign_file_is_refused_and_left_alone() {
    let mut newer = std::fs::read(in_repository("tests/fixtures/format-1/triplewire.db")).unwrap();
    // SQLite keeps `user_version` here.
    newer[60..64].copy_from_slice(&2_u32.to_be_bytes());
    for (bytes, cause) in [(newer, "has format 2"), (b"notes\n".repeat(200), "is not a Triplewire store")] {
        let data = tempfile::tempdir().unwrap();
        let file = data.path().join("triplewire.db");
        std::fs::write(&file, &bytes).unwrap();
        let (status, message) = refusal(serve(data.path(), &[]));
        assert!(status == Some(1) && message.contains(cause), "{message}");
        assert!(std::fs::read(&file).unwrap() == bytes);
    }
}

/// The fixture's README says what it holds.
#[test]
fn an_address_other_than_loopback_needs_a_flag() {
    let data = tempfile::tempdir().unwrap();
    let mut command = Command::new(PROGRAM);
    command.args(["serve", "--listen", "0.0.0.0:0", "--data"]).arg(data.path().join("new"));
    let (status, message) = refusal(command);
    assert!(status == Some(2) && message.contains("--allow-anonymous"), "{message}");
    assert!(!data.path().join("new").exists());
}

#[tokio::test]
async fn an_embedded_server_frees_its_folder_when_it_ends() {
    let data = tempfile::tempdir().unwrap();
    for status in [201, 409] {
        let builder = triplewire::Server::builder(data.path()).listen(([127, 0, 0, 1], 0).into());
        let server = builder.bind().await.unwrap();
        let client = Client { address: server.address().to_string() };
        let create =
            move || client.send("POST /v1/subscriptions", &[], r#"{"id": "s", "topic": "/t"}"#).status;
        server
            .run(async { assert_eq!(tokio::task::spawn_blocking(create).await.unwrap(), status) })
            .await
            .unwrap();
    }
}
