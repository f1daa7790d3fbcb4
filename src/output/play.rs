//! A playbook's events as the lines that `ansible-playbook` prints.

use console::style;
use muster_events::{Kind, PlayResult, Status, TaskResult};

use super::Manner;
use super::results::{dump, shown};
use super::text::{self, diff, heading, printable, status_word};

#[derive(Default)]
pub struct PlayText {
    /// The task whose heading was printed last.
    headed: Option<String>,
    is_handler: bool,
    has_played: bool,
}

impl PlayText {
    /// `None` for an event that is not a playbook's own.
    pub fn describe(&mut self, event: &Kind, manner: &Manner) -> Option<String> {
        Some(match event {
            Kind::PlayStarted { play, hosts } => {
                (self.headed, self.has_played) = (None, true);
                heading(&format!("PLAY [{play}]"))
                    + if hosts.is_empty() { "skipping: no hosts matched\n" } else { "" }
            }
            Kind::StepStarted { task, handler, place } => {
                (self.headed, self.is_handler) = (None, *handler);
                let place = if manner.verbosity > 1 {
                    printable(&format!("task path: {place}\n"))
                } else {
                    String::new()
                };
                // A heading with nothing under it is left out.
                if manner.shows_ok && manner.shows_skipped {
                    self.under(task, &place)
                } else {
                    String::new()
                }
            }
            Kind::TaskFinished(result) | Kind::ItemFinished(result) => {
                let lines = lines(
                    result,
                    result.play.as_ref()?,
                    matches!(event, Kind::ItemFinished(_)),
                    manner,
                );
                if lines.is_empty() { lines } else { self.under(&result.task, &lines) }
            }
            Kind::StatsCollected { stats } if manner.shows_stats => {
                format!("{}{}\n", heading("CUSTOM STATS:"), dump(stats, true))
            }
            Kind::RunFinished { .. } if self.has_played => text::describe(event, false) + "\n",
            _ => return None,
        })
    }

    fn under(&mut self, task: &str, lines: &str) -> String {
        match self.headed.replace(task.into()) {
            Some(headed) if headed == task => lines.into(),
            _ => {
                heading(&format!(
                    "{} [{task}]",
                    if self.is_handler { "RUNNING HANDLER" } else { "TASK" }
                )) + lines
            }
        }
    }
}

fn lines(result: &TaskResult, play: &PlayResult, is_item: bool, manner: &Manner) -> String {
    let host = printable(
        &play.delegate.as_ref().filter(|delegate| **delegate != result.host).map_or_else(
            || result.host.clone(),
            |delegate| format!("{} -> {delegate}", result.host),
        ),
    );
    let item =
        play.item.as_ref().map(|item| printable(&format!("(item={item})"))).unwrap_or_default();
    let values = || dump(&shown(play), play.show || manner.verbosity > 2);
    let (word, colour) = status_word(result.status);
    if let Some(included) = &play.included {
        let item = if item.is_empty() { item } else { format!(" => {item}") };
        return format!(
            "{}\n",
            style(format!("included: {} for {host}{item}", printable(included))).cyan()
        );
    }
    match result.status {
        Status::Failed | Status::Unreachable | Status::Ignored => {
            let line = match () {
                () if is_item => format!("failed: [{host}] {item} => {}\n", values()),
                () if play.result["unreachable"] == true => {
                    format!("fatal: [{host}]: UNREACHABLE! => {}\n", values())
                }
                () if play.looped => String::new(),
                () => format!("fatal: [{host}]: FAILED! => {}\n", values()),
            };
            let after = match &play.excerpt {
                _ if is_item => String::new(),
                _ if result.status == Status::Ignored => {
                    format!("{}\n", style("...ignoring").cyan())
                }
                Some(excerpt) => printable(excerpt) + "\n",
                None => String::new(),
            };
            format!("{}{after}", style(line).red())
        }
        Status::Skipped if !manner.shows_skipped => String::new(),
        Status::Ok if !manner.shows_ok => String::new(),
        Status::Ok | Status::Changed if play.looped => String::new(),
        _ => {
            let told = [
                (!item.is_empty()).then_some(item),
                (play.show || manner.verbosity > 0).then(values),
            ];
            let line = told
                .into_iter()
                .flatten()
                .fold(format!("{word}: [{host}]"), |line, part| format!("{line} => {part}"));
            format!(
                "{}{}\n",
                result.diffs.iter().map(diff).collect::<String>(),
                colour.apply_to(line)
            )
        }
    }
}
