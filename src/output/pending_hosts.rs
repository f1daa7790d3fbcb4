//! The single progress line of a play, which lists the hosts that the current task is waiting for.

use std::time::Duration;

use indexmap::IndexSet;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use muster_events::Kind;

use super::text::{abbreviated_list, printable};

pub struct PendingHosts {
    line: ProgressBar,
    hosts: IndexSet<String>,
}

impl PendingHosts {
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
            printable(&format!("waiting for {}", abbreviated_list(&hosts)))
        });
    }
}

impl Drop for PendingHosts {
    fn drop(&mut self) {
        self.line.finish_and_clear();
    }
}
