//! One login to each jump host, for all the hosts behind it.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::{Duration, Instant};

use muster_tasks::Gate;

use super::login::Login;
use super::{Failure, Options};
use crate::lock;

/// So that hundreds of hosts do not each have a login refused.
const REFUSAL_STANDS: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Shared {
    login: Weak<Login>,
    /// And until when it is the answer.
    failure: Option<(Failure, Instant)>,
}

static HOPS: LazyLock<Mutex<HashMap<String, Arc<tokio::sync::Mutex<Shared>>>>> =
    LazyLock::new(Mutex::default);

pub async fn login_to(hop: &Options, gate: Gate) -> Result<Arc<Login>, Failure> {
    let key = format!(
        "{:?}",
        (
            (hop.path(), &hop.user, &hop.named_keys, &hop.other_keys),
            (hop.checking, &hop.pinned_keys, &hop.known_as),
            (&hop.user_known_hosts, &hop.global_known_hosts, &hop.borrowed_known_hosts),
        )
    );
    let shared = lock(&HOPS).entry(key).or_default().clone();
    let mut shared = shared.lock().await;
    if let Some(login) = shared.login.upgrade().filter(|login| !login.is_closed()) {
        return Ok(login);
    }
    if let Some((failure, _)) = shared.failure.as_ref().filter(|(_, until)| Instant::now() < *until)
    {
        return Err(failure.clone());
    }
    match Login::open(hop, gate).await.map(Arc::new) {
        Ok(login) => {
            shared.login = Arc::downgrade(&login);
            Ok(login)
        }
        Err(failure) => {
            let stands = if matches!(failure, Failure::Passing(_)) {
                Duration::from_secs(3)
            } else {
                REFUSAL_STANDS
            };
            let failure = failure.at(&format!("the jump host {}", hop.name));
            Err(shared.failure.insert((failure, Instant::now() + stands)).0.clone())
        }
    }
}
