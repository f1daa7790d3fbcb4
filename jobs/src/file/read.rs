//! Reads a jobs file, and reports the first mistake of each job.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use muster_values::did_you_mean;
use muster_values::text::{read_text, with_likely_cause};
use muster_values::yaml::{Node, parse_yaml};

use super::mistake::{Checked, Mistake};
use super::{ArgumentCheck, Job, JobsFile};
use crate::schedule::{Schedule, find_zone};

const MAX_REPORTED_MISTAKES: usize = 20;

/// Which of the files that the jobs name must exist. Those in a git repository never must.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NamedFiles {
    None,
    /// Inventories, playbooks and pools, but no keys or passwords.
    Project,
    All,
}

impl JobsFile {
    /// # Errors
    /// If the file is malformed. Each line of the error names a place.
    pub fn read(path: &Path, arguments: ArgumentCheck, files: NamedFiles) -> Result<Self> {
        Self::from_text(&read_text(path)?, path, arguments, files)
    }

    pub(crate) fn from_text(
        text: &str,
        path: &Path,
        arguments: ArgumentCheck,
        files: NamedFiles,
    ) -> Result<Self> {
        let name = path.display();
        let root = parse_yaml(text, &name.to_string())?;
        let describe = |mistake: &Mistake| {
            let index = mistake.path.strip_prefix("jobs.").and_then(|rest| rest.split('.').next());
            let job =
                index.and_then(|index| root.get("jobs")?.items().get(index.parse::<usize>().ok()?));
            let job =
                job.and_then(|job| job.value.get("name")).map(|name| format!("the job {name}: "));
            format!(
                "{name}:{}: {}{}",
                mistake.line_in(&root),
                job.unwrap_or_default(),
                mistake.message
            )
        };
        let fail = |mistakes: &[Mistake]| {
            let lines = mistakes.iter().take(MAX_REPORTED_MISTAKES).map(describe);
            with_likely_cause(anyhow!("{}", Vec::from_iter(lines).join("\n")), text)
        };
        let mut file = parse(text).map_err(|error| fail(&[Mistake::from_yaml(&error)]))?;
        let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        let mistakes = file.complete(&root, &folder, arguments, files);
        ensure!(mistakes.is_empty(), fail(&mistakes));
        Ok(file)
    }

    fn complete(
        &mut self,
        root: &Node,
        folder: &Path,
        arguments: ArgumentCheck,
        files: NamedFiles,
    ) -> Vec<Mistake> {
        let nodes = root.get("jobs").map(Node::items).unwrap_or_default();
        let zone = self.timezone.as_deref();
        let resolve = |(index, job): (usize, &mut Job)| job.resolve(folder, zone, nodes.get(index));
        let resolved: Vec<_> = self.jobs.iter_mut().enumerate().map(resolve).collect();
        // Where a name is there twice, the first job has it.
        let by_name: HashMap<_, _> = self.jobs.iter().rev().map(|job| (&*job.name, job)).collect();
        let mut mistakes = Vec::from_iter(self.check().err());
        for (index, (job, resolved)) in self.jobs.iter().zip(resolved).enumerate() {
            let checked = resolved
                .and_then(|()| job.check(&by_name, arguments))
                .and_then(|()| job.check_files(files));
            mistakes.extend(checked.err().map(|mistake| match mistake.path.strip_prefix('/') {
                Some(from_top) => Mistake::at(from_top, mistake.message),
                None => Mistake::at(format!("jobs.{index}.{}", mistake.path), mistake.message),
            }));
        }
        mistakes.dedup_by(|later, earlier| later.path == earlier.path);
        mistakes
    }
}

fn parse(text: &str) -> serde_yaml::Result<JobsFile> {
    if !text.contains("<<:") {
        return serde_yaml::from_str(text);
    }
    let mut document: serde_yaml::Value = serde_yaml::from_str(text)?;
    document.apply_merge()?;
    // Only an error in text says which key it is about.
    serde_yaml::from_str(&serde_yaml::to_string(&document)?)
}

impl Job {
    /// Fills in what serde does not. A path that starts with a slash is not under the job.
    fn resolve(
        &mut self,
        folder: &Path,
        common_zone: Option<&str>,
        node: Option<&Node>,
    ) -> Checked {
        self.folder = folder.into();
        let zone = self.timezone.as_deref().or(common_zone).unwrap_or("UTC");
        if let Err(error) = find_zone(zone) {
            let zones = jiff::tz::db().available().map(|name| name.to_string());
            let path = if self.timezone.is_some() { "timezone" } else { "/timezone" };
            return Err(Mistake::at(path, format_args!("{error:#}{}", did_you_mean(zone, zones))));
        }
        let schedule =
            self.schedule_text.as_ref().map(|text| Schedule::parse(text, zone)).transpose();
        self.schedule = schedule
            .map_err(|error| Mistake::at("schedule", format_args!("its schedule: {error:#}")))?;
        if let Some(variables) = node.and_then(|node| node.get("extra_vars")) {
            let json = variables.value.to_marked_json().ok();
            let map = json.and_then(|json| serde_json::from_str::<Option<_>>(&json).ok());
            let map =
                map.ok_or_else(|| Mistake::at("extra_vars", "its extra_vars must be a map"))?;
            self.extra_vars = map.unwrap_or_default();
        }
        Ok(())
    }
}
