//! Evaluating many hosts' variables at once, since each may run a slow lookup.

use anyhow::{Result, anyhow};
use muster_runner::Capacity;

/// The same number as the default of `forks`.
const MAX_THREADS: usize = 50;

/// Runs `evaluate` for each of `hosts`, on several threads. Returns the results in the order of
/// `hosts`, or the error of the first host that failed.
pub(crate) fn map_hosts<T: Send>(
    hosts: &[&String],
    evaluate: impl Fn(&str) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let hosts_per_thread = hosts.len().div_ceil(Capacity::of_process(MAX_THREADS).forks).max(1);
    let evaluate_all =
        |hosts: &[&String]| hosts.iter().map(|host| evaluate(host)).collect::<Result<Vec<_>>>();
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for hosts in hosts.chunks(hosts_per_thread) {
            let builder = std::thread::Builder::new().stack_size(muster_runner::THREAD_STACK_BYTES);
            threads.push(builder.spawn_scoped(scope, || evaluate_all(hosts))?);
        }
        let mut results = Vec::new();
        for thread in threads {
            results.extend(thread.join().map_err(|_| anyhow!("a thread panicked"))??);
        }
        Ok(results)
    })
}
