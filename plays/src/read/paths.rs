//! Where roles, task files and collections' playbooks are.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use muster_inventory::Config;
use muster_modules::Library;
use muster_values::did_you_mean;
use muster_values::paths::{absolute, expand_path, sorted_names};

use super::Reader;
use crate::scope::Scope;

pub(super) struct FoundRole {
    pub name: String,
    pub collection: Option<String>,
    pub path: PathBuf,
}

/// For `namespace.collection.rest`: the collection's name, its folder, and the rest as a path.
fn in_collection(library: &Library, name: &str) -> Option<(String, PathBuf, String)> {
    let [namespace, collection, rest] =
        name.splitn(3, '.').collect::<Vec<_>>().try_into().ok().filter(|_| !name.contains('/'))?;
    let name = format!("{namespace}.{collection}");
    library.collection_folder(&name).map(|folder| (name, folder, rest.replace('.', "/")))
}

/// Finds a playbook by its path relative to `beside`, or by its name in a collection.
pub(super) fn find_playbook(library: &Library, beside: &Path, name: &str) -> Result<PathBuf> {
    library.add_collections_beside(beside);
    let of_collection = std::iter::once_with(|| in_collection(library, name)).flatten().flat_map(
        |(_, folder, rest)| {
            ["yml", "yaml"].map(|extension| folder.join(format!("playbooks/{rest}.{extension}")))
        },
    );
    match [beside.join(expand_path(name))]
        .into_iter()
        .chain(of_collection)
        .find(|path| path.exists())
    {
        Some(path) if path.is_dir() => bail!("the playbook: {name} does not appear to be a file"),
        Some(path) => absolute(&path),
        None => bail!("the playbook: {name} could not be found"),
    }
}

impl Reader<'_> {
    pub(super) fn config(&self) -> &Config {
        self.variables.inventory().loader().config()
    }

    pub(super) fn find_role(&self, name: &str, scope: &Scope) -> Result<FoundRole> {
        let qualified = [name.to_owned()]
            .into_iter()
            .chain(scope.collections.iter().map(|collection| format!("{collection}.{name}")));
        for name in qualified {
            if let Some((collection, folder, rest)) = in_collection(&self.options.library, &name)
                && folder.join("roles").join(&rest).is_dir()
            {
                return Ok(FoundRole {
                    name,
                    collection: Some(collection),
                    path: absolute(&folder.join("roles").join(rest))?,
                });
            }
        }
        let folders = self.role_folders(scope);
        let path = expand_path(name);
        let found = folders
            .iter()
            .map(|folder| folder.join(&path))
            .chain([path.clone()])
            .find(|path| path.is_dir());
        if let Some(found) = found.filter(|_| !name.is_empty()) {
            return Ok(FoundRole { name: name.into(), collection: None, path: absolute(&found)? });
        }
        let others = folders.iter().flat_map(|folder| sorted_names(folder).unwrap_or_default());
        let requirements = ["requirements.yml", "roles/requirements.yml", "galaxy.yml"];
        let hint = match requirements.iter().find(|file| Path::new(file).is_file()) {
            Some(file) => format!("; if {file} lists it, run `muster galaxy install -r {file}`"),
            None => did_you_mean(name, others),
        };
        let searched: Vec<_> = folders.iter().map(|folder| folder.display().to_string()).collect();
        bail!("the role '{name}' was not found in {}{}", searched.join(":"), hint)
    }

    pub fn role_folders(&self, scope: &Scope) -> Vec<PathBuf> {
        let mut folders = vec![self.play.folder.join("roles")];
        folders.extend(self.config().roles_path());
        folders.extend(scope.role().and_then(|role| role.path.parent()).map(PathBuf::from));
        folders.push(self.play.folder.clone());
        folders
    }

    pub fn task_folders(&self, scope: &Scope) -> Vec<PathBuf> {
        let beside_files =
            scope.files.iter().rev().filter_map(|file| file.parent()).map(PathBuf::from);
        let of_role =
            scope.role().into_iter().flat_map(|role| [role.path.join("tasks"), role.path.clone()]);
        // The playbook's own folder is the last resort, though it is also the first file's.
        let mut folders: Vec<_> =
            beside_files.filter(|folder| *folder != self.play.folder).chain(of_role).collect();
        folders.push(self.play.folder.clone());
        folders
    }

    pub fn find_tasks(&self, name: &str, scope: &Scope) -> Result<PathBuf> {
        let folders = self.task_folders(scope);
        let candidates = folders.iter().map(|folder| folder.join(expand_path(name)));
        if let Some(found) = candidates
            .flat_map(|path| absolute(&path).into_iter().chain([path]))
            .find(|path| path.is_file())
        {
            return Ok(found);
        }
        let first = folders.first().unwrap_or(&self.play.folder);
        bail!(
            "Could not find or access '{name}' from {}{}",
            first.display(),
            did_you_mean(name, sorted_names(first).unwrap_or_default())
        )
    }
}

/// Finds the file of `main`, or of another entry point, in one of a role's folders.
pub(super) fn role_file(folder: &Path, name: &str) -> Option<PathBuf> {
    [".yml", ".yaml", ".json", ""]
        .iter()
        .map(|extension| folder.join(format!("{name}{extension}")))
        .find(|path| path.is_file())
}
