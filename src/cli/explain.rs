//! `triplewire explain`: why an event matches a subscription or misses it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;

use super::failure::{Failure, diagnostic};
use super::inputs::{self, Handler, InputArgs, Place, Report, is_standard_input};
use super::knowledge::KnowledgeArgs;
use super::line_blocks::LineBlocks;
use super::subscriptions;
use crate::lift::Event;
use crate::matcher::{Explainer, Outline};
use crate::pattern::{Pattern, Subscription};

/// The most subscriptions of a file that are explained when none is chosen.
const MAX_UNCHOSEN: usize = 100;
const BYTES_IN_A_BLOCK: usize = 2 << 20;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("wanted").required(true),
    mut_arg("events", |events| events.required(false).help(
        "Files of events; `-` is standard input [default: explain the subscription by itself]"
    )),
)]
pub(super) struct ExplainArgs {
    /// A SPARQL ASK, SELECT or CONSTRUCT
    #[arg(long, group = "wanted", value_name = "QUERY")]
    sparql: Option<String>,
    /// A file that holds one
    #[arg(long, group = "wanted", value_name = "FILE")]
    sparql_file: Option<PathBuf>,
    /// A subscription's JSON object, or a file that holds one
    #[arg(long, group = "wanted", value_name = "JSON|FILE")]
    subscription: Option<String>,
    /// Subscriptions, one JSON object a line
    #[arg(long, group = "wanted", value_name = "FILE.jsonl")]
    subscriptions: Option<PathBuf>,
    /// Which of those to explain; may be repeated [default: all, up to 100]
    #[arg(long, conflicts_with_all = ["sparql", "sparql_file", "subscription"])]
    id: Vec<String>,
    /// The form of the output
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    knowledge: KnowledgeArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For people to read
    Text,
    /// One line for each event and subscription
    Json,
    /// The subscription's AND-OR tree, for Graphviz
    #[value(alias = "graphviz")]
    Dot,
}

struct Chosen {
    id: Option<String>,
    pattern: Pattern,
}

struct Subject {
    id: Option<String>,
    explainer: Explainer,
    outline: Outline,
}

impl Subject {
    fn name(&self) -> &str {
        self.id.as_deref().unwrap_or("the subscription")
    }
}

pub(super) fn run(args: ExplainArgs) -> Result<ExitCode, Failure> {
    let files = [
        args.sparql_file.as_deref(),
        args.subscription.as_deref().map(Path::new),
        args.subscriptions.as_deref(),
    ];
    if files.into_iter().flatten().any(is_standard_input) && args.inputs.reads_standard_input() {
        return Err(Failure::usage("standard input can hold the subscription or the events, not both"));
    }
    let chosen = args.chosen().map_err(Failure::usage)?;
    let (ontology, mappings) = args.knowledge.load()?;
    if args.inputs.has_events()
        && args.inputs.topic.is_none()
        && chosen.iter().any(|it| it.pattern.topic().is_some())
    {
        diagnostic(
            "warning",
            "a subscription names a topic, and the events' topic is /; set it with --topic",
        );
    }
    let subjects = chosen.into_iter().map(|Chosen { id, pattern }| {
        if args.inputs.has_events() {
            let name = id.as_ref().map(|id| format!("{id}: ")).unwrap_or_default();
            pattern
                .warnings()
                .iter()
                .for_each(|warning| diagnostic("warning", format_args!("{name}{warning}")));
        }
        let explainer = Explainer::new(ontology.clone(), pattern);
        Subject { id, outline: explainer.outline(), explainer }
    });
    let explaining = Explaining { subjects: subjects.collect(), format: args.format };
    if args.inputs.has_events() {
        return args.inputs.each_event(&mappings, &explaining);
    }
    for subject in &explaining.subjects {
        let output = match args.format {
            Format::Text => subject.outline.to_text(subject.name()),
            Format::Json => json_line(None, subject, &subject.outline),
            Format::Dot => subject.outline.to_dot(subject.name()),
        };
        io::stdout().write_all(output.as_bytes()).map_err(Failure::output)?;
    }
    Ok(ExitCode::SUCCESS)
}

impl ExplainArgs {
    fn chosen(&self) -> Result<Vec<Chosen>, String> {
        if let Some(path) = &self.subscriptions {
            return self.chosen_from(path);
        }
        let inline = self.subscription.as_ref().filter(|given| given.trim_start().starts_with('{'));
        let file = self
            .subscription
            .as_ref()
            .filter(|_| inline.is_none())
            .map(Path::new)
            .or(self.sparql_file.as_deref());
        let place = |cause: String| match file {
            Some(file) => format!("{}: {cause}", file.display()),
            None => cause,
        };
        let text = match file {
            Some(file) => encoding_rs::UTF_8.decode(&inputs::read(file).map_err(place)?).0.into_owned(),
            None => inline.or(self.sparql.as_ref()).cloned().unwrap_or_default(),
        };
        let subscription = match self.subscription {
            Some(_) => Subscription::from_json(text.as_bytes()),
            None => Ok(Subscription::sparql(text)),
        };
        let chosen =
            subscription.and_then(|it| Ok(Chosen { pattern: it.pattern()?, id: it.id().map(str::to_owned) }));
        Ok(vec![chosen.map_err(|error| place(error.to_string()))?])
    }

    /// Only the queries that are chosen are parsed. One with no id is named as `match` names it.
    fn chosen_from(&self, path: &Path) -> Result<Vec<Chosen>, String> {
        let name = path.display();
        let unreadable = |error| format!("{name}: cannot read the file: {error}");
        let mut blocks = LineBlocks::new(subscriptions::open(path).map_err(unreadable)?.0, BYTES_IN_A_BLOCK);
        let (mut chosen, mut lines) = (Vec::<Chosen>::new(), Vec::new());
        let mut nearest = vec![(0.0, String::new()); self.id.len()];
        while let Some(block) = blocks.next().map_err(unreadable)? {
            for (line, json) in block.lines {
                let on_line = |cause: &dyn ToString| format!("{name}, line {line}: {}", cause.to_string());
                let subscription =
                    Subscription::from_json(json.as_bytes()).map_err(|error| on_line(&error))?;
                let id = subscription.id().map_or_else(|| format!("{name}#{line}"), str::to_owned);
                for (wanted, nearest) in
                    self.id.iter().zip(&mut nearest).filter(|(_, nearest)| nearest.0 < 1.0)
                {
                    let likeness = strsim::jaro(wanted, &id);
                    if likeness > nearest.0 {
                        *nearest = (likeness, id.clone());
                    }
                }
                if !self.id.is_empty() && !self.id.contains(&id) {
                    continue;
                }
                if self.id.is_empty() && chosen.len() == MAX_UNCHOSEN {
                    return Err(format!(
                        "{name} holds more than {MAX_UNCHOSEN} subscriptions; choose with --id"
                    ));
                }
                if let Some(first) = chosen.iter().position(|other| other.id.as_ref() == Some(&id)) {
                    return Err(on_line(&format!("the id {id:?} is taken by line {}", lines[first])));
                }
                lines.push(line);
                chosen.push(Chosen {
                    id: Some(id),
                    pattern: subscription.pattern().map_err(|error| on_line(&error))?,
                });
            }
        }
        match self.id.iter().zip(nearest).find(|(wanted, (_, found))| *wanted != found) {
            Some((wanted, (likeness, found))) if likeness > 0.7 => {
                Err(format!("{name} has no subscription {wanted:?}; did you mean {found:?}?"))
            }
            Some((wanted, _)) => Err(format!("{name} has no subscription {wanted:?}")),
            None if chosen.is_empty() => Err(format!("{name} holds no subscription")),
            None => Ok(chosen),
        }
    }
}

struct Explaining {
    subjects: Vec<Subject>,
    format: Format,
}

impl Handler for Explaining {
    type State = ();

    fn event(
        &self,
        (): &mut (),
        place: &Place<'_>,
        event: &mut Event,
        report: &mut Report,
    ) -> Result<(), String> {
        for subject in &self.subjects {
            let explanation = subject.explainer.explain(event).map_err(|error| error.to_string())?;
            report.failed |= explanation.error.is_some();
            let output = match self.format {
                Format::Text => explanation.to_text(place.name, subject.name()),
                Format::Json => json_line(Some(place.name), subject, &explanation),
                Format::Dot => {
                    subject.outline.to_dot(&explanation.verdict.sentence(place.name, subject.name()))
                }
            };
            report.output.extend_from_slice(output.as_bytes());
        }
        Ok(())
    }

    fn error(&self, event: &str, error: &str, report: &mut Report) {
        match self.format {
            Format::Json => report
                .output
                .extend(format!("{}\n", serde_json::json!({"event": event, "error": error})).bytes()),
            Format::Text | Format::Dot => report.diagnostic("error", event, error),
        }
    }
}

fn json_line(event: Option<&str>, subject: &Subject, content: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Line<'a, T> {
        #[serde(skip_serializing_if = "Option::is_none")]
        event: Option<&'a str>,
        subscription: Option<&'a str>,
        #[serde(flatten)]
        content: T,
    }
    let line = Line { event, subscription: subject.id.as_deref(), content };
    serde_json::to_string(&line).expect("strings and lists of them can be written as JSON") + "\n"
}
