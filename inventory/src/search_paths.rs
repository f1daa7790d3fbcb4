//! The folders in which roles, collections and plugins are looked for.

use std::path::{Path, PathBuf};

use muster_values::paths::expand_path;

use crate::config::Config;

const SYSTEM_FOLDER: &str = "/usr/share/ansible";

impl Config {
    pub fn roles_path(&self) -> Vec<PathBuf> {
        self.search_path("defaults", "roles_path", &["ANSIBLE_ROLES_PATH"]).unwrap_or_else(|| {
            [self.default_folders("roles"), vec!["/etc/ansible/roles".into()]].concat()
        })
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
        configured.unwrap_or_else(|| self.default_folders("collections"))
    }

    /// The folders to search for one kind of plugin. `key` is a setting such as `library`,
    /// `module_utils` or `filter_plugins`.
    pub fn plugin_path(&self, key: &str) -> Vec<PathBuf> {
        let kind = if key == "library" { "modules" } else { key.trim_end_matches("_plugins") };
        self.search_path("defaults", key, &[&format!("ANSIBLE_{}", key.to_uppercase())])
            .unwrap_or_else(|| self.default_folders(&format!("plugins/{kind}")))
    }

    fn default_folders(&self, name: &str) -> Vec<PathBuf> {
        let home = self.path("defaults", "home", &["ANSIBLE_HOME"]);
        let home = home.unwrap_or_else(|| expand_path("~/.ansible"));
        vec![home.join(name), Path::new(SYSTEM_FOLDER).join(name)]
    }
}
