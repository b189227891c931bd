//! `triplewire mapping draft` and `check`: writing a mapping, with no broker.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::failure::print;
use super::library::{self, LibraryCommand};
use super::{Failure, inputs};
use crate::broker::library::Kind;
use crate::graph::topic::normalize_topic;
use crate::lift::{self, Checker, Document, Findings};

/// Of one file's errors, and of its warnings.
const MOST_SHOWN: usize = 10;

#[derive(clap::Subcommand)]
pub(super) enum MappingCommand {
    /// Write a new mapping's folder from an XML Schema, or from sample JSON, CSV or forms
    Draft(DraftArgs),
    /// Run a mapping on sample files, and show what goes wrong and what is left unmapped
    Check(CheckArgs),
    #[command(flatten)]
    Library(LibraryCommand),
}

#[derive(clap::Args)]
pub(super) struct DraftArgs {
    /// The folder to write, which gives the mapping its name; no file is overwritten
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Samples, or one .xsd file and perhaps XML samples that show its root elements; `-` is standard input
    #[arg(required = true, value_name = "FILES")]
    files: Vec<PathBuf>,
    /// The samples' media type [default: from the extension, else from the content]
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct CheckArgs {
    /// A mapping's folder, or a folder of such folders
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Files in XML, JSON, JSON Lines or CSV, or forms; `-` is standard input
    #[arg(required = true, value_name = "SAMPLES")]
    samples: Vec<PathBuf>,
    /// Fail on warnings and unmapped values too
    #[arg(long)]
    strict: bool,
    /// The topic that the samples count as published to
    #[arg(long, value_parser = normalize_topic, default_value = "/")]
    topic: String,
    /// The samples' media type [default: from the extension, else from the content]
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// The name of the mapping to use [default: the one that applies]
    #[arg(long, value_name = "NAME")]
    mapping: Option<String>,
}

pub(super) fn run(command: MappingCommand) -> Result<ExitCode, Failure> {
    match command {
        MappingCommand::Draft(args) => draft(&args),
        MappingCommand::Check(args) => check(&args),
        MappingCommand::Library(command) => library::run(Kind::Mapping, command),
    }
}

fn draft(args: &DraftArgs) -> Result<ExitCode, Failure> {
    if args.folder.is_file() {
        let path = args.folder.display();
        return Err(Failure::usage(format!(
            "{path} is a file; name the folder to write first, then the files"
        )));
    }
    let is_schema = |path: &&PathBuf| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("xsd"));
    let (schemas, samples): (Vec<_>, Vec<_>) = args.files.iter().partition(is_schema);
    if schemas.len() > 1 {
        return Err(Failure::usage(
            "give only the main schema; those that it includes and imports are found from it",
        ));
    }
    let mut contents = Vec::new();
    for path in samples {
        let name = path.to_string_lossy();
        let bytes = inputs::read(path).map_err(|cause| Failure::usage(format!("{name}: {cause}")))?;
        contents.push((name, bytes));
    }
    let documents = Vec::from_iter(contents.iter().map(|(name, bytes)| {
        Document::new(bytes).file_name(&**name).content_type(args.content_type.as_deref())
    }));
    let whole = std::path::absolute(&args.folder).map_err(Failure::usage)?;
    let name = whole.file_name().unwrap_or_default().to_string_lossy();
    let files =
        lift::draft(&name, schemas.first().map(|path| path.as_path()), &documents).map_err(Failure::usage)?;
    let files = Vec::from_iter(files.into_iter().map(|(path, bytes)| (args.folder.join(path), bytes)));
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(Failure::usage(format!("{} is there already, so nothing was written", path.display())));
    }
    for (path, bytes) in &files {
        create(path, bytes)
            .map_err(|error| Failure::runtime(format!("cannot write {}: {error}", path.display())))?;
    }
    print(&String::from_iter(files.iter().map(|(path, _)| format!("wrote {}\n", path.display()))))?;
    Ok(ExitCode::SUCCESS)
}

fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::File::create_new(path)?.write_all(bytes)
}

/// The values at one path that were left unmapped, in all files.
struct Unmapped {
    values: usize,
    files: usize,
    example: String,
}

fn check(args: &CheckArgs) -> Result<ExitCode, Failure> {
    let checker = Checker::load(&args.folder).map_err(Failure::usage)?;
    let (mut unmapped, mut failed, mut is_any_mapped) = (BTreeMap::new(), false, false);
    for path in &args.samples {
        let name = path.to_string_lossy();
        let findings = match inputs::read(path) {
            Ok(bytes) => checker.check(
                &Document::new(&bytes)
                    .file_name(&*name)
                    .content_type(args.content_type.as_deref())
                    .topic(&*args.topic)
                    .mapping(args.mapping.as_deref()),
            ),
            Err(cause) => Findings { errors: vec![cause], ..Findings::default() },
        };
        print(&verdict(&name, &findings))?;
        is_any_mapped |= findings.mapped > 0;
        failed |= findings.mappings.is_empty() || findings.untaken > 0 || !findings.errors.is_empty();
        failed |= args.strict && !(findings.warnings.is_empty() && findings.unmapped.is_empty());
        for (path, (values, example)) in findings.unmapped {
            let sum = unmapped.entry(path).or_insert(Unmapped { values: 0, files: 0, example });
            (sum.values, sum.files) = (sum.values + values, sum.files + 1);
        }
    }
    if !unmapped.is_empty() {
        print(&table(&unmapped))?;
    } else if is_any_mapped {
        print("\nNothing was left unmapped.\n")?;
    }
    Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn verdict(name: &str, findings: &Findings) -> String {
    let events = |count| if count == 1 { "1 event".to_owned() } else { format!("{count} events") };
    let names = Vec::from_iter(findings.mappings.iter().map(String::as_str)).join(" and ");
    let mut text = match (findings.mappings.is_empty(), findings.untaken) {
        (true, 0) if !findings.errors.is_empty() => format!("{name}: failed\n"),
        (true, _) => format!("{name}: no mapping applies; see [when]\n"),
        (false, 0) => format!("{name}: mapping {names}, {}\n", events(findings.mapped)),
        (false, untaken) => {
            format!("{name}: mapping {names}, {}; none applies to {untaken} more\n", events(findings.mapped))
        }
    };
    for (level, messages) in [("error", &findings.errors), ("warning", &findings.warnings)] {
        text.extend(messages.iter().take(MOST_SHOWN).map(|message| format!("  {level}: {message}\n")));
        if messages.len() > MOST_SHOWN {
            text += &format!("  {level}: and {} more\n", messages.len() - MOST_SHOWN);
        }
    }
    text
}

fn table(unmapped: &BTreeMap<String, Unmapped>) -> String {
    const WIDEST: usize = 72;
    let shown = |path: &str| {
        let escaped = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
        String::from_iter(path.chars().map(escaped))
    };
    let width = unmapped.keys().map(|path| shown(path).chars().count()).max().unwrap_or(0).clamp(4, WIDEST);
    let mut text = format!("\nLeft unmapped:\nvalues  files  {:width$}  example\n", "path");
    for (path, Unmapped { values, files, example }) in unmapped {
        text += &format!("{values:6}  {files:5}  {:width$}  {}\n", shown(path), lift::excerpt(example));
    }
    text
}
