//! The `default` callback: the lines that `ansible-playbook` prints.

mod options;
mod task_result;

use std::path::Path;

use anyhow::Result;
use console::style;
use muster_events::{Event, HostRecap, Kind, Retry, Status};
use muster_inventory::{Config, Release};
use serde_json::Value;

use self::options::Options;
use super::failure::Failures;
use super::progress::Step;
use super::{Callback, Progress};
use crate::output::printout::Printout;
use crate::output::results::ResultFormat;
use crate::output::text::{printable, recap_line};

pub struct DefaultCallback {
    options: Options,
    format: ResultFormat,
    verbosity: u8,
    release: Release,
    failures: Failures,
    /// The task whose banner was printed last.
    last_banner: Option<u64>,
}

impl DefaultCallback {
    pub fn new(config: &Config, format: ResultFormat, verbosity: u8) -> Result<Self> {
        let options = Options::read(config)?;
        Ok(Self {
            failures: Failures::new(config.release(), options.failure_stream),
            options,
            format,
            verbosity,
            release: config.release(),
            last_banner: None,
        })
    }

    fn start_playbook(&self, playbook: &str, progress: &Progress, out: &mut Printout) {
        if self.verbosity > 1 {
            let name = Path::new(playbook).file_name().unwrap_or("__adhoc_playbook__".as_ref());
            out.banner(&format!("PLAYBOOK: {}", name.display()));
        }
        self.dry_run_banner(progress, out);
    }

    fn dry_run_banner(&self, progress: &Progress, out: &mut Printout) {
        if progress.is_check_run && self.options.marks_check_mode {
            out.banner("DRY RUN");
        }
    }

    fn marker(&self, is_check: bool) -> &'static str {
        if is_check && self.options.marks_check_mode { " [CHECK MODE]" } else { "" }
    }

    fn start_step(&mut self, step: &Step, out: &mut Printout) {
        // If some results are hidden, or hosts are at different tasks, the banner waits for a result.
        if self.options.shows_ok && self.options.shows_skipped && step.details.host.is_none() {
            self.last_banner = None;
            self.task_banner(step, out);
        }
    }

    /// Prints the task's banner, unless it was the last to be printed.
    fn task_banner(&mut self, step: &Step, out: &mut Printout) {
        if self.last_banner.replace(step.details.id) == Some(step.details.id) {
            return;
        }
        let label = if step.is_handler { "RUNNING HANDLER" } else { "TASK" };
        let arguments = step.details.arguments.as_ref().filter(|_| self.options.shows_arguments);
        let arguments = arguments.map(|arguments| format!(" {arguments}")).unwrap_or_default();
        let marker = self.marker(step.details.check);
        out.banner(&format!("{label} [{}{arguments}]{marker}", step.name));
        if self.verbosity > 1 {
            task_path(step, out);
        }
    }

    fn included(&self, included: &str, hosts: &[String], item: Option<&str>, out: &mut Printout) {
        if self.options.shows_included {
            let item = item.map(|item| format!(" => (item={item})")).unwrap_or_default();
            let line = format!("included: {included} for {}{item}", hosts.join(", "));
            out.say(style(printable(&line)).cyan());
        }
    }

    fn retry(&self, retry: &Retry, out: &mut Printout) {
        let Retry { host, task, retries_left, delegate, delegate_address } = retry;
        let host = self.host_label(host, delegate.as_deref(), delegate_address.as_deref());
        let left = retries_left - i64::from(!self.release.counts_next_retry_as_left());
        let line = format!("FAILED - RETRYING: [{host}]: {task} ({left} retries left).");
        out.say(style(printable(&line)).dim());
    }

    fn host_label(&self, host: &str, delegate: Option<&str>, address: Option<&str>) -> String {
        let Some(delegate) = delegate.filter(|delegate| *delegate != host) else {
            return host.into();
        };
        match address
            .filter(|address| *address != delegate && self.release.shows_delegate_address())
        {
            Some(address) => format!("{host} -> {delegate}({address})"),
            None => format!("{host} -> {delegate}"),
        }
    }

    fn recap(&self, recap: &[HostRecap], progress: &Progress, out: &mut Printout) {
        out.banner("PLAY RECAP");
        recap.iter().for_each(|host| out.say(recap_line(host).trim_end_matches('\n')));
        out.say_unlogged("");
        if self.options.shows_stats && !progress.stats.is_empty() {
            self.custom_stats(progress, out);
        }
        self.dry_run_banner(progress, out);
    }

    fn custom_stats(&self, progress: &Progress, out: &mut Printout) {
        let line = |name: &str, stats: &Value| {
            let stats = self.format.dump(stats.clone(), Some(1), false).replace('\n', "");
            format!("\t{}: {stats}", printable(name))
        };
        out.banner("CUSTOM STATS:");
        let mut by_host: Vec<_> =
            progress.stats.iter().filter(|(name, _)| *name != "_run").collect();
        by_host.sort_by_key(|(host, _)| *host);
        by_host.into_iter().for_each(|(host, stats)| out.say(line(host, stats)));
        if let Some(stats) = progress.stats.get("_run") {
            out.say_unlogged("");
            out.say(line("RUN", stats));
        }
        out.say_unlogged("");
    }
}

impl Callback for DefaultCallback {
    fn handle(&mut self, event: &Event, progress: &Progress, out: &mut Printout) {
        let event = &event.kind;
        if let Some(step) = progress.started_step(event) {
            return self.start_step(step, out);
        }
        if let Some(recap) = progress.recap(event) {
            return self.recap(recap, progress, out);
        }
        match event {
            Kind::PlaybookStarted { playbook, .. } => self.start_playbook(playbook, progress, out),
            Kind::PlayStarted { play, hosts, details } => {
                out.banner(&format!("PLAY [{}]{}", play.trim(), self.marker(details.check)));
                if hosts.is_empty() {
                    out.say(style("skipping: no hosts matched").cyan());
                }
            }
            Kind::TaskStarted { host, .. } if self.options.shows_host_starts => {
                let step = progress.step_of(host);
                let label = if step.is_handler { "HANDLER" } else { "TASK" };
                let line = format!(" [started {label}: {} on {host}]", step.name);
                out.say(style(printable(&line)).green());
            }
            Kind::TaskFinished(result) => self.task_result(result, progress, out),
            Kind::MetaFinished(result) if result.status == Status::Skipped => {
                self.task_result(result, progress, out)
            }
            Kind::ItemFinished(result) => self.item_result(result, progress, out),
            Kind::TaskRetried(retry) => self.retry(retry, out),
            Kind::Included { included, hosts, item } => {
                self.included(included, hosts, item.as_deref(), out)
            }
            Kind::HandlerNotified { host, handler } => {
                let line = format!("NOTIFIED HANDLER {handler} for {host}");
                out.say_unlogged(style(printable(&line)).blue());
            }
            // Ansible says it twice: for the limit on failures, and for the end of the play.
            Kind::NoHostsLeft => (0..2).for_each(|_| out.banner("NO MORE HOSTS LEFT")),
            _ => {}
        }
    }

    fn needs_arguments(&self) -> bool {
        self.options.shows_arguments
    }
}

fn task_path(step: &Step, out: &mut Printout) {
    out.say(style(printable(&format!("task path: {}", step.place))).dim());
}
