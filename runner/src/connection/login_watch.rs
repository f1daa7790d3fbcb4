//! When a kept shell must check that a new one would still be like it.
//!
//! Ansible starts a shell for each task, so a task sees the groups, limits and environment that earlier tasks set.
//! The check costs the host a program or three, so a run that changes nothing skips most checks.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::lock;

/// A background job or another administrator may change a host too.
const LONGEST_UNCHECKED: Duration = Duration::from_secs(1);

/// How many commands that may change something have ended. All hosts count, since they may share a user directory.
pub type ChangeCount = Arc<AtomicU64>;

pub struct LoginWatch {
    changes: ChangeCount,
    last_check: Mutex<LastCheck>,
}

struct LastCheck {
    changes: u64,
    time: Instant,
    is_due: bool,
}

impl LoginWatch {
    pub fn new(changes: ChangeCount) -> Self {
        let last_check = LastCheck {
            changes: changes.load(Ordering::Relaxed),
            time: Instant::now(),
            is_due: false,
        };
        Self { changes, last_check: Mutex::new(last_check) }
    }

    pub fn note_change(&self) {
        self.changes.fetch_add(1, Ordering::Relaxed);
    }

    /// A shell is never replaced within a task, which may have taken away the right to start one.
    pub fn begin_task(&self) {
        let changes = self.changes.load(Ordering::Relaxed);
        let mut last = lock(&self.last_check);
        if last.changes != changes || last.time.elapsed() > LONGEST_UNCHECKED {
            *last = LastCheck { changes, time: Instant::now(), is_due: true };
        }
    }

    pub fn take_due(&self) -> bool {
        std::mem::take(&mut lock(&self.last_check).is_due)
    }
}
