//! `package` and `package_facts`, which work with whichever manager the host has.

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::{Map, Value, map};

use super::apt::policy;
use super::dpkg;
use crate::arguments::{OtherArguments, arguments, choices};
use crate::catalogue::{Spec, module};
use crate::program::command_line;
use crate::{Call, Reply};

pub const PACKAGE: Spec = module!("package", PackageArgs, package);

arguments! {
    struct PackageArgs {
        r#use: String = "auto",
        others: OtherArguments,
    }
}

pub const PACKAGE_FACTS: Spec = module!("package_facts", PackageFactsArgs, package_facts);

arguments! {
    struct PackageFactsArgs {
        manager: Vec<String> = "auto",
        strategy: Strategy = Strategy::First,
    }
}

choices! {
    enum Strategy {
        First = "first",
        All = "all",
    }
}

async fn package(call: &Call<'_>, args: &PackageArgs) -> Result<Reply> {
    let chosen = match args.r#use.as_str() {
        "auto" => call.vars().get::<String>("ansible_package_use")?.filter(|name| !name.is_empty()),
        name => Some(name.to_owned()),
    };
    let manager = match chosen.as_deref().or(call.fact("ansible_pkg_mgr")) {
        Some(manager) => manager,
        None => call
            .first_installed(&["apt-get", "dnf", "yum", "zypper", "apk", "pacman"])
            .await?
            .context("Could not detect a package manager")?,
    };
    let manager = if manager == "apt-get" { "apt" } else { manager };
    let module = call.task.library.find(manager, &[])?;
    ensure!(!module.is_native("package"), "package is no package manager");
    Box::pin(module.execute(args.others.0.clone(), call.task)).await
}

async fn package_facts(call: &Call<'_>, args: &PackageFactsArgs) -> Result<Reply> {
    let mut programs = Vec::new();
    let mut others = Vec::new();
    for manager in &args.manager {
        match manager.to_lowercase().as_str() {
            "auto" => others = vec!["apt-cache", "rpm"],
            "apt" => programs.push("apt-cache"),
            "rpm" | "yum" | "dnf" | "dnf5" | "zypper" => programs.push("rpm"),
            other => bail!("the package manager {other} is not supported; apt and rpm are"),
        }
    }
    programs.extend(others);
    let mut packages = Map::new();
    let mut queried = Vec::new();
    for program in programs {
        if queried.contains(&program) || call.first_installed(&[program]).await?.is_none() {
            continue;
        }
        let found =
            if program == "rpm" { rpm_packages(call).await? } else { apt_packages(call).await? };
        if found.is_empty() && call.release().package_facts_needs_packages() {
            call.warn_in_result(format!("{program} lists no packages"));
            continue;
        }
        queried.push(program);
        packages.extend(by_name(found));
        if args.strategy == Strategy::First {
            break;
        }
    }
    ensure!(!queried.is_empty(), "Could not detect a supported package manager");
    Ok(Reply::from_facts(map! { "packages" => packages }))
}

fn by_name(all: Vec<Map>) -> Map {
    let mut packages = Map::new();
    for package in all {
        let same = packages.entry(package.get("name").into()).or_insert(Value::Null);
        *same = same.one_or_many().iter().cloned().chain([package.into()]).collect();
    }
    packages
}

async fn apt_packages(call: &Call<'_>) -> Result<Vec<Map>> {
    let database = dpkg::list(call).await?;
    let installed = database.packages.iter().filter(|package| package.is_unpacked);
    let names: Vec<_> = installed.clone().map(|package| database.key_of(package)).collect();
    let policies = policy::query(call, &names, None).await?;
    let origins = policy::parse_origins(&call.read(&command_line!["apt-cache", "policy"]).await?);
    let origin_of = |name: &str| {
        let version = policies.get(name)?.versions.iter().find(|version| version.is_installed)?;
        origins.get(version.index.as_ref()?).map(String::as_str)
    };
    let fact = |(package, name): (&dpkg::Package, &String)| {
        map! {
            "name" => name,
            "version" => &package.version,
            "arch" => &package.architecture,
            "category" => Some(package.section.as_str()).filter(|section| !section.is_empty()),
            "origin" => origin_of(name).unwrap_or_default(),
            "source" => "apt",
        }
    };
    Ok(installed.zip(&names).map(fact).collect())
}

async fn rpm_packages(call: &Call<'_>) -> Result<Vec<Map>> {
    let listed = call
        .read(&command_line![
            "rpm",
            "-qa",
            "--qf",
            r"%{NAME} %{VERSION} %{RELEASE} %{EPOCH} %{ARCH}\n"
        ])
        .await?;
    let read = |line: &str| {
        let [name, version, release, epoch, arch] =
            line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let mut epoch = Value::from(epoch.parse::<i64>().ok());
        let mut arch = Value::from(Some(arch).filter(|arch| *arch != "(none)"));
        if call.release().rpm_facts_are_text() {
            epoch = epoch.to_string().into();
            arch = arch.to_string().into();
        }
        Some(map! {
            "name" => name,
            "version" => version,
            "release" => release,
            "epoch" => epoch,
            "arch" => arch,
            "source" => "rpm",
        })
    };
    Ok(listed.lines().filter_map(read).collect())
}
