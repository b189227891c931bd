//! `triplewire bench`: measuring engines on generated workloads or on the user's files.
//!
//! Each row is measured in a process of its own, which is this program again with the same flags
//! and `--row`. So no row's memory, caches or crash can touch another's.

mod flags;
mod mesh;

use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

pub(super) use flags::BenchArgs;
use flags::{Format, Simulation};

use super::failure::{Failure, diagnostic, print};
use super::progress::Progress;
use crate::bench::{self, Axis, EngineName, Files, Input, Measurement, Origin, Point, Report, Row};

pub(super) fn run(args: BenchArgs) -> Result<ExitCode, Failure> {
    if let Some(Simulation::Mesh(args)) = &args.simulation {
        return mesh::run(args);
    }
    let own = args.files().map(|files| read(&args, &files, args.row.is_none())).transpose()?;
    let origins = match &own {
        // Parsing the subscriptions here would leave freed memory for the row's engine to use unseen.
        Some(input) if args.row.is_some() => vec![input.origin()],
        Some(input) => vec![input.check().map(|()| input.origin()).map_err(Failure::usage)?],
        None => args.kinds().into_iter().map(Origin::Generated).collect(),
    };
    let points = bench::points(&origins, &args.sweeps()).map_err(Failure::usage)?;
    if let Some(folder) = &args.export {
        return export(&args, &points, folder);
    }
    let engines = args.engines();
    let has_external = engines.iter().any(|engine| matches!(engine, EngineName::External { .. }));
    if has_external && points.iter().any(|point| point.count(Axis::Threads) > 1) {
        return Err(Failure::usage(
            "an external program is given one event at a time, so --threads must be 1",
        ));
    }
    let rows: Vec<_> = points.iter().flat_map(|point| engines.iter().map(move |it| (point, it))).collect();
    match args.row {
        Some(row) => {
            let &(point, engine) = rows.get(row).ok_or_else(|| Failure::usage("there is no such row"))?;
            let outcome = input(point, own).and_then(|input| {
                bench::measure(&input, engine, point.count(Axis::Threads), args.schedule())
            });
            print(&serde_json::to_string(&outcome).map_err(Failure::runtime)?).map(|()| ExitCode::SUCCESS)
        }
        None => {
            drop(own);
            measure_all(&args, &rows)
        }
    }
}

fn read(args: &BenchArgs, files: &Files<'_>, warns: bool) -> Result<Input, Failure> {
    let (ontology, mappings) = args.knowledge.load()?;
    let mut warn = |message| {
        if warns {
            diagnostic("warning", message);
        }
    };
    files.read(ontology, mappings, &mut warn).map_err(Failure::usage)
}

fn input(point: &Point, own: Option<Input>) -> Result<Input, String> {
    match point.origin {
        Origin::Generated(kind) => Input::generate(kind, point),
        Origin::Files { .. } => Ok(own.expect("such points are made only from files").cut_to(point)),
    }
}

/// Several points go to a folder each.
fn export(args: &BenchArgs, points: &[Point], folder: &Path) -> Result<ExitCode, Failure> {
    for point in points {
        let own = args.files().map(|files| read(args, &files, false)).transpose()?;
        let folder =
            if points.len() > 1 { folder.join(point.label().replace(' ', ",")) } else { folder.into() };
        input(point, own)
            .and_then(|input| bench::export(&input, point, &folder))
            .map_err(Failure::runtime)?;
        print(&format!("{}\n", folder.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A row that fails is told of and left out, and the others go on.
fn measure_all(args: &BenchArgs, rows: &[(&Point, &EngineName)]) -> Result<ExitCode, Failure> {
    if let Some(folder) = &args.plot {
        fs::create_dir_all(folder)
            .map_err(|error| Failure::usage(format!("{}: {error}", folder.display())))?;
    }
    if cfg!(debug_assertions) {
        diagnostic("warning", "this is a debug build, whose times say little; build with --release");
    }
    let command = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let mut report = Report { rows: Vec::new(), schedule: args.schedule(), command };
    let (mut progress, mut failed) = (Progress::new("Measuring", rows.len() as u64), false);
    for (number, &(point, engine)) in rows.iter().enumerate() {
        let row = measure_apart(number).map(|measurement| Row {
            point: point.clone(),
            engine: engine.clone(),
            measurement,
        });
        let tell = |level, text| {
            progress.suspend(|| diagnostic(level, format!("{}, {engine}: {text}", point.label())))
        };
        row.iter().flat_map(Row::caveats).for_each(|caveat| tell("warning", caveat));
        if let Some(fault) = row.as_ref().map_or_else(|cause| Some(cause.clone()), Row::disagreement) {
            tell("error", fault);
            failed = true;
        }
        report.rows.extend(row);
        progress.advance(1);
    }
    drop(progress);
    if !report.rows.is_empty() {
        let saved = args.plot.as_deref().map_or(Ok(()), |folder| save(&report, folder));
        print(&match args.format {
            Format::Table => report.table(),
            Format::Csv => report.csv(),
            Format::Json => report.json(),
        })?;
        saved.map_err(Failure::runtime)?;
    }
    Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn measure_apart(row: usize) -> Result<Measurement, String> {
    let ended = env::current_exe().and_then(|program| {
        let mut command = Command::new(program);
        command.args(["bench", "--row", &row.to_string()]).args(env::args_os().skip(2));
        command.stdin(Stdio::null()).stderr(Stdio::inherit()).output()
    });
    let ended = ended.map_err(|error| format!("cannot start a process to measure in: {error}"))?;
    serde_json::from_slice(&ended.stdout)
        .unwrap_or_else(|_| Err(format!("its process ended with {}", ended.status)))
}

fn save(report: &Report, folder: &Path) -> Result<(), String> {
    for (name, text) in [("results.csv", report.csv()), ("results.json", report.json())] {
        let path = folder.join(name);
        fs::write(&path, text).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    report.plot(folder)
}
