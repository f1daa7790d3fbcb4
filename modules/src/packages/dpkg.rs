//! What dpkg knows, and `dpkg_selections`.

use anyhow::{Context, Result};
use muster_inventory::{Map, map};

use crate::catalogue::{Spec, module};
use crate::program::words;
use crate::{Call, Reply};

pub const DPKG_SELECTIONS: Spec =
    module("dpkg_selections", "name! selection:install,hold,deinstall,purge!", |call| {
        Box::pin(selections(call))
    });

pub(super) struct Package {
    pub name: String,
    pub architecture: String,
    pub version: String,
    pub is_installed: bool,
    /// It is installed, at least in part, or has left its configuration behind.
    pub has_files: bool,
    pub provides: Vec<String>,
    section: String,
}

impl Package {
    pub fn fact(&self) -> Map {
        map! { "name" => &self.name, "version" => &self.version, "arch" => &self.architecture, "category" => &self.section, "origin" => "", "source" => "apt" }
    }
}

pub(super) async fn list(call: &Call<'_>) -> Result<Vec<Package>> {
    let listed = call.read(&words!["dpkg-query", "-W", "-f", r"${Package}\t${Architecture}\t${Version}\t${db:Status-Status}\t${Section}\t${Provides}\n"]).await?;
    let read = |line: &str| {
        let [name, architecture, version, status, section, provides] =
            line.split('\t').map(String::from).collect::<Vec<_>>().try_into().ok()?;
        let provides = provides
            .split(", ")
            .filter_map(|provided| provided.split(' ').next())
            .map(String::from)
            .collect();
        Some(Package {
            name,
            architecture,
            version,
            is_installed: status == "installed" || status.starts_with("triggers"),
            has_files: status != "not-installed",
            provides,
            section,
        })
    };
    Ok(listed.lines().filter_map(read).collect())
}

pub(super) async fn versions_are(
    call: &Call<'_>,
    left: &str,
    relation: &str,
    right: &str,
) -> Result<bool> {
    Ok(call.ask(&words!["dpkg", "--compare-versions", left, relation, right]).await?.is_ok())
}

async fn selections(call: &Call<'_>) -> Result<Reply> {
    let (name, wanted) = (call.operand("name")?, call.word("selection"));
    let listed = call.read(&words!["dpkg", "--get-selections", name]).await?;
    let current = listed.split_whitespace().nth(1).with_context(|| {
        format!("Failed to find package '{name}' to perform selection '{wanted}'.")
    })?;
    if current != wanted {
        call.change(&words!["dpkg", "--set-selections"].input(format!("{name} {wanted}\n")))
            .await?;
    }
    Ok(Reply::new(current != wanted).with("before", current).with("after", wanted))
}
