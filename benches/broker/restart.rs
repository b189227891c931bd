//! From the start of a killed broker to its first answer, beside `spargebra` parsing its queries on one thread.

use std::hint::black_box;
use std::time::Instant;

use spargebra::SparqlParser;
use triplewire::workload::Workload;

use crate::client::{Connection, JSON, post, subscribe_workload};
use crate::heading;
use crate::process::Process;

pub async fn run(workload: &Workload) {
    heading("Subscriptions | spargebra, s | Restart, s | Ratio | Resident, MB");
    let count = std::env::var("TRIPLEWIRE_SUBSCRIPTIONS").map_or(1_000_000, |text| text.parse().unwrap());
    let mut broker = Process::broker();
    subscribe_workload(broker.address, workload, count).await;
    let matched = async |broker: &Process| {
        let request = post("/v1/topics/t", JSON, &workload.events().next().unwrap());
        let mut connection = Connection::open(broker.address).await;
        serde_json::from_slice::<serde_json::Value>(connection.send(&request).await).unwrap()["events"][0]["matched"].take()
    };
    let before = matched(&broker).await;
    broker.kill();

    // Half of the parsing comes before and half after, against the machine's drift.
    let parser = SparqlParser::new().with_prefix("f", "urn:triplewire:field:").unwrap();
    let parse = |numbers: std::ops::Range<u64>| {
        let queries: Vec<_> = numbers.map(|number| workload.query(number)).collect();
        let start = Instant::now();
        queries.iter().for_each(|query| drop(black_box(parser.clone().parse_query(query).unwrap())));
        start.elapsed().as_secs_f64()
    };
    let first_half = parse(0..count / 2);
    let start = Instant::now();
    broker.revive();
    assert_eq!(matched(&broker).await, before);
    let restart = start.elapsed().as_secs_f64();
    let parsing = first_half + parse(count / 2..count);
    println!(
        "| {count} | {parsing:.1} | {restart:.1} | {:.2} | {:.0} |",
        restart / parsing,
        broker.resident_megabytes()
    );
}
