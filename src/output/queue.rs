//! The thread that prints events, so that a slow reader of standard output blocks no other thread.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use muster_events::Event;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::runtime::INTERRUPT;

/// When more than this is queued, a thread that emits an event waits for the output to catch up.
const MAX_QUEUED_BYTES: usize = 16 << 20;
/// The memory that an event is assumed to take besides its text.
const EVENT_OVERHEAD_BYTES: usize = 512;
/// How long `flush` keeps waiting after a signal.
const FLUSH_TIMEOUT_AFTER_SIGNAL: Duration = Duration::from_millis(300);
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

type ShowEvent = Box<dyn FnOnce() + Send>;

struct Queue {
    waiting: VecDeque<(ShowEvent, usize)>,
    /// The size of the waiting events, plus that of the one being printed.
    bytes: usize,
    has_thread: bool,
    /// When `flush` first noticed a signal.
    signal_seen: Option<Instant>,
}

static QUEUE: Mutex<Queue> =
    Mutex::new(Queue { waiting: VecDeque::new(), bytes: 0, has_thread: false, signal_seen: None });
static ADDED: Condvar = Condvar::new();
static SHOWN: Condvar = Condvar::new();

/// Wraps `sink` so that it receives each event on the output thread.
pub fn queued(sink: impl Fn(Event) + Send + Sync + 'static) -> impl Fn(Event) + Send + Sync {
    let sink = std::sync::Arc::new(sink);
    move |mut event| {
        let mut bytes = EVENT_OVERHEAD_BYTES;
        event.kind.rewrite_text(|text| bytes += size_of::<String>() + text.len());
        let sink = sink.clone();
        push(Box::new(move || sink(event)), bytes);
    }
}

fn push(show: ShowEvent, bytes: usize) {
    let mut queue = QUEUE.lock();
    if !queue.has_thread {
        queue.has_thread = std::thread::Builder::new().spawn(show_all).is_ok();
    }
    if !queue.has_thread {
        return show();
    }
    while queue.bytes > MAX_QUEUED_BYTES && !INTERRUPT.is_cancelled() {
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
        // Panics are caught, because if this thread died, anything that waits for the queue would
        // wait for ever.
        MutexGuard::unlocked(&mut queue, || catch_unwind(AssertUnwindSafe(show)).ok());
        queue.bytes -= bytes;
        SHOWN.notify_all();
    }
}

/// Waits until every event so far has been printed. After a signal it soon gives up if the output
/// has stalled, and returns false.
pub fn flush() -> bool {
    let mut queue = QUEUE.lock();
    while queue.bytes > 0 {
        if INTERRUPT.is_cancelled()
            && queue.signal_seen.get_or_insert_with(Instant::now).elapsed()
                > FLUSH_TIMEOUT_AFTER_SIGNAL
        {
            return false;
        }
        SHOWN.wait_for(&mut queue, SIGNAL_CHECK_INTERVAL);
    }
    true
}
