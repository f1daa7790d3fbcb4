//! The default callback's lines for the result of a task, or of one item of its loop.

use console::style;
use muster_events::{PlayResult, Status, TaskResult};

use super::{DefaultCallback, task_path};
use crate::output::callbacks::Progress;
use crate::output::printout::{Printout, coloured};
use crate::output::results::{displayed_result, is_builtin, is_shown};
use crate::output::text::{diff, printable, status_word};

impl DefaultCallback {
    pub(super) fn task_result(
        &mut self,
        result: &TaskResult,
        progress: &Progress,
        out: &mut Printout,
    ) {
        let Some(play) = result.play.as_deref() else { return };
        let step = progress.step_of(&result.host);
        if play.included.is_some() {
            return self.task_banner(step, out);
        }
        announce_job_end(result, play, out);
        if self.is_hidden(result.status) {
            return;
        }
        self.task_banner(step, out);
        // A loop's items have had their lines.
        let is_summary =
            play.looped && !(play.censored && self.release.summarizes_censored_loops());
        let host = self.label(result, play);
        match result.status {
            Status::Ok | Status::Changed if is_summary => {}
            Status::Ok | Status::Changed | Status::Skipped => {
                let word = status_word(result.status).0;
                self.success(&format!("{word}: [{host}]"), result, play, out);
            }
            _ if play.unreachable => {
                self.failures.explain(play, step, out);
                self.failure(&format!("fatal: [{host}]: UNREACHABLE!"), play, out);
            }
            // The result of `debug` is only its message, so in Ansible it no longer looks like a loop's.
            _ if is_summary && !is_builtin(&play.module, "debug") => {}
            _ => {
                self.failures.explain(play, step, out);
                if self.options.shows_path_on_failure && self.verbosity < 2 {
                    task_path(step, out);
                }
                self.failure(&format!("fatal: [{host}]: FAILED!"), play, out);
            }
        }
        if result.status == Status::Ignored {
            out.say(style("...ignoring").cyan());
        } else {
            self.failures.quote_task(play, out);
        }
    }

    pub(super) fn item_result(
        &mut self,
        result: &TaskResult,
        progress: &Progress,
        out: &mut Printout,
    ) {
        let Some(play) = result.play.as_deref() else { return };
        announce_job_end(result, play, out);
        if self.is_hidden(result.status) {
            return;
        }
        let step = progress.step_of(&result.host);
        self.task_banner(step, out);
        let host = self.label(result, play);
        let item = match play.censored && self.release.labels_censored_items() {
            true => "(censored due to no_log)",
            false => play.item.as_deref().unwrap_or_default(),
        };
        let word = status_word(result.status).0;
        match result.status {
            Status::Ok | Status::Changed => {
                self.success(&format!("{word}: [{host}] => (item={item})"), result, play, out)
            }
            Status::Skipped => {
                self.success(&format!("{word}: [{host}] => (item={item}) "), result, play, out)
            }
            Status::Failed | Status::Unreachable | Status::Ignored => {
                self.failures.explain(play, step, out);
                self.failure(&format!("failed: [{host}] (item={item})"), play, out);
            }
        }
    }

    fn label(&self, result: &TaskResult, play: &PlayResult) -> String {
        let delegate = play.delegate.as_deref().filter(|_| result.status != Status::Skipped);
        self.host_label(&result.host, delegate, play.delegate_address.as_deref())
    }

    fn is_hidden(&self, status: Status) -> bool {
        match status {
            Status::Ok => !self.options.shows_ok,
            Status::Skipped => !self.options.shows_skipped,
            _ => false,
        }
    }

    fn success(&self, start: &str, result: &TaskResult, play: &PlayResult, out: &mut Printout) {
        let diffs =
            result.diffs.iter().filter(|_| play.changed).map(diff).filter(|diff| !diff.is_empty());
        let diffs: String = diffs.map(|diff| diff + "\n").collect();
        if !diffs.is_empty() {
            out.say(diffs);
        }
        let gathers_facts = result.status != Status::Skipped
            && ["setup", "gather_facts"].iter().any(|name| is_builtin(&play.module, name));
        let mut line = printable(start);
        if play.show || self.verbosity > 0 && !gathers_facts {
            line += &self.dumped(play);
        }
        out.say(coloured(&status_word(result.status).1, &line));
    }

    fn failure(&self, start: &str, play: &PlayResult, out: &mut Printout) {
        let stream = self.options.failure_stream;
        out.add(stream, "INFO", stream.in_red(&(printable(start) + &self.dumped(play))));
    }

    fn dumped(&self, play: &PlayResult) -> String {
        let mut result = displayed_result(play);
        if is_builtin(&play.module, "debug")
            && !self.release.shows_loop_var_in_debug()
            && let Some(values) = result.as_object_mut()
        {
            let hidden = ["ansible_loop_var", "ansible_index_var", "ansible_loop"];
            values.retain(|key, _| !hidden.contains(&key.as_str()));
        }
        format!(" => {}", self.format.dump(result, None, is_shown(play)))
    }
}

fn announce_job_end(result: &TaskResult, play: &PlayResult, out: &mut Printout) {
    if let Some(job) = &play.finished_job {
        let word =
            if matches!(result.status, Status::Ok | Status::Changed) { "OK" } else { "FAILED" };
        out.say(style(printable(&format!("ASYNC {word} on {}: jid={job}", result.host))).dim());
    }
}
