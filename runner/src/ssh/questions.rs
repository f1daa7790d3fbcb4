//! What only a person can answer: an unknown host key, a passphrase, a one-time code.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard};
use tokio::time::timeout;

use super::Options;

/// Takes the question and whether the answer may be shown. `None` if there is nobody to ask. It may block.
type Ask = fn(&str, bool) -> Option<String>;

/// The program sets it, since this crate has no terminal.
pub static ASK: OnceLock<Ask> = OnceLock::new();

static FLOOR: Mutex<()> = Mutex::const_new(());
/// Counts the start and the end of each answered question, so it is odd while one is open.
static EDGES: AtomicUsize = AtomicUsize::new(0);

/// The right to ask. Whoever had it before may have asked the same.
pub struct Turn {
    _floor: MutexGuard<'static, ()>,
    ask: Option<Ask>,
}

pub async fn turn(options: &Options) -> Turn {
    Turn { _floor: FLOOR.lock().await, ask: ASK.get().copied().filter(|_| !options.is_batch) }
}

impl Turn {
    pub async fn ask(&self, question: String, echo: bool) -> Option<String> {
        let ask = self.ask?;
        let counted = move || {
            EDGES.fetch_add(1, Ordering::SeqCst);
            let answer = ask(&question, echo);
            if answer.is_some() {
                EDGES.fetch_add(1, Ordering::SeqCst)
            } else {
                EDGES.fetch_sub(1, Ordering::SeqCst)
            };
            answer
        };
        tokio::task::spawn_blocking(counted).await.ok()?
    }
}

/// A timeout that begins anew while a person is being asked.
pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::pin!(work);
    loop {
        let before = EDGES.load(Ordering::SeqCst);
        match timeout(limit, &mut work).await {
            Err(_) if before % 2 == 1 || before != EDGES.load(Ordering::SeqCst) => {}
            outcome => return outcome.ok(),
        }
    }
}
