//! `triplewire match`: files of events against a file of subscriptions.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;

use super::failure::{Failure, diagnostic};
use super::inputs::{Handler, InputArgs, Place, Report, is_standard_input};
use super::knowledge::KnowledgeArgs;
use super::subscriptions::{self, Loaded};
use crate::lift::Event;
use crate::matcher::{Answer, Bindings, Engine, Matcher, Matches};

#[derive(clap::Args)]
pub(super) struct MatchArgs {
    /// Subscriptions, one JSON object a line
    #[arg(long, value_name = "FILE.jsonl")]
    subscriptions: PathBuf,
    /// How to match; the answers are the same
    #[arg(long, value_enum, default_value = "index")]
    engine: EngineName,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    knowledge: KnowledgeArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum EngineName {
    /// The shared arc index
    Index,
    /// Each query in turn on a general SPARQL evaluator
    Reference,
}

pub(super) fn run(args: MatchArgs) -> Result<ExitCode, Failure> {
    if is_standard_input(&args.subscriptions) && args.inputs.reads_standard_input() {
        return Err(Failure::usage("standard input can hold the subscriptions or the events, not both"));
    }
    let (ontology, mappings) = args.knowledge.load()?;
    let engine = match args.engine {
        EngineName::Index => Engine::Index,
        EngineName::Reference => Engine::Reference,
    };
    let matcher = Matcher::with_engine(ontology, engine);
    let loaded = subscriptions::load(&args.subscriptions, &matcher, args.inputs.threads())?;
    if loaded.names_topics && args.inputs.topic.is_none() {
        diagnostic(
            "warning",
            "some subscriptions name a topic, and the events' topic is /; set it with --topic",
        );
    }
    let matching = Matching { matcher, loaded };
    let status = args.inputs.each_event(&mappings, &matching);
    // The process is about to end, which frees a million subscriptions sooner than dropping them does.
    std::mem::forget(matching);
    status
}

struct Matching {
    matcher: Matcher,
    loaded: Loaded,
}

#[derive(Default, Serialize)]
struct Line<'a> {
    event: &'a str,
    matches: Vec<&'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    bindings: BTreeMap<&'a str, Bindings>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    graphs: BTreeMap<&'a str, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    errors: BTreeMap<&'a str, String>,
}

#[derive(Serialize)]
struct Unreadable<'a> {
    event: &'a str,
    error: &'a str,
}

impl Handler for Matching {
    type State = Matches;

    fn event(
        &self,
        matches: &mut Matches,
        place: &Place<'_>,
        event: &mut Event,
        report: &mut Report,
    ) -> Result<(), String> {
        self.matcher.matches(event, matches).map_err(|error| error.to_string())?;
        let mut line = Line { event: place.name, ..Line::default() };
        let mut numbers = matches.ids().to_vec();
        numbers.sort_unstable();
        for number in numbers {
            let id = self.loaded.id(number);
            line.matches.push(id);
            match self.loaded.answering(number).map(|pattern| self.matcher.answer(pattern, event)) {
                Some(Ok(Answer::Rows(rows))) => drop(line.bindings.insert(id, rows)),
                Some(Ok(Answer::Graph(graph))) => drop(line.graphs.insert(id, graph)),
                Some(Err(error)) => drop(line.errors.insert(id, error.to_string())),
                Some(Ok(Answer::Boolean(_))) | None => {}
            }
        }
        for (number, error) in matches.failures() {
            line.errors.insert(self.loaded.id(*number), error.to_string());
        }
        report.failed |= !line.errors.is_empty();
        write_line(&line, report);
        Ok(())
    }

    fn error(&self, event: &str, error: &str, report: &mut Report) {
        write_line(&Unreadable { event, error }, report);
    }
}

fn write_line(line: &impl Serialize, report: &mut Report) {
    serde_json::to_writer(&mut report.output, line).expect("strings and maps of them can be written as JSON");
    report.output.push(b'\n');
}
