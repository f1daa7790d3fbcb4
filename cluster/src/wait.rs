//! Waiting for something that is expected soon.

use std::time::Duration;

use anyhow::Result;
use muster_runner::Host;
use tokio::time::{Instant, sleep};

/// Repeats `attempt` until it returns `Ok`. After `limit`, fails with its last error. `awaited`
/// names what is waited for, in progress and error messages.
pub async fn until<T>(
    host: &Host,
    limit: Duration,
    awaited: &str,
    attempt: impl AsyncFn() -> Result<T>,
) -> Result<T> {
    const ANNOUNCE_AFTER: Duration = Duration::from_secs(3);
    let started = Instant::now();
    let mut announced = false;
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) if started.elapsed() >= limit => {
                return Err(error.context(format!("waited {} s for {awaited}", limit.as_secs())));
            }
            Err(_) if started.elapsed() > ANNOUNCE_AFTER && !announced => {
                announced = true;
                host.waiting_for(awaited);
            }
            Err(_) => {}
        }
        sleep(Duration::from_millis(500)).await;
    }
}
