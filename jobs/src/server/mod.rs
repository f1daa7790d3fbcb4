//! The running server: the state that its threads share, its startup and its shutdown.

mod approval;
mod catalogue;
mod dispatch;
mod execution;
mod process;
mod query;
mod reload;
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
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_values::lock;
use muster_values::text::read_text;
use tokio::signal::unix::{SignalKind, signal};

pub use self::catalogue::{Catalogue, RegisteredJob};
pub use self::process::CHECKOUT;
use self::process::{StopReason, Supervisor};
use self::query::Queries;
use self::reload::Reloader;
use self::webhook::Webhooks;
use crate::file::{ArgumentCheck, JobsFile, NamedFiles};
use crate::secret_key::SecretKey;
use crate::store::{LaunchKey, NewRun, Run, Store};
use crate::web;

/// How long a state of the jobs' files that may be a passing one must last, to be taken as meant.
const SETTLING_TIME: Duration = Duration::from_secs(10);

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
    pub key: SecretKey,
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
    inventories: Arc<[PathBuf]>,
    supervisor: Arc<Supervisor>,
}

/// Runs the server. Returns once SIGINT or SIGTERM has arrived and the runs have ended.
///
/// # Errors
/// If the jobs file, the state folder or the address cannot be used.
pub fn serve(mut options: Options) -> Result<()> {
    options.state = std::path::absolute(&options.state)?;
    let text = read_text(&options.jobs)?;
    let file = JobsFile::from_text(&text, &options.jobs, options.check_arguments, NamedFiles::All)?;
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
    let key = SecretKey::open(&options.state)?;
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
        catalogue: Mutex::new(Arc::new(Catalogue::register(file, &store, &key)?)),
        executable: std::env::current_exe()?,
        webhooks: Webhooks::new(runtime.handle().clone(), base_url),
        queries: Queries::default(),
        jobs_file_error: Mutex::default(),
        active: Mutex::default(),
        is_stopping: AtomicBool::new(false),
        options,
        store,
        key,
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
    scheduler::run(&server, Reloader::new(text), &wakeup_receiver);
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

    pub fn launch(&self, new_run: &NewRun, key: Option<&LaunchKey>) -> Result<i64> {
        self.store.add(new_run, key).inspect(|_| self.wake())
    }

    /// Cancels a run, and its plan if that has not ended. Returns false if the run has ended.
    pub fn cancel(&self, run: &Run, user: &str) -> Result<bool> {
        // No run starts while this is held.
        let active = lock(&self.active);
        let explanation = format!("{user} canceled it.");
        let cancel = |id: i64| {
            let is_canceled = self.store.cancel(id, user, &explanation)?;
            if let Some(running) = active.get(&id) {
                running.supervisor.request_stop(StopReason::Canceled(explanation.clone()));
            }
            anyhow::Ok(is_canceled)
        };
        let is_canceled = cancel(run.id)?;
        run.approval.iter().try_for_each(|approval| cancel(approval.plan).map(drop))?;
        Ok(is_canceled)
    }
}
