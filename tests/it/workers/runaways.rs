//! Each costs its own event an error that names the limit, and nothing else.

use super::*;

#[test]
fn a_long_run_is_stopped_at_the_time_limit() {
    let broker = start(&[(TIME, "1")]);
    run(&broker, "<good/><loop/>").problem(422, "time limit of 1s");
    assert_serves(&broker);

    let (worker, publish) = stall(&broker);
    publish.response().unwrap().problem(422, "mapping `jobs`: XML processing stopped: it ran longer");
    assert!(!worker.is_alive());
    assert_serves(&broker);
}

#[test]
fn endless_recursion_is_stopped_at_the_depth_limit() {
    let broker = start(&[]);
    run(&broker, "<recurse/>").problem(422, "limit of 3000 levels");
    assert_serves(&broker);
}

#[test]
fn a_growing_string_is_stopped_at_the_memory_limit() {
    let broker = start(&[(MEMORY, "67108864"), (TIME, "50")]);
    broker.subscribe(json!({"id": "all", "topic": "/t"}));
    for item in ["<double/>", "<multiply/>"] {
        let problem = run(&broker, &format!("<good/>{item}")).problem(422, "memory limit of 64 MiB");
        assert!(text(&problem["detail"]).starts_with("event 2: "), "{problem}");
        assert_serves(&broker);
    }
    assert_eq!(
        broker.pull("all")["events"].as_array().unwrap().len(),
        2,
        "a refused document leaves nothing"
    );
}

#[test]
fn every_route_that_lifts_is_capped() {
    let broker = start(&[(MEMORY, "33554432"), (TIME, "50")]);
    let unmapped = format!("<a>{}</a>", "<b/>".repeat(1_000_000));
    for document in ["<jobs><double/></jobs>", &unmapped] {
        broker.send("POST /v1/topics/t", &[XML], document).problem(422, "memory limit");
        broker.send("POST /v1/lift", &[XML], document).problem(422, "memory limit");
        let question = json!({"subscription": {"topic": "/#"}, "event": {"body": document}});
        broker.send("POST /v1/explain", &[JSON], question.to_string()).problem(422, "memory limit");
    }
    assert_serves(&broker);
}

#[test]
fn validation_has_the_time_limit_too() {
    let schema =
        "<schema xmlns='http://www.w3.org/2001/XMLSchema'><element name='jobs'><complexType><sequence>
        <element name='good' maxOccurs='unbounded'><simpleType><restriction base='string'>
        <pattern value='(a|aa)*b|(a|aa)*c'/></restriction></simpleType></element>
        </sequence></complexType></element></schema>";
    let manifest = MANIFEST.replace("[split]", "schema = 'a.xsd'\nvalidate = true\n[split]");
    let (mut command, folder) =
        serving(Command::new(PROGRAM), &[("mapping.toml", &manifest), ("a.xsd", schema)]);
    command.env(TIME, "1");
    let broker = Broker::launch(command, folder);
    // Each of these is valid, once the pattern's first half has been tried in every way.
    run(&broker, &format!("<good>{}c</good>", "a".repeat(24)).repeat(20_000))
        .problem(422, "time limit of 1s");
    run(&broker, "<good>x</good>").problem(422, "breaks the schema");
    run(&broker, "<good>ab</good>").json(200);
}

#[test]
fn others_are_served_during_a_runaway_and_after_its_crash() {
    let broker = start(&[(TIME, "600")]);
    let (worker, publish) = stall(&broker);
    broker.subscribe(json!({"id": "source", "sparql": "ASK { GRAPH tw:source { tw:this a f:good } }"}));
    broker.publish("/t", 1);
    assert_eq!(run(&broker, "<good/>").json(200)["events"][0]["matched"], 1);

    worker.signal("KILL");
    publish.response().unwrap().problem(422, "its worker process ended (signal: 9");
    assert_serves(&broker);
}

#[test]
fn a_queue_of_xml_that_stands_still_leaves_threads_for_other_events() {
    let broker = start(&[(TIME, "600"), (COUNT, "1")]);
    let (worker, _stalled) = stall(&broker);
    let (sender, statuses) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        for _ in 0..40 {
            scope.spawn(|| sender.send(run(&broker, "<good/>").status).unwrap());
        }
        assert_eq!(Vec::from_iter(statuses.iter().take(32)), [503; 32]);
        broker.publish("/t", 1);
        assert_eq!(workers(&broker), [worker]);
        worker.signal("KILL");
        assert_eq!(Vec::from_iter(statuses.iter().take(8)), [200; 8]);
    });
}
