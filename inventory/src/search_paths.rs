//! The folders in which roles, collections and plugins are looked for.

use std::path::{Path, PathBuf};

use muster_values::paths::{REQUIREMENTS_VARIABLE, expand_path};

use crate::config::Config;

const SYSTEM_FOLDER: &str = "/usr/share/ansible";

impl Config {
    /// Its `roles` and `collections` come first on the search paths.
    pub fn requirements_folder() -> Option<PathBuf> {
        std::env::var_os(REQUIREMENTS_VARIABLE).filter(|folder| !folder.is_empty()).map(Into::into)
    }

    pub fn roles_path(&self) -> Vec<PathBuf> {
        let configured = self.search_path("defaults", "roles_path", &["ANSIBLE_ROLES_PATH"]);
        let default =
            || [self.default_folders("roles"), vec!["/etc/ansible/roles".into()]].concat();
        after_requirements("roles", configured.unwrap_or_else(default))
    }

    /// The folders to search for collections. Either environment variable overrides either
    /// `ansible.cfg` key, and the newer (singular) name overrides the older one.
    pub fn collections_path(&self) -> Vec<PathBuf> {
        let variables = ["ANSIBLE_COLLECTIONS_PATH", "ANSIBLE_COLLECTIONS_PATHS"];
        let configured = if self.release().reads_collections_paths() {
            self.search_path("defaults", "collections_path", &variables)
                .or_else(|| self.search_path("defaults", "collections_paths", &[]))
        } else {
            self.search_path("defaults", "collections_path", &variables[..1])
        };
        let folders = configured.unwrap_or_else(|| self.default_folders("collections"));
        after_requirements("collections", folders)
    }

    /// Whether collections are also searched for among ansible-core's Python packages.
    pub fn scans_python_packages(&self) -> bool {
        let variable = "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH";
        !matches!(self.flag("defaults", "collections_scan_sys_path", &[variable]), Ok(Some(false)))
    }

    /// The folders to search for one kind of plugin. `key` is a setting such as `library`,
    /// `module_utils` or `filter_plugins`.
    pub fn plugin_path(&self, key: &str) -> Vec<PathBuf> {
        let kind = if key == "library" { "modules" } else { key.trim_end_matches("_plugins") };
        self.search_path("defaults", key, &[&format!("ANSIBLE_{}", key.to_uppercase())])
            .unwrap_or_else(|| self.default_folders(&format!("plugins/{kind}")))
    }

    /// The folder in which Ansible keeps a user's files.
    pub fn home(&self) -> PathBuf {
        self.path("defaults", "home", &["ANSIBLE_HOME"])
            .unwrap_or_else(|| expand_path("~/.ansible"))
    }

    fn default_folders(&self, name: &str) -> Vec<PathBuf> {
        vec![self.home().join(name), Path::new(SYSTEM_FOLDER).join(name)]
    }
}

fn after_requirements(name: &str, folders: Vec<PathBuf>) -> Vec<PathBuf> {
    Config::requirements_folder()
        .map(|folder| folder.join(name))
        .into_iter()
        .chain(folders)
        .collect()
}
