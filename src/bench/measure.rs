//! One engine on one point: load it, note its answers, warm it up, time it, and check the answers.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Input;
use super::engine::{Desk, Engine, EngineName, Timing};
use super::host::Memory;
use super::verify::{Answer, Verdict, verify};

/// How long and how often to measure.
#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    pub(crate) warmup: u32,
    pub(crate) repeats: u32,
    /// A repeat goes round the events until about this much time has passed.
    pub(crate) min_time: Duration,
    /// An engine is measured on as many of the events as it gets through in this time.
    pub(crate) time_limit: Duration,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Measurement {
    pub(super) load: Duration,
    pub(super) memory: Option<Memory>,
    pub(super) counts: Counts,
    pub(super) repeats: Vec<Repeat>,
    /// Absent for the index, which is what the others are compared with.
    pub(super) verdict: Option<Verdict>,
    pub(super) delegated: usize,
}

/// Totals over one round of the events that are measured.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Counts {
    pub(super) events: usize,
    pub(super) matches: usize,
    pub(super) candidates: Option<usize>,
    pub(super) undecided: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Repeat {
    pub(super) events_per_s: f64,
    pub(super) p50_us: f64,
    pub(super) p99_us: f64,
    /// The steps' times are means, so that they add up.
    pub(super) parse_us: Option<f64>,
    pub(super) entail_us: Option<f64>,
    pub(super) match_us: Option<f64>,
}

/// Memory that earlier work has freed would be used again unseen, so call this once in a process.
pub(crate) fn measure(
    input: &Input,
    name: &EngineName,
    threads: usize,
    schedule: Schedule,
) -> Result<Measurement, String> {
    let mut engine = name.start(input)?;
    let baseline = Memory::baseline(engine.process());
    let load = engine.load()?;
    let runner = Runner { input, engine: &*engine };
    // An engine may put off some of its building until it has an event.
    runner.run(0, &mut Desk::default())?;
    let memory = Memory::of(engine.process()).zip(baseline).map(|(now, baseline)| now.above(baseline));

    let mut answers = (*name != EngineName::Index).then(Vec::new);
    let (counts, mut round_time) = runner.first_round(schedule.time_limit, answers.as_mut())?;
    let mut repeats = Vec::new();
    for pass in 0..u64::from(schedule.warmup) + u64::from(schedule.repeats) {
        let rounds = schedule.min_time.div_duration_f64(round_time).ceil().clamp(1.0, 1e6) as u32;
        let (repeat, elapsed) = runner.repeat(&counts, rounds as usize, threads)?;
        round_time = (elapsed / rounds).max(Duration::from_nanos(1));
        if pass >= schedule.warmup.into() {
            repeats.push(repeat);
        }
    }
    let delegated = engine.delegated();
    drop(engine);
    let verdict = answers.map(|answers| verify(input, &answers)).transpose()?;
    Ok(Measurement { load, memory, counts, repeats, verdict, delegated })
}

struct Runner<'a> {
    input: &'a Input,
    engine: &'a dyn Engine,
}

/// What one thread saw in one repeat.
struct Lap {
    start: Instant,
    end: Instant,
    latencies: Vec<Duration>,
    steps: [Option<Duration>; 3],
}

impl Runner<'_> {
    fn run(&self, event: usize, desk: &mut Desk) -> Result<Timing, String> {
        self.engine.run(event, desk).map_err(|cause| format!("{}: {cause}", self.input.events[event].name))
    }

    /// Settles which events are measured, and what they match.
    fn first_round(
        &self,
        time_limit: Duration,
        mut answers: Option<&mut Vec<Answer>>,
    ) -> Result<(Counts, Duration), String> {
        let mut counts = Counts { candidates: Some(0), ..Counts::default() };
        let (mut desk, mut spent) = (Desk::default(), Duration::from_nanos(1));
        while counts.events < self.input.events.len() && (counts.events == 0 || spent < time_limit) {
            spent += self.run(counts.events, &mut desk)?.total;
            counts.events += 1;
            counts.matches += desk.ids.len();
            counts.undecided += desk.undecided.len();
            counts.candidates = counts.candidates.zip(desk.candidates).map(|(a, b)| a.saturating_add(b));
            if let Some(answers) = &mut answers {
                answers.push(Answer::of(&desk));
            }
        }
        Ok((counts, spent))
    }

    /// Every thread goes round all the events, each from another one on.
    fn repeat(&self, counts: &Counts, rounds: usize, threads: usize) -> Result<(Repeat, Duration), String> {
        let gate = &Barrier::new(threads);
        let laps = thread::scope(|scope| {
            let spawn =
                |place| scope.spawn(move || self.lap(counts, rounds, counts.events * place / threads, gate));
            let others: Vec<_> = (1..threads).map(spawn).collect();
            let own = self.lap(counts, rounds, 0, gate);
            let others = others.into_iter().map(|thread| thread.join().map_err(|_| "a thread panicked")?);
            others.chain([own]).collect::<Result<Vec<_>, String>>()
        })?;
        let start = laps.iter().map(|lap| lap.start).fold(laps[0].start, Instant::min);
        let elapsed = laps.iter().map(|lap| lap.end).fold(start, Instant::max) - start;
        let mut latencies: Vec<_> = laps.iter().flat_map(|lap| &lap.latencies).copied().collect();
        latencies.sort_unstable();
        let count = latencies.len() as f64;
        let [parse_us, entail_us, match_us] = [0, 1, 2].map(|step| {
            laps.iter()
                .map(|lap| lap.steps[step].map(microseconds))
                .sum::<Option<f64>>()
                .map(|sum| sum / count)
        });
        let [p50_us, p99_us] = [50, 99].map(|percent| microseconds(percentile(&latencies, percent)));
        let events_per_s = count / elapsed.as_secs_f64().max(1e-9);
        Ok((Repeat { events_per_s, p50_us, p99_us, parse_us, entail_us, match_us }, elapsed))
    }

    fn lap(&self, counts: &Counts, rounds: usize, first: usize, gate: &Barrier) -> Result<Lap, String> {
        let (mut desk, mut latencies) = (Desk::default(), Vec::with_capacity(rounds * counts.events));
        let (mut steps, mut matches) = ([Some(Duration::ZERO); 3], 0);
        gate.wait();
        let start = Instant::now();
        for event in (0..counts.events).cycle().skip(first).take(rounds * counts.events) {
            let timing = self.run(event, &mut desk)?;
            latencies.push(timing.total);
            for (sum, step) in steps.iter_mut().zip(timing.steps) {
                *sum = sum.zip(step).map(|(sum, step)| sum.saturating_add(step));
            }
            matches += desk.ids.len();
        }
        if matches != rounds * counts.matches {
            return Err("the same events gave another number of matches when they came again".into());
        }
        Ok(Lap { start, end: Instant::now(), latencies, steps })
    }
}

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1000.0
}

/// By nearest rank.
fn percentile<T: Copy>(sorted: &[T], percent: usize) -> T {
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

#[test]
fn a_percentile_is_the_least_value_with_that_share_at_or_below_it() {
    let values: Vec<_> = (1..=200).collect();
    assert_eq!([50, 99].map(|percent| percentile(&values, percent)), [100, 198]);
    assert_eq!([50, 99].map(|percent| percentile(&[7], percent)), [7, 7]);
    assert_eq!([50, 99].map(|percent| percentile(&[1, 2, 3], percent)), [2, 3]);
}
