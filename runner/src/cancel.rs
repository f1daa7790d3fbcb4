//! Cancellation: work that is cancelled is dropped, and sends no further request.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use muster_values::lock;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

tokio::task_local! {
    static CURRENT: CancellationToken;
    static DEADLINE: Deadline;
}

/// The time after which work may send no request, such as the end of a lock. It can be moved.
#[derive(Clone, Default)]
pub struct Deadline(Arc<Mutex<Option<Instant>>>);

impl Deadline {
    /// The deadline of the current work, to be passed on to the threads that the work starts.
    pub fn current() -> Self {
        DEADLINE.try_with(Self::clone).unwrap_or_default()
    }

    pub fn set(&self, time: Instant) {
        *lock(&self.0) = Some(time);
    }

    pub fn has_passed(&self) -> bool {
        lock(&self.0).is_some_and(|time| Instant::now() >= time)
    }

    pub fn apply_to<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = T> {
        DEADLINE.scope(self.clone(), Box::pin(work))
    }
}

/// Runs `work`. If `cancel` is cancelled first, drops the work and returns `None`.
pub fn until_cancelled<T>(
    cancel: &CancellationToken,
    work: impl Future<Output = T>,
) -> impl Future<Output = Option<T>> {
    // A whole command's future is large, and each wrapper would put more copies of it on the stack.
    let work = CURRENT.scope(cancel.clone(), Box::pin(work));
    async {
        tokio::select! {
            biased;
            () = cancel.cancelled() => None,
            result = work => Some(result),
        }
    }
}

/// The token that cancels the current work, to be passed on to the threads that the work starts.
pub(crate) fn current_token() -> CancellationToken {
    CURRENT.try_with(CancellationToken::clone).unwrap_or_default()
}

/// Runs `work`, and cancels it if `watch` ends first. `watch` is a task of its own, so it goes on
/// while the work's thread is blocked.
///
/// # Errors
/// The error with which `watch` ended.
pub async fn until_ended_by<T>(
    watch: impl Future<Output = Error> + Send + 'static,
    work: impl Future<Output = T>,
) -> Result<T> {
    let cancel = current_token().child_token();
    let _end_watch = cancel.drop_guard_ref();
    let watching = tokio::spawn({
        let cancel = cancel.clone();
        async move {
            let _end_work = cancel.drop_guard_ref();
            cancel.run_until_cancelled(watch).await
        }
    });
    if let Some(result) = until_cancelled(&cancel, work).await {
        return Ok(result);
    }
    stop_if_cancelled().await;
    Err(watching.await.ok().flatten().unwrap_or_else(|| anyhow!("a task of the run broke off")))
}

/// Never returns in work that has been cancelled, so that [`until_cancelled`] drops the work here.
/// It also waits while the work's [`Deadline`] has passed, as it may have in a process that was
/// suspended.
///
/// Call it before each request. A future can only be dropped while it waits, and one that was busy
/// with a template when the signal came would otherwise go on to change a host.
pub async fn stop_if_cancelled() {
    while DEADLINE.try_with(Deadline::has_passed).unwrap_or(false) {
        sleep(Duration::from_millis(100)).await;
    }
    if CURRENT.try_with(CancellationToken::is_cancelled).unwrap_or(false) {
        std::future::pending().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_is_cancelled_between_two_waits_sends_no_request() {
        let cancel = CancellationToken::new();
        let mut requests = 0;
        let work = async {
            stop_if_cancelled().await;
            requests += 1;
            cancel.cancel();
            stop_if_cancelled().await;
            requests += 1;
        };
        assert_eq!(until_cancelled(&cancel, work).await, None);
        assert_eq!(requests, 1);
    }

    #[tokio::test]
    async fn no_request_is_sent_while_the_deadline_has_passed() {
        let deadline = Deadline::default();
        deadline.set(Instant::now());
        let mut request = std::pin::pin!(deadline.apply_to(stop_if_cancelled()));
        assert!(futures::poll!(request.as_mut()).is_pending());
        deadline.set(Instant::now() + Duration::from_secs(60));
        request.await;
    }

    #[tokio::test]
    async fn cleaning_up_after_a_cancel_may_send_requests() {
        let cancel = CancellationToken::new();
        cancel.cancel();
        assert_eq!(until_cancelled(&cancel, async {}).await, None);
        assert!(futures::FutureExt::now_or_never(stop_if_cancelled()).is_some());
    }
}
