//! How a command ends when it cannot do its work.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

/// A message for standard error, and an exit status.
#[derive(Debug)]
pub(super) struct Failure {
    message: Option<String>,
    status: u8,
}

impl Failure {
    /// What the user gave is wrong: a flag, a subscription, an ontology or a mapping.
    pub(super) fn usage(message: impl Display) -> Self {
        Self { message: Some(message.to_string()), status: 2 }
    }

    /// The work itself failed.
    pub(super) fn runtime(message: impl Display) -> Self {
        Self { message: Some(message.to_string()), status: 1 }
    }

    /// Standard output failed. A reader that has seen enough, as `head` has, is no error.
    pub(super) fn output(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self { message: None, status: 0 },
            _ => Self::runtime(format!("cannot write the output: {error}")),
        }
    }

    pub(super) fn report(self) -> ExitCode {
        if let Some(message) = self.message {
            diagnostic("error", message);
        }
        ExitCode::from(self.status)
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub(super) fn diagnostic(level: &str, message: impl Display) {
    let _ = writeln!(io::stderr(), "{level}: {message}");
}

/// Writes to standard output. Unlike `print!`, it does not panic if that is closed.
pub(super) fn print(text: &str) -> Result<(), Failure> {
    let mut output = io::stdout().lock();
    output.write_all(text.as_bytes()).and_then(|()| output.flush()).map_err(Failure::output)
}
