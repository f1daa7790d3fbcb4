//! `requirements.yml`, and the same requirements as words on a command line.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use muster_values::text::{is_identifier, read_text};
use muster_values::yaml::{Node, parse_yaml};
use muster_values::{Value, did_you_mean};

use crate::tree::plain_path;
use crate::version::{ANY, Range};

const ROLE_KEYS: [&str; 6] = ["name", "role", "src", "scm", "version", "include"];
const COLLECTION_KEYS: [&str; 5] = ["name", "version", "source", "type", "signatures"];
const MAX_INCLUDE_DEPTH: usize = 20;

#[derive(Default)]
pub struct Requirements {
    pub roles: Vec<RoleRequirement>,
    pub collections: Vec<CollectionRequirement>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RoleRequirement {
    /// The folder that it is installed as.
    pub name: String,
    /// A name on a Galaxy server, a URL or a path.
    pub(crate) source: String,
    pub(crate) is_git: bool,
    pub(crate) version: Option<String>,
}

#[derive(Clone, Debug)]
pub enum CollectionRequirement {
    Galaxy { name: String, range: Range, server: Option<String> },
    Direct(Location),
}

/// Where a collection is, if not on a Galaxy server.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// `folder` is the collection's place in the repository.
    Git {
        url: String,
        reference: Option<String>,
        folder: PathBuf,
    },
    Url(String),
    /// An archive, a collection's folder, or a folder of such folders.
    Path(PathBuf),
}

/// A YAML file, with its text.
pub(crate) struct YamlFile {
    name: String,
    text: String,
    pub root: Node,
}

impl YamlFile {
    /// `name` is what errors call the file.
    pub fn read(path: &Path, name: &str) -> Result<Self> {
        Self::parse(read_text(path)?, name)
    }

    pub fn parse(text: String, name: &str) -> Result<Self> {
        Ok(Self { root: parse_yaml(&text, name)?, text, name: name.into() })
    }

    pub fn place_of(&self, node: &Node) -> String {
        format!("{}:{}", self.name, node.line.max(1))
    }

    /// A key's text. A number is taken as it is written, since YAML reads the version 1.10 as 1.1.
    pub fn text(&self, entry: &Node, key: &str) -> Result<Option<String>> {
        let Some(node) = entry.get(key) else { return Ok(None) };
        let is_list_or_map = node.value.as_list().is_some() || node.value.as_map().is_some();
        ensure!(!is_list_or_map, "{key} must be text, not {}", node.value.kind());
        let text = match &node.value {
            Value::Null => String::new(),
            Value::Int(_) | Value::Float(_) => {
                let line = self.text.lines().nth(node.line.saturating_sub(1)).unwrap_or_default();
                let is_value =
                    |word: &&str| parse_yaml(word, "").is_ok_and(|it| it.value == node.value);
                let written = line.split([' ', '\t', ',', '}']).find(is_value);
                written.map_or_else(|| node.value.to_string(), String::from)
            }
            other => other.to_string(),
        };
        Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
    }

    /// The items of a list that may be left out.
    pub fn list<'a>(&self, node: Option<&'a Node>, what: &str) -> Result<&'a [Node]> {
        let Some(node) = node.filter(|node| node.value != Value::Null) else { return Ok(&[]) };
        ensure!(node.value.as_list().is_some(), "{}: {what} must be a list", self.place_of(node));
        Ok(node.items())
    }
}

impl Requirements {
    pub fn read(path: &Path) -> Result<Self> {
        let mut requirements = Self::default();
        requirements.add_file(&YamlFile::read(path, &path.display().to_string())?, 0)?;
        Ok(requirements)
    }

    pub(crate) fn add_file(&mut self, file: &YamlFile, depth: usize) -> Result<()> {
        let is_map = file.root.value.as_map().is_some();
        for (key, _) in file.root.entries() {
            let known = ["roles", "collections"];
            let name = key.value.to_string();
            ensure!(
                known.contains(&name.as_str()),
                "{}: `{name}` is neither roles nor collections{}",
                file.place_of(key),
                did_you_mean(&name, known)
            );
        }
        let roles = if is_map { file.root.get("roles") } else { Some(&file.root) };
        for entry in file.list(roles, "the roles")? {
            self.add_role(file, entry, depth).with_context(|| file.place_of(entry))?;
        }
        for entry in file.list(file.root.get("collections"), "the collections")? {
            let collection = CollectionRequirement::from_entry(file, entry);
            self.collections.push(collection.with_context(|| file.place_of(entry))?);
        }
        Ok(())
    }

    fn add_role(&mut self, file: &YamlFile, entry: &Node, depth: usize) -> Result<()> {
        refuse_misspelt_keys(entry, &ROLE_KEYS)?;
        let Some(included) = file.text(entry, "include")? else {
            self.roles.push(RoleRequirement::from_entry(file, entry)?);
            return Ok(());
        };
        ensure!(depth < MAX_INCLUDE_DEPTH, "{included} includes itself");
        self.add_file(&YamlFile::read(included.as_ref(), &included)?, depth + 1)
    }
}

/// Ansible ignores a key that it does not know, so `verison` would install the newest version.
fn refuse_misspelt_keys(entry: &Node, known: &[&str]) -> Result<()> {
    for key in entry.entries().iter().map(|(key, _)| key.value.to_string()) {
        let advice = did_you_mean(&key, known);
        ensure!(known.contains(&key.as_str()) || advice.is_empty(), "unknown key {key}{advice}");
    }
    Ok(())
}

impl RoleRequirement {
    /// Reads `SOURCE[,VERSION[,NAME]]`.
    pub fn from_word(word: &str) -> Result<Self> {
        let parts: Vec<_> = word.split(',').map(str::trim).collect();
        ensure!(parts.len() <= 3, "`{word}` is not of the form SOURCE[,VERSION[,NAME]]");
        let part = |index| parts.get(index).copied().filter(|part: &&str| !part.is_empty());
        Self::new(part(0), part(1), part(2), None)
    }

    pub(crate) fn from_entry(file: &YamlFile, entry: &Node) -> Result<Self> {
        if let Some(word) = entry.value.as_str() {
            return Self::from_word(word);
        }
        let name = file.text(entry, "role")?.or(file.text(entry, "name")?);
        let source = file.text(entry, "src")?;
        let is_on_github = source.as_ref().is_some_and(|url| {
            url.starts_with("http") && url.contains("github.com") && !url.ends_with(".tar.gz")
        });
        let scm = file.text(entry, "scm")?.or(is_on_github.then(|| "git".into()));
        let version = file.text(entry, "version")?;
        let folder = name.as_deref().filter(|_| source.is_some());
        Self::new(source.as_deref().or(name.as_deref()), version.as_deref(), folder, scm.as_deref())
    }

    fn new(
        source: Option<&str>,
        version: Option<&str>,
        name: Option<&str>,
        scm: Option<&str>,
    ) -> Result<Self> {
        let source = source.context("a role needs a name or a src")?;
        let prefixed = source.split_once('+').filter(|(scm, _)| ["git", "hg"].contains(scm));
        let (scm, source) = prefixed.map_or((scm, source), |(scm, rest)| (Some(scm), rest));
        if let Some(other) = scm.filter(|scm| *scm != "git") {
            bail!("muster fetches roles with git, and not with {other}");
        }
        let last_part = source.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
        let endings = [".git", ".tar.gz", ".tgz", ".tar"];
        let derived = endings.iter().find_map(|ending| last_part.strip_suffix(ending));
        let has_path = source.contains(['/', ':']) || Path::new(source).is_file();
        let name = name.or(derived.filter(|_| has_path)).unwrap_or(last_part);
        let is_folder_name = plain_path(name.as_ref()).is_some() && !name.starts_with('.');
        ensure!(
            is_folder_name && !name.is_empty(),
            "`{name}` cannot be the name of a role's folder"
        );
        let version = version.map(String::from);
        Ok(Self { name: name.into(), source: source.into(), is_git: scm.is_some(), version })
    }
}

impl CollectionRequirement {
    /// Reads `NAME[:RANGE]`, a path, a URL, or `git+URL[#FOLDER][,VERSION]`.
    pub fn from_word(word: &str) -> Result<Self> {
        let (name, range) =
            word.split_at(word.find([':', '<', '>', '=', '!']).unwrap_or(word.len()));
        if !is_collection_name(name) {
            return Self::new(word, None, None, None);
        }
        let range = Some(range.trim_start_matches(':')).filter(|range| !range.is_empty());
        Self::new(name, range, None, None)
    }

    fn from_entry(file: &YamlFile, entry: &Node) -> Result<Self> {
        if let Some(word) = entry.value.as_str() {
            return Self::from_word(word);
        }
        refuse_misspelt_keys(entry, &COLLECTION_KEYS)?;
        let has_signatures = entry.get("signatures").is_some_and(|list| list.value.is_true());
        ensure!(
            !has_signatures,
            "muster cannot verify signatures; use ansible-galaxy for this one"
        );
        let source = file.text(entry, "source")?;
        let name = file.text(entry, "name")?.or(source.clone());
        let name = name.context("a collection needs a name")?;
        let version = file.text(entry, "version")?;
        Self::new(
            &name,
            version.as_deref(),
            source.as_deref(),
            file.text(entry, "type")?.as_deref(),
        )
    }

    pub(crate) fn new(
        name: &str,
        version: Option<&str>,
        source: Option<&str>,
        kind: Option<&str>,
    ) -> Result<Self> {
        let place = source.unwrap_or(name);
        let kind = match kind {
            Some(kind) => kind,
            None if is_collection_name(name) => "galaxy",
            None if place.starts_with("git+") || place.starts_with("git@") => "git",
            None if place.starts_with("http://") || place.starts_with("https://") => "url",
            None if Path::new(place).exists() => "file",
            None => bail!("`{name}` is not a file, a folder, a URL or a name such as acme.tools"),
        };
        Ok(match kind {
            "galaxy" => {
                ensure!(is_collection_name(name), "`{name}` is not a name such as acme.tools");
                let range = Range::parse(version.unwrap_or(ANY))?;
                Self::Galaxy { name: name.into(), range, server: source.map(String::from) }
            }
            "git" => Self::Direct(Location::in_git(place, version)?),
            "url" => Self::Direct(Location::Url(place.into())),
            "file" | "dir" | "subdirs" => Self::Direct(Location::Path(place.into())),
            other => bail!("the type must be galaxy, git, url, file, dir or subdirs, not {other}"),
        })
    }
}

impl Location {
    fn in_git(place: &str, version: Option<&str>) -> Result<Self> {
        let (place, version) = place.split_once(',').unwrap_or((place, version.unwrap_or(ANY)));
        let (url, folder) = place.split_once('#').unwrap_or((place, ""));
        let folder = plain_path(folder.trim_matches('/').as_ref())
            .with_context(|| format!("`{folder}` is not a folder in the repository"))?;
        let url = url.strip_prefix("git+").unwrap_or(url).into();
        let reference = Some(version).filter(|version| *version != ANY).map(String::from);
        Ok(Self::Git { url, reference, folder })
    }
}

pub(crate) fn is_collection_name(name: &str) -> bool {
    name.split_once('.')
        .is_some_and(|(namespace, name)| [namespace, name].into_iter().all(is_identifier))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Requirements> {
        let mut requirements = Requirements::default();
        requirements.add_file(&YamlFile::parse(text.into(), "r.yml")?, 0)?;
        Ok(requirements)
    }

    #[test]
    fn a_role_is_named_after_its_source() {
        for (entry, expected) in [
            ("acme.web,1.0,web", "web acme.web false 1.0"),
            ("{name: acme.web, version: 1.10}", "acme.web acme.web false 1.10"),
            ("{src: acme.git}", "acme.git acme.git false "),
            (
                "{src: 'https://github.com/a/b', version: 0123456}",
                "b https://github.com/a/b true 0123456",
            ),
            ("git+git@example.com:web.git", "web git@example.com:web.git true "),
            ("https://example.com/a+b.tar.gz", "a+b https://example.com/a+b.tar.gz false "),
        ] {
            let role = read(&format!("- {entry}")).unwrap().roles.remove(0);
            let version = role.version.unwrap_or_default();
            assert_eq!(
                format!("{} {} {} {version}", role.name, role.source, role.is_git),
                expected
            );
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, message) in [
            ("role: []", "r.yml:1: `role` is neither roles nor collections; did you mean roles?"),
            ("roles: a.b", "r.yml:1: the roles must be a list"),
            (
                "- a.b\n- {src: a.b, verison: 1}",
                "r.yml:2: unknown key verison; did you mean version?",
            ),
            ("- {src: a.b, name: ../up}", "r.yml:1: `../up` cannot be the name"),
            ("- {src: 'hg+https://example.com/a'}", "and not with hg"),
            ("collections:\n- {name: a.b, version: '~1'}", "r.yml:2: `~1` is not a version"),
            ("collections: [posix]", "`posix` is not a file, a folder, a URL or a name"),
            ("collections: [{name: a.b, signatures: [x]}]", "cannot verify signatures"),
            ("collections: ['git+https://example.com/a#../b']", "not a folder in the repository"),
        ] {
            let error = format!("{:#}", read(text).err().unwrap());
            assert!(error.contains(message), "{error}");
        }
    }
}
