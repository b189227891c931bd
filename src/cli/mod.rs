//! The commands of the `triplewire` program.

mod backup;
mod bench;
mod client;
mod completions;
mod credentials;
mod demo;
mod drafting;
mod explain;
mod failure;
mod inputs;
mod knowledge;
mod library;
mod lift;
mod line_blocks;
mod logging;
mod matching;
mod migrate;
mod ordered;
mod progress;
mod publish;
mod runtime;
mod serve;
mod stopped;
mod subscribe;
mod subscriptions;
mod users;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use failure::Failure;

use crate::broker::library::Kind;

/// A publish/subscribe broker that matches XML, JSON and RDF events by meaning.
#[derive(Parser)]
#[command(name = "triplewire", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a broker, publish sample events in several formats, and show who got what
    Demo(demo::DemoArgs),
    /// Run the broker
    Serve(serve::ServeArgs),
    /// Publish files of events to a broker
    Pub(publish::PubArgs),
    /// Subscribe at a broker, and print each notification as a line of JSON
    Sub(subscribe::SubArgs),
    /// Put, get, list or delete a broker's ontologies
    #[command(subcommand)]
    Ontology(library::LibraryCommand),
    /// Draft and check mappings; put, get, list or delete a broker's
    #[command(subcommand)]
    Mapping(drafting::MappingCommand),
    /// Add, change and delete a broker's users
    #[command(subcommand)]
    User(users::UserCommand),
    /// Make and revoke the tokens that users sign in with
    #[command(subcommand)]
    Token(users::TokenCommand),
    /// Copy a broker's store into a new folder, while it runs
    Backup(backup::BackupArgs),
    /// Read all of a data folder or a backup, and report any damage
    Check(backup::CheckArgs),
    /// Move a stopped broker's data, or a backup, into a new cluster on NATS
    Migrate(migrate::MigrateArgs),
    /// Match files of events against a file of subscriptions, with no broker
    Match(matching::MatchArgs),
    /// Print the graph that patterns will see of each event
    Lift(lift::LiftArgs),
    /// Say why an event matches a subscription or misses it, or what the index makes of one
    Explain(explain::ExplainArgs),
    /// Measure matching on seeded workloads or on your own files
    Bench(Box<bench::BenchArgs>),
    /// Print the script that completes these commands in a shell
    Completions(completions::CompletionsArgs),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Demo(args) => demo::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Pub(args) => publish::run(args),
        Command::Sub(args) => subscribe::run(args),
        Command::Ontology(command) => library::run(Kind::Ontology, command),
        Command::Mapping(command) => drafting::run(command),
        Command::User(command) => users::user(command),
        Command::Token(command) => users::token(command),
        Command::Backup(args) => backup::backup(args),
        Command::Check(args) => backup::check(args),
        Command::Migrate(args) => migrate::run(args),
        Command::Match(args) => matching::run(args),
        Command::Lift(args) => lift::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Bench(args) => bench::run(*args),
        Command::Completions(args) => completions::run(&args, Arguments::command()),
    };
    outcome.unwrap_or_else(Failure::report)
}
