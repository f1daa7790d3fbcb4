//! `ansible.cfg`, and the environment variables that override it.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use muster_values::paths::expand_path;
use muster_values::text::{lookalike, read_text, unquote};
use muster_values::{Release, Value};

use crate::error::UsageError;

/// Ansible's settings. Each getter takes the first of `env` that is set, else `key` in `[section]`.
#[derive(Clone, Debug, Default)]
pub struct Config {
    file: Option<PathBuf>,
    entries: HashMap<(String, String), Entry>,
    release: Release,
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone, Debug)]
struct Entry {
    value: String,
    line: usize,
}

struct Setting<'a> {
    value: String,
    /// The environment variable, or the file, line and key, that sets it. Error messages show this.
    location: String,
    /// The folder that relative paths in the value start from. `None` means the current folder.
    base: Option<&'a Path>,
}

impl Config {
    /// Reads the first that exists of `$ANSIBLE_CONFIG`, `./ansible.cfg`, `~/.ansible.cfg` and
    /// `/etc/ansible/ansible.cfg`.
    pub fn load() -> Result<Self> {
        let named =
            std::env::var("ANSIBLE_CONFIG").ok().filter(|path| !path.is_empty()).map(|path| {
                let path = expand_path(&path);
                if path.is_dir() { path.join("ansible.cfg") } else { path }
            });
        // `./ansible.cfg` is not trusted in a world-writable folder, because anyone could have put
        // it there.
        let is_world_writable =
            Path::new(".").metadata().is_ok_and(|meta| meta.permissions().mode() & 0o002 != 0);
        let local = Path::new("ansible.cfg");
        let default_paths = [expand_path("~/.ansible.cfg"), "/etc/ansible/ansible.cfg".into()];
        let found = named
            .iter()
            .cloned()
            .chain((!is_world_writable).then(|| local.into()))
            .chain(default_paths)
            .find(|path| path.exists());
        let mut config = match &found {
            Some(path) => {
                Self::from_file(path).map_err(|error| UsageError(format!("{error:#}")))?
            }
            None => Self::default(),
        };
        config.release = config.read_release()?;
        if let Some(named) = named.as_ref().filter(|path| !path.exists()) {
            config
                .warnings
                .push(format!("ANSIBLE_CONFIG names {}, which does not exist", named.display()));
        }
        if is_world_writable && local.exists() && (named.is_none() || named != found) {
            let warning = "./ansible.cfg is ignored because anyone can write to this folder; \
                name it in ANSIBLE_CONFIG to use it";
            config.warnings.push(warning.into());
        }
        Ok(config)
    }

    pub fn from_file(path: &Path) -> Result<Self> {
        let mut config = Self { file: Some(std::path::absolute(path)?), ..Self::default() };
        let mut section = None;
        let mut last_key = None;
        for (index, line) in read_text(path)?.lines().enumerate() {
            let location = || format!("{}:{}", path.display(), index + 1);
            config
                .read_line(line, index + 1, &mut section, &mut last_key)
                .with_context(location)?;
            if let Some(problem) = lookalike(without_comment(line)) {
                config.warnings.push(format!("{}: {problem}", location()));
            }
        }
        Ok(config)
    }

    /// Parses one line of the file. `last_key` is the previous key and its indentation: a line that
    /// is indented further continues that key's value.
    fn read_line(
        &mut self,
        line: &str,
        number: usize,
        section: &mut Option<String>,
        last_key: &mut Option<((String, String), usize)>,
    ) -> Result<()> {
        let content = without_comment(line);
        let indent = line.len() - line.trim_start().len();
        if content.is_empty() {
            return Ok(());
        }
        let continued = last_key.as_ref().filter(|(_, key_indent)| indent > *key_indent);
        if let Some(entry) = continued.and_then(|(key, _)| self.entries.get_mut(key)) {
            entry.value.extend(["\n", content]);
        } else if let Some((name, _)) =
            content.strip_prefix('[').and_then(|rest| rest.rsplit_once(']'))
        {
            *section = Some(name.to_owned());
            *last_key = None;
        } else {
            let (key, value) =
                content.split_once(['=', ':']).context("expected `key = value` or `[section]`")?;
            let section = section
                .clone()
                .context("a setting comes before any section; start with [defaults]")?;
            let key = (section, key.trim().to_lowercase());
            ensure!(!key.1.is_empty(), "a value has no key");
            if let Some(earlier) =
                self.entries.insert(key.clone(), Entry { value: value.trim().into(), line: number })
            {
                bail!("duplicate key {}, also on line {}", key.1, earlier.line);
            }
            *last_key = Some((key, indent));
        }
        Ok(())
    }

    fn read_release(&self) -> Result<Release> {
        let names = Release::ALL.map(|release| release.to_string());
        let expected =
            format!("a release of ansible-core that muster knows ({})", names.join(", "));
        let chosen = self.parsed(
            "muster",
            "ansible_version",
            &[Release::VARIABLE],
            &expected,
            Release::parse,
        )?;
        Ok(chosen.unwrap_or_default())
    }

    /// The release of ansible-core to behave as.
    pub fn release(&self) -> Release {
        self.release
    }

    /// The file that was read.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    fn find(&self, section: &str, key: &str, env: &[&str]) -> Option<Setting<'_>> {
        let from_env = env.iter().find_map(|name| {
            Some(Setting {
                value: std::env::var(name).ok()?,
                location: (*name).to_owned(),
                base: None,
            })
        });
        from_env.or_else(|| {
            let entry = [section, "DEFAULT"]
                .iter()
                .find_map(|&name| self.entries.get(&(name.into(), key.into())))?;
            let file = self.file.as_ref()?;
            let location = format!("{}:{}: {key}", file.display(), entry.line);
            Some(Setting { value: entry.value.clone(), location, base: file.parent() })
        })
    }

    fn find_non_empty(&self, section: &str, key: &str, env: &[&str]) -> Option<Setting<'_>> {
        self.find(section, key, env).filter(|setting| !setting.value.trim().is_empty())
    }

    pub fn text(&self, section: &str, key: &str, env: &[&str]) -> Option<String> {
        let setting = self.find(section, key, env)?;
        Some(if setting.base.is_some() {
            unquote(&setting.value).to_owned()
        } else {
            setting.value
        })
    }

    pub fn flag(&self, section: &str, key: &str, env: &[&str]) -> Result<Option<bool>> {
        self.parsed(section, key, env, "true or false", |text| Value::from(text).as_flag())
    }

    pub fn number(&self, section: &str, key: &str, env: &[&str]) -> Result<Option<u64>> {
        self.parsed(section, key, env, "a whole number", |text| text.parse().ok())
    }

    /// Reads a setting and converts it with `parse`. `expected` describes the valid values, for the
    /// error message.
    pub fn parsed<T>(
        &self,
        section: &str,
        key: &str,
        env: &[&str],
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(Setting { value, location, .. }) = self.find_non_empty(section, key, env) else {
            return Ok(None);
        };
        let parsed = parse(unquote(value.trim()))
            .ok_or_else(|| UsageError(format!("{location} must be {expected}, not `{value}`")))?;
        Ok(Some(parsed))
    }

    /// Reads a path and expands `~` and `$NAME` in it. A relative path in `ansible.cfg` starts from
    /// that file's folder.
    pub fn path(&self, section: &str, key: &str, env: &[&str]) -> Option<PathBuf> {
        self.find_non_empty(section, key, env).map(|setting| setting.resolve(&setting.value))
    }

    /// A list separated by commas.
    pub fn list(&self, section: &str, key: &str, env: &[&str]) -> Option<Vec<String>> {
        self.find(section, key, env).map(|setting| setting.items().map(str::to_owned).collect())
    }

    /// Folders separated by colons, as in `PATH`.
    pub fn search_path(&self, section: &str, key: &str, env: &[&str]) -> Option<Vec<PathBuf>> {
        let setting = self.find_non_empty(section, key, env)?;
        Some(setting.value.split(':').map(|folder| setting.resolve(folder.trim())).collect())
    }

    pub(crate) fn paths(&self, section: &str, key: &str, env: &[&str]) -> Option<Vec<PathBuf>> {
        self.find_non_empty(section, key, env)
            .map(|setting| setting.items().map(|item| setting.resolve(item)).collect())
    }
}

impl Setting<'_> {
    fn items(&self) -> impl Iterator<Item = &str> {
        self.value.split(',').map(|item| unquote(item.trim())).filter(|item| !item.is_empty())
    }

    fn resolve(&self, path: &str) -> PathBuf {
        let current = std::env::current_dir().unwrap_or_default();
        let path = expand_path(&unquote(path).replace("{{CWD}}", &current.to_string_lossy()));
        self.base.unwrap_or(&current).join(path).components().collect()
    }
}

/// Removes the comment from a line. `#` starts a comment only at the start of a line; `;` also
/// starts one after a space.
fn without_comment(line: &str) -> &str {
    let line = line.trim();
    let comment =
        line.match_indices(';').find(|(at, _)| line[..*at].ends_with(char::is_whitespace));
    if line.starts_with(['#', ';']) {
        ""
    } else {
        comment.map_or(line, |(at, _)| line[..at].trim_end())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: &str) -> (Result<Config>, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("ansible.cfg"), text).unwrap();
        (Config::from_file(&folder.path().join("ansible.cfg")), folder)
    }

    #[test]
    fn files_are_read_as_configparser_reads_them() {
        let (config, folder) = load(
            "# a\n[defaults]\nForks: 7 ; b\nuser = 'x#y'\nkey = ./k\nlist = a,\n  b\n\
             [DEFAULT]\nz=on\n",
        );
        let config = config.unwrap();
        assert_eq!(config.number("defaults", "forks", &[]).unwrap(), Some(7));
        assert_eq!(config.text("defaults", "user", &[]).unwrap(), "x#y");
        assert_eq!(config.path("defaults", "key", &[]).unwrap(), folder.path().join("k"));
        assert_eq!(config.list("defaults", "list", &[]).unwrap(), ["a", "b"]);
        assert_eq!(config.flag("defaults", "z", &[]).unwrap(), Some(true));
        assert_eq!(
            config.text("defaults", "user", &["MUSTER_UNSET", "PATH"]),
            std::env::var("PATH").ok()
        );
        let error = config.flag("defaults", "user", &[]).unwrap_err().to_string();
        assert!(error.contains("ansible.cfg:4: user must be true or false"), "{error}");
    }

    #[test]
    fn errors_give_the_line_number() {
        for (text, expected) in [
            ("a=1\n", ":1: a setting"),
            ("[d]\na=1\na=2\n", ":3: duplicate"),
            ("[d]\nx\n", ":2: expected"),
        ] {
            let error = format!("{:#}", load(text).0.unwrap_err());
            assert!(error.contains(expected), "{error}");
        }
    }
}
