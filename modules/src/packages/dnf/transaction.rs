//! Trying a plan with dnf, and running it.

use anyhow::{Result, ensure};
use muster_inventory::{Value, map};
use muster_tasks::last_lines;

use super::manager::{Generation, Manager};
use super::plan::Plan;
use super::rpm::{self, Package};
use crate::Reply;
use crate::program::{Ran, Words};

pub(super) fn reply(changed: bool, message: &str, results: Vec<String>) -> Reply {
    Reply::new(changed)
        .with_all(map! { "msg" => message, "rc" => 0, "results" => Value::from_iter(results) })
}

pub(super) async fn run(manager: &Manager<'_>, plan: Plan) -> Result<Reply> {
    let call = manager.call;
    let before = rpm::installed(call).await?;
    let mut due = Vec::new();
    let mut foreseen = Changes::default();
    let mut modules = Vec::new();
    // Everything is tried before anything is done, so that one wrong name changes nothing.
    for program in commands(manager, &plan) {
        let tried = trial(manager, &program).await?;
        if !tried.is_ok() && !tried.said().contains("Operation aborted") {
            return Err(failure(&tried));
        }
        refuse_erasing(manager, &tried)?;
        let table = parse_table(&tried.stdout, &before);
        if !table.installed.is_empty() || !table.removed.is_empty() {
            foreseen.installed.extend(table.installed);
            foreseen.removed.extend(table.removed);
            modules.extend(modules_removed(&tried.stdout));
            due.push(program);
        }
    }
    let mut results = plan.notes;
    if due.is_empty() {
        return Ok(reply(false, "Nothing to do", results));
    }
    let is_download = call.flag("download_only");
    if call.is_check() {
        results.extend(foreseen.lines(is_download));
        let message = "Check mode: No changes made, but would have if not in check mode";
        return Ok(reply(true, message, results));
    }
    if !modules.is_empty() {
        due.push(manager.command("module").word("reset").all(modules));
    }
    for program in due {
        let ran = call.try_change(&program.word("-y").steady()).await?;
        if !ran.is_ok() {
            return Err(failure(&ran));
        }
    }
    let done = if is_download {
        foreseen
    } else {
        Changes::between(&before, &rpm::installed(call).await?)
    };
    results.extend(done.lines(is_download));
    Ok(reply(true, "", results))
}

fn commands(manager: &Manager<'_>, plan: &Plan) -> Vec<Words> {
    let call = manager.call;
    let is_five = manager.generation == Generation::Five;
    let is_filtered = call.flag("security") || call.flag("bugfix");
    let folder = call.filled("download_dir").filter(|_| call.flag("download_only"));
    let inbound = |subcommand: &str| {
        (manager.command(subcommand))
            .flag("--security", call.flag("security"))
            .flag("--bugfix", call.flag("bugfix"))
            .flag("--skip-unavailable", is_five && is_filtered)
            .flag("--allowerasing", call.flag("allowerasing"))
            .flag("--downloadonly", call.flag("download_only"))
            .all(folder.map(|folder| format!("--setopt=destdir={folder}")))
    };
    let mut all = Vec::new();
    if plan.upgrades_all || !plan.upgrade.is_empty() {
        // With dnf 4, Ansible goes to the version that an advisory names, and no further.
        let subcommand = if is_filtered && !is_five { "upgrade-minimal" } else { "upgrade" };
        all.push(inbound(subcommand).all(&plan.upgrade));
    }
    if !plan.install.is_empty() {
        all.push(inbound("install").all(&plan.install));
    }
    // Ansible removes nothing in a task that only downloads.
    if !call.flag("download_only") {
        all.extend((!plan.remove.is_empty()).then(|| manager.command("remove").all(&plan.remove)));
        all.extend(call.flag("autoremove").then(|| manager.command("autoremove")));
    }
    all
}

/// Has dnf work out a transaction, and declines it.
pub(super) async fn trial(manager: &Manager<'_>, program: &Words) -> Result<Ran> {
    let call = manager.call;
    let declined = program.clone().word("--assumeno");
    let tried = call.ask(&declined).await?;
    if !tried.said().contains("repomd.xml GPG signature verification error") {
        return Ok(tried);
    }
    // `--assumeno` also declined the key of a repository's metadata. That key goes only into dnf's cache.
    call.read(&manager.command("makecache").word("-y")).await?;
    call.ask(&declined).await
}

/// dnf's `remove` takes dependent packages along. With dnf 5, Ansible does that only if it is allowed.
fn refuse_erasing(manager: &Manager<'_>, tried: &Ran) -> Result<()> {
    if manager.generation == Generation::Four || manager.call.flag("allowerasing") {
        return Ok(());
    }
    let dependent: Vec<_> = (rows(&tried.stdout).into_iter())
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

/// In Ansible's words, which playbooks test.
fn failure(ran: &Ran) -> anyhow::Error {
    let said = ran.said();
    let missing = said.lines().filter_map(|line| {
        line.strip_prefix("No match for argument: ")
            .or(line
                .strip_prefix("All matches were filtered out by exclude filtering for argument: "))
    });
    let failures: Vec<_> = missing.map(|name| format!("No package {name} available.")).collect();
    let reason = last_lines(&ran.stderr, 12);
    let message = if said.contains("Problem: ") || said.contains("Problem 1: ") {
        format!("Depsolve Error occurred: {reason}")
    } else if !failures.is_empty() {
        "Failed to install some of the specified packages".into()
    } else if said.contains("GPG check FAILED") || said.contains("Signature verification failed") {
        format!("Failed to validate GPG signature: {reason}")
    } else {
        reason
    };
    let reply = ran.failure(message).with("failures", Value::from_iter(failures));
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

/// The rows of dnf's table of a transaction, each with its heading. dnf 4 breaks a long row, and indents the rest.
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

/// dnf 4's table does not list the versions that an upgrade replaces, so those are taken from `installed`.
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
