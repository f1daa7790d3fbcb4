//! Where containerd will look for an image, by the configuration that a worker is to get.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use url::Url;

use super::format::plugins_of;
use super::{ConfigFiles, REGISTRIES};

/// containerd's settings for images. It is not `Debug`, because it may hold passwords.
pub struct ImageSources {
    /// `None` if the configuration leaves it to containerd's default.
    pub pause_image: Option<String>,
    /// The folder in which containerd keeps its images.
    pub storage: String,
    /// containerd's table `registry`.
    registry: Value,
    /// The content of each `hosts.toml`, by the name of its folder.
    hosts_files: BTreeMap<String, Value>,
}

/// An image's name, taken apart.
#[derive(Debug, PartialEq, Eq)]
pub struct ImageName {
    pub registry: String,
    pub repository: String,
    /// A digest, or else a tag.
    pub reference: String,
}

/// A server that containerd would ask for an image.
pub struct Endpoint {
    pub manifest_url: Url,
    /// `USER:PASSWORD`
    pub login: Option<String>,
    pub headers: Vec<String>,
    pub skips_verification: bool,
    /// A file on the host.
    pub authority: Option<String>,
    /// It takes a client certificate or an identity token, or is on the host itself, where it may
    /// be a pod that does not run yet.
    pub cannot_be_tried: bool,
}

impl ImageName {
    pub fn parse(image: &str) -> Self {
        let (name, digest) =
            image.split_once('@').map_or((image, None), |(name, digest)| (name, Some(digest)));
        let (name, tag) =
            name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, "latest"));
        let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
        let (registry, repository) =
            name.split_once('/').filter(|(first, _)| is_host(first)).unwrap_or(("docker.io", name));
        let is_official = registry == "docker.io" && !repository.contains('/');
        Self {
            registry: registry.into(),
            repository: format!("{}{repository}", if is_official { "library/" } else { "" }),
            reference: digest.unwrap_or(tag).into(),
        }
    }
}

impl ImageSources {
    pub(crate) fn new(files: &ConfigFiles, hosts_files: BTreeMap<String, Value>) -> Self {
        let effective = files.effective().to_value();
        let images = &effective["plugins"][plugins_of(3).1];
        let pause_image = images["pinned_images"]["sandbox"].as_str().map(str::to_owned);
        let storage = effective["root"].as_str().unwrap_or("/var/lib/containerd").to_owned();
        Self { pause_image, storage, registry: images["registry"].clone(), hosts_files }
    }

    /// Reads the `hosts.toml` files among `files`, which are paths with their texts.
    pub(crate) fn hosts_files_in<'a>(
        files: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> BTreeMap<String, Value> {
        let read = |(path, text): (&str, &str)| {
            let folder = path.strip_prefix(REGISTRIES)?.strip_suffix("/hosts.toml")?;
            Some((folder.trim_start_matches('/').to_owned(), toml_edit::de::from_str(text).ok()?))
        };
        files.filter_map(read).collect()
    }

    /// The servers in the order in which containerd asks them: the mirrors, and then the registry.
    pub fn endpoints(&self, image: &ImageName) -> Vec<Endpoint> {
        let registry = image.registry.as_str();
        let hosts_file = self.hosts_files.get(registry).or(self.hosts_files.get("_default"));
        let hosts_file = hosts_file.unwrap_or(&Value::Null);
        let mirrors = &self.registry["mirrors"];
        let inline = mirrors.get(registry).or(mirrors.get("*")).unwrap_or(&Value::Null);
        let upstream = if registry == "docker.io" { "registry-1.docker.io" } else { registry };

        let mut servers: Vec<(&str, &Value)> = Vec::new();
        servers.extend(
            hosts_file["host"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(url, settings)| (url.as_str(), settings)),
        );
        servers.extend(texts(&inline["endpoint"]).map(|url| (url, &Value::Null)));
        servers.push((hosts_file["server"].as_str().unwrap_or(upstream), hosts_file));
        let mut endpoints: Vec<_> = servers
            .into_iter()
            .filter_map(|(url, settings)| self.endpoint(image, url, settings))
            .collect();
        endpoints.dedup_by(|later, earlier| later.manifest_url == earlier.manifest_url);
        endpoints
    }

    /// `settings` are the server's in `hosts.toml`, and null for an inline mirror.
    fn endpoint(&self, image: &ImageName, server: &str, settings: &Value) -> Option<Endpoint> {
        let scheme = if server.contains("://") { "" } else { "https://" };
        let mut url = Url::parse(&format!("{scheme}{server}")).ok()?;
        let address = url[url::Position::BeforeHost..url::Position::AfterPort].to_owned();
        let path = url.path().trim_end_matches('/');
        let is_whole_path = settings["override_path"] == true
            || path.ends_with("/v2")
            || settings.is_null() && !path.is_empty();
        let root = if is_whole_path { path.to_owned() } else { format!("{path}/v2") };
        url.set_path(&format!("{root}/{}/manifests/{}", image.repository, image.reference));
        if address != image.registry && address != "registry-1.docker.io" {
            url.query_pairs_mut().append_pair("ns", &image.registry);
        }
        let auth = &self.registry["configs"][&address]["auth"];
        let tls = &self.registry["configs"][&address]["tls"];
        let headers = [&settings["header"], &self.registry["headers"]]
            .into_iter()
            .filter_map(Value::as_object)
            .flatten();
        let headers = headers
            .flat_map(|(name, values)| texts(values).map(move |value| format!("{name}: {value}")));
        let is_local = ["localhost", "127.0.0.1", "[::1]"].contains(&url.host_str()?);
        Some(Endpoint {
            login: login_in(auth),
            headers: headers.collect(),
            skips_verification: settings["skip_verify"] == true
                || tls["insecure_skip_verify"] == true,
            authority: texts(&settings["ca"]).next().or(tls["ca_file"].as_str()).map(str::to_owned),
            cannot_be_tried: is_local
                || [&settings["client"], &tls["cert_file"], &auth["identitytoken"]]
                    .iter()
                    .any(|value| !value.is_null()),
            manifest_url: url,
        })
    }
}

/// The strings in a list, or the one string.
fn texts(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().into_iter().flatten().chain([value]).filter_map(Value::as_str)
}

fn login_in(auth: &Value) -> Option<String> {
    match auth["username"].as_str() {
        Some(user) => Some(format!("{user}:{}", auth["password"].as_str().unwrap_or_default())),
        None => String::from_utf8(BASE64_STANDARD.decode(auth["auth"].as_str()?).ok()?).ok(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn urls(image: &str, registry: Value, hosts: Value) -> Vec<String> {
        let hosts_files = serde_json::from_value(hosts).unwrap();
        let sources =
            ImageSources { pause_image: None, storage: String::new(), registry, hosts_files };
        let endpoints = sources.endpoints(&ImageName::parse(image));
        let describe = |endpoint: Endpoint| {
            let login = endpoint.login.map(|login| format!(" as {login}")).unwrap_or_default();
            format!("{}{login}", endpoint.manifest_url)
        };
        endpoints.into_iter().map(describe).collect()
    }

    #[test]
    fn a_name_without_mirrors_leads_to_its_registry() {
        for (image, url) in [
            ("nginx", "https://registry-1.docker.io/v2/library/nginx/manifests/latest"),
            ("team/app:1", "https://registry-1.docker.io/v2/team/app/manifests/1"),
            ("r.example:5000/a/b", "https://r.example:5000/v2/a/b/manifests/latest"),
            ("r.example/a:1@sha256:00", "https://r.example/v2/a/manifests/sha256:00"),
        ] {
            assert_eq!(urls(image, json!({}), json!({})), [url]);
        }
    }

    #[test]
    fn mirrors_come_first_with_their_paths_and_logins() {
        let hosts = json!({ "r.example": {
            "server": "http://own.example",
            "host": { "https://z.example/v2/cache": { "override_path": true }, "a.example/x": {} },
        } });
        let registry = json!({ "configs": {
            "z.example": { "auth": { "auth": "dTpw" } },
            "r.example": { "auth": { "username": "not for", "password": "its mirrors" } },
        } });
        assert_eq!(
            urls("r.example/pause:3", registry, hosts),
            [
                "https://z.example/v2/cache/pause/manifests/3?ns=r.example as u:p",
                "https://a.example/x/v2/pause/manifests/3?ns=r.example",
                "http://own.example/v2/pause/manifests/3?ns=r.example",
            ]
        );
    }
}
