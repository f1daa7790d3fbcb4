//! `apt`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muster_inventory::{map, regex};

use super::dpkg::{self, Package, versions_are};
use crate::catalogue::{Spec, module};
use crate::files::{Also, Attributes, Writing, join};
use crate::foresight::foresee;
use crate::network::download;
use crate::program::{Ran, Words, words};
use crate::{Call, Reply};

pub const APT: Spec = module(
    "apt",
    "name|package|pkg:list state:absent,build-dep,latest,present,fixed=present update_cache|update-cache:bool \
     update_cache_retries:int=5 update_cache_retry_max_delay:float=12 cache_valid_time:int purge:bool default_release|default-release \
     install_recommends|install-recommends:bool force:bool clean:bool allow_unauthenticated|allow-unauthenticated:bool \
     allow_downgrade|allow-downgrade|allow_downgrades|allow-downgrades:bool allow_change_held_packages:bool \
     upgrade:dist,full,no,safe,yes=no dpkg_options=force-confdef,force-confold deb:path autoremove:bool autoclean:bool policy_rc_d:int \
     only_upgrade:bool fail_on_autoremove:bool force_apt_get:bool lock_timeout:float=60",
    |call| Box::pin(apt(call)),
);

async fn apt(call: &Call<'_>) -> Result<Reply> {
    let names: Vec<_> = call
        .operands("name")?
        .iter()
        .map(|name| name.trim().to_owned())
        .filter(|name| !name.is_empty())
        .collect();
    let (state, upgrade) = (call.word("state"), call.word("upgrade"));
    let jobs = [!names.is_empty(), call.has("deb"), upgrade != "no"];
    ensure!(
        jobs.iter().filter(|asked| **asked).count() < 2,
        "parameters are mutually exclusive: deb|package|upgrade"
    );
    let _turn = call.take_turn("apt").await?;
    if call.flag("clean") {
        call.change(&words!["apt-get", "clean"]).await?;
    }
    if !names.is_empty() {
        foresee!(call, age(call), dpkg::list(call), automatic(call));
    }
    let (updated, time) = refresh_if_asked(call).await?;
    let reply = match (call.filled("deb"), state) {
        (Some(deb), _) => install_file(call, deb).await?,
        _ if upgrade != "no" => {
            carry_out(
                call,
                &[if ["dist", "full"].contains(&upgrade) { "dist-upgrade" } else { "upgrade" }],
                &[],
            )
            .await?
        }
        (_, "latest") if names == ["*"] => carry_out(call, &["upgrade"], &[]).await?,
        (_, "fixed") => carry_out(call, &["install", "--fix-broken"], &names).await?,
        _ if names.is_empty() => tidy(call, updated).await?,
        (_, "build-dep") => carry_out(call, &["build-dep"], &names).await?,
        (_, "absent") => remove(call, &names).await?,
        _ => install(call, &names).await?,
    };
    Ok(reply.with_all(map! { "cache_updated" => updated, "cache_update_time" => time }))
}

async fn age(call: &Call<'_>) -> Result<muster_tasks::Fields> {
    const AGE: &str = r#"field now; date +%s; field then; stat -c %Y /var/lib/apt/periodic/update-success-stamp 2>/dev/null || stat -c %Y /var/lib/apt/lists
        field exact; stat -c %y /var/lib/apt/lists /var/lib/apt/periodic/update-success-stamp; :"#;
    call.probe(call.script(AGE)).await
}

/// Whether the lists changed, and when they last did.
async fn refresh_if_asked(call: &Call<'_>) -> Result<(bool, i64)> {
    let before = age(call).await?;
    let (then, valid) =
        (before.number("then").unwrap_or(0), call.number("cache_valid_time").unwrap_or(0));
    let is_fresh =
        valid > 0 && before.number::<i64>("now").unwrap_or(0).saturating_sub(then) <= valid;
    if is_fresh || !(call.flag("update_cache") || valid > 0) {
        return Ok((false, then));
    }
    refresh(call).await?;
    let after = age(call).await?;
    Ok((
        call.is_check() || after.text("exact") != before.text("exact"),
        after.number("then").unwrap_or(0),
    ))
}

pub(super) async fn refresh(call: &Call<'_>) -> Result<()> {
    let (update, started) = (words!["apt-get", "-q", "update"], Instant::now());
    let (mut tries, mut pause) =
        (call.number("update_cache_retries").unwrap_or(5), Duration::from_secs(1));
    loop {
        let ran = call.try_change(&update).await?;
        let is_locked = ran.stderr.contains("Could not get lock")
            && started.elapsed() < call.seconds("lock_timeout");
        tries -= i64::from(!is_locked);
        if ran.is_ok() || tries <= 0 {
            return ran.checked(&update).map(drop).context("Failed to update apt cache");
        }
        call.waiting_for(if is_locked { "apt's lock" } else { "apt's sources to answer" });
        tokio::time::sleep(pause.min(call.seconds("update_cache_retry_max_delay"))).await;
        pause = pause.saturating_mul(2);
    }
}

/// A name with its parts: `name:architecture=version` or `name>=version`.
struct Wanted<'a> {
    name: &'a str,
    version: Option<&'a str>,
    is_minimum: bool,
}

impl<'a> Wanted<'a> {
    fn read(text: &'a str) -> Self {
        let (name, version) =
            text.split_once('=').map_or((text, None), |(name, version)| (name, Some(version)));
        Self { name: name.trim_end_matches('>'), version, is_minimum: name.ends_with('>') }
    }

    fn among<'p>(&self, all: &'p [Package]) -> Result<Vec<&'p Package>> {
        let (name, architecture) = self
            .name
            .split_once(':')
            .map_or((self.name, None), |(name, architecture)| (name, Some(architecture)));
        let (name, version) = (
            regex::wildcard(name)?,
            regex::wildcard(self.version.filter(|_| !self.is_minimum).unwrap_or("*"))?,
        );
        let fits = |pattern, text| regex::matches_start(pattern, text).unwrap_or(false);
        Ok(all
            .iter()
            .filter(|own| {
                fits(&name, &own.name)
                    && fits(&version, &own.version)
                    && architecture.is_none_or(|wanted| wanted == own.architecture)
            })
            .collect())
    }
}

async fn install(call: &Call<'_>, names: &[String]) -> Result<Reply> {
    let (mut all, mut due) = (dpkg::list(call).await?, Vec::new());
    all.retain(|package| package.is_installed);
    let upgrades = call.word("state") == "latest" || call.flag("only_upgrade");
    for text in names {
        let wanted = Wanted::read(text);
        let is_there = match (wanted.among(&all)?.first(), wanted.version) {
            (Some(package), Some(least)) if wanted.is_minimum => {
                versions_are(call, &package.version, "ge", least).await?
            }
            (Some(_), _) => !wanted.name.contains(['*', '?']),
            (None, None) if all.iter().any(|package| package.provides.contains(text)) => !call
                .read(&words!["apt-cache", "-q", "show", text])
                .await
                .is_ok_and(|shown| !shown.is_empty()),
            (None, _) => false,
        };
        due.extend(
            (upgrades || !is_there)
                .then(|| if wanted.is_minimum { wanted.name } else { text }.to_owned()),
        );
    }
    keep_for_good(call, names).await?;
    if due.is_empty() && !call.flag("autoremove") {
        return Ok(Reply::new(false));
    }
    let keeps = !upgrades && names.iter().all(|name| !name.contains('='));
    carry_out(call, if keeps { &["install", "--no-upgrade"] } else { &["install"] }, &due).await
}

async fn automatic(call: &Call<'_>) -> Result<Vec<String>> {
    const AUTOMATIC: &str = r#"field names; awk '$1 == "Package:" { name = $2 } $0 == "Auto-Installed: 1" { print name }' /var/lib/apt/extended_states; :"#;
    Ok(call.probe(call.script(AUTOMATIC)).await?.words("names"))
}

/// What came as a dependency and is now asked for by name must outlast `autoremove`.
async fn keep_for_good(call: &Call<'_>, names: &[String]) -> Result<()> {
    let mut automatic = automatic(call).await?;
    automatic.retain(|own| {
        names.iter().any(|name| Wanted::read(name).name.split(':').next() == Some(own))
    });
    if !automatic.is_empty() {
        call.change(&words!["apt-mark", "manual"].all(automatic)).await?;
    }
    Ok(())
}

async fn remove(call: &Call<'_>, names: &[String]) -> Result<Reply> {
    let (all, mut due) = (dpkg::list(call).await?, Vec::new());
    for name in names {
        let found = Wanted::read(name)
            .among(&all)?
            .into_iter()
            .filter(|package| package.is_installed || package.has_files && call.flag("purge"));
        due.extend(found.map(|package| format!("{}:{}", package.name, package.architecture)));
    }
    if due.is_empty() { Ok(Reply::new(false)) } else { carry_out(call, &["remove"], &due).await }
}

async fn tidy(call: &Call<'_>, updated: bool) -> Result<Reply> {
    if call.flag("autoclean") {
        let clean = words!["apt-get", "-y", "autoclean"];
        let ran = if call.is_check() {
            call.ask(&clean.word("--simulate")).await?
        } else {
            call.change(&clean).await?
        };
        return Ok(Reply::new(ran.stdout.contains("Del ")).with_all(ran.output()));
    }
    if call.flag("autoremove") {
        carry_out(call, &["autoremove"], &[]).await
    } else {
        Ok(Reply::new(updated || call.flag("clean")))
    }
}

async fn install_file(call: &Call<'_>, deb: &str) -> Result<Reply> {
    ensure!(call.word("state") == "present", "deb only supports state=present");
    call.with_temporary_folder(async |folder| {
        let mut due = Vec::new();
        for (number, source) in deb.split(',').enumerate() {
            let path = if source.contains("://") {
                join(folder, &format!("{number}.deb"))
            } else {
                join(".", source)
            };
            if source.contains("://") {
                download(call, source, &path).await?;
            }
            let shown = call
                .read(&words!["dpkg-deb", "-W", "--showformat", "${Package}=${Version}", &path])
                .await?;
            if !Wanted::read(shown.trim())
                .among(&dpkg::list(call).await?)?
                .iter()
                .any(|package| package.is_installed)
            {
                due.push(path);
            }
        }
        if due.is_empty() {
            Ok(Reply::new(false))
        } else {
            carry_out(call, &["install"], &due).await
        }
    })
    .await
}

fn apt_get(call: &Call<'_>, action: &[&str], names: &[String]) -> Words {
    let quiet = [
        ("DEBIAN_FRONTEND", "noninteractive"),
        ("DEBIAN_PRIORITY", "critical"),
        ("APT_LISTCHANGES_FRONTEND", "none"),
    ];
    let mut program = quiet
        .iter()
        .fold(words!["apt-get", "-q", "-y"], |program, (name, value)| program.env(name, value));
    // Otherwise a misspelt name with a dot or a plus in it is taken for a regular expression.
    let mut settings = vec![
        "APT::Cmd::Pattern-Only=true".into(),
        format!("DPkg::Lock::Timeout={}", call.seconds("lock_timeout").as_secs()),
    ];
    settings.extend(
        call.word("dpkg_options")
            .split(',')
            .filter(|option| !option.is_empty())
            .map(|option| format!("Dpkg::Options::=--{}", option.trim())),
    );
    settings.extend(
        call.choice("install_recommends").map(|on| format!("APT::Install-Recommends={on}")),
    );
    program = settings.iter().fold(program, |program, setting| program.word("-o").word(setting));
    let switches = [
        ("force", "--force-yes"),
        ("purge", "--purge"),
        ("autoremove", "--auto-remove"),
        ("fail_on_autoremove", "--no-remove"),
        ("only_upgrade", "--only-upgrade"),
        ("allow_unauthenticated", "--allow-unauthenticated"),
        ("allow_downgrade", "--allow-downgrades"),
        ("allow_change_held_packages", "--allow-change-held-packages"),
    ];
    program =
        switches.iter().fold(program, |program, (name, flag)| program.flag(flag, call.flag(name)));
    program
        .option("-t", call.filled("default_release"))
        .all(action)
        .flag("--with-new-pkgs", action == ["upgrade"])
        .all(names)
}

/// Asks apt what it would do, and has it done if that is anything.
async fn carry_out(call: &Call<'_>, action: &[&str], names: &[String]) -> Result<Reply> {
    let program = apt_get(call, action, names);
    let trial = call.ask(&program.clone().word("--simulate")).await?;
    if let Some((_, name)) = trial
        .stderr
        .lines()
        .find_map(|line| line.split_once("Unable to locate package "))
        .filter(|_| !trial.is_ok())
    {
        return Ok(trial.failure(format!("No package matching '{name}' is available")));
    }
    let trial = trial.checked(&program)?;
    let steps: String = trial
        .stdout
        .split_inclusive('\n')
        .filter(|line| {
            ["Inst ", "Remv ", "Purg ", "Conf "].iter().any(|step| line.starts_with(step))
        })
        .collect();
    let mut reply = Reply::new(!steps.is_empty());
    if steps.is_empty() || call.is_check() {
        reply.values.extend(trial.output());
    } else {
        reply.values.extend(with_policy(call, &program.steady()).await?.output());
    }
    if !steps.is_empty() {
        reply.add_diff("packages", None, &steps);
    }
    Ok(reply)
}

/// `policy_rc_d` says, for as long as apt runs, whether packages may start their services.
async fn with_policy(call: &Call<'_>, program: &Words) -> Result<Ran> {
    const POLICY: &str = "/usr/sbin/policy-rc.d";
    const SET_ASIDE: &str = "/usr/sbin/policy-rc.d.before-muster";
    let Some(code) = call.number("policy_rc_d") else { return call.change(program).await };
    // If a run was cut short, the host's own policy is already aside.
    let was_aside = call.look(SET_ASIDE, Also::Nothing).await?.own().is_some();
    let has_own = was_aside || call.look(POLICY, Also::Nothing).await?.own().is_some();
    if has_own && !was_aside {
        call.change(&words!["mv", POLICY, SET_ASIDE]).await?;
    }
    Writing::from(Attributes::default().with_mode(0o755))
        .keep(call, POLICY, format!("#!/bin/sh\nexit {code}\n").into())
        .await?;
    let outcome = call.change(program).await;
    call.change(&if has_own {
        words!["mv", "-f", SET_ASIDE, POLICY]
    } else {
        words!["rm", "-f", POLICY]
    })
    .await?;
    outcome
}
