//! How a command's work ends.

use anyhow::Result;
use muster_events::Kind;
use muster_runner::{ExitCode, Run, until_cancelled};
use muster_tasks::Unreachable;

/// Does `work`, or drops it when the run is interrupted. Returns why the run stopped early, if it
/// did, having said so.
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
