//! What the inventory and the cluster ask of containerd.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use muster_inventory::HostVars;
use muster_tasks::modules::File;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::REGISTRIES;
use super::config::render;
use crate::cluster::Cluster;
use crate::programs::Reference;
use crate::settings::Read;
use crate::version::Version;

#[derive(Default)]
pub struct Settings {
    pub systemd_cgroups: bool,
    pub sandbox_image: String,
    /// Whether the inventory chose it; if not, the choice in an existing configuration stands.
    pub sandbox_image_stated: bool,
    pub storage_dir: Option<String>,
    pub snapshotter: Option<String>,
    pub open_files: u64,
    pub registries: Vec<Registry>,
    pub credentials: Vec<Credentials>,
    /// `muster_containerd_cri`
    pub cri: Map<String, Value>,
    /// `containerd_extra_args`, which is TOML.
    pub extra: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registry {
    prefix: String,
    server: Option<String>,
    #[serde(default)]
    mirrors: Vec<Mirror>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Mirror {
    host: String,
    capabilities: Option<Vec<String>>,
    skip_verify: Option<bool>,
    override_path: Option<bool>,
    ca: Option<Value>,
    client: Option<Value>,
    header: Option<BTreeMap<String, Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credentials {
    pub registry: String,
    pub username: Option<String>,
    pub password: Option<String>,
    pub auth: Option<String>,
}

impl Settings {
    pub fn read(vars: &HostVars, cluster: &Cluster, member: Option<&Reference>) -> Result<Self> {
        let registries: Vec<Registry> = vars.or_default("containerd_registries_mirrors")?;
        for Registry { prefix, .. } in &registries {
            ensure!(
                !prefix.is_empty() && !prefix.starts_with('.') && !prefix.contains('/'),
                "{}: the prefix '{prefix}' is not a registry's host name",
                vars.place("containerd_registries_mirrors")
            );
        }
        let (sandbox_image, sandbox_image_stated) = sandbox_image(vars, cluster, member)?;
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

    /// One `hosts.toml` for each registry. containerd reads them at every pull.
    pub fn registry_files(&self) -> Result<Vec<File<'static>>> {
        let file = |registry: &Registry| {
            let secret = registry.mirrors.iter().any(|mirror| mirror.header.is_some());
            let text = registry.hosts_toml().context("containerd_registries_mirrors")?;
            Ok(File::new(format!("{REGISTRIES}/{}/hosts.toml", registry.prefix), text)
                .secret(secret))
        };
        self.registries.iter().map(file).collect()
    }
}

impl Registry {
    fn hosts_toml(&self) -> Result<String> {
        let host = |mirror: &Mirror| {
            let Mirror { host, capabilities, skip_verify, override_path, ca, client, header } =
                mirror;
            let capabilities =
                capabilities.clone().unwrap_or_else(|| vec!["pull".into(), "resolve".into()]);
            let settings = json!({
                "capabilities": capabilities, "skip_verify": skip_verify, "override_path": override_path,
                "ca": ca, "client": client, "header": header,
            });
            (host.clone(), settings)
        };
        // Left without a server, containerd knows where docker.io really is.
        render(
            &json!({ "server": self.server, "host": self.mirrors.iter().map(host).collect::<Map<_, _>>() }),
        )
    }
}

/// The pause image: what the inventory leaves open comes from a member, or else from the cluster.
fn sandbox_image(
    vars: &HostVars,
    cluster: &Cluster,
    member: Option<&Reference>,
) -> Result<(String, bool)> {
    let of_member = member.and_then(|member| member.installed.sandbox_image());
    let (member_repository, member_tag) =
        of_member.as_deref().and_then(|image| image.rsplit_once(':')).unzip();
    let repository_stated =
        ["pod_infra_image_repo", "kube_image_repo"].iter().any(|name| vars.origin(name).is_some());
    let repository = match member_repository {
        Some(repository) if !repository_stated => repository.to_owned(),
        _ => vars.required("pod_infra_image_repo")?,
    };
    let stated_tag = vars.filled("pod_infra_image_tag")?.or(vars.filled("pod_infra_version")?);
    let tag = stated_tag.as_deref().or(member_tag).unwrap_or(pause_version(cluster.version));
    Ok((format!("{repository}:{tag}"), repository_stated || stated_tag.is_some()))
}

/// kubeadm's choice.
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
            "mirrors": [{"host": "https://z.example", "skip_verify": true}, {"host": "http://a.example:5000"}],
        }))
        .unwrap();
        let wanted = r#"[host."https://z.example"]
capabilities = ["pull", "resolve"]
skip_verify = true

[host."http://a.example:5000"]
capabilities = ["pull", "resolve"]
"#;
        assert_eq!(registry.hosts_toml().unwrap(), wanted);
    }
}
