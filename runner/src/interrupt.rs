//! Running a command's work until it ends or a signal arrives.

use anyhow::Result;
use futures::future::LocalBoxFuture;
use muster_events::Kind;
use muster_tasks::Unreachable;

use crate::{ExitCode, Run, abandon_if_cancelled};

/// Runs `work` on a thread of its own, so that an interrupt need not wait for a lookup. If it fails
/// or is interrupted, this reports that and returns the exit code.
pub async fn until_interrupted<T: Send + 'static>(
    run: &Run,
    work: impl AsyncFnOnce(&Run) -> Result<T> + Send + 'static,
) -> Result<T, ExitCode> {
    run_boxed(run, Box::new(|run| Box::pin(work(run)))).await
}

type Work<T> = Box<dyn FnOnce(&Run) -> LocalBoxFuture<'_, Result<T>> + Send>;

/// The work is boxed so that this is compiled once for each type of result, and not for each command.
async fn run_boxed<T: Send + 'static>(run: &Run, work: Work<T>) -> Result<T, ExitCode> {
    let thread_run = run.clone();
    let outcome = abandon_if_cancelled(run.interrupt(), async move || work(&thread_run).await);
    let (message, code) = match outcome.await.and_then(Option::transpose) {
        Ok(Some(value)) => return Ok(value),
        Ok(None) => ("interrupted; run it again to finish".into(), ExitCode::Interrupted),
        Err(error) if error.is::<Unreachable>() => {
            (format!("{error:#}"), ExitCode::HostUnreachable)
        }
        Err(error) => (format!("{error:#}"), ExitCode::Error),
    };
    run.emit(Kind::Error { message });
    Err(code)
}
