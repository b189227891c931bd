use super::*;

#[test]
fn settings_are_inherited_replaced_and_kept() {
    let broker = Broker::start(&["--retention", "90"]);
    configure(&broker, "/a", json!({"retention": 60, "durability": "transient"})).json(201);
    let child = configure(&broker, "/a/b/c", json!({"durability": "persistent"})).json(201);
    assert_eq!(child["settings"], json!({"retention": 60, "durability": "persistent", "kind": "broadcast"}));
    assert_eq!(child["own_settings"], json!({"durability": "persistent"}));

    let broker = broker.restart(&["--retention", "90"]);
    assert_eq!(broker.get("/v1/topics/a/b/c"), child);
    let between = broker.get("/v1/topics/a/b");
    assert_eq!((&between["subtopics"], &between["own_settings"]), (&json!(["/a/b/c"]), &json!({})));
    assert_eq!(between["settings"]["durability"], "transient");

    configure(&broker, "/a", json!({})).json(200);
    assert_eq!(broker.get("/v1/topics/a/b/c")["settings"]["retention"], 90);
    configure(&broker, "", json!({"retention": u64::MAX})).json(200);
    assert_eq!(broker.get("/v1/topics/a/b/c")["settings"]["retention"], u64::MAX);
}

#[test]
fn bad_settings_are_refused_and_make_no_topic() {
    let broker = Broker::start(&[]);
    for (settings, status, cause) in [
        (json!({"retention": -1}), 400, "\"retention\""),
        (json!({"retention": "1h"}), 400, "\"retention\""),
        (json!({"durability": "forever"}), 400, "`transient`"),
        (json!({"retension": 1}), 400, "`retention`"),
        (json!([1]), 400, "JSON object"),
        (json!({"mapping": "absent"}), 422, "absent"),
        (json!({"kind": "queue"}), 400, "`request`"),
    ] {
        configure(&broker, "/t", settings).problem(status, cause);
    }
    configure(&broker, "/t/%2B", json!({})).problem(400, "wildcard");
    broker.send("GET /v1/topics/t", &[], "").problem(404, "/t");
}

#[test]
fn a_topic_s_mapping_reads_what_names_none() {
    let broker = Broker::start(&[]);
    configure(&broker, "/quakes", json!({"mapping": "usgs-geojson"})).json(201);
    let body = json!({"id": "q1", "properties": {"mag": 6.5, "time": 0}}).to_string();
    let mapping = |topic: &str| {
        broker.send(&format!("POST /v1/topics{topic}"), &[JSON], &body).json(200)["events"][0]["mapping"]
            .take()
    };
    assert_eq!([mapping("/quakes/us"), mapping("/other")], [json!("usgs-geojson"), Value::Null]);

    let alert = std::fs::read(in_repository("examples/events/quake.cap.xml")).unwrap();
    let named = broker.send("POST /v1/topics/quakes", &[("Event-Mapping", "cap")], alert).json(200);
    assert_eq!(named["events"][0]["mapping"], "cap");
}

#[test]
fn a_transient_event_is_delivered_never_stored_and_a_gap_after_a_restart() {
    let broker = Broker::start(&[]);
    configure(&broker, "/t/fast", json!({"durability": "transient"})).json(201);
    broker.subscribe(json!({"id": "s", "topic": "/t/#", "sparql": "SELECT ?n { tw:this f:n ?n }"}));
    for (topic, n, word) in [("/t/fast", 1, "evanescent"), ("/t", 2, "everlasting")] {
        broker
            .send(&format!("POST /v1/topics{topic}"), &[JSON], json!({"n": n, "word": word}).to_string())
            .json(200);
    }
    let page = broker.pull("s");
    assert_eq!((numbers(&page), text(&page["events"][0]["bindings"][0]["n"]["value"])), (vec![1, 2], "1"));
    assert!(broker.is_kept(&page["events"][0]["uid"]));

    let files =
        ["triplewire.db", "triplewire.db-wal"].map(|file| std::fs::read(broker.data.path().join(file)));
    let stored = String::from_utf8_lossy(&files.map(Result::unwrap).concat()).into_owned();
    assert!(stored.contains("everlasting") && !stored.contains("evanescent"));

    let broker = broker.restart(&[]);
    broker.publish("/t/fast", 3);
    let page = broker.pull("s");
    assert_eq!((numbers(&page), text(&page["gap"]["reason"])), (vec![2, 3], "gone"));
}

#[test]
fn the_oldest_transient_events_go_when_their_memory_is_full() {
    let data = tempfile::tempdir().unwrap();
    let mut command = serve(data.path(), &[]);
    command.env("TRIPLEWIRE_LIMITS_TRANSIENT_BYTES", "100000");
    let broker = Broker::launch(command, data);
    configure(&broker, "/t", json!({"durability": "transient"})).json(201);
    broker.subscribe(json!({"id": "s", "topic": "/t"}));
    let lines: String =
        (0..100).map(|n| format!("{}\n", json!({"n": n, "text": "x".repeat(4000)}))).collect();
    broker.send("POST /v1/topics/t", &[LINES], lines).json(200);
    let page = broker.pull("s");
    let left = numbers(&page);
    assert!((1..25).contains(&left.len()) && left.ends_with(&[99]), "{left:?}");
    assert_eq!(page["gap"]["reason"], "gone");
}
