//! A workload as files, with what any engine should make of it.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use serde_json::json;

use super::input::Subscriptions;
use super::verify::expected;
use super::{Axis, Input, Point, report};

/// The folder must be new or empty: these names are ones that a user's own files may well have.
pub(crate) fn export(input: &Input, point: &Point, folder: &Path) -> Result<(), String> {
    let entries = fs::create_dir_all(folder).and_then(|()| fs::read_dir(folder));
    if entries.map_err(|error| format!("{}: {error}", folder.display()))?.next().is_some() {
        return Err(format!("{} is not empty", folder.display()));
    }
    let write = |name: &str, pieces: &mut dyn Iterator<Item = Result<String, String>>| {
        let path = folder.join(name);
        let failure = |error| format!("cannot write {}: {error}", path.display());
        let mut file = BufWriter::new(File::create(&path).map_err(failure)?);
        for piece in pieces {
            file.write_all(piece?.as_bytes()).map_err(failure)?;
        }
        file.flush().map_err(failure)
    };

    let mut about = json!({"version": env!("CARGO_PKG_VERSION"), "workload": point.workload_name()});
    for &(axis, value) in point.values.iter().filter(|(axis, _)| *axis != Axis::Threads) {
        about[report::key(axis)] = report::number(value);
    }
    write("workload.json", &mut [Ok(format!("{about:#}\n"))].into_iter())?;
    write("ontology.ttl", &mut [Ok(input.ontology_text())].into_iter())?;
    let subscription = |number| Ok(input.subscription(number).to_json() + "\n");
    write("subscriptions.jsonl", &mut (0..input.count).map(subscription))?;
    if let Subscriptions::Generated(workload) = &input.subscriptions {
        let (name, end) = if workload.media_type() == "application/json" {
            ("events.jsonl", "\n")
        } else {
            ("events.nq", "")
        };
        write(name, &mut workload.events().map(|event| Ok(event + end)))?;
    }
    let entailed = |number| input.statements(number, &input.ontology, &format!("<urn:event:{number}>"));
    write("entailed.nq", &mut (0..input.events.len()).map(entailed))?;

    let ids = |numbers: &[u64]| numbers.iter().map(|&number| input.id(number)).collect::<Vec<_>>();
    let mut lines = expected(input)?.enumerate().map(|(number, answer)| {
        let answer = answer?;
        let mut line = json!({"event": number, "matches": ids(&answer.ids)});
        if matches!(input.subscriptions, Subscriptions::Listed(_)) {
            line["from"] = json!(input.events[number].name);
        }
        if !answer.undecided.is_empty() {
            line["undecided"] = json!(ids(&answer.undecided));
        }
        Ok(format!("{line}\n"))
    });
    write("expected.jsonl", &mut lines)
}
