//! The thread that shows events, so that a slow reader of standard output blocks no other.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use muster_events::Event;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::runtime::INTERRUPT;

/// Past this, whoever has another event waits for the reader.
const MOST_WAITING_BYTES: usize = 16 << 20;
/// What an event takes besides its text.
const EVENT_BYTES: usize = 512;
/// How long the reader is waited for after a signal.
const PATIENCE_AFTER_SIGNAL: Duration = Duration::from_millis(300);
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

type Show = Box<dyn FnOnce() + Send>;

struct Queue {
    waiting: VecDeque<(Show, usize)>,
    /// Of the waiting events, and of the one that is being shown.
    bytes: usize,
    has_thread: bool,
    /// When the reader was first waited for after a signal.
    signal_seen: Option<Instant>,
}

static QUEUE: Mutex<Queue> =
    Mutex::new(Queue { waiting: VecDeque::new(), bytes: 0, has_thread: false, signal_seen: None });
static ADDED: Condvar = Condvar::new();
static SHOWN: Condvar = Condvar::new();

/// A reader that gives each event to `reader` on the output thread.
pub fn queued(reader: impl Fn(Event) + Send + Sync + 'static) -> impl Fn(Event) + Send + Sync {
    let reader = std::sync::Arc::new(reader);
    move |mut event| {
        let mut bytes = EVENT_BYTES;
        event.kind.rewrite_text(|text| bytes += size_of::<String>() + text.len());
        let reader = reader.clone();
        push(Box::new(move || reader(event)), bytes);
    }
}

fn push(show: Show, bytes: usize) {
    let mut queue = QUEUE.lock();
    if !queue.has_thread {
        queue.has_thread = std::thread::Builder::new().spawn(show_all).is_ok();
    }
    if !queue.has_thread {
        return show();
    }
    while queue.bytes > MOST_WAITING_BYTES && !INTERRUPT.is_cancelled() {
        SHOWN.wait_for(&mut queue, SIGNAL_CHECK_INTERVAL);
    }
    queue.bytes += bytes;
    queue.waiting.push_back((show, bytes));
    ADDED.notify_one();
}

fn show_all() {
    let mut queue = QUEUE.lock();
    loop {
        let Some((show, bytes)) = queue.waiting.pop_front() else {
            ADDED.wait(&mut queue);
            continue;
        };
        // Without this thread, whoever waits for the queue would wait for ever.
        MutexGuard::unlocked(&mut queue, || catch_unwind(AssertUnwindSafe(show)).ok());
        queue.bytes -= bytes;
        SHOWN.notify_all();
    }
}

/// Waits until every event so far has been shown. After a signal it soon gives up on a reader that has stalled,
/// and returns false.
pub fn flush() -> bool {
    let mut queue = QUEUE.lock();
    while queue.bytes > 0 {
        if INTERRUPT.is_cancelled()
            && queue.signal_seen.get_or_insert_with(Instant::now).elapsed() > PATIENCE_AFTER_SIGNAL
        {
            return false;
        }
        SHOWN.wait_for(&mut queue, SIGNAL_CHECK_INTERVAL);
    }
    true
}
