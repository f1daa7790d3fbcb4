//! Installs roles, and those that they depend on.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use muster_values::paths::sorted_names;
use serde_json::json;

use crate::destination::Destination;
use crate::git::Commit;
use crate::requirements::{RoleRequirement, YamlFile};
use crate::{Installer, archive, parallel, tree};

const INSTALL_INFO: &str = "meta/.galaxy_install_info";

/// A role that is ready to be put in its place.
struct Staged {
    folder: PathBuf,
    version: Option<String>,
    dependencies: Vec<RoleRequirement>,
}

/// Each role in `folder`, with its version if it was installed with one.
pub fn installed_roles(folder: &Path) -> Vec<(String, Option<String>)> {
    let names = sorted_names(folder).unwrap_or_default().into_iter();
    let roles = names.filter(|name| meta_file(&folder.join(name), "main").is_some());
    let with_version = |name: String| {
        let version = installed_version(&folder.join(&name));
        (name, version.filter(|version| !version.is_empty()))
    };
    roles.map(with_version).collect()
}

impl Installer<'_> {
    /// Installs into `folder`. A role that one of `other_folders` has in the wanted version is left
    /// there.
    pub fn install_roles(
        &self,
        named: Vec<RoleRequirement>,
        folder: &Path,
        other_folders: &[PathBuf],
    ) -> Result<()> {
        let destination = Destination::open(folder)?;
        let mut seen = HashMap::new();
        let mut wanted = named;
        let mut are_named = true;
        while !wanted.is_empty() {
            let is_forced = self.is_forced(are_named);
            wanted.retain(|role| self.is_first_mention(role, &mut seen));
            wanted.retain(|role| is_forced || !self.has_role(role, folder, other_folders));
            let staged =
                parallel::map(&wanted, |role| self.stage_role(role, is_forced, &destination));
            let mut dependencies = Vec::new();
            let mut ready = Vec::new();
            for (role, staged) in wanted.iter().zip(staged) {
                let staged =
                    staged.with_context(|| format!("cannot install the role {}", role.name));
                ready.extend(self.tolerate(staged)?.map(|staged| (role, staged)));
            }
            for (role, staged) in ready {
                let target = destination.folder.join(&role.name);
                if self.tolerate(destination.put(&staged.folder, &target))?.is_some() {
                    let role = described(&role.name, staged.version.as_deref());
                    self.say(format!("- {role} was installed successfully"));
                    dependencies.extend(staged.dependencies);
                }
            }
            wanted = dependencies;
            are_named = false;
        }
        Ok(())
    }

    fn is_first_mention(
        &self,
        role: &RoleRequirement,
        seen: &mut HashMap<String, Option<String>>,
    ) -> bool {
        let Some(first) = seen.get(&role.name) else {
            seen.insert(role.name.clone(), role.version.clone());
            return true;
        };
        if let Some(version) = role.version.as_ref().filter(|_| *first != role.version) {
            let first = described(&role.name, first.as_deref());
            self.warn(format!("{first} is also required as {version}; the first mention counts"));
        }
        false
    }

    fn has_role(&self, role: &RoleRequirement, folder: &Path, others: &[PathBuf]) -> bool {
        let is_wanted = |version: &String| role.version.as_ref().is_none_or(|one| one == version);
        let version_in = |folder: &Path| installed_version(&folder.join(&role.name));
        let elsewhere = || others.iter().find_map(|folder| version_in(folder)).filter(is_wanted);
        let Some(version) = version_in(folder).or_else(elsewhere) else { return false };
        let installed = described(&role.name, Some(&version));
        match role.version.as_ref().filter(|_| !is_wanted(&version)) {
            Some(wanted) => self
                .warn(format!("{installed} is already installed; --force changes it to {wanted}")),
            None => self.say(format!("- {installed} is already installed, skipping.")),
        }
        true
    }

    fn stage_role(
        &self,
        role: &RoleRequirement,
        is_forced: bool,
        destination: &Destination,
    ) -> Result<Staged> {
        let target = destination.folder.join(&role.name);
        if target.exists() {
            let shown = target.display();
            ensure!(is_forced, "{shown} already exists; --force replaces it");
            ensure!(meta_file(&target, "main").is_some(), "{shown} exists, and is not a role");
        }
        let unpacked = destination.stage()?;
        let version = self.fetch_role(role, &unpacked, destination)?;
        let folder = role_folder_in(&unpacked)?;
        tree::refuse_links_out_of(&folder)?;
        let info = json!({
            "install_date": jiff::Timestamp::now().strftime("%a %b %e %H:%M:%S %Y").to_string(),
            "version": version.as_deref().unwrap_or_default(),
        });
        let info_file = folder.join(INSTALL_INFO);
        std::fs::remove_file(&info_file).ok();
        tree::write_file(&info_file, 0, &mut format!("{info}\n").as_bytes())?;
        let dependencies =
            if self.options.no_deps { Vec::new() } else { dependencies_of(&folder)? };
        Ok(Staged { folder, version, dependencies })
    }

    /// Returns the version that it got.
    fn fetch_role(
        &self,
        role: &RoleRequirement,
        into: &Path,
        destination: &Destination,
    ) -> Result<Option<String>> {
        let source = Path::new(&role.source);
        let scratch = destination.stage()?;
        let mut version = role.version.clone();
        let mut archive = scratch.join("download");
        if role.is_git {
            let verifies_tls = self.http()?.verifies_tls;
            archive = Commit::fetch(&role.source, version.as_deref(), scratch, verifies_tls)?
                .archive()?;
        } else if source.is_file() {
            archive = source.into();
        } else if source.is_dir() && (role.source.contains('/') || !role.source.contains('.')) {
            self.copy_folder(source, into, "/".as_ref(), &|path| path == Path::new(".git"))?;
            return Ok(version);
        } else if role.source.contains("://") {
            archive = self.download(&role.source, archive)?;
        } else {
            let server = self.servers.iter().find(|server| server.has_roles());
            let server = server.or(self.servers.first()).context("there is no Galaxy server")?;
            let (found, url) = server.role(&role.source, version.as_deref())?;
            server.download(&url, &archive)?;
            version = Some(found);
        }
        archive::unpack(&archive, into)?;
        Ok(version)
    }
}

fn described(name: &str, version: Option<&str>) -> String {
    match version.filter(|version| !version.is_empty()) {
        Some(version) => format!("{name} ({version})"),
        None => name.into(),
    }
}

/// The version is empty for a role that was installed without one.
fn installed_version(role: &Path) -> Option<String> {
    let info = YamlFile::read(&role.join(INSTALL_INFO), INSTALL_INFO).ok()?;
    Some(info.text(&info.root, "version").ok()?.unwrap_or_default())
}

/// The name of `meta/STEM.yml` or `.yaml`, whichever the role has.
fn meta_file(role: &Path, stem: &str) -> Option<String> {
    let names = ["yml", "yaml"].map(|extension| format!("meta/{stem}.{extension}"));
    names.into_iter().find(|name| role.join(name).is_file())
}

/// An archive usually has the role in a folder, and may have further roles in that, for tests.
fn role_folder_in(unpacked: &Path) -> Result<PathBuf> {
    let inner = tree::paths_in(unpacked, &|_| false)?.into_iter().map(|path| unpacked.join(path));
    let folders = [unpacked.to_owned()].into_iter().chain(inner);
    let roles = folders.filter(|path| !path.is_symlink() && meta_file(path, "main").is_some());
    match roles.min_by_key(|path| path.components().count()) {
        Some(role) => Ok(role),
        None => bail!("it has no meta/main.yml"),
    }
}

/// The dependencies that can be fetched. One with a plain name is the project's own role, and one
/// with two dots is in a collection.
fn dependencies_of(role: &Path) -> Result<Vec<RoleRequirement>> {
    let mut dependencies = Vec::new();
    for stem in ["main", "requirements"] {
        let Some(name) = meta_file(role, stem) else { continue };
        let file = YamlFile::read(&role.join(&name), &name)?;
        let listed = match stem {
            "main" => file.root.get("dependencies"),
            _ if file.root.value.as_map().is_some() => file.root.get("roles"),
            _ => Some(&file.root),
        };
        for entry in file.list(listed, "the dependencies")? {
            let written = ["src", "role", "name"].iter().find_map(|key| entry.get(key));
            let written = written.unwrap_or(entry).value.to_string();
            let source = written.split(',').next().unwrap_or_default();
            let is_on_galaxy = source.matches('.').count() == 1 && !source.contains(['/', '{']);
            if is_on_galaxy || source.contains([':', '+']) || entry.get("scm").is_some() {
                let dependency = RoleRequirement::from_entry(&file, entry);
                dependencies.push(dependency.with_context(|| file.place_of(entry))?);
            }
        }
    }
    Ok(dependencies)
}
