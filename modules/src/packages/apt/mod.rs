//! `apt`.

mod deb;
pub(super) mod lists;
pub(super) mod policy;
mod select;
mod transaction;

use anyhow::{Result, ensure};
use muster_inventory::map;

use self::transaction::Action;
use super::{dpkg, warn_of_unused};
use crate::catalogue::{Spec, module};
use crate::prefetch::prefetch;
use crate::program::command_line;
use crate::{Call, Reply};

pub const APT: Spec = module(
    "apt",
    "name|package|pkg:list state:absent,build-dep,latest,present,fixed=present \
     update_cache|update-cache:bool update_cache_retries:int=5 \
     update_cache_retry_max_delay:float=12 cache_valid_time:int purge:bool \
     default_release|default-release install_recommends|install-recommends:bool force:bool \
     clean:bool allow_unauthenticated|allow-unauthenticated:bool \
     allow_downgrade|allow-downgrade|allow_downgrades|allow-downgrades:bool \
     allow_change_held_packages:bool upgrade:dist,full,no,safe,yes=no \
     dpkg_options=force-confdef,force-confold deb:path autoremove:bool autoclean:bool \
     policy_rc_d:int only_upgrade:bool fail_on_autoremove:bool force_apt_get:bool \
     lock_timeout:float=60",
    |call| Box::pin(apt(call)),
);

async fn apt(call: &Call<'_>) -> Result<Reply> {
    let names: Vec<_> = call.operands("name")?.iter().map(|name| name.trim().to_owned()).collect();
    let upgrade = call.text_or_empty("upgrade");
    let deb = call.non_empty("deb");
    let actions = [!names.is_empty(), deb.is_some(), upgrade != "no"];
    let action_count = actions.iter().filter(|is_asked| **is_asked).count();
    ensure!(action_count < 2, "parameters are mutually exclusive: deb|package|upgrade");
    let _lock = call.lock("apt").await?;
    if call.flag("clean") {
        let result = call.change(&command_line!["apt-get", "clean"]).await?;
        if action_count == 0 {
            warn_of_unused(call, "clean", &["update_cache", "autoclean", "autoremove"]);
            return Ok(Reply::new(true).with("msg", &result.stdout).with_all(result.output()));
        }
    }
    if !names.is_empty() {
        prefetch!(call, lists::age(call), dpkg::list(call), automatic(call));
    }
    let (updated, time) = lists::refresh_if_asked(call).await?;
    let reply = match deb {
        Some(deb) => deb::install(call, deb).await?,
        None if upgrade != "no" => transaction::upgrade(call, upgrade).await?,
        None if action_count == 0 && lists::is_refresh_asked(call) => {
            warn_of_unused(call, "update_cache", &["autoclean", "autoremove"]);
            Reply::new(updated)
        }
        None => converge(call, names).await?,
    };
    Ok(reply.with_all(map! { "cache_updated" => updated, "cache_update_time" => time }))
}

async fn converge(call: &Call<'_>, mut names: Vec<String>) -> Result<Reply> {
    let state = call.text_or_empty("state");
    let has_star = names.iter().any(|name| name == "*");
    names.retain(|name| name != "*");
    if has_star && state == "latest" {
        ensure!(
            names.is_empty(),
            "unable to install additional packages when upgrading all installed packages"
        );
        return transaction::upgrade(call, "yes").await;
    }
    if names.is_empty() {
        return clean_up(call).await;
    }
    let requests = select::read_requests(call, &names).await?;
    match state {
        "absent" => {
            let pending = select::to_remove(call, &requests).await?;
            transaction::run_on(call, Action::Remove, &pending).await
        }
        "build-dep" => {
            let sources: Vec<_> = requests.iter().map(ToString::to_string).collect();
            transaction::run_on(call, Action::BuildDependencies, &sources).await
        }
        _ => {
            let pending = select::to_install(call, &requests).await?;
            let reply = transaction::run_on(call, Action::Install, &pending).await?;
            mark_manual(call, &requests).await?;
            Ok(reply)
        }
    }
}

/// The work of a task that names no package.
async fn clean_up(call: &Call<'_>) -> Result<Reply> {
    if call.flag("autoclean") {
        warn_of_unused(call, "autoclean", &["autoremove"]);
        return transaction::autoclean(call).await;
    }
    if call.flag("autoremove") {
        return transaction::run(call, Action::Autoremove, &[]).await;
    }
    if call.text_or_empty("state") == "fixed" {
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
