//! The flags of `triplewire bench`, and what they come to with a preset's defaults.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, value_parser};

use super::mesh::MeshArgs;
use crate::bench::{Axis, EngineName, Files, Schedule, Sweep};
use crate::cli::inputs::ReadingArgs;
use crate::cli::knowledge::KnowledgeArgs;
use crate::workload::{Kind, Parameter};

const SWEEPS: &str = "Each parameter takes a value, a list (10,20,50) or a range (500..10000+500, 1000..1e6x10). \
                      Every combination is measured.";

#[derive(clap::Args)]
#[command(after_help = SWEEPS, args_conflicts_with_subcommands = true, disable_help_subcommand = true, group(
    ArgGroup::new("for_files")
        .args(["events_file", "topic", "content_type", "mapping", "ontology", "mappings", "no_builtin"])
        .multiple(true)
        .requires("subscriptions_file")
        .conflicts_with_all(["workloads", "preset"])
))]
pub(in crate::cli) struct BenchArgs {
    #[command(subcommand)]
    pub(super) simulation: Option<Simulation>,
    /// The workloads to generate [default: all four]
    #[arg(value_name = "WORKLOAD", value_delimiter = ',', value_parser = kind_parser())]
    workloads: Vec<Kind>,
    /// A ready-made experiment; other flags override its values
    #[arg(long, value_enum)]
    preset: Option<Preset>,
    /// The engines to measure [default: index]
    #[arg(long, value_enum, value_delimiter = ',')]
    engine: Vec<OwnEngine>,
    /// A program to measure as well, over the line protocol; may be repeated
    #[arg(long, value_name = "COMMAND")]
    external: Vec<String>,
    /// How to print the results
    #[arg(long, value_enum, default_value = "table")]
    pub(super) format: Format,
    /// Write SVG plots to this folder, with the results as CSV and JSON
    #[arg(long, value_name = "DIR")]
    pub(super) plot: Option<PathBuf>,
    /// Measure nothing, and write the workload with its entailed events and expected matches
    #[arg(long, value_name = "DIR", conflicts_with_all = ["engine", "external", "format", "plot", "threads"])]
    pub(super) export: Option<PathBuf>,
    /// Measure this row alone, and print it for the process that started this one
    #[arg(long, hide = true)]
    pub(super) row: Option<usize>,
    #[command(flatten, next_help_heading = "Parameters")]
    parameters: ParameterArgs,
    #[command(flatten, next_help_heading = "Timing")]
    timing: TimingArgs,
    #[command(flatten, next_help_heading = "Your own files")]
    files: FileArgs,
    #[command(flatten)]
    pub(super) knowledge: KnowledgeArgs,
}

#[derive(clap::Subcommand)]
pub(super) enum Simulation {
    /// Simulate meshes of many brokers, beside flooding and rendezvous trees
    Mesh(MeshArgs),
}

#[derive(clap::Args)]
struct ParameterArgs {
    /// The number of subscriptions [default: 10000, or all of a file's]
    #[arg(long, value_name = "N")]
    subscriptions: Option<Sweep>,
    /// The number of events [default: 1000, or all of the files']
    #[arg(long, value_name = "N")]
    events: Option<Sweep>,
    /// The vertices of an event (graphs)
    #[arg(long, value_name = "N")]
    event_vertices: Option<Sweep>,
    /// The arcs of an event (graphs), or its fields (exact, flat)
    #[arg(long, value_name = "N")]
    event_arcs: Option<Sweep>,
    /// The vertices of a pattern (graphs)
    #[arg(long, value_name = "N")]
    pattern_vertices: Option<Sweep>,
    /// The arcs of a pattern (graphs)
    #[arg(long, value_name = "N")]
    pattern_arcs: Option<Sweep>,
    /// The classes in the hierarchy (graphs, orders)
    #[arg(long, value_name = "N")]
    classes: Option<Sweep>,
    /// The properties that arcs have (graphs)
    #[arg(long, value_name = "N")]
    properties: Option<Sweep>,
    /// The depth of the hierarchy (graphs, orders)
    #[arg(long, value_name = "N")]
    depth: Option<Sweep>,
    /// The share of the subscriptions that each event is made to match, from 0 to 1
    #[arg(long, value_name = "SHARE")]
    match_rate: Option<Sweep>,
    /// The share of the subscriptions whose first half is one of 100 common stems, from 0 to 1
    #[arg(long, value_name = "SHARE")]
    overlap: Option<Sweep>,
    /// The exponent of Zipf's law for popular values; 0 is uniform
    #[arg(long, value_name = "EXPONENT")]
    skew: Option<Sweep>,
    /// The threads that match at once [default: 1]
    #[arg(long, value_name = "N")]
    threads: Option<Sweep>,
    /// The seed of the workload [default: 1]
    #[arg(long, value_name = "N")]
    seed: Option<Sweep>,
}

#[derive(clap::Args)]
struct TimingArgs {
    /// Repeats that are run first, and not counted
    #[arg(long, value_name = "N", default_value = "1")]
    warmup: u32,
    /// Repeats that are counted
    #[arg(long, value_name = "N", default_value = "5", value_parser = value_parser!(u32).range(1..))]
    repeats: u32,
    /// A repeat goes round the events for about this long, and at least once
    #[arg(long, value_name = "SECONDS", default_value = "0.2", value_parser = seconds)]
    min_time: Duration,
    /// A slow engine is measured on as many events as it gets through in this time
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = seconds)]
    time_limit: Duration,
    /// An external program is ended if a reply takes longer
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    patience: Duration,
}

#[derive(clap::Args)]
struct FileArgs {
    /// Subscriptions, one JSON object a line
    #[arg(long, value_name = "FILE", requires = "events_file", conflicts_with_all = ["workloads", "preset"])]
    subscriptions_file: Option<PathBuf>,
    /// Files of events in XML, JSON, JSON Lines, CSV or RDF
    #[arg(long, value_name = "FILE", num_args = 1..)]
    events_file: Vec<PathBuf>,
    #[command(flatten)]
    reading: ReadingArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Preset {
    /// Structure-only graphs, 500 to 10,000 subscriptions, the index beside backtracking
    Ops,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OwnEngine {
    /// The shared arc index
    Index,
    /// Each query in turn on a general SPARQL evaluator
    Reference,
    /// A plain depth-first search for each subscription
    Backtracking,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Table,
    Csv,
    Json,
}

fn kind_parser() -> impl TypedValueParser<Value = Kind> {
    let kind =
        |name: String| Kind::ALL.into_iter().find(|kind| kind.name() == name).ok_or("no such workload");
    PossibleValuesParser::new(Kind::ALL.map(Kind::name)).try_map(kind)
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or("expected a number of seconds")
}

fn each_once<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut kept, item| {
        if !kept.contains(&item) {
            kept.push(item);
        }
        kept
    })
}

impl BenchArgs {
    pub(super) fn kinds(&self) -> Vec<Kind> {
        match (&self.workloads[..], self.preset) {
            ([], Some(Preset::Ops)) => vec![Kind::Graphs],
            ([], None) => Kind::ALL.to_vec(),
            (kinds, _) => each_once(kinds.iter().copied()),
        }
    }

    pub(super) fn engines(&self) -> Vec<EngineName> {
        let own = match (&self.engine[..], self.preset) {
            ([], Some(Preset::Ops)) => &[OwnEngine::Index, OwnEngine::Backtracking][..],
            ([], None) => &[OwnEngine::Index],
            (engines, _) => engines,
        };
        let own = own.iter().map(|engine| match engine {
            OwnEngine::Index => EngineName::Index,
            OwnEngine::Reference => EngineName::Reference,
            OwnEngine::Backtracking => EngineName::Backtracking,
        });
        let patience = self.timing.patience;
        let external =
            self.external.iter().cloned().map(|command| EngineName::External { command, patience });
        each_once(own.chain(external))
    }

    pub(super) fn sweeps(&self) -> Vec<(Axis, Sweep)> {
        let given = &self.parameters;
        let preset = |axis| match (self.preset?, axis) {
            (Preset::Ops, Axis::Subscriptions) => "500,1000..10000+1000".parse().ok(),
            (Preset::Ops, Axis::Workload(Parameter::Events)) => "100".parse().ok(),
            (Preset::Ops, Axis::Workload(Parameter::MatchRate)) => "0.001".parse().ok(),
            _ => None,
        };
        let sweeps = [
            (Axis::Seed, &given.seed),
            (Axis::Workload(Parameter::Events), &given.events),
            (Axis::Workload(Parameter::EventVertices), &given.event_vertices),
            (Axis::Workload(Parameter::EventArcs), &given.event_arcs),
            (Axis::Workload(Parameter::PatternVertices), &given.pattern_vertices),
            (Axis::Workload(Parameter::PatternArcs), &given.pattern_arcs),
            (Axis::Workload(Parameter::Classes), &given.classes),
            (Axis::Workload(Parameter::Properties), &given.properties),
            (Axis::Workload(Parameter::Depth), &given.depth),
            (Axis::Workload(Parameter::MatchRate), &given.match_rate),
            (Axis::Workload(Parameter::Overlap), &given.overlap),
            (Axis::Workload(Parameter::Skew), &given.skew),
            (Axis::Subscriptions, &given.subscriptions),
            (Axis::Threads, &given.threads),
        ];
        sweeps
            .into_iter()
            .filter_map(|(axis, sweep)| Some((axis, sweep.clone().or_else(|| preset(axis))?)))
            .collect()
    }

    pub(super) fn schedule(&self) -> Schedule {
        let TimingArgs { warmup, repeats, min_time, time_limit, .. } = self.timing;
        Schedule { warmup, repeats, min_time, time_limit }
    }

    pub(super) fn files(&self) -> Option<Files<'_>> {
        let FileArgs { subscriptions_file, events_file, reading } = &self.files;
        let ReadingArgs { topic, content_type, mapping } = reading;
        Some(Files {
            subscriptions: subscriptions_file.as_deref()?,
            events: events_file,
            topic: topic.as_deref(),
            content_type: content_type.as_deref(),
            mapping: mapping.as_deref(),
        })
    }
}
