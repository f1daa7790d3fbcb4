//! Limits the concurrent handshakes with each sshd, which by default begins to drop clients once
//! ten have yet to log in.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use muster_values::lock;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

use super::route::Route;
use super::{Failure, Options};

/// This is below sshd's ten, because a busy sshd goes on counting a few clients that have just
/// logged in.
const MAX_HANDSHAKES: usize = 6;
/// Behind a shared proxy, a handshake gives up its permit once it has taken longer than this, and
/// twice as long as any that succeeded. Its host is most likely dead.
const SLOW_HANDSHAKE: Duration = Duration::from_secs(3);

struct HandshakeLimiter {
    permits: Semaphore,
    limit: AtomicUsize,
    slowest: Mutex<Duration>,
}

impl HandshakeLimiter {
    async fn overdue(&self, started: Instant) {
        loop {
            let end = started + SLOW_HANDSHAKE.max(*lock(&self.slowest) * 2);
            if end <= Instant::now() {
                return;
            }
            sleep_until(end).await;
        }
    }
}

static LIMITERS: LazyLock<Mutex<HashMap<String, Arc<HandshakeLimiter>>>> =
    LazyLock::new(Mutex::default);

/// Identifies the first sshd that a new connection reaches, as far as that is known.
fn limiter_key(options: &Options) -> String {
    match &options.route {
        Route::Command { written, .. } => written.clone(),
        Route::Jump(hop) if options.uses_openssh => hop.route_key(),
        _ => options.route_key(),
    }
}

/// Runs `connect` within the limit. While sshd hangs up before the login and the timeout allows,
/// lowers the limit and tries again.
pub async fn connect_with_retries<T, F: Future<Output = Result<T, Failure>>>(
    options: &Options,
    connect: impl Fn() -> F,
) -> Result<T, Failure> {
    let new = || {
        Arc::new(HandshakeLimiter {
            permits: Semaphore::new(MAX_HANDSHAKES),
            limit: MAX_HANDSHAKES.into(),
            slowest: Mutex::default(),
        })
    };
    let limiter = lock(&LIMITERS).entry(limiter_key(options)).or_insert_with(new).clone();
    let mut time_left = options.connect_timeout;
    loop {
        let mut permit = limiter.permits.acquire().await.ok();
        let started = Instant::now();
        let mut attempt = std::pin::pin!(connect());
        let outcome = tokio::select! {
            outcome = &mut attempt => outcome,
            // The permit is kept if it is for the host's own sshd, which must not get more clients
            // for being slow.
            () = limiter.overdue(started), if limiter_key(options) != options.route_key() => {
                permit = None;
                attempt.await
            }
        };
        if outcome.is_ok() && permit.is_some() {
            let mut slowest = lock(&limiter.slowest);
            *slowest = started.elapsed().max(*slowest);
        }
        let Err(Failure::HungUp(reason)) = outcome else { return outcome };
        let lower = |limit: usize| (limit > 1).then(|| limit - 1);
        if let Some(permit) = permit
            && limiter.limit.fetch_update(Ordering::SeqCst, Ordering::SeqCst, lower).is_ok()
        {
            permit.forget();
        }
        let mut random = [0];
        aws_lc_rs::rand::fill(&mut random).ok();
        sleep(Duration::from_millis(200 + 4 * u64::from(random[0]))).await;
        time_left = time_left.checked_sub(started.elapsed()).ok_or(Failure::Transient(reason))?;
    }
}
