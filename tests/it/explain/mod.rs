//! `triplewire explain` and its routes, through the binary.

mod command;
mod matches;
mod misses;
mod outlines;
mod random;
mod routes;

use serde_json::Value;
use tempfile::TempDir;

use crate::program::{Run, command_in, folder};

struct Folder(TempDir);

impl Folder {
    fn new(files: &[(&str, &str)]) -> Self {
        Self(folder(files))
    }

    fn run(&self, arguments: &[&str]) -> Run {
        command_in(&self.0).args(arguments).output().unwrap().into()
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
