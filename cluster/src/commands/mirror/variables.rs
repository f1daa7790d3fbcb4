//! The variables that point workers at the copy.

use anyhow::{Result, ensure};
use indexmap::{IndexMap, IndexSet};
use muster_cluster_api::yaml;
use muster_cluster_node::urls::without_last_slash;
use muster_tasks::transfer::Checksum;
use serde_json::{Map, Value, json};
use url::Url;

use super::images::registry_folder;
use super::needs::NeededFile;

/// The variable that the others refer to, so that the copy can move.
const URL_VARIABLE: &str = "mirror_url";

#[derive(Default)]
pub struct Variables {
    /// Each variable's value for each architecture.
    for_files: IndexMap<String, IndexMap<String, String>>,
    registries: IndexSet<String>,
    /// The package files' checksums by their paths, for each kind of machine.
    packages: IndexMap<String, IndexMap<String, String>>,
}

impl Variables {
    pub fn add_file(&mut self, architecture: &str, file: &NeededFile, path: &str) -> Result<()> {
        let binary = file.binary;
        ensure!(
            architecture.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
            "'{architecture}' is not an architecture"
        );
        let mut values = vec![
            (format!("{}_download_url", binary.variable_prefix()), format!("/{path}")),
            (binary.checksum_variable(), file.checksum.to_string()),
        ];
        // The cluster decides the version of Kubernetes.
        values.extend(
            (!binary.is_kubernetes())
                .then(|| (binary.version_variable(), file.version.to_string())),
        );
        for (name, value) in values {
            let known = self
                .for_files
                .entry(name)
                .or_default()
                .entry(architecture.into())
                .or_insert(value.clone());
            ensure!(
                *known == value,
                "the {architecture} workers need different builds of {}; make a copy for each kind, with --limit",
                binary.name()
            );
        }
        Ok(())
    }

    pub fn add_registry(&mut self, registry: &str) {
        self.registries.insert(registry.into());
    }

    pub fn add_package(&mut self, kind_of_machine: &str, path: &str, checksum: &Checksum) {
        self.packages
            .entry(kind_of_machine.into())
            .or_default()
            .insert(path.into(), checksum.to_string());
    }

    pub fn to_yaml(&self, url: Option<&Url>) -> Result<String> {
        let in_copy = |path: &str| format!("{{{{ {URL_VARIABLE} }}}}{path}");
        let mut variables = Map::new();
        variables.extend(url.map(|url| (URL_VARIABLE.into(), without_last_slash(url).into())));
        for (name, by_architecture) in &self.for_files {
            let value = for_any_architecture(by_architecture);
            let value = if name.ends_with("_url") { in_copy(&value) } else { value };
            variables.insert(name.clone(), value.into());
        }
        let mirror = |registry: &String| {
            let host = in_copy(&format!("/{}", registry_folder(registry)));
            json!({ "prefix": registry, "mirrors": [{ "host": host, "override_path": true }] })
        };
        variables.insert(
            "containerd_registries_mirrors".into(),
            self.registries.iter().map(mirror).collect(),
        );
        if !self.packages.is_empty() {
            let file = |(path, checksum)| json!({ "url": in_copy(&format!("/{path}")), "checksum": checksum });
            let kinds = self
                .packages
                .iter()
                .map(|(kind, files)| (kind, files.iter().map(file).collect::<Value>()));
            variables.insert("muster_package_files".into(), kinds.collect());
        }
        let hint = if url.is_some() {
            ""
        } else {
            "# Set mirror_url to the URL at which the copy is served.\n"
        };
        Ok(format!("{hint}{}", yaml::write(&Value::Object(variables))?))
    }
}

/// The one value, or else a template that picks the host's.
fn for_any_architecture(values: &IndexMap<String, String>) -> String {
    match values.first() {
        Some((_, first)) if values.values().all(|value| value == first) => first.clone(),
        _ => format!("{{{{ {}[ansible_architecture] }}}}", json!(values)),
    }
}

#[cfg(test)]
mod tests {
    use muster_cluster_api::Version;
    use muster_cluster_node::binaries::Binary;

    use super::*;

    #[test]
    fn each_architecture_gets_its_own_file_and_two_builds_for_one_are_refused() {
        let runc = |digit: &str| NeededFile {
            binary: Binary::Runc,
            version: Version(1, 4, 2),
            url: String::new(),
            checksum: digit.repeat(64).parse().unwrap(),
        };
        let mut variables = Variables::default();
        variables.add_file("x86_64", &runc("a"), "a").unwrap();
        variables.add_file("aarch64", &runc("b"), "b").unwrap();

        let written = yaml::read(&variables.to_yaml(None).unwrap()).unwrap();

        assert_eq!(written["runc_version"], "1.4.2");
        assert_eq!(
            written["runc_download_url"],
            r#"{{ mirror_url }}{{ {"x86_64":"/a","aarch64":"/b"}[ansible_architecture] }}"#
        );
        let error = variables.add_file("x86_64", &runc("c"), "c").unwrap_err();
        assert!(error.to_string().contains("--limit"));
    }
}
