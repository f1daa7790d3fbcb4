//! `apt`.

mod deb;
pub(super) mod lists;
pub(super) mod policy;
mod select;
mod transaction;

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_inventory::map;

use self::lists::RetryArgs;
use self::transaction::Action;
use super::{dpkg, warn_of_unused};
use crate::arguments::{HostPath, TextField, arguments, choices, ensure_no_dash, with_names};
use crate::catalogue::{Spec, module};
use crate::prefetch::prefetch;
use crate::program::command_line;
use crate::{Call, Reply};

pub const APT: Spec = module!("apt", AptArgs, apt);

arguments! {
    struct AptArgs {
        #[aliases("package", "pkg")]
        name: Vec<String>,
        state: State = State::Present,
        #[aliases("update-cache")]
        update_cache: bool,
        retries: RetryArgs,
        cache_valid_time: Option<i64>,
        purge: bool,
        #[aliases("default-release")]
        default_release: Option<String>,
        #[aliases("install-recommends")]
        install_recommends: Option<bool>,
        force: bool,
        clean: bool,
        #[aliases("allow-unauthenticated")]
        allow_unauthenticated: bool,
        #[aliases("allow-downgrade", "allow_downgrades", "allow-downgrades")]
        allow_downgrade: bool,
        allow_change_held_packages: bool,
        upgrade: Upgrade = Upgrade::No,
        dpkg_options: String = "force-confdef,force-confold",
        deb: Option<HostPath>,
        autoremove: bool,
        autoclean: bool,
        policy_rc_d: Option<i64>,
        only_upgrade: bool,
        fail_on_autoremove: bool,
        force_apt_get: bool,
        lock_timeout: Duration = 60,
        #[expect(dead_code, reason = "muster needs no Python library on the host")]
        #[since(V2_19)]
        auto_install_module_deps: bool,
    }
}

choices! {
    enum State {
        Absent = "absent",
        BuildDep = "build-dep",
        Latest = "latest",
        Present = "present",
        Fixed = "fixed",
    }
}

choices! {
    enum Upgrade {
        Dist = "dist",
        Full = "full",
        No = "no",
        Safe = "safe",
        Yes = "yes",
    }
}

async fn apt(call: &Call<'_>, args: &AptArgs) -> Result<Reply> {
    ensure_no_dash("name", &args.name)?;
    let names: Vec<_> = args.name.iter().map(|name| name.trim().to_owned()).collect();
    let upgrade = args.upgrade;
    let deb = args.deb.non_empty();
    let actions = [!names.is_empty(), deb.is_some(), upgrade != Upgrade::No];
    let action_count = actions.iter().filter(|is_asked| **is_asked).count();
    ensure!(action_count < 2, "parameters are mutually exclusive: deb|package|upgrade");
    let _lock = call.lock("apt").await?;
    if args.clean {
        let result = call.change(&command_line!["apt-get", "clean"]).await?;
        if action_count == 0 {
            let others = with_names!(args.update_cache, args.autoclean, args.autoremove);
            warn_of_unused(call, "clean", &others);
            return Ok(Reply::new(true).with("msg", &result.stdout).with_all(result.output()));
        }
    }
    if !names.is_empty() {
        prefetch!(call, lists::age(call), dpkg::list(call), automatic(call));
    }
    let (updated, time) = lists::refresh_if_asked(call, args).await?;
    let reply = match deb {
        Some(deb) => deb::install(call, args, deb).await?,
        None if upgrade != Upgrade::No => transaction::upgrade(call, args, upgrade).await?,
        None if action_count == 0 && lists::is_refresh_asked(args) => {
            warn_of_unused(call, "update_cache", &with_names!(args.autoclean, args.autoremove));
            Reply::new(updated)
        }
        None => converge(call, args, names).await?,
    };
    Ok(reply.with_all(map! { "cache_updated" => updated, "cache_update_time" => time }))
}

async fn converge(call: &Call<'_>, args: &AptArgs, mut names: Vec<String>) -> Result<Reply> {
    let state = args.state;
    let has_star = names.iter().any(|name| name == "*");
    names.retain(|name| name != "*");
    if has_star && state == State::Latest {
        ensure!(
            names.is_empty(),
            "unable to install additional packages when upgrading all installed packages"
        );
        return transaction::upgrade(call, args, Upgrade::Yes).await;
    }
    if names.is_empty() {
        return clean_up(call, args).await;
    }
    let requests = select::read_requests(call, args, &names).await?;
    match state {
        State::Absent => {
            let pending = select::to_remove(call, args, &requests).await?;
            transaction::run_on(call, args, Action::Remove, &pending).await
        }
        State::BuildDep => {
            let sources: Vec<_> = requests.iter().map(ToString::to_string).collect();
            transaction::run_on(call, args, Action::BuildDependencies, &sources).await
        }
        _ => {
            let pending = select::to_install(call, args, &requests).await?;
            let reply = transaction::run_on(call, args, Action::Install, &pending).await?;
            mark_manual(call, &requests).await?;
            Ok(reply)
        }
    }
}

/// The work of a task that names no package.
async fn clean_up(call: &Call<'_>, args: &AptArgs) -> Result<Reply> {
    if args.autoclean {
        warn_of_unused(call, "autoclean", &with_names!(args.autoremove));
        return transaction::autoclean(call).await;
    }
    if args.autoremove {
        return transaction::run(call, args, Action::Autoremove, &[]).await;
    }
    if args.state == State::Fixed {
        call.warn("as in Ansible, state=fixed does nothing unless it names a package to install");
    }
    Ok(Reply::new(false))
}

/// The packages that were installed only as dependencies.
async fn automatic(call: &Call<'_>) -> Result<Vec<String>> {
    const AUTOMATIC: &str = r#"field names
        awk '$1 == "Package:" { name = $2 } $0 == "Auto-Installed: 1" { print name }' \
            /var/lib/apt/extended_states; :"#;
    Ok(call.probe(call.script(AUTOMATIC)).await?.words("names"))
}

/// Marks the requested packages as manually installed. One that came as a dependency and is now
/// asked for by name must survive `autoremove`.
async fn mark_manual(call: &Call<'_>, requests: &[select::Request]) -> Result<()> {
    let automatic = automatic(call).await?;
    let pending: Vec<_> = requests
        .iter()
        .map(|request| request.name.as_str())
        .filter(|name| automatic.iter().any(|package| name.split(':').next() == Some(package)))
        .collect();
    if !pending.is_empty() {
        call.change(&command_line!["apt-mark", "manual"].args(pending)).await?;
    }
    Ok(())
}
