//! By default sshd begins to drop callers once ten have yet to log in, so few handshakes go to one at a time.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

use super::route::Route;
use super::{Failure, Options};
use crate::lock;

/// A busy sshd goes on counting a few callers that have just logged in.
const AT_ONCE: usize = 6;
/// Behind a proxy that others are waiting for, a handshake that takes longer than this, and twice
/// as long as any that succeeded, is most likely with a dead host.
const LONGEST_TURN: Duration = Duration::from_secs(3);

struct Door {
    turns: Semaphore,
    width: AtomicUsize,
    slowest: Mutex<Duration>,
}

impl Door {
    async fn overdue(&self, started: Instant) {
        loop {
            let end = started + LONGEST_TURN.max(*lock(&self.slowest) * 2);
            if end <= Instant::now() {
                return;
            }
            sleep_until(end).await;
        }
    }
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
    let new = || {
        Arc::new(Door {
            turns: Semaphore::new(AT_ONCE),
            width: AT_ONCE.into(),
            slowest: Mutex::default(),
        })
    };
    let door = lock(&DOORS).entry(door_of(options)).or_insert_with(new).clone();
    let mut patience = options.connect_timeout;
    loop {
        let mut turn = door.turns.acquire().await.ok();
        let started = Instant::now();
        let mut attempt = std::pin::pin!(connect());
        let outcome = tokio::select! {
            outcome = &mut attempt => outcome,
            // A host's own sshd that is slow must not get more callers for it.
            () = door.overdue(started), if door_of(options) != options.path() => {
                turn = None;
                attempt.await
            }
        };
        if outcome.is_ok() && turn.is_some() {
            let mut slowest = lock(&door.slowest);
            *slowest = started.elapsed().max(*slowest);
        }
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
