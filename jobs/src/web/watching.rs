//! What a run's page asks for each second, and what its viewers share.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;

use super::Web;
use super::message::{Answer, JSON, Reply, Request};
use super::window::{Size, Wish};
use crate::lock;
use crate::log::{Reader, Summary};

const RUNS_KEPT: usize = 8;
const SHARED_FOR: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Watched {
    summary: Mutex<Summary>,
    shared: Mutex<Option<Shared>>,
}

/// One reply for all who follow a log that grows faster than a full window a look.
struct Shared {
    made: Instant,
    /// Whoever still lacks this entry is over a full window behind.
    left_out: usize,
    json: String,
}

impl Web {
    fn watched(&self, run: i64) -> Arc<Watched> {
        let mut all = lock(&self.watched);
        let own = all.shift_remove(&run).unwrap_or_default();
        (all.len() >= RUNS_KEPT).then(|| all.shift_remove_index(0));
        all.entry(run).or_insert(own).clone()
    }

    /// The run, its summary, and a window on its log.
    pub(super) fn look(&self, request: &Request, word: &str) -> Answer {
        // The run is read before its log, so that one which is over comes with its last line.
        let run = self.run(word)?;
        let wish = Wish::of(request)?;
        let watched = self.watched(run.id);
        let is_live = !run.status.is_over() && wish.is_following();
        let serves = |shared: &&Shared| {
            is_live && wish.after <= shared.left_out && shared.made.elapsed() < SHARED_FOR
        };
        if let Some(shared) = lock(&watched.shared).as_ref().filter(serves) {
            return Ok(Reply::new(JSON, shared.json.clone()));
        }
        let log = Reader::open(&self.server.options.state, run.id)?;
        let mut window = wish.window(&log, Size::FULL)?;
        let left_out = window.left_out.filter(|_| is_live);
        if left_out.is_some() {
            // Nobody reads that fast, and the next look will replace it.
            window = wish.window(&log, Size::SCREEN)?;
        }
        let recap = log.end()?.map(|(end, _)| end.recap);
        let summary = {
            let mut summary = lock(&watched.summary);
            summary.catch_up(&log)?;
            summary.to_json(recap.as_deref())
        };
        let json = json!({ "run": self.describe(&run), "summary": summary, "log": window.json })
            .to_string();
        if let Some(left_out) = left_out {
            *lock(&watched.shared) =
                Some(Shared { made: Instant::now(), left_out, json: json.clone() });
        }
        Ok(Reply::new(JSON, json))
    }

    /// For a change of filter, or earlier lines.
    pub(super) fn log_window(&self, request: &Request, word: &str) -> Answer {
        Ok(Reply::json(Wish::of(request)?.window(&self.log(word)?, Size::FULL)?.json))
    }
}
