//! The process-wide set-up of a command that works on hosts.

use std::pin::Pin;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

/// Completes on Ctrl-C, or when a scheduler ends the process.
pub type Interrupted = Pin<Box<dyn Future<Output = ()>>>;

pub fn until_done(
    work: impl AsyncFnOnce(Interrupted) -> muster_runner::ExitCode,
) -> Result<ExitCode> {
    allow_many_files();
    // These threads only encrypt, and each one costs memory.
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let code = runtime.block_on(async { anyhow::Ok(work(interruption()?).await) })?;
    // A name lookup that hangs must not keep the process.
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

fn interruption() -> Result<Interrupted> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(Box::pin(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }))
}
