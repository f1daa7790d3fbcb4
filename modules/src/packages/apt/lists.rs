//! apt's lists of available packages.

use std::time::{Duration, Instant};

use anyhow::Result;
use muster_tasks::{Fields, last_lines};

use super::AptArgs;
use crate::Call;
use crate::arguments::arguments;
use crate::program::command_line;

arguments! {
    /// How a refresh that fails is tried again.
    pub(in crate::packages) struct RetryArgs {
        update_cache_retries: i64 = 5,
        update_cache_retry_max_delay: Duration = 12,
    }
}

pub(super) async fn age(call: &Call<'_>) -> Result<Fields> {
    call.probe(call.script(include_str!("age.sh"))).await
}

pub(super) fn is_refresh_asked(args: &AptArgs) -> bool {
    args.update_cache || args.cache_valid_time.is_some_and(|valid| valid != 0)
}

/// Refreshes the lists if the task asks for that and they are not fresh enough. Returns whether
/// they changed, and when they were last updated.
pub(super) async fn refresh_if_asked(call: &Call<'_>, args: &AptArgs) -> Result<(bool, i64)> {
    let before = age(call).await?;
    let updated_at = before.number("updated").unwrap_or(0);
    let seconds_old = before.number::<i64>("now").unwrap_or(0).saturating_sub(updated_at);
    let valid = args.cache_valid_time.unwrap_or(0);
    let is_fresh = valid > 0 && seconds_old <= valid;
    if is_fresh || !is_refresh_asked(args) {
        return Ok((false, updated_at));
    }
    refresh(call, &args.retries, args.lock_timeout).await?;
    let after = age(call).await?;
    let changed = call.is_check() || after.text("exact") != before.text("exact");
    Ok((changed, after.number("updated").unwrap_or(0)))
}

pub(in crate::packages) async fn refresh(
    call: &Call<'_>,
    args: &RetryArgs,
    lock_timeout: Duration,
) -> Result<()> {
    let update = command_line!["apt-get", "-q", "update"];
    let started = Instant::now();
    let retries = args.update_cache_retries;
    let mut failures = 0;
    let mut pause = Duration::from_secs(1);
    loop {
        let result = call.try_change(&update).await?;
        // apt-get only warns of a source that is out of reach, and exits with 0.
        if result.is_ok() && !result.stderr.contains("Some index files failed to download") {
            return Ok(());
        }
        let is_locked =
            result.stderr.contains("Could not get lock") && started.elapsed() < lock_timeout;
        if !is_locked {
            failures += 1;
            if failures >= retries {
                let reason = last_lines(&result.stderr, 12);
                let message =
                    format!("Failed to update apt cache after {retries} retries: {reason}");
                return Err(result.failure(message).into_error());
            }
        }
        call.waiting_for(if is_locked { "apt's lock" } else { "apt's sources to answer" });
        tokio::time::sleep(pause.min(args.update_cache_retry_max_delay)).await;
        pause = pause.saturating_mul(2);
    }
}
