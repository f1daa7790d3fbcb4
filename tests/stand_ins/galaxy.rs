//! A Galaxy server, built from the documentation of its API: version 1 for roles, and version 3 for
//! collections. Its lists have two entries to a page.

use std::io::Write;

use aws_lc_rs::digest::{SHA256, digest};
use flate2::write::GzEncoder;
use serde_json::{Value as Json, json};

use super::{Answer, Request, Service};

const PAGE_SIZE: usize = 2;
const FOLDERS: [&str; 4] = ["meta/", "roles/", "roles/main/", "roles/main/tasks/"];

#[derive(Clone)]
pub struct Package {
    pub name: &'static str,
    pub version: &'static str,
    /// A role has none here, but in its archive.
    pub dependencies: Json,
    pub archive: Vec<u8>,
    pub sha256: String,
    /// Where the server says the archive is, if not on itself.
    pub download_url: Option<String>,
}

impl Package {
    fn new(
        name: &'static str,
        version: &'static str,
        dependencies: Json,
        archive: Vec<u8>,
    ) -> Self {
        Self { name, version, dependencies, sha256: sha256(&archive), archive, download_url: None }
    }

    fn is_role(&self) -> bool {
        self.dependencies.is_null()
    }

    fn download_url(&self, request: &Request) -> String {
        let own = format!("{}/download/{}/{}.tar.gz", request.base, self.name, self.version);
        self.download_url.clone().unwrap_or(own)
    }
}

/// A role that prints its name and version. `dependencies` is a YAML list.
pub fn role(name: &'static str, version: &'static str, dependencies: &str) -> Package {
    let files = [
        ("top/meta/main.yml", format!("dependencies: {dependencies}\n")),
        ("top/tasks/main.yml", format!("- debug: msg='{name} is {version}'\n")),
        ("top/tests/roles/inner/meta/main.yml", "{}\n".into()),
    ];
    Package::new(name, version, Json::Null, tar_gz(&files))
}

/// A collection whose role `main` prints its name and version.
pub fn collection(name: &'static str, version: &'static str, dependencies: Json) -> Package {
    let files = collection_files(name, version, &dependencies);
    Package::new(name, version, dependencies, tar_gz(&files))
}

pub fn collection_files(
    name: &str,
    version: &str,
    dependencies: &Json,
) -> Vec<(&'static str, String)> {
    let entry = |name: &str, content: &str| {
        let checksum = sha256(content.as_bytes());
        json!({"name": name, "ftype": "file", "chksum_type": "sha256", "chksum_sha256": checksum})
    };
    let mut files = vec![
        ("meta/runtime.yml", "requires_ansible: '>=2.15'\n".to_owned()),
        ("roles/main/tasks/main.yml", format!("- debug: msg='{name} is {version}'\n")),
    ];
    let folder = |name: &str| json!({"name": name.trim_end_matches('/'), "ftype": "dir"});
    let folders = ["."].into_iter().chain(FOLDERS).map(folder);
    let entries = Vec::from_iter(folders.chain(files.iter().map(|(name, text)| entry(name, text))));
    let list = json!({"files": entries, "format": 1}).to_string();
    let (namespace, name) = name.split_once('.').unwrap();
    let info = json!({
        "namespace": namespace, "name": name, "version": version, "dependencies": dependencies,
    });
    let manifest = json!({
        "collection_info": info, "file_manifest_file": entry("FILES.json", &list), "format": 1,
    });
    files.extend([("FILES.json", list), ("MANIFEST.json", manifest.to_string())]);
    files.extend(FOLDERS.map(|name| (name, String::new())));
    files
}

/// Names are stored as they are given, whatever they lead to. Content that starts with `->` makes a
/// symbolic link, and with `=>` a hard one.
pub fn tar_gz(files: &[(&str, impl AsRef<str>)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut content = content.as_ref();
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        for (mark, kind) in [("->", tar::EntryType::Symlink), ("=>", tar::EntryType::Link)] {
            if let Some(target) = content.strip_prefix(mark) {
                header.set_entry_type(kind);
                header.set_link_name_literal(target).unwrap();
                content = "";
            }
        }
        if name.ends_with('/') {
            header.set_entry_type(tar::EntryType::Directory);
        }
        header.set_mode(if content.starts_with("#!") { 0o4777 } else { 0o644 });
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, content.as_bytes()).unwrap();
    }
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&tar.into_inner().unwrap()).unwrap();
    gzip.finish().unwrap()
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

/// Roles and collections with versions over several pages, and with dependencies. The newest
/// `acme.web` conflicts with `acme.db`.
pub fn sample() -> Vec<Package> {
    vec![
        role("acme.proxy", "v1.9.0", "[]"),
        role("acme.proxy", "v1.2.0", "[]"),
        role("acme.proxy", "v1.10.0", "[{role: acme.users, version: '1.0'}]"),
        role("acme.users", "1.0", "[]"),
        role("acme.users", "2.0", "[]"),
        collection("acme.base", "1.0.0", json!({})),
        collection("acme.base", "1.10.0", json!({})),
        collection("acme.base", "1.9.0", json!({})),
        collection("acme.base", "3.0.0-rc.1", json!({})),
        collection("acme.base", "2.0.0", json!({})),
        collection("acme.web", "1.0.0", json!({"acme.base": ">=1.0.0"})),
        collection("acme.web", "2.0.0", json!({"acme.base": ">=2.0.0"})),
        collection("acme.db", "1.0.0", json!({"acme.base": "<2.0.0"})),
    ]
}

/// With `authorization`, it refuses a request that lacks that header.
pub fn start(packages: Vec<Package>, authorization: Option<&'static str>) -> Service {
    Service::start(move |request| {
        if authorization.is_some() && request.authorization.as_deref() != authorization {
            return (401, b"{}".into());
        }
        answer(request, &packages).unwrap_or((404, b"{}".into()))
    })
}

fn answer(request: &Request, packages: &[Package]) -> Option<Answer> {
    let versions_of = |name: &str, is_role: bool| {
        let found = packages.iter().filter(|one| one.name == name && one.is_role() == is_role);
        Some(Vec::from_iter(found)).filter(|found| !found.is_empty())
    };
    let parts = Vec::from_iter(request.path.split('/').filter(|part| !part.is_empty()));
    let body = match parts[..] {
        ["api"] => json!({"available_versions": {"v1": "v1/", "v3": "v3/"}}),
        ["api", "v1", "roles"] => {
            let name = format!("{}.{}", request.field("owner__username")?, request.field("name")?);
            let id = packages.iter().position(|one| one.name == name && one.is_role());
            // With no repository named, a client has nowhere else to turn for the archive.
            json!({"results": Vec::from_iter(id.map(|index| json!({"id": index + 1})))})
        }
        ["api", "v1", "roles", id, "versions"] => {
            let versions = versions_of(packages.get(id.parse::<usize>().ok()? - 1)?.name, true)?;
            let (page, next) = page_of(
                request,
                &versions,
                |one| json!({"name": one.version, "download_url": one.download_url(request)}),
            );
            json!({"results": page, "next_link": next})
        }
        ["api", "v3", "collections", namespace, name, ref rest @ ..] => {
            let versions = versions_of(&format!("{namespace}.{name}"), false)?;
            collection_answer(request, &versions, rest)?
        }
        ["download", name, file] => {
            let is_meant = |one: &&Package| file.strip_suffix(".tar.gz") == Some(one.version);
            let package = packages.iter().filter(|one| one.name == name).find(is_meant)?;
            return Some((200, package.archive.clone()));
        }
        _ => return None,
    };
    Some((200, body.to_string().into()))
}

fn collection_answer(request: &Request, versions: &[&Package], rest: &[&str]) -> Option<Json> {
    Some(match rest {
        [] => json!({"created_at": "2020-01-01T00:00:00Z", "updated_at": "2020-01-01T00:00:00Z"}),
        ["versions"] => {
            let (page, next) = page_of(request, versions, |one| {
                let releases = if one.version == "9.0.0" { ">=2.99" } else { ">=2.15" };
                json!({"version": one.version, "requires_ansible": releases})
            });
            json!({"data": page, "links": {"next": next}})
        }
        ["versions", version] => {
            let package = versions.iter().find(|one| one.version == *version)?;
            let (namespace, name) = package.name.split_once('.')?;
            json!({
                "href": request.path,
                "namespace": {"name": namespace},
                "collection": {"name": name},
                "version": version,
                "download_url": package.download_url(request),
                "artifact": {"sha256": package.sha256},
                "metadata": {"dependencies": package.dependencies},
            })
        }
        _ => return None,
    })
}

/// One page of a list, and the link to the next.
fn page_of(
    request: &Request,
    all: &[&Package],
    describe: impl Fn(&&Package) -> Json,
) -> (Vec<Json>, Option<String>) {
    let first = request.field("offset").map_or(0, |offset| offset.parse().unwrap());
    let end = first + PAGE_SIZE;
    let next = (end < all.len()).then(|| format!("{}?offset={end}", request.path));
    (all.iter().skip(first).take(PAGE_SIZE).map(describe).collect(), next)
}
