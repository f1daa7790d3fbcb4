//! What dnf must be asked to do, for each of a task's names.

use std::cmp::Ordering;

use anyhow::{Result, ensure};

use super::manager::{Generation, Manager};
use super::rpm::{self, Package};
use crate::files::join;
use crate::network::{HttpOptions, download};
use crate::packages::pattern::{Pattern, has_wildcard};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Present,
    Latest,
    Absent,
}

/// The operands of dnf's subcommands.
#[derive(Default)]
pub(super) struct Plan {
    pub upgrades_all: bool,
    pub upgrade: Vec<String>,
    pub install: Vec<String>,
    pub remove: Vec<String>,
    /// Lines for the task's `results`.
    pub notes: Vec<String>,
}

/// The packages that one of a task's names stands for.
struct Matches<'n> {
    name: &'n str,
    installed: Vec<Package>,
    /// The matching packages in the repositories. It is left empty where it would not affect the
    /// plan.
    available: Vec<Package>,
}

impl Matches<'_> {
    fn is_installed(&self) -> bool {
        if !has_wildcard(self.name) {
            return !self.installed.is_empty();
        }
        self.available
            .iter()
            .all(|candidate| self.installed.iter().any(|current| current.name == candidate.name))
    }
}

/// Plans the dnf commands for `names`. Files at URLs are downloaded to `folder`.
pub(super) async fn make(
    manager: &Manager<'_>,
    names: &[String],
    state: State,
    folder: &str,
) -> Result<Plan> {
    if names == ["*"] && state == State::Latest {
        return Ok(Plan { upgrades_all: true, ..Plan::default() });
    }
    let installed = rpm::installed(manager.call, manager.args).await?;
    let mut planner = Planner { manager, state, installed, plan: Plan::default() };
    let mut packages = Vec::new();
    for (number, name) in names.iter().enumerate() {
        if name.contains("://") || name.ends_with(".rpm") {
            planner.add_file(name, &join(folder, &format!("{number}.rpm"))).await?;
        } else if name.starts_with('@') && planner.is_five() {
            planner.add_group_by_id(name).await?;
        } else if name.starts_with('@') {
            planner.add_group(name).await?;
        } else {
            packages.push(name.as_str());
        }
    }
    for matches in planner.resolve(&packages).await? {
        planner.add_packages(&matches);
    }
    Ok(planner.plan)
}

struct Planner<'a> {
    manager: &'a Manager<'a>,
    state: State,
    installed: Vec<Package>,
    plan: Plan,
}

impl Planner<'_> {
    fn is_five(&self) -> bool {
        self.manager.generation == Generation::Five
    }

    fn note_update_only(&mut self, name: &str) {
        let note = format!("Packages providing {name} not installed due to update_only specified");
        self.plan.notes.push(note);
    }

    /// With dnf 5, warns that a downgrade was skipped, because Ansible's dnf5 module often
    /// downgrades even without `allow_downgrade`.
    fn warn_of_skipped_downgrade(&self, name: &str) {
        if self.is_five() {
            let message =
                format!("a newer version than {name} is installed, and stays: set allow_downgrade");
            self.manager.call.warn(message);
        }
    }

    /// Plans an rpm file. muster downloads a URL itself, so that a password in the URL is on no
    /// command line and in none of dnf's logs.
    async fn add_file(&mut self, name: &str, download_path: &str) -> Result<()> {
        let call = self.manager.call;
        ensure!(self.state != State::Absent, "Cannot remove paths -- please specify package name.");
        let path = if name.contains("://") {
            let options = HttpOptions::with_validate_certs(self.manager.args.validate_certs);
            download(call, options, name, download_path).await?;
            download_path
        } else {
            name
        };
        let in_file = rpm::in_file(call, path).await?;
        let same =
            |current: &&Package| current.name == in_file.name && current.arch == in_file.arch;
        let newest = self.installed.iter().filter(same).max_by(|left, right| left.compare(right));
        match newest.map(|current| current.compare(&in_file)) {
            Some(Ordering::Equal) => {}
            Some(Ordering::Greater) if !self.manager.args.allow_downgrade => {
                self.warn_of_skipped_downgrade(&in_file.to_string())
            }
            None if self.manager.args.update_only => self.note_update_only(&in_file.to_string()),
            _ => self.plan.install.push(path.into()),
        }
        Ok(())
    }

    /// Plans a group, an environment or a module with dnf 4.
    async fn add_group(&mut self, name: &str) -> Result<()> {
        match self.state {
            State::Present => self.plan.install.push(name.into()),
            State::Latest => {
                if !self.simulation_reports("upgrade", name, "is not installed").await? {
                    self.plan.upgrade.push(name.into());
                } else if !self.manager.args.update_only {
                    self.plan.install.push(name.into());
                }
            }
            State::Absent => {
                let is_unknown =
                    self.simulation_reports("install", name, "is not available").await?;
                ensure!(!is_unknown, "No group {} available.", name.trim_start_matches('@'));
                self.plan.remove.push(name.into());
            }
        }
        Ok(())
    }

    /// Plans a group or an environment with dnf 5. dnf 5 accepts only its id, while Ansible also
    /// accepts its name.
    async fn add_group_by_id(&mut self, name: &str) -> Result<()> {
        let mut ids = self.manager.group_ids(name.trim_start_matches('@').trim()).await?;
        if ids.is_empty() {
            ids.push(name.into());
        }
        if self.state == State::Absent {
            self.plan.remove.extend(ids);
        } else if self.manager.args.update_only {
            self.note_update_only(name);
        } else {
            self.plan.install.extend(ids);
        }
        Ok(())
    }

    async fn simulation_reports(&self, subcommand: &str, group: &str, words: &str) -> Result<bool> {
        let program = self.manager.command(subcommand).arg(group);
        let stderr = super::transaction::simulate(self.manager, &program).await?.stderr;
        Ok(stderr.lines().any(|line| line.contains("Module or Group") && line.contains(words)))
    }

    /// Finds the packages for each name. As in dnf, a name stands for the packages that provide it
    /// only if no package has that name.
    async fn resolve<'n>(&self, names: &[&'n str]) -> Result<Vec<Matches<'n>>> {
        let mut resolved = Vec::new();
        let mut unresolved = Vec::new();
        for &name in names {
            let pattern = Pattern::new(name)?;
            let installed = named(&self.installed, &pattern);
            let needs_available = has_wildcard(name) && self.state != State::Absent;
            let providers =
                if installed.is_empty() { self.providers(name).await? } else { Vec::new() };
            let matches = Matches { name, installed, available: Vec::new() };
            if !matches.installed.is_empty() && !needs_available {
                resolved.push(matches);
            } else if self.state == State::Absent && (providers.is_empty() || self.is_five()) {
                resolved.push(Matches { installed: providers, ..matches });
            } else {
                unresolved.push((matches, pattern, providers));
            }
        }
        let unresolved_names: Vec<_> =
            unresolved.iter().map(|(matches, ..)| matches.name).collect();
        let available = if unresolved.is_empty() {
            Vec::new()
        } else {
            self.manager.query(&unresolved_names).await?
        };
        for (mut matches, pattern, providers) in unresolved {
            matches.available = named(&available, &pattern);
            if matches.installed.is_empty() && matches.available.is_empty() {
                matches.installed = providers;
                if matches.installed.is_empty() || has_wildcard(matches.name) {
                    matches.available =
                        self.manager.query(&["--whatprovides", matches.name]).await?;
                }
            }
            resolved.push(matches);
        }
        Ok(resolved)
    }

    /// The installed packages that provide `name`, which may be a file or have a comparison.
    async fn providers(&self, name: &str) -> Result<Vec<Package>> {
        // Ansible's dnf5 module leaves it to dnf whether a provider satisfies a request to install.
        if self.is_five() && self.state != State::Absent && !name.starts_with('/') {
            Ok(Vec::new())
        } else if has_wildcard(name) || name.contains(['<', '>', '=']) {
            self.manager.query(&["--installed", "--whatprovides", name]).await
        } else {
            rpm::providers(self.manager.call, self.manager.args, name).await
        }
    }

    fn add_packages(&mut self, matches: &Matches<'_>) {
        let args = self.manager.args;
        let name = matches.name;
        let is_update_only = args.update_only;
        // Only Ansible's dnf 4 module takes `update_only` with `present` for a request to upgrade.
        let upgrades = self.state == State::Latest || is_update_only && !self.is_five();
        if self.state == State::Absent {
            self.plan.remove.extend(matches.installed.iter().map(ToString::to_string));
        } else if is_update_only && !matches.is_installed() {
            self.note_update_only(name);
        } else if self.has_newer(&matches.available) {
            if args.allow_downgrade && !is_update_only {
                self.plan.install.push(name.into());
            } else {
                self.warn_of_skipped_downgrade(name);
            }
        } else if !matches.is_installed() {
            self.plan.install.push(name.into());
        } else if upgrades {
            self.plan.upgrade.push(name.into());
        }
    }

    /// Whether the first of `available` is installed in a version newer than any available one.
    fn has_newer(&self, available: &[Package]) -> bool {
        let Some(first) = available.first() else { return false };
        self.installed.iter().filter(|current| current.name == first.name).any(|current| {
            let versions = available.iter().filter(|candidate| {
                candidate.name == current.name && candidate.arch == current.arch
            });
            versions
                .max_by(|left, right| left.compare(right))
                .is_some_and(|best| current.compare(best).is_gt())
        })
    }
}

fn named(all: &[Package], pattern: &Pattern) -> Vec<Package> {
    all.iter().filter(|package| package.is_named_by(pattern)).cloned().collect()
}
