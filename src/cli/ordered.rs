//! Work on several threads whose results are taken in order.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::mpsc::sync_channel;
use std::thread;

/// Results that each thread may be ahead by.
const LEAD: usize = 16;

/// The number of threads that was asked for, else one for each core.
pub(super) fn thread_count(asked: Option<NonZeroUsize>) -> usize {
    asked.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
}

/// Cuts `0..count` into ranges of at most `most`, runs `work` on each with its thread's own state,
/// and gives the results to `take` in order, until that fails.
pub(super) fn in_order<S: Default, T: Send, E>(
    threads: usize,
    count: usize,
    most: usize,
    work: impl Fn(&mut S, Range<usize>) -> T + Sync,
    mut take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let size = (count / threads.saturating_mul(4)).clamp(1, most);
    let pieces = count.div_ceil(size);
    let range = |piece: usize| piece * size..count.min((piece + 1) * size);
    let threads = threads.min(pieces);
    if threads <= 1 {
        let mut state = S::default();
        return (0..pieces).try_for_each(|piece| take(work(&mut state, range(piece))));
    }
    thread::scope(|scope| {
        let (work, range) = (&work, &range);
        let spawn = |first: usize| {
            let (sender, receiver) = sync_channel(LEAD);
            scope.spawn(move || {
                let mut state = S::default();
                (first..pieces)
                    .step_by(threads)
                    .all(|piece| sender.send(work(&mut state, range(piece))).is_ok())
            });
            receiver
        };
        let results: Vec<_> = (0..threads).map(spawn).collect();
        // A thread that hangs up early has panicked, which the scope passes on.
        (0..pieces).map_while(|piece| results[piece % threads].recv().ok()).try_for_each(take)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_comes_once_and_in_order() {
        for (threads, count) in [(1, 10), (3, 0), (3, 2), (3, 1000), (usize::MAX, 7)] {
            let mut seen = Vec::new();
            let take = |range| {
                seen.extend(range);
                Ok::<(), ()>(())
            };
            in_order(threads, count, 8, |(), range| range, take).unwrap();
            assert!(seen.into_iter().eq(0..count));
        }
    }

    #[test]
    fn a_failure_stops_the_work() {
        assert_eq!(in_order(2, 1_000_000, 1, |(), range| range.start, Err), Err(0));
    }
}
