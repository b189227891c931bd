//! A progress bar on standard error, which shows only on a terminal and only when work is long.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const QUIET_TIME: Duration = Duration::from_millis(500);

pub(super) struct Progress {
    bar: ProgressBar,
    /// Until the bar shows.
    started: Option<Instant>,
}

impl Progress {
    pub(super) fn new(doing: &'static str, total: u64) -> Self {
        let style = ProgressStyle::with_template("{msg} {bar:40} {percent}%, {eta} left");
        let bar = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden())
            .with_style(style.expect("the template is valid"))
            .with_message(doing);
        Self { bar, started: (total > 0 && std::io::stderr().is_terminal()).then(Instant::now) }
    }

    pub(super) fn advance(&mut self, done: u64) {
        if self.started.take_if(|started| started.elapsed() > QUIET_TIME).is_some() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(done);
    }

    /// Takes the bar off the terminal while `print` writes to it.
    pub(super) fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
