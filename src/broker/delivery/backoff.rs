//! How long to wait after a failed try.

use std::time::Duration;

use tokio::time::Instant;

/// A destination that asks for a longer wait gets this one.
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(24);

#[derive(Clone, Copy)]
pub(super) struct Policy {
    pub(super) min: Duration,
    pub(super) max: Duration,
}

/// A run of failed tries.
#[derive(Clone, Copy)]
pub(super) struct Backoff {
    pub(super) tries: u32,
    pub(super) next_try: Instant,
}

impl Policy {
    /// A try costs the mesh little, and a broker that is back should not wait for what was held.
    pub(super) const OF_THE_MESH: Self =
        Self { min: Duration::from_millis(250), max: Duration::from_secs(2) };

    pub(super) fn after_failure(self, earlier: Option<Backoff>, asked: Option<Duration>) -> Backoff {
        let tries = earlier.map_or(1, |earlier| earlier.tries.saturating_add(1));
        Backoff { tries, next_try: Instant::now() + self.wait(tries, asked, chance()) }
    }

    /// `chance` is from 0 to 1. It spreads the subscriptions of one destination, which all fail at once.
    pub(super) fn wait(self, tries: u32, asked: Option<Duration>, chance: f64) -> Duration {
        let doubled = self.min.saturating_mul(2_u32.saturating_pow(tries - 1));
        let longest = doubled.saturating_add(doubled / 4).min(self.max);
        let wait = longest.mul_f64(1.0 - 0.2 * chance).max(self.min);
        wait.max(asked.unwrap_or_default().min(LONGEST_RETRY_AFTER))
    }
}

pub(super) fn chance() -> f64 {
    f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_within_their_bounds_unless_a_longer_one_is_asked_for() {
        let policy = Policy { min: Duration::from_secs(1), max: Duration::from_secs(30) };
        let seconds = |tries, asked: Option<u64>, chance| {
            policy.wait(tries, asked.map(Duration::from_secs), chance).as_secs_f64()
        };
        let tries = [1, 2, 3, 5, 6, u32::MAX];
        assert_eq!(tries.map(|tries| seconds(tries, None, 1.0)), [1.0, 2.0, 4.0, 16.0, 24.0, 24.0]);
        assert_eq!(tries.map(|tries| seconds(tries, None, 0.0)), [1.25, 2.5, 5.0, 20.0, 30.0, 30.0]);
        assert_eq!([0, 120, u64::MAX].map(|asked| seconds(1, Some(asked), 1.0)), [1.0, 120.0, 86400.0]);
    }
}
