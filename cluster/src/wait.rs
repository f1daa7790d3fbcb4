//! The one way to wait for a condition.
//!
//! Most callers need only [`until`] or [`poll`]. A loop that has messages of its own keeps its time
//! with a [`Wait`].

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_runner::Host;
pub use muster_runner::Wait;

/// Repeats `attempt` until it returns `Ok`. After `limit`, fails with its last error. `awaited`
/// names what is waited for, in progress and error messages.
pub async fn until<T>(
    host: &Host,
    limit: Duration,
    awaited: &str,
    attempt: impl AsyncFn() -> Result<T>,
) -> Result<T> {
    let wait = Wait::steady(limit);
    let mut announced = false;
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) if wait.is_over() => {
                return Err(error.context(format!("waited {} s for {awaited}", limit.as_secs())));
            }
            Err(_) if wait.is_worth_announcing() && !announced => {
                announced = true;
                host.waiting_for(awaited);
            }
            Err(_) => {}
        }
        wait.pause().await;
    }
}

/// Like [`until`], for a join, where every moment counts. It repeats `check` until its inner result
/// is `Ok`. An inner `Err` holds text to add to the error if time runs out. An outer `Err` ends the
/// wait at once.
pub async fn poll(
    host: &Host,
    limit: Duration,
    awaited: &str,
    check: impl AsyncFn() -> Result<Result<(), String>>,
) -> Result<()> {
    let wait = Wait::backing_off(limit);
    let mut announced = false;
    while let Err(condition) = check().await? {
        ensure!(!wait.is_over(), "waited {} s for {awaited}{condition}", limit.as_secs());
        if wait.is_worth_announcing() && !announced {
            announced = true;
            host.waiting_for(awaited);
        }
        wait.pause().await;
    }
    Ok(())
}
