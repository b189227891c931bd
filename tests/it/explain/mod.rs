//! `triplewire explain` and its routes, through the binary.

mod command;
mod matches;
mod misses;
mod outlines;
mod random;
mod routes;

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::service::harness::PROGRAM;

struct Folder(TempDir);

struct Run {
    status: i32,
    output: String,
    diagnostics: String,
}

impl Folder {
    fn new(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Self(folder)
    }

    fn run(&self, arguments: &[&str]) -> Run {
        let ended = Command::new(PROGRAM).current_dir(&self.0).args(arguments).output().unwrap();
        let [output, diagnostics] =
            [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { status: ended.status.code().unwrap(), output, diagnostics }
    }

    /// The lines that `explain --format json` prints.
    #[track_caller]
    fn explain(&self, arguments: &[&str]) -> Vec<Value> {
        let run = self.run(&[&["explain", "--format", "json"], arguments].concat());
        assert_eq!(run.status, 0, "{}", run.diagnostics);
        run.output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// A file of subscriptions, whose ids are their numbers from 0.
fn subscriptions(queries: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let line = |(id, query): (usize, _)| serde_json::json!({"id": id.to_string(), "sparql": AsRef::<str>::as_ref(&query)});
    queries.into_iter().enumerate().map(|entry| format!("{}\n", line(entry))).collect()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn texts<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    items(list).iter().map(|item| item[key].as_str().unwrap()).collect()
}
