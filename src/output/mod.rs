//! The sinks for a run's events: JSON, plain lines, or lines with live progress below them on a
//! terminal.

pub mod audit;
mod callbacks;
pub mod debug_log;
pub mod diagnostics;
mod groups;
mod host_list;
mod live;
mod log_file;
mod options;
mod pending_hosts;
mod printout;
mod queue;
mod repeat_filter;
pub mod report;
mod results;
mod screen;
mod slow_tasks;
mod text;

use std::io::{IsTerminal, Write, stderr, stdout};

use muster_events::{Event, Kind, RenderedEvent};
use parking_lot::Mutex;

pub use self::callbacks::Tool;
use self::live::LiveProgress;
pub use self::live::without_progress;
pub use self::options::OutputOptions;
use self::printout::{Printout, Stream};
pub use self::queue::{flush, queued};
pub use self::repeat_filter::RepeatFilter;
use self::screen::Screen;
pub use self::text::printable;

pub fn sink(options: OutputOptions) -> impl Fn(Event) + Send + Sync {
    let prints_text = !options.json && !options.is_served;
    let is_document = options.callbacks.need_stdout_alone();
    let live = (has_terminal() && !options.json && !is_document).then(LiveProgress::new);
    let screen = match options.is_like_ansible || !prints_text {
        true => Screen::immediate(live),
        false => Screen::for_cluster(live, options.verbosity > 0),
    };
    let options = Mutex::new(options);
    move |event| {
        let options = &mut *options.lock();
        if options.json {
            serde_json::to_string(&event)
                .iter()
                .for_each(|line| print(&format!("{line}\n"), false));
            if options.log_file.is_none() && !options.callbacks.write_files() {
                return;
            }
        }
        let of_play = options.callbacks.handle(&event);
        let is_from_play = of_play.is_some();
        let printout = match (of_play, &event.kind) {
            (Some(printout), _) => printout,
            (None, Kind::RunStarted { .. }) if options.is_like_ansible => {
                std::mem::take(&mut options.preamble)
            }
            (None, other) => {
                let stream = if is_document { Stream::Stderr } else { Stream::Stdout };
                Printout::of(other, options.verbosity > 0, stream)
            }
        };
        if let Some(log_file) = &options.log_file {
            log_file.add(&printout);
        }
        match (options.json, options.is_served) {
            // A callback's own warnings are in no event.
            (true, _) if is_from_play => printout.only_warnings().print(),
            (true, _) => {}
            (false, true) => send_to_server(event, printout.into_text()),
            (false, false) => screen.lock().show(event.kind, printout, is_from_play),
        }
    }
}

fn has_terminal() -> bool {
    stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

fn send_to_server(mut event: Event, text: String) {
    // The result is reduced to what the text shows, because the rest, such as a labelled loop item,
    // may be a secret.
    if let Kind::TaskFinished(result) | Kind::ItemFinished(result) = &mut event.kind
        && let Some(play) = &mut result.play
    {
        play.result = results::displayed_result(play);
    }
    if !matches!(event.kind, Kind::TaskStarted { .. } | Kind::Transfer { .. }) {
        serde_json::to_string(&RenderedEvent { event, text })
            .into_iter()
            .for_each(|line| print(&(line + "\n"), false));
    }
}

/// Prints only what the operator asked for to standard output, so that it can be redirected to a
/// file. Other messages go to standard error.
pub fn print_for_redirection(event: Event) {
    match &event.kind {
        Kind::UserDataMade { user_data, .. } => print(user_data, false),
        Kind::KubeconfigMade { kubeconfig: Some(kubeconfig), .. } => {
            print(kubeconfig, false);
            print(&text::describe(&event.kind, false), true);
        }
        Kind::MirrorListed { .. } => print(&text::describe(&event.kind, false), false),
        Kind::RunStarted { .. } | Kind::PhaseStarted { .. } | Kind::RunFinished { .. } => {}
        other => print(&text::describe(other, false), true),
    }
}

/// Ignores write errors: a closed pipe, as after `head`, is no reason to leave hosts half changed.
fn print(text: &str, to_stderr: bool) {
    let stream: &mut dyn Write = if to_stderr { &mut stderr() } else { &mut stdout() };
    stream.write_all(text.as_bytes()).ok();
}
