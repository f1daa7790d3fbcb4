//! Downloads several things at once.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

const THREADS: usize = 8;

/// The results are in the order of `items`.
pub fn map<T: Sync, R: Send + Sync>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let results: Vec<_> = items.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let take_items = || loop {
        let index = next.fetch_add(1, Ordering::Relaxed);
        let Some((item, result)) = items.get(index).zip(results.get(index)) else { break };
        result.get_or_init(|| work(item));
    };
    std::thread::scope(|scope| {
        for _ in 0..THREADS.min(items.len()) {
            scope.spawn(take_items);
        }
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
