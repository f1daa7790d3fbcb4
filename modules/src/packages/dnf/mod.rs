//! `dnf`, `yum` and `dnf5`.

mod manager;
mod plan;
mod rpm;
mod transaction;

use anyhow::{Result, ensure};
use muster_inventory::{Value, map};

use self::manager::{Generation, Manager};
use super::warn_of_unused;
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

// As in Ansible, `install_repoquery` and `lock_timeout` have no effect: dnf itself waits for its
// lock.
const PARAMETERS: &str = "name|pkg:list state:absent,present,installed,removed,latest list \
    use_backend|use:auto,yum,dnf,yum4,dnf4,dnf5=auto enablerepo:list disablerepo:list \
    conf_file:path disable_gpg_check:bool installroot:path releasever autoremove:bool \
    exclude:list skip_broken:bool update_cache|expire-cache:bool update_only:bool security:bool \
    bugfix:bool enable_plugin:list disable_plugin:list disable_excludes validate_certs:bool \
    sslverify:bool=yes allow_downgrade:bool install_repoquery:bool download_only:bool \
    download_dir lock_timeout:int install_weak_deps:bool=yes allowerasing:bool nobest:bool \
    best:bool cacheonly:bool";

pub const DNF: Spec =
    module("dnf", PARAMETERS, |call| Box::pin(dnf(call, call.text_or_empty("use_backend"))))
        .with_aliases(&["yum"]);

pub const DNF5: Spec = module("dnf5", PARAMETERS, |call| Box::pin(dnf(call, "dnf5")));

async fn dnf(call: &Call<'_>, backend: &str) -> Result<Reply> {
    call.at_most_one_of(&["name", "list"])?;
    call.at_most_one_of(&["best", "nobest"])?;
    let names = names(call)?;
    let state = match call.text("state") {
        Some("absent" | "removed") => plan::State::Absent,
        Some("latest") => plan::State::Latest,
        None if call.flag("autoremove") => plan::State::Absent,
        _ => plan::State::Present,
    };
    ensure!(
        !call.flag("autoremove") || state == plan::State::Absent,
        "Autoremove should be used alone or with state=absent"
    );
    let _lock = call.lock("dnf").await?;
    let manager = Manager::find(call, backend).await?;
    if call.flag("update_cache") {
        call.change(&manager.command("makecache").args(["-y", "--refresh"])).await?;
    }
    if call.non_empty("list").is_some() {
        return list(&manager, call.operand("list")?).await;
    }
    if names.is_empty() && call.flag("update_cache") {
        warn_of_unused(call, "update_cache", &["autoremove"]);
        return Ok(transaction::reply(false, "Cache updated", Vec::new()));
    }
    let converge = async |folder: &str| {
        transaction::run(&manager, plan::make(&manager, &names, state, folder).await?).await
    };
    if names.iter().any(|name| name.contains("://")) {
        call.with_temporary_folder(converge).await
    } else {
        converge("").await
    }
}

/// The items of a list parameter. Each item may itself be a comma-separated list, which is split
/// too.
fn split_list(call: &Call<'_>, parameter: &str) -> Vec<String> {
    let items = call.list(parameter);
    let parts = items.iter().flat_map(|item| item.split(',')).map(str::trim);
    parts.filter(|part| !part.is_empty()).map(String::from).collect()
}

fn names(call: &Call<'_>) -> Result<Vec<String>> {
    let names = split_list(call, "name");
    for name in &names {
        ensure!(!name.starts_with('-'), "name must not start with a dash");
        ensure!(
            !name.contains(' ') || name.contains(['@', '<', '>', '=']),
            "'{name}' looks like a space separated string of packages: give a list, or put commas \
             between them"
        );
    }
    Ok(names)
}

async fn list(manager: &Manager<'_>, what: &str) -> Result<Reply> {
    let reply = Reply::new(false).with("msg", "");
    let mut installed = Vec::new();
    let mut available = Vec::new();
    match what {
        "repos" | "repositories" => {
            let mut enabled = manager.repositories("--enabled").await?;
            if manager.generation == Generation::Five {
                enabled.insert(0, "@System".into());
            }
            let results = enabled.iter().map(|id| map! { "repoid" => id, "state" => "enabled" });
            return Ok(reply.with("results", results.collect::<Value>()));
        }
        "installed" => installed = manager.query(&["--installed"]).await?,
        "available" => available = manager.query(&["--available"]).await?,
        "updates" | "upgrades" => available = manager.query(&["--upgrades"]).await?,
        name => {
            installed = manager.query(&["--installed", name]).await?;
            available = manager.query(&[name]).await?;
            if installed.is_empty() && available.is_empty() {
                installed = manager.query(&["--installed", "--whatprovides", name]).await?;
                available = manager.query(&["--whatprovides", name]).await?;
            }
        }
    }
    let entry = |package: &rpm::Package, state: &str| {
        let rpm::Package { name, epoch, version, release, arch, repository } = package;
        let label = match manager.generation {
            Generation::Four => format!("{epoch}:{name}-{version}-{release}.{arch}"),
            Generation::Five => package.to_string(),
        };
        map! {
            "name" => name,
            "arch" => arch,
            "epoch" => epoch,
            "release" => release,
            "version" => version,
            "repo" => repository,
            "envra" => &label,
            "nevra" => &label,
            "yumstate" => state,
        }
    };
    let installed = installed.iter().map(|package| entry(package, "installed"));
    let available = available.iter().map(|package| entry(package, "available"));
    Ok(reply.with("results", installed.chain(available).collect::<Value>()))
}

#[cfg(fuzzing)]
pub(super) fn fuzz(text: &str) {
    transaction::parse_table(text, &[]);
    for pair in rpm::parse(text).windows(2) {
        pair[0].compare(&pair[1]);
    }
}
