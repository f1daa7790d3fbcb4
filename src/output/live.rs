//! A line for each host that is being worked on, redrawn in place.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use muster_events::{Kind, Status};

use super::pending_hosts::PendingHosts;
use super::text::{printable, status_word};

const WORKING: &str = "{spinner:.cyan} {prefix:.bold} {wide_msg} {elapsed:>4.dim}";
const IDLE: &str = "  {prefix:.bold} {wide_msg:.dim}";
const TRANSFER: &str =
    "{spinner:.cyan} {prefix:.bold} {msg:12} {wide_bar:.cyan/blue} {bytes:>10}/{total_bytes:10}";
const TRANSFER_OF_UNKNOWN_SIZE: &str = "{spinner:.cyan} {prefix:.bold} {msg:12} {bytes}";

static SCREEN: LazyLock<MultiProgress> =
    LazyLock::new(|| MultiProgress::with_draw_target(ProgressDrawTarget::stdout()));

/// Hides the progress lines while the operator is asked a question.
pub fn without_progress<T>(ask: impl FnOnce() -> T) -> T {
    super::flush();
    SCREEN.clear().ok();
    SCREEN.set_draw_target(ProgressDrawTarget::hidden());
    let answer = ask();
    SCREEN.set_draw_target(ProgressDrawTarget::stdout());
    answer
}

pub struct LiveProgress {
    screen: MultiProgress,
    /// During a play, this one line replaces the hosts' separate lines.
    pending_hosts: Option<PendingHosts>,
    lines: HashMap<String, ProgressBar>,
}

impl LiveProgress {
    pub fn new() -> Self {
        Self { screen: SCREEN.clone(), pending_hosts: None, lines: HashMap::new() }
    }

    /// Lets `print` write lines that stay, above the live ones.
    pub fn print_above(&self, print: impl FnOnce()) {
        self.screen.suspend(print);
    }

    /// Updates the progress lines. Returns true if they show the event, so that it needs no line of
    /// its own.
    pub fn update(&mut self, event: &Kind) -> bool {
        match (event, &mut self.pending_hosts) {
            (Kind::PlayStarted { .. }, None) => {
                self.pending_hosts = Some(PendingHosts::new(&self.screen))
            }
            (Kind::PhaseStarted { .. } | Kind::RunFinished { .. }, _) | (_, None) => {
                self.pending_hosts = None;
                self.update_hosts(event);
                return matches!(event, Kind::Waiting { .. });
            }
            (_, Some(pending_hosts)) => pending_hosts.update(event),
        }
        matches!(event, Kind::HostsAwaited { .. })
    }

    fn update_hosts(&mut self, event: &Kind) {
        match event {
            Kind::TaskStarted { host, task } => self.show(host, WORKING, task).reset_elapsed(),
            Kind::Waiting { host, reason } => {
                self.show(host, WORKING, &format!("waiting for {reason}"));
            }
            Kind::Transfer { host, file, bytes, total } => {
                let template = if total.is_some() { TRANSFER } else { TRANSFER_OF_UNKNOWN_SIZE };
                let line = self.show(host, template, file);
                line.set_length(total.unwrap_or(*bytes));
                line.set_position(*bytes);
            }
            Kind::TaskFinished(result) if matches!(result.status, Status::Ok | Status::Changed) => {
                self.show(
                    &result.host,
                    IDLE,
                    &format!("{}: {}", result.task, status_word(result.status).0),
                );
            }
            Kind::TaskFinished(result) => {
                self.lines.remove(&result.host).iter().for_each(ProgressBar::finish_and_clear)
            }
            // All lines are cleared. Only the hosts that take part in the next phase get a line
            // again.
            Kind::PhaseStarted { .. } | Kind::RunFinished { .. } => {
                for (_, line) in self.lines.drain() {
                    line.finish_and_clear();
                    self.screen.remove(&line);
                }
            }
            _ => {}
        }
    }

    fn show(&mut self, host: &str, template: &str, message: &str) -> &ProgressBar {
        let line = self.lines.entry(host.to_owned()).or_insert_with(|| {
            self.screen
                .add(ProgressBar::new_spinner().with_prefix(format!("{:<12}", printable(host))))
        });
        line.set_style(
            ProgressStyle::with_template(template)
                .unwrap_or_else(|_| ProgressStyle::default_spinner()),
        );
        line.set_message(printable(message).replace('\n', " "));
        // Each animated line needs a thread, so only the lines of busy hosts are animated.
        match template {
            IDLE => line.disable_steady_tick(),
            _ => line.enable_steady_tick(Duration::from_millis(100)),
        }
        line
    }
}
