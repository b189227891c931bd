//! The time of a match while another thread adds and removes subscriptions, beside its quiet time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use triplewire::Matcher;
use triplewire::workload::Workload;

use crate::pipeline::{Pipeline, fill, insert, ontology};
use crate::timing::{quantile, seconds};
use crate::{Choice, heading};

const SUBSCRIPTIONS: u64 = 100_000;
/// Between one add and the next, with a removal halfway: 10,000 changes a second.
const PERIOD: Duration = Duration::from_micros(200);
const TURNS: u32 = 5;
const TURN: Duration = Duration::from_millis(500);

pub fn run(choice: &Choice) {
    heading("Workload | Quiet p99, µs | Under change, µs | Ratio | Changes a second");
    for (name, workload) in choice.workloads() {
        let (events, mut pipeline): (Vec<_>, _) =
            (workload.events().collect(), Pipeline::new(workload.media_type()));
        let matcher = Matcher::new(ontology(&workload.ontology()));
        fill(&matcher, 0..SUBSCRIPTIONS, |number| workload.query(number));
        let mut events = events.iter().cycle();
        let mut turn = |times: &mut Vec<f64>| {
            let start = Instant::now();
            for event in events.by_ref().take_while(|_| start.elapsed() < TURN) {
                times.push(1e6 * seconds(|| _ = pipeline.run(&matcher, event)));
            }
        };
        let (mut quiet, mut busy, mut oldest) = (Vec::new(), Vec::new(), 0);
        for _ in 0..TURNS {
            turn(&mut quiet);
            let is_over = AtomicBool::new(false);
            std::thread::scope(|scope| {
                scope.spawn(|| change(&matcher, &workload, &mut oldest, &is_over));
                turn(&mut busy);
                is_over.store(true, Ordering::Relaxed);
            });
        }
        let [quiet, busy] = [quiet, busy].map(|times| quantile(times, 0.99));
        let rate = 2.0 * oldest as f64 / (TURN * TURNS).as_secs_f64();
        println!("| {name} | {quiet:.1} | {busy:.1} | {:.2} | {rate:.0} |", busy / quiet);
    }
}

/// Replaces the oldest subscriptions with new ones, evenly in time.
fn change(matcher: &Matcher, workload: &Workload, oldest: &mut u64, is_over: &AtomicBool) {
    let mut due = Instant::now();
    let mut wait = || {
        due += PERIOD / 2;
        while Instant::now() < due {
            std::hint::spin_loop();
        }
    };
    while !is_over.load(Ordering::Relaxed) {
        insert(matcher, *oldest + SUBSCRIPTIONS, workload.query(*oldest + SUBSCRIPTIONS));
        wait();
        assert!(matcher.remove(*oldest));
        wait();
        *oldest += 1;
    }
}
