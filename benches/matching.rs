//! From an event's bytes to its matching ids among 100,000 subscriptions, beside the time to parse it
//! alone, with criterion's statistics and baselines.

#[allow(dead_code, reason = "shared with the other benchmark")]
#[path = "targets/pipeline.rs"]
mod pipeline;

use std::sync::LazyLock;

use criterion::Criterion;
use pipeline::{Pipeline, fill, ontology, parse};
use triplewire::Matcher;
use triplewire::workload::{Kind, Workload};

const SUBSCRIPTIONS: u64 = 100_000;

fn measure(criterion: &mut Criterion, name: &str, kind: Kind) {
    let workload = Workload::new(kind, 1, &[]).unwrap();
    let (events, media_type): (Vec<_>, _) = (workload.events().collect(), workload.media_type());
    let (mut group, mut next) = (criterion.benchmark_group(name), events.iter().cycle());
    group.bench_function("parse", |timer| timer.iter(|| parse(media_type, next.next().unwrap())));

    // Loaded on first use, so that a filter on the command line skips it.
    let matcher = LazyLock::new(|| {
        let matcher = Matcher::new(ontology(&workload.ontology()));
        fill(&matcher, 0..SUBSCRIPTIONS, |number| workload.query(number));
        Pipeline::new(media_type).check(&matcher, &events, |number| workload.query(number));
        matcher
    });
    let mut pipeline = Pipeline::new(media_type);
    group.bench_function("match", |timer| {
        let matcher = &*matcher;
        timer.iter(|| pipeline.run(matcher, next.next().unwrap()).len());
    });
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for (name, kind) in
        [("exact", Kind::Exact), ("flat", Kind::Flat), ("orders", Kind::Orders), ("graphs", Kind::Graphs)]
    {
        measure(&mut criterion, name, kind);
    }
    criterion.final_summary();
}
