//! The commands of the `triplewire` program.

mod failure;
mod inputs;
mod knowledge;
mod lift;
mod matching;
mod ordered;
mod progress;
mod subscriptions;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use failure::Failure;

/// A publish/subscribe broker that matches XML, JSON and RDF events by meaning.
#[derive(Parser)]
#[command(name = "triplewire", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Match files of events against a file of subscriptions, with no broker
    Match(matching::MatchArgs),
    /// Print the graph that patterns will see of each event
    Lift(lift::LiftArgs),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Match(args) => matching::run(args),
        Command::Lift(args) => lift::run(args),
    };
    outcome.unwrap_or_else(Failure::report)
}
