//! The engines that can be measured, behind one trait.

mod backtracking;
mod external;
mod goals;
mod own;
mod program;

use std::fmt;
use std::time::Duration;

pub(super) use own::Own;

use super::Input;
use crate::lift::Event;
use crate::matcher::{self, Matches};

/// An engine, as the command line names it.
#[derive(Clone, PartialEq)]
pub(crate) enum EngineName {
    Index,
    Reference,
    Backtracking,
    /// A command line, and how long the program may keep us waiting.
    External {
        command: String,
        patience: Duration,
    },
}

impl EngineName {
    pub(super) fn start<'a>(&self, input: &'a Input) -> Result<Box<dyn Engine + 'a>, String> {
        Ok(match self {
            Self::Index => Box::new(Own::matcher(input, matcher::Engine::Index)),
            Self::Reference => Box::new(Own::matcher(input, matcher::Engine::Reference)),
            Self::Backtracking => Box::new(Own::backtracking(input)),
            Self::External { command, patience } => {
                Box::new(external::External::start(command, *patience, input)?)
            }
        })
    }
}

impl fmt::Display for EngineName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Index => "index",
            Self::Reference => "reference",
            Self::Backtracking => "backtracking",
            Self::External { command, .. } => command,
        })
    }
}

/// An engine at work on one [`Input`].
pub(super) trait Engine: Sync {
    /// The process whose memory holds the subscriptions.
    fn process(&self) -> u32;

    /// Takes in all the subscriptions, and says how long that took.
    fn load(&mut self) -> Result<Duration, String>;

    /// Takes an event from its bytes to its matches, which it leaves in `desk`.
    fn run(&self, event: usize, desk: &mut Desk) -> Result<Timing, String>;

    /// How many subscriptions it leaves to the reference engine.
    fn delegated(&self) -> usize {
        0
    }
}

/// The memory that one thread keeps, with the last event's answer.
#[derive(Default)]
pub(super) struct Desk {
    event: Event,
    matches: Matches,
    pub(super) ids: Vec<u64>,
    /// The subscriptions that neither matched nor missed.
    pub(super) undecided: Vec<u64>,
    /// How many subscriptions were looked at, if the engine tells.
    pub(super) candidates: Option<usize>,
}

pub(super) struct Timing {
    pub(super) total: Duration,
    /// To parse, to entail and to match, if the engine tells.
    pub(super) steps: [Option<Duration>; 3],
}
