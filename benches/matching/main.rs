//! From an event's bytes to its matching ids, on one thread, beside the time to parse it alone.
//!
//! Each iteration takes the next of 1,000 seeded events, so caches hold what they would in service.
//! `TRIPLEWIRE_SUBSCRIPTIONS` sets the number of subscriptions, 100,000 by default.

mod graphs;
mod orders;
mod telemetry;
mod workload;

use std::hint::black_box;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use criterion::Criterion;
use rand::SeedableRng;
use rand::rngs::StdRng;
use triplewire::{Document, Engine, Event, Mappings, Matcher, Matches, Ontology, Subscription};
use workload::{Syntax, Workload};

const EVENTS: usize = 1000;
/// The reference engine checks this many subscriptions on this many events before anything is timed.
const CHECKED: (u64, usize) = (3000, 20);

struct Pipeline {
    content_type: &'static str,
    mappings: Mappings,
    event: Event,
    matches: Matches,
}

impl Pipeline {
    fn run(&mut self, matcher: &Matcher, bytes: &str) -> &[u64] {
        let batch = self.mappings.read(&Document::new(bytes).content_type(self.content_type)).unwrap();
        batch.lift(0, &mut self.event).unwrap();
        matcher.matches(&mut self.event, &mut self.matches).unwrap();
        assert!(self.matches.failures().is_empty());
        self.matches.ids()
    }

    fn checked_ids(&mut self, matcher: &Matcher, bytes: &str) -> Vec<u64> {
        let mut ids: Vec<_> = self.run(matcher, bytes).iter().copied().filter(|&id| id < CHECKED.0).collect();
        ids.sort_unstable();
        ids
    }
}

fn pipeline(syntax: Syntax) -> Pipeline {
    let content_type = match syntax {
        Syntax::Json => "application/json",
        Syntax::NQuads => "application/n-quads",
    };
    let mappings = Mappings::builder().build().unwrap();
    Pipeline { content_type, mappings, event: Event::default(), matches: Matches::default() }
}

fn load(workload: &dyn Workload, subscriptions: u64, events: &[String]) -> Matcher {
    let ontology = Arc::new(Ontology::builder().turtle(&workload.ontology()).unwrap().build());
    let (matcher, reference) =
        (Matcher::new(ontology.clone()), Matcher::with_engine(ontology, Engine::Reference));
    let (mut random, start) = (StdRng::seed_from_u64(2), Instant::now());
    for number in 0..subscriptions {
        let pattern = Subscription::sparql(workload.query(&mut random)).pattern().unwrap();
        matcher.insert(number, &pattern);
        if number < CHECKED.0 {
            reference.insert(number, &pattern);
        }
    }
    let (loaded_in, mut pipeline) = (start.elapsed(), pipeline(workload.syntax()));
    for event in &events[..CHECKED.1] {
        assert_eq!(pipeline.checked_ids(&matcher, event), pipeline.checked_ids(&reference, event), "{event}");
    }
    let matches: usize = events.iter().map(|event| pipeline.run(&matcher, event).len()).sum();
    eprintln!("\nloaded in {loaded_in:.1?}; {:.2} matches an event", matches as f64 / events.len() as f64);
    matcher
}

fn parse(syntax: Syntax, event: &str) {
    match syntax {
        Syntax::Json => drop(black_box(serde_json::from_str::<serde_json::Value>(event).unwrap())),
        Syntax::NQuads => {
            oxttl::NQuadsParser::new().for_slice(event).for_each(|quad| drop(black_box(quad.unwrap())));
        }
    }
}

fn measure(criterion: &mut Criterion, name: &str, workload: &mut dyn Workload) {
    let subscriptions =
        std::env::var("TRIPLEWIRE_SUBSCRIPTIONS").map_or(100_000, |text| text.parse().unwrap());
    let mut random = StdRng::seed_from_u64(1);
    let events: Vec<_> = (0..EVENTS).map(|number| workload.event(&mut random, number)).collect();
    let (syntax, mut next) = (workload.syntax(), events.iter().cycle());
    let mut group = criterion.benchmark_group(name);
    group.bench_function("parse", |timer| timer.iter(|| parse(syntax, next.next().unwrap())));

    // Loaded on first use, so that a filter on the command line skips it.
    let matcher = LazyLock::new(|| load(workload, subscriptions, &events));
    let mut pipeline = pipeline(syntax);
    group.bench_function(format!("match/{subscriptions}"), |timer| {
        let matcher = &*matcher;
        timer.iter(|| pipeline.run(matcher, next.next().unwrap()).len());
    });
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    measure(&mut criterion, "exact", &mut telemetry::Telemetry::new(false));
    measure(&mut criterion, "flat", &mut telemetry::Telemetry::new(true));
    measure(&mut criterion, "orders", &mut orders::Orders::default());
    measure(&mut criterion, "graphs", &mut graphs::Graphs::default());
    criterion.final_summary();
}
