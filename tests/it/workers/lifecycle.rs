use std::io::ErrorKind;

use super::*;

#[test]
fn workers_start_on_demand_and_are_reused() {
    let broker = Broker::start(&[]);
    broker.publish("/t", 1);
    assert_eq!(workers(&broker), []);
    let mut seen = Vec::new();
    for document in ["<a/>", "<rss><channel><item><title>a</title></item></channel></rss>", "<a>", "<b/>"] {
        broker.send("POST /v1/topics/t", &[XML], document);
        seen.extend(workers(&broker));
    }
    assert_eq!(seen, [seen[0]; 4]);
}

#[test]
fn one_that_died_while_idle_costs_nothing() {
    let broker = start(&[]);
    assert_serves(&broker);
    let worker = workers(&broker)[0];
    worker.signal("KILL");
    eventually("it has died", || !worker.is_alive());
    assert_serves(&broker);
}

#[test]
fn stored_xml_is_parsed_in_a_worker_too() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "s", "sparql": "SELECT ?v { tw:this f:b ?v }"}));
    broker.send("POST /v1/topics/t", &[XML], "<a><b>1</b></a>").json(200);
    let broker = broker.restart(&[]);
    assert_eq!(workers(&broker), []);
    assert_eq!(broker.pull("s")["events"][0]["bindings"][0]["v"]["value"], "1");
    assert_eq!(workers(&broker).len(), 1);
}

#[test]
fn busy_and_idle_workers_end_when_the_broker_is_killed() {
    let mut broker = start(&[(TIME, "600")]);
    let _stalled = stall(&broker);
    assert_serves(&broker);
    let workers = workers(&broker);
    assert_eq!(workers.len(), 2);
    broker.process.kill();
    eventually("the workers have ended", || !workers.iter().any(|worker| worker.is_alive()));
}

#[test]
fn signals_to_stop_are_left_to_the_broker() {
    let mut broker = start(&[]);
    assert_serves(&broker);
    let worker = workers(&broker)[0];
    assert_eq!(worker.group(), worker.0, "it is not in the terminal's group");
    ["INT", "TERM", "HUP"].into_iter().for_each(|name| worker.signal(name));
    assert_serves(&broker);
    assert_eq!(workers(&broker), [worker]);
    assert!(broker.process.terminate().success());
    eventually("the worker has ended", || !worker.is_alive());
}

#[test]
fn workers_start_after_the_program_was_replaced() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = folder.path().join("triplewire");
    fs::hard_link(PROGRAM, &program).unwrap();
    let broker = launch(Command::new(&program), &[]);
    fs::remove_file(&program).unwrap();
    fs::write(&program, "no program").unwrap();
    let worker = workers(&broker)[0];
    worker.signal("KILL");
    eventually("it has died", || !worker.is_alive());
    assert_serves(&broker);
}

#[test]
fn a_worker_inherits_no_file_and_no_secret_and_leaves_no_core() {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"exec "$0" "$@" 7</dev/null"#, PROGRAM]);
    let broker = launch(shell, &[("SOME_SECRET", "1")]);
    let worker = workers(&broker)[0];
    let limits = worker.file("limits").unwrap();
    for name in ["Max core file size", "Max file size"] {
        let values = limits.split_once(name).unwrap().1.split_whitespace().take(2);
        assert_eq!(Vec::from_iter(values), ["0", "0"], "{name}");
    }
    match worker.file("environ") {
        Ok(environment) => assert!(!environment.contains("SOME_SECRET")),
        // Only root may look into a process that cannot be dumped.
        Err(error) => return assert_eq!(error.kind(), ErrorKind::PermissionDenied),
    }
    let descriptors = fs::read_dir(format!("/proc/{}/fd", worker.0)).unwrap();
    let mut open: Vec<_> = descriptors.map(|entry| fs::read_link(entry.unwrap().path()).unwrap()).collect();
    open.sort();
    open.dedup();
    assert!(
        open.len() == 3 && open.iter().all(|name| name.to_str().unwrap().starts_with("socket:")),
        "{open:?}"
    );
}

#[test]
fn a_bad_stylesheet_is_refused_in_the_same_words_as_without_workers() {
    let files = [("lift.xsl", &*stylesheet("\n<xsl:template match='*'><xsl:nothing/></xsl:template>"))];
    let (mut command, folder) = serving(Command::new(PROGRAM), &files);
    let served = command.output().unwrap();
    let in_process = triplewire::Mappings::builder().folder(folder.path().join("jobs")).unwrap().build();
    let (said, expected) = (String::from_utf8_lossy(&served.stderr), in_process.err().unwrap().to_string());
    assert!(!served.status.success() && expected.contains("line 2") && said.contains(&expected), "{said}");
}
