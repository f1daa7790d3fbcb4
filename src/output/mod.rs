//! The sinks for a run's events: JSON, plain lines, or lines with live progress below them on a
//! terminal.

mod ad_hoc;
pub mod audit;
pub mod debug_log;
mod groups;
mod host_list;
mod live;
mod log_file;
mod pending_hosts;
mod play;
mod queue;
mod repeat_filter;
pub mod report;
mod results;
mod screen;
mod slow_tasks;
mod text;

use std::io::{IsTerminal, Write, stderr, stdout};

use anyhow::Result;
use muster_events::{Event, Kind, RenderedEvent};
use muster_inventory::Config;
use parking_lot::Mutex;

pub use self::ad_hoc::AdHoc;
use self::live::LiveProgress;
pub use self::live::without_progress;
use self::log_file::LogFile;
use self::play::PlayText;
pub use self::queue::{flush, queued};
pub use self::repeat_filter::RepeatFilter;
use self::screen::Screen;
pub use self::text::printable;
use crate::args::run::RunArgs;

/// How a run is shown.
pub struct OutputOptions {
    pub json: bool,
    /// Whether the output must be line for line as Ansible prints it.
    pub is_like_ansible: bool,
    pub is_served: bool,
    pub verbosity: u8,
    pub shows_ok: bool,
    pub shows_skipped: bool,
    pub shows_stats: bool,
    pub ad_hoc: Option<AdHoc>,
    pub log_file: Option<LogFile>,
}

impl OutputOptions {
    pub fn from_flags(flags: &RunArgs, config: &Config) -> Result<Self> {
        let setting =
            |key: &str| config.flag("defaults", key, &[&format!("ANSIBLE_{}", key.to_uppercase())]);
        let force_on = setting("force_color")?.filter(|on| *on);
        let force_off = setting("nocolor")?.filter(|off| *off).map(|_| false);
        if let Some(on) = force_on.or(force_off).filter(|_| flags.served_by.is_none()) {
            console::set_colors_enabled(on);
            console::set_colors_enabled_stderr(on);
        }
        Ok(Self {
            json: flags.json,
            is_like_ansible: false,
            is_served: flags.served_by.is_some(),
            verbosity: flags.verbosity(config)?,
            shows_ok: setting("display_ok_hosts")? != Some(false),
            shows_skipped: setting("display_skipped_hosts")?.or(config.flag(
                "defaults",
                "display_skipped_hosts",
                &["DISPLAY_SKIPPED_HOSTS"],
            )?) != Some(false),
            shows_stats: setting("show_custom_stats")? == Some(true),
            ad_hoc: None,
            log_file: LogFile::open(config),
        })
    }
}

pub fn sink(output_options: OutputOptions) -> impl Fn(Event) + Send + Sync {
    let is_terminal =
        stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let live = (is_terminal && !output_options.json).then(LiveProgress::new);
    let prints_text = !output_options.json && !output_options.is_served;
    let screen = match output_options.is_like_ansible || !prints_text {
        true => Screen::immediate(live),
        false => Screen::for_cluster(live, output_options.verbosity > 0),
    };
    let play = Mutex::new(PlayText::default());
    move |event| {
        output_options.ad_hoc.iter().for_each(|ad_hoc| ad_hoc.write_tree_file(&event.kind));
        if output_options.json {
            serde_json::to_string(&event)
                .iter()
                .for_each(|line| print(&format!("{line}\n"), false));
            if output_options.log_file.is_none() {
                return;
            }
        }
        let specific_lines = output_options.ad_hoc.as_ref().map_or_else(
            || play.lock().describe(&event.kind, &output_options),
            |ad_hoc| ad_hoc.describe(&event.kind),
        );
        let is_from_play = specific_lines.is_some();
        let lines = specific_lines
            .unwrap_or_else(|| text::describe(&event.kind, output_options.verbosity > 0));
        if let Some(log_file) = &output_options.log_file {
            let level = match event.kind {
                Kind::Error { .. } => "ERROR",
                Kind::Warning { .. } => "WARNING",
                _ => "INFO",
            };
            log_file.add(level, &lines);
        }
        match (output_options.json, output_options.is_served) {
            (true, _) => {}
            (false, true) => send_to_server(event, lines),
            (false, false) => screen.lock().show(event.kind, &lines, is_from_play),
        }
    }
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
