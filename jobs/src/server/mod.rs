//! The running server: what its threads share, and its start and end.

mod catalogue;
mod execution;
mod inquiry;
mod process;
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
use tokio::signal::unix::{SignalKind, signal};

pub use self::catalogue::{Catalogue, Enrolled};
use self::inquiry::Inquiries;
pub use self::process::CHECKOUT;
use self::process::{Leash, Stop};
use self::webhook::Webhooks;
use crate::file::ArgumentCheck;
use crate::store::{Ending, Order, Status, Store};
use crate::{lock, web};

pub struct Options {
    pub jobs: PathBuf,
    pub state: PathBuf,
    pub listen: String,
    pub public_url: Option<String>,
    /// A certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Whose X-Forwarded-For is believed.
    pub trusted_proxies: Vec<IpAddr>,
    pub check_arguments: ArgumentCheck,
}

pub struct Server {
    pub options: Options,
    pub store: Store,
    pub inquiries: Inquiries,
    /// Why the jobs file, as it now is, is not in use.
    pub fault: Mutex<Option<String>>,
    catalogue: Mutex<Arc<Catalogue>>,
    active: Mutex<HashMap<i64, Active>>,
    /// muster itself.
    program: PathBuf,
    /// Every run has it open, and so locked, for as long as it lives.
    children: File,
    webhooks: Webhooks,
    alarm: SyncSender<()>,
    is_stopping: AtomicBool,
}

struct Active {
    job_id: i64,
    /// None for a run that changes nothing.
    inventories: Vec<PathBuf>,
    leash: Arc<Leash>,
}

/// Returns once SIGINT or SIGTERM has come and the runs have ended.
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
    let only_one = open("server.lock")?;
    let children = open("runs.lock")?;
    ensure!(
        only_one.try_lock().is_ok(),
        "another muster serve is using {}",
        options.state.display()
    );
    // However many people are watching, the runs come first. On Linux a priority is one thread's.
    let be_nice = || {
        #[cfg(target_os = "linux")]
        rustix::process::setpriority_process(None, 10).ok();
    };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .on_thread_start(be_nice)
        .enable_all()
        .build()?;
    let _entered = runtime.enter();
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let door = runtime.block_on(web::Door::open(&options))?;
    let address = door.address()?;

    let (alarm, woken) = sync_channel(1);
    let server = Arc::new(Server {
        catalogue: Mutex::new(Arc::new(Catalogue::enrol(file, &store)?)),
        program: std::env::current_exe()?,
        webhooks: Webhooks::new(
            runtime.handle().clone(),
            options
                .public_url
                .as_deref()
                .map_or_else(|| options.base_url(address), |url| url.trim_end_matches('/').into()),
        ),
        inquiries: Inquiries::default(),
        fault: Mutex::default(),
        active: Mutex::default(),
        is_stopping: AtomicBool::new(false),
        options,
        store,
        children,
        alarm,
    });
    server.recover()?;
    runtime.spawn(door.serve(server.clone()));
    let stopper = server.clone();
    runtime.spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        stopper.is_stopping.store(true, Ordering::SeqCst);
        stopper.wake();
    });
    server.greet(address)?;
    scheduler::run(&server, &woken);
    server.webhooks.finish();
    runtime.shutdown_background();
    Ok(())
}

impl Options {
    fn base_url(&self, address: SocketAddr) -> String {
        format!("http{}://{address}", if self.tls.is_some() { "s" } else { "" })
    }
}

/// The server's own log is its standard error.
pub fn remark(message: impl std::fmt::Display) {
    let line = message.to_string().replace(|c: char| c.is_control() && c != '\n', " ");
    writeln!(std::io::stderr(), "{line}").ok();
}

impl Server {
    fn greet(&self, address: SocketAddr) -> Result<()> {
        remark(format_args!("listening on {}", self.options.base_url(address)));
        if !address.ip().is_loopback() && self.options.tls.is_none() {
            remark(
                "[WARNING]: tokens cross the network in the clear; give --tls-cert and --tls-key, or put a proxy in front",
            );
        }
        if self.store.tokens()?.is_empty() {
            remark(format_args!(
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
        // If it is full, a wake-up is due already.
        self.alarm.try_send(()).ok();
    }

    pub fn launch(&self, order: &Order) -> Result<i64> {
        self.store.add(order).inspect(|_| self.wake())
    }

    /// False if it is over already.
    pub fn cancel(&self, id: i64, by: &str) -> Result<bool> {
        let active = lock(&self.active);
        let why = format!("{by} canceled it.");
        let Some(run) = active.get(&id) else {
            return self.store.finish(
                id,
                Status::Pending,
                &Ending::early(Status::Canceled, why),
                None,
            );
        };
        run.leash.pull(Stop::Canceled(why));
        Ok(true)
    }
}
