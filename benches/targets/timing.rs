//! Timing rivals in turns, so that a slow spell of the machine falls on all of them.

use std::time::{Duration, Instant};

const ROUNDS: usize = 9;
const TURN: Duration = Duration::from_millis(100);

/// Microseconds an event for each rival: the median of its turns, each of whole passes over the events.
pub fn race<const N: usize>(events: &[String], mut rivals: [&mut dyn FnMut(&str); N]) -> [f64; N] {
    in_turns(|rival| turn(events, rivals[rival]))
}

/// The same for one piece of work on several sets of events.
pub fn race_events<const N: usize>(sets: &[Vec<String>; N], mut work: impl FnMut(&str)) -> [f64; N] {
    in_turns(|set| turn(&sets[set], &mut work))
}

fn in_turns<const N: usize>(mut time: impl FnMut(usize) -> f64) -> [f64; N] {
    let rounds: Vec<[f64; N]> = (0..ROUNDS).map(|_| std::array::from_fn(&mut time)).collect();
    std::array::from_fn(|at| quantile(rounds.iter().map(|round| round[at]).collect(), 0.5))
}

fn turn(events: &[String], work: &mut dyn FnMut(&str)) -> f64 {
    let (start, mut done) = (Instant::now(), 0);
    while start.elapsed() < TURN {
        events.iter().for_each(|event| work(event));
        done += events.len();
    }
    start.elapsed().as_secs_f64() * 1e6 / done as f64
}

pub fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    let at = (values.len() as f64 * share) as usize;
    *values.select_nth_unstable_by(at, f64::total_cmp).1
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}
