//! The lines that Ansible itself prints with `-vv`, whichever callbacks run.

use anyhow::Result;
use console::style;
use muster_events::{Event, Kind, Status};
use muster_inventory::Config;

use super::{Callback, Progress};
use crate::output::printable;
use crate::output::printout::{Printout, Stream};

pub struct Verbose {
    stream: Stream,
    lines: fn(&Kind, &Progress) -> Vec<String>,
}

/// Where the lines that `-v` adds go.
pub fn verbose_stream(config: &Config) -> Result<Stream> {
    let to_stderr = config.flag("defaults", "verbose_to_stderr", &["ANSIBLE_VERBOSE_TO_STDERR"])?;
    Ok(if to_stderr == Some(true) { Stream::Stderr } else { Stream::Stdout })
}

impl Verbose {
    /// The lines that come before what the callbacks print for the same event.
    pub fn before_results(config: &Config) -> Result<Self> {
        Ok(Self { stream: verbose_stream(config)?, lines: of_result })
    }

    /// The lines that come after it.
    pub fn after_banners(config: &Config) -> Result<Self> {
        Ok(Self { stream: verbose_stream(config)?, lines: of_playbook })
    }
}

impl Callback for Verbose {
    fn handle(&mut self, event: &Event, progress: &Progress, out: &mut Printout) {
        for line in (self.lines)(&event.kind, progress) {
            out.add(self.stream, "INFO", style(printable(&line)).blue());
        }
    }
}

fn of_playbook(event: &Kind, _: &Progress) -> Vec<String> {
    match event {
        Kind::PlaybookStarted { playbook, plays } if !playbook.is_empty() => {
            vec![format!("{plays} plays in {playbook}")]
        }
        _ => Vec::new(),
    }
}

fn of_result(event: &Kind, progress: &Progress) -> Vec<String> {
    let (Kind::MetaFinished(result) | Kind::TaskFinished(result)) = event else {
        return Vec::new();
    };
    let Some(play) = &result.play else { return Vec::new() };
    if matches!(event, Kind::MetaFinished(_)) {
        let key = if result.status == Status::Skipped { "skip_reason" } else { "msg" };
        return vec![format!("META: {}", play.result[key].as_str().unwrap_or_default())];
    }
    let notified = play.notified.iter().filter(|_| !progress.step_of(&result.host).is_handler);
    notified.map(|name| format!("Notification for handler {name} has been saved.")).collect()
}
