//! The threads of a run. One works through the command or the plays, and each host that is being
//! worked on has one, as it has a fork in Ansible.
//!
//! They may block, in a lookup or a large template. The runtime's own threads drive the connections
//! and timers.

use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::LocalBoxFuture;
use muster_values::lock;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::cancel::current_token;
use crate::{Capacity, Deadline, THREAD_STACK_BYTES, stop_if_cancelled, until_cancelled};

/// Makes a future with `work` and runs it, both on a thread of its own. Returns `None` if `cancel`
/// ended it.
pub async fn on_own_thread<T: Send + 'static>(
    cancel: &CancellationToken,
    work: impl AsyncFnOnce() -> T + Send + 'static,
) -> Result<Option<T>> {
    let cancel = cancel.clone();
    let runtime = Handle::current();
    let deadline = Deadline::current();
    let run = move || runtime.block_on(deadline.apply_to(until_cancelled(&cancel, work())));
    tokio::task::spawn_blocking(run).await.context("a thread of the run broke off")
}

/// Like [`on_own_thread`], but after a cancel it waits only briefly for the thread, which may be in
/// a lookup. A thread that is left behind sends no further request.
pub async fn abandon_if_cancelled<T: Send + 'static>(
    cancel: &CancellationToken,
    work: impl AsyncFnOnce() -> T + Send + 'static,
) -> Result<Option<T>> {
    /// How long the thread has to report the results that it holds, and to record what it still owes.
    const STOP_TIMEOUT: Duration = Duration::from_millis(400);
    let mut thread = pin!(on_own_thread(cancel, work));
    match cancel.run_until_cancelled(thread.as_mut()).await {
        Some(outcome) => outcome,
        None => {
            tokio::time::timeout(STOP_TIMEOUT, thread).await.ok();
            Ok(None)
        }
    }
}

/// Runs `work` for every item, on up to `forks` threads, and returns the results in the items'
/// order. The threads are cancelled with the caller.
///
/// The caller's thread waits for them, which lets `work` borrow. So do not `join!` or `select!`
/// this with another future: that one would stand still, perhaps holding a host's shell.
pub async fn in_forks<T: Send, R: Send>(
    forks: usize,
    items: impl IntoIterator<Item = T>,
    work: impl AsyncFn(T) -> R + Sync,
) -> Vec<R> {
    let queue = Queue::new(items);
    let work_through = async || {
        while let Some((position, item)) = queue.take() {
            stop_if_cancelled().await;
            queue.finish(position, Box::pin(work(item)).await);
        }
    };
    run_forks(forks.min(queue.len()), &|| Box::pin(work_through())).await;
    queue.into_results()
}

/// Runs `work` on up to `count` threads, and then on this one. It is not generic, so that it is
/// compiled once and not for each caller of [`in_forks`].
async fn run_forks<'w>(count: usize, work: &(dyn Fn() -> LocalBoxFuture<'w, ()> + Sync)) {
    let cancel = current_token();
    let deadline = Deadline::current();
    let runtime = Handle::current();
    run_threads(count, &|| {
        runtime.block_on(deadline.apply_to(until_cancelled(&cancel, work())));
    });
    work().await;
    // After a cancel some results are missing, so the caller must go no further.
    stop_if_cancelled().await;
}

/// Like [`in_forks`], for work that only computes, such as evaluating each host's variables.
pub fn map_in_forks<T: Send, R: Send>(
    forks: usize,
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let queue = Queue::new(items);
    let work_through = || {
        while let Some((position, item)) = queue.take() {
            queue.finish(position, work(item));
        }
    };
    run_threads(forks.min(queue.len()), &work_through);
    work_through();
    queue.into_results()
}

/// Runs `work` on up to `count` threads, and waits for them. It starts none if one would do, or if
/// the system allows none, so the caller must do whatever is left.
fn run_threads(count: usize, work: &(dyn Fn() + Sync)) {
    let count = Capacity::of_process(count).forks;
    if count == 1 {
        return;
    }
    std::thread::scope(|scope| {
        let spawn = |_| {
            std::thread::Builder::new()
                .stack_size(THREAD_STACK_BYTES)
                .spawn_scoped(scope, work)
                .ok()
        };
        let threads: Vec<_> = (0..count).map_while(spawn).collect();
        for thread in threads {
            thread.join().unwrap_or_else(|panic| resume_unwind(panic));
        }
    });
}

/// Items that threads take in order, and their results.
struct Queue<T, R> {
    waiting: Mutex<std::iter::Enumerate<std::vec::IntoIter<T>>>,
    /// Each item's result, at the item's position.
    finished: Mutex<Vec<Option<R>>>,
}

impl<T, R> Queue<T, R> {
    fn new(items: impl IntoIterator<Item = T>) -> Self {
        let waiting = Vec::from_iter(items).into_iter().enumerate();
        let mut finished = Vec::new();
        finished.resize_with(waiting.len(), || None);
        Self { waiting: Mutex::new(waiting), finished: Mutex::new(finished) }
    }

    fn len(&self) -> usize {
        lock(&self.waiting).len()
    }

    fn take(&self) -> Option<(usize, T)> {
        lock(&self.waiting).next()
    }

    fn finish(&self, position: usize, result: R) {
        lock(&self.finished)[position] = Some(result);
    }

    fn into_results(self) -> Vec<R> {
        std::mem::take(&mut *lock(&self.finished)).into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::sync::{Barrier, mpsc};

    use super::*;
    use crate::until_ended_by;

    #[tokio::test(flavor = "multi_thread")]
    async fn forks_block_at_the_same_time_and_their_results_keep_the_order() {
        let all_three = Barrier::new(3);
        let work = |item: usize| {
            all_three.wait();
            item * 2
        };
        assert_eq!(in_forks(3, 0..6, async |item| work(item)).await, [0, 2, 4, 6, 8, 10]);
        assert_eq!(map_in_forks(3, 0..6, work), [0, 2, 4, 6, 8, 10]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn no_more_items_than_forks_are_worked_on_at_once() {
        for forks in [1, 3] {
            let running = AtomicUsize::new(0);
            let work = async |_| {
                let at_once = running.fetch_add(1, Ordering::SeqCst) + 1;
                tokio::time::sleep(Duration::from_millis(5)).await;
                running.fetch_sub(1, Ordering::SeqCst);
                at_once
            };
            let counts = in_forks(forks, 0..12, work).await;
            assert!(counts.len() == 12 && counts.iter().all(|count| *count <= forks), "{counts:?}");
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn after_a_cancel_no_item_begins_and_the_caller_goes_no_further() {
        for forks in [1, 2] {
            let cancel = CancellationToken::new();
            let begun = AtomicUsize::new(0);
            let work = async |_| {
                begun.fetch_add(1, Ordering::SeqCst);
                cancel.cancel();
            };
            assert_eq!(until_cancelled(&cancel, in_forks(forks, 0..9, work)).await, None);
            assert!(begun.into_inner() <= forks);
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_watch_ends_forks_that_their_caller_is_waiting_for() {
        let (sender, mut begun) = tokio::sync::mpsc::unbounded_channel();
        let work = async |item: u8| {
            sender.send(item).unwrap();
            std::future::pending::<()>().await;
        };
        let watch = async move {
            begun.recv().await;
            begun.recv().await;
            anyhow::anyhow!("lost")
        };
        let ended = until_ended_by(watch, in_forks(2, [1, 2], work)).await;
        assert_eq!(ended.unwrap_err().to_string(), "lost");
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_blocked_thread_is_left_behind_and_then_sends_no_request() {
        let cancel = CancellationToken::new();
        let (unblock, blocked) = mpsc::channel::<()>();
        let (request, requests) = mpsc::channel();
        let signal = cancel.clone();
        let work = async move || {
            signal.cancel();
            blocked.recv().ok();
            stop_if_cancelled().await;
            request.send(()).unwrap();
        };
        assert_eq!(abandon_if_cancelled(&cancel, work).await.unwrap(), None);
        drop(unblock);
        assert_eq!(requests.recv(), Err(mpsc::RecvError));
    }
}
