//! The process-wide set-up of a command that works on hosts.

use std::pin::Pin;
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use muster_runner::{CancellationToken, MAX_FORKS, THREAD_STACK_BYTES};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::output;

/// Cancelled by Ctrl-C, or when a scheduler ends the process.
pub static INTERRUPT: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

pub fn run_to_completion(work: impl Future<Output = muster_runner::ExitCode>) -> Result<ExitCode> {
    run_boxed(Box::pin(work))
}

/// The work is boxed so that the runtime is compiled once, and not for each command.
fn run_boxed(
    work: Pin<Box<dyn Future<Output = muster_runner::ExitCode> + '_>>,
) -> Result<ExitCode> {
    // These threads only encrypt and drive timers, and each one costs memory.
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        // Each fork uses one blocking thread, and may wait for another one that reads a file or
        // resolves a name.
        .max_blocking_threads(3 * MAX_FORKS)
        .thread_stack_size(THREAD_STACK_BYTES)
        .enable_all()
        .build()?;
    let code = runtime.block_on(async {
        watch_for_signals()?;
        anyhow::Ok(work.await)
    })?;
    let code = if output::flush() { code } else { muster_runner::ExitCode::Interrupted };
    // A lookup that is still running must not stop the process from exiting.
    runtime.shutdown_background();
    Ok(ExitCode::from(code as u8))
}

/// Raises the soft limit on open files to the hard limit. Each host or HTTP client needs a socket,
/// and the usual soft limit is 1024. If this fails, the limit stays as it was.
pub fn raise_open_file_limit() {
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard))
        .ok();
}

/// Arranges for this process to get SIGTERM if its parent is killed, since nobody could then watch
/// or stop it.
pub fn exit_with_parent(parent: i32) -> Result<()> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGTERM)?;
    ensure!(nix::unistd::getppid().as_raw() == parent, "the server that started this run is gone");
    Ok(())
}

/// Cancels `INTERRUPT` on SIGINT or SIGTERM. It runs in a task of its own, so that a signal is seen
/// whatever the command's thread is doing.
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
