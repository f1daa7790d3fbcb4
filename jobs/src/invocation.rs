//! Builds muster's command line for a job. A value is always joined to its flag with `=`, so that
//! no value can be parsed as a flag.

use crate::file::{Command, Job};
use crate::launch::Launch;

/// Maps the name of a file on the server, such as a key, to the path at which the run will find it.
type Locate<'a> = &'a dyn Fn(&str) -> String;

/// The arguments that any command needs to read the job's inventory.
pub fn inventory_arguments(job: &Job, limit: Option<&str>) -> Vec<String> {
    let sources = job.inventory.iter().map(|source| format!("--inventory={source}"));
    sources.chain(limit.or(job.limit.as_deref()).map(|limit| format!("--limit={limit}"))).collect()
}

pub fn credential_arguments(job: &Job, locate: Locate<'_>) -> Vec<String> {
    job.credentials().map(|(flag, file)| format!("{flag}={}", locate(file))).collect()
}

/// The arguments for one run of the job, except for its extra variables.
pub fn arguments(job: &Job, launch: &Launch, locate: Locate<'_>) -> Vec<String> {
    let mut args: Vec<_> = job.command.name().split(' ').map(String::from).collect();
    args.extend(job.hosts.clone());
    args.extend(job.playbook.iter().map(|path| match job.command {
        Command::Maintain => format!("--playbook={path}"),
        _ if path.starts_with('-') => format!("./{path}"),
        _ => path.clone(),
    }));
    if job.command.is_rolling() {
        args.push("--yes".into());
    }
    if let Some(backup) = &job.backup {
        // The last slash makes it a folder even before it exists.
        args.push(format!("--output={}/", locate(&backup.folder).trim_end_matches('/')));
        args.extend(backup.recipients.iter().map(|key| format!("--recipient={key}")));
        args.extend(backup.keep.map(|count| format!("--keep={count}")));
    }
    args.extend(inventory_arguments(job, launch.limit.as_deref()));
    args.extend(credential_arguments(job, locate));
    let flags_with_values =
        [("pools", &job.pools), ("tags", &launch.tags), ("skip-tags", &launch.skip_tags)];
    args.extend(
        flags_with_values
            .into_iter()
            .filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?))),
    );
    if job.check || launch.check {
        args.push("--check".into());
    }
    if job.shows_diffs() {
        args.push("--diff".into());
    }
    // Other people read the log, and a diff shows a file's contents, which may be secret.
    args.extend(["--mask-vaults".into(), "--hide-private-diffs".into()]);
    args.extend(std::iter::repeat_n("-v".to_owned(), launch.verbosity.into()));
    args.extend(job.args.iter().cloned());
    args
}
