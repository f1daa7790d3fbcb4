//! The running server: the state that its threads share, its startup and its shutdown.

mod catalogue;
mod execution;
mod process;
mod query;
mod scheduler;
mod webhook;

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use muster_values::lock;
use tokio::signal::unix::{SignalKind, signal};

pub use self::catalogue::{Catalogue, RegisteredJob};
pub use self::process::CHECKOUT;
use self::process::{StopReason, Supervisor};
use self::query::Queries;
use self::webhook::Webhooks;
use crate::file::ArgumentCheck;
use crate::store::{NewRun, RunResult, Status, Store};
use crate::web;

pub struct Options {
    pub jobs: PathBuf,
    pub state: PathBuf,
    pub listen: String,
    pub public_url: Option<String>,
    /// A certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// The proxies whose X-Forwarded-For header is trusted.
    pub trusted_proxies: Vec<IpAddr>,
    pub check_arguments: ArgumentCheck,
}

pub struct Server {
    pub options: Options,
    pub store: Store,
    pub queries: Queries,
    /// The error that prevents the current contents of the jobs file from being used.
    pub jobs_file_error: Mutex<Option<String>>,
    catalogue: Mutex<Arc<Catalogue>>,
    active: Mutex<HashMap<i64, ActiveRun>>,
    /// The path of the muster binary, which is started for each run.
    executable: PathBuf,
    /// The locked file `runs.lock`. Every run inherits it, so the lock is held for as long as any
    /// run is alive.
    runs_lock: File,
    webhooks: Webhooks,
    wakeup_sender: SyncSender<()>,
    is_stopping: AtomicBool,
}

struct ActiveRun {
    job_id: i64,
    /// The inventories that the run may change. Empty for a run that changes nothing.
    inventories: Vec<PathBuf>,
    supervisor: Arc<Supervisor>,
}

/// Runs the server. Returns once SIGINT or SIGTERM has arrived and the runs have ended.
///
/// # Errors
/// If the jobs file, the state folder or the address cannot be used.
pub fn serve(mut options: Options) -> Result<()> {
    options.state = std::path::absolute(&options.state)?;
    let file = Catalogue::read(&options)?;
    let store = Store::open(&options.state)?;
    let open = |name| {
        File::options()
            .create(true)
            .append(true)
            .read(true)
            .open(options.state.join(name))
            .with_context(|| format!("cannot write in {}", options.state.display()))
    };
    let server_lock = open("server.lock")?;
    let runs_lock = open("runs.lock")?;
    ensure!(
        server_lock.try_lock().is_ok(),
        "another muster serve is using {}",
        options.state.display()
    );
    // The web threads get a lower priority, so that viewers cannot slow the runs down. On Linux a
    // priority applies to a single thread.
    let lower_priority = || {
        #[cfg(target_os = "linux")]
        rustix::process::setpriority_process(None, 10).ok();
    };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .on_thread_start(lower_priority)
        .enable_all()
        .build()?;
    let _entered = runtime.enter();
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let listener = runtime.block_on(web::Listener::open(&options))?;
    let address = listener.address()?;

    let (wakeup_sender, wakeup_receiver) = sync_channel(1);
    let base_url = match options.public_url.as_deref() {
        Some(url) => url.trim_end_matches('/').to_owned(),
        None => options.base_url(address),
    };
    let server = Arc::new(Server {
        catalogue: Mutex::new(Arc::new(Catalogue::register(file, &store)?)),
        executable: std::env::current_exe()?,
        webhooks: Webhooks::new(runtime.handle().clone(), base_url),
        queries: Queries::default(),
        jobs_file_error: Mutex::default(),
        active: Mutex::default(),
        is_stopping: AtomicBool::new(false),
        options,
        store,
        runs_lock,
        wakeup_sender,
    });
    server.recover()?;
    runtime.spawn(listener.serve(server.clone()));
    let stopper = server.clone();
    runtime.spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        stopper.is_stopping.store(true, Ordering::SeqCst);
        stopper.wake();
    });
    server.log_startup(address)?;
    scheduler::run(&server, &wakeup_receiver);
    server.webhooks.finish();
    runtime.shutdown_background();
    Ok(())
}

impl Options {
    fn base_url(&self, address: SocketAddr) -> String {
        format!("http{}://{address}", if self.tls.is_some() { "s" } else { "" })
    }
}

/// Writes a line to the server's own log, which is its standard error.
pub fn log_line(message: impl std::fmt::Display) {
    let line = message.to_string().replace(|c: char| c.is_control() && c != '\n', " ");
    writeln!(std::io::stderr(), "{line}").ok();
}

impl Server {
    fn log_startup(&self, address: SocketAddr) -> Result<()> {
        log_line(format_args!("listening on {}", self.options.base_url(address)));
        if !address.ip().is_loopback() && self.options.tls.is_none() {
            log_line(
                "[WARNING]: tokens cross the network in the clear; give --tls-cert and --tls-key, \
                 or put a proxy in front",
            );
        }
        if self.store.tokens()?.is_empty() {
            log_line(format_args!(
                "there is no token yet: muster token create NAME --state {}",
                self.options.state.display()
            ));
        }
        Ok(())
    }

    pub fn catalogue(&self) -> Arc<Catalogue> {
        lock(&self.catalogue).clone()
    }

    fn wake(&self) {
        // If the channel is full, a wake-up is already pending.
        self.wakeup_sender.try_send(()).ok();
    }

    pub fn launch(&self, new_run: &NewRun) -> Result<i64> {
        self.store.add(new_run).inspect(|_| self.wake())
    }

    /// Cancels a pending or running run. Returns false if it has already ended.
    pub fn cancel(&self, id: i64, user: &str) -> Result<bool> {
        let active = lock(&self.active);
        let explanation = format!("{user} canceled it.");
        let Some(run) = active.get(&id) else {
            let result = RunResult::without_recap(Status::Canceled, explanation);
            return self.store.finish(id, Status::Pending, &result, None);
        };
        run.supervisor.request_stop(StopReason::Canceled(explanation));
        Ok(true)
    }
}
