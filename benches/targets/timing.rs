//! Timing rivals in turns, so that a slow spell of the machine falls on all of them.

use std::time::{Duration, Instant};

const ROUNDS: usize = 9;
const TURN: Duration = Duration::from_millis(100);

/// Microseconds an event for each rival: the median of its turns, each of whole passes over the events.
pub fn race<const N: usize>(events: &[String], mut rivals: [&mut dyn FnMut(&str); N]) -> [f64; N] {
    let mut turns = [(); N].map(|()| Vec::new());
    for _ in 0..ROUNDS {
        for (rival, turns) in rivals.iter_mut().zip(&mut turns) {
            let (start, mut done) = (Instant::now(), 0);
            while start.elapsed() < TURN {
                events.iter().for_each(|event| rival(event));
                done += events.len();
            }
            turns.push(start.elapsed().as_secs_f64() * 1e6 / done as f64);
        }
    }
    turns.map(|turns| quantile(turns, 0.5))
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
