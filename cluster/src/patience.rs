//! Waiting for something that is expected soon.

use std::time::Duration;

use anyhow::Result;
use muster_runner::Host;
use tokio::time::{Instant, sleep};

/// Asks until the answer is `Ok`. At the limit, the last refusal says why not.
pub async fn until<T>(
    host: &Host,
    limit: Duration,
    awaited: &str,
    ask: impl AsyncFn() -> Result<T>,
) -> Result<T> {
    const QUIET: Duration = Duration::from_secs(3);
    let started = Instant::now();
    let mut announced = false;
    loop {
        match ask().await {
            Ok(answer) => return Ok(answer),
            Err(error) if started.elapsed() >= limit => {
                return Err(error.context(format!("waited {} s for {awaited}", limit.as_secs())));
            }
            Err(_) if started.elapsed() > QUIET && !std::mem::replace(&mut announced, true) => {
                host.waiting_for(awaited)
            }
            Err(_) => {}
        }
        sleep(Duration::from_millis(500)).await;
    }
}
