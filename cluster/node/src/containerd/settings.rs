//! What the inventory and the cluster ask of containerd.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use muster_cluster_api::Version;
use muster_inventory::HostVars;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::cluster::ClusterSpec;
use crate::settings::Read;

pub const SANDBOX_VARIABLES: [&str; 4] =
    ["pod_infra_image_repo", "kube_image_repo", "pod_infra_image_tag", "pod_infra_version"];

#[derive(Clone, Default)]
pub struct Settings {
    pub systemd_cgroups: bool,
    pub sandbox_image: String,
    /// Whether the inventory chose the pause image. If not, an existing configuration keeps its
    /// own.
    pub sandbox_image_stated: bool,
    pub storage_dir: Option<String>,
    pub snapshotter: Option<String>,
    pub open_files: u64,
    pub registries: Vec<Registry>,
    pub(super) credentials: Vec<Credentials>,
    /// `muster_containerd_cri`
    pub cri: Map<String, Value>,
    /// `containerd_extra_args`, which is TOML.
    pub extra: Map<String, Value>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registry {
    pub prefix: String,
    server: Option<String>,
    #[serde(default)]
    mirrors: Vec<Mirror>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Mirror {
    host: String,
    capabilities: Option<Value>,
    skip_verify: Option<bool>,
    override_path: Option<bool>,
    ca: Option<Value>,
    client: Option<Value>,
    header: Option<BTreeMap<String, Value>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credentials {
    pub registry: String,
    pub username: Option<String>,
    pub password: Option<String>,
    pub auth: Option<String>,
}

impl Settings {
    /// `known_image` is the pause image of an existing node.
    pub fn read(vars: &HostVars, cluster: &ClusterSpec, known_image: Option<&str>) -> Result<Self> {
        let registries: Vec<Registry> = vars.or_default("containerd_registries_mirrors")?;
        for Registry { prefix, .. } in &registries {
            ensure!(
                !prefix.is_empty() && !prefix.starts_with('.') && !prefix.contains('/'),
                "{}: the prefix '{prefix}' is not a registry's host name",
                vars.name_with_origin("containerd_registries_mirrors")
            );
        }
        let (sandbox_image, sandbox_image_stated) = sandbox_image(vars, cluster, known_image)?;
        let toml = |text: &str| {
            toml_edit::de::from_str(text)
                .map_err(|error| anyhow!("it is not TOML: {}", error.message()))
        };
        Ok(Self {
            systemd_cgroups: cluster.kubelet.uses_systemd_cgroups(),
            sandbox_image,
            sandbox_image_stated,
            storage_dir: vars.filled("containerd_storage_dir")?,
            snapshotter: vars.filled("containerd_snapshotter")?,
            open_files: vars
                .get("containerd_base_runtime_spec_rlimit_nofile")?
                .unwrap_or(1_048_576),
            registries,
            credentials: vars.or_default("containerd_registry_auth")?,
            cri: vars.or_default("muster_containerd_cri")?,
            extra: vars.parsed("containerd_extra_args", toml)?.unwrap_or_default(),
        })
    }

    /// Returns containerd's table `registry.configs`.
    pub fn logins(&self) -> Value {
        let login = |Credentials { registry, username, password, auth }: &Credentials| {
            let auth = json!({ "username": username, "password": password, "auth": auth });
            (registry.clone(), json!({ "auth": auth }))
        };
        self.credentials.iter().map(login).collect()
    }

    pub fn secrets(&self) -> impl Iterator<Item = String> {
        let logins =
            self.credentials.iter().flat_map(|login| login.password.iter().chain(&login.auth));
        let mirrors = self.registries.iter().flat_map(|registry| &registry.mirrors);
        let headers = mirrors.flat_map(|mirror| mirror.header.iter().flat_map(BTreeMap::values));
        let headers =
            headers.flat_map(as_list).filter_map(|value| value.as_str().map(str::to_owned));
        logins.cloned().chain(headers)
    }
}

/// Wraps a single value in a list. kubespray accepts one value where containerd needs a list.
fn as_list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_else(|| vec![value.clone()])
}

impl Registry {
    pub fn mirror_hosts(&self) -> impl Iterator<Item = &str> {
        self.mirrors.iter().map(|mirror| mirror.host.as_str())
    }

    /// Returns this registry's part of the table `registry`, in the form that came before
    /// `hosts.toml`.
    pub fn inline(&self) -> Value {
        let unverified = self.mirrors.iter().filter(|mirror| mirror.skip_verify == Some(true));
        let config = |mirror: &Mirror| {
            let address = mirror.host.rsplit("://").next()?.split('/').next()?;
            Some((address.to_owned(), json!({ "tls": { "insecure_skip_verify": true } })))
        };
        json!({
            "mirrors": { &self.prefix: { "endpoint": Vec::from_iter(self.mirror_hosts()) } },
            "configs": unverified.filter_map(config).collect::<Map<_, _>>(),
        })
    }

    /// Returns the content of this registry's `hosts.toml`. With `default_server`, a registry that
    /// has no server gets `https://<prefix>`, as kubespray always writes. Without a server,
    /// containerd finds the real host of docker.io by itself.
    pub fn hosts(&self, default_server: bool) -> Value {
        let host = |mirror: &Mirror| {
            let Mirror { host, capabilities, skip_verify, override_path, ca, client, header } =
                mirror;
            let header: Map<_, _> = header
                .iter()
                .flatten()
                .map(|(name, value)| (name.clone(), as_list(value).into()))
                .collect();
            let capabilities = capabilities
                .as_ref()
                .map_or(json!(["pull", "resolve"]), |stated| as_list(stated).into());
            let settings = json!({
                "capabilities": capabilities,
                "skip_verify": skip_verify.filter(|enabled| *enabled),
                "override_path": override_path.filter(|enabled| *enabled),
                "ca": ca.as_ref().map(as_list),
                "client": client,
                "header": header,
            });
            (host.clone(), settings)
        };
        let server = self
            .server
            .clone()
            .or_else(|| default_server.then(|| format!("https://{}", self.prefix)));
        json!({ "server": server, "host": self.mirrors.iter().map(host).collect::<Map<_, _>>() })
    }
}

/// Returns the pause image, and whether the inventory sets any part of it. A part that the
/// inventory leaves out comes from an existing node, or else from the cluster.
fn sandbox_image(
    vars: &HostVars,
    cluster: &ClusterSpec,
    known: Option<&str>,
) -> Result<(String, bool)> {
    let (known_repository, known_tag) = known.and_then(|image| image.rsplit_once(':')).unzip();
    let repository_stated = vars.sets_any(&SANDBOX_VARIABLES[..2]);
    let repository = match known_repository {
        Some(repository) if !repository_stated => repository.to_owned(),
        _ => vars.required("pod_infra_image_repo")?,
    };
    let stated_tag = vars.filled("pod_infra_image_tag")?.or(vars.filled("pod_infra_version")?);
    let tag = stated_tag.as_deref().or(known_tag).unwrap_or(pause_version(cluster.version));
    Ok((format!("{repository}:{tag}"), repository_stated || stated_tag.is_some()))
}

/// Returns the pause version that kubeadm uses for a Kubernetes version.
fn pause_version(kubernetes: Version) -> &'static str {
    match kubernetes.1 {
        ..=30 => "3.9",
        31..=33 => "3.10",
        34 | 35 => "3.10.1",
        _ => "3.10.2",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_keep_their_order() {
        let registry: Registry = serde_json::from_value(json!({
            "prefix": "docker.io",
            "mirrors": [
                {"host": "https://z.example", "skip_verify": true},
                {"host": "http://a.example:5000"},
            ],
        }))
        .unwrap();
        let wanted = r#"[host."https://z.example"]
capabilities = ["pull", "resolve"]
skip_verify = true

[host."http://a.example:5000"]
capabilities = ["pull", "resolve"]
"#;
        assert_eq!(super::super::render(&registry.hosts(false)).unwrap(), wanted);
    }
}
