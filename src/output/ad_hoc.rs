//! One module's results as the lines that `ansible` prints.

use std::path::PathBuf;

use muster_events::{Kind, PlayResult, Status, TaskResult};

use super::results::{displayed_result, dump};
use super::text::{diff, printable, status_word};

pub struct AdHoc {
    pub one_line: bool,
    /// The folder that gets a file for each host.
    pub tree: Option<PathBuf>,
}

impl AdHoc {
    pub fn write_tree_file(&self, event: &Kind) {
        if let (Some(folder), Kind::TaskFinished(TaskResult { host, play: Some(play), .. })) =
            (&self.tree, event)
        {
            let path = folder.join(host.replace('/', "%2F"));
            std::fs::write(&path, dump(&displayed_result(play), false)).unwrap_or_else(|error| {
                crate::commands::warn_all([format!("cannot write {}: {error}", path.display())])
            });
        }
    }

    /// The lines for an event, or `None` if the event is shown as in any other run.
    pub fn describe(&self, event: &Kind) -> Option<String> {
        match event {
            Kind::TaskFinished(result) => Some(
                result.diffs.iter().map(diff).collect::<String>()
                    + &self.lines(result, result.play.as_ref()?),
            ),
            Kind::RunStarted { .. } | Kind::RunFinished { .. } => Some(String::new()),
            _ => None,
        }
    }

    fn lines(&self, result: &TaskResult, play: &PlayResult) -> String {
        let word = match result.status {
            Status::Ok => "SUCCESS",
            Status::Changed => "CHANGED",
            Status::Skipped => "SKIPPED",
            Status::Unreachable => "UNREACHABLE!",
            Status::Failed | Status::Ignored => "FAILED!",
        };
        let text = |key: &str| play.result[key].as_str().unwrap_or_default();
        let is_command = muster_modules::find(&play.module)
            .is_some_and(|spec| spec.takes_command && spec.name() != "script");
        let is_async = play.result.get("ansible_job_id").is_some();
        let return_code = play.result["rc"].as_i64().filter(|_| is_command && !is_async);
        let rest = match return_code {
            _ if result.status == Status::Skipped => word.into(),
            Some(rc) if self.one_line => {
                let stderr = Some(text("stderr"))
                    .filter(|text| !text.is_empty())
                    .map(|text| format!(" (stderr) {text}"))
                    .unwrap_or_default();
                format!(
                    "{} | rc={rc} | (stdout) {}{stderr}",
                    word.trim_end_matches('!'),
                    text("stdout")
                )
                .replace('\n', r"\n")
            }
            Some(rc) => format!(
                "{} | rc={rc} >>\n{}{}{}",
                word.trim_end_matches('!'),
                text("stdout"),
                text("stderr"),
                text("msg")
            ),
            None => format!("{word} => {}", dump(&displayed_result(play), !self.one_line)),
        };
        format!(
            "{}\n",
            status_word(result.status).1.apply_to(printable(&format!("{} | {rest}", result.host)))
        )
    }
}
