//! containerd's main file with its imports: the settings that result from them, and which file to
//! edit for each.

use anyhow::{Result, anyhow, bail, ensure};
use muster_cluster_api::Version;
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item};

use super::format::{self, CRI, IMAGES, RUNTIME, full_name, in_format_2, in_format_3};
use super::imports::{Imports, patterns_in};
use super::toml::merge;
use crate::document::Document;

/// From this release each file is brought to the newest format before the files are merged.
const MIGRATES_EACH_FILE: Version = Version(2, 3, 0);

#[derive(Clone)]
pub struct ConfigFile {
    pub path: String,
    /// The file's text on the host, without the edits.
    pub present: String,
    document: DocumentMut,
}

#[derive(Clone)]
pub struct ConfigFiles {
    /// In the order that containerd reads them: the main file is the first.
    files: Vec<ConfigFile>,
    imports: Imports,
    pub containerd: Version,
}

impl ConfigFile {
    fn parse(path: &str, text: &str) -> Result<Self> {
        let invalid =
            |error: toml_edit::TomlError| anyhow!("{path} is not valid TOML: {}", error.message());
        let document = text.parse().map_err(invalid)?;
        Ok(Self { path: path.to_owned(), present: text.to_owned(), document })
    }

    fn value(&self) -> Value {
        toml_edit::de::from_document(self.document.clone()).unwrap_or_default()
    }

    fn version(&self) -> Option<i64> {
        self.document.get("version")?.as_integer().filter(|version| *version > 0)
    }

    fn has_plugin(&self, name: &str) -> bool {
        let plugins = self.document.get("plugins").and_then(Item::as_table_like);
        plugins.is_some_and(|plugins| plugins.iter().any(|(plugin, _)| full_name(plugin) == name))
    }

    /// Returns the text with the edits. If they changed no value, it is the unedited text.
    pub fn text(&self) -> String {
        let is_same = toml_edit::de::from_str(&self.present) == Ok(self.value());
        if is_same { self.present.clone() } else { self.document.to_string() }
    }

    fn expand_plugin_names(&mut self) {
        for list in ["disabled_plugins", "required_plugins"] {
            let names = self.document.get_mut(list).and_then(Item::as_array_mut);
            for name in names.into_iter().flat_map(|names| names.iter_mut()) {
                if let Some(full) = name.as_str().map(full_name) {
                    let decor = name.decor().clone();
                    *name = full.into();
                    *name.decor_mut() = decor;
                }
            }
        }
        let Some(plugins) = self.document.get_mut("plugins").and_then(Item::as_table_like_mut)
        else {
            return;
        };
        let names = plugins.iter().map(|(name, _)| name.to_owned());
        let short_names: Vec<_> = names.filter(|name| !name.contains('.')).collect();
        for name in short_names {
            if let Some(table) = plugins.remove(&name) {
                plugins.insert(&full_name(&name), table);
            }
        }
    }
}

impl ConfigFiles {
    /// `text` is the text of the main file, and may be empty.
    pub fn load(path: &str, text: &str, imports: &Imports, containerd: Version) -> Result<Self> {
        let files = vec![ConfigFile::parse(path, text)?];
        let mut loaded = Self { files, imports: imports.clone(), containerd };
        loaded.follow_imports()?;
        Ok(loaded)
    }

    fn follow_imports(&mut self) -> Result<()> {
        self.files.truncate(1);
        let mut next = 0;
        while let Some(file) = self.files.get(next) {
            let parent = file.path.clone();
            for pattern in patterns_in(&parent, &file.document.to_string()) {
                let matches = self.imports.0.get(&pattern).filter(|matches| !matches.is_empty());
                ensure!(
                    matches.is_some() || pattern.contains('*'),
                    "{parent} imports {pattern}, which is missing or is not text"
                );
                for (path, text) in matches.into_iter().flatten() {
                    if self.files.iter().all(|file| file.path != *path) {
                        self.files.push(ConfigFile::parse(path, text)?);
                    }
                }
            }
            next += 1;
        }
        Ok(())
    }

    /// Replaces the main file's list of imports.
    pub(super) fn set_imports(&mut self, imports: &Value) -> Result<()> {
        if let Some(main) = self.files.first_mut() {
            merge(main.document.as_table_mut(), &json!({ "imports": imports }))?;
        }
        self.follow_imports()
    }

    pub fn files(&self) -> &[ConfigFile] {
        &self.files
    }

    /// Returns the main file's format version.
    pub fn format(&self) -> i64 {
        self.files.first().and_then(ConfigFile::version).unwrap_or(1)
    }

    /// Returns the format version that containerd before 2.3 assumes for all the files.
    fn merged_format(&self) -> i64 {
        let mut stated = self.files.iter().rev().filter_map(ConfigFile::version);
        match self.containerd.0 {
            ..=1 => stated.next().unwrap_or(1),
            _ => stated.find(|version| *version > 1).unwrap_or(3),
        }
    }

    /// Returns the settings of `file` that containerd does not ignore, with the paths of format 3.
    fn honored_settings(&self, file: &ConfigFile) -> Document {
        let is_old = match self.containerd >= MIGRATES_EACH_FILE {
            true => file.version().unwrap_or(1) < 3,
            false => self.merged_format() < 3,
        };
        let knows_only_short_names = self.merged_format() == 1;
        let mut honored = Document::default();
        for (mut path, value) in format::settings_of(&file.value()).0 {
            if let [table, plugin, ..] = path.as_mut_slice()
                && table == "plugins"
            {
                let is_unknown = self.containerd.0 < 2 && [RUNTIME, IMAGES].contains(&&**plugin);
                if is_unknown || (knows_only_short_names && plugin.contains('.')) {
                    continue;
                }
                *plugin = full_name(plugin);
            }
            honored.0.insert(if is_old { in_format_3(&path) } else { path }, value);
        }
        honored
    }

    /// Returns the index of the file that supplies the plugin table for `path`. This applies only
    /// to containerd 1, which takes each plugin's whole table from the last file that has one.
    fn file_with_plugin_table(&self, path: &[String]) -> Option<usize> {
        match in_format_2(path).as_slice() {
            [table, plugin, ..] if table == "plugins" && self.containerd.0 < 2 => {
                self.files.iter().rposition(|file| file.has_plugin(plugin))
            }
            _ => None,
        }
    }

    /// Returns the settings that containerd runs with, apart from its defaults, with the paths of
    /// format 3.
    pub fn effective(&self) -> Document {
        let mut effective = Document::default();
        for (index, file) in self.files.iter().enumerate() {
            for (path, mut value) in self.honored_settings(file).0 {
                let is_replaced =
                    self.file_with_plugin_table(&path).is_some_and(|last| last != index);
                let is_plugin_setting = path.first().is_some_and(|table| table == "plugins");
                // Outside the plugins, an empty value overrides nothing and lists are concatenated.
                let is_empty = !is_plugin_setting && (value == "" || value == 0 || value == false);
                if is_replaced || (is_empty && effective.0.contains_key(&path)) {
                    continue;
                }
                if let (false, Some(items)) = (is_plugin_setting, value.as_array_mut()) {
                    let earlier = effective.0.get(&path).and_then(Value::as_array);
                    items.splice(0..0, earlier.cloned().unwrap_or_default());
                }
                effective.insert(path, value);
            }
        }
        effective.insert(vec!["version".into()], Value::Null);
        effective
    }

    /// Returns the settings of the main file alone, with the paths of format 3.
    pub(super) fn main_settings(&self) -> Document {
        self.files.first().map(|main| self.honored_settings(main)).unwrap_or_default()
    }

    /// The index of the file that decides a setting.
    fn deciding_file(&self, path: &[String]) -> usize {
        let sets_it = |file: &ConfigFile| self.honored_settings(file).0.contains_key(path);
        self.file_with_plugin_table(path)
            .or_else(|| self.files.iter().rposition(sets_it))
            .unwrap_or(0)
    }

    /// Returns the path of the file that decides a setting.
    pub(super) fn source_of(&self, path: &[String]) -> &str {
        self.files.get(self.deciding_file(path)).map_or("", |file| &file.path)
    }

    /// Writes each setting of `wanted` to the file that decides it.
    pub fn set_all(&mut self, wanted: &Document) -> Result<()> {
        let effective = self.effective();
        for (path, value) in &wanted.0 {
            if effective.0.get(path) == Some(value) || *path == ["version"] || *path == ["imports"]
            {
                continue;
            }
            let index = self.deciding_file(path);
            let is_old_main = index == 0 && self.format() < 3;
            let Some(file) = self.files.get_mut(index) else { continue };
            let has_new_path = format::settings_of(&file.value()).0.contains_key(path);
            let is_old_import = index > 0 && !has_new_path;
            let is_old = self.containerd.0 < 2 || is_old_main || is_old_import;
            let path_in_file = if is_old { in_format_2(path) } else { path.clone() };
            let layer = Document([(path_in_file, value.clone())].into()).to_value();
            merge(file.document.as_table_mut(), &layer)?;
        }
        Ok(())
    }

    /// Upgrades the files from format 1, in which containerd 2 ignores the CRI's settings.
    pub fn upgrade(&mut self) {
        let is_old = |file: &ConfigFile| match file.version() {
            Some(version @ 2..) => version == 2,
            _ => file.has_plugin(CRI) && !file.has_plugin(RUNTIME) && !file.has_plugin(IMAGES),
        };
        let format = match self.files.iter().filter_map(ConfigFile::version).max() {
            _ if self.containerd.0 < 2 => 2,
            Some(newest @ 3..) if !self.files.first().is_some_and(is_old) => newest,
            _ if self.files.iter().any(is_old) => 2,
            _ => 3,
        };
        for (index, file) in self.files.iter_mut().enumerate() {
            file.expand_plugin_names();
            if file.version() == Some(1) || (index == 0 && file.version().is_none()) {
                let format = if is_old(file) { 2 } else { format };
                file.document.insert("version", toml_edit::value(format));
            }
        }
    }

    /// Removes the CRI from `disabled_plugins` in every file, because containerd combines their
    /// lists.
    pub fn enable_cri(&mut self) {
        let is_cri = |name: &str| name.split('.').any(|part| part == "cri");
        for file in &mut self.files {
            if let Some(names) =
                file.document.get_mut("disabled_plugins").and_then(Item::as_array_mut)
            {
                names.retain(|name| !name.as_str().is_some_and(is_cri));
            }
        }
    }

    /// Fails if containerd would refuse these files, or ignore some of their CRI settings.
    pub fn check(&self) -> Result<()> {
        self.check_formats()?;
        self.check_registry()
    }

    fn check_formats(&self) -> Result<()> {
        let containerd = self.containerd;
        let Some(newest) = self.files.iter().max_by_key(|file| file.version()) else {
            return Ok(());
        };
        let path = &newest.path;
        let format = newest.version().unwrap_or(1);
        ensure!(
            format <= format::newest_format(containerd),
            "{path} is in version {format} of the format, which containerd {containerd} cannot \
             read"
        );
        if containerd >= MIGRATES_EACH_FILE {
            ensure!(
                format <= self.format(),
                "{path} is in version {format} of the format, and containerd {containerd} takes no \
                 import that is newer than its main file"
            );
            return Ok(());
        }
        let is_old = |(index, file): &(usize, &ConfigFile)| {
            file.version() == Some(2) && (*index == 0 || file.has_plugin(CRI))
        };
        match self.files.iter().enumerate().find(is_old) {
            Some((_, old)) if format > 2 => bail!(
                "{} is in version 2 of the format and {path} in version {format}, so containerd \
                 {containerd} passes over some of their settings; put both in one version",
                old.path
            ),
            _ => Ok(()),
        }
    }

    /// Fails if `config_path` is set together with one of the older ways to configure a mirror,
    /// because the CRI plugin would not load.
    fn check_registry(&self) -> Result<()> {
        let effective = self.effective();
        if effective.get(&format!("plugins/{IMAGES}/registry/config_path")).is_none() {
            return Ok(());
        }
        for path in effective.0.keys() {
            let keys: Vec<_> = path.iter().map(String::as_str).collect();
            let setting = match keys.as_slice() {
                ["plugins", IMAGES, "registry", "mirrors", ..] => "registry.mirrors".to_owned(),
                ["plugins", IMAGES, "registry", "configs", host, "tls", ..]
                    if self.containerd.0 < 2 =>
                {
                    format!("registry.configs.\"{host}\".tls")
                }
                _ => continue,
            };
            bail!(
                "{} has {setting}, which containerd does not allow beside the config_path that \
                 containerd_registries_mirrors needs; move it to that variable",
                self.source_of(path)
            );
        }
        Ok(())
    }
}
