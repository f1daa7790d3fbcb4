//! Validation of a jobs file that has parsed successfully.

use std::collections::HashMap;

use muster_values::did_you_mean;

use super::mistake::{Checked, Mistake, require};
use super::{ArgumentCheck, Command, Job, JobsFile};
use crate::invocation::arguments;
use crate::launch::Launch;

/// Flags that a job's `args` may not contain. Either the job has a key for the same setting, or the
/// flag would stop the server from following the run.
const FORBIDDEN_FLAGS: [&str; 9] =
    ["--check", "-C", "--limit", "-l", "--inventory", "-i", "--json", "--watch", "--shard"];

type JobsByName<'a> = HashMap<&'a str, &'a Job>;

impl JobsFile {
    pub(super) fn check(&self) -> Checked {
        require!(self.version == 1, "version", "this muster reads version 1, not {}", self.version);
        require!(self.max_running > 0, "max_running", "max_running must be at least 1");
        require!(self.retention.days > 0, "retention.days", "retention must keep at least 1 day");
        require!(
            self.retention.runs != Some(0),
            "retention.runs",
            "retention must keep at least 1 run"
        );
        Ok(())
    }
}

impl Job {
    pub(super) fn check(&self, all: &JobsByName<'_>, check_arguments: ArgumentCheck) -> Checked {
        let name = self.name.as_str();
        // The awx command treats a name of only digits as an id.
        let is_valid_name = name.contains(|c: char| !c.is_ascii_digit())
            && !name.contains(|c: char| c.is_control() || c == '/');
        require!(is_valid_name, "name", "its name must have more than digits, and no '/'");
        let is_first = all.get(name).is_some_and(|first| std::ptr::eq(*first, self));
        require!(is_first, "name", "another job has that name");
        self.check_keys_of_command()?;
        self.check_limits()?;
        self.check_questions()?;
        self.check_git()?;
        self.check_follow_ups(all)?;
        self.check_arguments(check_arguments)
    }

    fn check_keys_of_command(&self) -> Checked {
        let command = self.command;
        require!(
            !self.inventory.is_empty() || command == Command::Spread,
            "inventory",
            "it has no inventory"
        );
        require!(
            self.playbook.is_some() == (command == Command::Play) || command == Command::Maintain,
            "playbook",
            "a job has a playbook if its command is play, and only maintain may have one too"
        );
        require!(
            self.hosts.is_some() == (command == Command::Maintain),
            "hosts",
            "a job has hosts, a pattern, if its command is maintain, and only then"
        );
        let is_pattern = self.hosts.as_ref().is_none_or(|pattern| !pattern.starts_with('-'));
        require!(is_pattern, "hosts", "hosts must not begin with '-'");
        require!(
            self.pools.is_none() || command == Command::Reconcile,
            "pools",
            "only reconcile has pools"
        );
        require!(!self.ask.tags || command == Command::Play, "ask.tags", "only play has tags");
        require!(
            self.backup.is_some() == (command == Command::Backup),
            "backup",
            "a job has the key backup, with a folder and recipients, if its command is backup, \
             and only then"
        );
        require!(
            self.approval.is_none() || !(self.check || command == Command::Status),
            "approval",
            "it changes nothing, so there is nothing to approve"
        );
        Ok(())
    }

    /// Checks the keys that narrow a run to some hosts.
    fn check_limits(&self) -> Checked {
        let command = self.command;
        require!(self.shards != Some(0), "shards", "shards must be at least 1");
        require!(
            self.shards.is_none() || !command.is_rolling(),
            "shards",
            "{} goes through the nodes in order, so it has no shards",
            command.name()
        );
        let first_set =
            |keys: &[(&'static str, bool)]| keys.iter().find(|key| key.1).map(|key| key.0);
        let limiting = first_set(&[
            ("limit", self.limit.is_some()),
            ("ask.limit", self.ask.limit),
            ("host_config_key", self.host_config_key.is_some()),
            ("host_config_key_file", self.host_config_key_file.is_some()),
            ("shards", self.shards.is_some()),
        ]);
        let for_hosts = limiting.or(first_set(&[
            ("inventory", !self.inventory.is_empty()),
            ("extra_vars", !self.extra_vars.is_empty()),
            ("ask.extra_vars", !self.ask.extra_vars.is_empty()),
            ("survey", !self.survey.is_empty()),
            ("ssh_key", self.credentials().next().is_some()),
        ]));
        let (key, reason) = match command {
            Command::Reconcile => (limiting, "reconcile works on whole pools, so it has no"),
            Command::Backup => (limiting, "a backup is of the whole cluster, so it has no"),
            Command::Spread => (
                for_hosts,
                "spread works on no hosts, so it has no inventory, variables, key, passwords,",
            ),
            _ => (None, ""),
        };
        require!(key.is_none(), key.unwrap_or_default(), "{reason} limit, callback or shards");
        Ok(())
    }

    fn check_git(&self) -> Checked {
        let Some(git) = &self.git else { return Ok(()) };
        for (key, text) in [("git.url", Some(&git.url)), ("git.ref", git.reference.as_ref())] {
            let is_valid = text.is_none_or(|text| !text.is_empty() && !text.starts_with('-'));
            require!(is_valid, key, "git's url and ref must not be empty or begin with '-'");
        }
        let has_secret = url::Url::parse(&git.url).is_ok_and(|url| {
            url.password().is_some()
                || url.scheme().starts_with("http") && !url.username().is_empty()
        });
        require!(
            !has_secret,
            "git.url",
            "git's url holds a credential, which would show in lists of processes; use ssh_key or \
             a credential helper of git's"
        );
        Ok(())
    }

    fn check_follow_ups(&self, all: &JobsByName<'_>) -> Checked {
        for (key, name) in [("on_success", &self.on_success), ("on_failure", &self.on_failure)] {
            let Some(name) = name else { continue };
            let Some(next) = all.get(name.as_str()) else {
                let advice = did_you_mean(name, all.keys());
                return Err(Mistake::at(
                    key,
                    format_args!("there is no job {name} to follow {}{advice}", self.name),
                ));
            };
            if let Some(question) = next.survey.iter().find(|question| question.needs_answer()) {
                let variable = &question.variable;
                return Err(Mistake::at(
                    key,
                    format_args!(
                        "nobody answers for a follow-up, so {variable} of {name} needs a default"
                    ),
                ));
            }
            let cycle = way_to(&self.name, next, all).map(|way| way.join(", "));
            require!(
                cycle.is_none(),
                key,
                "its follow-ups form a cycle: {}, {}",
                self.name,
                cycle.unwrap_or_default()
            );
        }
        Ok(())
    }

    fn check_arguments(&self, check_arguments: ArgumentCheck) -> Checked {
        for (index, argument) in self.args.iter().enumerate() {
            let flag =
                flags_in(argument).into_iter().find(|flag| FORBIDDEN_FLAGS.contains(&&**flag));
            require!(
                flag.is_none(),
                format!("args.{index}"),
                "args may not hold {}",
                flag.unwrap_or_default()
            );
        }
        // Parsing a command line takes long enough to matter with thousands of jobs, and that of a
        // plain play is always valid.
        if self.command == Command::Play && self.args.is_empty() {
            return Ok(());
        }
        let launch = Launch { check: self.approval.is_some(), ..Launch::default() };
        let key = if self.args.is_empty() && self.backup.is_some() { "backup" } else { "args" };
        check_arguments(&arguments(self, &launch, &str::to_owned))
            .map_err(|error| Mistake::at(key, error.context(key)))
    }
}

/// Short flags that take no value may be joined, as in `-vC`, and the last may have a value.
fn flags_in(argument: &str) -> Vec<String> {
    const SWITCHES: &str = "vbCDkKJy";
    let Some(letters) = argument.strip_prefix('-').filter(|rest| !rest.starts_with('-')) else {
        return argument.split('=').take(1).map(String::from).collect();
    };
    let count = letters.chars().take_while(|letter| SWITCHES.contains(*letter)).count() + 1;
    letters.chars().take(count).map(|letter| format!("-{letter}")).collect()
}

/// The names of the jobs that follow one another from `start` to `end`, if there are such.
fn way_to<'a>(end: &str, start: &'a Job, all: &JobsByName<'a>) -> Option<Vec<&'a str>> {
    let mut came_from = HashMap::from([(start.name.as_str(), None)]);
    let mut open = vec![start];
    while let Some(job) = open.pop() {
        if job.name == end {
            let back =
                std::iter::successors(Some(job.name.as_str()), |name| *came_from.get(name)?);
            return Some(Vec::from_iter(back).into_iter().rev().collect());
        }
        let names = job.on_success.iter().chain(&job.on_failure);
        for next in names.filter_map(|name| all.get(name.as_str())) {
            came_from.entry(&next.name).or_insert_with(|| {
                open.push(next);
                Some(job.name.as_str())
            });
        }
    }
    None
}
