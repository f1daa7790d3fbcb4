//! The threads of a run. One walks the plays, and each host that is running a task has one, as it
//! has a fork in Ansible.
//!
//! They may block, in a lookup or a large template. The runtime's own threads drive the connections
//! and timers.

use anyhow::{Context, Result};
use muster_runner::{CancellationToken, Deadline, until_cancelled};
use tokio::runtime::Handle;

/// Makes a future with `work` and runs it, both on a thread of its own. Returns `None` if `cancel`
/// ended it.
pub(super) async fn on_own_thread<T: Send + 'static>(
    cancel: &CancellationToken,
    work: impl AsyncFnOnce() -> T + Send + 'static,
) -> Result<Option<T>> {
    let cancel = cancel.clone();
    let runtime = Handle::current();
    let deadline = Deadline::current();
    let run = move || runtime.block_on(deadline.apply_to(until_cancelled(&cancel, work())));
    tokio::task::spawn_blocking(run).await.context("a thread of the run broke off")
}
