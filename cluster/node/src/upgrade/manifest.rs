//! The static pod of a control-plane component.

use anyhow::{Context, Result};
use muster_cluster_api::{Version, each, text, yaml};

pub const COMPONENTS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// It is not `Debug`, because a proxy's URL may hold a password.
pub struct Manifest {
    pub image: String,
    pub version: Version,
    /// kubeadm copies these from its own environment, so an upgrade without them would drop them.
    pub proxy_variables: Vec<(String, String)>,
}

impl Manifest {
    pub fn parse(manifest: &str) -> Result<Self> {
        let pod = yaml::read(manifest)?;
        let container = &pod["spec"]["containers"][0];
        let image = text(&container["image"]).to_owned();
        let version = Version::of_image(&image)
            .with_context(|| format!("its image '{image}' has no version in its tag"))?;
        let variables = each(&container["env"])
            .map(|variable| (text(&variable["name"]), text(&variable["value"])));
        let is_proxy = |name: &str| {
            ["http_proxy", "https_proxy", "no_proxy", "all_proxy"].contains(&&*name.to_lowercase())
        };
        let proxy_variables = variables
            .filter(|(name, _)| is_proxy(name))
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        Ok(Self { image, version, proxy_variables })
    }
}

/// The same image as it is released with Kubernetes `version`.
pub fn with_tag(image: &str, version: Version) -> String {
    let name = image.split('@').next().unwrap_or_default();
    let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    format!("{}:v{version}", tagged.map_or(name, |(repository, _)| repository))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_comes_from_the_tag_and_not_from_the_registry_s_address() {
        let manifest = Manifest::parse(
            "spec: {containers: [{image: '10.78.0.1:5000/kube-apiserver:v1.33.4',
               env: [{name: HTTPS_PROXY, value: 'http://p'}, {name: GOGC, value: '50'}]}]}",
        )
        .unwrap();
        assert_eq!(manifest.version, Version(1, 33, 4));
        assert_eq!(manifest.proxy_variables, [("HTTPS_PROXY".into(), "http://p".into())]);
        let untagged = Manifest::parse("spec: {containers: [{image: '10.78.0.1:5000/api'}]}");
        assert!(untagged.err().unwrap().to_string().contains("no version in its tag"));
    }

    #[test]
    fn a_new_tag_replaces_the_old_tag_and_digest() {
        for image in ["r:5000/proxy:v1.33.4", "r:5000/proxy", "r:5000/proxy:v1.33.4@sha256:ab"] {
            assert_eq!(with_tag(image, Version(1, 34, 3)), "r:5000/proxy:v1.34.3");
        }
    }
}
