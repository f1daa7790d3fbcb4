//! Decides when a kept shell must check that a new shell would still be the same.
//!
//! Ansible starts a shell for each task, so a task sees the groups, limits and environment that
//! earlier tasks set. The check starts a few programs on the host, so a run that changes nothing
//! skips most checks.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use muster_values::lock;

/// A check is also made after this time, because a background job or another administrator may
/// change a host too.
const MAX_UNCHECKED_TIME: Duration = Duration::from_secs(1);

/// How many commands that may change something have ended. All hosts count, since they may share a
/// user directory.
pub type ChangeCount = Arc<AtomicU64>;

pub struct LoginWatch {
    changes: ChangeCount,
    last_check: Mutex<LastCheck>,
}

struct LastCheck {
    changes: u64,
    time: Instant,
    is_pending: bool,
}

impl LoginWatch {
    pub fn new(changes: ChangeCount) -> Self {
        let last_check = LastCheck {
            changes: changes.load(Ordering::Relaxed),
            time: Instant::now(),
            is_pending: false,
        };
        Self { changes, last_check: Mutex::new(last_check) }
    }

    pub fn note_change(&self) {
        self.changes.fetch_add(1, Ordering::Relaxed);
    }

    /// Schedules a check if something may have changed. This is done only between tasks, because a
    /// task may take away the right to start a new shell.
    pub fn begin_task(&self) {
        let changes = self.changes.load(Ordering::Relaxed);
        let mut last = lock(&self.last_check);
        if last.changes != changes || last.time.elapsed() > MAX_UNCHECKED_TIME {
            *last = LastCheck { changes, time: Instant::now(), is_pending: true };
        }
    }

    pub fn take_pending_check(&self) -> bool {
        std::mem::take(&mut lock(&self.last_check).is_pending)
    }
}
