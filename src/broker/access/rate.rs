//! A token bucket, for quotas and for slowing down guesses.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

#[derive(Clone, Copy)]
pub(super) struct Rate {
    pub(super) per_second: f64,
    /// How much may be taken at once after a pause.
    pub(super) burst: f64,
}

/// How much is taken and not yet earned back, and when that was so.
#[derive(Default)]
pub(super) struct Bucket(Mutex<Option<(f64, Instant)>>);

impl Bucket {
    /// Takes `count`, or says how long to wait. More than the burst is given on credit from a full
    /// bucket, or a large batch could never pass.
    pub(super) fn take(&self, rate: Rate, count: usize, now: Instant) -> Result<(), Duration> {
        let mut state = self.0.lock();
        let owed = owed(*state, rate, now);
        room(owed, rate, count)?;
        *state = Some((owed + count as f64, state.map_or(now, |(_, then)| then.max(now))));
        Ok(())
    }

    pub(super) fn give_back(&self, count: usize) {
        if let Some((owed, _)) = &mut *self.0.lock() {
            *owed -= count as f64;
        }
    }

    /// Whether one could be taken.
    pub(super) fn peek(&self, rate: Rate, now: Instant) -> Result<(), Duration> {
        room(owed(*self.0.lock(), rate, now), rate, 1)
    }
}

fn owed(state: Option<(f64, Instant)>, rate: Rate, now: Instant) -> f64 {
    state.map_or(0.0, |(owed, then)| {
        (owed - now.duration_since(then).as_secs_f64() * rate.per_second).max(0.0)
    })
}

fn room(owed: f64, rate: Rate, count: usize) -> Result<(), Duration> {
    match owed + (count as f64).min(rate.burst) - rate.burst {
        lacking if lacking > 0.0 => Err(Duration::from_secs_f64(lacking / rate.per_second)),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_batch_passes_once_and_is_paid_for() {
        let (bucket, rate, start) =
            (Bucket::default(), Rate { per_second: 10.0, burst: 10.0 }, Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        assert_eq!(bucket.take(rate, 5, at(0)), Ok(()));
        assert_eq!(bucket.take(rate, 50, at(0)), Err(Duration::from_millis(500)));
        assert_eq!(bucket.take(rate, 50, at(100)), Ok(()));
        assert_eq!(bucket.take(rate, 10, at(102)), Err(Duration::from_secs(3)));
        assert_eq!(bucket.take(rate, 10, at(105)), Ok(()));
        assert!(bucket.peek(rate, at(105)).is_err());
    }
}
