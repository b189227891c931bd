//! Threads for one kind of blocking work.
//!
//! To wake a thread for each job would cost more than a publish does. So a thread takes jobs until
//! there are none, and another joins it only when they pile up or it is stuck in a long one.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// How long jobs wait behind one that does not end.
const PATIENCE: Duration = Duration::from_millis(1);
/// So many waiting jobs are worth another core.
const PILE: usize = 16;

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Threads {
    most: usize,
    cores: usize,
    pile: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Job>,
    threads: usize,
    /// Counts the jobs that were taken.
    taken: u64,
    is_watched: bool,
}

impl Threads {
    pub(super) fn new(most: usize) -> Arc<Self> {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get).min(most);
        Arc::new(Self { most, cores, pile: PILE, state: Mutex::default() })
    }

    /// For jobs that spend most of their time waiting, so that each is worth a thread.
    pub(super) fn for_waiting(most: usize) -> Arc<Self> {
        Arc::new(Self { most, cores: most, pile: 0, state: Mutex::default() })
    }

    /// Gives nothing if `work` panics. It runs to its end even if nobody waits.
    pub(super) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let (done, outcome) = oneshot::channel();
        self.queue(Box::new(move || drop(done.send(work()))));
        outcome.await.ok()
    }

    fn queue(self: &Arc<Self>, job: Job) {
        let mut state = self.state.lock();
        state.waiting.push_back(job);
        let needs_thread =
            state.threads == 0 || (state.threads < self.cores && state.waiting.len() > self.pile);
        let needs_watch = state.waiting.len() + state.threads > 1 && !state.is_watched;
        state.threads += usize::from(needs_thread);
        state.is_watched |= needs_watch;
        drop(state);
        if needs_thread {
            self.start_thread();
        }
        if needs_watch {
            tokio::spawn(self.clone().watch());
        }
    }

    fn start_thread(self: &Arc<Self>) {
        let this = self.clone();
        tokio::task::spawn_blocking(move || {
            while let Some(job) = this.take_or_leave() {
                let _ = catch_unwind(AssertUnwindSafe(job));
            }
        });
    }

    fn take_or_leave(&self) -> Option<Job> {
        let mut state = self.state.lock();
        let job = state.waiting.pop_front();
        match job {
            Some(_) => state.taken += 1,
            None => state.threads -= 1,
        }
        job
    }

    async fn watch(self: Arc<Self>) {
        loop {
            let taken = self.state.lock().taken;
            tokio::time::sleep(PATIENCE).await;
            let mut state = self.state.lock();
            if state.waiting.is_empty() {
                state.is_watched = false;
                return;
            }
            if state.threads < self.most && state.taken == taken {
                state.threads += 1;
                drop(state);
                self.start_thread();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn jobs_pass_those_that_are_stuck_or_have_panicked() {
        let (threads, all_running) = (Threads::new(8), Arc::new(Barrier::new(8)));
        assert_eq!(threads.run(|| panic!("on purpose")).await, None::<()>);
        let jobs = (0..8).map(|number| {
            let all_running = all_running.clone();
            threads.run(move || {
                all_running.wait();
                number
            })
        });
        let outcomes = tokio::time::timeout(Duration::from_mins(1), join_all(jobs)).await.unwrap();
        assert_eq!(outcomes, Vec::from_iter((0..8).map(Some)));
    }
}
