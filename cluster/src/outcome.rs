//! How a command's work ends.

use anyhow::Result;
use muster_events::Kind;
use muster_runner::{ExitCode, Run};
use muster_tasks::Unreachable;

/// Does `work`, or drops it when `interrupted` completes. Returns why the run stopped early, if it
/// did, having said so.
pub async fn until_interrupted(
    run: &Run,
    work: impl Future<Output = Result<()>>,
    interrupted: impl Future<Output = ()>,
) -> Option<ExitCode> {
    let (message, code) = tokio::select! {
        result = work => match result.err()? {
            error if error.is::<Unreachable>() => (format!("{error:#}"), ExitCode::HostUnreachable),
            error => (format!("{error:#}"), ExitCode::Error),
        },
        () = interrupted => ("interrupted; run it again to finish".into(), ExitCode::Interrupted),
    };
    run.emit(Kind::Error { message });
    Some(code)
}
