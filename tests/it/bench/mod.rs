//! The command `bench`, through the binary. No test looks at how long anything took.

mod export;
#[cfg(unix)]
mod external;
mod files;
mod mesh;
mod sweeps;

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::program::{Run, command_in, folder};

/// One round of every event, however slow the machine.
const ONCE: &str = "--warmup 0 --repeats 1 --min-time 0 --time-limit 1e6";

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        Self(folder(files))
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Words are split at spaces, except between double quotes.
    fn run(&self, arguments: &str) -> Run {
        let words = arguments.split('"').enumerate().flat_map(|(place, part)| match place % 2 {
            0 => part.split_whitespace().collect(),
            _ => vec![part],
        });
        // Memory that is taken in pages of 2 MiB would blur the figures of small runs.
        command_in(&self.0).env("MIMALLOC_ALLOW_THP", "0").args(words).output().unwrap().into()
    }

    fn bench(&self, arguments: &str) -> Run {
        self.run(&format!("bench {arguments} {ONCE} --format json"))
    }
}

impl Run {
    #[track_caller]
    fn ok(self) -> Self {
        assert_eq!(self.status, 0, "{}", self.diagnostics);
        self
    }

    #[track_caller]
    fn fails(&self, status: i32, message: &str) {
        assert!(
            self.status == status && self.diagnostics.contains(message),
            "{}: {}",
            self.status,
            self.diagnostics
        );
    }

    /// One field of each result.
    fn column(&self, key: &str) -> Value {
        let report: Value = serde_json::from_str(&self.output).unwrap();
        report["results"].as_array().unwrap().iter().map(|result| result[key].clone()).collect()
    }
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
