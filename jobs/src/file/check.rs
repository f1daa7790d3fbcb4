//! Validation of a jobs file that has parsed successfully.

use anyhow::{Context, Result, bail, ensure};
use muster_values::did_you_mean;
use muster_values::text::is_identifier;

use super::{ArgumentCheck, Command, Job, JobsFile};
use crate::invocation::arguments;
use crate::launch::Launch;

/// A launch may not set variables with these prefixes, nor those in `RESERVED_VARIABLES`. They
/// decide how hosts are reached, and `ansible_*` can run commands on this machine.
const RESERVED_PREFIXES: [&str; 3] = ["ansible_", "muster_", "__"];
const RESERVED_VARIABLES: [&str; 9] = [
    "inventory_hostname",
    "inventory_dir",
    "playbook_dir",
    "role_path",
    "hostvars",
    "groups",
    "ip",
    "access_ip",
    "omit",
];
/// Flags that a job's `args` may not contain. Either the job has a key for the same setting, or the
/// flag would stop the server from following the run.
const FORBIDDEN_FLAGS: [&str; 9] =
    ["--check", "-C", "--limit", "-l", "--inventory", "-i", "--json", "--watch", "--shard"];

impl JobsFile {
    pub(super) fn check(&self) -> Result<()> {
        ensure!(self.version == 1, "this muster reads version 1, not {}", self.version);
        ensure!(self.max_running > 0, "max_running must be at least 1");
        ensure!(
            self.retention.days > 0 && self.retention.runs != Some(0),
            "retention must keep at least 1 day and 1 run"
        );
        Ok(())
    }

    /// Checks that the files which the jobs name can be read, except for files in a git repository.
    pub(crate) fn check_files(&self) -> Result<()> {
        self.jobs
            .iter()
            .try_for_each(|job| job.check_files().with_context(|| format!("the job {}", job.name)))
    }
}

impl Job {
    pub(super) fn check(
        &self,
        earlier: &[Self],
        all: &[Self],
        check_arguments: ArgumentCheck,
    ) -> Result<()> {
        let name = &self.name;
        let command = self.command;
        // The awx command treats a name of only digits as an id.
        let is_valid_name = name.contains(|c: char| !c.is_ascii_digit())
            && !name.contains(|c: char| c.is_control() || c == '/');
        ensure!(is_valid_name, "its name must have more than digits, and no '/'");
        ensure!(earlier.iter().all(|other| other.name != *name), "another job has that name");
        ensure!(!self.inventory.is_empty() || command == Command::Spread, "it has no inventory");
        ensure!(
            self.playbook.is_some() == (command == Command::Play) || command == Command::Maintain,
            "a job has a playbook if its command is play, and only maintain may have one too"
        );
        ensure!(
            self.hosts.is_some() == (command == Command::Maintain),
            "a job has hosts, a pattern, if its command is maintain, and only then"
        );
        ensure!(
            self.hosts.as_ref().is_none_or(|pattern| !pattern.starts_with('-')),
            "hosts must not begin with '-'"
        );
        ensure!(
            self.shards.is_none() || !command.is_rolling(),
            "{} goes through the nodes in order, so it has no shards",
            command.name()
        );
        ensure!(self.pools.is_none() || command == Command::Reconcile, "only reconcile has pools");
        ensure!(!self.ask.tags || command == Command::Play, "only play has tags");
        let is_limited = self.ask.limit
            || self.limit.is_some()
            || self.takes_callbacks()
            || self.shards.is_some();
        ensure!(
            !is_limited || command != Command::Reconcile,
            "reconcile works on whole pools, so it has no limit, callback or shards"
        );
        ensure!(
            self.backup.is_some() == (command == Command::Backup),
            "a job has the key backup, with a folder and recipients, if its command is backup, and only then"
        );
        ensure!(
            !is_limited || command != Command::Backup,
            "a backup is of the whole cluster, so it has no limit, callback or shards"
        );
        let has_variables = !self.extra_vars.is_empty() || !self.ask.extra_vars.is_empty();
        let has_host_settings = is_limited
            || has_variables
            || !self.inventory.is_empty()
            || self.credentials().next().is_some();
        ensure!(
            !has_host_settings || command != Command::Spread,
            "spread works on no hosts, so it has no inventory, variables, key, passwords, limit, \
             callback or shards"
        );
        ensure!(self.shards != Some(0), "shards must be at least 1");
        for variable in &self.ask.extra_vars {
            ensure!(is_identifier(variable), "ask: '{variable}' is not a variable's name");
            let is_reserved = RESERVED_PREFIXES.iter().any(|prefix| variable.starts_with(prefix))
                || RESERVED_VARIABLES.contains(&variable.as_str());
            ensure!(
                !is_reserved,
                "ask: a launch may never set {variable}, which could change how hosts are reached"
            );
        }
        if let Some(flag) = self.args.iter().find(|argument| {
            FORBIDDEN_FLAGS.contains(&argument.split('=').next().unwrap_or_default())
        }) {
            bail!("args may not hold {flag}");
        }
        let git_arguments =
            self.git.iter().flat_map(|git| [Some(&git.url), git.reference.as_ref()]).flatten();
        ensure!(
            git_arguments
                .into_iter()
                .all(|argument| !argument.is_empty() && !argument.starts_with('-')),
            "git's url and ref must not be empty or begin with '-'"
        );
        let url = self.git.as_ref().and_then(|git| url::Url::parse(&git.url).ok());
        let has_secret = url.is_some_and(|url| {
            url.password().is_some()
                || url.scheme().starts_with("http") && !url.username().is_empty()
        });
        ensure!(
            !has_secret,
            "git's url holds a credential, which would show in lists of processes; use ssh_key or \
             a credential helper of git's"
        );
        self.check_follow_ups(all, &mut Vec::new())?;
        check_arguments(&arguments(self, &Launch::default(), &str::to_owned)).context("args")
    }

    fn check_follow_ups<'a>(
        &'a self,
        all: &'a [Self],
        path_so_far: &mut Vec<&'a str>,
    ) -> Result<()> {
        ensure!(
            !path_so_far.contains(&self.name.as_str()),
            "its follow-ups form a cycle: {}, {}",
            path_so_far.join(", "),
            self.name
        );
        path_so_far.push(&self.name);
        let on_failure =
            self.on_failure.iter().filter(|name| Some(*name) != self.on_success.as_ref());
        for name in self.on_success.iter().chain(on_failure) {
            let next = all.iter().find(|job| job.name == *name);
            let next = next.with_context(|| {
                let suggestion = did_you_mean(name, all.iter().map(|job| &job.name));
                format!("there is no job {name} to follow {}{suggestion}", self.name)
            })?;
            next.check_follow_ups(all, path_so_far)?;
        }
        path_so_far.pop();
        Ok(())
    }

    fn check_files(&self) -> Result<()> {
        // A source with a comma is a list of hosts.
        let project_files = self
            .inventory
            .iter()
            .filter(|source| !source.contains(','))
            .chain(&self.playbook)
            .chain(&self.pools);
        let files_outside_git = project_files.filter(|_| self.git.is_none()).map(String::as_str);
        for name in self.secret_files().chain(files_outside_git) {
            let path = self.local_path(name);
            std::fs::File::open(&path)
                .with_context(|| format!("cannot read {}", path.display()))?;
        }
        ensure!(
            self.callback_key()?.is_some() == self.takes_callbacks(),
            "its host_config_key is empty"
        );
        self.webhook_url().map(drop)
    }
}
