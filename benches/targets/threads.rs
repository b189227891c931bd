//! Two threads on one matcher beside one. Parsing alone shows what the machine gives to two threads.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use triplewire::Matcher;

use crate::pipeline::{Pipeline, fill, ontology, parse};
use crate::timing::quantile;
use crate::{Choice, heading};

const SUBSCRIPTIONS: u64 = 100_000;
const TURN: Duration = Duration::from_millis(25);
const ROUNDS: usize = 61;

pub fn run(choice: &Choice) {
    heading("Workload | Two threads over one: ours | Parsing alone");
    for (name, workload) in choice.workloads() {
        let (events, media_type): (Vec<_>, _) = (workload.events().collect(), workload.media_type());
        let matcher = Matcher::new(ontology(&workload.ontology()));
        fill(&matcher, 0..SUBSCRIPTIONS, |number| workload.query(number));
        let [ours, parsing] = gains(
            &events,
            media_type,
            [&|pipeline, event| _ = pipeline.run(&matcher, event), &|_, event| parse(media_type, event)],
        );
        println!("| {name} | {ours:.2} | {parsing:.2} |");
    }
}

type Work<'a> = &'a (dyn Fn(&mut Pipeline, &str) + Sync);

/// In a round, each piece of work has three short turns: one thread, both, then the other. So drift, and a
/// core that is slower than the other, fall on both sides of the ratio. A gain is the median of the rounds.
fn gains<const N: usize>(events: &[String], media_type: &'static str, works: [Work<'_>; N]) -> [f64; N] {
    let barrier = Barrier::new(2);
    let take_turns = |thread: usize| -> Vec<[[f64; 3]; N]> {
        let mut pipeline = Pipeline::new(media_type);
        let mut chunks = events.chunks(20).cycle().skip(thread * events.len() / 40);
        let mut rate = |work: Work<'_>, is_active: bool| {
            barrier.wait();
            let (start, mut done) = (Instant::now(), 0);
            while is_active && start.elapsed() < TURN {
                let chunk = chunks.next().unwrap();
                chunk.iter().for_each(|event| work(&mut pipeline, event));
                done += chunk.len();
            }
            if is_active { done as f64 / start.elapsed().as_secs_f64() } else { 0.0 }
        };
        let turns = [thread == 0, true, thread == 1];
        (0..ROUNDS).map(|_| works.map(|work| turns.map(|is_active| rate(work, is_active)))).collect()
    };
    let (first, second) = std::thread::scope(|scope| {
        let other = scope.spawn(|| take_turns(1));
        (take_turns(0), other.join().unwrap())
    });
    std::array::from_fn(|work| {
        let gain = |([alone, a, _], [_, b, other_alone]): ([f64; 3], [f64; 3])| {
            2.0 * (a + b) / (alone + other_alone)
        };
        quantile(first.iter().zip(&second).map(|(a, b)| gain((a[work], b[work]))).collect(), 0.5)
    })
}
