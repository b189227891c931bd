//! Another program that takes lines and gives lines, and is ended if it keeps us waiting.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const LONGEST_LINE: u64 = 256 << 20;
/// How long a program has to end by itself once its input is closed.
const GRACE: Duration = Duration::from_secs(2);
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Program {
    // The fields drop in this order: the pipes close, and then the watcher is waited for.
    input: BufWriter<ChildStdin>,
    output: BufReader<ChildStdout>,
    watcher: Watcher,
    process: u32,
    patience: Duration,
}

/// A thread that owns the process. Pipes have no time-outs, and ending the process is what frees a reader.
struct Watcher {
    deadline: Arc<Mutex<Option<Instant>>>,
    /// Dropping the sender says that the work is over.
    thread: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Watcher {
    fn start(mut child: Child) -> Self {
        let deadline = Arc::new(Mutex::new(None::<Instant>));
        let ((working, over), watched) = (mpsc::channel::<()>(), deadline.clone());
        let thread = thread::spawn(move || {
            let is_late = || watched.lock().is_some_and(|deadline| Instant::now() > deadline);
            while !is_late() && over.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {}
            while !is_late() && matches!(child.try_wait(), Ok(None)) {
                thread::sleep(WATCH_INTERVAL / 10);
            }
            let _ = child.kill();
            let _ = child.wait();
        });
        Self { deadline, thread: Some((working, thread)) }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if let Some((working, thread)) = self.thread.take() {
            drop(working);
            let _ = thread.join();
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        *self.watcher.deadline.lock() = Some(Instant::now() + GRACE);
    }
}

impl Program {
    /// The command is split into words as a shell would, but no shell runs it.
    pub(super) fn start(command: &str, patience: Duration) -> Result<Self, String> {
        let words = shlex::split(command).ok_or("the command has a quote that is not closed")?;
        let (program, arguments) = words.split_first().ok_or("the command is empty")?;
        let child =
            Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.map_err(|error| format!("cannot start {program}: {error}"))?;
        Ok(Self {
            input: BufWriter::new(child.stdin.take().expect("it was piped")),
            output: BufReader::new(child.stdout.take().expect("it was piped")),
            process: child.id(),
            watcher: Watcher::start(child),
            patience,
        })
    }

    pub(super) fn process(&self) -> u32 {
        self.process
    }

    /// Sends a line that has no reply. It may wait in a buffer until one that has.
    pub(super) fn tell(&mut self, line: &str) -> Result<(), String> {
        self.watched(|program| writeln!(program.input, "{line}"))
    }

    pub(super) fn ask(&mut self, line: &str) -> Result<Vec<u8>, String> {
        self.watched(|program| {
            writeln!(program.input, "{line}")?;
            program.input.flush()?;
            let mut reply = Vec::new();
            match program.output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut reply)? {
                0 => Err(io::ErrorKind::BrokenPipe.into()),
                _ => Ok(reply),
            }
        })
    }

    fn watched<T>(&mut self, work: impl FnOnce(&mut Self) -> io::Result<T>) -> Result<T, String> {
        let start = Instant::now();
        *self.watcher.deadline.lock() = start.checked_add(self.patience);
        let outcome = work(self);
        *self.watcher.deadline.lock() = None;
        outcome.map_err(|error| match error.kind() {
            _ if start.elapsed() > self.patience => format!(
                "the program did not answer within {:?}; see that it flushes each reply, or raise --patience",
                self.patience
            ),
            io::ErrorKind::BrokenPipe => "the program ended before it answered".into(),
            _ => format!("cannot talk to the program: {error}"),
        })
    }
}
