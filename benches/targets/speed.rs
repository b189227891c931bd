//! Our time beside P, as the subscriptions grow.

use triplewire::Matcher;

use crate::pipeline::{Pipeline, fill, ontology, parse};
use crate::timing::race;
use crate::{Choice, heading, most_subscriptions};

pub fn run(choice: &Choice) {
    heading("Workload | Subscriptions | P, µs | Ours, µs | Ours / P | Matches an event");
    for (name, workload) in choice.workloads() {
        let (events, media_type): (Vec<_>, _) = (workload.events().collect(), workload.media_type());
        let (matcher, mut pipeline) =
            (Matcher::new(ontology(&workload.ontology())), Pipeline::new(media_type));
        for count in (3..).map(|digits| 10u64.pow(digits)).take_while(|&count| count <= most_subscriptions())
        {
            fill(&matcher, matcher.len() as u64..count, |number| workload.query(number));
            pipeline.check(&matcher, &events, |number| workload.query(number));
            let matches = pipeline.matches_an_event(&matcher, &events);
            let [p, ours] = race(
                &events,
                [&mut |event| parse(media_type, event), &mut |event| _ = pipeline.run(&matcher, event)],
            );
            println!("| {name} | {count} | {p:.2} | {ours:.2} | {:.2} | {matches:.1} |", ours / p);
        }
    }
}
