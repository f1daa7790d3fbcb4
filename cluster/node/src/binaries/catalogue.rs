//! What upstream publishes for each binary, and what kubespray calls it.

use anyhow::Result;
use muster_cluster_api::Version;
use muster_inventory::HostVars;

use crate::cluster::ClusterSpec;
use crate::settings::Read;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Containerd,
    Runc,
    Cni,
    Crictl,
    Kubelet,
    Kubeadm,
    Kubectl,
    Nerdctl,
    Calicoctl,
    Cilium,
    Yurthub,
}

/// The paths of a release's file and its checksum list, relative to a download site's URL.
pub struct Release {
    pub site_variable: &'static str,
    pub site: &'static str,
    pub file: String,
    pub checksums: String,
}

impl Binary {
    /// The binaries that kubespray installs on a worker.
    pub const ALL: [Self; 9] = [
        Self::Containerd,
        Self::Runc,
        Self::Cni,
        Self::Crictl,
        Self::Kubelet,
        Self::Kubeadm,
        Self::Nerdctl,
        Self::Calicoctl,
        Self::Cilium,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Containerd => "containerd",
            Self::Runc => "runc",
            Self::Cni => "cni",
            Self::Crictl => "crictl",
            Self::Kubelet => "kubelet",
            Self::Kubeadm => "kubeadm",
            Self::Kubectl => "kubectl",
            Self::Nerdctl => "nerdctl",
            Self::Calicoctl => "calicoctl",
            Self::Cilium => "ciliumcli",
            Self::Yurthub => "yurthub",
        }
    }

    /// The prefix of the names of this binary's variables.
    pub fn variable_prefix(self) -> &'static str {
        if self == Self::Yurthub { "muster_yurthub" } else { self.name() }
    }

    /// The file whose presence shows that this binary is installed. It is installed last, so if it
    /// is there, the other files are too.
    pub fn main_file(self) -> &'static str {
        match self {
            Self::Cni => "loopback",
            Self::Cilium => "cilium",
            other => other.name(),
        }
    }

    pub fn is_archive(self) -> bool {
        matches!(
            self,
            Self::Containerd
                | Self::Cni
                | Self::Crictl
                | Self::Nerdctl
                | Self::Cilium
                | Self::Yurthub
        )
    }

    pub fn is_kubernetes(self) -> bool {
        matches!(self, Self::Kubelet | Self::Kubeadm | Self::Kubectl)
    }

    /// Whether this is only a tool for operators, so that a worker can do without it. kubeadm
    /// called crictl until 1.31.
    pub fn is_tool(self, kubernetes: Version) -> bool {
        matches!(self, Self::Nerdctl | Self::Calicoctl | Self::Cilium)
            || (self == Self::Crictl && kubernetes >= Version(1, 31, 0))
    }

    /// The binaries that a worker of `cluster` needs. Only kubespray's workers get the tools.
    pub fn needed(cluster: &ClusterSpec, vars: &HostVars) -> Result<Vec<Self>> {
        let plugin: String = vars.required("kube_network_plugin")?;
        let has_cilium = vars.has_cilium()?;
        let is_needed = |binary: &Self| match binary {
            _ if !cluster.is_kubespray() => !binary.is_tool(cluster.version),
            Self::Calicoctl => plugin == "calico",
            Self::Cilium => has_cilium,
            _ => true,
        };
        Ok(Self::ALL.into_iter().filter(is_needed).collect())
    }

    pub fn version_args(self) -> &'static [&'static str] {
        match self {
            Self::Kubeadm => &["version", "-o", "short"],
            Self::Kubectl | Self::Calicoctl | Self::Cilium => &["version", "--client"],
            _ => &["--version"],
        }
    }

    pub fn version_variable(self) -> String {
        match self {
            Self::Kubelet | Self::Kubeadm | Self::Kubectl => "kube_version".into(),
            Self::Calicoctl => "calico_ctl_version".into(),
            Self::Cilium => "cilium_cli_version".into(),
            other => format!("{}_version", other.variable_prefix()),
        }
    }

    pub fn checksum_variable(self) -> String {
        let kind = if matches!(self, Self::Containerd | Self::Nerdctl | Self::Yurthub) {
            "archive"
        } else {
            "binary"
        };
        format!("{}_{kind}_checksum", self.variable_prefix())
    }

    /// kubespray's table of checksums by architecture and version.
    pub fn checksum_table(self) -> String {
        match self {
            Self::Runc | Self::Crictl | Self::Kubelet | Self::Kubeadm | Self::Kubectl => {
                format!("{}_checksums", self.name())
            }
            other => other.checksum_variable() + "s",
        }
    }

    /// The version to install when neither the inventory nor an existing node gives one.
    pub fn default_version(self, kubernetes: Version) -> Version {
        match self {
            Self::Containerd if kubernetes < Version(1, 32, 0) => Version(1, 7, 24),
            Self::Containerd => Version(2, 2, 3),
            Self::Runc => Version(1, 4, 2),
            Self::Cni => Version(1, 9, 1),
            Self::Crictl => Version(kubernetes.0, kubernetes.1, 0),
            Self::Kubelet | Self::Kubeadm | Self::Kubectl => kubernetes,
            Self::Nerdctl => Version(2, 2, 2),
            Self::Calicoctl => Version(3, 31, 5),
            Self::Cilium => Version(0, 18, 9),
            Self::Yurthub => Version(1, 7, 0),
        }
    }

    /// Why version `found` of this binary cannot be used in a cluster of version `kubernetes`.
    /// `None` if it can.
    pub fn incompatibility(self, found: Version, kubernetes: Version) -> Option<&'static str> {
        match self {
            Self::Kubelet | Self::Kubeadm if found.minor() > kubernetes.minor() => {
                Some("it must not be newer than the cluster")
            }
            Self::Kubeadm if found.minor() != kubernetes.minor() => {
                Some("it must be of the cluster's minor version")
            }
            Self::Kubelet => {
                let allowed = if found.minor() < (1, 25) { 2 } else { 3 };
                (found.1.saturating_add(allowed) < kubernetes.1)
                    .then_some("it is too many minor versions behind")
            }
            Self::Containerd => {
                (found < Version(1, 6, 0)).then_some("Kubernetes needs 1.6 or later")
            }
            Self::Runc => (found < Version(1, 1, 0)).then_some("Kubernetes needs 1.1 or later"),
            _ => None,
        }
    }

    /// `is_static` picks containerd's statically linked build.
    pub fn release(self, version: Version, arch: &str, is_static: bool) -> Release {
        let github = |project: &str, file: String, checksums: &str| Release {
            site_variable: "github_url",
            site: "https://github.com",
            checksums: format!(
                "{project}/releases/download/v{version}/{}",
                checksums.replace('*', &file)
            ),
            file: format!("{project}/releases/download/v{version}/{file}"),
        };
        match self {
            Self::Containerd => {
                let flavour = if is_static { "static-" } else { "" };
                github(
                    "containerd/containerd",
                    format!("containerd-{flavour}{version}-linux-{arch}.tar.gz"),
                    "*.sha256sum",
                )
            }
            Self::Runc => {
                let arch = if arch == "arm" { "armhf" } else { arch };
                github("opencontainers/runc", format!("runc.{arch}"), "runc.sha256sum")
            }
            Self::Cni => github(
                "containernetworking/plugins",
                format!("cni-plugins-linux-{arch}-v{version}.tgz"),
                "*.sha256",
            ),
            Self::Crictl => github(
                "kubernetes-sigs/cri-tools",
                format!("crictl-v{version}-linux-{arch}.tar.gz"),
                "*.sha256",
            ),
            Self::Nerdctl => github(
                "containerd/nerdctl",
                format!("nerdctl-{version}-linux-{arch}.tar.gz"),
                "SHA256SUMS",
            ),
            Self::Calicoctl => {
                github("projectcalico/calico", format!("calicoctl-linux-{arch}"), "SHA256SUMS")
            }
            Self::Cilium => {
                github("cilium/cilium-cli", format!("cilium-linux-{arch}.tar.gz"), "*.sha256sum")
            }
            Self::Yurthub => github(
                "openyurtio/openyurt",
                format!("yurthub-v{version}-linux-{arch}.tar.gz"),
                "sha256sums.txt",
            ),
            Self::Kubelet | Self::Kubeadm | Self::Kubectl => {
                let file = format!("release/v{version}/bin/linux/{arch}/{}", self.name());
                Release {
                    site_variable: "dl_k8s_io_url",
                    site: "https://dl.k8s.io",
                    checksums: format!("{file}.sha256"),
                    file,
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_skew_follows_kubernetes_s_policy() {
        let fits = |binary: Binary, minor| {
            binary.incompatibility(Version(1, minor, 9), Version(1, 34, 3)).is_none()
        };
        assert_eq!(
            [30, 31, 34, 35].map(|minor| fits(Binary::Kubelet, minor)),
            [false, true, true, false]
        );
        assert_eq!([33, 34, 35].map(|minor| fits(Binary::Kubeadm, minor)), [false, true, false]);
    }

    #[test]
    fn releases_are_named_for_the_architecture() {
        let release = Binary::Containerd.release(Version(2, 2, 3), "arm64", true);
        let file = "containerd/containerd/releases/download/v2.2.3/\
                    containerd-static-2.2.3-linux-arm64.tar.gz";
        assert_eq!((release.file.as_str(), release.checksums), (file, format!("{file}.sha256sum")));
        let release = Binary::Kubelet.release(Version(1, 34, 3), "arm64", false);
        assert_eq!(release.file, "release/v1.34.3/bin/linux/arm64/kubelet");
    }
}
