//! Working on all of a restore's hosts together.

use muster_runner::{Host, Stopped, in_forks};

/// Runs `work` for all of `items` at once, and fails if it fails for any. `--forks` does not limit
/// it, because etcd's members wait for each other.
pub async fn on_all<T: Sync>(
    items: &[T],
    work: impl AsyncFn(&T) -> Result<(), Stopped> + Sync,
) -> Result<(), Stopped> {
    in_forks(items.len().max(1), items, work).await.into_iter().collect()
}

/// The names of `hosts`, for a message.
pub fn names_of<'h>(hosts: impl IntoIterator<Item = &'h Host>) -> String {
    Vec::from_iter(hosts.into_iter().map(|host| host.name.as_str())).join(", ")
}
