//! Two threads on one matcher beside one. Parsing alone shows what the machine gives to two threads.

use std::time::{Duration, Instant};

use triplewire::Matcher;

use crate::pipeline::{Pipeline, fill, ontology, parse};
use crate::timing::quantile;
use crate::{Choice, heading};

const SUBSCRIPTIONS: u64 = 100_000;
const TURN: Duration = Duration::from_millis(300);

pub fn run(choice: &Choice) {
    heading("Workload | Two threads over one: ours | Parsing alone");
    for (name, workload) in choice.workloads() {
        let (events, media_type): (Vec<_>, _) = (workload.events().collect(), workload.media_type());
        let matcher = Matcher::new(ontology(&workload.ontology()));
        fill(&matcher, 0..SUBSCRIPTIONS, |number| workload.query(number));
        let ours = gain(&events, media_type, |pipeline, event| _ = pipeline.run(&matcher, event));
        let parsing = gain(&events, media_type, |_, event| parse(media_type, event));
        println!("| {name} | {ours:.2} | {parsing:.2} |");
    }
}

fn gain(events: &[String], media_type: &'static str, work: impl Fn(&mut Pipeline, &str) + Sync) -> f64 {
    let rate = |thread: usize| {
        let mut pipeline = Pipeline::new(media_type);
        let (start, mut done) = (Instant::now(), 0);
        let chunks = events.chunks(50).cycle().skip(thread * events.len() / 100);
        for chunk in chunks.take_while(|_| start.elapsed() < TURN) {
            chunk.iter().for_each(|event| work(&mut pipeline, event));
            done += chunk.len();
        }
        done as f64 / start.elapsed().as_secs_f64()
    };
    let together = |threads: usize| -> f64 {
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..threads).map(|thread| scope.spawn(move || rate(thread))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).sum()
        })
    };
    quantile((0..9).map(|_| together(2) / together(1)).collect(), 0.5)
}
