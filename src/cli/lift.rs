//! `triplewire lift`: the graph that patterns will see.

use std::process::ExitCode;
use std::sync::Arc;

use super::failure::Failure;
use super::inputs::{Handler, InputArgs, Place, Report};
use super::knowledge::KnowledgeArgs;
use crate::graph::GraphName;
use crate::lift::{Event, Listing};

#[derive(clap::Args)]
pub(super) struct LiftArgs {
    /// Which of each event's graphs to print
    #[arg(long, value_enum, default_value = "default")]
    graph: Shown,
    /// The syntax of the output; where there are several events, each is a named graph
    #[arg(long, value_enum, default_value = "trig")]
    format: Syntax,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    knowledge: KnowledgeArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shown {
    /// What the event says, with its entailments
    Default,
    /// What the event says, without them
    Asserted,
    /// tw:source, the body's own structure
    Source,
    /// tw:envelope: topic, id, time and headers
    Envelope,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Syntax {
    /// TriG, which for one event is Turtle
    #[value(alias = "turtle")]
    Trig,
    /// N-Quads, which for one event is N-Triples
    #[value(alias = "ntriples")]
    Nquads,
}

pub(super) fn run(args: LiftArgs) -> Result<ExitCode, Failure> {
    let (ontology, mappings) = args.knowledge.load()?;
    let ontology = if matches!(args.graph, Shown::Asserted) { Arc::default() } else { ontology };
    let graph = match args.graph {
        Shown::Default | Shown::Asserted => GraphName::Default,
        Shown::Source => GraphName::Source,
        Shown::Envelope => GraphName::Envelope,
    };
    args.inputs
        .each_event(&mappings, &Listing { ontology, graph, is_line_based: args.format == Syntax::Nquads })
}

impl Handler for Listing {
    type State = ();

    fn event(
        &self,
        (): &mut (),
        place: &Place<'_>,
        event: &mut Event,
        report: &mut Report,
    ) -> Result<(), String> {
        self.write(event, place.name, place.among_many, &mut report.output).map_err(|error| error.to_string())
    }

    fn error(&self, name: &str, cause: &str, report: &mut Report) {
        report.diagnostic("error", name, cause);
    }
}
