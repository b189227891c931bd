//! Memory levels off. `TRIPLEWIRE_ROUNDS` makes the run longer.

use super::*;

/// What caches and the allocator may still take after the warm-up, in KiB, however long the run.
const BROKER_SLACK: u64 = 6 << 10;
const WORKER_SLACK: u64 = 256;

fn round(broker: &Broker, number: usize) {
    // A refused document that stayed in memory would soon show, and so would its names.
    let padding = format!("<good n{number}='{}'/>", "x".repeat(40_000));
    for item in ["<refuse>1</refuse>", "<fail/>", "<read>none.xml</read>", "<unknown/>", "<a>"] {
        let status = run(broker, &format!("{padding}{item}")).status;
        assert!([400, 422].contains(&status), "{item}: {status}");
    }
    if number.is_multiple_of(10) {
        run(broker, "<recurse/>").problem(422, "limit of 3000 levels");
    }
    run(broker, &format!("<good>{number}</good><good/>")).json(200);
    broker.send("POST /v1/topics/t", &[XML], format!("<a><b{number}/></a>")).json(200);
    broker.publish("/t", number as u64);
    let page = broker.pull("s");
    assert_eq!(page["events"].as_array().unwrap().len(), 4);
    broker.acknowledge("s", &page["cursor"]);
}

fn warmed_up(settings: &[(&str, &str)]) -> (Broker, std::ops::Range<usize>) {
    let rounds = std::env::var("TRIPLEWIRE_ROUNDS").map_or(200, |rounds| rounds.parse().unwrap());
    let broker = start(settings);
    broker.subscribe(json!({"id": "s", "sparql": "SELECT ?p { GRAPH tw:source { tw:this ?p [] } }"}));
    (0..rounds / 3).for_each(|number| round(&broker, number));
    (broker, rounds / 3..rounds)
}

#[test]
fn memory_levels_off_over_good_and_failing_transforms() {
    let (broker, rounds) = warmed_up(&[(COUNT, "1")]);
    let processes = [Pid(broker.process.0.id()), workers(&broker)[0]];
    let before = processes.map(Pid::kibibytes);
    rounds.for_each(|number| round(&broker, number));
    assert_eq!(workers(&broker), processes[1..], "no leak is hidden by a new worker");
    let after = processes.map(Pid::kibibytes);
    println!("KiB of the broker and its worker: {before:?}, and then {after:?}");
    assert!(after[0] < before[0] + BROKER_SLACK && after[1] < before[1] + WORKER_SLACK);
}

#[test]
fn lost_workers_leave_nothing_in_the_broker() {
    let broker = start(&[(MEMORY, "16777216"), (TIME, "50")]);
    let own = Pid(broker.process.0.id());
    let descriptors = || {
        let open = fs::read_dir(format!("/proc/{}/fd", own.0)).unwrap();
        open.filter(|entry| fs::read_link(entry.as_ref().unwrap().path()).is_ok()).count()
    };
    assert_serves(&broker);
    let before = descriptors();
    for _ in 0..10 {
        let worker = workers(&broker)[0];
        run(&broker, "<double/>").problem(422, "memory limit of 16 MiB");
        assert!(worker.file("stat").is_err(), "it was waited for");
        assert_serves(&broker);
    }
    eventually("their descriptors are closed", || descriptors() <= before);
}

#[test]
fn a_worker_does_not_keep_what_a_large_document_took() {
    let broker = start(&[(TIME, "50")]);
    run(&broker, &format!("<good>{}</good>", "<a b='1'/>".repeat(500_000))).json(200);
    assert!(workers(&broker).iter().all(|worker| worker.kibibytes() < 64 << 10));
    assert_serves(&broker);
}

#[test]
fn no_allocator_sets_addresses_aside_that_escape_the_cap() {
    let broker = start(&[]);
    assert_serves(&broker);
    let worker = workers(&broker)[0];
    let number_after = |file, name| -> u64 {
        worker
            .file(file)
            .unwrap()
            .split_once(name)
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    // Code is the one thing that it cannot write to, however large a build's is.
    let code = (number_after("status", "VmExe:") + number_after("status", "VmLib:")) << 10;
    let mebibytes = (number_after("limits", "Max address space") - code) >> 20;
    assert!((512..512 + 256).contains(&mebibytes), "{mebibytes} MiB");
}
