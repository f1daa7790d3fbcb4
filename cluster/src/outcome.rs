//! How a command's work ends.

use anyhow::Result;
use muster_events::Kind;
use muster_runner::{ExitCode, Run, until_cancelled};
use muster_tasks::Unreachable;

/// Runs `work`, or drops it when the run is interrupted. If it fails or is interrupted, this
/// reports that and returns the exit code.
pub async fn until_interrupted(
    run: &Run,
    work: impl Future<Output = Result<()>>,
) -> Option<ExitCode> {
    let (message, code) = match until_cancelled(run.interrupt(), work).await {
        Some(result) => match result.err()? {
            error if error.is::<Unreachable>() => (format!("{error:#}"), ExitCode::HostUnreachable),
            error => (format!("{error:#}"), ExitCode::Error),
        },
        None => ("interrupted; run it again to finish".into(), ExitCode::Interrupted),
    };
    run.emit(Kind::Error { message });
    Some(code)
}
