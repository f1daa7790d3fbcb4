//! `dnf`, `yum` and `dnf5`.

mod manager;
mod plan;
mod rpm;
mod transaction;

use anyhow::{Result, ensure};
use muster_inventory::{Value, map};

use self::manager::{Generation, Manager};
use super::warn_of_unused;
use crate::arguments::{
    HostPath, TextField, arguments, at_most_one_of, choices, named, with_names,
};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const DNF: Spec = module!("dnf", DnfArgs, dnf).with_aliases(&["yum"]);

pub const DNF5: Spec = module!("dnf5", DnfArgs, dnf5);

arguments! {
    struct DnfArgs {
        #[aliases("pkg")]
        name: Option<Vec<String>>,
        state: Option<State>,
        list: Option<String>,
        #[aliases("use")]
        use_backend: Backend = Backend::Auto,
        enablerepo: Vec<String>,
        disablerepo: Vec<String>,
        conf_file: Option<HostPath>,
        disable_gpg_check: bool,
        installroot: Option<HostPath>,
        releasever: Option<String>,
        autoremove: bool,
        exclude: Vec<String>,
        skip_broken: bool,
        #[aliases("expire-cache")]
        update_cache: bool,
        update_only: bool,
        security: bool,
        bugfix: bool,
        enable_plugin: Vec<String>,
        disable_plugin: Vec<String>,
        disable_excludes: Option<String>,
        validate_certs: Option<bool>,
        sslverify: bool = true,
        allow_downgrade: bool,
        #[expect(dead_code, reason = "it has no effect in Ansible either")]
        #[removed_in(V2_20)]
        install_repoquery: bool,
        download_only: bool,
        download_dir: Option<String>,
        #[expect(dead_code, reason = "as in Ansible, dnf itself waits for its lock")]
        lock_timeout: Option<i64>,
        install_weak_deps: bool = true,
        allowerasing: bool,
        nobest: Option<bool>,
        best: Option<bool>,
        cacheonly: bool,
        #[expect(dead_code, reason = "muster needs no Python library on the host")]
        #[since(V2_19)]
        auto_install_module_deps: bool,
    }
}

choices! {
    enum State {
        Absent = "absent",
        Present = "present",
        Installed = "installed",
        Removed = "removed",
        Latest = "latest",
    }
}

choices! {
    enum Backend {
        Auto = "auto",
        Yum = "yum",
        Dnf = "dnf",
        Yum4 = "yum4",
        Dnf4 = "dnf4",
        Dnf5 = "dnf5",
    }
}

async fn dnf(call: &Call<'_>, args: &DnfArgs) -> Result<Reply> {
    run(call, args, args.use_backend).await
}

async fn dnf5(call: &Call<'_>, args: &DnfArgs) -> Result<Reply> {
    run(call, args, Backend::Dnf5).await
}

async fn run(call: &Call<'_>, args: &DnfArgs, backend: Backend) -> Result<Reply> {
    at_most_one_of!(args.name, args.list)?;
    at_most_one_of!(args.best, args.nobest)?;
    let names = names(args)?;
    let state = match args.state {
        Some(State::Absent | State::Removed) => plan::State::Absent,
        Some(State::Latest) => plan::State::Latest,
        None if args.autoremove => plan::State::Absent,
        _ => plan::State::Present,
    };
    ensure!(
        !args.autoremove || state == plan::State::Absent,
        "Autoremove should be used alone or with state=absent"
    );
    let _lock = call.lock("dnf").await?;
    let manager = Manager::find(call, args, backend).await?;
    if args.update_cache {
        call.change(&manager.command("makecache").args(["-y", "--refresh"])).await?;
    }
    if args.list.non_empty().is_some() {
        return list(&manager, named!(args.list).operand()?).await;
    }
    if names.is_empty() && args.update_cache {
        warn_of_unused(call, "update_cache", &with_names!(args.autoremove));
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
fn split_list(items: &[String]) -> Vec<String> {
    let parts = items.iter().flat_map(|item| item.split(',')).map(str::trim);
    parts.filter(|part| !part.is_empty()).map(String::from).collect()
}

fn names(args: &DnfArgs) -> Result<Vec<String>> {
    let names = split_list(args.name.as_deref().unwrap_or_default());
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
