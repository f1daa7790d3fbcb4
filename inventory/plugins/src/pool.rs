//! The helpers that wait for a call.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, anyhow};
use parking_lot::{Condvar, Mutex};

use crate::server::Server;
use crate::{Helper, Installation, Setup};

/// Up to this many helpers are forked without a wait.
const EAGER_HELPERS: usize = 4;
/// How long a call waits for a busy helper before it gets a new one. Quick calls thus share a few
/// helpers, and a slow or hung one delays the others by no more than this.
const BUSY_WAIT: Duration = Duration::from_millis(100);
/// How long Python may take to load ansible-core.
const START_LIMIT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct Pool {
    server: OnceLock<Result<Server, String>>,
    helpers: Mutex<Helpers>,
    returned: Condvar,
    /// Held while a helper starts, so that calls which all wait for ansible-core to load do not each
    /// get a helper of their own.
    starting: Mutex<()>,
}

#[derive(Default)]
struct Helpers {
    idle: Vec<Helper>,
    forked: usize,
}

impl Pool {
    pub fn take(&self, installation: &Installation, setup: &Setup) -> Result<Helper> {
        let mut helpers = self.helpers.lock();
        if helpers.forked >= EAGER_HELPERS {
            self.returned.wait_while_for(&mut helpers, |all| all.idle.is_empty(), BUSY_WAIT);
        }
        if let Some(helper) = helpers.idle.pop() {
            return Ok(helper);
        }
        drop(helpers);
        let _starting = self.starting.lock();
        if let Some(helper) = self.helpers.lock().idle.pop() {
            return Ok(helper);
        }
        let start = || Server::start(installation, setup).map_err(|error| format!("{error:#}"));
        let server = self.server.get_or_init(start).as_ref().map_err(|error| anyhow!("{error}"))?;
        let helper = Helper::fork(server, START_LIMIT)?;
        self.helpers.lock().forked += 1;
        Ok(helper)
    }

    pub fn put_back(&self, helper: Helper) {
        self.helpers.lock().idle.push(helper);
        self.returned.notify_one();
    }
}
