//! The one live line of a play: which hosts its task is waiting for.

use std::time::Duration;

use indexmap::IndexSet;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use muster_events::Kind;

use super::text::{printable, some_of};

pub struct Awaited {
    line: ProgressBar,
    hosts: IndexSet<String>,
}

impl Awaited {
    pub fn new(screen: &MultiProgress) -> Self {
        let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:>4.dim} {wide_msg}");
        let line = screen.add(
            ProgressBar::new_spinner()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner())),
        );
        line.enable_steady_tick(Duration::from_millis(100));
        Self { line, hosts: IndexSet::new() }
    }

    pub fn update(&mut self, event: &Kind) {
        match event {
            Kind::StepStarted { .. } => self.line.reset_elapsed(),
            Kind::TaskStarted { host, .. } => drop(self.hosts.insert(host.clone())),
            Kind::TaskFinished(result) => drop(self.hosts.shift_remove(&result.host)),
            _ => return,
        }
        let hosts: Vec<_> = self.hosts.iter().cloned().collect();
        self.line.set_message(if hosts.is_empty() {
            String::new()
        } else {
            printable(&format!("waiting for {}", some_of(&hosts)))
        });
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        self.line.finish_and_clear();
    }
}
