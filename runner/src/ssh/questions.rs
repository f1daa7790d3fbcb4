//! Prompts for what only a person can answer: an unknown host key, a passphrase, a one-time code.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard};
use tokio::time::timeout;

use super::Options;

/// A function that prompts the operator. It takes the question and whether the answer may be shown,
/// and returns `None` if there is nobody to ask. It may block.
type Ask = fn(&str, bool) -> Option<String>;

/// The function that prompts. The binary sets it, since this crate has no terminal.
pub static ASK: OnceLock<Ask> = OnceLock::new();

static PROMPT_LOCK: Mutex<()> = Mutex::const_new(());
/// Counts the start and the end of each answered question, so it is odd while one is open.
static PROMPT_EVENTS: AtomicUsize = AtomicUsize::new(0);

/// The exclusive right to prompt. The previous holder may already have asked the same question.
pub struct PromptGuard {
    _lock: MutexGuard<'static, ()>,
    ask: Option<Ask>,
}

pub async fn lock_prompt(options: &Options) -> PromptGuard {
    PromptGuard {
        _lock: PROMPT_LOCK.lock().await,
        ask: ASK.get().copied().filter(|_| !options.is_batch),
    }
}

impl PromptGuard {
    pub async fn ask(&self, question: String, echo: bool) -> Option<String> {
        let ask = self.ask?;
        let counted = move || {
            PROMPT_EVENTS.fetch_add(1, Ordering::SeqCst);
            let answer = ask(&question, echo);
            if answer.is_some() {
                PROMPT_EVENTS.fetch_add(1, Ordering::SeqCst)
            } else {
                PROMPT_EVENTS.fetch_sub(1, Ordering::SeqCst)
            };
            answer
        };
        tokio::task::spawn_blocking(counted).await.ok()?
    }
}

/// Runs `work` with a timeout that restarts while the operator is being prompted.
pub async fn timeout_unless_prompting<T>(
    limit: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    tokio::pin!(work);
    loop {
        let before = PROMPT_EVENTS.load(Ordering::SeqCst);
        match timeout(limit, &mut work).await {
            Err(_) if before % 2 == 1 || before != PROMPT_EVENTS.load(Ordering::SeqCst) => {}
            outcome => return outcome.ok(),
        }
    }
}
