//! The meshes that the flags ask for.

use crate::bench::Sweep;
use crate::bench::sweep::MOST_POINTS;
use crate::workload::{Kind, Parameter, Workload};

const MOST_BROKERS: f64 = 1e5;
const MOST_CHURN: f64 = 0.9;
/// Each one changes a summary at every broker, and one process works all of those out.
const MOST_NEWCOMERS: usize = 20;

pub(crate) struct Sweeps<'a> {
    pub(crate) seed: &'a Sweep,
    pub(crate) brokers: &'a Sweep,
    pub(crate) churn: &'a Sweep,
    pub(crate) subscriptions: usize,
    pub(crate) events: usize,
    pub(crate) match_rate: f64,
}

/// One run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setting {
    pub(crate) seed: u64,
    /// At the start.
    pub(super) brokers: usize,
    /// The share of them that die.
    pub(super) churn: f64,
    /// For each broker.
    pub(super) subscriptions: usize,
    pub(super) events: usize,
    pub(super) match_rate: f64,
}

impl Sweeps<'_> {
    /// Those of one seed are together. All are checked here, so that a long run cannot end on a bad flag.
    pub(crate) fn settings(&self) -> Result<Vec<Setting>, String> {
        let Self { seed, brokers, churn, subscriptions, events, match_rate } = *self;
        let check = |name: &str, Sweep(values): &Sweep, low: f64, high: f64, is_whole: bool| {
            let is_sound = |value: f64| (low..=high).contains(&value) && !(is_whole && value.fract() != 0.0);
            let number = if is_whole { "a whole number" } else { "a number" };
            match values.iter().find(|&&value| !is_sound(value)) {
                Some(value) => Err(format!("{name} must be {number} from {low} to {high}, not {value}")),
                None => Ok(()),
            }
        };
        check("seed", seed, 0.0, 1e15, true)?;
        check("brokers", brokers, 2.0, MOST_BROKERS, true)?;
        check("churn", churn, 0.0, MOST_CHURN, false)?;
        if seed.0.len().saturating_mul(brokers.0.len()).saturating_mul(churn.0.len()) > MOST_POINTS {
            return Err(format!("the sweeps have more than {MOST_POINTS} combinations"));
        }
        let mut settings = Vec::new();
        for seed in seed.0.iter().map(|&seed| seed as u64) {
            for brokers in brokers.0.iter().map(|&brokers| brokers as usize) {
                let setting =
                    |&churn: &f64| Setting { seed, brokers, churn, subscriptions, events, match_rate };
                settings.extend(churn.0.iter().map(setting));
            }
        }
        settings.iter().take(1).try_for_each(|setting| setting.workload().map(drop))?;
        Ok(settings)
    }
}

impl Setting {
    pub(super) fn workload(&self) -> Result<Workload, String> {
        let parameters = [(Parameter::Events, self.events as f64), (Parameter::MatchRate, self.match_rate)];
        Workload::new(Kind::Flat, self.seed, &parameters).map_err(|error| error.to_string())
    }

    /// At least one broker stays up.
    pub(super) fn deaths(&self) -> usize {
        ((self.brokers as f64 * self.churn).round() as usize).min(self.brokers - 1)
    }

    pub(super) fn deaths_for_good(&self) -> usize {
        self.deaths().div_ceil(10)
    }

    pub(super) fn newcomers(&self) -> usize {
        self.deaths_for_good().min(MOST_NEWCOMERS)
    }

    pub(super) fn label(&self) -> String {
        format!("seed {} brokers {} churn {}", self.seed, self.brokers, self.churn)
    }
}
