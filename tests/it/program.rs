//! Running the binary to its end, in a folder of files.

use std::fs;
use std::process::{Command, Output};

use tempfile::TempDir;

pub struct Run {
    pub status: i32,
    pub output: String,
    pub diagnostics: String,
}

impl From<Output> for Run {
    fn from(ended: Output) -> Self {
        let [output, diagnostics] =
            [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: ended.status.code().unwrap(), output, diagnostics }
    }
}

pub fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

pub fn command_in(folder: &TempDir) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_triplewire"));
    command.current_dir(folder);
    command
}
