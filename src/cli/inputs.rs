//! Files of events: reading them on all cores, and printing what a command makes of each in order.

use std::fmt::Display;
use std::io::{self, Read, Write};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use clap::builder::{PathBufValueParser, TypedValueParser};

use super::failure::{Failure, diagnostic};
use super::ordered::{in_order, thread_count};
use super::progress::Progress;
use crate::broker::Settings;
use crate::graph::topic::normalize_topic;
use crate::lift::{Batch, Document, Event, Mappings};
use crate::rules::trial::Bounds;

/// A file of this size is shared among the threads. Smaller ones go to a thread each.
const LARGE_FILE: u64 = 256 << 10;
const EVENTS_IN_A_PIECE: usize = 256;

#[derive(clap::Args)]
pub(super) struct InputArgs {
    /// Files of events in XML, JSON, JSON Lines, CSV or RDF; `-` is standard input, and /TOPIC=FILE gives one its own topic
    #[arg(required = true, value_name = "EVENTS", value_parser = PathBufValueParser::new().try_map(Source::parse))]
    events: Vec<Source>,
    #[command(flatten)]
    reading: ReadingArgs,
    /// The number of threads [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

#[derive(clap::Args)]
pub(super) struct ReadingArgs {
    /// The topic that the events count as published to [default: /]
    #[arg(long, value_parser = normalize_topic)]
    pub(super) topic: Option<String>,
    /// The events' media type [default: from the extension, else from the content]
    #[arg(long, value_name = "TYPE")]
    pub(super) content_type: Option<String>,
    /// The name of the mapping to use [default: the one that applies]
    #[arg(long, value_name = "NAME")]
    pub(super) mapping: Option<String>,
}

#[derive(Clone)]
struct Source {
    path: PathBuf,
    topic: Option<String>,
}

impl Source {
    /// A file that has the whole name comes first.
    fn parse(given: PathBuf) -> Result<Self, String> {
        let parts = given.to_str().filter(|text| text.starts_with('/')).and_then(|text| text.split_once('='));
        match parts.filter(|_| !given.exists()) {
            Some((topic, path)) => Ok(Self { path: path.into(), topic: Some(normalize_topic(topic)?) }),
            None => Ok(Self { path: given, topic: None }),
        }
    }
}

/// Which event of which file.
pub(super) struct Place<'a> {
    /// The file as it was named, with `#` and the event's number from 1 if the file holds many.
    pub(super) name: &'a str,
    /// The numbers of the file and of the event in it, unless it is the only event of all.
    pub(super) among_many: Option<(usize, usize)>,
}

/// What some events gave.
#[derive(Default)]
pub(super) struct Report {
    pub(super) output: Vec<u8>,
    pub(super) failed: bool,
    diagnostics: Vec<(&'static str, String)>,
    bytes_done: u64,
}

impl Report {
    pub(super) fn diagnostic(&mut self, level: &'static str, name: &str, message: impl Display) {
        self.diagnostics.push((level, format!("{name}: {message}")));
    }
}

/// What a command does with each event.
pub(super) trait Handler: Sync {
    /// Memory that each thread keeps.
    type State: Default;

    fn event(
        &self,
        state: &mut Self::State,
        place: &Place<'_>,
        event: &mut Event,
        report: &mut Report,
    ) -> Result<(), String>;

    /// Tells of a file or event that could not be read.
    fn error(&self, name: &str, cause: &str, report: &mut Report);

    /// Whether it must get the events one at a time, in their order.
    fn is_ordered(&self) -> bool {
        false
    }

    /// After the last event it is called until it says that it has no more to tell.
    fn conclude(&self, _report: &mut Report) -> bool {
        false
    }
}

impl InputArgs {
    pub(super) fn threads(&self) -> usize {
        thread_count(self.threads)
    }

    pub(super) fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    pub(super) fn names_a_topic(&self) -> bool {
        self.reading.topic.is_some() || self.events.iter().any(|source| source.topic.is_some())
    }

    pub(super) fn reads_standard_input(&self) -> bool {
        self.events.iter().any(|source| is_standard_input(&source.path))
    }

    /// Gives every event to `handler`. The status is 1 if any failed.
    pub(super) fn each_event(
        &self,
        mappings: &Mappings,
        handler: &impl Handler,
    ) -> Result<ExitCode, Failure> {
        let size = |Source { path, .. }: &Source| match path.metadata() {
            Ok(file) if file.is_file() && !is_standard_input(path) => file.len(),
            _ => LARGE_FILE,
        };
        let sizes: Vec<u64> = self.events.iter().map(size).collect();
        let mut printer = Printer { progress: Progress::new("Events", sizes.iter().sum()), failed: false };
        let threads = if handler.is_ordered() { 1 } else { self.threads() };
        let run = Run { args: self, mappings, handler, threads, sizes: &sizes, time: SystemTime::now() };
        let mut first = 0;
        for group in sizes.chunk_by(|a, b| *a.max(b) < LARGE_FILE) {
            if group.len() == 1 {
                run.one_file(first, &mut printer)?;
            } else {
                let work = |state: &mut _, files: Range<usize>| run.whole_file(state, first + files.start);
                in_order(threads, group.len(), 1, work, |report| printer.print(report))?;
            }
            first += group.len();
        }
        let mut report = Report::default();
        while handler.conclude(&mut report) {
            printer.print(std::mem::take(&mut report))?;
        }
        Ok(if printer.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

struct Printer {
    progress: Progress,
    failed: bool,
}

impl Printer {
    fn print(&mut self, report: Report) -> Result<(), Failure> {
        self.failed |= report.failed;
        self.progress.advance(report.bytes_done);
        self.progress.suspend(|| {
            report.diagnostics.iter().for_each(|(level, message)| diagnostic(level, message));
            let mut output = io::stdout().lock();
            output.write_all(&report.output).and_then(|()| output.flush()).map_err(Failure::output)
        })
    }
}

struct Run<'a, H> {
    args: &'a InputArgs,
    mappings: &'a Mappings,
    handler: &'a H,
    threads: usize,
    sizes: &'a [u64],
    time: SystemTime,
}

impl<H: Handler> Run<'_, H> {
    /// Shares one file's events among the threads.
    fn one_file(&self, file: usize, printer: &mut Printer) -> Result<(), Failure> {
        let mut unread = Report::default();
        let outcome = self.with_batch(file, &mut unread, |batch, opening| {
            printer.print(std::mem::take(opening))?;
            let work = |state: &mut _, events: Range<usize>| {
                let bytes_done = self.sizes[file] * events.len() as u64 / batch.len() as u64;
                let mut report = Report { bytes_done, ..Report::default() };
                self.events(state, file, batch, events, &mut report);
                report
            };
            in_order(self.threads, batch.len(), EVENTS_IN_A_PIECE, work, |report| printer.print(report))
        });
        outcome.unwrap_or_else(|| printer.print(unread))
    }

    fn whole_file(&self, state: &mut (Event, H::State), file: usize) -> Report {
        let mut report = Report { bytes_done: self.sizes[file], ..Report::default() };
        self.with_batch(file, &mut report, |batch, report| {
            self.events(state, file, batch, 0..batch.len(), report)
        });
        report
    }

    /// Reads a file and hands it to `work`, or reports why it cannot.
    fn with_batch<T>(
        &self,
        file: usize,
        report: &mut Report,
        work: impl FnOnce(&Batch<'_>, &mut Report) -> T,
    ) -> Option<T> {
        let Source { path, topic } = &self.args.events[file];
        let name = path.to_string_lossy();
        let outcome = read(path).and_then(|bytes| {
            let document = Document::new(&bytes)
                .file_name(&*name)
                .content_type(self.args.reading.content_type.as_deref())
                .topic(topic.as_deref().or(self.args.reading.topic.as_deref()).unwrap_or("/"))
                .mapping(self.args.reading.mapping.as_deref())
                .time(self.time);
            let batch = self.mappings.read(&document).map_err(|error| error.to_string())?;
            batch.warnings().iter().for_each(|warning| report.diagnostic("warning", &name, warning));
            Ok(work(&batch, report))
        });
        outcome.map_err(|cause| self.fail(&name, &cause, report)).ok()
    }

    fn events(
        &self,
        (event, state): &mut (Event, H::State),
        file: usize,
        batch: &Batch<'_>,
        events: Range<usize>,
        report: &mut Report,
    ) {
        let path = self.args.events[file].path.to_string_lossy();
        let is_alone = self.args.events.len() == 1 && batch.len() == 1;
        for index in events {
            let name = if batch.is_split() { format!("{path}#{}", index + 1).into() } else { path.clone() };
            let place = Place { name: &name, among_many: (!is_alone).then_some((file + 1, index + 1)) };
            let outcome = batch.lift(index, event).map_err(|error| error.to_string()).and_then(|()| {
                event.warnings().iter().for_each(|warning| report.diagnostic("warning", &name, warning));
                self.handler.event(state, &place, event, report)
            });
            if let Err(cause) = outcome {
                self.fail(&name, &cause, report);
            }
        }
    }

    fn fail(&self, name: &str, cause: &str, report: &mut Report) {
        report.failed = true;
        self.handler.error(name, cause, report);
    }
}

/// A broker's default limits, and those of a trial itself.
pub(super) fn trial_bounds() -> Bounds {
    Settings::default().trial_bounds(100_000, 1 << 30)
}

pub(super) fn is_standard_input(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// The bytes of a file, or of standard input for `-`.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let outcome = match is_standard_input(path) {
        true => io::stdin().lock().read_to_end(&mut bytes).map(|_| bytes),
        false => std::fs::read(path),
    };
    outcome.map_err(|error| format!("cannot read the file: {error}"))
}
