//! `triplewire bench mesh`: simulating meshes of many brokers.

use std::process::ExitCode;

use clap::value_parser;

use super::flags::Format;
use crate::bench::Sweep;
use crate::bench::mesh::{Population, Report, Sweeps, simulate};
use crate::cli::failure::{Failure, diagnostic, print};
use crate::cli::progress::Progress;

const SWEEPS: &str = "--brokers, --churn and --seed each take a value, a list (10,20,50) or a range (1..20, \
                      100..1e4x10). Every combination is simulated.";

#[derive(clap::Args)]
#[command(after_help = SWEEPS)]
pub(super) struct MeshArgs {
    /// The number of brokers
    #[arg(long, value_name = "N", default_value = "100,1000,10000")]
    brokers: Sweep,
    /// The share of the brokers that die within 20 seconds, from 0 to 0.9
    #[arg(long, value_name = "SHARE", default_value = "0,0.1")]
    churn: Sweep,
    /// The subscriptions of each broker
    #[arg(long, value_name = "N", default_value = "100", value_parser = value_parser!(u32).range(1..=100_000))]
    subscriptions: u32,
    /// The number of events
    #[arg(long, value_name = "N", default_value = "1000", value_parser = value_parser!(u32).range(1..=100_000))]
    events: u32,
    /// The share of the subscriptions that each event is made to match, from 0 to 1
    #[arg(long, value_name = "SHARE", default_value = "0")]
    match_rate: f64,
    /// The seed of the workload, the ids and the network
    #[arg(long, value_name = "N", default_value = "1")]
    seed: Sweep,
    /// How to print the results
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

pub(super) fn run(args: &MeshArgs) -> Result<ExitCode, Failure> {
    let sweeps = Sweeps {
        seed: &args.seed,
        brokers: &args.brokers,
        churn: &args.churn,
        subscriptions: args.subscriptions as usize,
        events: args.events as usize,
        match_rate: args.match_rate,
    };
    let settings = sweeps.settings().map_err(Failure::usage)?;
    let (mut report, mut progress) = (Report::default(), Progress::new("Simulating", settings.len() as u64));
    for settings in settings.chunk_by(|a, b| a.seed == b.seed) {
        let population = Population::new(settings).map_err(Failure::runtime)?;
        for &setting in settings {
            report.add(simulate(&population, setting));
            progress.advance(1);
        }
    }
    drop(progress);
    print(&match args.format {
        Format::Table => report.table(),
        Format::Csv => report.csv(),
        Format::Json => report.json(),
    })?;
    let faults = Vec::from_iter(report.faults());
    faults.iter().for_each(|fault| diagnostic("error", fault));
    Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
