//! Running apt-get and aptitude.

use anyhow::{Result, ensure};

use crate::files::{Also, Attributes, Writing};
use crate::program::{Ran, Words, words};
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

    /// Whether Ansible gives apt-get this parameter for this action.
    fn takes(self, parameter: &str) -> bool {
        let removes = matches!(self, Self::Remove | Self::Autoremove);
        let upgrades = matches!(self, Self::Upgrade | Self::DistUpgrade);
        let is_for_deb = self == Self::InstallDependencies;
        match parameter {
            "purge" => removes,
            "force" => !is_for_deb,
            "autoremove" => !is_for_deb && self != Self::BuildDependencies,
            "only_upgrade" => matches!(self, Self::Install | Self::BuildDependencies),
            "allow_change_held_packages" => !upgrades && self != Self::Autoremove,
            "default_release" => !removes && !is_for_deb,
            "install_recommends" => !removes && !upgrades,
            _ => !removes,
        }
    }
}

const SWITCHES: [(&str, &str); 8] = [
    ("force", "--force-yes"),
    ("purge", "--purge"),
    ("autoremove", "--auto-remove"),
    ("fail_on_autoremove", "--no-remove"),
    ("only_upgrade", "--only-upgrade"),
    ("allow_unauthenticated", "--allow-unauthenticated"),
    ("allow_downgrade", "--allow-downgrades"),
    ("allow_change_held_packages", "--allow-change-held-packages"),
];

/// A program whose packages ask no questions.
pub(super) fn unattended(program: &str) -> Words {
    words![program]
        .env("DEBIAN_FRONTEND", "noninteractive")
        .env("DEBIAN_PRIORITY", "critical")
        .env("APT_LISTCHANGES_FRONTEND", "none")
}

pub(super) fn dpkg_options(call: &Call<'_>) -> Vec<String> {
    let options = call.word("dpkg_options").split(',').map(str::trim);
    options.filter(|option| !option.is_empty()).map(|option| format!("--{option}")).collect()
}

/// apt-get or aptitude, with the options that every action has.
fn front_end(call: &Call<'_>, program: &str) -> Words {
    let lock_timeout = format!("DPkg::Lock::Timeout={}", call.seconds("lock_timeout").as_secs());
    // Otherwise a misspelt name with a dot or a plus in it is taken for a regular expression.
    let mut program = unattended(program).all([
        "-q",
        "-y",
        "-o",
        "APT::Cmd::Pattern-Only=true",
        "-o",
        &lock_timeout,
    ]);
    for option in dpkg_options(call) {
        program = program.word("-o").word(format!("Dpkg::Options::={option}"));
    }
    program
}

fn apt_get(call: &Call<'_>, action: Action, names: &[String]) -> Words {
    let switches = SWITCHES.iter().filter(|(name, _)| call.flag(name) && action.takes(name));
    let recommends = (call.choice("install_recommends"))
        .filter(|_| action.takes("install_recommends"))
        .map(|on| format!("APT::Install-Recommends={on}"));
    front_end(call, "apt-get")
        .all(switches.map(|(_, switch)| switch))
        .flag("--fix-broken", action == Action::Install && call.word("state") == "fixed")
        .option("-o", recommends)
        .option("-t", call.filled("default_release").filter(|_| action.takes("default_release")))
        .all(action.words())
        .all(names)
}

/// Like [`run`], but with no names there is nothing to do. apt-get would still autoremove.
pub(super) async fn run_on(call: &Call<'_>, action: Action, names: &[String]) -> Result<Reply> {
    if names.is_empty() { Ok(Reply::new(false)) } else { run(call, action, names).await }
}

/// Asks apt-get what it would do, and has it done if that is anything.
pub(super) async fn run(call: &Call<'_>, action: Action, names: &[String]) -> Result<Reply> {
    let program = apt_get(call, action, names);
    let trial = call.ask(&program.clone().word("--simulate")).await?.checked(&program)?;
    let is_step = |line: &&str| {
        ["Inst ", "Remv ", "Purg ", "Conf "].iter().any(|step| line.starts_with(step))
    };
    let steps: String = trial.stdout.split_inclusive('\n').filter(is_step).collect();
    finish(call, program, &trial, &steps).await
}

/// Runs `program`, unless its trial found no steps or this is check mode.
async fn finish(call: &Call<'_>, program: Words, trial: &Ran, steps: &str) -> Result<Reply> {
    if steps.is_empty() {
        return Ok(Reply::new(false).with_all(trial.output()));
    }
    let output = if call.is_check() {
        trial.output()
    } else {
        let program = program.steady();
        with_policy(call, call.change(&program)).await?.output()
    };
    let mut reply = Reply::new(true).with_all(output);
    reply.add_diff("packages", None, steps);
    Ok(reply)
}

pub(super) async fn upgrade(call: &Call<'_>, mode: &str) -> Result<Reply> {
    let uses_aptitude = mode != "dist"
        && !call.flag("force_apt_get")
        && call.first_of(&["aptitude"]).await?.is_some();
    let reply = match mode {
        "full" if uses_aptitude => aptitude(call, "full-upgrade").await?,
        _ if uses_aptitude => aptitude(call, "safe-upgrade").await?,
        "dist" | "full" => run(call, Action::DistUpgrade, &[]).await?,
        _ => run(call, Action::Upgrade, &[]).await?,
    };
    let output = reply.values.get("stdout").cloned();
    Ok(reply.with("msg", output))
}

async fn aptitude(call: &Call<'_>, action: &str) -> Result<Reply> {
    ensure!(
        !call.flag("fail_on_autoremove"),
        "aptitude cannot obey fail_on_autoremove: set force_apt_get"
    );
    let program = front_end(call, "aptitude")
        .flag("--allow-untrusted", call.flag("force") || call.flag("allow_unauthenticated"))
        .option("-t", call.filled("default_release"))
        .word(action);
    let trial = call.ask(&program.clone().word("--simulate")).await?.checked(&program)?;
    let is_idle = trial.stdout.contains("\n0 packages upgraded, 0 newly installed, 0 to remove");
    finish(call, program, &trial, if is_idle { "" } else { &trial.stdout }).await
}

pub(super) async fn autoclean(call: &Call<'_>) -> Result<Reply> {
    let program = words!["apt-get", "-y", "autoclean"];
    let ran = if call.is_check() {
        call.ask(&program.word("--simulate")).await?
    } else {
        call.change(&program).await?
    };
    Ok(Reply::new(ran.stdout.contains("Del ")).with_all(ran.output()))
}

/// `policy_rc_d` says, for as long as `work` runs, whether packages may start their services.
pub(super) async fn with_policy(
    call: &Call<'_>,
    work: impl Future<Output = Result<Ran>>,
) -> Result<Ran> {
    const POLICY: &str = "/usr/sbin/policy-rc.d";
    const SET_ASIDE: &str = "/usr/sbin/policy-rc.d.before-muster";
    let Some(code) = call.number("policy_rc_d") else { return work.await };
    // If a run was cut short, the host's own policy is already aside.
    let was_aside = call.look(SET_ASIDE, Also::Nothing).await?.own().is_some();
    let has_own = was_aside || call.look(POLICY, Also::Nothing).await?.own().is_some();
    if has_own && !was_aside {
        call.change(&words!["mv", POLICY, SET_ASIDE]).await?;
    }
    Writing::from(Attributes::default().with_mode(0o755))
        .keep(call, POLICY, format!("#!/bin/sh\nexit {code}\n").into())
        .await?;
    let outcome = work.await;
    let restore =
        if has_own { words!["mv", "-f", SET_ASIDE, POLICY] } else { words!["rm", "-f", POLICY] };
    call.change(&restore).await?;
    outcome
}
