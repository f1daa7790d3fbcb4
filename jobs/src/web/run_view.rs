//! The data that a run's page polls for each second, and the cache that its viewers share.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use muster_values::lock;
use serde_json::json;

use super::Web;
use super::request::Request;
use super::response::{self, JSON, RouteResult};
use super::window::{WindowQuery, WindowSize};
use crate::log::{Reader, Summary};

const MAX_CACHED_RUNS: usize = 8;
const SHARED_REPLY_LIFETIME: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct ViewCache {
    summary: Mutex<Summary>,
    shared: Mutex<Option<SharedReply>>,
}

/// A reply that is shared by all viewers of a log which grows by more than a full window between
/// polls.
struct SharedReply {
    created: Instant,
    /// The newest entry that did not fit in a full window. A viewer who has not received it is more
    /// than a window behind, and can be given this reply.
    last_omitted: usize,
    json: String,
}

impl Web {
    fn view_cache(&self, run: i64) -> Arc<ViewCache> {
        let mut caches = lock(&self.view_caches);
        let cache = caches.shift_remove(&run).unwrap_or_default();
        if caches.len() >= MAX_CACHED_RUNS {
            caches.shift_remove_index(0);
        }
        caches.entry(run).or_insert(cache).clone()
    }

    /// The run, its summary, and a window on its log.
    pub(super) fn run_view(&self, request: &Request) -> RouteResult {
        // The run is read before its log, so that a run reported as finished always comes with its
        // last line.
        let run = self.run(request)?;
        let query = WindowQuery::from_request(request)?;
        let cache = self.view_cache(run.id);
        let is_live = !run.status.is_over() && query.is_following();
        let is_reusable = |shared: &&SharedReply| {
            is_live
                && query.after <= shared.last_omitted
                && shared.created.elapsed() < SHARED_REPLY_LIFETIME
        };
        if let Some(shared) = lock(&cache.shared).as_ref().filter(is_reusable) {
            return Ok(response::with_type(JSON, shared.json.clone()));
        }
        let log = Reader::open(&self.server.options.state, run.id)?;
        let mut window = query.window(&log, WindowSize::FULL)?;
        let last_omitted = window.last_omitted.filter(|_| is_live);
        if last_omitted.is_some() {
            // Nobody can read that fast, and the next poll will replace the window, so one
            // screenful is enough.
            window = query.window(&log, WindowSize::SCREEN)?;
        }
        let recap = log.end()?.map(|(end, _)| end.recap);
        let summary = {
            let mut summary = lock(&cache.summary);
            summary.update(&log)?;
            summary.to_json(recap.as_deref())
        };
        let json = json!({ "run": self.describe(&run), "summary": summary, "log": window.json })
            .to_string();
        if let Some(last_omitted) = last_omitted {
            *lock(&cache.shared) =
                Some(SharedReply { created: Instant::now(), last_omitted, json: json.clone() });
        }
        Ok(response::with_type(JSON, json))
    }

    /// A window on the log alone. The page asks for it when a filter changes, or to show earlier
    /// lines.
    pub(super) fn log_window(&self, request: &Request) -> RouteResult {
        let query = WindowQuery::from_request(request)?;
        let window = query.window(&self.log(request)?, WindowSize::FULL)?;
        Ok(response::json(window.json))
    }
}
