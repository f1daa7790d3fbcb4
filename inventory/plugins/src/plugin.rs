//! A plugin, and the kinds that muster runs.

use std::fmt;
use std::path::{Path, PathBuf};

use muster_values::paths::sorted_names;
use muster_values::text::read_bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Filter,
    Test,
    Lookup,
    Action,
    Vars,
    Inventory,
    Callback,
}

impl Kind {
    pub const ALL: [Self; 7] = [
        Self::Filter,
        Self::Test,
        Self::Lookup,
        Self::Action,
        Self::Vars,
        Self::Inventory,
        Self::Callback,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Filter => "filter",
            Self::Test => "test",
            Self::Lookup => "lookup",
            Self::Action => "action",
            Self::Vars => "vars",
            Self::Inventory => "inventory",
            Self::Callback => "callback",
        }
    }

    /// The name of a project's folder of such plugins, which is also the setting for more folders.
    pub fn folder(self) -> String {
        format!("{}_plugins", self.name())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plugin {
    pub kind: Kind,
    /// The name under which Ansible loads it.
    pub name: String,
    pub file: PathBuf,
}

impl Plugin {
    /// Whether the plugin's source has a line such as `SETTING = value`.
    pub fn sets(&self, setting: &str, value: &str) -> bool {
        let wanted = format!("{setting}={value}");
        let is_wanted = |line: &str| {
            line.split_whitespace().collect::<String>().replace('"', "'").starts_with(&wanted)
        };
        self.source().lines().any(is_wanted)
    }

    /// Whether the plugin's source has `word` outside its comments.
    pub fn mentions(&self, word: &str) -> bool {
        self.source().lines().any(|line| !line.trim_start().starts_with('#') && line.contains(word))
    }

    pub(crate) fn source(&self) -> String {
        String::from_utf8_lossy(&read_bytes(&self.file).unwrap_or_default()).into_owned()
    }

    /// Names the plugin with `place`, a file and line, or else with its own file.
    pub(crate) fn at(&self, place: Option<&str>) -> String {
        let place = place.map_or_else(|| self.file.to_string_lossy(), Into::into);
        let place = if place.is_empty() { String::new() } else { format!(" ({place})") };
        format!("the {} plugin {}{place}", self.kind.name(), self.name)
    }
}

impl fmt::Display for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.at(None))
    }
}

/// The Python files in `folder`, each with its name without the extension.
pub fn python_files(folder: &Path) -> Vec<(String, PathBuf)> {
    let names = sorted_names(folder).unwrap_or_default();
    let named = |name: &String| Some((name.strip_suffix(".py")?.to_owned(), folder.join(name)));
    names
        .iter()
        .filter(|name| !name.starts_with('.') && *name != "__init__.py")
        .filter_map(named)
        .collect()
}
