//! The process-wide set-up of a command that works on hosts.

use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use muster_runner::{CancellationToken, MOST_FORKS, THREAD_STACK_BYTES};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::output;

/// Cancelled by Ctrl-C, or when a scheduler ends the process.
pub static INTERRUPT: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

pub fn until_done(work: impl Future<Output = muster_runner::ExitCode>) -> Result<ExitCode> {
    let work = Box::pin(work);
    allow_many_files();
    // These threads only encrypt and drive timers, and each one costs memory.
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        // Each fork is one of these threads, and may wait for another that reads a file or resolves a name.
        .max_blocking_threads(3 * MOST_FORKS)
        .thread_stack_size(THREAD_STACK_BYTES)
        .enable_all()
        .build()?;
    let code = runtime.block_on(async {
        watch_for_signals()?;
        anyhow::Ok(work.await)
    })?;
    let code = if output::flush() { code } else { muster_runner::ExitCode::Interrupted };
    // A lookup that is still running must not keep the process.
    runtime.shutdown_background();
    Ok(ExitCode::from(code as u8))
}

/// Each host or caller holds a socket, and the usual soft limit is 1024. A refusal only leaves it there.
pub fn allow_many_files() {
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard))
        .ok();
}

/// Has this process interrupted if its parent is killed, since nobody would then see or stop it.
pub fn end_with(parent: i32) -> Result<()> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGTERM)?;
    ensure!(nix::unistd::getppid().as_raw() == parent, "the server that started this run is gone");
    Ok(())
}

/// In a task of its own, so that a signal is seen whatever the command's thread is doing.
fn watch_for_signals() -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        INTERRUPT.cancel();
    });
    Ok(())
}
