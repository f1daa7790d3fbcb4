//! One login to each jump host, for all the hosts behind it.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::{Duration, Instant};

use muster_tasks::Gate;
use muster_values::lock;

use super::login::Login;
use super::{Failure, Options};

/// How long a refused login is remembered, so that hundreds of hosts do not each repeat it.
const REFUSAL_CACHE_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
struct SharedLogin {
    login: Weak<Login>,
    /// The last failure, and the time until which it is returned without a new try.
    failure: Option<(Failure, Instant)>,
}

static HOPS: LazyLock<Mutex<HashMap<String, Arc<tokio::sync::Mutex<SharedLogin>>>>> =
    LazyLock::new(Mutex::default);

pub async fn login_to(hop: &Options, gate: Gate) -> Result<Arc<Login>, Failure> {
    let key = format!(
        "{:?}",
        (
            (hop.route_key(), &hop.user, &hop.named_keys, &hop.other_keys),
            (hop.checking, &hop.pinned_keys, &hop.known_as),
            (&hop.user_known_hosts, &hop.global_known_hosts, &hop.inherited_known_hosts),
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
            let cache_time = if matches!(failure, Failure::Transient(_)) {
                Duration::from_secs(3)
            } else {
                REFUSAL_CACHE_TIME
            };
            let failure = failure.with_prefix(&format!("the jump host {}", hop.name));
            shared.failure = Some((failure.clone(), Instant::now() + cache_time));
            Err(failure)
        }
    }
}
