//! Spreads long lists of work over the cores.

use std::{
    num::NonZeroUsize,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

const MAX_THREADS: usize = 8;
/// Counted once, since that reads several files.
static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MAX_THREADS));

/// Maps `items` in any order. They are taken `batch` at a time, and a short list starts no thread.
/// Each thread has a state of its own from `start`.
pub(crate) fn map<T: Sync, S, R: Send>(
    items: &[T],
    batch: usize,
    start: impl Fn() -> S + Sync,
    each: impl Fn(&mut S, &T) -> R + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let work = || {
        let (mut state, mut results) = (start(), Vec::new());
        while let Some(taken) = items.chunks(batch).nth(next.fetch_add(1, Ordering::Relaxed)) {
            results.extend(taken.iter().map(|item| each(&mut state, item)));
        }
        results
    };
    if items.len() < 4 * batch {
        return work();
    }
    thread::scope(|scope| {
        // If no thread can be had, this one does it all.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (1..*THREADS).filter_map(spawn).collect();
        let mut results = work();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    })
}
