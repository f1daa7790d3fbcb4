//! What a collection says of itself: `galaxy.yml` in its source, or `MANIFEST.json` and
//! `FILES.json` once it is built.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use muster_values::text::read_bytes;
use serde_json::{Value as Json, json};

use crate::requirements::{YamlFile, is_collection_name};
use crate::tree::{paths_in, plain_path, sha256_of};
use crate::version::ANY;

const MANIFEST: &str = "MANIFEST.json";
const FILES: &str = "FILES.json";
const SOURCE_MANIFEST: &str = "galaxy.yml";

const TEXT_KEYS: [&str; 10] = [
    "namespace",
    "name",
    "version",
    "readme",
    "description",
    "license_file",
    "repository",
    "documentation",
    "homepage",
    "issues",
];
const LIST_KEYS: [&str; 3] = ["authors", "tags", "license"];
/// Patterns for what a built collection never has.
const IGNORED_PATHS: [&str; 8] =
    [MANIFEST, FILES, SOURCE_MANIFEST, "galaxy.yaml", ".git", "*.pyc", "*.retry", "tests/output"];
const IGNORED_FOLDERS: [&str; 7] = ["CVS", ".bzr", ".hg", ".git", ".svn", "__pycache__", ".tox"];

#[derive(Clone)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    /// `collection_info` in `MANIFEST.json`.
    info: Json,
    /// The checksum of `FILES.json`, which stands for the whole content.
    pub checksum: Option<String>,
    /// The patterns of `build_ignore`.
    ignored: Vec<String>,
    has_directives: bool,
}

impl Manifest {
    pub fn is_in(folder: &Path) -> bool {
        [MANIFEST, SOURCE_MANIFEST].iter().any(|name| folder.join(name).is_file())
    }

    /// Whether the folder is a collection as its author writes it, and not a built one.
    pub fn is_source(folder: &Path) -> bool {
        folder.join(SOURCE_MANIFEST).is_file() && !folder.join(MANIFEST).exists()
    }

    pub fn read(folder: &Path) -> Result<Self> {
        if folder.join(MANIFEST).is_file() {
            let mut manifest = read_json(folder, MANIFEST)?;
            let checksum =
                manifest["file_manifest_file"]["chksum_sha256"].as_str().map(String::from);
            let info = manifest.get_mut("collection_info").map(Json::take).unwrap_or_default();
            return Ok(Self { checksum, ..Self::from_info(info).context(MANIFEST)? });
        }
        ensure!(Self::is_in(folder), "it has neither {MANIFEST} nor {SOURCE_MANIFEST}");
        let file = YamlFile::read(&folder.join(SOURCE_MANIFEST), SOURCE_MANIFEST)?;
        let list = |key| -> Vec<String> {
            let value = file.root.get(key).map(|node| &node.value).filter(|value| value.is_true());
            value
                .into_iter()
                .flat_map(|value| value.one_or_many())
                .map(ToString::to_string)
                .collect()
        };
        let mut info = json!({ "dependencies": {} });
        for key in TEXT_KEYS {
            info[key] = file.text(&file.root, key).context(SOURCE_MANIFEST)?.into();
        }
        for key in LIST_KEYS {
            info[key] = list(key).into();
        }
        if let Some(dependencies) = file.root.get("dependencies") {
            for name in dependencies.entries().iter().map(|(name, _)| name.value.to_string()) {
                let range = file.text(dependencies, &name).context(SOURCE_MANIFEST)?;
                info["dependencies"][&name] = range.unwrap_or(ANY.into()).into();
            }
        }
        let has_directives = file.root.get("manifest").is_some();
        let manifest = Self::from_info(info).context(SOURCE_MANIFEST)?;
        Ok(Self { ignored: list("build_ignore"), has_directives, ..manifest })
    }

    fn from_info(info: Json) -> Result<Self> {
        let text = |key: &str| info[key].as_str().unwrap_or_default();
        let name = format!("{}.{}", text("namespace"), text("name"));
        ensure!(is_collection_name(&name), "`{name}` is not a collection's namespace and name");
        let version = info["version"].as_str().unwrap_or(ANY).into();
        Ok(Self { name, version, info, checksum: None, ignored: Vec::new(), has_directives: false })
    }

    pub fn dependencies(&self) -> &Json {
        &self.info["dependencies"]
    }

    /// A test for the paths that a build of the source leaves out.
    pub fn ignored_paths(&self) -> Result<impl Fn(&Path) -> bool + use<>> {
        ensure!(
            !self.has_directives,
            "muster cannot build a collection with `manifest` in its {SOURCE_MANIFEST}; build it \
             with ansible-galaxy, and install the archive"
        );
        let earlier_builds = format!("{}-*.tar.gz", self.name.replace('.', "-"));
        let own = self.ignored.iter().chain([&earlier_builds]).map(String::as_str);
        // As in Python's fnmatch, one star matches a slash too.
        let compile = |text: &str| {
            let pattern = glob::Pattern::new(&text.replace("**", "*"));
            pattern.with_context(|| format!("`{text}` in build_ignore"))
        };
        let patterns: Vec<_> = own.chain(IGNORED_PATHS).map(compile).collect::<Result<_>>()?;
        Ok(move |path: &Path| {
            IGNORED_FOLDERS.iter().any(|name| path.ends_with(name))
                || patterns.iter().any(|pattern| pattern.matches_path(path))
        })
    }

    /// Adds the two files that make a copy of the source a built collection.
    pub fn write(&mut self, folder: &Path) -> Result<()> {
        let mut files = vec![file_entry(".", None)];
        for path in paths_in(folder, &|_| false)? {
            let file = folder.join(&path);
            if file.exists() {
                let checksum = file.is_file().then(|| sha256_of(&file)).transpose()?;
                files.push(file_entry(&path.to_string_lossy(), checksum));
            }
        }
        fs::write(folder.join(FILES), format!("{:#}\n", json!({ "files": files, "format": 1 })))?;
        self.checksum = Some(sha256_of(&folder.join(FILES))?);
        let mut info = self.info.clone();
        info["version"] = self.version.clone().into();
        let manifest = json!({
            "collection_info": info,
            "file_manifest_file": file_entry(FILES, self.checksum.clone()),
            "format": 1,
        });
        Ok(fs::write(folder.join(MANIFEST), format!("{manifest:#}\n"))?)
    }

    /// Checks every file of an unpacked collection, and removes those that it does not list.
    pub fn verify(&self, folder: &Path) -> Result<()> {
        let Some(checksum) = &self.checksum else { bail!("it has no {MANIFEST} with a checksum") };
        let check = |name: &Path, expected: Option<&str>| {
            let file = folder.join(name);
            ensure!(file.is_file(), "{} is missing", name.display());
            let is_intact = expected == Some(&sha256_of(&file)?);
            ensure!(is_intact, "{} does not match its checksum", name.display());
            Ok(())
        };
        check(FILES.as_ref(), Some(checksum))?;
        let mut listed: HashSet<_> = [MANIFEST, FILES].map(PathBuf::from).into();
        for entry in read_json(folder, FILES)?["files"].as_array().into_iter().flatten() {
            let name = entry["name"].as_str().unwrap_or_default();
            let path = plain_path(name.as_ref())
                .with_context(|| format!("{FILES} lists {name}, which is outside its folder"))?;
            if entry["ftype"] == "file" {
                check(&path, entry["chksum_sha256"].as_str())?;
            }
            listed.insert(path);
        }
        for path in paths_in(folder, &|_| false)?.iter().filter(|path| !listed.contains(*path)) {
            if !folder.join(path).symlink_metadata()?.is_dir() {
                fs::remove_file(folder.join(path))?;
            }
        }
        Ok(())
    }
}

/// A folder has no checksum.
fn file_entry(name: &str, checksum: Option<String>) -> Json {
    json!({
        "name": name,
        "ftype": if checksum.is_some() { "file" } else { "dir" },
        "chksum_type": checksum.as_ref().map(|_| "sha256"),
        "chksum_sha256": checksum,
        "format": 1,
    })
}

fn read_json(folder: &Path, name: &str) -> Result<Json> {
    serde_json::from_slice(&read_bytes(&folder.join(name))?).with_context(|| name.to_owned())
}
