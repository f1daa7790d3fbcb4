//! `package` and `package_facts`, which work with whichever manager the host has.

use anyhow::{Context, Result, bail};
use muster_inventory::{Map, Value, map};

use super::{apt, dnf, dpkg};
use crate::catalogue::{Spec, module};
use crate::program::words;
use crate::{Call, Module, Reply};

pub const PACKAGE: Spec = module("package", "use=auto *", |call| Box::pin(package(call)));

pub const PACKAGE_FACTS: Spec =
    module("package_facts", "manager:list=auto strategy:first,all=first", |call| {
        Box::pin(package_facts(call))
    });

async fn package(call: &Call<'_>) -> Result<Reply> {
    let chosen = call
        .text("use")
        .filter(|name| *name != "auto")
        .map(str::to_owned)
        .or(call.vars().get("ansible_package_use")?);
    let manager = match chosen.as_deref().or(call.fact("ansible_pkg_mgr")) {
        Some(manager) => manager,
        None => call
            .first_of(&["apt-get", "dnf", "yum", "zypper", "apk", "pacman"])
            .await?
            .context("Could not detect a package manager")?,
    };
    let module = match manager.rsplit('.').next() {
        Some("apt" | "apt-get") => Module::Native(&apt::APT),
        Some("dnf" | "dnf5" | "yum") => Module::Native(&dnf::DNF),
        _ => call.setting.library.find(manager, &[])?,
    };
    let mut given = call.0.clone();
    given.shift_remove("use");
    anyhow::ensure!(!module.is_native("package"), "package is no package manager");
    Box::pin(module.attempt(given, call.setting)).await
}

async fn package_facts(call: &Call<'_>) -> Result<Reply> {
    let mut all: Vec<Map> = Vec::new();
    for manager in call
        .list("manager")
        .iter()
        .flat_map(|name| if name == "auto" { vec!["apt", "rpm"] } else { vec![name.as_str()] })
    {
        if !all.is_empty() && call.word("strategy") == "first" {
            break;
        }
        match manager.to_lowercase().as_str() {
            "apt" if call.first_of(&["dpkg-query"]).await?.is_some() => all.extend(
                dpkg::list(call)
                    .await?
                    .iter()
                    .filter(|package| package.is_installed)
                    .map(dpkg::Package::fact),
            ),
            "rpm" | "yum" | "dnf" | "dnf5" | "zypper"
                if call.first_of(&["rpm"]).await?.is_some() =>
            {
                all.extend(of_rpm(call).await?)
            }
            "apt" | "rpm" | "yum" | "dnf" | "dnf5" | "zypper" => {}
            other => bail!("the package manager {other} is not supported; apt and rpm are"),
        }
    }
    anyhow::ensure!(!all.is_empty(), "Could not detect a supported package manager");
    let mut packages = Map::new();
    for package in all {
        let same = packages.entry(package.get("name").into()).or_insert(Value::Null);
        *same = same.one_or_many().iter().cloned().chain([package.into()]).collect();
    }
    Ok(Reply::of_facts(map! { "packages" => packages }))
}

async fn of_rpm(call: &Call<'_>) -> Result<Vec<Map>> {
    let listed = call
        .read(&words!["rpm", "-qa", "--qf", r"%{NAME} %{VERSION} %{RELEASE} %{EPOCH} %{ARCH}\n"])
        .await?;
    let read = |line: &str| {
        let [name, version, release, epoch, arch] =
            line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let arch = Some(arch).filter(|arch| *arch != "(none)");
        Some(
            map! { "name" => name, "version" => version, "release" => release, "epoch" => epoch.parse::<i64>().ok(), "arch" => arch, "source" => "rpm" },
        )
    };
    Ok(listed.lines().filter_map(read).collect())
}
