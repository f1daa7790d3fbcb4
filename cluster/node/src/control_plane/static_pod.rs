//! The flags and volumes of a control-plane component's static pod.

use anyhow::{Result, ensure};
use muster_cluster_api::{each, text, yaml};

use crate::paths::MANIFESTS;
use crate::settings::flags_in;

pub const API_SERVER: &str = "kube-apiserver";
pub const ETCD: &str = "etcd";

/// These flags name a file that the component writes.
const OUTPUT_FLAGS: [&str; 2] = ["audit-log-path", "log-file"];

pub fn manifest_path(component: &str) -> String {
    format!("{MANIFESTS}/{component}.yaml")
}

pub struct StaticPod {
    pub image: String,
    flags: Vec<(String, String)>,
    mounts: Vec<Mount>,
}

/// A host's file or folder in the container. Neither path ends in a slash.
struct Mount {
    in_container: String,
    on_host: String,
    is_file: bool,
}

impl StaticPod {
    pub fn parse(manifest: &str) -> Result<Self> {
        let pod = yaml::read(manifest)?;
        let container = &pod["spec"]["containers"][0];
        ensure!(container.is_object(), "it has no container");
        let words = each(&container["command"]).skip(1).chain(each(&container["args"]));
        let words: Vec<_> = words.map(text).collect();
        let mount = |mount: &serde_json::Value| {
            let volume = each(&pod["spec"]["volumes"]).find(|one| one["name"] == mount["name"])?;
            Some(Mount {
                in_container: text(&mount["mountPath"]).trim_end_matches('/').into(),
                on_host: volume["hostPath"]["path"].as_str()?.trim_end_matches('/').into(),
                is_file: volume["hostPath"]["type"] == "File",
            })
        };
        Ok(Self {
            image: text(&container["image"]).into(),
            flags: flags_in(&words.join(" ")),
            mounts: each(&container["volumeMounts"]).filter_map(mount).collect(),
        })
    }

    /// The flag's last value, which is the one that counts.
    pub fn flag(&self, name: &str) -> Option<&str> {
        self.flags.iter().rfind(|(flag, _)| flag == name).map(|(_, value)| value.as_str())
    }

    /// The host's path of the file or folder that a flag names.
    pub fn flag_path(&self, name: &str) -> Option<String> {
        self.host_path(self.flag(name)?)
    }

    /// The paths in the container that its flags name, and its mounts of single files.
    pub(super) fn paths(&self) -> Vec<String> {
        let inputs = self.flags.iter().filter(|(name, _)| !OUTPUT_FLAGS.contains(&name.as_str()));
        let in_flags = inputs.flat_map(|(_, value)| value.split([',', ':']));
        let in_flags = in_flags.filter(|part| part.starts_with('/') && !part.starts_with("//"));
        let mounted = self.mounts.iter().filter(|mount| mount.is_file);
        in_flags.chain(mounted.map(|mount| mount.in_container.as_str())).map(String::from).collect()
    }

    /// `None` if the path is in the image.
    pub(super) fn host_path(&self, in_container: &str) -> Option<String> {
        let through = |mount: &Mount| {
            let rest = in_container.strip_prefix(&mount.in_container)?;
            let is_inside = rest.is_empty() || rest.starts_with('/');
            is_inside.then(|| (rest.len(), format!("{}{rest}", mount.on_host)))
        };
        self.mounts.iter().filter_map(through).min().map(|(_, path)| path)
    }
}
