//! Simulating a plan with dnf, and running it.

use anyhow::{Result, ensure};
use muster_inventory::{Value, map};
use muster_tasks::last_lines;

use super::manager::{Generation, Manager};
use super::plan::Plan;
use super::rpm::{self, Package};
use crate::Reply;
use crate::arguments::TextField;
use crate::program::{CommandLine, CommandResult};

pub(super) fn reply(changed: bool, message: &str, results: Vec<String>) -> Reply {
    Reply::new(changed)
        .with_all(map! { "msg" => message, "rc" => 0, "results" => Value::from_iter(results) })
}

pub(super) async fn run(manager: &Manager<'_>, plan: Plan) -> Result<Reply> {
    let call = manager.call;
    let before = rpm::installed(call, manager.args).await?;
    let mut pending = Vec::new();
    let mut predicted = Changes::default();
    let mut modules = Vec::new();
    // Every command is simulated before any is run, so that one wrong name changes nothing.
    for program in commands(manager, &plan) {
        let simulation = simulate(manager, &program).await?;
        if !simulation.is_ok() && !simulation.combined_output().contains("Operation aborted") {
            return Err(failure(&simulation));
        }
        refuse_removing_dependents(manager, &simulation)?;
        let table = parse_table(&simulation.stdout, &before);
        if !table.installed.is_empty() || !table.removed.is_empty() {
            predicted.installed.extend(table.installed);
            predicted.removed.extend(table.removed);
            modules.extend(modules_removed(&simulation.stdout));
            pending.push(program);
        }
    }
    let mut results = plan.notes;
    if pending.is_empty() {
        return Ok(reply(false, "Nothing to do", results));
    }
    let is_download = manager.args.download_only;
    if call.is_check() {
        results.extend(predicted.lines(is_download));
        let message = "Check mode: No changes made, but would have if not in check mode";
        return Ok(reply(true, message, results));
    }
    if !modules.is_empty() {
        pending.push(manager.command("module").arg("reset").args(modules));
    }
    for program in pending {
        let result = call.try_change(&program.arg("-y").uninterruptible()).await?;
        if !result.is_ok() {
            return Err(failure(&result));
        }
    }
    let done = if is_download {
        predicted
    } else {
        Changes::between(&before, &rpm::installed(call, manager.args).await?)
    };
    results.extend(done.lines(is_download));
    Ok(reply(true, "", results))
}

fn commands(manager: &Manager<'_>, plan: &Plan) -> Vec<CommandLine> {
    let args = manager.args;
    let is_five = manager.generation == Generation::Five;
    let is_filtered = args.security || args.bugfix;
    let folder = args.download_dir.non_empty().filter(|_| args.download_only);
    let install_command = |subcommand: &str| {
        (manager.command(subcommand))
            .flag("--security", args.security)
            .flag("--bugfix", args.bugfix)
            .flag("--skip-unavailable", is_five && is_filtered)
            .flag("--allowerasing", args.allowerasing)
            .flag("--downloadonly", args.download_only)
            .args(folder.map(|folder| format!("--setopt=destdir={folder}")))
    };
    let mut all = Vec::new();
    if plan.upgrades_all || !plan.upgrade.is_empty() {
        // With dnf 4, Ansible goes to the version that an advisory names, and no further.
        let subcommand = if is_filtered && !is_five { "upgrade-minimal" } else { "upgrade" };
        all.push(install_command(subcommand).args(&plan.upgrade));
    }
    if !plan.install.is_empty() {
        all.push(install_command("install").args(&plan.install));
    }
    // Ansible removes nothing in a task that only downloads.
    if !args.download_only {
        all.extend((!plan.remove.is_empty()).then(|| manager.command("remove").args(&plan.remove)));
        all.extend(args.autoremove.then(|| manager.command("autoremove")));
    }
    all
}

/// Has dnf resolve a transaction, and answers no to its confirmation.
pub(super) async fn simulate(
    manager: &Manager<'_>,
    program: &CommandLine,
) -> Result<CommandResult> {
    let call = manager.call;
    let declined = program.clone().arg("--assumeno");
    let simulation = call.query(&declined).await?;
    if !simulation.combined_output().contains("repomd.xml GPG signature verification error") {
        return Ok(simulation);
    }
    // `--assumeno` also declined the key of a repository's metadata. That key goes only into dnf's
    // cache.
    call.read(&manager.command("makecache").arg("-y")).await?;
    call.query(&declined).await
}

/// Fails if dnf 5 would also remove dependent packages. dnf's `remove` does that by default, but
/// with dnf 5 Ansible does it only with `allowerasing`.
fn refuse_removing_dependents(manager: &Manager<'_>, simulation: &CommandResult) -> Result<()> {
    if manager.generation == Generation::Four || manager.args.allowerasing {
        return Ok(());
    }
    let dependent: Vec<_> = (rows(&simulation.stdout).into_iter())
        .filter(|(heading, _)| *heading == "Removing dependent packages:")
        .filter_map(|(_, cells)| cells.first().copied())
        .collect();
    ensure!(
        dependent.is_empty(),
        "Depsolve Error occurred: {} would also be removed; set allowerasing",
        dependent.join(", ")
    );
    Ok(())
}

/// The error for a failed dnf run, worded as in Ansible because playbooks test it.
fn failure(result: &CommandResult) -> anyhow::Error {
    let output = result.combined_output();
    let missing = output.lines().filter_map(|line| {
        line.strip_prefix("No match for argument: ")
            .or(line
                .strip_prefix("All matches were filtered out by exclude filtering for argument: "))
    });
    let failures: Vec<_> = missing.map(|name| format!("No package {name} available.")).collect();
    let reason = last_lines(&result.stderr, 12);
    let message = if output.contains("Problem: ") || output.contains("Problem 1: ") {
        format!("Depsolve Error occurred: {reason}")
    } else if !failures.is_empty() {
        "Failed to install some of the specified packages".into()
    } else if output.contains("GPG check FAILED")
        || output.contains("Signature verification failed")
    {
        format!("Failed to validate GPG signature: {reason}")
    } else {
        reason
    };
    let reply = result.failure(message).with("failures", Value::from_iter(failures));
    reply.with("results", Vec::<Value>::new()).into_error()
}

#[derive(Default)]
pub(super) struct Changes {
    installed: Vec<Package>,
    removed: Vec<Package>,
}

impl Changes {
    fn between(before: &[Package], after: &[Package]) -> Self {
        let only_in = |these: &[Package], those: &[Package]| {
            these.iter().filter(|package| !those.contains(package)).cloned().collect()
        };
        Self { installed: only_in(after, before), removed: only_in(before, after) }
    }

    fn lines(&self, is_download: bool) -> Vec<String> {
        let verb = if is_download { "Downloaded" } else { "Installed" };
        let installed = self.installed.iter().map(|package| format!("{verb}: {package}"));
        installed.chain(self.removed.iter().map(|package| format!("Removed: {package}"))).collect()
    }
}

/// The rows of dnf's table of a transaction, each with its heading. dnf 4 breaks a long row, and
/// indents the rest.
fn rows(table: &str) -> Vec<(&str, Vec<&str>)> {
    let mut rows: Vec<(&str, Vec<&str>)> = Vec::new();
    let mut heading = "";
    for line in table.lines() {
        if !line.starts_with(' ') {
            heading = line;
        } else if !line.starts_with("  ") {
            rows.push((heading, line.split_whitespace().collect()));
        } else if let Some((_, cells)) = rows.last_mut() {
            cells.extend(line.split_whitespace());
        }
    }
    rows
}

/// Parses dnf's table of a transaction. dnf 4's table does not list the versions that an upgrade
/// replaces, so those are taken from `installed`.
pub(super) fn parse_table(table: &str, installed: &[Package]) -> Changes {
    let mut changes = Changes::default();
    for (heading, cells) in rows(table) {
        let is_of_packages = !heading.to_lowercase().ends_with("groups:");
        let Some(package) = package_in(&cells).filter(|_| is_of_packages) else { continue };
        match heading.split([' ', ':']).next() {
            Some("Installing" | "Reinstalling" | "Changing") => changes.installed.push(package),
            Some("Upgrading" | "Downgrading") => {
                let is_replaced =
                    |old: &&Package| old.name == package.name && old.arch == package.arch;
                changes.removed.extend(installed.iter().filter(is_replaced).cloned());
                changes.installed.push(package);
            }
            Some("Removing") => changes.removed.push(package),
            _ => {}
        }
    }
    changes
}

fn package_in(cells: &[&str]) -> Option<Package> {
    let [name, arch, label, repository, ..] = cells else { return None };
    let (epoch, rest) = label.split_once(':').unwrap_or(("0", label));
    let (version, release) = rest.rsplit_once('-')?;
    rpm::parse(&[*name, epoch, version, release, *arch, *repository].join(" ")).pop()
}

/// The modules whose profiles a transaction removes. Ansible also resets their streams.
fn modules_removed(table: &str) -> Vec<String> {
    let profiles =
        rows(table).into_iter().filter(|(heading, _)| *heading == "Disabling module profiles:");
    profiles.filter_map(|(_, cells)| Some(cells.first()?.split('/').next()?.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_gives_its_packages_and_not_its_groups() {
        let table = [
            "Installing:",
            " a-package-with-a-very-long-name",
            "          noarch  2:1.0-1.el9  lab  5.9 k",
            "Upgrading:",
            " web      noarch  0:2.0-1      lab  0.0   B",
            "   replacing web noarch 0:1.0-1 lab 0.0   B",
            "Removing dependent packages:",
            " old      x86_64  1-1          @lab 0",
            "Installing Groups:",
            " Tools for add-on work",
            "Skipping packages with broken dependencies:",
            " broken   noarch  1.0-1        lab  5.9 k",
        ];
        let changes = parse_table(&table.join("\n"), &rpm::parse("web 0 1.0 1 noarch @System"));
        let wanted = [
            "Installed: a-package-with-a-very-long-name-2:1.0-1.el9.noarch",
            "Installed: web-2.0-1.noarch",
            "Removed: web-1.0-1.noarch",
            "Removed: old-1-1.x86_64",
        ];
        assert_eq!(changes.lines(false), wanted);
    }
}
