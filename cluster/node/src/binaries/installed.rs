//! The binaries that a host already has.

use muster_cluster_api::Version;
use muster_tasks::{Fields, Script};

use super::catalogue::Binary;
use crate::containerd::sandbox_image_in;
use crate::paths::CNI_DIR;
use crate::settings::go_architecture;

#[derive(Clone, Default)]
pub struct Installed(Fields);

impl Installed {
    /// With `only_in_bin_dir`, as in kubespray's layout, a distribution's copies do not count.
    pub fn probe(bin_dir: &str, only_in_bin_dir: bool) -> Script {
        Script::new(include_str!("installed.sh"))
            .var("BIN_DIR", bin_dir)
            .flag("ONLY_IN_BIN_DIR", only_in_bin_dir)
            .var("CNI_DIR", CNI_DIR)
    }

    pub fn parse(found: Fields) -> Self {
        Self(found)
    }

    /// The binary's path. `None` if it is absent, or if the copy on the host does not run.
    pub fn path(&self, binary: Binary) -> Option<String> {
        let name = binary.name();
        self.0.filled(&format!("{name}.path")).filter(|_| !self.0.has(&format!("{name}.broken")))
    }

    pub fn version(&self, binary: Binary) -> Option<Version> {
        self.path(binary)?;
        Version::find(self.0.text(&format!("{}.version", binary.name())).lines().next()?)
    }

    /// Where the binary is, or will be once it has been installed.
    pub fn final_path(&self, binary: Binary, bin_dir: &str) -> String {
        self.path(binary).unwrap_or_else(|| format!("{bin_dir}/{}", binary.name()))
    }

    pub fn has_any_cni_plugin(&self) -> bool {
        self.0.has("any-cni")
    }

    /// A copy without the binaries that a reset deletes.
    pub fn after_reset(&self, bin_dir: &str) -> Self {
        let is_in = |name: &str, folder| {
            self.0.text(&format!("{name}.path")).starts_with(&format!("{folder}/"))
        };
        // Binaries in /usr/bin belong to a package, so a reset keeps them.
        let is_in_bin_dir = |name: &str| bin_dir != "/usr/bin" && is_in(name, bin_dir);
        let is_deleted =
            |name: &str| is_in_bin_dir(if name == "cni" { "containerd" } else { name });
        Self(self.0.only(|field| !is_deleted(field.split('.').next().unwrap_or_default())))
    }

    pub fn architecture(&self) -> String {
        go_architecture(&self.0.text("architecture")).to_owned()
    }

    pub fn glibc(&self) -> Option<Version> {
        Version::find(&format!("{}.0", self.0.text("glibc")))
    }

    /// The pause image that containerd's configuration names.
    pub fn sandbox_image(&self) -> Option<String> {
        sandbox_image_in(&self.0.text("containerd-config"))
    }
}
