//! A job as muster's arguments. A value is always joined to its flag, so that none can become one.

use crate::file::Job;
use crate::launch::Launch;

/// Where a file with a secret is, for the run.
type Locate<'a> = &'a dyn Fn(&str) -> String;

/// What any command needs to read the job's inventory.
pub fn inventory_arguments(job: &Job, limit: Option<&str>) -> Vec<String> {
    let sources = job.inventory.iter().map(|source| format!("--inventory={source}"));
    sources.chain(limit.or(job.limit.as_deref()).map(|limit| format!("--limit={limit}"))).collect()
}

pub fn credential_arguments(job: &Job, locate: Locate<'_>) -> Vec<String> {
    job.credentials().map(|(flag, file)| format!("{flag}={}", locate(file))).collect()
}

/// Without the variables.
pub fn arguments(job: &Job, launch: &Launch, locate: Locate<'_>) -> Vec<String> {
    let mut words: Vec<_> = job.command.name().split(' ').map(String::from).collect();
    words.extend(
        job.playbook
            .iter()
            .map(|path| if path.starts_with('-') { format!("./{path}") } else { path.clone() }),
    );
    words.extend(inventory_arguments(job, launch.limit.as_deref()));
    words.extend(credential_arguments(job, locate));
    let valued = [("pools", &job.pools), ("tags", &launch.tags), ("skip-tags", &launch.skip_tags)];
    words.extend(
        valued
            .into_iter()
            .filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?))),
    );
    words.extend(
        [("--check", job.check || launch.check), ("--diff", job.shows_diffs())]
            .into_iter()
            .filter(|(_, on)| *on)
            .map(|(flag, _)| flag.into()),
    );
    // Others read the log, and a diff shows whatever a file is made of.
    words.extend(["--mask-vaults".into(), "--hide-private-diffs".into()]);
    words.extend(std::iter::repeat_n("-v".to_owned(), launch.verbosity.into()));
    words.extend(job.args.iter().cloned());
    words
}
