//! The payload of a Python module: its source and the `module_utils` code that it imports, packed
//! file by file.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use indexmap::IndexSet;
use muster_inventory::{is_identifier, read_bytes, text_from};
use muster_tasks::CachedPayload;
use parking_lot::Mutex;

use super::{BridgedModule, imports};
use crate::Library;

/// Modules that are always packed, even if no import statement names them. The last two belong to
/// ansible-core 2.19 and later.
const ALWAYS_NEEDED: [&str; 3] = [
    "ansible.module_utils.basic",
    "ansible.module_utils._internal._json._profiles._module_legacy_c2m",
    "ansible.module_utils._internal._json._profiles._module_legacy_m2c",
];

/// Packs each file only once, so that a host's shell recognizes the file when another module
/// imports it.
#[derive(Default)]
pub(crate) struct PayloadCache {
    by_name: Mutex<HashMap<String, Arc<PackedFile>>>,
    by_module: Mutex<HashMap<String, Arc<[CachedPayload]>>>,
}

struct PackedFile {
    cargo: CachedPayload,
    imports: Vec<String>,
    /// The package and the name of each file that this one embeds.
    embedded: Vec<(String, String)>,
}

fn pack(path: &str, content: &[u8]) -> Result<CachedPayload> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content)?;
    Ok(CachedPayload::new(&format!("{path}:{}", BASE64_STANDARD.encode(encoder.finish()?))))
}

/// Packs the file `name` of `package`. Returns `None` if there is no such file in ansible-core or
/// in a collection.
fn pack_embedded(package: &str, name: &str, library: &Library) -> Result<Option<CachedPayload>> {
    let parts: Vec<_> = package.split('.').collect();
    let is_plain_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let (collection, rest) = match parts.as_slice() {
        _ if !is_plain_name || !parts.iter().all(|part| is_identifier(part)) => return Ok(None),
        ["ansible", rest @ ..] => ("ansible.builtin".to_owned(), rest),
        ["ansible_collections", namespace, name, rest @ ..] => {
            (format!("{namespace}.{name}"), rest)
        }
        _ => return Ok(None),
    };
    let folder = library.collection_folder(&collection).map(|folder| folder.join(rest.join("/")));
    let Some(file) = folder.map(|folder| folder.join(name)).filter(|file| file.is_file()) else {
        return Ok(None);
    };
    pack(&format!("{}/{name}", parts.join("/")), &read_bytes(&file)?).map(Some)
}

impl PackedFile {
    fn new(name: &str, is_package: bool, content: &[u8]) -> Result<Self> {
        ensure!(
            !name.contains([':', '/', ' ', '\t', '\n']),
            "Python cannot import a module named {name}"
        );
        let source = text_from(content);
        let path = name.replace('.', "/") + if is_package { "/__init__.py" } else { ".py" };
        Ok(Self {
            cargo: pack(&path, content)?,
            imports: imports::in_source(&source, name, is_package),
            embedded: imports::embedded_in(&source, name, is_package),
        })
    }

    /// Finds and packs the Python module or package `name`. `rest` is the part of `name` below
    /// `folder`.
    fn find(name: &str, folder: &Path, rest: &str) -> Option<Result<Self>> {
        let path = folder.join(rest.replace('.', "/"));
        let files = [(true, path.join("__init__.py")), (false, path.with_extension("py"))];
        let (is_package, file) = files.into_iter().find(|(_, file)| file.is_file())?;
        Some(read_bytes(&file).and_then(|content| Self::new(name, is_package, &content)))
    }
}

impl PayloadCache {
    pub(super) fn for_module(
        &self,
        module: &BridgedModule,
        library: &Library,
    ) -> Result<Arc<[CachedPayload]>> {
        let key = module.path.display().to_string();
        if let Some(known) = self.by_module.lock().get(&key) {
            return Ok(known.clone());
        }
        let main_file = PackedFile::new(&module.import_name(), false, &module.content)?;
        let mut wanted: IndexSet<_> =
            main_file.imports.into_iter().chain(ALWAYS_NEEDED.map(String::from)).collect();
        let mut payload = vec![main_file.cargo];
        let mut embedded = main_file.embedded;
        let mut done = 0;
        while let Some(name) = wanted.get_index(done).cloned() {
            done += 1;
            wanted.extend(name.rsplit_once('.').map(|(package, _)| package.to_owned()));
            if let Some(packed) = self.module_utils_file(&name, library)? {
                payload.push(packed.cargo);
                wanted.extend(packed.imports.iter().cloned());
                embedded.extend(packed.embedded.iter().cloned());
            }
        }
        for (package, name) in &embedded {
            payload.extend(pack_embedded(package, name, library)?);
        }
        Ok(self.by_module.lock().entry(key).or_insert(payload.into()).clone())
    }

    pub(super) fn has(&self, name: &str, library: &Library) -> Result<bool> {
        Ok(self.module_utils_file(name, library)?.is_some())
    }

    fn module_utils_file(&self, name: &str, library: &Library) -> Result<Option<Arc<PackedFile>>> {
        if let Some(known) = self.by_name.lock().get(name) {
            return Ok(Some(known.clone()));
        }
        let parts: Vec<_> = name.split('.').collect();
        let (collection, mut folders, rest) = match &parts[..] {
            _ if !parts.iter().all(|part| is_identifier(part)) => return Ok(None),
            ["ansible", "module_utils", rest @ ..] if !rest.is_empty() => (
                library.collection("ansible.builtin"),
                library.plugin_folders("module_utils"),
                rest.join("."),
            ),
            [
                "ansible_collections",
                namespace,
                collection,
                "plugins",
                "module_utils",
                rest @ ..,
            ] if !rest.is_empty() => (
                library.collection(&format!("{namespace}.{collection}")),
                Vec::new(),
                rest.join("."),
            ),
            _ => return Ok(None),
        };
        let Some(collection) = collection else { return Ok(None) };
        folders.push(collection.plugins("module_utils"));
        let packed = match folders.iter().find_map(|folder| PackedFile::find(name, folder, &rest)) {
            Some(packed) => packed?,
            None => match collection.redirect("module_utils", &rest)? {
                Some(target) => PackedFile::new(name, true, redirect_stub(target).as_bytes())?,
                None => return Ok(None),
            },
        };
        Ok(Some(self.by_name.lock().entry(name.into()).or_insert(packed.into()).clone()))
    }
}

/// The source of a stub that stands in for a module which has moved to `target`.
fn redirect_stub(target: &str) -> String {
    let target = match target.splitn(3, '.').collect::<Vec<_>>()[..] {
        [namespace, collection, rest] if namespace != "ansible_collections" => {
            format!("ansible_collections.{namespace}.{collection}.plugins.module_utils.{rest}")
        }
        _ => target.into(),
    };
    format!("import sys\nimport {target}\nsys.modules[__name__] = sys.modules['{target}']\n")
}
