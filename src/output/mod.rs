//! The readers of a run's events: JSON, plain lines, or lines under which a terminal shows progress.

mod live;
pub mod report;
mod text;

use std::io::{IsTerminal, Write, stderr, stdout};
use std::sync::{Mutex, PoisonError};

use muster_events::{Event, Kind};

use live::Live;
pub use text::printable;

pub fn reader(json: bool, verbose: bool) -> impl Fn(Event) + Send + Sync {
    let is_terminal =
        stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let live = Mutex::new((is_terminal && !json).then(Live::new));
    move |event| {
        if json {
            return serde_json::to_string(&event)
                .iter()
                .for_each(|line| print(&format!("{line}\n"), false));
        }
        let is_complaint = matches!(event.kind, Kind::Warning { .. } | Kind::Error { .. });
        let lines = text::describe(&event.kind, verbose);
        match &mut *live.lock().unwrap_or_else(PoisonError::into_inner) {
            None => print(&lines, is_complaint),
            Some(live) => {
                live.update(&event.kind);
                // The host's own line already says what it waits for.
                if !lines.is_empty() && !matches!(event.kind, Kind::Waiting { .. }) {
                    live.above(|| print(&lines, is_complaint));
                }
            }
        }
    }
}

/// A reader that has gone away, as `head` does, is no reason to leave hosts half done.
fn print(text: &str, to_stderr: bool) {
    let stream: &mut dyn Write = if to_stderr { &mut stderr() } else { &mut stdout() };
    stream.write_all(text.as_bytes()).ok();
}
