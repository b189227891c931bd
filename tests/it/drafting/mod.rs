//! Drafting mappings, checking them against samples, and mappings that are a schema alone.

mod checking;
mod samples;
mod schemas;

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use triplewire::{Answer, Document, Event, Mappings, Matcher, Ontology, Subscription};

use crate::program::{Run, command_in};
use crate::service::harness::in_repository;

/// As `program::folder`, for paths with folders in them.
fn tree(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (path, text) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn mapping(folder: &TempDir, arguments: &[&str]) -> Run {
    command_in(folder).arg("mapping").args(arguments).output().unwrap().into()
}

#[track_caller]
fn assert_ends(run: &Run, status: i32, parts: &[&str]) {
    let said = format!("{}{}", run.output, run.diagnostics);
    assert_eq!(run.status, status, "{said}");
    parts.iter().for_each(|part| assert!(said.contains(part), "no {part:?} in {said}"));
}

fn events(mapping: &Path, text: &str) -> Vec<Event> {
    let mappings = Mappings::builder().builtin(false).folder(mapping).unwrap().build().unwrap();
    let batch = mappings.read(&Document::new(text)).unwrap();
    let lift = |index| {
        let mut event = Event::default();
        batch.lift(index, &mut event).unwrap();
        assert!(event.mapping().is_some(), "no mapping took {text}");
        event
    };
    (0..batch.len()).map(lift).collect()
}

/// The values at the end of a path from `tw:this`, each with its datatype, sorted.
fn typed(event: &mut Event, path: &str) -> String {
    let query = format!(
        "PREFIX s: <urn:ship#> PREFIX p: <urn:party#> SELECT ?v {{ tw:this {path} ?x FILTER(!isBlank(?x)) \
         BIND(CONCAT(STR(?x), ' ', IF(isIRI(?x), 'iri', STRAFTER(STR(DATATYPE(?x)), '#'))) AS ?v) }}"
    );
    let pattern = Subscription::sparql(query).pattern().unwrap();
    let Answer::Rows(rows) = Matcher::new(Ontology::default()).answer(&pattern, event).unwrap() else {
        panic!("a SELECT gives rows");
    };
    let mut values = Vec::from_iter((0..rows.len()).map(|row| rows.value(row, "v").unwrap().to_owned()));
    values.sort();
    values.join(", ")
}
