//! The HTTP server: AWX's API and the web pages. `routes.rs` lists what it serves.

mod access;
mod approvals;
mod callback;
mod endpoint;
mod error;
mod events;
mod info;
mod launches;
mod listener;
mod lists;
mod metrics;
mod output;
mod pages;
mod request;
mod response;
mod routes;
mod run_view;
mod runs;
mod templates;
mod window;

use std::sync::{Arc, Mutex};

use indexmap::IndexMap;

use self::access::Throttle;
pub use self::listener::Listener;
use self::run_view::ViewCache;
use crate::server::Server;

/// The state that all requests share.
pub struct Web {
    server: Arc<Server>,
    logins: Throttle,
    callbacks: Throttle,
    /// The cached views of the runs that were viewed most recently, by run id.
    view_caches: Mutex<IndexMap<i64, Arc<ViewCache>>>,
    /// Held while the queue is checked and a run is added, so that the check stays valid.
    queue_lock: Mutex<()>,
}

impl Web {
    fn new(server: Arc<Server>) -> Self {
        Self {
            server,
            logins: Throttle::default(),
            callbacks: Throttle::default(),
            view_caches: Mutex::default(),
            queue_lock: Mutex::default(),
        }
    }
}
