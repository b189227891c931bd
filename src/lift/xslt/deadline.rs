//! Ends work in the libraries that runs past its time.
//!
//! They have no clock, but before each operation they compare a count with a limit. One thread watches
//! all runs, and lowers the limits of one that is late.

use std::ffi::c_ulong;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use parking_lot::{Condvar, Mutex};

use super::{Fault, FaultKind};

/// More than any machine does, so that the count ends a run only if the watching thread is starved.
const OPERATIONS_A_MICROSECOND: u128 = 1000;

const _: () = assert!(size_of::<c_ulong>() == size_of::<AtomicUsize>());

static WATCH: Mutex<Watch> = Mutex::new(Watch { runs: Vec::new(), wakes: None, has_thread: false });
static EARLIER_DEADLINE: Condvar = Condvar::new();

struct Watch {
    runs: Vec<Run>,
    /// When the thread will look next, unless it is told to.
    wakes: Option<Instant>,
    has_thread: bool,
}

/// One limit of a run. `within` takes it off the list before its memory is freed.
struct Run {
    deadline: Instant,
    limit: &'static AtomicUsize,
}

/// Runs `work`, whose operations are counted against `limits`, for about `time` at most.
///
/// # Safety
/// The limits stay valid until this returns, and no other run uses them.
pub(super) unsafe fn within<T, const N: usize>(
    time: Duration,
    limits: [*mut c_ulong; N],
    work: impl FnOnce() -> T,
) -> Result<T, Fault> {
    // SAFETY: the caller's promise, and `Watched` withdraws every copy of the references. C only reads
    // these aligned words, so it sees the old limit or the new one.
    let limits = limits.map(|limit| unsafe { AtomicUsize::from_ptr(limit.cast()) });
    let operations = (time.as_micros() * OPERATIONS_A_MICROSECOND).clamp(2, usize::MAX as u128 / 2);
    limits.iter().for_each(|limit| limit.store(operations as usize, Ordering::Relaxed));

    let Some(deadline) = Instant::now().checked_add(time) else { return Ok(work()) };
    let watched = Watched::until(deadline, &limits);
    let made = work();
    drop(watched);
    // Some callers in libxslt swallow the error of an expression, so a late result is never trusted.
    if Instant::now() >= deadline {
        return Err(Fault::new(
            FaultKind::TooMuch,
            format!("it ran longer than the XSLT time limit of {time:?} (`limits.xslt_time`)"),
        ));
    }
    Ok(made)
}

struct Watched<'a>(&'a [&'static AtomicUsize]);

impl<'a> Watched<'a> {
    fn until(deadline: Instant, limits: &'a [&'static AtomicUsize]) -> Self {
        let mut watch = WATCH.lock();
        watch.runs.extend(limits.iter().map(|&limit| Run { deadline, limit }));
        if !watch.has_thread {
            watch.has_thread = thread::Builder::new().name("xslt-deadline".into()).spawn(keep_watch).is_ok();
        }
        if watch.wakes.is_none_or(|wakes| deadline < wakes) {
            watch.wakes = Some(deadline);
            EARLIER_DEADLINE.notify_one();
        }
        Self(limits)
    }
}

impl Drop for Watched<'_> {
    fn drop(&mut self) {
        WATCH.lock().runs.retain(|run| !self.0.iter().any(|&limit| ptr::eq(limit, run.limit)));
    }
}

fn keep_watch() {
    let mut watch = WATCH.lock();
    loop {
        let now = Instant::now();
        // A limit of zero would mean none.
        watch
            .runs
            .extract_if(.., |run| run.deadline <= now)
            .for_each(|run| run.limit.store(1, Ordering::Relaxed));
        let pending = watch.wakes.filter(|&wakes| wakes > now);
        watch.wakes = watch.runs.iter().map(|run| run.deadline).chain(pending).min();
        match watch.wakes {
            Some(wakes) => _ = EARLIER_DEADLINE.wait_until(&mut watch, wakes),
            None => EARLIER_DEADLINE.wait(&mut watch),
        }
    }
}
