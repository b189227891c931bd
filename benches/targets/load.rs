//! Loading subscriptions on two threads, beside `spargebra` parsing them on one.

use std::hint::black_box;

use spargebra::SparqlParser;
use triplewire::Matcher;

use crate::pipeline::{fill, ontology};
use crate::timing::seconds;
use crate::{Choice, heading, most_subscriptions};

const TURNS: u64 = 10;

pub fn run(choice: &Choice) {
    heading("Workload | Subscriptions | spargebra, s | Ours, s | Ratio");
    let parser = SparqlParser::new().with_prefix("f", "urn:triplewire:field:").unwrap();
    for (name, workload) in choice.workloads() {
        let (matcher, size) = (Matcher::new(ontology(&workload.ontology())), most_subscriptions() / TURNS);
        let (mut parsing, mut loading) = (0.0, 0.0);
        for start in (0..TURNS).map(|turn| turn * size) {
            let queries: Vec<_> = (start..start + size).map(|number| workload.query(number)).collect();
            parsing += seconds(|| {
                queries.iter().for_each(|query| drop(black_box(parser.clone().parse_query(query).unwrap())))
            });
            loading += seconds(|| {
                fill(&matcher, start..start + size, |number| queries[(number - start) as usize].clone())
            });
        }
        println!("| {name} | {} | {parsing:.1} | {loading:.1} | {:.2} |", matcher.len(), loading / parsing);
    }
}
