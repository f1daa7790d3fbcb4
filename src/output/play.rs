//! A playbook's events as the lines that `ansible-playbook` prints.

use console::style;
use muster_events::{Kind, PlayResult, Status, TaskResult};

use super::OutputOptions;
use super::results::{displayed_result, dump};
use super::text::{self, diff, heading, printable, status_word};

#[derive(Default)]
pub struct PlayText {
    /// The task whose heading was printed last.
    last_heading: Option<String>,
    is_handler: bool,
    has_seen_play: bool,
}

impl PlayText {
    /// The lines for an event, or `None` if the event is not specific to playbooks.
    pub fn describe(&mut self, event: &Kind, options: &OutputOptions) -> Option<String> {
        Some(match event {
            Kind::PlayStarted { play, hosts } => {
                self.last_heading = None;
                self.has_seen_play = true;
                heading(&format!("PLAY [{play}]"))
                    + if hosts.is_empty() { "skipping: no hosts matched\n" } else { "" }
            }
            Kind::StepStarted { task, handler, place } => {
                self.last_heading = None;
                self.is_handler = *handler;
                let place = if options.verbosity > 1 {
                    printable(&format!("task path: {place}\n"))
                } else {
                    String::new()
                };
                // If some results are hidden, the heading waits for the first visible one, so that
                // no heading is printed with nothing under it.
                if options.shows_ok && options.shows_skipped {
                    self.with_heading(task, &place)
                } else {
                    String::new()
                }
            }
            Kind::TaskFinished(result) | Kind::ItemFinished(result) => {
                let is_item = matches!(event, Kind::ItemFinished(_));
                let lines = lines(result, result.play.as_ref()?, is_item, options);
                if lines.is_empty() { lines } else { self.with_heading(&result.task, &lines) }
            }
            Kind::StatsCollected { stats } if options.shows_stats => {
                format!("{}{}\n", heading("CUSTOM STATS:"), dump(stats, true))
            }
            Kind::RunFinished { .. } if self.has_seen_play => text::describe(event, false) + "\n",
            _ => return None,
        })
    }

    fn with_heading(&mut self, task: &str, lines: &str) -> String {
        match self.last_heading.replace(task.into()) {
            Some(last_heading) if last_heading == task => lines.into(),
            _ => {
                let label = if self.is_handler { "RUNNING HANDLER" } else { "TASK" };
                heading(&format!("{label} [{task}]")) + lines
            }
        }
    }
}

fn lines(result: &TaskResult, play: &PlayResult, is_item: bool, options: &OutputOptions) -> String {
    let host = match play.delegate.as_ref().filter(|delegate| **delegate != result.host) {
        Some(delegate) => printable(&format!("{} -> {delegate}", result.host)),
        None => printable(&result.host),
    };
    let item =
        play.item.as_ref().map(|item| printable(&format!("(item={item})"))).unwrap_or_default();
    let result_json = || dump(&displayed_result(play), play.show || options.verbosity > 2);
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
            let line = if is_item {
                format!("failed: [{host}] {item} => {}\n", result_json())
            } else if play.result["unreachable"] == true {
                format!("fatal: [{host}]: UNREACHABLE! => {}\n", result_json())
            } else if play.looped {
                String::new()
            } else {
                format!("fatal: [{host}]: FAILED! => {}\n", result_json())
            };
            let suffix = match &play.excerpt {
                _ if is_item => String::new(),
                _ if result.status == Status::Ignored => {
                    format!("{}\n", style("...ignoring").cyan())
                }
                Some(excerpt) => printable(excerpt) + "\n",
                None => String::new(),
            };
            format!("{}{suffix}", style(line).red())
        }
        Status::Skipped if !options.shows_skipped => String::new(),
        Status::Ok if !options.shows_ok => String::new(),
        Status::Ok | Status::Changed if play.looped => String::new(),
        _ => {
            let parts = [
                (!item.is_empty()).then_some(item),
                (play.show || options.verbosity > 0).then(result_json),
            ];
            let line = parts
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
