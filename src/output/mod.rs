//! The readers of a run's events: JSON, plain lines, or lines under which a terminal shows progress.

mod ad_hoc;
pub mod audit;
mod awaited;
mod live;
mod log_file;
mod news;
mod play;
mod queue;
pub mod report;
mod results;
mod text;

use std::io::{IsTerminal, Write, stderr, stdout};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use muster_events::{Event, Kind, Shown};
use muster_inventory::Config;

pub use self::ad_hoc::AdHoc;
use self::live::Live;
pub use self::live::without_progress;
use self::log_file::LogFile;
pub use self::news::News;
use self::play::PlayText;
pub use self::queue::{flush, queued};
pub use self::text::printable;
use crate::args::run::RunArgs;

/// How a run is shown.
pub struct Manner {
    pub json: bool,
    pub is_served: bool,
    pub verbosity: u8,
    pub shows_ok: bool,
    pub shows_skipped: bool,
    pub shows_stats: bool,
    pub ad_hoc: Option<AdHoc>,
    pub log_file: Option<LogFile>,
}

impl Manner {
    pub fn of(flags: &RunArgs, config: &Config) -> Result<Self> {
        let switch =
            |key: &str| config.flag("defaults", key, &[&format!("ANSIBLE_{}", key.to_uppercase())]);
        if let Some(on) = switch("force_color")?
            .filter(|on| *on)
            .or(switch("nocolor")?.filter(|off| *off).map(|_| false))
            .filter(|_| flags.served_by.is_none())
        {
            console::set_colors_enabled(on);
            console::set_colors_enabled_stderr(on);
        }
        Ok(Self {
            json: flags.json,
            is_served: flags.served_by.is_some(),
            verbosity: flags.verbosity(config)?,
            shows_ok: switch("display_ok_hosts")? != Some(false),
            shows_skipped: switch("display_skipped_hosts")?.or(config.flag(
                "defaults",
                "display_skipped_hosts",
                &["DISPLAY_SKIPPED_HOSTS"],
            )?) != Some(false),
            shows_stats: switch("show_custom_stats")? == Some(true),
            ad_hoc: None,
            log_file: LogFile::open(config),
        })
    }
}

pub fn reader(manner: Manner) -> impl Fn(Event) + Send + Sync {
    let is_terminal =
        stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let state = Mutex::new(((is_terminal && !manner.json).then(Live::new), PlayText::default()));
    move |event| {
        manner.ad_hoc.iter().for_each(|ad_hoc| ad_hoc.keep(&event.kind));
        if manner.json {
            serde_json::to_string(&event)
                .iter()
                .for_each(|line| print(&format!("{line}\n"), false));
            if manner.log_file.is_none() {
                return;
            }
        }
        let (live, play) = &mut *state.lock().unwrap_or_else(PoisonError::into_inner);
        let is_complaint = matches!(event.kind, Kind::Warning { .. } | Kind::Error { .. });
        let own = manner.ad_hoc.as_ref().map_or_else(
            || play.describe(&event.kind, &manner),
            |ad_hoc| ad_hoc.describe(&event.kind),
        );
        let lines = own.unwrap_or_else(|| text::describe(&event.kind, manner.verbosity > 0));
        if let Some(log_file) = &manner.log_file {
            let level = match event.kind {
                Kind::Error { .. } => "ERROR",
                Kind::Warning { .. } => "WARNING",
                _ => "INFO",
            };
            log_file.add(level, &lines);
        }
        match live {
            _ if manner.json => {}
            _ if manner.is_served => tell_server(event, lines),
            None => print(&lines, is_complaint),
            Some(live) => {
                // The live lines already say what is being waited for.
                let is_shown = live.update(&event.kind);
                if !lines.is_empty() && !is_shown {
                    live.above(|| print(&lines, is_complaint));
                }
            }
        }
    }
}

fn tell_server(mut event: Event, text: String) {
    // What the text leaves out, such as a labelled item, may be a secret.
    if let Kind::TaskFinished(result) | Kind::ItemFinished(result) = &mut event.kind
        && let Some(play) = &mut result.play
    {
        play.result = results::shown(play);
    }
    if !matches!(event.kind, Kind::TaskStarted { .. } | Kind::Transfer { .. }) {
        serde_json::to_string(&Shown { event, text })
            .into_iter()
            .for_each(|line| print(&(line + "\n"), false));
    }
}

/// So that standard output can go to a file.
pub fn user_data_alone(event: Event) {
    match &event.kind {
        Kind::UserDataMade { user_data, .. } => print(user_data, false),
        Kind::RunStarted { .. } | Kind::PhaseStarted { .. } | Kind::RunFinished { .. } => {}
        other => print(&text::describe(other, false), true),
    }
}

/// A reader that has gone away, as `head` does, is no reason to leave hosts half done.
fn print(text: &str, to_stderr: bool) {
    let stream: &mut dyn Write = if to_stderr { &mut stderr() } else { &mut stdout() };
    stream.write_all(text.as_bytes()).ok();
}
