//! A Python module and the support code that it imports, packed file by file.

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
use muster_tasks::Cargo;
use parking_lot::Mutex;

use super::{Foreign, imports};
use crate::Library;

/// What is needed though no import statement names it. The last two are of ansible-core 2.19 and later.
const ALWAYS: [&str; 3] = [
    "ansible.module_utils.basic",
    "ansible.module_utils._internal._json._profiles._module_legacy_c2m",
    "ansible.module_utils._internal._json._profiles._module_legacy_m2c",
];

/// Each file is packed once, so that a host's shell knows it again when another module imports it.
#[derive(Default)]
pub(crate) struct Parcels {
    by_name: Mutex<HashMap<String, Arc<Parcel>>>,
    by_module: Mutex<HashMap<String, Arc<[Cargo]>>>,
}

struct Parcel {
    cargo: Cargo,
    imports: Vec<String>,
}

impl Parcel {
    fn new(name: &str, is_package: bool, content: &[u8]) -> Result<Self> {
        ensure!(
            !name.contains([':', '/', ' ', '\t', '\n']),
            "Python cannot import a module named {name}"
        );
        let mut packer = ZlibEncoder::new(Vec::new(), Compression::default());
        packer.write_all(content)?;
        let path = name.replace('.', "/") + if is_package { "/__init__.py" } else { ".py" };
        Ok(Self {
            cargo: Cargo::new(&format!("{path}:{}", BASE64_STANDARD.encode(packer.finish()?))),
            imports: imports::in_source(&text_from(content), name, is_package),
        })
    }

    /// `rest` is the part of `name` below `folder`.
    fn find(name: &str, folder: &Path, rest: &str) -> Option<Result<Self>> {
        let path = folder.join(rest.replace('.', "/"));
        let files = [(true, path.join("__init__.py")), (false, path.with_extension("py"))];
        let (is_package, file) = files.into_iter().find(|(_, file)| file.is_file())?;
        Some(read_bytes(&file).and_then(|content| Self::new(name, is_package, &content)))
    }
}

impl Parcels {
    pub(super) fn of(&self, module: &Foreign, library: &Library) -> Result<Arc<[Cargo]>> {
        let key = module.path.display().to_string();
        if let Some(known) = self.by_module.lock().get(&key) {
            return Ok(known.clone());
        }
        let own = Parcel::new(&module.import_name(), false, &module.content)?;
        let mut wanted: IndexSet<_> =
            own.imports.into_iter().chain(ALWAYS.map(String::from)).collect();
        let mut all = vec![own.cargo];
        let mut done = 0;
        while let Some(name) = wanted.get_index(done).cloned() {
            done += 1;
            wanted.extend(name.rsplit_once('.').map(|(package, _)| package.to_owned()));
            if let Some(parcel) = self.support(&name, library)? {
                all.push(parcel.cargo);
                wanted.extend(parcel.imports.iter().cloned());
            }
        }
        Ok(self.by_module.lock().entry(key).or_insert(all.into()).clone())
    }

    pub(super) fn has(&self, name: &str, library: &Library) -> Result<bool> {
        Ok(self.support(name, library)?.is_some())
    }

    fn support(&self, name: &str, library: &Library) -> Result<Option<Arc<Parcel>>> {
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
        let parcel = match folders.iter().find_map(|folder| Parcel::find(name, folder, &rest)) {
            Some(parcel) => parcel?,
            None => match collection.redirect("module_utils", &rest)? {
                Some(target) => Parcel::new(name, true, alias_of(target).as_bytes())?,
                None => return Ok(None),
            },
        };
        Ok(Some(self.by_name.lock().entry(name.into()).or_insert(parcel.into()).clone()))
    }
}

/// The code of a module that has moved to `target`.
fn alias_of(target: &str) -> String {
    let target = match target.splitn(3, '.').collect::<Vec<_>>()[..] {
        [namespace, collection, rest] if namespace != "ansible_collections" => {
            format!("ansible_collections.{namespace}.{collection}.plugins.module_utils.{rest}")
        }
        _ => target.into(),
    };
    format!("import sys\nimport {target}\nsys.modules[__name__] = sys.modules['{target}']\n")
}
