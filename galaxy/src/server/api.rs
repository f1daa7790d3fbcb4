//! Galaxy's API: version 1 for roles, and version 3 or 2 for collections.

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value as Json;
use url::Url;

use super::Server;

/// A server whose pages lead in a circle is given up on after this many.
const MAX_PAGES: usize = 1000;

/// One version of a collection on a server.
pub struct Published {
    pub download_url: String,
    pub sha256: String,
    /// Each dependency's name and range.
    pub dependencies: Json,
}

impl Server {
    /// Each version of a collection, with the releases of ansible-core that it is for.
    pub fn collection_versions(&self, name: &str) -> Result<Vec<(String, Option<String>)>> {
        let mut url = self.collection_url(name, None)?;
        url.set_query(Some("limit=100&page_size=100"));
        let text = |entry: &Json, key: &str| entry[key].as_str().map(String::from);
        let described = |entry| Some((text(&entry, "version")?, text(&entry, "requires_ansible")));
        Ok(self.all_pages(url)?.into_iter().filter_map(described).collect())
    }

    pub fn collection(&self, name: &str, version: &str) -> Result<Published> {
        let url = self.collection_url(name, Some(version))?;
        let answer = self.json(&url)?.with_context(|| format!("{url} is not found"))?;
        let text = |pointer: &str| {
            let found = answer.pointer(pointer).and_then(Json::as_str).map(String::from);
            found.with_context(|| format!("the answer at {url} has no {pointer}"))
        };
        Ok(Published {
            download_url: text("/download_url")?,
            sha256: text("/artifact/sha256")?,
            dependencies: answer["metadata"]["dependencies"].clone(),
        })
    }

    /// Automation Hub has only collections.
    pub fn has_roles(&self) -> bool {
        self.endpoint(&["v1"], &[]).is_ok()
    }

    /// The version to install of the role `owner.name`, and the address of its archive.
    pub fn role(&self, full_name: &str, wanted: Option<&str>) -> Result<(String, String)> {
        let (owner, name) = full_name
            .rsplit_once('.')
            .context("it is not a file, a folder, a URL or a name such as owner.role")?;
        let mut url = self.endpoint(&["v1"], &["roles"])?;
        url.query_pairs_mut().append_pair("owner__username", owner).append_pair("name", name);
        let answer = self.json(&url)?.unwrap_or_default();
        let role =
            answer["results"].get(0).with_context(|| format!("{} has no such role", self.url))?;
        let id = role["id"].as_str().map_or_else(|| role["id"].to_string(), String::from);
        let mut url = self.endpoint(&["v1"], &["roles", &id, "versions"])?;
        url.set_query(Some("page_size=50"));
        let versions = self.all_pages(url)?;
        let mut names: Vec<_> = versions.iter().filter_map(|one| one["name"].as_str()).collect();
        names.sort_by_key(|name| numbers_in(name));
        let branch = role["github_branch"].as_str().filter(|name| !name.is_empty());
        let version = wanted.or(names.last().copied()).or(branch).unwrap_or("master");
        let is_branch = version == "master" || Some(version) == branch;
        if !names.is_empty() && !names.contains(&version) && !is_branch {
            bail!("it has no version {version}, only {}", names.join(", "));
        }
        let listed = versions.iter().find(|one| one["name"] == version);
        let download_url = listed.and_then(|one| one["download_url"].as_str()).map(String::from);
        let on_github = || {
            let (user, repository) =
                role["github_user"].as_str().zip(role["github_repo"].as_str())?;
            Some(format!("https://github.com/{user}/{repository}/archive/{version}.tar.gz"))
        };
        let url = download_url.or_else(on_github).context("the server names no archive for it")?;
        Ok((version.into(), url))
    }

    fn collection_url(&self, name: &str, version: Option<&str>) -> Result<Url> {
        let (namespace, name) = name.split_once('.').unwrap_or_default();
        let parts = ["collections", namespace, name, "versions"].into_iter().chain(version);
        self.endpoint(&["v3", "v2"], &Vec::from_iter(parts))
    }

    /// The address of `parts` in the first of those versions of the API that the server has.
    fn endpoint(&self, versions: &[&str], parts: &[&str]) -> Result<Url> {
        let found =
            self.root.get_or_init(|| self.find_root().map_err(|error| format!("{error:#}")));
        let (root, available) = found.as_ref().map_err(|error| anyhow!("{error}"))?;
        let path = versions.iter().find_map(|version| available[version].as_str());
        let path = path.with_context(|| format!("{root} has no API {}", versions.join(" or ")))?;
        let mut url = root.join(path)?;
        let segments = url.path_segments_mut().ok();
        segments.context("the API has no path")?.pop_if_empty().extend(parts).push("");
        Ok(url)
    }

    /// People name a server by its web pages, or by its API.
    fn find_root(&self) -> Result<(Url, Json)> {
        let describe = |url: Url| {
            let available = self.json(&url)?.unwrap_or_default()["available_versions"].clone();
            anyhow::Ok(available.is_object().then_some((url, available)))
        };
        let mut found = describe(self.url.clone());
        if !matches!(found, Ok(Some(_))) && !self.url.path().ends_with("/api/") {
            found = describe(self.url.join("api/")?).transpose().map_or(found, |it| it.map(Some));
        }
        found?.with_context(|| format!("{} is not a Galaxy server", self.url))
    }

    /// Returns nothing if the first page is not found.
    fn all_pages(&self, mut url: Url) -> Result<Vec<Json>> {
        let mut entries = Vec::new();
        for number in 0..MAX_PAGES {
            let page = match self.json(&url)? {
                Some(page) => page,
                None if number == 0 => return Ok(entries),
                None => bail!("{url}, the next page of a list, is not found"),
            };
            let listed = page["data"].as_array().or(page["results"].as_array());
            entries.extend_from_slice(listed.with_context(|| format!("{url} is not a list"))?);
            let links = [&page["links"]["next"], &page["next_link"], &page["next"]];
            match links.into_iter().filter_map(Json::as_str).find(|link| !link.is_empty()) {
                Some(next) => url = url.join(next)?,
                None => return Ok(entries),
            }
        }
        bail!("the list at {url} has over {MAX_PAGES} pages")
    }
}

/// A role's versions are its repository's tags, which follow no one scheme.
fn numbers_in(tag: &str) -> Vec<u64> {
    tag.split(|character: char| !character.is_ascii_digit()).flat_map(str::parse).collect()
}
