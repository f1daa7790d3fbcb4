//! By default sshd begins to drop callers once ten have yet to log in, so few handshakes go to one at a time.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::route::Route;
use super::{Failure, Options};
use crate::lock;

const AT_ONCE: usize = 8;
/// A handshake that takes longer is most likely with a dead host, behind a proxy that others are waiting for.
const LONGEST_TURN: Duration = Duration::from_secs(3);

struct Door {
    turns: Semaphore,
    width: AtomicUsize,
}

static DOORS: LazyLock<Mutex<HashMap<String, Arc<Door>>>> = LazyLock::new(Mutex::default);

/// The first sshd that a new connection knocks at, as far as that is known.
fn door_of(options: &Options) -> String {
    match &options.route {
        Route::Command { written, .. } => written.clone(),
        Route::Jump(hop) if options.uses_openssh => hop.path(),
        _ => options.path(),
    }
}

/// Tries again, and more gently, for as long as sshd hangs up before the login and the timeout allows.
pub async fn paced<T, F: Future<Output = Result<T, Failure>>>(
    options: &Options,
    connect: impl Fn() -> F,
) -> Result<T, Failure> {
    let new = || Arc::new(Door { turns: Semaphore::new(AT_ONCE), width: AT_ONCE.into() });
    let door = lock(&DOORS).entry(door_of(options)).or_insert_with(new).clone();
    let mut patience = options.connect_timeout;
    loop {
        let mut turn = door.turns.acquire().await.ok();
        let (started, mut attempt) = (Instant::now(), std::pin::pin!(connect()));
        let outcome = match timeout(LONGEST_TURN, &mut attempt).await {
            Ok(outcome) => outcome,
            Err(_) => {
                turn = None;
                attempt.await
            }
        };
        let Err(Failure::HungUp(reason)) = outcome else { return outcome };
        let narrowed = |_: &_| {
            door.width
                .fetch_update(Ordering::SeqCst, Ordering::SeqCst, |width| {
                    (width > 1).then(|| width - 1)
                })
                .is_ok()
        };
        turn.filter(narrowed).into_iter().for_each(|turn| turn.forget());
        let mut random = [0];
        aws_lc_rs::rand::fill(&mut random).ok();
        sleep(Duration::from_millis(200 + 4 * u64::from(random[0]))).await;
        patience = patience.checked_sub(started.elapsed()).ok_or(Failure::Passing(reason))?;
    }
}
