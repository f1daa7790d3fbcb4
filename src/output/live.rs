//! A line for each host that is being worked on, redrawn in place.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use muster_events::{Kind, Status};

use super::awaited::Awaited;
use super::text::{printable, status_word};

const WORKING: &str = "{spinner:.cyan} {prefix:.bold} {wide_msg} {elapsed:>4.dim}";
const RESTING: &str = "  {prefix:.bold} {wide_msg:.dim}";
const TRANSFER: &str =
    "{spinner:.cyan} {prefix:.bold} {msg:12} {wide_bar:.cyan/blue} {bytes:>10}/{total_bytes:10}";
const ENDLESS_TRANSFER: &str = "{spinner:.cyan} {prefix:.bold} {msg:12} {bytes}";

static SCREEN: LazyLock<MultiProgress> =
    LazyLock::new(|| MultiProgress::with_draw_target(ProgressDrawTarget::stdout()));

/// Takes the live lines away while the operator is asked something.
pub fn without_progress<T>(ask: impl FnOnce() -> T) -> T {
    super::flush();
    SCREEN.clear().ok();
    SCREEN.set_draw_target(ProgressDrawTarget::hidden());
    let answer = ask();
    SCREEN.set_draw_target(ProgressDrawTarget::stdout());
    answer
}

pub struct Live {
    screen: MultiProgress,
    /// During a play it stands for all the hosts' lines.
    awaited: Option<Awaited>,
    lines: HashMap<String, ProgressBar>,
}

impl Live {
    pub fn new() -> Self {
        Self { screen: SCREEN.clone(), awaited: None, lines: HashMap::new() }
    }

    /// Lets `print` write lines that stay, above the live ones.
    pub fn above(&self, print: impl FnOnce()) {
        self.screen.suspend(print);
    }

    /// True if the event needs no line of its own.
    pub fn update(&mut self, event: &Kind) -> bool {
        match (event, &mut self.awaited) {
            (Kind::PlayStarted { .. }, None) => self.awaited = Some(Awaited::new(&self.screen)),
            (Kind::PhaseStarted { .. } | Kind::RunFinished { .. }, _) | (_, None) => {
                self.awaited = None;
                self.update_hosts(event);
                return matches!(event, Kind::Waiting { .. });
            }
            (_, Some(awaited)) => awaited.update(event),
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
                let line = self.show(
                    host,
                    if total.is_some() { TRANSFER } else { ENDLESS_TRANSFER },
                    file,
                );
                line.set_length(total.unwrap_or(*bytes));
                line.set_position(*bytes);
            }
            Kind::TaskFinished(result) if matches!(result.status, Status::Ok | Status::Changed) => {
                self.show(
                    &result.host,
                    RESTING,
                    &format!("{}: {}", result.task, status_word(result.status).0),
                );
            }
            Kind::TaskFinished(result) => {
                self.lines.remove(&result.host).iter().for_each(ProgressBar::finish_and_clear)
            }
            // Only the hosts that take part in the next phase come back.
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
        // Each ticking line is a thread, so only the hosts at work have one.
        match template {
            RESTING => line.disable_steady_tick(),
            _ => line.enable_steady_tick(Duration::from_millis(100)),
        }
        line
    }
}
