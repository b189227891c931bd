//! One worker, as its parent sees it.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, fmt};

use super::frames;
use super::messages::{GREETING, Request};
use super::serve::SUBCOMMAND;
use crate::lift::{LiftError, LiftErrorKind};

/// The program that is running, even if its file has been replaced or removed.
const THIS_PROGRAM: &str = "/proc/self/exe";
/// All of the environment that a worker gets: where the libraries are, and the zone of EXSLT's dates.
const KEPT_VARIABLES: [&str; 2] = ["LD_LIBRARY_PATH", "TZ"];
const START_TIME: Duration = Duration::from_secs(10);
/// A worker stops most late runs itself and says where they were, which is better than being killed.
const GRACE: Duration = Duration::from_millis(500);
/// What Rust's allocator, and the libraries' in a worker, print before they abort.
const OUT_OF_MEMORY: &str = "memory allocation of";

/// Why a worker is of no more use.
#[derive(Clone, Debug)]
pub(crate) enum Loss {
    Late(Duration),
    /// With the limit in bytes.
    OutOfMemory(usize),
    /// With how it ended, and what it printed.
    Crashed(String, String),
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Late(time) => {
                write!(f, "it ran longer than the XSLT time limit of {time:?} (`limits.xslt_time`)")
            }
            Self::OutOfMemory(bytes) => {
                write!(
                    f,
                    "it needed more than the XML memory limit of {} MiB (`workers.memory_bytes`)",
                    bytes >> 20
                )
            }
            Self::Crashed(status, _) => write!(f, "its worker process ended ({status})"),
        }
    }
}

impl From<Loss> for LiftError {
    fn from(loss: Loss) -> Self {
        let kind =
            if matches!(loss, Loss::Crashed(..)) { LiftErrorKind::Mapping } else { LiftErrorKind::Limit };
        Self::new(kind, format!("XML processing stopped: {loss}"))
    }
}

/// In bytes.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    /// What the cap counts. An allocator keeps addresses whose memory it has given back.
    pub(super) addresses: usize,
    pub(super) resident: usize,
}

pub(super) struct Process {
    child: Child,
    /// Its standard input, which carries the frames of both ways.
    channel: BufReader<Timed>,
    /// Its standard output. The worker ends when this closes, as it does however the parent ends.
    _lifeline: UnixStream,
    /// Its standard error.
    last_words: UnixStream,
    memory_bytes: usize,
    /// Its `statm`.
    sizes: Option<File>,
}

impl Process {
    pub(super) fn start(memory_bytes: usize) -> io::Result<Self> {
        let ((channel, stdin), (lifeline, stdout)) = (UnixStream::pair()?, UnixStream::pair()?);
        let (last_words, stderr) = UnixStream::pair()?;
        // It is read only after the worker's end, so a worker must not wait for room in it.
        stderr.set_nonblocking(true)?;
        last_words.set_nonblocking(true)?;
        let child = Command::new(THIS_PROGRAM)
            .arg0("triplewire")
            .args([SUBCOMMAND, &memory_bytes.to_string()])
            .env_clear()
            .envs(KEPT_VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?))))
            // glibc sets 64 MiB of addresses aside for each thread's heap, which the cap would count.
            .env("MALLOC_ARENA_MAX", "1")
            // And mimalloc a gibibyte before `main`, which the cap would miss. This is its least.
            .env("MIMALLOC_ARENA_RESERVE", "32MiB")
            // Huge pages would only round a small heap up.
            .env("MIMALLOC_ALLOW_THP", "0")
            // Out of reach of the terminal's Ctrl-C.
            .process_group(0)
            .stdin(OwnedFd::from(stdin))
            .stdout(OwnedFd::from(stdout))
            .stderr(OwnedFd::from(stderr))
            .spawn()?;
        let sizes = File::open(format!("/proc/{}/statm", child.id())).ok();
        let channel = BufReader::new(Timed { socket: channel, deadline: None });
        let mut process = Self { child, channel, _lifeline: lifeline, last_words, memory_bytes, sizes };
        match process.receive(START_TIME) {
            Ok(greeting) if greeting == GREETING => Ok(process),
            Ok(_) => Err(io::Error::other("what started is no worker")),
            Err(Loss::Crashed(status, words)) => Err(io::Error::other(format!("{status} {words}"))),
            Err(_) => Err(io::Error::other("it did not answer")),
        }
    }

    pub(super) fn send(&mut self, request: &Request<'_>, time: Duration) -> Result<(), Loss> {
        let (head, tail) = request.write();
        self.allow(time);
        let sent = frames::write(&mut BufWriter::new(self.channel.get_mut()), &head, tail);
        sent.map_err(|error| self.end(&error, time))
    }

    /// The next frame, which must come within `time`.
    pub(super) fn receive(&mut self, time: Duration) -> Result<Vec<u8>, Loss> {
        self.allow(time);
        frames::read(&mut self.channel, self.memory_bytes).map_err(|error| self.end(&error, time))
    }

    fn allow(&mut self, time: Duration) {
        self.channel.get_mut().deadline = Instant::now().checked_add(time.saturating_add(GRACE));
    }

    /// Makes sure of its end, and tells the cause.
    fn end(&mut self, error: &io::Error, time: Duration) -> Loss {
        let status = self.kill();
        if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut) {
            return Loss::Late(time);
        }
        let mut words = Vec::new();
        let _ = (&self.last_words).take(2048).read_to_end(&mut words);
        match String::from_utf8_lossy(&words).trim() {
            words if words.contains(OUT_OF_MEMORY) => Loss::OutOfMemory(self.memory_bytes),
            words => Loss::Crashed(status, words.to_owned()),
        }
    }

    /// Gives the way in which it ended, which is its own if it had ended already.
    pub(super) fn kill(&mut self) -> String {
        let _ = self.child.kill();
        self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }

    pub(super) fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub(super) fn footprint(&self) -> Footprint {
        let mut text = [0; 128];
        let length = self.sizes.as_ref().and_then(|file| file.read_at(&mut text, 0).ok()).unwrap_or(0);
        let mut pages = str::from_utf8(&text[..length]).unwrap_or_default().split(' ');
        let mut next = || pages.next().and_then(|pages| pages.parse().ok()).unwrap_or(0) * page_bytes();
        Footprint { addresses: next(), resident: next() }
    }
}

fn page_bytes() -> usize {
    #[cfg(target_os = "linux")]
    return super::confine::page_bytes();
    #[cfg(not(target_os = "linux"))]
    4096
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A socket on which all reads and writes together have one deadline.
struct Timed {
    socket: UnixStream,
    deadline: Option<Instant>,
}

impl Timed {
    /// Never zero, so that a parent that was held up itself still takes what has come.
    fn time_left(&self) -> Option<Duration> {
        let left = self.deadline?.saturating_duration_since(Instant::now());
        Some(left.max(Duration::from_micros(1)))
    }
}

impl Read for Timed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.set_read_timeout(self.time_left())?;
        self.socket.read(buffer)
    }
}

impl Write for Timed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.set_write_timeout(self.time_left())?;
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
