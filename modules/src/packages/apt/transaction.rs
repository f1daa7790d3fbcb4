//! Running apt-get and aptitude.

use anyhow::{Result, ensure};

use super::{AptArgs, State, Upgrade};
use crate::arguments::TextField;
use crate::program::{CommandLine, CommandResult, command_line};
use crate::{Call, Reply};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Install,
    /// Installs what a `deb` depends on.
    InstallDependencies,
    BuildDependencies,
    Remove,
    Autoremove,
    Upgrade,
    DistUpgrade,
}

impl Action {
    fn words(self) -> &'static [&'static str] {
        match self {
            Self::Install | Self::InstallDependencies => &["install"],
            Self::BuildDependencies => &["build-dep"],
            Self::Remove => &["remove"],
            Self::Autoremove => &["autoremove"],
            Self::Upgrade => &["upgrade", "--with-new-pkgs"],
            Self::DistUpgrade => &["dist-upgrade"],
        }
    }
}

/// A command line whose environment stops packages from asking questions.
pub(super) fn unattended(program: &str) -> CommandLine {
    command_line![program]
        .env("DEBIAN_FRONTEND", "noninteractive")
        .env("DEBIAN_PRIORITY", "critical")
        .env("APT_LISTCHANGES_FRONTEND", "none")
}

pub(super) fn dpkg_options(args: &AptArgs) -> Vec<String> {
    let options = args.dpkg_options.split(',').map(str::trim);
    options.filter(|option| !option.is_empty()).map(|option| format!("--{option}")).collect()
}

/// apt-get or aptitude, with the options that every action has.
fn front_end(args: &AptArgs, program: &str) -> CommandLine {
    let lock_timeout = format!("DPkg::Lock::Timeout={}", args.lock_timeout.as_secs());
    // Without Pattern-Only, apt takes a misspelt name with a dot or a plus in it for a regular
    // expression.
    let mut program = unattended(program).args([
        "-q",
        "-y",
        "-o",
        "APT::Cmd::Pattern-Only=true",
        "-o",
        &lock_timeout,
    ]);
    for option in dpkg_options(args) {
        program = program.arg("-o").arg(format!("Dpkg::Options::={option}"));
    }
    program
}

/// The command for `action`, with only those options that Ansible gives apt-get for that action.
fn apt_get(args: &AptArgs, action: Action, names: &[String]) -> CommandLine {
    let removes = matches!(action, Action::Remove | Action::Autoremove);
    let upgrades = matches!(action, Action::Upgrade | Action::DistUpgrade);
    let is_for_deb = action == Action::InstallDependencies;
    let takes_autoremove = !is_for_deb && action != Action::BuildDependencies;
    let takes_only_upgrade = matches!(action, Action::Install | Action::BuildDependencies);
    let takes_held = !upgrades && action != Action::Autoremove;
    let recommends = args.install_recommends.filter(|_| !removes && !upgrades);
    front_end(args, "apt-get")
        .flag("--force-yes", args.force && !is_for_deb)
        .flag("--purge", args.purge && removes)
        .flag("--auto-remove", args.autoremove && takes_autoremove)
        .flag("--no-remove", args.fail_on_autoremove && !removes)
        .flag("--only-upgrade", args.only_upgrade && takes_only_upgrade)
        .flag("--allow-unauthenticated", args.allow_unauthenticated && !removes)
        .flag("--allow-downgrades", args.allow_downgrade && !removes)
        .flag("--allow-change-held-packages", args.allow_change_held_packages && takes_held)
        .flag("--fix-broken", action == Action::Install && args.state == State::Fixed)
        .option("-o", recommends.map(|on| format!("APT::Install-Recommends={on}")))
        .option("-t", args.default_release.non_empty().filter(|_| !removes && !is_for_deb))
        .args(action.words())
        .args(names)
}

/// Like [`run`], but with no names there is nothing to do. apt-get would still autoremove.
pub(super) async fn run_on(
    call: &Call<'_>,
    args: &AptArgs,
    action: Action,
    names: &[String],
) -> Result<Reply> {
    if names.is_empty() { Ok(Reply::new(false)) } else { run(call, args, action, names).await }
}

/// Simulates the action with apt-get, and then runs it if it would change anything.
pub(super) async fn run(
    call: &Call<'_>,
    args: &AptArgs,
    action: Action,
    names: &[String],
) -> Result<Reply> {
    let program = apt_get(args, action, names);
    let simulation = call.query(&program.clone().arg("--simulate")).await?.checked(&program)?;
    let is_step = |line: &&str| {
        ["Inst ", "Remv ", "Purg ", "Conf "].iter().any(|step| line.starts_with(step))
    };
    let steps: String = simulation.stdout.split_inclusive('\n').filter(is_step).collect();
    finish(call, args, program, &simulation, &steps).await
}

/// Runs `program`, unless its simulation found no steps or this is check mode.
async fn finish(
    call: &Call<'_>,
    args: &AptArgs,
    program: CommandLine,
    simulation: &CommandResult,
    steps: &str,
) -> Result<Reply> {
    if steps.is_empty() {
        return Ok(Reply::new(false).with_all(simulation.output()));
    }
    let output = if call.is_check() {
        simulation.output()
    } else {
        run_uninterruptibly(call, args, &program).await?.checked(&program)?.output()
    };
    let mut reply = Reply::new(true).with_all(output);
    reply.add_prepared_diff("packages", steps, true);
    Ok(reply)
}

pub(super) async fn upgrade(call: &Call<'_>, args: &AptArgs, mode: Upgrade) -> Result<Reply> {
    let uses_aptitude = mode != Upgrade::Dist
        && !args.force_apt_get
        && call.first_installed(&["aptitude"]).await?.is_some();
    let reply = match mode {
        Upgrade::Full if uses_aptitude => aptitude(call, args, "full-upgrade").await?,
        _ if uses_aptitude => aptitude(call, args, "safe-upgrade").await?,
        Upgrade::Dist | Upgrade::Full => run(call, args, Action::DistUpgrade, &[]).await?,
        _ => run(call, args, Action::Upgrade, &[]).await?,
    };
    let output = reply.values.get("stdout").cloned();
    Ok(reply.with("msg", output))
}

async fn aptitude(call: &Call<'_>, args: &AptArgs, action: &str) -> Result<Reply> {
    ensure!(!args.fail_on_autoremove, "aptitude cannot obey fail_on_autoremove: set force_apt_get");
    let program = front_end(args, "aptitude")
        .flag("--allow-untrusted", args.force || args.allow_unauthenticated)
        .option("-t", args.default_release.non_empty())
        .arg(action);
    let simulation = call.query(&program.clone().arg("--simulate")).await?.checked(&program)?;
    let is_idle =
        simulation.stdout.contains("\n0 packages upgraded, 0 newly installed, 0 to remove");
    finish(call, args, program, &simulation, if is_idle { "" } else { &simulation.stdout }).await
}

pub(super) async fn autoclean(call: &Call<'_>) -> Result<Reply> {
    let program = command_line!["apt-get", "-y", "autoclean"];
    let result = if call.is_check() {
        call.query(&program.arg("--simulate")).await?
    } else {
        call.change(&program).await?
    };
    Ok(Reply::new(result.stdout.contains("Del ")).with_all(result.output()))
}

/// Runs a program that changes packages, even if muster is stopped. Returns whatever exit code it
/// has.
pub(super) async fn run_uninterruptibly(
    call: &Call<'_>,
    args: &AptArgs,
    program: &CommandLine,
) -> Result<CommandResult> {
    let program = match args.policy_rc_d {
        Some(code) => with_policy(program, "/usr/sbin/policy-rc.d", code),
        None => program.clone(),
    };
    call.try_change(&program.uninterruptible()).await
}

/// Wraps `program` so that it runs under a temporary policy-rc.d, which says whether packages may
/// start their services. One script on the host writes the policy, runs `program` and restores the
/// host's own policy, so that the last step does not depend on the controller.
fn with_policy(program: &CommandLine, path: &str, code: i64) -> CommandLine {
    let script = command_line!["sh", "-c", include_str!("policy_rc_d.sh"), "sh", path, code];
    let mut wrapped = program.clone();
    wrapped.words = script.args(&program.words).words;
    wrapped
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;
    use std::process::Command;

    use super::*;

    /// The policy's exit code, as seen by a program that runs under `policy_rc_d: 101`.
    fn effective_exit_code(path: &Path) -> Option<i32> {
        let path = path.to_str().unwrap();
        let words = with_policy(&command_line!["sh", path], path, 101).words;
        Command::new(&words[0]).args(&words[1..]).status().unwrap().code()
    }

    #[test]
    fn the_original_policy_is_restored_after_a_program_that_fails() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("policy-rc.d");
        assert_eq!(effective_exit_code(&path), Some(101));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);

        fs::write(&path, "exit 7").unwrap();
        assert_eq!(effective_exit_code(&path), Some(101));
        assert_eq!(fs::read_to_string(&path).unwrap(), "exit 7");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn a_policy_left_by_a_killed_run_is_not_taken_for_the_original() {
        for host_policy in [None, Some("exit 7")] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("policy-rc.d");
            if let Some(text) = host_policy {
                fs::write(&path, text).unwrap();
            }
            let kill_script = command_line!["sh", "-c", "kill -KILL $PPID"];
            let words = with_policy(&kill_script, path.to_str().unwrap(), 104).words;
            Command::new(&words[0]).args(&words[1..]).status().unwrap();
            assert!(fs::read_to_string(&path).unwrap().ends_with("exit 104\n"));

            assert_eq!(effective_exit_code(&path), Some(101));
            assert_eq!(fs::read_to_string(&path).ok().as_deref(), host_policy);
        }
    }
}
