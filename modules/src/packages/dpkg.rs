//! What dpkg knows, and `dpkg_selections`.

use anyhow::{Context, Result};

use crate::arguments::{arguments, choices, named, require_single_line};
use crate::catalogue::{Spec, module};
use crate::program::command_line;
use crate::{Call, Reply};

pub const DPKG_SELECTIONS: Spec = module!("dpkg_selections", SelectionsArgs, selections);

arguments! {
    struct SelectionsArgs {
        name: String,
        selection: Selection,
    }
}

choices! {
    enum Selection {
        Install = "install",
        Hold = "hold",
        Deinstall = "deinstall",
        Purge = "purge",
    }
}

pub(super) struct Package {
    pub name: String,
    pub architecture: String,
    pub version: String,
    pub section: String,
    pub is_installed: bool,
    /// Whether the package is installed, at least in part.
    pub is_unpacked: bool,
    /// Whether the package is installed, at least in part, or has left its configuration behind.
    pub has_files: bool,
    pub provides: Vec<String>,
}

pub(super) struct Database {
    native_architecture: String,
    pub packages: Vec<Package>,
}

impl Database {
    /// apt's name for `name[:architecture]`, which has the architecture only if that is a foreign
    /// one.
    pub fn key(&self, name: &str) -> String {
        match name.split_once(':') {
            Some((stem, architecture)) if self.is_native(architecture) => stem.into(),
            _ => name.into(),
        }
    }

    pub fn key_of(&self, package: &Package) -> String {
        self.key(&format!("{}:{}", package.name, package.architecture))
    }

    fn is_native(&self, architecture: &str) -> bool {
        architecture == self.native_architecture || ["all", "any", "native"].contains(&architecture)
    }

    /// Finds a package by name. A name with no architecture means the native one.
    pub fn find(&self, name: &str) -> Option<&Package> {
        let key = self.key(name);
        (self.packages.iter())
            .find(|package| key.starts_with(&package.name) && self.key_of(package) == key)
    }

    pub fn installed(&self, name: &str) -> Option<&Package> {
        self.find(name).filter(|package| package.is_installed)
    }
}

pub(super) async fn list(call: &Call<'_>) -> Result<Database> {
    let found = call.probe(call.script(include_str!("dpkg.sh"))).await?;
    let packages = found.text("packages").lines().filter_map(parse_package).collect();
    Ok(Database { native_architecture: found.text("architecture"), packages })
}

pub(super) fn parse_package(line: &str) -> Option<Package> {
    let [name, architecture, version, section, provides, status] =
        line.split('\t').map(String::from).collect::<Vec<_>>().try_into().ok()?;
    let provides = provides.split(", ").filter_map(|provided| provided.split_whitespace().next());
    Some(Package {
        name,
        architecture,
        version,
        section,
        is_installed: status == "installed" || status.starts_with("triggers"),
        is_unpacked: status != "not-installed" && status != "config-files",
        has_files: status != "not-installed",
        provides: provides.map(String::from).collect(),
    })
}

pub(super) async fn versions_compare_as(
    call: &Call<'_>,
    left: &str,
    relation: &str,
    right: &str,
) -> Result<bool> {
    let compare = command_line!["dpkg", "--compare-versions", left, relation, right];
    Ok(call.query(&compare).await?.is_ok())
}

async fn selections(call: &Call<'_>, args: &SelectionsArgs) -> Result<Reply> {
    require_single_line!(args.name)?;
    let name = named!(args.name).operand()?;
    let wanted = args.selection.as_str();
    let listed = call.read(&command_line!["dpkg", "--get-selections", name]).await?;
    let current = listed.split_whitespace().nth(1).with_context(|| {
        format!("Failed to find package '{name}' to perform selection '{wanted}'.")
    })?;
    if current != wanted {
        call.change(&command_line!["dpkg", "--set-selections"].input(format!("{name} {wanted}\n")))
            .await?;
    }
    Ok(Reply::new(current != wanted).with("before", current).with("after", wanted))
}
